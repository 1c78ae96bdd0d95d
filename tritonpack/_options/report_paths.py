"""Where reports go. Their places are checked first, since the work that they report may take long."""

import os
from pathlib import Path

from .._errors import StorageError, UsageError
from .values import StrPath

_EACH_A_FILE = "--junit, --html and --summary each take a file name."


def require_report_paths(*reports: StrPath | None) -> None:
    """Refuse a place where no report can be written. Those that were not asked for are None."""
    for report in reports:
        if report:
            _require_place(Path(report))


def require_separate_files(*files: StrPath | None) -> None:
    """Refuse one file for two purposes, since one would overwrite the other."""
    seen = set()
    for file in files:
        if not file or _is_stream(Path(file)):
            continue
        place = os.path.realpath(file)
        if place in seen:
            raise UsageError(f"{file} is named twice.", "Give each report, and the baseline, a file of its own.")
        seen.add(place)


def _require_place(report: Path) -> None:
    if report.suffix == ".whl" or report.is_dir():
        raise UsageError(f"{report} is no place for a report.", _EACH_A_FILE)
    if report.exists() and os.access(report, os.W_OK):
        return
    folder = next(parent for parent in report.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise StorageError(f"Cannot write {report}: {folder} is not a folder.", "Choose another place.")
    if not os.access(folder, os.W_OK):
        raise StorageError(f"Cannot write {report}: {folder} is not writable.", "Choose another place.")


def _is_stream(file: Path) -> bool:
    """Whether it is something like /dev/stdout, which takes one text after another."""
    return file.exists() and not file.is_file()

"""What has been installed or removed since a journal was written. Undoing it then would mix two installs."""

import csv
import os
from collections.abc import Iterator
from pathlib import Path

from ..journal import Journal, Step, is_half_moved

_DIST_INFO = ".dist-info"


def changed_since(journal: Journal) -> list[str]:
    """The distributions and packages that a journal concerns, and that something else has changed since."""
    if not journal.begun:
        return []
    site = journal.written_in.parent.parent
    paths = {*_out_of_place(journal, site), *_installed_later(journal, site)}
    return sorted(path.name.removesuffix(_DIST_INFO) for path in paths)


def distributions_in(site: Path) -> dict[str, int]:
    """Each distribution with the time of its install, to tell whether any has come or gone."""
    return {folder.name: _time_of(folder) for folder in site.glob(f"*{_DIST_INFO}")}


def _place(step: Step) -> Path:
    """The end of a step that is in the environment. The other is in the journal's folder."""
    if step.contents:
        return Path(step.target)
    return Path(step.source)


def _out_of_place(journal: Journal, site: Path) -> Iterator[Path]:
    """Whatever is there though the journal moved it away, and any metadata that is gone though it did not."""
    *complete, last = journal.begun
    should_exist: dict[Path, bool] = {}
    for step in journal.steps:
        should_exist.setdefault(_place(step), not step.contents)
    for step in complete:
        should_exist[_place(step)] = bool(step.contents)

    for path, expected in should_exist.items():
        if path.parent != site or path.name == "__pycache__":
            continue
        if path == _place(last):
            is_lost = not os.path.lexists(last.source) and not os.path.lexists(last.target)
            is_taken = os.path.lexists(last.source) and os.path.lexists(last.target) and not is_half_moved(last)
        else:
            is_lost = expected and not os.path.lexists(path)
            is_taken = not expected and os.path.lexists(path)
        if is_taken or (is_lost and path.suffix == _DIST_INFO):
            yield path


def _installed_later(journal: Journal, site: Path) -> Iterator[Path]:
    """The distributions that are newer than the journal, and share a package or a name with its steps."""
    places = [_place(step) for step in journal.steps]
    touched = {place.relative_to(site).parts[0] for place in places if site in place.parents} - {"__pycache__"}
    projects = {_project(name) for name in touched}
    last = journal.begun[-1]
    for folder in site.glob(f"*{_DIST_INFO}"):
        # An installer writes RECORD afresh. conda links an old one, but into a new folder.
        installed_at = _time_of(folder / "RECORD")
        is_moving = folder == _place(last) and is_half_moved(last)
        if _is_condas(folder) and not is_moving:
            installed_at = max(installed_at, _time_of(folder))
        if installed_at > journal.saved_at and (_project(folder.name) in projects or touched & _packages(folder)):
            yield folder


def _is_condas(dist_info: Path) -> bool:
    installer = dist_info / "INSTALLER"
    return installer.is_file() and installer.read_bytes().strip() == b"conda"


def _project(name: str) -> str:
    return name.partition("-")[0].lower()


def _packages(dist_info: Path) -> set[str]:
    record = dist_info / "RECORD"
    if not record.is_file():
        return set()
    rows = csv.reader(record.read_text(encoding="utf-8", errors="replace").splitlines())
    return {row[0].partition("/")[0] for row in rows if row}


def _time_of(path: Path) -> int:
    try:
        return path.lstat().st_mtime_ns
    except FileNotFoundError:
        return 0

"""What has been installed or removed since a journal was written.

Undoing the journal after that would mix two installs.
"""

import csv
import os
from collections.abc import Iterator
from pathlib import Path

from ..journal import Journal, Step, is_half_moved

_DIST_INFO = ".dist-info"


def changed_since(journal: Journal) -> list[str]:
    """The distributions and packages of a journal that something else has changed since."""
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
    """Whatever is there though the journal moved it away, and metadata that has gone missing."""
    last = journal.begun[-1]
    for path, expected in _should_exist(journal).items():
        if path.parent != site or path.name == "__pycache__":
            continue
        if path == _place(last):
            # This step may be half done, so either of its ends may hold the files.
            at_source = os.path.lexists(last.source)
            at_target = os.path.lexists(last.target)
            is_lost = not at_source and not at_target
            is_taken = at_source and at_target and not is_half_moved(last)
        else:
            is_lost = expected and not os.path.lexists(path)
            is_taken = not expected and os.path.lexists(path)
        if is_taken or (is_lost and path.suffix == _DIST_INFO):
            yield path


def _should_exist(journal: Journal) -> dict[Path, bool]:
    """For each place that a journal changes, whether the complete steps left something there."""
    should_exist: dict[Path, bool] = {}
    # At the start, a place was empty if the first step that concerns it is an install.
    for step in journal.steps:
        should_exist.setdefault(_place(step), not step.contents)
    for step in journal.begun[:-1]:
        should_exist[_place(step)] = bool(step.contents)
    return should_exist


def _installed_later(journal: Journal, site: Path) -> Iterator[Path]:
    """The distributions that are newer than the journal, and share a package or a name with it."""
    touched = _top_level_names(journal, site)
    projects = {_project(name) for name in touched}
    for dist_info in site.glob(f"*{_DIST_INFO}"):
        if _installed_at(dist_info, journal.begun[-1]) <= journal.saved_at:
            continue
        if _project(dist_info.name) in projects or touched & _packages(dist_info):
            yield dist_info


def _top_level_names(journal: Journal, site: Path) -> set[str]:
    """The names of the site's own files and folders in which a journal changes anything."""
    places = [_place(step) for step in journal.steps]
    names = {place.relative_to(site).parts[0] for place in places if site in place.parents}
    return names - {"__pycache__"}


def _installed_at(dist_info: Path, last_step: Step) -> int:
    # An installer writes RECORD afresh. conda links an old one, but into a new folder.
    record_time = _time_of(dist_info / "RECORD")
    is_moving = dist_info == _place(last_step) and is_half_moved(last_step)
    if _is_condas(dist_info) and not is_moving:
        return max(record_time, _time_of(dist_info))
    return record_time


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

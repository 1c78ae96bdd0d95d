"""Taking a `fix` back, whether it finished or was cut short.

Old files never go over what was installed since, which would mix two installs.
"""

import csv
import os
from collections.abc import Iterator
from pathlib import Path

from ..._errors import UsageError
from ..._text import listing
from ..doctor.environment import Environment
from ..doctor.installed import installer_is_conda
from ..journal import Journal, Step, is_half_moved
from .destination import Destination, user_site
from .plan import ABANDON, TAKE_BACK, FixReport, PlannedStep

_DIST_INFO = ".dist-info"
JOURNAL_CHECK = "install.journal"


def site_to_undo(env: Environment, destination: Destination) -> Path:
    """The site-packages that has this environment's latest `fix`.

    The user site counts too if the environment uses its Triton, or cannot be written to.
    """
    users_site = user_site(env)
    if users_site is None or destination.is_user_site:
        return destination.site
    uses_its_triton = env.triton is not None and env.triton.parent == users_site
    if destination.is_writable and not uses_its_triton:
        return destination.site
    candidates = [Journal.last(destination.site), Journal.last(users_site)]
    journals = [journal for journal in candidates if journal is not None]
    if not journals:
        return destination.site
    latest = max(journals, key=lambda journal: journal.folder.stat().st_mtime_ns)
    return latest.folder.parent.parent


def undo_last(site: Path, python: str, dry_run: bool) -> FixReport:
    """Undo the last `fix` in a site-packages."""
    report = FixReport(ok=True, python=python)
    journal = Journal.last(site)
    if journal is None:
        report.notes.append("There is no `fix` to undo here.")
        return report
    require_undoable(journal)
    if journal.begun:
        report.undone = journal.summary
    else:
        report.notes.append(_note_on_empty(journal, dry_run))
    if not dry_run:
        journal.undo()
        report.changed = True
        report.notes += notes_on_kept(journal)
    return report


def require_undoable(journal: Journal) -> None:
    """Refuse to put old files back where they no longer belong."""
    cause = _why_not_undoable(journal)
    if cause is None:
        return
    if journal.has_moved:
        hint = "Undo it with the environment back at that path."
    else:
        hint = "If you want another Triton than you have now, install it with pip or uv."
    if not journal.finished:
        hint += " `tritonpack fix` keeps what is installed, closes that unfinished run, and checks the rest."
    hint += f" The old files are in {journal.folder}."
    raise UsageError(f"That `fix` cannot be undone: {cause}.", hint)


def notes_on_kept(journal: Journal) -> list[str]:
    """A note for each path in which an undo saved files that were in its way."""
    return [f"What had changed since that `fix` is kept in {path}." for path in journal.kept]


def step_for_unfinished(journal: Journal) -> PlannedStep:
    """Plan to take back a run that was cut short or, if that cannot be done, to close it."""
    cause = _why_not_undoable(journal)
    if cause is None:
        text = f"take back the `fix` that was cut short, from {journal.folder}. It had begun to: "
        return PlannedStep(TAKE_BACK, text + "; ".join(journal.summary), [JOURNAL_CHECK])
    text = "keep what is installed now, and close the `fix` that was cut short"
    text += f", whose old files go to {journal.path_when_abandoned()}: {cause}"
    return PlannedStep(ABANDON, text, [JOURNAL_CHECK])


def settle_unfinished(journal: Journal, step: PlannedStep) -> None:
    """Take the step that `step_for_unfinished` planned."""
    if step.action == ABANDON:
        journal.abandon()
    else:
        require_undoable(journal)  # The prompt may have waited a long time for its answer.
        journal.undo()


def no_locks_error(journal: Journal) -> UsageError:
    """The refusal to touch a run that may still be going on."""
    if _why_not_undoable(journal) is None:
        advice = "run `tritonpack fix --undo`"
    else:
        advice = f"move {journal.folder} out of the environment"
    return UsageError(
        "Another `fix` is running here or was cut short, and this file system has no locks to tell which.",
        f"Wait for it. If none is running on any machine, {advice}, then run `fix` again.",
    )


def changed_since(journal: Journal) -> list[str]:
    """The distributions and packages of a journal that something else has changed since."""
    if not journal.begun:
        return []
    site = journal.written_in.parent.parent
    paths = {*_unexpected_paths(journal, site), *_installed_later(journal, site)}
    return sorted(path.name.removesuffix(_DIST_INFO) for path in paths)


def distributions_in(site: Path) -> dict[str, int]:
    """Each distribution with the time of its install, to tell whether any has come or gone."""
    return {folder.name: _time_of(folder) for folder in site.glob(f"*{_DIST_INFO}")}


def _note_on_empty(journal: Journal, dry_run: bool) -> str:
    if dry_run:
        return f"The last `fix` left no change behind. Its folder {journal.folder} would be removed."
    return f"The last `fix` left no change behind. Its folder {journal.folder} is removed."


def _why_not_undoable(journal: Journal) -> str | None:
    """Why a journal cannot be undone, or None if it can."""
    if journal.has_moved:
        return f"this environment has been moved or copied since, from where its journal was {journal.written_in}"
    if changed := changed_since(journal):
        return f"something has since installed or removed {listing(changed)}, so undoing it would mix two installs"
    return None


def _path_in_environment(step: Step) -> Path:
    """Of a step's source and target, the one in the environment. The other is in the journal's folder."""
    if step.contents:
        return Path(step.target)
    return Path(step.source)


def _unexpected_paths(journal: Journal, site: Path) -> Iterator[Path]:
    """Whatever is there though the journal moved it away, and metadata that has gone missing."""
    last = journal.begun[-1]
    for path, expected in _should_exist(journal).items():
        if path.parent != site or path.name == "__pycache__":
            continue
        if path == _path_in_environment(last):
            # This step may be half done, so either its source or its target may hold the files.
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
    """For each path that a journal changes, whether the complete steps left something there."""
    should_exist: dict[Path, bool] = {}
    # At the start, a path was absent if the first step that concerns it is an install.
    for step in journal.steps:
        should_exist.setdefault(_path_in_environment(step), not step.contents)
    for step in journal.begun[:-1]:
        should_exist[_path_in_environment(step)] = bool(step.contents)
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
    paths = [_path_in_environment(step) for step in journal.steps]
    names = {path.relative_to(site).parts[0] for path in paths if site in path.parents}
    return names - {"__pycache__"}


def _installed_at(dist_info: Path, last_step: Step) -> int:
    # An installer writes RECORD afresh. conda links an old one, but into a new folder.
    record_time = _time_of(dist_info / "RECORD")
    is_moving = dist_info == _path_in_environment(last_step) and is_half_moved(last_step)
    if installer_is_conda(dist_info) and not is_moving:
        return max(record_time, _time_of(dist_info))
    return record_time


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

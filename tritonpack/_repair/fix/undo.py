"""Taking a `fix` back, whether it finished or was cut short.

Old files never go over what was installed since.
"""

from pathlib import Path

from ..._errors import UsageError
from ..._text import listing
from ..doctor.environment import Environment
from ..journal import Journal
from .destination import Destination, user_site
from .later_installs import changed_since
from .plan import ABANDON, TAKE_BACK, PlannedStep
from .report import FixReport

JOURNAL_CHECK = "install.journal"


def site_to_undo(env: Environment, destination: Destination) -> Path:
    """The site that has this environment's latest `fix`.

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
    """Take back a site's last `fix`."""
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


def _note_on_empty(journal: Journal, dry_run: bool) -> str:
    if dry_run:
        return f"The last `fix` left no change behind. Its folder {journal.folder} would be removed."
    return f"The last `fix` left no change behind. Its folder {journal.folder} is removed."


def require_undoable(journal: Journal) -> None:
    """Refuse to put old files back where they no longer belong."""
    cause = _obstacle(journal)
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


def _obstacle(journal: Journal) -> str | None:
    """Why a journal cannot be undone, or None if it can."""
    if journal.has_moved:
        return f"this environment has been moved or copied since, from where its journal was {journal.written_in}"
    if changed := changed_since(journal):
        return f"something has since installed or removed {listing(changed)}, so undoing it would mix two installs"
    return None


def notes_on_kept(journal: Journal) -> list[str]:
    """Where undoing put what was in its way."""
    return [f"What had changed since that `fix` is kept in {path}." for path in journal.kept]


def step_for_unfinished(journal: Journal) -> PlannedStep:
    """Plan to take back a run that was cut short or, if that cannot be done, to close it."""
    cause = _obstacle(journal)
    if cause is None:
        words = f"take back the `fix` that was cut short, from {journal.folder}. It had begun to: "
        return PlannedStep(TAKE_BACK, words + "; ".join(journal.summary), [JOURNAL_CHECK])
    words = "keep what is installed now, and close the `fix` that was cut short"
    words += f", whose old files go to {journal.place_when_abandoned()}: {cause}"
    return PlannedStep(ABANDON, words, [JOURNAL_CHECK])


def settle_unfinished(journal: Journal, step: PlannedStep) -> None:
    """Take the step that `step_for_unfinished` planned."""
    if step.action == ABANDON:
        journal.abandon()
    else:
        require_undoable(journal)  # The question may have waited a long time.
        journal.undo()


def no_locks_error(journal: Journal) -> UsageError:
    """The refusal to touch a run that may still be going on."""
    if _obstacle(journal) is None:
        advice = "run `tritonpack fix --undo`"
    else:
        advice = f"move {journal.folder} out of the environment"
    return UsageError(
        "Another `fix` is running here or was cut short, and this file system has no locks to tell which.",
        f"Wait for it. If none is running on any machine, {advice}, then run `fix` again.",
    )

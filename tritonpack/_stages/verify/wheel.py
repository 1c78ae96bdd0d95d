"""Running every check on one wheel, and describing it."""

import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..._model import checks
from ..._model.build_record import BuildRecord
from ..._model.checks import failed, passed, skipped
from ..._model.report import LEVELS, Check, Level, WheelReport, all_passed
from ..._system.folders import scratch_folder, storage_errors
from ..._system.store import Store
from ..._triton.measurements import Abilities
from ..._triton.nvidia import standalone
from ..._triton.verdict import Verdict
from ..._wheels.dist_info import wheel_inside
from ..._wheels.tags import WheelTarget
from ..._wheels.zip_reader import DamagedZipError, DirectoryTooLargeError, ZipReader
from . import fit_checks, pin_checks, zip_checks
from .code_checks import check_code
from .contents import scan
from .criteria import Criteria
from .description import describe
from .files_check import check_files
from .metadata_checks import check_metadata
from .payload_checks import check_payload
from .wheel_checks import check_wheel

if TYPE_CHECKING:
    from ..._system.interpreters import Interpreter

_NUMBERED_COPY = re.compile(r"( ?\(\d+\)| - Copy( \(\d+\))?| copy( \d+)?)(?=\.whl$)|(?<=\.whl)\.\d+$")
_UNZIP_HINT = "Unzip it, and verify the wheel inside."
_PROOF_HINT = "Run this on a machine with the wheel's Python and CPU, or name that Python with --interpreter."


class Verified(NamedTuple):
    """A wheel's report, and what `index` and the release's checks need besides. `proven` is set if a proof ran."""

    report: WheelReport
    record: BuildRecord | None = None
    verdict: Verdict | None = None
    metadata: bytes = b""
    proven: Abilities | None = None


def verify_wheel(path: Path, criteria: Criteria, filename: str | None = None) -> Verified:
    """Judge one wheel. `filename` is the name that the wheel will be given, if it does not have it yet."""
    filename = filename or path.name
    verified = Verified(WheelReport(file=filename, size=path.stat().st_size))
    # Judged under its true name, a copy that a browser numbered fails once, not in every check of its tags.
    true_name = _NUMBERED_COPY.sub("", filename)
    try:
        with ZipReader(path) as archive:
            found = [passed("zip.readable"), zip_checks.check_limits(archive)]
            if inner := wheel_inside(archive):
                found = [failed("zip.readable", f"it is not a wheel, but a ZIP that holds {inner}", _UNZIP_HINT)]
            elif all_passed(found):
                verified = _examine(archive, true_name, criteria, found)
    except DirectoryTooLargeError as error:
        found = [failed("zip.limits", error.message)]
    except DamagedZipError as error:
        found = [failed("zip.readable", error.message)]
    if true_name != filename:
        verified.report.file = filename
        found.append(failed("wheel.filename", "installers refuse a numbered copy", f"Rename it to {true_name}."))
    verified.report.checks = criteria.selection.apply(*_with_skips(found, criteria.level))
    verified.report.ok = all_passed(verified.report.checks)
    return verified


def require_programs(criteria: Criteria, targets: Iterable[WheelTarget] = ()) -> None:
    """Raise now if checking such wheels would lack a program later."""
    if criteria.level != "static":
        from . import running

        running.require_programs(criteria, targets)


def _examine(archive: ZipReader, filename: str, criteria: Criteria, found: list[Check]) -> Verified:
    """Add to `found` every check that needs the members' bytes, and describe the wheel."""
    found += zip_checks.check_structure(archive)
    runner, ran = _runner(archive, filename, criteria, found), None
    with ExitStack() as stack:
        folder = None
        if runner is not None and not isinstance(runner, str):
            needed = sum(member.file_size for member in archive.members)
            folder = stack.enter_context(scratch_folder(Store().home, needed))
            stack.enter_context(storage_errors(f"work in {folder.parent}", "Set TMPDIR to a folder with more room."))
        wheel = scan(archive, filename, folder / "site" if folder else None, criteria.shared)
        provenance, record = pin_checks.check_provenance(wheel)
        left_out = record.left_out if record else []
        found += [*check_wheel(wheel, criteria.max_size), *check_metadata(wheel), provenance]
        found += [*check_code(wheel, criteria.catalog), *check_payload(wheel, left_out)]
        if isinstance(runner, str):
            found += _not_run(runner, wheel.target, criteria)
        elif runner is not None and folder is not None and wheel.code.vendors:
            from .running import run_wheel

            ran = run_wheel(wheel, record, criteria, folder, runner)
            found += ran.checks
    verdict = fit_checks.judge_wheel(wheel, record, criteria.catalog, criteria.machine, ran.seen if ran else None)
    if wheel.code.vendors:
        triton = fit_checks.triton_in(wheel, record)
        found.append(pin_checks.check_manifest(wheel, criteria.catalog, criteria.entry, triton, record))
        found.append(check_files(wheel, record, criteria.catalog, criteria.entry))
        found += fit_checks.check_fit(wheel, verdict, criteria.machine, criteria.promised)
    if wheel.code.vendors and not wheel.slots:
        found[:0] = [skipped(check_id, "it has no NVIDIA backend") for check_id in _nvidia_checks(criteria.level)]
    report = describe(wheel, verdict, criteria.catalog, record)
    if ran is not None and runner is not None and not isinstance(runner, str) and runner.emulator is not None:
        report.emulator = runner.emulator.name
    report.kernels = ran.kernels if ran else []
    return Verified(
        report,
        record,
        verdict,
        wheel.metadata_file("METADATA") or b"",
        verdict.abilities if ran and ran.seen.gpus else None,
    )


def _runner(
    archive: ZipReader, filename: str, criteria: Criteria, found: Sequence[Check]
) -> "Interpreter | str | None":
    """The Python that is to run the wheel, or why none can; None if the level runs nothing."""
    if criteria.level == "static":
        return None
    from .running import find_interpreter

    if not all_passed(check for check in found if check.id in zip_checks.NEEDED_FOR_UNPACKING):
        return "it is not safe to unpack"
    is_standalone = any(f"/{standalone.FOLDER}/" in name for name in archive.files)
    return find_interpreter(WheelTarget.of(filename), criteria.interpreter, is_standalone)


def _not_run(reason: str, target: WheelTarget, criteria: Criteria) -> list[Check]:
    """The running checks as skips, or as failures where the user has asked for one by name."""
    from ..._system import emulators

    found, hint = [skipped(check_id, reason) for check_id in _running_checks(criteria.level)], _PROOF_HINT
    if target.python is not None and emulators.can_emulate(target.platform):
        hint = emulators.how_to_get(target.python, target.platform)
        found.append(Check("compile.kernel", "skip", reason, hint))
    if criteria.require_proof or criteria.interpreter:
        found.append(Check("compile.kernel", "fail", reason, hint))
    if criteria.kernels:
        found.append(Check("compile.user-kernels", "fail", reason, hint))
    return found


def _nvidia_checks(level: Level) -> list[str]:
    ids = [check_id for check_id, definition in checks.register().items() if definition.nvidia]
    return [check_id for check_id in ids if checks.group_of(check_id) != "gpu" or level == "gpu"]


def _running_checks(level: Level) -> list[str]:
    groups = [group for group, needs in checks.LEVEL_OF_GROUP.items() if LEVELS.index(needs) <= LEVELS.index(level)]
    return [check_id for check_id in checks.register() if checks.group_of(check_id) in groups]


def _with_skips(found: Sequence[Check], level: Level) -> tuple[list[Check], list[str]]:
    """Every check of a wheel once, in the register's order; and the ids of those that a failure kept from running."""
    by_id, complete, blocked = {check.id: check for check in found}, [], []
    for check_id in checks.register():
        needs = checks.LEVEL_OF_GROUP.get(checks.group_of(check_id), "static")
        if check_id in by_id:
            complete.append(by_id[check_id])
        elif LEVELS.index(needs) > LEVELS.index(level):
            complete.append(skipped(check_id, f"needs --check {needs}"))
        elif checks.group_of(check_id) != "release":
            complete.append(skipped(check_id, "an earlier failure left nothing to check"))
            blocked.append(check_id)
    return complete, blocked

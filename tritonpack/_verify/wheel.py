"""Running every check on one wheel, and describing it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .._catalog.build_record import BuildRecord
from .._catalog.pack_record import is_pack
from .._report.results import Check, Level, all_passed
from .._scan.contents import Contents, scan
from .._system.folders import scratch_folder, storage_errors
from .._system.interpreters import Interpreter, emulation_hint, supports_emulation
from .._system.store import Store
from .._triton.measurements import Abilities
from .._triton.nvidia import standalone
from .._wheels.dist_info import wheel_inside
from .._wheels.tags import WheelTarget
from .._wheels.zip_reader import DamagedZipError, DirectoryTooLargeError, ZipReader
from .checks import fit, running
from .checks import register as checks
from .checks.archive import NEEDED_FOR_UNPACKING, check_limits, check_metadata, check_structure, check_wheel
from .checks.code import check_code, check_strays
from .checks.criteria import Criteria
from .checks.files import check_files
from .checks.pack import PackFiles, check_pack
from .checks.payload import check_manifest, check_payload, check_provenance
from .checks.register import failed, passed, skipped
from .checks.running import CannotRun, find_interpreter
from .description import describe, describe_pack
from .results import KernelResult, ProgramResult, Verified, WheelReport

_NUMBERED_COPY = re.compile(
    r"( ?\(\d+\)| - Copy( \(\d+\))?| copy( \d+)?)(?=\.whl$)"  # As browsers and desktops name it.
    r"|(?<=\.whl)\.\d+$"  # As wget does.
)
_UNZIP_HINT = "Unzip it, and verify the wheel inside."
_PROOF_HINT = "Run this on a machine with the wheel's Python and CPU, or name that Python with --interpreter."
_ROOM_HINT = "Set TMPDIR to a folder with more room."
_NEVER_RUN = "nothing in a pack is run"
# The checks of these groups apply to any wheel, but for those of Triton's own code and build record.
_GROUPS_OF_A_PACK = ("zip", "wheel", "pack")
_NOT_OF_A_PACK = ("wheel.entry-points", "wheel.imports", "wheel.provenance")


@dataclass
class _Findings:
    """The results of reading a wheel. The last four fields are set only if the wheel was also run."""

    wheel: Contents
    record: BuildRecord | None
    checks: list[Check]
    abilities: Abilities | None = None
    kernels: list[KernelResult] = field(default_factory=list)
    programs: Sequence[ProgramResult] = ()
    emulator: str | None = None


def verify_wheel(path: Path, criteria: Criteria, filename: str | None = None) -> Verified:
    """Check one wheel. `filename` is the name that it will be given, if it does not have it yet."""
    filename = filename or path.name
    # Under its true name, a numbered copy fails once, and not in every check of its tags.
    true_name = _NUMBERED_COPY.sub("", filename)
    verified = Verified(WheelReport(file=filename, size=path.stat().st_size))
    try:
        with ZipReader(path) as archive:
            found = _check_archive(archive)
            if all_passed(found):
                verified = _examine(archive, true_name, criteria)
                found += verified.report.checks
    except DirectoryTooLargeError as error:
        found = [failed("zip.limits", error.message)]
    except DamagedZipError as error:
        found = [failed("zip.readable", error.message)]
    report = verified.report
    if true_name != filename:
        report.file = filename
        hint = f"Rename it to {true_name}."
        found.append(failed("wheel.filename", "installers refuse a numbered copy", hint))
    complete, blocked = _with_skips(found, criteria.level, verified.is_pack)
    report.checks = criteria.selection.apply(complete, blocked)
    report.ok = all_passed(report.checks)
    return verified


def require_programs(criteria: Criteria, targets: Iterable[WheelTarget] = ()) -> None:
    """Raise now if checking such wheels would lack a program later."""
    if criteria.level != "static":
        running.require_programs(criteria, targets)


def _check_archive(archive: ZipReader) -> list[Check]:
    """The checks that must pass before any member is read."""
    limits = check_limits(archive)
    if inner := wheel_inside(archive):
        message = f"the file is not a wheel, but a ZIP that holds {inner}"
        return [failed("zip.readable", message, _UNZIP_HINT)]
    return [passed("zip.readable"), limits]


def _examine(archive: ZipReader, filename: str, criteria: Criteria) -> Verified:
    """Describe the wheel, in a report that has every check that needs the members' bytes."""
    structure = list(check_structure(archive))
    if is_pack(archive.files):
        return _examine_pack(archive, filename, criteria, structure)
    if criteria.level == "static":
        findings = _read(archive, filename, criteria)
    else:
        interpreter = _interpreter_for(archive, filename, criteria, structure)
        if isinstance(interpreter, CannotRun):
            findings = _read(archive, filename, criteria)
            findings.checks += _not_run(interpreter.reason, findings.wheel.target, criteria)
        else:
            findings = _read_and_run(archive, filename, criteria, interpreter)
    return _check_compatibility(findings, structure, criteria)


def _examine_pack(archive: ZipReader, filename: str, criteria: Criteria, structure: Sequence[Check]) -> Verified:
    wheel = scan(archive, filename, None, criteria.shared)
    own_checks, record = check_pack(PackFiles(wheel), criteria)
    report = describe_pack(wheel, record)
    report.checks = [*structure, *check_wheel(wheel, criteria.max_size), *check_metadata(wheel), *own_checks]
    if criteria.level != "static":
        report.checks.append(skipped("compile.kernel", _NEVER_RUN))
    if criteria.level == "torch":
        report.checks.append(skipped("torch.compile", _NEVER_RUN))
    if criteria.kernels:
        report.checks.append(skipped("compile.user-kernels", _NEVER_RUN))
    return Verified(report, metadata=wheel.metadata_file("METADATA") or b"", is_pack=True)


def _interpreter_for(
    archive: ZipReader,
    filename: str,
    criteria: Criteria,
    structure: Sequence[Check],
) -> Interpreter | CannotRun:
    if not all_passed(check for check in structure if check.id in NEEDED_FOR_UNPACKING):
        return CannotRun("the wheel is not safe to unpack")
    is_standalone = any(f"/{standalone.FOLDER}/" in name for name in archive.files)
    target = WheelTarget.of(filename)
    if target.stable_abi and criteria.torches is not None and criteria.interpreter is None:
        # This wheel suits many Pythons, and a torch wheel only its own.
        project, version, *_ = filename.split("-")
        for python in criteria.torches.pythons_for(project, version, target)[:1]:
            target = WheelTarget(python, False, target.platform)
    return find_interpreter(target, criteria.interpreter, is_standalone)


def _read(
    archive: ZipReader,
    filename: str,
    criteria: Criteria,
    unpack_to: Path | None = None,
) -> _Findings:
    """Read every member, and make the checks that run nothing."""
    wheel = scan(archive, filename, unpack_to, criteria.shared)
    provenance, record = check_provenance(wheel)
    left_out = record.left_out if record else []
    found = [
        *check_wheel(wheel, criteria.max_size),
        *check_metadata(wheel),
        provenance,
        *check_code(wheel, criteria.catalog),
        *check_strays(wheel),
        *check_payload(wheel, left_out, criteria.catalog),
    ]
    return _Findings(wheel, record, found)


def _read_and_run(
    archive: ZipReader,
    filename: str,
    criteria: Criteria,
    interpreter: Interpreter,
) -> _Findings:
    """Unpack the wheel while reading it, and run it if it holds a Triton."""
    unpacked_bytes = sum(member.file_size for member in archive.members)
    with (
        scratch_folder(Store().home, unpacked_bytes) as folder,
        storage_errors(f"work in {folder.parent}", _ROOM_HINT),
    ):
        findings = _read(archive, filename, criteria, unpack_to=folder / "site")
        if not findings.wheel.code.vendors:
            return findings
        run = running.run_wheel(findings.wheel, findings.record, criteria, folder, interpreter)
    findings.checks += run.checks
    findings.abilities = run.abilities
    findings.kernels = run.kernels
    findings.programs = run.programs
    if interpreter.emulator is not None:
        findings.emulator = interpreter.emulator.name
    return findings


def _not_run(reason: str, target: WheelTarget, criteria: Criteria) -> list[Check]:
    """The checks that run code, as skips, or as failures where a flag requires them."""
    found = {check_id: skipped(check_id, reason) for check_id in _running_checks(criteria.level)}
    hint = _PROOF_HINT
    if target.python is not None and supports_emulation(target.platform):
        hint = emulation_hint(target.python, target.platform)
        found["compile.kernel"] = Check("compile.kernel", "skip", reason, hint)
    if criteria.require_proof or criteria.interpreter:
        found["compile.kernel"] = Check("compile.kernel", "fail", reason, hint)
    if criteria.kernels:
        found["compile.user-kernels"] = Check("compile.user-kernels", "fail", reason, hint)
    if criteria.level == "torch":
        found["torch.compile"] = Check("torch.compile", "fail", reason, _PROOF_HINT)
    return list(found.values())


def _check_compatibility(findings: _Findings, structure: Sequence[Check], criteria: Criteria) -> Verified:
    """Decide which GPUs the wheel supports, and check it against its manifest and the machine."""
    wheel = findings.wheel
    record = findings.record
    catalog = criteria.catalog
    verdict = fit.wheel_compatibility(wheel, record, catalog, criteria.machine, findings.abilities)

    found = []
    if wheel.code.vendors and not wheel.slots:
        # These skips come first, so that any check that did run replaces its skip.
        for check_id in _nvidia_checks(criteria.level):
            found.append(skipped(check_id, "the wheel has no NVIDIA backend"))
    found += [*structure, *findings.checks]
    if wheel.code.vendors:
        triton = fit.triton_in(wheel, record)
        found.append(check_manifest(wheel, catalog, criteria.entry, triton, record))
        found.append(check_files(wheel, record, catalog, criteria.entry))
        found += fit.check_fit(wheel, record, verdict, criteria)

    report = describe(wheel, verdict, catalog, record)
    report.checks = found
    report.emulator = findings.emulator
    report.kernels = findings.kernels
    report.programs = list(findings.programs)
    proven = None
    if findings.abilities is not None and findings.abilities.gpus:
        proven = verdict.abilities
    metadata = wheel.metadata_file("METADATA") or b""
    return Verified(report, record, verdict, metadata, proven)


def _is_within(needed: Level, level: Level) -> bool:
    return needed in ("static", level) or (needed == "full" and level != "static")


def _nvidia_checks(level: Level) -> list[str]:
    ids = [check_id for check_id, definition in checks.register().items() if definition.nvidia]
    other_levels = {"torch", "gpu"} - {level}
    return [check_id for check_id in ids if checks.group_of(check_id) not in other_levels]


def _running_checks(level: Level) -> list[str]:
    groups = [group for group, needed in checks.LEVEL_OF_GROUP.items() if _is_within(needed, level)]
    return [check_id for check_id in checks.register() if checks.group_of(check_id) in groups]


def _applies(check_id: str, to_pack: bool) -> bool:
    group = checks.group_of(check_id)
    if to_pack:
        return group in _GROUPS_OF_A_PACK and check_id not in _NOT_OF_A_PACK
    return group not in ("pack", "release")


def _with_skips(found: Sequence[Check], level: Level, of_pack: bool) -> tuple[list[Check], list[str]]:
    """Every check of a wheel once, in the register's order, and the ids that a failure blocked.

    Of two results for one id, the later one counts.
    """
    by_id = {check.id: check for check in found}
    complete = []
    blocked = []
    for check_id in checks.register():
        group = checks.group_of(check_id)
        needed = checks.LEVEL_OF_GROUP.get(group, "static")
        if check_id in by_id:
            complete.append(by_id[check_id])
        elif not _applies(check_id, of_pack):
            continue
        elif not _is_within(needed, level):
            complete.append(skipped(check_id, f"needs --check {needed}"))
        else:
            complete.append(skipped(check_id, "an earlier failure left nothing to check"))
            blocked.append(check_id)
    return complete, blocked

"""Making one wheel from a base wheel on disk: assemble, verify, and only then move it to the output folder."""

import shutil
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from .._catalog.build_record import BuildRecord, Proven
from .._catalog.fetch import Fetcher
from .._errors import StorageError
from .._events import Listener
from .._resources import code_digest
from .._system.folders import held, private_folder, sha256_file, storage_errors, update_checksums
from .._system.store import Store, key_of, save_before_replacing
from .._text import listing
from .._triton.platform import Gpu, Platform, Vendor, gpu_names
from .._triton.versions import meets
from .._verify.checks.criteria import Criteria
from .._verify.checks.register import LEVEL_OF_GROUP, group_of
from .._verify.results import WheelReport
from .._verify.wheel import verify_wheel
from .._wheels.base_wheel import BaseWheel, open_base
from .._wheels.tags import WheelTarget
from .assemble.metadata import wheel_filename
from .assemble.wheel import assemble
from .options import BuildOptions
from .plan.build_plan import wanted_machine
from .plan.earlier_wheels import require_same_wheel
from .plan.wheel_plan import WheelPlan
from .records import ReadyBase, choose_transforms, drops_label, make_record, version_notes
from .results import BuiltWheel
from .transforms import Transformed, transformed
from .transforms.slim import Slimmer
from .transforms.standalone import CCompiler


class _DebugSymbols(NamedTuple):
    """The archive of what --slim strips from a base wheel, in the cache."""

    sha256: str
    path: Path


def writing_to(out: Path) -> AbstractContextManager[None]:
    """Turn the system's errors into one that names the output folder."""
    hint = "Free some space there, or choose another folder with --out."
    return storage_errors(f"write to {out}", hint)


@dataclass(frozen=True)
class Maker:
    """Makes the wheels of one build.

    A passing wheel's result is cached (its receipt), so that the same build need not be repeated.
    """

    options: BuildOptions
    fetcher: Fetcher
    store: Store
    listener: Listener
    criteria: Criteria
    epoch: int

    def make(self, plan: WheelPlan, ready: ReadyBase) -> BuiltWheel:
        """Make one wheel, unless an earlier run's is still good."""
        artifact = ready.recorded.artifact
        with open_base(ready.path, artifact.filename) as untouched:
            if plan.base_kind == "wheel":
                self._warn_if_altered(untouched)
            symbols = self._debug_symbols(untouched, artifact.sha256)
            with self._transformed(plan, untouched, artifact.sha256) as (base, transforms):
                record = make_record(plan, ready, base, transforms, self.options, self.epoch)
                return self._write(plan, record, base, symbols)

    def _warn_if_altered(self, base: BaseWheel) -> None:
        if files := base.dist_info.unaccounted():
            warning = f"added to or removed from the base wheel after it was built: {listing(files)}"
            self.listener.warn(warning)

    def _debug_symbols(self, base: BaseWheel, sha256: str) -> _DebugSymbols | None:
        """The base wheel's debug symbols, if they were asked for."""
        if not self.options.debug_symbols:
            return None
        slimmer = Slimmer(self.store, self.listener, sha256, base.target.platform)
        return _DebugSymbols(*slimmer.debug_symbols(base))

    def _transformed(
        self,
        plan: WheelPlan,
        base: BaseWheel,
        sha256: str,
    ) -> AbstractContextManager[Transformed]:
        header = plan.toolchain["header"]
        interpreter = self.criteria.interpreter
        compiler = CCompiler(header, self.fetcher, self.store, self.listener, interpreter)
        transforms = choose_transforms(plan, base, sha256, self.options, self.criteria.catalog)
        return transformed(base, sha256, transforms, compiler, self.store, self.listener)

    def _write(
        self,
        plan: WheelPlan,
        record: BuildRecord,
        base: BaseWheel,
        symbols: _DebugSymbols | None,
    ) -> BuiltWheel:
        """Write the wheel as a draft, and move it to the output folder if it passes."""
        criteria = self._criteria_for(plan)
        filename = wheel_filename(record.name, record.version, record.build_number, base.tags)
        self._require_name_is_free(plan, record, filename)
        notes = version_notes(record.version, plan.entry.recipe.version, base.version)
        with writing_to(self.options.folder), private_folder(self.options.folder) as drafts:
            demands = (criteria.strictness, plan.entry.file_list, notes, plan.torch)
            receipt = key_of("proof", code_digest(), record, filename, *demands)
            draft = drafts / "draft"
            built = self._earlier_result(receipt)
            if built is None:
                report = self._assemble_and_verify(record, base, draft, filename, criteria)
                built = self._summary(plan, record, report, notes)
            if built.ok:
                self._publish(plan, record, built, draft, symbols)
                self._keep_receipt(receipt, built)
            return built

    def _require_name_is_free(self, plan: WheelPlan, record: BuildRecord, filename: str) -> None:
        """Refuse to overwrite a different wheel when the file name does not say what the new one is made from."""
        hides_label = plan.base_kind == "release" and drops_label(record.version, plan.entry.recipe.version)
        if self.options.wheel_version is not None or hides_label:
            require_same_wheel(self.options.folder / filename, record)

    def _criteria_for(self, plan: WheelPlan) -> Criteria:
        """The criteria that this wheel is checked against."""
        machine = wanted_machine(self.options, self.criteria.catalog)
        if plan.machine.gpus:
            gpus = sorted({*machine.gpus, *plan.machine.gpus})
            machine = plan.machine._replace(gpus=tuple(gpus))
        # A recipe promises GPUs for its own release and its nightlies, and not for a fork.
        is_fork = plan.base_kind == "wheel" and not plan.verdict.measured
        promised = [] if is_fork else plan.verdict.supported_of(Vendor.NVIDIA)
        return replace(self.criteria, entry=plan.entry, machine=machine, promised=promised)

    def _earlier_result(self, receipt: str) -> BuiltWheel | None:
        """The result of an earlier run, if the very wheel that passed then is still in place."""
        if self.criteria.kernels:
            return None
        built = self.store.recall(receipt, BuiltWheel)
        if built is None:
            return None
        path = self.options.folder / built.file
        if not path.is_file() or sha256_file(path) != built.sha256:
            return None
        self.listener.step(f"{built.file} is up to date")
        return msgspec.structs.replace(built, reused=True, debug_symbols=None)

    def _keep_receipt(self, receipt: str, built: BuiltWheel) -> None:
        if not built.reused and _holds_next_time(built, self.criteria):
            with suppress(StorageError):  # A read-only cache only means that the next run builds again.
                self.store.remember(receipt, built)

    def _assemble_and_verify(
        self,
        record: BuildRecord,
        base: BaseWheel,
        draft: Path,
        filename: str,
        criteria: Criteria,
    ) -> WheelReport:
        """Write the wheel and check it.

        If the build record lists no proven GPUs yet, the wheel is written again with the proof's results.
        """
        self.listener.step(f"Assembling {filename}")
        assemble(record, base, self.fetcher.get, draft)
        self.listener.step(f"Checking {filename} ({criteria.level})")
        verified = verify_wheel(draft, criteria, filename)
        if not verified.report.ok or not verified.proven or record.proven is not None:
            return verified.report
        record = msgspec.structs.replace(record, proven=Proven.of(verified.proven))
        assemble(record, base, self.fetcher.get, draft)
        return _verify_again(draft, filename, criteria, verified.report)

    def _summary(self, plan: WheelPlan, record: BuildRecord, report: WheelReport, on_version: list[str]) -> BuiltWheel:
        """A wheel's report, with what `build` adds: how it was made, and how it compares."""
        notes = plan.notes() + on_version
        path = self.options.folder / report.file
        if not report.ok and path.exists():
            notes.append(f"{path} is from an earlier run, and was left as it is.")
        built = BuiltWheel(
            **msgspec.structs.asdict(report),
            cuda=str(plan.target.cuda),
            core=plan.base_kind,
            transforms=[str(transform) for transform in record.transforms],
            notes=notes,
            torch=_torch_for(plan, record),
        )
        recipe = plan.entry.recipe
        capabilities = recipe.measurements(plan.target.platform).upstream.gpus
        if upstream_gpus := gpu_names(Gpu.sm(capability) for capability in capabilities):
            built.compared_with = recipe.measured_as or recipe.version
            built.gpus_gained = [gpu for gpu in report.gpus if gpu not in upstream_gpus]
            built.gpus_lost = [gpu for gpu in upstream_gpus if gpu not in report.gpus]
        return built

    def _publish(
        self,
        plan: WheelPlan,
        record: BuildRecord,
        built: BuiltWheel,
        draft: Path,
        symbols: _DebugSymbols | None,
    ) -> None:
        """Move a wheel that has passed to its final path, and list it in SHA256SUMS."""
        out = self.options.folder
        path = out / built.file
        hashes = {built.file: str(built.sha256)}
        moves = {}
        if not built.reused:
            moves[draft] = path
        if symbols is not None:
            name = built.file.removesuffix(".whl") + ".debug.zip"
            copy = shutil.copyfile(symbols.path, draft.with_name("symbols"))
            moves[copy] = out / name
            hashes[name] = symbols.sha256
            built.debug_symbols = str(out / name)
        with held(out):
            self._require_name_is_free(plan, record, built.file)  # Another build may have come first.
            if not built.reused:
                save_before_replacing(path, str(built.sha256), self.store, self.listener)
            for source, destination in moves.items():
                source.replace(destination)
            update_checksums(out, hashes)
        built.path = str(path)


def _torch_for(plan: WheelPlan, record: BuildRecord) -> str | None:
    """The torch to install a wheel with, unless the wheel was given a name or a version that torch does not pin."""
    torch = plan.torch
    if torch is None or record.name != plan.entry.recipe.name or not meets(record.version, torch.pin):
        return None
    return torch.version


def _verify_again(draft: Path, filename: str, criteria: Criteria, first: WheelReport) -> WheelReport:
    """Check a wheel whose build record has changed. The code is the same, so the proof's results are reused."""
    static = replace(criteria, level="static", require_proof=False, interpreter=None, kernels=())
    report = verify_wheel(draft, static, filename).report
    ran = {check.id: check for check in first.checks if group_of(check.id) in LEVEL_OF_GROUP}
    report.checks = [ran.get(check.id, check) for check in report.checks]
    report.kernels = first.kernels
    report.programs = first.programs
    report.emulator = first.emulator
    return report


def _holds_next_time(built: BuiltWheel, criteria: Criteria) -> bool:
    """Whether a later run would learn nothing by checking this wheel again."""
    # The user's kernels and torch may be changed, and a GPU's result says nothing of the next machine.
    if criteria.kernels or criteria.level in ("torch", "gpu"):
        return False
    if criteria.level == "static":
        return True
    # A proof that was skipped may be possible next time, unless the wheel is for another platform.
    proved = any(check.id == "compile.kernel" and check.status != "skip" for check in built.checks)
    return proved or WheelTarget.of(built.file).platform != Platform.running()

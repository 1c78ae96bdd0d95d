"""Making one wheel from a ready core: assemble, verify, and only then give it its name."""

import shutil
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from .._errors import StorageError, UsageError
from .._events import Listener
from .._model.build_record import SCHEMA, BuildRecord, Proven, Rehash, Slim, Transform, launch_fallback_edit
from .._model.checks import LEVEL_OF_GROUP, group_of
from .._model.options import BuildOptions
from .._model.pinned import published_wheels
from .._model.report import BuiltWheel
from .._resources import code_digest
from .._stages.assemble.metadata import labelled_version, wheel_filename
from .._stages.assemble.wheel import assemble
from .._stages.fetch import Fetcher
from .._stages.transforms import transformed
from .._stages.transforms.c_compiler import CCompiler
from .._stages.transforms.minimal import already_minimal, lacking_amd, plan_minimal
from .._stages.verify.criteria import Criteria
from .._stages.verify.wheel import Verified, verify_wheel
from .._system import checksums
from .._system.folders import held, private_folder, storage_errors
from .._system.hashing import sha256_file
from .._system.store import Store, key_of
from .._text import listing
from .._triton.fit import Triton
from .._triton.platform import Gpu, Platform, Vendor, gpu_names
from .._triton.versions import numbers
from .._version import __version__
from .._wheels.core import CoreWheel, open_core
from .._wheels.tags import WheelTarget
from .cores import ReadyCore
from .planning.plan import Plan
from .planning.plans import wanted_machine

# Inductor's keys cover Triton's code, and not the ptxas that made the cubins stored under them.
_STALE_GRAPHS = (
    "If this replaces another wheel of the same Triton, delete Inductor's cache (TORCHINDUCTOR_CACHE_DIR, or "
    "torchinductor_USER in the temporary folder): torch.compile would reuse that wheel's kernels."
)


def writing_to(out: Path) -> AbstractContextManager[None]:
    """Turn the system's errors into one that names the output folder."""
    return storage_errors(f"write to {out}", "Free some space there, or choose another folder with --out.")


@dataclass(frozen=True)
class Maker:
    """Makes the wheels of one build."""

    options: BuildOptions
    fetcher: Fetcher
    store: Store
    listener: Listener
    criteria: Criteria
    epoch: int

    def make(self, plan: Plan, ready: ReadyCore) -> BuiltWheel:
        """Make one wheel, unless an earlier run's is still good."""
        with ExitStack() as stack:
            core = stack.enter_context(open_core(ready.path, ready.core.artifact.filename))
            if plan.core_kind == "wheel" and (changed := core.dist_info.unaccounted()):
                self.listener.warn(f"added to or removed from the core after it was built: {listing(changed)}")
            sha256 = ready.core.artifact.sha256
            symbols = self._debug_symbols(core, sha256) if self.options.debug_symbols else None
            compiler = CCompiler(
                plan.toolchain["header"], self.fetcher, self.store, self.listener, self.criteria.interpreter
            )
            core, transforms = stack.enter_context(
                transformed(core, sha256, self._transforms(plan, core, sha256), compiler, self.store, self.listener)
            )
            record = self._record(plan, ready, core, transforms)
            criteria = self._criteria(plan)
            filename = wheel_filename(record.name, record.version, record.build_number, core.tags)
            stack.enter_context(writing_to(self.options.out))
            drafts = stack.enter_context(private_folder(self.options.out))
            receipt = key_of("proof", code_digest(), record, filename, criteria.strictness, plan.entry.file_list)
            built = self._earlier(receipt) or self._summary(
                plan, self._assemble_and_verify(record, core, drafts / "draft", filename, criteria)
            )
            if built.ok:
                self._publish(built, drafts, symbols)
                self._keep_receipt(receipt, built)
            return built

    def _transforms(self, plan: Plan, core: CoreWheel, sha256: str) -> list[Transform]:
        """What is to be done to the core, in order."""
        transforms: list[Transform] = [Slim(method=2)] if self.options.strips else []
        # Only for the very file that the manifest pins. In any other, a wrong hash may mean a changed file.
        if plan.entry.recipe.misrecorded and sha256 in {wheel.sha256 for wheel in published_wheels(plan.entry)}:
            transforms.append(Rehash(plan.entry.recipe.misrecorded))
        if minimal := already_minimal(core) or (self.options.minimal and plan_minimal(core)):
            transforms.append(minimal)
        if plan.core_kind == "source" and (lacking := lacking_amd(core)):
            transforms.append(lacking)
        judge = self.criteria.catalog.judge(Triton(core.name, core.version, core.target.platform, core.code.needs))
        if self.options.launch_fallback and judge.gets_launch_fallback(plan.target.cuda):
            transforms.append(launch_fallback_edit(core.target.platform))
        if self.options.standalone and not core.code.prebuilt_modules:
            from .._stages.transforms.standalone import plan_standalone

            transforms.append(plan_standalone(core, plan.target.python, self.criteria.catalog.c_compiler))
        return transforms

    def _debug_symbols(self, core: CoreWheel, sha256: str) -> tuple[str, Path]:
        from .._stages.transforms.slim import Slimmer

        return Slimmer(self.store, self.listener, sha256, core.target.platform).debug_symbols(core)

    def _criteria(self, plan: Plan) -> Criteria:
        """What this wheel is held to. A recipe promises GPUs for its own release and nightlies, not for a fork."""
        wanted = wanted_machine(self.options, self.criteria.catalog)
        if plan.machine.gpus:
            wanted = plan.machine._replace(gpus=tuple(sorted({*wanted.gpus, *plan.machine.gpus})))
        promised = plan.verdict.served_of(Vendor.NVIDIA) if plan.core_kind != "wheel" or plan.verdict.measured else []
        return replace(self.criteria, entry=plan.entry, machine=wanted, promised=promised)

    def _record(self, plan: Plan, ready: ReadyCore, core: CoreWheel, transforms: tuple[Transform, ...]) -> BuildRecord:
        """What the wheel will say of its own making."""
        recipe, version = plan.entry.recipe, core.version
        if plan.core_kind == "release" and (numbers(version), core.layout.usual_root) != (
            numbers(recipe.version),
            recipe.layout,
        ):
            raise UsageError(
                f"{plan.entry.path} says {recipe.version} with {recipe.layout}, "
                f"but its wheel is {version} with {core.layout.usual_root}.",
                "Correct the recipe's version or layout.",
            )
        if ready.version_suffix:
            version = ".".join(map(str, numbers(version))) + ready.version_suffix
        abilities = plan.verdict.abilities
        if not core.code.needs.amd:
            abilities = abilities.only(plan.verdict.served_of(Vendor.NVIDIA))
        return BuildRecord(
            schema=SCHEMA,
            builder=f"tritonpack {__version__}",
            name=self.options.name or (core.name if plan.core_kind == "wheel" else recipe.name),
            version=labelled_version(version, plan.target.cuda) if self.options.labelled else version,
            build_number=self.options.build_number,
            cuda=str(plan.target.cuda),
            license=recipe.license,
            extra_requires=recipe.extra_requires,
            epoch=self.epoch,
            core=ready.core,
            transforms=transforms,
            # A compiled core is not the one that was measured, however alike their versions.
            proven=Proven.of(abilities) if plan.verdict.measured and plan.core_kind != "source" else None,
            toolchain={
                part: msgspec.structs.replace(file, archive=file.archive.publishable())
                for part, file in plan.toolchain.items()
            },
        )

    def _earlier(self, receipt: str) -> BuiltWheel | None:
        """The result of an earlier run, if the very wheel that passed then is still in place."""
        built = None if self.criteria.kernels else self.store.recall(receipt, BuiltWheel)
        path = self.options.out / built.file if built else None
        if built is None or path is None or not path.is_file() or sha256_file(path) != built.sha256:
            return None
        self.listener.step(f"{built.file} is up to date")
        return msgspec.structs.replace(built, reused=True, debug_symbols=None)

    def _keep_receipt(self, receipt: str, built: BuiltWheel) -> None:
        # A GPU result says nothing of the next machine, and a skipped proof may be possible next time.
        proved = any(check.id == "compile.kernel" and check.status != "skip" for check in built.checks)
        foreign = WheelTarget.of(built.file).platform != Platform.running()
        level_allows = self.criteria.level == "static" or (self.criteria.level == "full" and (proved or foreign))
        if level_allows and not built.reused and not self.criteria.kernels:
            with suppress(StorageError):  # A read-only cache only costs the shortcut.
                self.store.remember(receipt, built)

    def _assemble_and_verify(
        self, record: BuildRecord, core: CoreWheel, draft: Path, filename: str, criteria: Criteria
    ) -> Verified:
        """Write the wheel and check it. If the proof sees what its record could not foretell, the record gets that."""
        self.listener.step(f"Assembling {filename}")
        assemble(record, core, self.fetcher.get, draft)
        self.listener.step(f"Checking {filename} ({criteria.level})")
        verified = verify_wheel(draft, criteria, filename)
        if not (verified.report.ok and verified.proven and record.proven is None):
            return verified._replace(record=record)
        record = msgspec.structs.replace(record, proven=Proven.of(verified.proven))
        assemble(record, core, self.fetcher.get, draft)
        # Only the record and the lists of files differ, so what was run need not be run again.
        static = replace(criteria, level="static", require_proof=False, interpreter=None, kernels=())
        final = verify_wheel(draft, static, filename).report
        ran = {check.id: check for check in verified.report.checks if group_of(check.id) in LEVEL_OF_GROUP}
        final.checks, final.kernels = [ran.get(check.id, check) for check in final.checks], verified.report.kernels
        return verified._replace(report=final, record=record)

    def _summary(self, plan: Plan, verified: Verified) -> BuiltWheel:
        report, recipe, notes = verified.report, plan.entry.recipe, plan.notes()
        if report.ok:
            notes.append(_STALE_GRAPHS)
        elif (self.options.out / report.file).exists():
            notes.append(f"{self.options.out / report.file} is from an earlier run, and was left as it is.")
        upstream = gpu_names(map(Gpu.sm, recipe.measurements(plan.target.platform).upstream.gpus))
        return BuiltWheel(
            **msgspec.structs.asdict(report),
            cuda=str(plan.target.cuda),
            core=plan.core_kind,
            transforms=[str(transform) for transform in verified.record.transforms] if verified.record else [],
            compared_with=(recipe.measured_as or recipe.version) if upstream else None,
            gpus_gained=[gpu for gpu in report.gpus if upstream and gpu not in upstream],
            gpus_lost=[gpu for gpu in upstream if gpu not in report.gpus],
            notes=notes,
        )

    def _publish(self, built: BuiltWheel, drafts: Path, symbols: tuple[str, Path] | None) -> None:
        """Give a wheel that has passed its name, and list it in SHA256SUMS."""
        out, hashes = self.options.out, {built.file: str(built.sha256)}
        moves = {} if built.reused else {drafts / "draft": out / built.file}
        if symbols is not None:
            name = built.file.removesuffix(".whl") + ".debug.zip"
            hashes[name], built.debug_symbols = symbols[0], str(out / name)
            moves[shutil.copyfile(symbols[1], drafts / "symbols")] = out / name
        with held(out):
            if not built.reused and (out / built.file).is_file() and sha256_file(out / built.file) != built.sha256:
                self.listener.warn(f"{out / built.file} replaces a different wheel of that name")
            for draft, final in moves.items():
                draft.replace(final)
            checksums.update(out, hashes)
        built.path = str(out / built.file)

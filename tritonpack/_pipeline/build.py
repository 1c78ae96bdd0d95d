"""`build`: plan, fetch, core, assemble, verify, and only then give the wheel its name."""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from .._errors import SourceBuildError, StorageError, TritonpackError, UsageError
from .._events import Listener
from .._model.catalog import Catalog
from .._model.names import Cuda, WheelTarget, numbers, running_arch, sm
from .._model.options import BuildOptions, parse_level
from .._model.origin import Artifact
from .._model.plan import Plan
from .._model.record import Record, Slim
from .._model.report import BuildReport, BuiltWheel, Failure
from .._stages.assemble.metadata import labelled_version, wheel_filename
from .._stages.assemble.wheel import assemble
from .._stages.fetch import Fetcher
from .._stages.verify.contents import SharedScans
from .._stages.verify.wheel import DEFAULT_MAX_SIZE, DEFAULT_TIMEOUT, Criteria, Verified, require_programs, verify_wheel
from .._text import listing
from .._tools import checksums, parallel
from .._tools.core_wheel import CoreWheel, open_core
from .._tools.folders import held, private_folder, sha256_file, storage_errors
from .._tools.store import Store, key_of
from .._tools.zip_writer import EARLIEST_EPOCH
from .._version import __version__
from .cores import Cores, ReadyCore
from .planning import make_plans


def build(options: BuildOptions, listener: Listener) -> BuildReport:
    catalog, level, epoch = Catalog(options.filters.recipe), parse_level(options.check), _epoch()
    criteria = Criteria(
        catalog,
        level,
        max_size=options.max_size or DEFAULT_MAX_SIZE,
        timeout=options.timeout or DEFAULT_TIMEOUT,
        require_proof=options.require_proof,
    )
    plans, refused = make_plans(options, catalog, listener)
    fetcher = Fetcher(Store(), listener, options.index_url, options.offline)
    cores = Cores(options, catalog, fetcher)
    _check_programs(plans, options, cores)
    with _writing_to(options.out), private_folder(options.out):
        pass  # Better to learn now than after an hour's compile.
    fetcher.prefetch(download for plan in plans for download in _downloads(plan, catalog))

    # One core at a time: a compile uses the whole machine.
    ready: dict[object, ReadyCore | TritonpackError] = {}
    for plan in plans:
        if plan.core_key not in ready:
            try:
                ready[plan.core_key] = cores.obtain(plan)
            except TritonpackError as error:
                ready[plan.core_key] = error

    maker = _Maker(
        options, fetcher, replace(criteria, shared=SharedScans() if len(plans) > len(ready) else None), epoch
    )

    def attempt(plan: Plan) -> BuiltWheel | Failure:
        try:
            core = ready[plan.core_key]
            if isinstance(core, TritonpackError):
                raise core
            return maker.make(plan, core)
        except TritonpackError as error:
            return as_failure(error, plan.title)

    results = parallel.run_all(attempt, plans)
    wheels = [result for result in results if isinstance(result, BuiltWheel)]
    errors = [as_failure(error, title) for title, error in refused] + [r for r in results if isinstance(r, Failure)]
    return BuildReport(ok=not errors and all(wheel.ok for wheel in wheels), level=level, wheels=wheels, errors=errors)


def as_failure(error: TritonpackError, target: str | None = None) -> Failure:
    failure = Failure(target=target, message=error.message, hint=error.hint, exit_code=error.exit_code)
    if isinstance(error, SourceBuildError) and error.log is not None:
        from .._diagnosis.explain import explain

        with open(error.log, "rb") as log:
            failure.findings = explain(log).findings
    return failure


def _epoch() -> int:
    text = os.environ.get("SOURCE_DATE_EPOCH", "").strip() or str(EARLIEST_EPOCH)
    if not (text.isascii() and text.isdigit() and len(text) < 18):
        raise UsageError(f"SOURCE_DATE_EPOCH is {text!r}.", "Set it to whole seconds since 1970, or unset it.")
    return int(text)


def _check_programs(plans: list[Plan], options: BuildOptions, cores: Cores) -> None:
    for plan in plans:
        if plan.origin == "source":
            cores.check_can_compile(plan)
        if options.slim:
            from .._stages.slim import require_objcopy

            require_objcopy(plan.cell.arch)
    targets = {WheelTarget(plan.cell.python, False, "linux", plan.cell.arch) for plan in plans}
    require_programs(parse_level(options.check), targets)


def _downloads(plan: Plan, catalog: Catalog) -> Iterator[tuple[Artifact, Path]]:
    if plan.published is not None:
        yield plan.published, plan.entry.path.parent
    for file in plan.toolchain.values():
        yield file.archive, catalog.line_folder(Cuda.parse(file.cuda))


def _writing_to(out: Path) -> AbstractContextManager[None]:
    return storage_errors(f"write to {out}", "Free some space there, or choose another folder with --out.")


@dataclass(frozen=True)
class _Maker:
    options: BuildOptions
    fetcher: Fetcher
    criteria: Criteria
    epoch: int

    def make(self, plan: Plan, ready: ReadyCore) -> BuiltWheel:
        with ExitStack() as stack:
            core = stack.enter_context(open_core(ready.path, ready.core.artifact.filename))
            if plan.origin == "wheel" and (changed := core.dist_info.unaccounted()):
                self.fetcher.listener.warn(f"added to or removed from the core after it was built: {listing(changed)}")
            slim = symbols = None
            if self.options.slim:
                from .._stages.slim import Slimmer

                slimmer = Slimmer(self.fetcher.store, self.fetcher.listener, ready.core.artifact.sha256, plan.cell.arch)
                symbols = slimmer.debug_symbols(core) if self.options.debug_symbols else None
                slim, slim_path = slimmer.slim_core(core)
                core = stack.enter_context(open_core(slim_path, "the slim core"))
            record = self._record(plan, ready, core, slim)
            filename = wheel_filename(record.name, record.version, record.build_number, core.tags)
            stack.enter_context(_writing_to(self.options.out))
            drafts = stack.enter_context(private_folder(self.options.out))
            receipt = key_of("proof", record, filename, plan.gpus, self.options.filters.gpu, self.criteria.strictness)
            built = self._earlier(receipt) or self._assemble_and_verify(plan, record, core, drafts / "draft", filename)
            if built.ok:
                self._publish(built, drafts, symbols)
                self._keep_receipt(receipt, built)
            return built

    def _record(self, plan: Plan, ready: ReadyCore, core: CoreWheel, slim: Slim | None) -> Record:
        recipe, version = plan.entry.recipe, core.version
        if plan.origin == "release" and (numbers(version), core.code.root) != (numbers(recipe.version), recipe.layout):
            raise UsageError(
                f"{plan.entry.path} says {recipe.version} with {recipe.layout}, "
                f"but its wheel is {version} with {core.code.root}.",
                "Correct the recipe's version or layout.",
            )
        if ready.version_suffix:
            version = ".".join(map(str, numbers(version))) + ready.version_suffix
        return Record(
            schema=1,
            builder=f"tritonpack {__version__}",
            name=self.options.name or (core.name if plan.origin == "wheel" else recipe.name),
            version=labelled_version(version, plan.cell.cuda),
            build_number=self.options.build_number,
            cuda=str(plan.cell.cuda),
            license=recipe.license,
            extra_requires=recipe.extra_requires,
            epoch=self.epoch,
            core=ready.core,
            slim=slim,
            toolchain=plan.toolchain,
        )

    def _earlier(self, receipt: str) -> BuiltWheel | None:
        """The result of an earlier run, if the very wheel that passed then is still in place."""
        built = self.fetcher.store.recall(receipt, BuiltWheel)
        path = self.options.out / built.file if built else None
        if built is None or path is None or not path.is_file() or sha256_file(path) != built.sha256:
            return None
        self.fetcher.listener.step(f"{built.file} is up to date")
        return msgspec.structs.replace(built, reused=True, debug_symbols=None)

    def _keep_receipt(self, receipt: str, built: BuiltWheel) -> None:
        # A GPU result says nothing of the next machine, and a skipped proof may be possible next time.
        proved = any(check.id == "compile.kernel" and check.status != "skip" for check in built.checks)
        foreign = WheelTarget.of(built.file).arch != running_arch()
        if not built.reused and (
            self.criteria.level == "static" or (self.criteria.level == "full" and (proved or foreign))
        ):
            with suppress(StorageError):  # A read-only cache only costs the shortcut.
                self.fetcher.store.remember(receipt, built)

    def _assemble_and_verify(
        self, plan: Plan, record: Record, core: CoreWheel, draft: Path, filename: str
    ) -> BuiltWheel:
        listener = self.fetcher.listener
        listener.step(f"Assembling {filename}")
        assemble(record, core, self.fetcher.get, draft)
        listener.step(f"Checking {filename} ({self.criteria.level})")
        # A recipe promises GPUs for its own release and nightlies, not for a sibling that the user names.
        promised = plan.origin != "wheel" or plan.entry.recipe.is_version(core.version)
        gpus = plan.gpus if promised else self.options.filters.capabilities(self.criteria.catalog)
        built = self._summary(plan, verify_wheel(draft, replace(self.criteria, entry=plan.entry, gpus=gpus), filename))
        if not built.ok and (self.options.out / filename).exists():
            built.notes.append(f"{self.options.out / filename} is from an earlier run, and was left as it is.")
        return built

    def _summary(self, plan: Plan, verified: Verified) -> BuiltWheel:
        report = verified.report
        upstream = [sm(gpu) for gpu in plan.entry.recipe.upstream.gpus]
        return BuiltWheel(
            **msgspec.structs.asdict(report),
            cuda=str(plan.cell.cuda),
            core=plan.origin,
            gpus_gained=[gpu for gpu in report.gpus if upstream and gpu not in upstream],
            gpus_lost=[gpu for gpu in upstream if gpu not in report.gpus],
            notes=plan.notes(self.criteria.catalog),
        )

    def _publish(self, built: BuiltWheel, drafts: Path, symbols: tuple[str, Path] | None) -> None:
        out, hashes = self.options.out, {built.file: str(built.sha256)}
        moves = {} if built.reused else {drafts / "draft": out / built.file}
        if symbols is not None:
            name = built.file.removesuffix(".whl") + ".debug.zip"
            hashes[name], built.debug_symbols = symbols[0], str(out / name)
            moves[shutil.copyfile(symbols[1], drafts / "symbols")] = out / name
        with held(out):
            for draft, final in moves.items():
                draft.replace(final)
            checksums.update(out, hashes)
        built.path = str(out / built.file)

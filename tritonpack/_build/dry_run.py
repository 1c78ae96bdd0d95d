"""`build --dry-run`: each wheel's name, inputs and source, with no engine, no input fetched and no wheel written."""

from collections.abc import Sequence
from pathlib import Path

from .._catalog import source_inputs
from .._catalog.catalog import Catalog
from .._catalog.fetch import Fetcher
from .._catalog.manifest import Artifact
from .._catalog.pinned import cuda_files
from .._events import Listener
from .._options.flags import SourceOptions
from .._system import container, git
from .._system.store import Store
from .._text import redact
from .._triton.platform import Vendor, gpu_names
from .._triton.versions import Cuda
from .._verify.proof.zig import for_this_machine
from .._wheels.base_wheel import open_base
from .assemble.metadata import labelled_version, wheel_filename
from .options import BuildOptions
from .plan.build_plan import plan_build
from .plan.fleet import fleet_failures, table_of_made
from .plan.wheel_plan import WheelPlan
from .records import version_notes
from .results import BuildReport, PlannedInput, PlannedSource, PlannedWheel
from .source import revision
from .source.compile import container_env, job_count


def describe_build(options: BuildOptions, listener: Listener) -> BuildReport:
    """Plan a build, and describe it."""
    fetcher = Fetcher(Store(), listener, options.index_url, offline=True)
    planned = plan_build(options, fetcher, listener)
    errors = planned.refused + fleet_failures(planned.fleet)
    return BuildReport(
        ok=not errors,
        level=planned.criteria.level,
        wheels=[],
        plans=[_describe(plan, options, planned.criteria.catalog) for plan in planned.wheels],
        errors=errors,
        fleet=table_of_made(planned.fleet, planned.wheels),
    )


def _describe(plan: WheelPlan, options: BuildOptions, catalog: Catalog) -> PlannedWheel:
    """A plan as a report holds it."""
    inputs = _inputs(plan, catalog, options.standalone)
    source = None
    if plan.base_kind == "source":
        source = _source(plan, options)
    return PlannedWheel(
        title=plan.title,
        file=_filename(plan, options),
        triton=plan.entry.recipe.version,
        cuda=str(plan.target.cuda),
        python=str(plan.target.python),
        arch=plan.target.platform.arch,
        os=plan.target.platform.system,
        core=plan.base_kind,
        gpus=gpu_names(plan.verdict.supported_of(Vendor.NVIDIA)),
        losses={name: gpu_names(gpus) for name, gpus in plan.verdict.losses.items()},
        estimated=not plan.verdict.measured,
        oldest_driver=plan.verdict.oldest_driver,
        torch=plan.torch.version if plan.torch else None,
        notes=plan.notes() + _version_notes(plan, options),
        inputs=inputs,
        source=source,
    )


def _filename(plan: WheelPlan, options: BuildOptions) -> str | None:
    """What the wheel will be called. That is not known for a base wheel that has yet to be compiled."""

    def named_after(name: str, version: str, tags: Sequence[str]) -> str:
        if options.standalone:
            platform_tags = [tag.rpartition("-")[2] for tag in tags]
            tags = [f"{plan.target.python.tags}-{platform}" for platform in platform_tags]
        version = options.wheel_version or labelled_version(version, plan.target.cuda)
        return wheel_filename(options.name or name, version, options.build_number, tags)

    if plan.published is not None:
        parts = plan.published.filename.removesuffix(".whl").split("-")
        return named_after(plan.entry.recipe.name, version=parts[1], tags=["-".join(parts[-3:])])
    if plan.base_kind == "wheel":
        with open_base(Path(str(options.base)), str(options.base)) as base:
            return named_after(base.name, base.version, base.tags)
    return None


def _version_notes(plan: WheelPlan, options: BuildOptions) -> list[str]:
    """The notes on the wheel's version that can be given before the base wheel is fetched or compiled."""
    if options.nightly or options.checkout is not None:
        return []  # The version in that source is not known yet.
    base_version = plan.version
    version = options.wheel_version
    if filename := _filename(plan, options):
        version = filename.split("-")[1]
    if plan.published is not None:
        base_version = plan.published.filename.split("-")[1]
    if version is None:
        return []
    return version_notes(version, plan.entry.recipe.version, base_version)


def _inputs(plan: WheelPlan, catalog: Catalog, standalone: bool) -> list[PlannedInput]:
    """Every file that the wheel is made from."""
    inputs = []
    if plan.published is not None:
        inputs.append(_input("core", plan.published))
    inputs += [_input(part, file.archive) for part, file in plan.toolchain.items()]
    if standalone:
        inputs.append(_input("C compiler", for_this_machine(catalog.c_compiler)))
    if plan.base_kind == "source":
        inputs += _source_inputs(plan, catalog)
    return inputs


def _input(role: str, artifact: Artifact) -> PlannedInput:
    cached = Store().has(artifact.sha256)
    return PlannedInput(role, artifact.filename, artifact.sha256, artifact.size, cached)


def _source_inputs(plan: WheelPlan, catalog: Catalog) -> list[PlannedInput]:
    """The files that a compile is given."""
    platform = plan.target.platform
    source = source_inputs.source_of(plan.entry)
    inputs = []
    if source.archive is not None:
        inputs.append(_locked_input(plan, "source", source.archive.key))
    for requirement in source_inputs.requirements(plan.entry):
        inputs.append(_locked_input(plan, "requires", requirement))
    for item in source_inputs.inputs(source, source_inputs.recipe_pins(source), platform.arch):
        inputs.append(_locked_input(plan, item.name, item.key))
    for part, file in cuda_files(catalog, Cuda.parse(source.cuda), platform).items():
        inputs.append(_input(f"staged {part}", file.archive))
    return inputs


def _locked_input(plan: WheelPlan, role: str, key: str) -> PlannedInput:
    """The file that the manifest pins under a key, or the key alone if it is not locked."""
    pinned = plan.entry.manifest.inputs.get(key, ())
    file = source_inputs.suitable(pinned, plan.target.python, plan.target.platform)
    if file is None:
        return PlannedInput(role, key)
    return _input(role, file)


def _source(plan: WheelPlan, overrides: SourceOptions) -> PlannedSource:
    """Where a compile would take its source from, and how it would be run."""
    entry = plan.entry
    source = source_inputs.source_of(entry)
    checkout = revision.checkout_of(entry, overrides)
    commit = None
    ref = None
    if checkout is not None:
        revision.pins_of_checkout(entry, checkout)  # Raises for a folder that cannot be built.
        location = str(checkout)
    elif overrides.nightly:
        location = redact(revision.repository_of(entry, overrides))
        ref = overrides.ref
        if overrides.commit:
            commit = git.parse_commit(overrides.commit)
    elif source.archive is not None:
        location = source.archive.key
    else:
        location = redact(revision.repository_of(entry, overrides))
        ref = entry.recipe.tag
        commit = entry.commit
    jobs = overrides.jobs or job_count(source.gib_per_job)
    return PlannedSource(
        location=location,
        commit=commit,
        ref=ref,
        patches=[*source.patches, *(f"edit {edit.file}" for edit in source.edits)],
        subfolder=source.subfolder,
        image=container.resolve_image(overrides.image or source.image, plan.target.platform.arch),
        jobs=jobs,
        env=container_env(source, jobs, stable_abi=bool(plan.compiled_for and plan.compiled_for.stable_abi)),
    )

"""`build --dry-run`: the whole plan, with no engine, no network and no wheel written."""

from collections.abc import Sequence
from pathlib import Path

from ..._events import Listener
from ..._model import source_inputs
from ..._model.catalog import Catalog
from ..._model.options import BuildOptions
from ..._model.origin import Artifact
from ..._model.pinned import line_files
from ..._model.report import BuildReport, PlannedInput, PlannedSource, PlannedWheel
from ..._stages.assemble.metadata import labelled_version, wheel_filename
from ..._stages.fetch import Fetcher
from ..._stages.proof.zig import for_this_machine
from ..._stages.source import revision
from ..._stages.source.compile import container_env, job_count
from ..._system import container, git
from ..._system.store import Store
from ..._text import redact
from ..._triton.nvidia.versions import Cuda
from ..._triton.platform import Vendor, gpu_names
from ..._wheels.core import open_core
from ..failures import as_failure
from .plan import Plan
from .plans import make_plans, settled


def dry_run(options: BuildOptions, listener: Listener) -> BuildReport:
    """Plan a build, and describe it."""
    options, criteria = settled(options, Fetcher(Store(), listener, options.index_url, offline=True))
    catalog = criteria.catalog
    planned = make_plans(options, catalog, listener)
    errors = [as_failure(error, title) for title, error in planned.refused] + planned.fleet_errors
    return BuildReport(
        ok=not errors,
        level=criteria.level,
        wheels=[],
        plans=[_describe(plan, options, catalog) for plan in planned.plans],
        errors=errors,
        fleet=planned.fleet_with(planned.plans),
    )


def _input(role: str, artifact: Artifact) -> PlannedInput:
    return PlannedInput(role, artifact.filename, artifact.sha256, artifact.size, Store().has(artifact.sha256))


def _describe(plan: Plan, options: BuildOptions, catalog: Catalog) -> PlannedWheel:
    recipe, (cuda, python, platform) = plan.entry.recipe, plan.target
    inputs = [_input(part, file.archive) for part, file in plan.toolchain.items()]
    if options.standalone:
        inputs.append(_input("C compiler", for_this_machine(catalog.c_compiler)))
    filename = source = None
    if plan.published is not None:
        inputs.insert(0, _input("core", plan.published))
        parts = plan.published.filename.removesuffix(".whl").split("-")
        filename = _filename(plan, options, recipe.name, parts[1], ["-".join(parts[-3:])])
    elif plan.core_kind == "wheel":
        with open_core(Path(str(options.core)), str(options.core)) as core:
            filename = _filename(plan, options, core.name, core.version, core.tags)
    elif plan.core_kind == "source":
        inputs += _source_inputs(plan, catalog)
        source = _source(plan, options)
    return PlannedWheel(
        title=plan.title,
        file=filename,
        triton=recipe.version,
        cuda=str(cuda),
        python=str(python),
        arch=platform.arch,
        os=platform.system,
        core=plan.core_kind,
        gpus=gpu_names(plan.verdict.served_of(Vendor.NVIDIA)),
        losses={name: gpu_names(gpus) for name, gpus in plan.verdict.losses.items()},
        estimated=not plan.verdict.measured,
        oldest_driver=plan.verdict.oldest_driver,
        notes=plan.notes(),
        inputs=inputs,
        source=source,
    )


def _filename(plan: Plan, options: BuildOptions, name: str, version: str, tags: Sequence[str]) -> str:
    """What the wheel of a core with this name, version and tags will be called."""
    if options.standalone:
        tags = [f"{plan.target.python.tags}-{tag.rpartition('-')[2]}" for tag in tags]
    return wheel_filename(options.name or name, labelled_version(version, plan.target.cuda), options.build_number, tags)


def _source_inputs(plan: Plan, catalog: Catalog) -> list[PlannedInput]:
    entry, (_, python, platform) = plan.entry, plan.target
    source = source_inputs.source_of(entry)
    wanted = [("source", source.archive.key)] if source.archive else []
    wanted += [("requires", text) for text in source_inputs.requirements(entry)]
    wanted += [
        (item.name, item.key) for item in source_inputs.inputs(source, source_inputs.recipe_pins(source), platform.arch)
    ]
    found = []
    for role, key in wanted:
        file = source_inputs.suitable(entry.manifest.inputs.get(key, ()), python, platform)
        found.append(_input(role, file) if file else PlannedInput(role, key))
    staged = line_files(catalog, Cuda.parse(source.cuda), platform)
    return found + [_input(f"staged {part}", file.archive) for part, file in staged.items()]


def _source(plan: Plan, options: BuildOptions) -> PlannedSource:
    entry, overrides = plan.entry, options.source
    source = source_inputs.source_of(entry)
    commit = ref = None
    if (checkout := revision.checkout_of(entry, overrides)) is not None:
        revision.pins_of_checkout(entry, checkout)
        location = str(checkout)
    elif source.archive is not None and not overrides.nightly:
        location = source.archive.key
    else:
        location = redact(revision.repository_of(entry, overrides))
        commit = git.parse_commit(overrides.commit) if overrides.commit else None if overrides.ref else entry.commit
        ref = overrides.ref if overrides.nightly else entry.recipe.tag
    jobs = overrides.jobs or job_count(source.gib_per_job)
    return PlannedSource(
        location=location,
        commit=commit,
        ref=ref,
        patches=[*source.patches, *(f"edit {edit.file}" for edit in source.edits)],
        subfolder=source.subfolder,
        image=container.resolve_image(overrides.image or source.image, plan.target.platform.arch),
        jobs=jobs,
        env=container_env(source, jobs),
    )

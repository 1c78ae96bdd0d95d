"""The `pack.*` checks, and what a pack can say to `fit.*`. Nothing in a pack is run."""

from collections import Counter
from collections.abc import Iterator

import msgspec
from packaging.utils import canonicalize_name, canonicalize_version

from ..._catalog.pack_record import FOLDER_PREFIX, PackRecord, gpus_of, requirement_of, why_stale
from ..._errors import BadWheelError
from ..._report.results import Check
from ..._text import count, listing
from ..._triton.modules import ImportGraph
from ..._triton.platform import Machine, gpu_list
from ..pack_contents import PackFiles, absolute_paths
from .register import failed, passed, skipped, unless_any

_FOR_ITS_TRITON = "that depends on the pack's Triton: verify that wheel"
_MAX_PTH_BYTES = 4096


def check_pack(pack: PackFiles, machine: Machine) -> tuple[list[Check], PackRecord | None]:
    """The checks of a pack, and its record if that can be read."""
    found = [_check_variants(pack), unless_any("pack.loader", list(_loader_problems(pack)))]
    if machine.driver is not None:
        found.append(skipped("fit.driver", _FOR_ITS_TRITON))
    if machine.features:
        found.append(skipped("fit.feature", _FOR_ITS_TRITON))
    try:
        record = pack.record()
    except BadWheelError as error:
        return [*found, failed("pack.record", error.message, error.hint)], None
    found += [
        unless_any("pack.record", [*_name_problems(pack, record), *_count_problems(pack, record)]),
        unless_any("pack.current", [why_stale(record)] if record.may_be_stale else []),
        _check_targets(pack, record),
        _check_requirement(pack, record),
        _check_paths(pack, record),
        _check_measured(pack, record),
        _check_gpus(record, machine),
    ]
    return found, record


def _name_problems(pack: PackFiles, record: PackRecord) -> Iterator[str]:
    name = pack.wheel.metadata.get("Name")
    version = pack.wheel.metadata.get("Version")
    project = canonicalize_name(record.name)
    is_same_version = canonicalize_version(version[:200]) == canonicalize_version(record.version)
    if canonicalize_name(name) != project or not is_same_version:
        yield f"the record says {record.name} {record.version}, and METADATA {name} {version}"
    if pack.folder != FOLDER_PREFIX + project.replace("-", "_"):
        yield f"the record says {record.name}, and its folder is {pack.folder}"
    if project == canonicalize_name(record.triton.distribution):
        yield f"it is named {record.name}, so installing it would remove its Triton"


def _count_problems(pack: PackFiles, record: PackRecord) -> Iterator[str]:
    compiled = sum(variant.compiled for variant in pack.variants)
    if compiled != record.variants:
        yield f"the record counts {count(record.variants, 'variant')}, and it holds {compiled}"
    choices = len(pack.inside("choices"))
    if choices != record.choices:
        yield f"the record counts {count(record.choices, 'choice')}, and it holds {choices}"
    if record.torch and not pack.inside("torch"):
        yield "the record names a torch, and it holds no cache of torch's"
    if not record.torch and pack.inside("torch"):
        yield "it holds a cache of torch's, and the record names no torch"
    if any(variant.damage for variant in pack.variants):
        return  # Such a variant's target is unknown.
    of_target = Counter(variant.targets.get("cubin") for variant in pack.variants)
    for gpu in record.gpus:
        held = of_target[gpu.target]
        # Two products of one target may share variants.
        if not 0 < gpu.variants <= held:
            yield f"the record counts {count(gpu.variants, 'variant')} for {gpu.target}, and it holds {held}"


def _check_variants(pack: PackFiles) -> Check:
    problems = [f"{variant}: {variant.damage}" for variant in pack.variants if variant.damage]
    for name in pack.inside("torch"):
        if pack.sha256(f"torch/{name}") != name:
            problems.append(f"torch/{name} does not have the hash that names it")
    return unless_any("pack.variants", problems)


def _check_targets(pack: PackFiles, record: PackRecord) -> Check:
    named = {gpu.target for gpu in record.gpus}
    problems = []
    for variant in pack.variants:
        targets = set(variant.targets.values())
        if len(targets) > 1:
            parts = [f"its {part} is for {target}" for part, target in variant.targets.items()]
            problems.append(f"{variant}: {' and '.join(parts)}")
        elif not targets <= named:
            problems.append(f"{variant} is for {listing(targets)}, which the record does not name")
    return unless_any("pack.targets", problems)


def _loader_problems(pack: PackFiles) -> Iterator[str]:
    folder = pack.folder
    starter = f"{folder}.pth"
    try:
        line = pack.wheel.archive.read(starter, _MAX_PTH_BYTES)
    except BadWheelError as error:
        yield error.message
    else:
        if line.strip() != f"import {folder}; {folder}.wait()".encode():
            yield f"{starter} is not the one line that starts the loader"
    yield from _module_problems(pack)
    dist_info = f"{pack.wheel.dist_info}/"
    for name in pack.wheel.archive.files:
        is_own = name == starter or name.startswith((f"{folder}/", dist_info))
        if not is_own or name == f"{dist_info}entry_points.txt":
            yield f"{name} is no part of a pack"


def _module_problems(pack: PackFiles) -> Iterator[str]:
    """Each release has its own loader, so its imports say which files it needs."""
    modules = {}
    for path in pack.paths:
        if module := pack.wheel.modules.get(f"{pack.folder}/{path}"):
            modules[path] = module
    if "__init__.py" not in modules:
        yield f"{pack.folder}/__init__.py is missing"
        return
    for path, module in sorted(modules.items()):
        if module.syntax_error:
            yield f"{path}: {module.syntax_error}"
    graph = ImportGraph(pack.folder, modules, ())
    # `start` is imported under a `try`, and the graph leaves such imports out.
    for name in sorted({*graph.missing(pack.folder, ["wait", "start"]), *graph.unresolved()}):
        yield f"{name} is missing"


def _check_requirement(pack: PackFiles, record: PackRecord) -> Check:
    needed = requirement_of(record)
    required = pack.wheel.metadata.all("Requires-Dist")
    if required == [needed]:
        return passed("pack.requirement", f"it requires {needed}")
    return failed("pack.requirement", f"it is for {needed}, and requires {listing(required) or 'nothing'}")


def _check_paths(pack: PackFiles, record: PackRecord) -> Check:
    problems = [f"{path} in its record" for path in absolute_paths(msgspec.json.encode(record))]
    for name in ("METADATA", "WHEEL"):
        problems += [f"{path} in {name}" for path in absolute_paths(pack.wheel.metadata_file(name) or b"")]
    for variant in pack.variants:
        problems += [f"{path} in {variant}" for path in variant.paths]
    return unless_any("pack.paths", problems)


def _check_measured(pack: PackFiles, record: PackRecord) -> Check:
    if record.measured_on:
        return passed("pack.measured", f"it was made on the {record.measured_on}")
    held = [f"{folder}/" for folder in ("choices", "torch") if pack.inside(folder)]
    return unless_any("pack.measured", held, "it was made with no GPU, but holds")


def _check_gpus(record: PackRecord, machine: Machine) -> Check:
    if not machine.gpus:
        return skipped("fit.gpu", "needs --require-gpu")
    served = gpus_of(record)
    if lacking := set(machine.gpus) - served:
        message = f"it has no variant for {gpu_list(lacking)}; it is for {gpu_list(served)}"
        hint = "Make the pack again, and name that GPU too."
        return Check("fit.gpu", "fail", message, hint, "Every kernel is compiled at its first call on that GPU.")
    return passed("fit.gpu", f"it has variants for {gpu_list(machine.gpus)}")

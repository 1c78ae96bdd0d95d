"""Reading a pack's folder, the `pack.*` checks, and a pack's answers to `fit.*`. Nothing in a pack is run."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import msgspec
from packaging.utils import canonicalize_name, canonicalize_version

from ..._catalog.pack_record import (
    FOLDER_PREFIX,
    MAKE_IT_AGAIN,
    MAX_RECORD_BYTES,
    RECORD_FILE,
    SUMS_FILE,
    PackRecord,
    VariantSums,
    gpus_of,
    parse_pack_record,
    requirement_of,
    why_stale,
)
from ..._errors import BadWheelError
from ..._guest.cuda.cubin import CubinError, read_cubin
from ..._report.results import Check
from ..._scan.contents import Contents
from ..._simulator.gpu_models import models_named
from ..._text import count, listing, shorten
from ..._triton.modules import ImportGraph
from ..._triton.platform import gpu_list
from ..._triton.versions import series
from .criteria import Criteria
from .register import failed, passed, skipped, unless_any

_MAX_JSON_BYTES = 1 << 20
_MAX_CUBIN_BYTES = 1 << 28
_UNREADABLE_JSON = (BadWheelError, msgspec.DecodeError, UnicodeDecodeError, RecursionError)
# A word that starts at the root of a POSIX system, or at a drive.
_ABSOLUTE_PATH = re.compile(rb"""(?<=["'\s=])(/[\w.~-]|[A-Za-z]:[\\/])[^"'\s]*""")
# Metadata fields that only some releases read: the first series that does, and the first that no longer does.
_LATER_FIELDS = {
    "cluster_dims": ((3, 1), (3, 6)),
    "global_scratch_size": ((3, 3), (4, 0)),
    "global_scratch_align": ((3, 3), (4, 0)),
    "launch_cooperative_grid": ((3, 3), (4, 0)),
    "tmem_size": ((3, 3), (4, 0)),
    "launch_pdl": ((3, 4), (4, 0)),
    "profile_scratch_size": ((3, 5), (4, 0)),
    "profile_scratch_align": ((3, 5), (4, 0)),
}
_FOR_ITS_TRITON = "that depends on the pack's Triton: verify that wheel"
_MAX_PTH_BYTES = 4096


class _Target(msgspec.Struct):
    backend: str
    arch: int | str
    warp_size: int


class _KernelMetadata(msgspec.Struct):
    """The metadata fields that every Triton from 3.1 reads to launch a kernel."""

    name: str
    target: _Target
    shared: int
    num_warps: int
    num_ctas: int


@dataclass
class Variant:
    """One variant's folder. It is not `compiled` if its compile is known to fail.

    `targets` gives the GPU target of the cubin and of the metadata. `paths` are the absolute paths in the metadata.
    """

    key: str
    compiled: bool
    damage: str | None = None
    targets: dict[str, str] = field(default_factory=dict)
    paths: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"variant {self.key[:12]}"


class PackFiles:
    """The files in a pack's folder. Paths are relative to that folder."""

    def __init__(self, wheel: Contents) -> None:
        self.wheel = wheel
        names = wheel.archive.files
        tops = {name.partition("/")[0].removesuffix(".pth").removesuffix(".start") for name in names}
        self.folder = min(top for top in tops if top.startswith(FOLDER_PREFIX))
        prefix = f"{self.folder}/"
        self.paths = {name.removeprefix(prefix) for name in names if name.startswith(prefix)}

    def inside(self, subfolder: str) -> list[str]:
        """The paths in a subfolder, relative to it."""
        prefix = f"{subfolder}/"
        return sorted(path.removeprefix(prefix) for path in self.paths if path.startswith(prefix))

    def sha256(self, path: str) -> str | None:
        """A file's hash, if it is there and could be read."""
        facts = self.wheel.files.get(f"{self.folder}/{path}")
        if facts is None:
            return None
        return facts.sha256

    def read(self, path: str, limit: int = _MAX_JSON_BYTES) -> bytes:
        """A small file's bytes. Raises BadWheelError."""
        return self.wheel.archive.read(f"{self.folder}/{path}", limit)

    def record(self) -> PackRecord:
        """The pack's record. Raises BadWheelError."""
        if RECORD_FILE not in self.paths:
            raise BadWheelError(f"{self.folder}/{RECORD_FILE} is missing", MAKE_IT_AGAIN)
        return parse_pack_record(self.read(RECORD_FILE, MAX_RECORD_BYTES))

    @cached_property
    def variants(self) -> list[Variant]:
        """Every variant, damaged or not."""
        hashes: dict[str, dict[str, str | None]] = defaultdict(dict)
        for path in self.inside("variants"):
            key, _, name = path.partition("/")
            hashes[key][name] = self.sha256(f"variants/{path}")
        return [self._variant(key, hashes[key]) for key in hashes]

    def _variant(self, key: str, hashes: Mapping[str, str | None]) -> Variant:
        files = {name: sha256 for name, sha256 in hashes.items() if name != SUMS_FILE}
        variant = Variant(key, compiled=any(name.endswith(".cubin") for name in files))
        variant.damage = self._damage(key, files)
        if variant.damage is not None or not variant.compiled:
            return variant
        cubin, metadata = sorted(files)
        try:
            self._read_kernel(variant, f"variants/{key}/{cubin}", f"variants/{key}/{metadata}")
        except CubinError as error:
            variant.damage = f"{cubin} is no whole cubin: {error}"
        except _UNREADABLE_JSON as error:
            variant.damage = f"{metadata} cannot be read: {error}"
        return variant

    def _damage(self, key: str, files: Mapping[str, str | None]) -> str | None:
        """Why the loader would reject these files, or Triton could not launch from them."""
        try:
            sums = msgspec.json.decode(self.read(f"variants/{key}/{SUMS_FILE}"), type=VariantSums)
        except _UNREADABLE_JSON:
            return f"its {SUMS_FILE} file is missing or unreadable"
        if sums.key != key.partition("-")[0]:
            return f"its {SUMS_FILE} file is another variant's"
        for name in sorted({*sums.files, *files}):
            if name not in files:
                return f"{name} is missing"
            if name not in sums.files or files[name] != sums.files[name]:
                return f"{name} does not match its {SUMS_FILE} file"
        kernel = min(files, default="").removesuffix(".cubin")
        if files and files.keys() != {f"{kernel}.cubin", f"{kernel}.json"}:
            return "it is not one cubin with its metadata"
        return None

    def _read_kernel(self, variant: Variant, cubin: str, metadata: str) -> None:
        image = read_cubin(self.read(cubin, _MAX_CUBIN_BYTES))
        text = self.read(metadata)
        described = msgspec.json.decode(text, type=_KernelMetadata)
        variant.targets = {"cubin": f"sm_{image.capability}", "metadata": f"sm_{described.target.arch}"}
        variant.paths = _absolute_paths(text)
        if described.name not in image.kernels:
            variant.damage = f"its cubin has no kernel named {shorten(described.name, 80)}"
        elif lacking := self._launch_fields - msgspec.json.decode(text).keys():
            variant.damage = f"its metadata lacks {min(lacking)}, which its Triton reads at a launch"

    @cached_property
    def _launch_fields(self) -> set[str]:
        """The fields of `_LATER_FIELDS` that the pack's Triton reads; none if its series is not covered there."""
        try:
            triton = series(self.record().triton.version)
        except BadWheelError:
            return set()
        return {name for name, (first, end) in _LATER_FIELDS.items() if first <= triton < end}


def check_pack(pack: PackFiles, criteria: Criteria) -> tuple[list[Check], PackRecord | None]:
    """The checks of a pack, and its record if that can be read."""
    machine = criteria.machine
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
        _check_gpus(record, criteria),
    ]
    return found, record


def _absolute_paths(text: bytes) -> list[str]:
    """The absolute paths that a text holds."""
    return [shorten(found[0].decode(errors="replace"), 100) for found in _ABSOLUTE_PATH.finditer(text)]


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
        yield f"the pack is named {record.name}, so installing it would remove its Triton"


def _count_problems(pack: PackFiles, record: PackRecord) -> Iterator[str]:
    compiled = sum(variant.compiled for variant in pack.variants)
    if compiled != record.variants:
        yield f"the record counts {count(record.variants, 'variant')}, and the pack holds {compiled}"
    for noun, counted in (("choice", record.choices), ("timing", record.timings)):
        if (held := len(pack.inside(f"{noun}s"))) != counted:
            yield f"the record counts {count(counted, noun)}, and the pack holds {held}"
    if record.torch and not pack.inside("torch"):
        yield "the record names a torch, and the pack holds no cache of torch's"
    if not record.torch and pack.inside("torch"):
        yield "the pack holds a cache of torch's, and the record names no torch"
    if any(variant.damage for variant in pack.variants):
        return  # A damaged variant's target is unknown.
    of_target = Counter(variant.targets.get("cubin") for variant in pack.variants)
    for gpu in record.gpus:
        held = of_target[gpu.target]
        # Two GPU models of one target may share variants.
        if not 0 < gpu.variants <= held:
            yield f"the record counts {count(gpu.variants, 'variant')} for {gpu.target}, and the pack holds {held}"


def _check_variants(pack: PackFiles) -> Check:
    problems = [f"{variant}: {variant.damage}" for variant in pack.variants if variant.damage]
    for path in (f"{folder}/{name}" for folder in ("torch", "hashes") for name in pack.inside(folder)):
        if pack.sha256(path) != path.rpartition("/")[2]:
            problems.append(f"{path} does not have the hash that names it")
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
    starters = {f"{folder}.pth": f"import {folder}; {folder}.wait()"}
    if f"{folder}.start" in pack.wheel.archive.files:  # From schema 3.
        starters[f"{folder}.start"] = f"{folder}:wait"
    for starter, expected in starters.items():
        try:
            if pack.wheel.archive.read(starter, _MAX_PTH_BYTES).strip() != expected.encode():
                yield f"{starter} is not the one line that starts the loader"
        except BadWheelError as error:
            yield error.message
    yield from _module_problems(pack)
    dist_info = f"{pack.wheel.dist_info}/"
    for name in pack.wheel.archive.files:
        is_own = name in starters or name.startswith((f"{folder}/", dist_info))
        if not is_own or name == f"{dist_info}entry_points.txt":
            yield f"{name} is no part of a pack"


def _module_problems(pack: PackFiles) -> Iterator[str]:
    """The loader's missing or broken modules. Each release has its own loader, so its imports say what it needs."""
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
        return passed("pack.requirement", f"the pack requires {needed}")
    return failed("pack.requirement", f"the pack is for {needed}, and requires {listing(required) or 'nothing'}")


def _check_paths(pack: PackFiles, record: PackRecord) -> Check:
    problems = [f"{path} in its record" for path in _absolute_paths(msgspec.json.encode(record))]
    for name in ("METADATA", "WHEEL"):
        problems += [f"{path} in {name}" for path in _absolute_paths(pack.wheel.metadata_file(name) or b"")]
    for variant in pack.variants:
        problems += [f"{path} in {variant}" for path in variant.paths]
    return unless_any("pack.paths", problems)


def _check_measured(pack: PackFiles, record: PackRecord) -> Check:
    if record.measured_on:
        return passed("pack.measured", f"the pack was made on the {record.measured_on}")
    measured = ("choices", "timings") if record.schema >= 3 else ("choices", "torch")
    held = [f"{folder}/" for folder in measured if pack.inside(folder)]
    return unless_any("pack.measured", held, "the pack was made with no GPU, but holds")


def _check_gpus(record: PackRecord, criteria: Criteria) -> Check:
    machine = criteria.machine
    hint = "Make the pack again, and name that GPU too."
    if not machine.gpus:
        return skipped("fit.gpu", "needs --require-gpu")
    supported = gpus_of(record)
    if lacking := set(machine.gpus) - supported:
        message = f"the pack has no variant for {gpu_list(lacking)}; it is for {gpu_list(supported)}"
        return Check("fit.gpu", "fail", message, hint, "Every kernel is compiled at its first call on that GPU.")
    # Unlike `models_with_graphs`, this leaves out the cache of a schema 2 pack, which has always passed.
    models = [gpu.product for gpu in record.gpus if gpu.graphs]
    if models and (others := sorted(set(models_named(criteria.required_gpus, criteria.catalog)) - set(models))):
        message = f"the pack has no graph for the {listing(others)}; its graphs are for the {listing(models)}"
        return Check("fit.gpu", "fail", message, hint, "torch.compile compiles every graph on that GPU.")
    graphs = f", and graphs only for the {listing(record.models_with_graphs)}" if record.models_with_graphs else ""
    return passed("fit.gpu", f"the pack has variants for {gpu_list(machine.gpus)}{graphs}")

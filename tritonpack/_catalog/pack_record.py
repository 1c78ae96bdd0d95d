"""A pack: a wheel of compiled kernels. Its layout, its record, and what `pack` reports.

FOLDER.pth, FOLDER.start        start the loader
FOLDER/*.py                     the loader, from `_guest/pack_runtime`
FOLDER/pack.json                the record
FOLDER/variants/KEY/sums        the key, and the SHA-256 of each file beside it. If the variant cannot be
FOLDER/variants/KEY/NAME.json   compiled, there is no other file
FOLDER/variants/KEY/NAME.cubin
FOLDER/variants/KEY-2/          another variant with that key, which was compiled from other outside values
FOLDER/choices/DIGEST           the configuration that an autotuner measured to be best
FOLDER/timings/DIGEST           the milliseconds that Inductor measured for one configuration
FOLDER/hashes/SHA256            torch's or Triton's hash of its own files, by a fingerprint of those
FOLDER/torch/KEY/SHA256         an entry of torch.compile's caches, and the conditions for its use
FOLDER/torch/index/SHA256       a graph's name and the parts of its key, by which a miss is explained
FOLDER/torch/SHA256             through schema 2, what torch.compiler.save_cache_artifacts gave
"""

from collections.abc import Iterable, Iterator
from typing import Final, Literal

import msgspec
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from .._errors import BadWheelError
from .._text import count, listing, shorten
from .._triton.platform import Gpu, Vendor, parse_gpus
from .._triton.versions import meets
from .documents import parse_versioned_json

FOLDER_PREFIX = "_triton_pack_"
RECORD_FILE = "pack.json"
SUMS_FILE = "sums"
SCHEMA: Final = 3

MAX_RECORD_BYTES = 16 << 20
MAKE_IT_AGAIN = "Make it again with `tritonpack pack`."
_MAX_VERSION_LENGTH = 200


class PackedTriton(msgspec.Struct, kw_only=True, frozen=True):
    """The Triton that a pack supports. `digest` stands for its build, as in `_guest/pack_runtime/identity.py`."""

    distribution: str
    version: str
    digest: str


class PackedGpu(msgspec.Struct, kw_only=True, frozen=True):
    """A GPU that the command ran on. Its variants run on every GPU model of its `target`.

    `assembler` is a digest of the target and its ptxas's version. torch.compile's `graphs` are for this model alone.
    """

    product: str
    target: str
    assembler: str
    variants: int
    graphs: int = 0


class PackRecord(msgspec.Struct, kw_only=True):
    """What a pack holds, and the Triton and GPUs that it is for.

    `kernels` gives the digests of each kernel's source.
    The `choices` and Inductor's `timings` apply only to the GPU model that they were `measured_on`.
    The graphs are for that `torch`. `left_out` names those that were not packed, by the reason.
    Through schema 2, graphs are for the model measured on, and for the `torch_settings`, a digest of Triton's knobs.
    """

    schema: Literal[1, 2, 3] = SCHEMA
    name: str
    version: str
    made_by: str
    triton: PackedTriton
    gpus: list[PackedGpu]
    variants: int
    kernels: dict[str, list[str]]
    measured_on: str | None = None
    choices: int = 0
    timings: int = 0
    torch: str | None = None
    torch_settings: str | None = None
    left_out: dict[str, list[str]] = {}

    @property
    def may_be_stale(self) -> bool:
        """Whether the pack's loader is one that can return a kernel after a value that it reads has changed."""
        return self.schema == 1

    @property
    def models_with_graphs(self) -> list[str]:
        """The GPU models for which the pack holds torch.compile's cache."""
        if self.schema < 3 and self.torch and self.measured_on:
            return [self.measured_on]
        return [gpu.product for gpu in self.gpus if gpu.graphs]


class VariantSums(msgspec.Struct):
    """The checksums of a variant's other files.

    `settings`, `values` and `ir` are digests of what the key leaves out, as in `_guest/pack_runtime/inputs.py`.
    """

    key: str
    files: dict[str, str]
    settings: str = ""
    values: str = ""
    ir: str = ""


def is_pack(members: Iterable[str]) -> bool:
    """Whether a wheel with these files calls itself a pack."""
    return any(name.startswith(FOLDER_PREFIX) for name in members)


def parse_pack_record(data: bytes) -> PackRecord:
    """Read a record whose names, versions and targets are all valid, or raise BadWheelError."""
    record = parse_versioned_json(
        data, PackRecord, name=RECORD_FILE, newest_schema=SCHEMA, error=BadWheelError, hint=MAKE_IT_AGAIN
    )
    if problem := next(_invalid_values(record), None):
        raise BadWheelError(f"in {RECORD_FILE}, {problem}", MAKE_IT_AGAIN)
    return record


def requirement_of(record: PackRecord) -> str:
    """What a pack requires, such as `triton==3.6.0`."""
    return f"{record.triton.distribution}=={record.triton.version}"


def why_stale(record: PackRecord) -> str:
    """What is wrong with a pack that `may_be_stale`."""
    maker = f"tritonpack {shorten(record.made_by, 20)}"
    return f"{record.name} has the loader of {maker}, which can return a kernel that computes with an old value"


def requires(record: PackRecord, name: str, version: str) -> bool:
    """Whether an installer would take this distribution for the pack's Triton."""
    is_named = canonicalize_name(name) == canonicalize_name(record.triton.distribution)
    return is_named and meets(version, f"=={record.triton.version}")


def gpus_of(record: PackRecord) -> frozenset[Gpu]:
    """The GPUs that a pack supports. A variant's key names its target, so no later GPU finds it."""
    return parse_gpus(gpu.target for gpu in record.gpus)


def _invalid_values(record: PackRecord) -> Iterator[str]:
    for name in (record.name, record.triton.distribution):
        if not _is_name(name):
            yield f"{shorten(name, 80)!r} is not a project's name"
    for version in (record.version, record.triton.version):
        if not _is_version(version):
            yield f"{shorten(version, 80)!r} is not a version"
    for packed in record.gpus:
        gpu = Gpu.of_target(packed.target)
        if gpu is None or gpu.vendor is not Vendor.NVIDIA or str(gpu) != packed.target:
            yield f"{shorten(packed.target, 80)!r} is not a target such as sm_90"


def _is_name(text: str) -> bool:
    try:
        canonicalize_name(text, validate=True)
    except InvalidName:
        return False
    return text == text.strip()


def _is_version(text: str) -> bool:
    try:
        return str(Version(text[:_MAX_VERSION_LENGTH])) == text
    except InvalidVersion:
        return False


def pack_summary(pack: PackRecord) -> Iterator[str]:
    """A few lines, for `pack` and `verify` alike."""
    triton = f"{pack.triton.distribution} {pack.triton.version}"
    yield f"{count(len(pack.kernels), 'kernel')} in {count(pack.variants, 'variant')}, for {triton}"
    for gpu in pack.gpus:
        graphs = f" and {count(gpu.graphs, 'graph')}" if gpu.graphs else ""
        yield f"{gpu.product} ({gpu.target}): {count(gpu.variants, 'variant')}{graphs}"
    if pack.measured_on is None:
        yield "made with no GPU, so autotuners time these variants at their first call"
    if pack.choices:
        yield f"{count(pack.choices, 'choice')} of autotuners, for the {pack.measured_on} alone"
    if pack.timings:
        yield f"{count(pack.timings, 'timing')} of Inductor's, for the {pack.measured_on} alone"
    if pack.models_with_graphs:
        yield f"torch.compile's cache, for torch {pack.torch} on the {listing(pack.models_with_graphs)} alone"
    for reason, names in pack.left_out.items():
        yield f"left out, since {reason}:"
        yield from (f"  {name}" for name in names)

"""The limits of each GPU model, and finding a model by the name that a user types."""

import difflib
import re
from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple, get_args

from .._catalog.catalog import BUILT_IN, Catalog
from .._catalog.documents import load
from .._errors import UsageError
from .._schema import Schema
from .._text import listing
from .._triton.nvidia.gpu_names import name_key
from .._triton.platform import Gpu, Vendor


class GpuDescription(NamedTuple):
    """One GPU's limits, as the driver and `torch.cuda` report them. Memory is in bytes.

    A field with a default is the same on every architecture, by NVIDIA's `arch_traits.h`.
    The proof's driver reports `current_gpu.capability`, which a probe sets, to `capability` or to another.
    """

    name: str
    capability: int
    multiprocessors: int
    memory: int
    l2_cache: int
    clock_khz: int
    memory_clock_khz: int
    memory_bus_bits: int
    shared_memory_per_block_on_request: int
    shared_memory_per_multiprocessor: int
    threads_per_multiprocessor: int
    blocks_per_multiprocessor: int
    warp_size: int = 32
    threads_per_block: int = 1024
    registers_per_block: int = 65536
    registers_per_multiprocessor: int = 65536
    shared_memory_per_block: int = 49152
    constant_memory: int = 65536
    block_x: int = 1024
    block_y: int = 1024
    block_z: int = 64
    grid_x: int = 2**31 - 1
    grid_y: int = 65535
    grid_z: int = 65535
    # For GPUs that have clusters, from the CUDA programming guide.
    blocks_per_cluster: int = 8
    blocks_per_cluster_on_request: int = 16
    # The multiprocessors of each GPC, the group that a cluster must lie within. Empty if not known.
    cluster_groups: tuple[int, ...] = ()
    # What a block can have at the cost of L1 cache, on a GPU that allows it.
    oversized_shared_memory: int = 0

    @property
    def shared_memory_limit(self) -> int:
        """The most shared memory that a kernel can have."""
        return self.oversized_shared_memory or self.shared_memory_per_block_on_request


# A fictional GPU, with room for any kernel of a proof.
ROOMY_GPU = GpuDescription(
    name="Simulated GPU",
    capability=90,
    multiprocessors=108,
    memory=80 << 30,
    l2_cache=50 << 20,
    clock_khz=1_000_000,
    memory_clock_khz=1_000_000,
    memory_bus_bits=4096,
    shared_memory_per_block_on_request=232448,
    shared_memory_per_multiprocessor=233472,
    threads_per_multiprocessor=2048,
    blocks_per_multiprocessor=32,
)


_ModelValue = Literal["multiprocessors", "memory", "L2 cache", "clocks"]
_ARCHITECTURE_VALUES = ("shared memory", "threads")
# What `nvidia-smi -L` puts around a name.
_DECORATION = re.compile(r"(?i)^\s*GPU ?\d+ ?:|\(UUID:.*|\((R|TM)\)")
_WHOLE_NAME = re.compile(r"(NVIDIA|Tesla|Quadro|GRID) ")
_GEFORCE = re.compile(r"GTX? |MX\d|RTX \d0[5-9]0")
_SPELLINGS = {"TI": "Ti", "LAPTOP": "Laptop", "PCIE": "PCIe", "ADA": "Ada"}


class NamedGpu(NamedTuple):
    """The GPU that `name`, as it was typed, stands for.

    It is `typical` if the name is an architecture's, so that a model was chosen for it.
    `guessed` names the values that have no source.
    """

    name: str
    gpu: Gpu
    description: GpuDescription
    typical: bool
    guessed: list[str]


class _Architecture(Schema, frozen=True):
    capability: int
    shared_memory: int
    all_shared_memory: int
    threads: int
    blocks: int
    oversized: int = 0
    guessed: tuple[Literal["shared memory"], ...] = ()


class _GpuModel(Schema, frozen=True):
    name: str
    capability: int
    multiprocessors: int
    memory_mib: int
    l2_cache_kib: int
    clocks: tuple[int, int, int]
    cluster_groups: tuple[int, ...] = ()
    also: tuple[str, ...] = ()
    source: str = ""
    guessed: tuple[_ModelValue, ...] = ()


class _Limits(Schema, frozen=True):
    """The contents of gpu-limits.toml."""

    schema: Literal[1]
    architectures: tuple[_Architecture, ...]
    renamed: dict[str, int]
    products: tuple[_GpuModel, ...]


def describe_gpu(text: str, catalog: Catalog) -> NamedGpu:
    """The GPU that `--gpu` names, as a model or as an architecture."""
    gpu = _read_gpu(text, catalog)
    limits = _limits()
    chip = limits.renamed.get(str(gpu), gpu.number)
    typical = Gpu.of_target(text) == gpu

    nearest = _nearest(chip, [model.capability for model in limits.products])
    candidates = [model for model in limits.products if model.capability == nearest]
    if typical:
        matches = candidates
    else:
        matches = [model for model in candidates if _is_called(model, text)]

    if matches and nearest == chip:
        model = matches[0]
        name = model.name
        guessed: list[str] = list(model.guessed)
    else:
        model = candidates[0]
        name = _name_from_driver(text, gpu, catalog)
        guessed = list(get_args(_ModelValue))

    architectures = {row.capability: row for row in limits.architectures}
    if chip not in architectures:
        guessed += _ARCHITECTURE_VALUES
    architecture = architectures[_nearest(chip, list(architectures))]
    guessed += [value for value in architecture.guessed if value not in guessed]
    return NamedGpu(text, gpu, _description(name, gpu, model, architecture), typical, guessed)


def models_named(names: Sequence[str], catalog: Catalog) -> list[str]:
    """The driver's names for those of these GPUs that are NVIDIA's. `sm_90` names no model."""
    models = [name for name in names if not Gpu.of_target(name)]
    nvidias = [name for name in models if catalog.toolkit.parse_gpu(name).vendor is Vendor.NVIDIA]
    return [describe_gpu(name, catalog).description.name for name in nvidias]


@cache
def _limits() -> _Limits:
    return load(BUILT_IN / "tables" / "gpu-limits.toml", _Limits)


def _read_gpu(text: str, catalog: Catalog) -> Gpu:
    """One of NVIDIA's GPUs that the catalog or the table knows."""
    try:
        gpu = catalog.toolkit.parse_gpu(text)
    except UsageError as error:
        raise UsageError(error.message, _suggestion(text, catalog) + error.hint) from None

    if gpu.vendor is not Vendor.NVIDIA:
        raise UsageError(
            f"{text!r} is an AMD GPU, and a rehearsal knows only NVIDIA's.",
            f"`tritonpack verify WHEEL --kernels SCRIPT --require-gpu {gpu}` compiles for it.",
        )
    usual = [row.gpu for row in catalog.toolkit.gpus]
    if gpu in usual or any(row.capability == gpu.number for row in _limits().architectures):
        return gpu
    if any(row.target == str(gpu) for row in catalog.toolkit.gpu_name_table().products):
        return gpu
    message = f"{text!r} is not an architecture that tritonpack knows."
    raise UsageError(message, f"Choose from: {listing(usual, 30)}.")


def _suggestion(text: str, catalog: Catalog) -> str:
    """A sentence with the name that is spelt most like `text`, if any is close."""
    if "," in text:
        return "Put spaces between GPUs, not commas. "
    names = [name for row in catalog.toolkit.gpus for name in row.names]
    names += [name for row in catalog.toolkit.gpu_name_table().products for name in row.names]
    by_key = {name_key(name): name for name in names}
    swapped = [key for key in by_key if sorted(key) == sorted(name_key(text))]
    close = swapped or difflib.get_close_matches(name_key(text), by_key, n=1, cutoff=0.7)
    if not close:
        return ""
    return f"Did you mean {by_key[close[0]]}? "


def _nearest(capability: int, known: list[int]) -> int:
    """The last known capability that is not after this one, else the first."""
    return max((other for other in known if other <= capability), default=min(known))


def _key(name: str) -> str:
    """A name without the words that people leave out."""
    key = name_key(_DECORATION.sub(" ", name))
    return re.sub(r"^(nvidia|geforce|tesla|rtx|gtx)+", "", key)


def _is_called(model: _GpuModel, text: str) -> bool:
    return _key(text) in map(_key, (model.name, *model.also))


def _name_from_driver(text: str, gpu: Gpu, catalog: Catalog) -> str:
    """What the driver would call a model that gpu-limits.toml lacks. Libraries look for words in the name."""
    if Gpu.of_target(text) == gpu:
        return f"NVIDIA {gpu}"
    name = " ".join(_DECORATION.sub(" ", text).split())
    if _WHOLE_NAME.match(name):
        return name

    name = re.sub("^(NVIDIA |GEFORCE )+", "", name.upper())
    rows = [row for row in catalog.toolkit.gpu_name_table().products if row.target == str(gpu)]
    known_names = [known for row in rows for known in row.names]
    for known in sorted(known_names, key=len, reverse=True):
        if _key(name).startswith(_key(known)):
            name = f"{known} {_edition(name, known)}".strip()
            break
    if _GEFORCE.match(name):
        return f"NVIDIA GeForce {name}"
    return f"NVIDIA {name}"


def _edition(name: str, known: str) -> str:
    """The words of `name` that follow the `known` one, spelt as NVIDIA spells them."""
    letters = _key(name).removeprefix(_key(known))
    typed = re.search(r"(?i)" + r"[\W_]*".join(map(re.escape, letters)) + "$", name)
    if typed is None:
        return letters.upper()
    words = re.findall(r"[^\W_]+", typed.group())
    return " ".join(_SPELLINGS.get(word, word) for word in words)


def _description(
    name: str,
    gpu: Gpu,
    model: _GpuModel,
    architecture: _Architecture,
) -> GpuDescription:
    clock_mhz, memory_clock_mhz, memory_bus_bits = model.clocks
    return GpuDescription(
        name=name,
        capability=gpu.number,
        multiprocessors=model.multiprocessors,
        memory=model.memory_mib << 20,
        l2_cache=model.l2_cache_kib << 10,
        clock_khz=clock_mhz * 1000,
        memory_clock_khz=memory_clock_mhz * 1000,
        memory_bus_bits=memory_bus_bits,
        shared_memory_per_block_on_request=architecture.shared_memory,
        shared_memory_per_multiprocessor=architecture.all_shared_memory,
        threads_per_multiprocessor=architecture.threads,
        blocks_per_multiprocessor=architecture.blocks,
        cluster_groups=model.cluster_groups,
        oversized_shared_memory=architecture.oversized,
    )

"""Finding `kernel_options` with which flex attention fits a GPU."""

import re
import sys
from contextlib import suppress
from typing import Any, Dict, Iterator, Tuple

from .cache import CrashError
from .launches import Call, Facts, Launches, fact

# How a template of Inductor's sets a constant within its kernel.
CONSTANT = re.compile(r"(?m)^( +)(\w+) ?: tl\.constexpr = (.*)$")
_BLOCKS = {"fwd_": ("BLOCK_M", "BLOCK_N"), "bwd_": ("BLOCK_M1", "BLOCK_N1", "BLOCK_M2", "BLOCK_N2")}
_SMALLEST_BLOCK = 16


def kernel_options(launches: Launches, compile_config: Any, facts: Facts, allowed: int) -> Facts:
    """Options with which flex attention fits in shared memory, found by compiling."""
    constants = facts["constants"]
    prefix = "bwd_" if "BLOCK_M1" in constants else "fwd_"
    if "SPARSE_KV_BLOCK_SIZE" not in constants:
        return {}
    with open(facts["source"]["file"], encoding="utf-8") as file:
        source = file.read()
    for stages, smaller in _smaller_configurations(facts["num_stages"], _blocks(constants, prefix)):
        with suppress(Exception, CrashError):
            module = sys.modules["torch._inductor.codecache"].PyCodeCache.load(_with_constants(source, smaller))
            tuner = getattr(module, facts["kernel"])
            config = sys.modules["triton"].Config({}, num_warps=facts["num_warps"], num_stages=stages)
            trial = Call("", None, lambda warmup: compile_config(tuner, config), facts=facts)  # noqa: B023
            needs = fact(launches.try_compile(trial).kernel, "shared")
            if needs <= allowed:
                options = {prefix + name: value for name, value in {**smaller, "num_stages": stages}.items()}
                return {"fits_with": {"num_stages": stages, "shared_memory": needs, "kernel_options": options}}
    return {}


def _blocks(constants: Dict[str, str], prefix: str) -> Dict[str, int]:
    """The blocks that may be smaller. In older torches, decoding computes only the first BLOCK_M queries."""
    names = ("BLOCK_N",) if "SPLIT_KV" in constants else _BLOCKS[prefix]
    return {name: int(constants[name]) for name in names}


def _smaller_configurations(stages: int, blocks: Dict[str, int]) -> Iterator[Tuple[int, Dict[str, int]]]:
    """Fewer stages come first, then smaller blocks."""
    for fewer in range(stages - 1, 0, -1):
        yield fewer, {}
    while max(blocks.values()) > _SMALLEST_BLOCK:
        blocks = {name: max(size // 2, _SMALLEST_BLOCK) for name, size in blocks.items()}
        yield 1, blocks


def _with_constants(source: str, changes: Dict[str, int]) -> str:
    def change(line: Any) -> str:
        indent, name, value = line.groups()
        return "%s%s : tl.constexpr = %s" % (indent, name, changes.get(name, value))

    return CONSTANT.sub(change, source)

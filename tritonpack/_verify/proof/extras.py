"""The extras: what a Triton offers besides one plain call of a kernel.

Each is used once, in a step of its own.
"""

from collections.abc import Collection, Sequence
from enum import StrEnum
from typing import Literal, NamedTuple

from ..._simulator.machine import DriverDescription
from ..._system.probes import Outcome
from ..._triton.platform import Gpu, Vendor
from .sandbox import Sandbox

_HOPPER = Gpu.sm(90)


class Extra(StrEnum):
    """In the order in which they run. The last two leave their process unfit to compile."""

    ARGUMENTS = "arguments"
    DESCRIPTORS = "descriptors"
    AOT = "aot"
    GLUON = "gluon"
    LIBDEVICE = "libdevice"
    PROFILER = "profiler"
    INTERPRETER = "interpreter"


_NEED_NO_GPU = (Extra.PROFILER, Extra.INTERPRETER)


class ExtraResult(NamedTuple):
    """What became of one extra. `message` says what was done, why nothing was, or what failed."""

    status: Literal["pass", "skip", "fail"]
    message: str


def steps(
    wanted: Collection[Extra],
    gpus: Sequence[Gpu],
    driver: DriverDescription,
) -> dict[Extra, str]:
    """The probe's step for each extra that can be used with one of these GPUs."""
    in_order = [extra for extra in Extra if extra in wanted]
    nvidia_gpus = [gpu for gpu in gpus if gpu.vendor is Vendor.NVIDIA]
    if not nvidia_gpus:
        return {extra: f"use_{extra}" for extra in in_order if extra in _NEED_NO_GPU}
    gpu = _best_gpu(nvidia_gpus, driver)
    return {extra: f"use_{extra}:{gpu}" for extra in in_order}


def _best_gpu(gpus: Sequence[Gpu], driver: DriverDescription) -> Gpu:
    """Hopper, if the driver can make its tensor maps. Else the nearest GPU, an older one first."""
    if _HOPPER in gpus and "cuTensorMapEncodeTiled" in driver.exports:
        return _HOPPER
    older = [gpu for gpu in gpus if gpu < _HOPPER]
    return max(older, default=min(gpus))


def result_of(outcome: Outcome, sandbox: Sandbox) -> ExtraResult:
    """Read the outcome of an extra's step."""
    if not outcome.ok:
        return ExtraResult("fail", sandbox.error_of(outcome))
    if "not_tried" in outcome.value:
        return ExtraResult("skip", outcome.value["not_tried"])
    return ExtraResult("pass", outcome.value["done"])

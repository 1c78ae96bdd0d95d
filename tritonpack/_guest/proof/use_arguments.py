"""Launch one kernel with every type of argument that a call can pass."""

from typing import Any, List

from ..common import loading
from ..common.protocol import Job
from ..common.stubs import Tensor
from ..cuda.machine import StandInMachine
from . import parameters
from .extras import NotTriedError, release
from .parameters import Expected

triton = loading.part()
tl = loading.part("language")

_ADDRESS = 0x7F0400000400
# Each is named for its type in `tl`, and fills its width.
_SCALARS = [
    Expected("int8", 0x5B),  # Through 3.6, upstream refuses a negative one.
    Expected("int16", -0x1235),
    Expected("int32", -0x12345679),
    Expected("int64", -0x123456789ABCDEF1),
    Expected("uint8", 0xC3),
    Expected("uint16", 0xC3A5),
    Expected("uint32", 0xC3A59687),
    Expected("uint64", 0xC3A5968778695A4B),
    Expected("float16", -1.2353515625),
    Expected("bfloat16", 2.640625, is_bfloat=True),  # Exact, since upstream does not round it.
    Expected("float32", 0.1),
    Expected("float64", -0.3),
]
_TUPLE = (0x1357, (0.7, 0x2468ACE13579))


# Triton reads annotations as the types of arguments, and `_kernel` sets them to suit the release.
def every_type(  # type: ignore[no-untyped-def]
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
    float16,
    bfloat16,
    float32,
    float64,
    true,
    false,
    none,
    constant,
    one,
    nested,
    pointer,
):
    """Only its parameters matter."""
    tl.store(pointer, 0.0)


def _kernel() -> Any:
    """`every_type`, annotated as far as this release allows.

    A release that ignores an annotation takes a wider type from the value, as its PTX then shows.
    """
    annotations = {"constant": tl.constexpr}
    if release() >= (3, 0):  # Before, an annotation is an error, or means a constant.
        annotations.update({scalar.name: getattr(tl, scalar.name) for scalar in _SCALARS})
    every_type.__annotations__ = annotations
    return triton.jit(every_type, do_not_specialize=["true"])


def use(job: Job, machine: StandInMachine, gpu: str) -> str:
    """None, a constexpr and the integer 1 are compiled in, so they must not reach the driver."""
    if not hasattr(tl, "constexpr"):
        raise NotTriedError("this Triton has no types for arguments")
    expected = [*_SCALARS, Expected("True", 1), Expected("False", 0)]
    arguments: List[Any] = [scalar.value for scalar in _SCALARS]
    arguments += [True, False, None, 7, 1]
    if hasattr(tl, "tuple"):
        first, (second, third) = _TUPLE
        expected += [Expected("item of a tuple", item) for item in (first, second, third)]
        arguments.append(_TUPLE)
    else:
        arguments.append(None)
    expected.append(Expected("pointer", _ADDRESS))
    arguments.append(Tensor(_ADDRESS, tl.float32))

    kernel = _kernel()
    sizes = parameters.parameter_sizes(kernel, arguments)
    received = parameters.launch(machine.driver, kernel, arguments, sizes)
    parameters.require_parameters(received, expected)
    return "arguments of every type"

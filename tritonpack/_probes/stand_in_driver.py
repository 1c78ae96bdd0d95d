"""The answers of the stand-in libcuda. The library only jumps through a table, which this fills."""

import ctypes
import os
import traceback
from typing import Any, Callable, Dict, List, Mapping, NamedTuple, Optional, Sequence, Tuple

from .protocol import Job
from .stand_ins import CurrentGpu

# The handles that it gives out.
CONTEXT = 0xC000
MODULE = 0xD000
FUNCTION = 0xF000
TENSOR_MAP = bytes(range(128))  # What every tensor map is encoded as.
# No driver call that Triton makes has more arguments, and each is a pointer or an integer.
_CALL = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_size_t] * 12, use_last_error=True)

# The numbers from here on are those of cuda.h.
_SUCCESS = 0
_INVALID_VALUE = 1
_INVALID_IMAGE = 200
_UNKNOWN = 999

_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76
# The field of the GPU's description that answers each of a device's attributes.
_DEVICE_ATTRIBUTES = {
    1: "threads_per_block",
    8: "shared_memory_per_block",
    10: "warp_size",
    12: "registers_per_block",
    16: "multiprocessors",
    81: "shared_memory_per_multiprocessor",
    97: "shared_memory_per_block_on_request",
    150: "shared_memory_per_block_on_request",  # "Oversized", which only sm_107 is asked for.
}
_FUNCTION_ATTRIBUTES = {
    0: 1024,  # The most threads that a kernel can be launched with.
    4: 32,  # The registers that it uses.
}
_POINTERS_MEMORY_TYPE = 2
_DEVICE_MEMORY = 2

_COOPERATIVE = 2
_LAUNCH_ATTRIBUTE_BYTES = 72
_LAUNCH_ATTRIBUTE_VALUE_AT = 8


class Launch(NamedTuple):
    """One launch as it reached the driver. `attributes` has the first three numbers of each."""

    call: str
    function: int
    grid: Tuple[int, ...]
    block: Tuple[int, ...]
    shared_memory: int
    stream: int
    arguments: List[bytes]
    attributes: Dict[int, Tuple[int, ...]]


class TensorMap(NamedTuple):
    """One tensor map as the driver was asked for it."""

    address: int
    shape: List[int]
    strides: List[int]
    block: List[int]


class _LaunchConfig(ctypes.Structure):
    _fields_ = [
        ("sizes", ctypes.c_uint * 7),
        ("stream", ctypes.c_size_t),
        ("attributes", ctypes.c_size_t),
        ("attribute_count", ctypes.c_uint),
    ]


def _put(address: int, value: int, kind: Any = ctypes.c_int) -> None:
    kind.from_address(address).value = value


def _array(address: int, kind: Any, count: int) -> List[int]:
    return list((kind * count).from_address(address))


def _unsigned(value: int) -> int:
    """An argument of 32 bits, the rest of whose register may hold anything."""
    return value & 0xFFFFFFFF


def _do_nothing() -> None:
    pass


def _as_c_function(answer: Callable[..., Optional[int]], argument_count: int) -> Any:
    """Make an answer callable from C. One that returns nothing has succeeded."""

    def call(*arguments: int) -> int:
        try:
            return answer(*arguments[:argument_count]) or _SUCCESS
        except Exception:
            traceback.print_exc()
            return _UNKNOWN
        finally:
            # Through 3.6, triton-windows takes any earlier error of its thread for a failed look-up.
            if os.name == "nt":
                ctypes.set_last_error(0)  # type: ignore[attr-defined]

    return _CALL(call)


class StandInDriver:
    """A driver with one GPU that runs nothing, and records each launch.

    A launch does not say how large its arguments are, so `argument_sizes` must be set before it.
    """

    # The library's table points into this driver, which must therefore stay alive.
    running: Optional["StandInDriver"] = None

    @classmethod
    def start(cls, job: Job) -> "StandInDriver":
        """Bring up the stand-in that a job describes, for the rest of this process."""
        return cls(job["libcuda"], job["exports"], job["cuda_version"], job["gpu"])

    def __init__(
        self,
        library: str,
        exports: Sequence[str],
        cuda_version: int = 0,
        gpu: Optional[Mapping[str, int]] = None,
    ) -> None:
        self.launches: List[Launch] = []
        self.kernel_names: List[str] = []
        self.tensor_maps: List[TensorMap] = []
        self.argument_sizes: Sequence[int] = ()
        self._cuda_version = cuda_version
        self._limits: Dict[int, int] = {}
        if gpu is not None:
            self._limits = {number: gpu[field] for number, field in _DEVICE_ATTRIBUTES.items()}
        self._error_text = ctypes.create_string_buffer(b"refused by the stand-in driver")
        self._library = ctypes.CDLL(library)  # From here on, the name libcuda.so.1 means this.
        self._succeed = _as_c_function(_do_nothing, 0)
        self._calls = [self._c_function_for(name) for name in exports]
        table = (ctypes.c_void_p * len(exports)).in_dll(self._library, "tritonpack_calls")
        table[:] = [ctypes.cast(call, ctypes.c_void_p) for call in self._calls]
        StandInDriver.running = self

    def _c_function_for(self, name: str) -> Any:
        if not hasattr(self, name):
            return self._succeed
        method = getattr(self, name)
        return _as_c_function(method, method.__code__.co_argcount - 1)

    # The methods below have the names and arguments of the calls that they answer.

    def cuGetErrorString(self, code: int, text: int) -> None:
        _put(text, ctypes.addressof(self._error_text), ctypes.c_size_t)

    def cuDriverGetVersion(self, version: int) -> None:
        _put(version, self._cuda_version)

    def cuGetExportTable(self) -> int:
        # CUPTI asks for the driver's private calls, and would jump through what it got.
        return _INVALID_VALUE

    def cuDeviceGetCount(self, count: int) -> None:
        _put(count, 1)

    def cuDeviceGet(self, device: int) -> None:
        _put(device, 0)

    def cuCtxGetDevice(self, device: int) -> None:
        _put(device, 0)

    def cuDeviceGetAttribute(self, value: int, attribute: int) -> None:
        major, minor = divmod(CurrentGpu.capability, 10)
        answers = {**self._limits, _CAPABILITY_MAJOR: major, _CAPABILITY_MINOR: minor}
        _put(value, answers.get(_unsigned(attribute), 1))

    def cuCtxGetCurrent(self, context: int) -> None:
        _put(context, CONTEXT, ctypes.c_size_t)

    def cuDevicePrimaryCtxRetain(self, context: int) -> None:
        _put(context, CONTEXT, ctypes.c_size_t)

    def cuCtxGetLimit(self, value: int) -> None:
        _put(value, 0, ctypes.c_size_t)

    def cuStreamIsCapturing(self, stream: int, status: int) -> None:
        _put(status, 0)

    def cuModuleLoadData(self, module: int, image: int) -> int:
        _put(module, MODULE, ctypes.c_size_t)
        if ctypes.string_at(image, 4) != b"\x7fELF":
            return _INVALID_IMAGE
        return _SUCCESS

    def cuModuleGetFunction(self, function: int, module: int, name: int) -> int:
        self.kernel_names.append(ctypes.string_at(name).decode())
        _put(function, FUNCTION, ctypes.c_size_t)
        if module != MODULE:
            return _INVALID_VALUE
        return _SUCCESS

    def cuFuncGetAttribute(self, value: int, attribute: int) -> None:
        _put(value, _FUNCTION_ATTRIBUTES.get(_unsigned(attribute), 0))

    def cuPointerGetAttribute(self, value: int, attribute: int, pointer: int) -> None:
        if _unsigned(attribute) == _POINTERS_MEMORY_TYPE:
            _put(value, _DEVICE_MEMORY)
        else:
            _put(value, pointer, ctypes.c_size_t)

    def cuTensorMapEncodeTiled(
        self, out: int, kind: int, rank: int, address: int, shape: int, strides: int, block: int
    ) -> None:
        rank = _unsigned(rank)
        tensor_map = TensorMap(
            address,
            _array(shape, ctypes.c_uint64, rank),
            _array(strides, ctypes.c_uint64, rank - 1),
            _array(block, ctypes.c_uint32, rank),
        )
        self.tensor_maps.append(tensor_map)
        ctypes.memmove(out, TENSOR_MAP, len(TENSOR_MAP))

    def cuLaunchKernel(
        self, function: int, x: int, y: int, z: int, tx: int, ty: int, tz: int, shared: int, stream: int, arguments: int
    ) -> None:
        sizes = (x, y, z, tx, ty, tz, shared)
        self._record("cuLaunchKernel", function, sizes, stream, arguments, {})

    def cuLaunchCooperativeKernel(
        self, function: int, x: int, y: int, z: int, tx: int, ty: int, tz: int, shared: int, stream: int, arguments: int
    ) -> None:
        sizes = (x, y, z, tx, ty, tz, shared)
        attributes: Dict[int, Tuple[int, ...]] = {_COOPERATIVE: (1, 0, 0)}
        self._record("cuLaunchCooperativeKernel", function, sizes, stream, arguments, attributes)

    def cuLaunchKernelEx(self, address: int, function: int, arguments: int) -> None:
        config = _LaunchConfig.from_address(address)
        attributes = {}
        for number in range(config.attribute_count):
            at = config.attributes + number * _LAUNCH_ATTRIBUTE_BYTES
            kind = ctypes.c_int.from_address(at).value
            attributes[kind] = tuple(_array(at + _LAUNCH_ATTRIBUTE_VALUE_AT, ctypes.c_uint, 3))
        sizes = tuple(config.sizes)
        self._record("cuLaunchKernelEx", function, sizes, config.stream, arguments, attributes)

    def _record(
        self,
        call: str,
        function: int,
        sizes: Tuple[int, ...],
        stream: int,
        arguments: int,
        attributes: Dict[int, Tuple[int, ...]],
    ) -> None:
        sizes = tuple(map(_unsigned, sizes))
        addresses = _array(arguments, ctypes.c_size_t, len(self.argument_sizes))
        values = [ctypes.string_at(at, size) for at, size in zip(addresses, self.argument_sizes)]
        launch = Launch(
            call=call,
            function=function,
            grid=sizes[:3],
            block=sizes[3:6],
            shared_memory=sizes[6],
            stream=stream,
            arguments=values,
            attributes=attributes,
        )
        self.launches.append(launch)

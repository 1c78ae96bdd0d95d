"""The answers of the stand-in libcuda. The library itself only jumps through a table, which this fills."""

import ctypes
import traceback
from typing import Any, Callable, Dict, List, NamedTuple, Sequence, Tuple

from .stand_ins import CurrentGpu

CONTEXT, MODULE, FUNCTION = 0xC000, 0xD000, 0xF000
TENSOR_MAP = bytes(range(128))  # What every tensor map is encoded as.
_SUCCESS, _INVALID_VALUE, _INVALID_IMAGE, _UNKNOWN = 0, 1, 200, 999
# No driver call that Triton makes has more arguments, and each is a pointer or an integer.
_CALL = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_size_t] * 12, use_last_error=True)
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_MEMORY_TYPE, _DEVICE_MEMORY = 2, 2
# By their numbers in cuda.h: threads, shared memory, warp size, registers, processors; its upper limits.
_DEVICE_ATTRIBUTES = {1: 1024, 8: 49152, 10: 32, 12: 65536, 16: 108, 81: 233472, 97: 232448, 150: 232448}
_FUNCTION_ATTRIBUTES = {0: 1024, 4: 32}  # Most threads, and registers.
_ATTRIBUTE_BYTES, _ATTRIBUTE_VALUE_AT, _COOPERATIVE = 72, 8, 2


class Launch(NamedTuple):
    """One launch as it reached the driver. `attributes` holds the first three numbers of each by its id."""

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


def _unsigned(*values: int) -> Tuple[int, ...]:
    """Arguments of 32 bits, the rest of whose registers may hold anything."""
    return tuple(value & 0xFFFFFFFF for value in values)


class StandInDriver:
    """A driver with one GPU that runs nothing, and records each launch.

    A launch does not say how large its arguments are, so `argument_sizes` must be set before it.
    """

    def __init__(self, library: str, exports: Sequence[str], cuda_version: int = 0) -> None:
        self.launches: List[Launch] = []
        self.kernel_names: List[str] = []
        self.tensor_maps: List[TensorMap] = []
        self.argument_sizes: Sequence[int] = ()
        self._cuda_version = cuda_version
        self._error_text = ctypes.create_string_buffer(b"refused by the stand-in driver")
        self._library = ctypes.CDLL(library)  # From here on, this is what the name libcuda.so.1 means.
        self._anything = self._answer(self._do_nothing)
        self._calls = [self._answer(getattr(self, name)) if hasattr(self, name) else self._anything for name in exports]
        table = (ctypes.c_void_p * len(exports)).in_dll(self._library, "tritonpack_calls")
        table[:] = [ctypes.cast(call, ctypes.c_void_p) for call in self._calls]

    def _do_nothing(self) -> None:
        pass

    @staticmethod
    def _answer(method: Callable[..., Any]) -> Any:
        count = method.__code__.co_argcount - 1

        def call(*arguments: int) -> int:
            try:
                return int(method(*arguments[:count]) or _SUCCESS)
            except Exception:
                traceback.print_exc()
                return _UNKNOWN
            finally:
                # Through 3.6, triton-windows takes any earlier error of its thread for a failed look-up.
                getattr(ctypes, "set_last_error", int)(0)

        return _CALL(call)

    # The methods below have the names and arguments of the calls that they answer.

    def cuGetErrorString(self, code: int, text: int) -> None:
        _put(text, ctypes.addressof(self._error_text), ctypes.c_size_t)

    def cuDriverGetVersion(self, version: int) -> None:
        _put(version, self._cuda_version)

    def cuGetExportTable(self) -> int:
        return _INVALID_VALUE  # CUPTI asks for the driver's private calls, and would jump through what it got.

    def cuDeviceGetCount(self, count: int) -> None:
        _put(count, 1)

    def cuDeviceGet(self, device: int) -> None:
        _put(device, 0)

    def cuCtxGetDevice(self, device: int) -> None:
        _put(device, 0)

    def cuDeviceGetAttribute(self, value: int, attribute: int) -> None:
        major, minor = divmod(CurrentGpu.capability, 10)
        answers = {**_DEVICE_ATTRIBUTES, _CAPABILITY_MAJOR: major, _CAPABILITY_MINOR: minor}
        _put(value, answers.get(_unsigned(attribute)[0], 1))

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
        return _SUCCESS if ctypes.string_at(image, 4) == b"\x7fELF" else _INVALID_IMAGE

    def cuModuleGetFunction(self, function: int, module: int, name: int) -> int:
        self.kernel_names.append(ctypes.string_at(name).decode())
        _put(function, FUNCTION, ctypes.c_size_t)
        return _SUCCESS if module == MODULE else _INVALID_VALUE

    def cuFuncGetAttribute(self, value: int, attribute: int) -> None:
        _put(value, _FUNCTION_ATTRIBUTES.get(_unsigned(attribute)[0], 0))

    def cuPointerGetAttribute(self, value: int, attribute: int, pointer: int) -> None:
        if _unsigned(attribute)[0] == _MEMORY_TYPE:
            _put(value, _DEVICE_MEMORY)
        else:
            _put(value, pointer, ctypes.c_size_t)

    def cuTensorMapEncodeTiled(
        self, out: int, kind: int, rank: int, address: int, shape: int, strides: int, block: int
    ) -> None:
        (rank,) = _unsigned(rank)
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
        self._record("cuLaunchKernel", function, _unsigned(x, y, z, tx, ty, tz, shared), stream, arguments, {})

    def cuLaunchCooperativeKernel(
        self, function: int, x: int, y: int, z: int, tx: int, ty: int, tz: int, shared: int, stream: int, arguments: int
    ) -> None:
        sizes = _unsigned(x, y, z, tx, ty, tz, shared)
        self._record("cuLaunchCooperativeKernel", function, sizes, stream, arguments, {_COOPERATIVE: (1, 0, 0)})

    def cuLaunchKernelEx(self, address: int, function: int, arguments: int) -> None:
        config, attributes = _LaunchConfig.from_address(address), {}
        for number in range(config.attribute_count):
            at = config.attributes + number * _ATTRIBUTE_BYTES
            values = (ctypes.c_uint * 3).from_address(at + _ATTRIBUTE_VALUE_AT)
            attributes[ctypes.c_int.from_address(at).value] = tuple(values)
        self._record("cuLaunchKernelEx", function, tuple(config.sizes), config.stream, arguments, attributes)

    def _record(
        self,
        call: str,
        function: int,
        sizes: Tuple[int, ...],
        stream: int,
        arguments: int,
        attributes: Dict[int, Tuple[int, ...]],
    ) -> None:
        addresses = (ctypes.c_size_t * len(self.argument_sizes)).from_address(arguments)
        values = [ctypes.string_at(address, size) for address, size in zip(addresses, self.argument_sizes)]
        self.launches.append(Launch(call, function, sizes[:3], sizes[3:6], sizes[6], stream, values, attributes))

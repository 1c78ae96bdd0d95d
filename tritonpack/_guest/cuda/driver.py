"""The answers of the stand-in libcuda. The library only jumps through a table, which this fills."""

import ctypes
import os
import traceback
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple

from ..common.protocol import Job
from ..common.stubs import CurrentGpu
from . import errors
from .c_values import COOPERATIVE, LaunchConfig, array, launch_config, put, read_launch_config, unsigned
from .device import Gpu, attributes
from .errors import DriverError

# The handles that it gives out.
CONTEXT = 0xC000
MODULE = 0xD000
FUNCTION = 0xF000
TENSOR_MAP = bytes(range(128))  # What every tensor map is encoded as.
# No driver call that Triton makes has more arguments, and each is a pointer or an integer.
_CALL = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_size_t] * 12, use_last_error=True)

# The proof's kernels are not read, and are all given these.
_FUNCTION_ATTRIBUTES = {
    0: 1024,  # The most threads that a kernel can be launched with.
    4: 32,  # The registers that it uses.
}
_POINTERS_MEMORY_TYPE = 2
_DEVICE_MEMORY = 2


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


def _do_nothing() -> None:
    pass


def as_c_function(
    answer: Callable[..., Optional[int]],
    argument_count: int,
    refused: Callable[[DriverError], None],
) -> Any:
    """Make an answer callable from C. One that returns nothing has succeeded."""

    def call(*arguments: int) -> int:
        try:
            return answer(*arguments[:argument_count]) or errors.SUCCESS
        except DriverError as error:
            refused(error)
            return error.code
        except Exception:
            traceback.print_exc()
            return errors.UNKNOWN
        finally:
            # Through 3.6, triton-windows takes any earlier error of its thread for a failed look-up.
            if os.name == "nt":
                ctypes.set_last_error(0)  # type: ignore[attr-defined]

    return _CALL(call)


class StandInDriver:
    """A driver with one GPU that runs nothing, and records each launch.

    It takes any kernel and any launch, and is whichever architecture `CurrentGpu` names.
    A launch does not say how large its arguments are, so `argument_sizes` must be set before it.
    """

    # The library's table points into this driver, which must therefore stay alive.
    running: Optional["StandInDriver"] = None

    @classmethod
    def start(cls, job: Job) -> "StandInDriver":
        """Bring up the stand-in that a job describes, for the rest of this process."""
        kind = cls
        if job.get("rehearsing"):
            from .rehearsal_driver import RehearsalDriver  # It imports this module.

            kind = RehearsalDriver
        return kind(job["libcuda"], job["exports"], job["cuda_version"], job["gpu"])

    def __init__(self, library: str, exports: Sequence[str], cuda_version: int, gpu: Gpu) -> None:
        self.launches: List[Launch] = []
        self.kernel_names: List[str] = []
        self.tensor_maps: List[TensorMap] = []
        self.argument_sizes: Sequence[int] = ()
        self._cuda_version = cuda_version
        self._gpu = gpu
        self._error_words = {
            code: [ctypes.create_string_buffer(words.encode()) for words in name_and_text]
            for code, name_and_text in errors.NAMES_AND_TEXTS.items()
        }
        self._library = ctypes.CDLL(library)  # From here on, the name libcuda.so.1 means this.
        self._succeed = as_c_function(_do_nothing, 0, self._refused)
        self._calls = [self._c_function_for(name) for name in exports]
        table = (ctypes.c_void_p * len(exports)).in_dll(self._library, "tritonpack_calls")
        table[:] = [ctypes.cast(call, ctypes.c_void_p) for call in self._calls]
        StandInDriver.running = self

    def _c_function_for(self, name: str) -> Any:
        if not hasattr(self, name):
            return self._succeed
        method = getattr(self, name)
        return as_c_function(method, method.__code__.co_argcount - 1, self._refused)

    def _refused(self, error: DriverError) -> None:
        """A call is about to fail."""

    def _put_error_words(self, code: int, address: int, which: int) -> None:
        if unsigned(code) not in self._error_words:
            put(address, 0, ctypes.c_size_t)
            raise DriverError(errors.INVALID_VALUE)
        words = self._error_words[unsigned(code)][which]
        put(address, ctypes.addressof(words), ctypes.c_size_t)

    def _launch(self, call: str, function: int, config: LaunchConfig, arguments: int) -> None:
        addresses = array(arguments, ctypes.c_size_t, len(self.argument_sizes))
        values = [ctypes.string_at(at, size) for at, size in zip(addresses, self.argument_sizes)]
        launch = Launch(
            call=call,
            function=function,
            grid=config.grid,
            block=config.block,
            shared_memory=config.shared_memory,
            stream=config.stream,
            arguments=values,
            attributes=config.attributes,
        )
        self.launches.append(launch)

    # The methods below have the names and arguments of the calls that they answer.

    def cuGetErrorName(self, code: int, name: int) -> None:
        self._put_error_words(code, name, 0)

    def cuGetErrorString(self, code: int, text: int) -> None:
        self._put_error_words(code, text, 1)

    def cuDriverGetVersion(self, version: int) -> None:
        put(version, self._cuda_version)

    def cuGetExportTable(self) -> int:
        # CUPTI asks for the driver's private calls, and would jump through what it got.
        return errors.INVALID_VALUE

    def cuDeviceGetCount(self, count: int) -> None:
        put(count, 1)

    def cuDeviceGet(self, device: int, ordinal: int) -> None:
        put(device, 0)

    def cuCtxGetDevice(self, device: int) -> None:
        put(device, 0)

    def cuDeviceGetName(self, name: int, length: int) -> None:
        if unsigned(length) < 1:
            raise DriverError(errors.INVALID_VALUE)
        text = self._gpu["name"].encode()[: unsigned(length) - 1] + b"\0"
        ctypes.memmove(name, text, len(text))

    def cuDeviceTotalMem_v2(self, total: int) -> None:
        put(total, self._gpu["memory"], ctypes.c_size_t)

    def cuMemGetInfo_v2(self, free: int, total: int) -> None:
        self.cuDeviceTotalMem_v2(free)
        self.cuDeviceTotalMem_v2(total)

    def cuDeviceComputeCapability(self, major: int, minor: int) -> None:
        put(major, CurrentGpu.capability // 10)
        put(minor, CurrentGpu.capability % 10)

    def cuDeviceGetAttribute(self, value: int, attribute: int) -> int:
        answers = attributes({**self._gpu, "capability": CurrentGpu.capability})
        if unsigned(attribute) not in answers:
            return errors.INVALID_VALUE
        put(value, answers[unsigned(attribute)])
        return errors.SUCCESS

    def cuCtxGetCurrent(self, context: int) -> None:
        put(context, CONTEXT, ctypes.c_size_t)

    def cuDevicePrimaryCtxRetain(self, context: int) -> None:
        put(context, CONTEXT, ctypes.c_size_t)

    def cuCtxGetLimit(self, value: int, limit: int) -> int:
        put(value, 0, ctypes.c_size_t)
        return errors.SUCCESS

    def cuStreamIsCapturing(self, stream: int, status: int) -> None:
        put(status, 0)

    def cuModuleLoadData(self, module: int, image: int) -> int:
        put(module, MODULE, ctypes.c_size_t)
        if ctypes.string_at(image, 4) != b"\x7fELF":
            return errors.INVALID_IMAGE
        return errors.SUCCESS

    def cuModuleGetFunction(self, function: int, module: int, name: int) -> int:
        self.kernel_names.append(ctypes.string_at(name).decode())
        put(function, FUNCTION, ctypes.c_size_t)
        if module != MODULE:
            return errors.INVALID_VALUE
        return errors.SUCCESS

    def cuFuncGetAttribute(self, value: int, attribute: int, function: int) -> None:
        put(value, _FUNCTION_ATTRIBUTES.get(unsigned(attribute), 0))

    def cuPointerGetAttribute(self, value: int, attribute: int, pointer: int) -> int:
        if unsigned(attribute) == _POINTERS_MEMORY_TYPE:
            put(value, _DEVICE_MEMORY)
        else:
            put(value, pointer, ctypes.c_size_t)
        return errors.SUCCESS

    def cuTensorMapEncodeTiled(
        self, out: int, kind: int, rank: int, address: int, shape: int, strides: int, block: int
    ) -> None:
        rank = unsigned(rank)
        tensor_map = TensorMap(
            address,
            array(shape, ctypes.c_uint64, rank),
            array(strides, ctypes.c_uint64, rank - 1),
            array(block, ctypes.c_uint32, rank),
        )
        self.tensor_maps.append(tensor_map)
        ctypes.memmove(out, TENSOR_MAP, len(TENSOR_MAP))

    def cuLaunchKernel(
        self, function: int, x: int, y: int, z: int, tx: int, ty: int, tz: int, shared: int, stream: int, arguments: int
    ) -> None:
        config = launch_config((x, y, z, tx, ty, tz, shared), stream, {})
        self._launch("cuLaunchKernel", function, config, arguments)

    def cuLaunchCooperativeKernel(
        self, function: int, x: int, y: int, z: int, tx: int, ty: int, tz: int, shared: int, stream: int, arguments: int
    ) -> None:
        config = launch_config((x, y, z, tx, ty, tz, shared), stream, {COOPERATIVE: (1, 0, 0)})
        self._launch("cuLaunchCooperativeKernel", function, config, arguments)

    def cuLaunchKernelEx(self, address: int, function: int, arguments: int) -> None:
        self._launch("cuLaunchKernelEx", function, read_launch_config(address), arguments)

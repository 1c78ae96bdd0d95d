"""The simulated driver as a proof uses it: a proof checks what reaches the driver, and not whether a GPU has room."""

import ctypes
from typing import Dict, List, NamedTuple, Sequence, Tuple

from ..common.job import DriverJob
from ..common.stubs import current_gpu
from . import api
from .api import LaunchConfig, array, put, unsigned
from .cubin import ELF_MAGIC, Kernel
from .driver import TENSOR_MAP, SimulatedDriver
from .functions import Function

FUNCTION = 0xF000  # The handle of every kernel.
_MODULE = 0xD000


class Launch(NamedTuple):
    """One launch as it reached the driver. `attributes` has the first three integers of each launch attribute."""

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


class RecordingDriver(SimulatedDriver):
    """A simulated driver that accepts any kernel, launch or call, and records what it was given.

    Its architecture is whichever `current_gpu` names.
    A launch does not say how large its arguments are, so `argument_sizes` must be set beforehand.
    """

    def __init__(self, job: DriverJob) -> None:
        self.launches: List[Launch] = []
        self.kernel_names: List[str] = []
        self.tensor_maps: List[TensorMap] = []
        self.argument_sizes: Sequence[int] = ()
        super().__init__({**job, "gpu": {**job["gpu"], "capability": current_gpu.capability}})

    def _is_idle(self, name: str) -> bool:
        return True

    def _function(self, handle: int) -> Function:
        return Function(Kernel(registers=32), current_gpu.capability, self._gpu)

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

    def cuGetProcAddress(self, name: int, address: int) -> int:
        # A real CUDA runtime finds every call through this, and so gives up as if there were no driver.
        put(address, 0, ctypes.c_size_t)
        return api.NOT_FOUND

    def cuModuleLoadData(self, module: int, image: int) -> int:
        put(module, _MODULE, ctypes.c_size_t)
        if ctypes.string_at(image, 4) != ELF_MAGIC:
            return api.INVALID_IMAGE
        return api.SUCCESS

    def cuModuleGetFunction(self, function: int, module: int, name: int) -> int:
        self.kernel_names.append(ctypes.string_at(name).decode())
        put(function, FUNCTION, ctypes.c_size_t)
        if module != _MODULE:
            return api.INVALID_VALUE
        return api.SUCCESS

    def cuFuncSetAttribute(self, function: int, attribute: int, value: int) -> None:
        pass

    def cuTensorMapEncodeTiled(  # type: ignore[override]  # It reads fewer of the arguments.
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

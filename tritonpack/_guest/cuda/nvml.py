"""The simulated NVML, through which programs list GPUs without starting CUDA."""

import ctypes
import struct
from typing import Callable

from ..common.job import DriverJob
from . import device
from .api import DriverError, put, put_text, unsigned
from .calls import SimulatedLibrary

SONAME = "libnvidia-ml.so.1"
_INVALID_ARGUMENT = 2
_NOT_SUPPORTED = 3
_NOT_FOUND = 6


class SimulatedNvml(SimulatedLibrary):
    """GPUs that are idle, and have no NVLink. A GPU's handle is its index plus one."""

    not_supported = _NOT_SUPPORTED

    def __init__(self, job: DriverJob) -> None:
        super().__init__()
        self._job = job
        self._gpu = job["gpu"]
        self.exports = [name for name in dir(self) if name.startswith("nvml")]

    def _index(self, handle: int) -> int:
        if not 1 <= handle <= self._job["gpu_count"]:
            raise DriverError(_INVALID_ARGUMENT)
        return handle - 1

    def _find(self, name: int, out: int, name_of: Callable[[int], str]) -> int:
        wanted = ctypes.string_at(name).decode().lower()
        for index in range(self._job["gpu_count"]):
            if name_of(index).lower().endswith(wanted):
                return self.nvmlDeviceGetHandleByIndex_v2(index, out)
        return _NOT_FOUND

    def nvmlInit(self) -> None:
        pass

    nvmlInit_v2 = nvmlInitWithFlags = nvmlShutdown = nvmlInit

    def nvmlSystemGetDriverVersion(self, out: int, length: int) -> None:
        put_text(out, length, self._job["driver_version"])

    def nvmlSystemGetCudaDriverVersion(self, out: int) -> None:
        put(out, self._job["cuda_version"])

    nvmlSystemGetCudaDriverVersion_v2 = nvmlSystemGetCudaDriverVersion

    def nvmlSystemGetConfComputeState(self, out: int) -> None:
        ctypes.memset(out, 0, 12)  # Confidential computing is off.

    def nvmlSystemGetConfComputeSettings(self, out: int) -> None:
        ctypes.memset(out + 4, 0, 16)  # A version comes first.

    def nvmlDeviceGetCount_v2(self, out: int) -> None:
        put(out, self._job["gpu_count"])

    def nvmlDeviceGetHandleByIndex_v2(self, index: int, out: int) -> int:
        put(out, self._index(unsigned(index) + 1) + 1, ctypes.c_size_t)
        return 0

    def nvmlDeviceGetHandleByUUID(self, name: int, out: int) -> int:
        return self._find(name, out, device.uuid_text)

    def nvmlDeviceGetHandleByPciBusId_v2(self, name: int, out: int) -> int:
        return self._find(name, out, device.bus_id)

    def nvmlDeviceGetIndex(self, handle: int, out: int) -> None:
        put(out, self._index(handle))

    nvmlDeviceGetMinorNumber = nvmlDeviceGetIndex

    def nvmlDeviceGetName(self, handle: int, out: int, length: int) -> None:
        put_text(out, length, self._gpu["name"])

    def nvmlDeviceGetUUID(self, handle: int, out: int, length: int) -> None:
        put_text(out, length, device.uuid_text(self._index(handle)))

    def nvmlDeviceGetPciInfo_v3(self, handle: int, out: int) -> None:
        bus_id = device.bus_id(self._index(handle)).encode()
        info = struct.pack("16s5I32s", bus_id[4:], 0, device.bus(self._index(handle)), 0, 0, 0, bus_id)
        ctypes.memmove(out, info, len(info))

    def nvmlDeviceGetCudaComputeCapability(self, handle: int, major: int, minor: int) -> None:
        put(major, self._gpu["capability"] // 10)
        put(minor, self._gpu["capability"] % 10)

    def nvmlDeviceGetMemoryInfo(self, handle: int, out: int) -> None:
        total = self._gpu["memory"]
        (ctypes.c_uint64 * 3).from_address(out)[:] = [total, total, 0]

    def nvmlDeviceGetMemoryInfo_v2(self, handle: int, out: int) -> None:
        total = self._gpu["memory"]
        (ctypes.c_uint64 * 4).from_address(out + 8)[:] = [total, 0, total, 0]  # A version comes first.

    def nvmlDeviceGetMaxClockInfo(self, handle: int, clock: int, megahertz: int) -> None:
        is_memory = unsigned(clock) == 2
        put(megahertz, self._gpu["memory_clock_khz" if is_memory else "clock_khz"] // 1000)

    nvmlDeviceGetClockInfo = nvmlDeviceGetMaxClockInfo

    def nvmlDeviceGetUtilizationRates(self, handle: int, out: int) -> None:
        ctypes.memset(out, 0, 8)

    def nvmlDeviceGetComputeRunningProcesses(self, handle: int, count: int) -> None:
        put(count, 0)

    nvmlDeviceGetComputeRunningProcesses_v3 = nvmlDeviceGetComputeRunningProcesses

    def nvmlDeviceGetP2PStatus(self, handle: int, peer: int, kind: int, status: int) -> None:
        put(status, 5)  # Not supported

    def nvmlDeviceGetMigMode(self) -> int:
        """This is what a GPU with no MIG, NVLink or fabric answers, so it is no gap in the simulation."""
        return _NOT_SUPPORTED

    nvmlDeviceGetNvLinkState = nvmlDeviceGetGpuFabricInfoV = nvmlDeviceGetMigMode
    nvmlDeviceGetNvLinkRemoteDeviceType = nvmlDeviceGetNvLinkRemotePciInfo_v2 = nvmlDeviceGetMigMode

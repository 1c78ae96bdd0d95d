"""The few calls into NVIDIA's driver that a launch without torch needs."""

import ctypes
import os
from typing import Any, Dict, List, Optional

if os.name == "nt":
    LIBRARY = "nvcuda.dll"
    _NVML = "nvml.dll"
else:
    LIBRARY = "libcuda.so.1"
    _NVML = "libnvidia-ml.so.1"

# Attributes of a device, as cuda.h numbers them.
_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76


def is_installed(library: str = LIBRARY) -> bool:
    """Whether the loader finds the driver. Raises if the file does not load, or is no driver."""
    try:
        loaded = ctypes.CDLL(library)
    except FileNotFoundError:
        return False
    except OSError as error:
        if library in str(error) and "no such file" in str(error).lower():
            return False
        raise
    loaded.cuInit  # noqa: B018  # The loader's error for a missing function names the file.
    return True


class Driver:
    """NVIDIA's driver, loaded and initialised."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL(LIBRARY)
        self._call("cuInit", 0)

    def _call(self, name: str, *arguments: Any) -> None:
        status = getattr(self._library, name)(*arguments)
        if status != 0:
            raise RuntimeError("%s returned CUDA error %d" % (name, status))

    def _integer(self, name: str, *arguments: Any) -> int:
        """Call a function that writes an integer through its first argument."""
        value = ctypes.c_int()
        self._call(name, ctypes.byref(value), *arguments)
        return value.value

    def devices(self) -> List[Dict[str, Any]]:
        """The name and compute capability of each GPU."""
        return [self._describe(ordinal) for ordinal in range(self._integer("cuDeviceGetCount"))]

    def _describe(self, ordinal: int) -> Dict[str, Any]:
        device = self._integer("cuDeviceGet", ordinal)
        name = ctypes.create_string_buffer(256)
        self._call("cuDeviceGetName", name, len(name), device)
        major = self._integer("cuDeviceGetAttribute", _CAPABILITY_MAJOR, device)
        minor = self._integer("cuDeviceGetAttribute", _CAPABILITY_MINOR, device)
        return {"name": name.value.decode("utf-8", "replace"), "capability": major * 10 + minor}

    def cuda_version(self) -> Optional[int]:
        """The newest CUDA that it loads, as 12040 for 12.4."""
        if not hasattr(self._library, "cuDriverGetVersion"):
            return None
        return self._integer("cuDriverGetVersion")

    def use_first_device(self) -> None:
        """Make the first GPU's primary context current."""
        context = ctypes.c_void_p()
        device = self._integer("cuDeviceGet", 0)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self._call("cuCtxSetCurrent", context)

    def upload(self, data: bytes) -> int:
        """Copy bytes to new GPU memory, and return its address."""
        address = ctypes.c_uint64()
        self._call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(len(data)))
        self._call("cuMemcpyHtoD_v2", address, data, ctypes.c_size_t(len(data)))
        return address.value

    def download(self, address: int, size: int) -> bytes:
        """Wait for the GPU, and copy bytes back from it."""
        buffer = ctypes.create_string_buffer(size)
        self._call("cuCtxSynchronize")
        self._call("cuMemcpyDtoH_v2", buffer, ctypes.c_uint64(address), ctypes.c_size_t(size))
        return buffer.raw


def driver_version() -> Optional[str]:
    """The driver's version from NVML, as nvidia-smi reads it."""
    try:
        nvml = ctypes.CDLL(_NVML)
    except OSError:
        return None
    text = ctypes.create_string_buffer(80)
    if nvml.nvmlInit_v2() != 0 or nvml.nvmlSystemGetDriverVersion(text, len(text)) != 0:
        return None
    return text.value.decode()

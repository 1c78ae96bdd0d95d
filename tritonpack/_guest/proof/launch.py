"""Work on a real GPU.

Steps: devices, libcuda, launch (the proof kernel), torch (a compiled model), torch-function
and torch-pin.
"""

import ctypes
import importlib
import importlib.util
import os
import re
import struct
from typing import Any, Dict, List, Optional, Tuple

from ..common import loading, stubs
from ..common.job import Job
from ..common.protocol import serve
from ..common.stubs import Tensor, current_gpu

if os.name == "nt":
    LIBRARY = "nvcuda.dll"
    _NVML = "nvml.dll"
else:
    LIBRARY = "libcuda.so.1"
    _NVML = "libnvidia-ml.so.1"

# Attributes of a device, as cuda.h numbers them.
_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76

_TOLERANCE = 1e-2
_TRITON_PIN = re.compile(r"^(?:pytorch.)?triton *\(?[=~]= *([\d.]+)", re.MULTILINE)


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


class RealDriver:
    """The few calls into NVIDIA's real driver that a launch without torch needs."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL(LIBRARY)
        self._call("cuInit", 0)

    def _call(self, name: str, *args: Any) -> None:
        status = getattr(self._library, name)(*args)
        if status != 0:
            raise RuntimeError("%s returned CUDA error %d" % (name, status))

    def _integer(self, name: str, *args: Any) -> int:
        """Call a function that writes an integer through its first argument."""
        value = ctypes.c_int()
        self._call(name, ctypes.byref(value), *args)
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
        """The newest CUDA version that the driver supports, as 12040 for 12.4."""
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


def run_step(job: Job, step: str) -> Any:
    """Run one step, with the wheel in `site` if the job names one."""
    if step == "devices":
        return _describe_devices()
    if step == "libcuda":
        return is_installed(job.get("library", LIBRARY))
    if step == "launch":
        return _launch(job)
    if step == "torch-pin":
        return _triton_that_torch_pins()
    if step == "torch-function":
        return _compile_a_function(importlib.import_module("torch"))
    loading.find_in_site(job)
    return _compare_with_eager(job["site"])


def _describe_devices() -> Optional[Dict[str, Any]]:
    """The GPUs and the driver's version; None if no driver is installed."""
    if not is_installed():
        return None
    driver = RealDriver()
    return {"devices": driver.devices(), "driver": driver_version(), "cuda": driver.cuda_version()}


def _launch(job: Job) -> Dict[str, Any]:
    """Launch the proof kernel, and compare its numbers with the CPU's."""
    driver = RealDriver()
    driver.use_first_device()
    device = driver.devices()[0]
    current_gpu.capability = device["capability"]
    tl = loading.load(job).language
    stubs.install(["torch"])
    from . import kernel  # It imports Triton, which can be found only now.

    # Eighths are exact in half precision.
    left = [(index * 7 % 23 - 11) / 8 for index in range(kernel.ROWS * kernel.INNER)]
    right = [(index * 5 % 19 - 9) / 8 for index in range(kernel.INNER * kernel.COLUMNS)]
    inputs = [Tensor(driver.upload(_as_halves(matrix)), tl.float16) for matrix in (left, right)]
    result_format = struct.Struct("%df" % kernel.ROWS)
    out = Tensor(driver.upload(bytes(result_format.size)), tl.float32)
    kernel.proof[(1,)](*inputs, out, kernel.SHIFT, kernel.SCALE, kernel.WIDE)
    results = result_format.unpack(driver.download(out.data_ptr(), result_format.size))
    errors = [abs(got - wanted) for got, wanted in zip(results, kernel.expected(left, right))]
    if not all(error < _TOLERANCE for error in errors):
        raise RuntimeError("the kernel ran and gave wrong numbers: off by up to %g" % max(errors))
    return {"device": device["name"], "error": max(errors)}


def _as_halves(values: List[float]) -> bytes:
    return struct.pack("%de" % len(values), *values)


def _compare_with_eager(site: str) -> Optional[Dict[str, Any]]:
    """Compare `torch.compile` of a model with eager; None without torch for CUDA."""
    if importlib.util.find_spec("torch") is None:
        return None
    import torch  # Most steps run where there is none.

    if not torch.cuda.is_available():
        return None
    if not str(importlib.import_module("triton").__file__).startswith(site):
        raise RuntimeError("torch imported another Triton than the wheel's")
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    name, model = _model(torch)
    model = model.cuda().eval()
    images = torch.randn(2, 3, 224, 224, device="cuda")
    with torch.no_grad():
        eager = model(images)
        compiled = torch.compile(model, fullgraph=True)(images)
    error = float((eager - compiled).abs().max() / eager.abs().max())
    if not error < _TOLERANCE:
        message = "compiled %s differs from eager by %g of its largest output" % (name, error)
        raise RuntimeError(message)
    return {"model": name, "torch": torch.__version__, "error": error}


def _compile_a_function(torch: Any) -> float:
    """Compare the smallest `torch.compile` that needs Triton with eager, and give its error."""

    def function(x: Any) -> Any:
        return (x.sin() * 2 + 1).sum(1)

    values = torch.randn(64, 64, device="cuda")
    eager = function(values)
    compiled = torch.compile(function, fullgraph=True)(values)
    error = float((eager - compiled).abs().max())
    if not error < _TOLERANCE:
        raise RuntimeError("the compiled function differs from eager by %g" % error)
    return error


def _triton_that_torch_pins() -> Optional[str]:
    metadata = importlib.import_module("importlib.metadata")  # Python 3.7 lacks it.
    pin = _TRITON_PIN.search("\n".join(metadata.requires("torch")))
    if pin is None:
        return None
    return pin.group(1)


def _model(torch: Any) -> Tuple[str, Any]:
    """The name of a model to compile, and the model."""
    if importlib.util.find_spec("torchvision") is not None:
        return "ResNet-50", importlib.import_module("torchvision.models").resnet50()
    nn = torch.nn
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, 2),
        nn.GELU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )
    return "a small convolutional model", model


if __name__ == "__main__":
    serve(run_step)

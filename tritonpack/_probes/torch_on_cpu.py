"""Letting a script that is written for a GPU run on a real torch without one.

Its tensors live on the CPU and say that they are on cuda:0. No kernel runs, so their values mean
nothing.
"""

import contextlib
import functools
from types import SimpleNamespace
from typing import Any, Callable, Dict, Mapping

from .stand_ins import CurrentGpu

_DO_NOTHING = ("_lazy_init", "init", "set_device", "synchronize", "empty_cache", "manual_seed_all")


def pretend_to_have_a_gpu(torch: Any, gpu: Mapping[str, int]) -> None:
    """Patch torch for the rest of this process. `gpu` is the GPU's description in the job."""
    _allocate_on_cpu(torch)
    _let_tensors_seem_on_gpu(torch)
    # A script's comparisons must not stop it before its later kernels.
    torch.testing.assert_close = _returning(None)
    torch.allclose = _returning(True)
    torch.equal = _returning(True)
    torch.version.cuda = torch.version.cuda or "12.0"
    torch._C._cuda_getCurrentRawStream = lambda index: CurrentGpu.stream
    for name, answer in _answers_of_torch_cuda(gpu).items():
        setattr(torch.cuda, name, _returning(answer))


def _returning(answer: Any) -> Callable[..., Any]:
    return lambda *arguments, **options: answer


def _allocate_on_cpu(torch: Any) -> None:
    """Give the CPU to every function of torch's that is asked for a GPU."""
    device_type = torch.device
    cpu = torch.device("cpu")

    def moved(value: Any) -> Any:
        if isinstance(value, (str, device_type)) and str(value).partition(":")[0] == "cuda":
            return cpu
        return value

    class OnCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self,
            function: Any,
            kinds: Any,
            arguments: Any = (),
            options: Any = None,
        ) -> Any:
            options = dict(options or {})
            if function is device_type:
                return function(*arguments, **options)
            if isinstance(options.get("device"), int):
                options["device"] = cpu
            options.pop("pin_memory", None)
            options = {name: moved(value) for name, value in options.items()}
            return function(*map(moved, arguments), **options)

    OnCpu().__enter__()
    # torch leaves the mode while it runs backward(), and a library's own backward allocates too.
    backward = torch.autograd.function.BackwardCFunction
    backward.apply = _within(OnCpu, backward.apply)


def _within(mode: Callable[[], Any], function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        with mode():
            return function(*arguments, **options)

    return call


def _let_tensors_seem_on_gpu(torch: Any) -> None:
    first_gpu = torch.device("cuda", 0)

    def stay(tensor: Any, *arguments: Any, **options: Any) -> Any:
        return tensor

    torch.Tensor.device = property(_returning(first_gpu))
    torch.Tensor.is_cuda = property(_returning(True))
    torch.Tensor.get_device = _returning(0)
    torch.Tensor.cuda = stay
    torch.Tensor.pin_memory = stay


def _answers_of_torch_cuda(gpu: Mapping[str, int]) -> Dict[str, Any]:
    """What each function that scripts and libraries call returns, for the current GPU."""
    major, minor = divmod(CurrentGpu.capability, 10)
    name = "Stand-in sm_%d" % CurrentGpu.capability
    properties = SimpleNamespace(
        name=name,
        major=major,
        minor=minor,
        multi_processor_count=gpu["multiprocessors"],
        warp_size=gpu["warp_size"],
        total_memory=gpu["memory"],
    )
    return {
        **dict.fromkeys(_DO_NOTHING, None),
        "is_available": True,
        "device_count": 1,
        "current_device": CurrentGpu.index,
        "get_device_capability": (major, minor),
        "get_device_name": name,
        "get_device_properties": properties,
        "current_stream": SimpleNamespace(cuda_stream=CurrentGpu.stream, synchronize=lambda: None),
        "is_bf16_supported": major >= 8,
        "is_current_stream_capturing": False,
        "device": contextlib.nullcontext(),
    }

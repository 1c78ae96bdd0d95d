"""Checking the constants that Inductor computed on a simulated GPU, and may have written into a graph's code.

Each operator that led to one is stored as a step, with its arguments and results. A graph is packed only if the
CPU repeats its steps bit for bit, and is used only if the real GPU does.
"""

import ctypes
import functools
import sys
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, Callable, Iterable, Iterator, Optional, Tuple

# An operator's name, its (args, kwargs), and its results. Each tensor is there as `stored` gives it.
Step = Tuple[str, Any, Any]


def stored(values: Any, on_host: Callable[[Any], Any]) -> Any:
    """Arguments or results, with the bytes of each tensor in its place."""
    torch = sys.modules["torch"]

    def store(tensor: Any) -> SimpleNamespace:
        dense = on_host(tensor).resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format)
        data = ctypes.string_at(dense.data_ptr(), dense.nbytes)
        return SimpleNamespace(data=data, dtype=tensor.dtype, shape=tuple(tensor.shape), is_cuda=tensor.is_cuda)

    return torch.utils._pytree.tree_map_only(torch.Tensor, store, values)


def first_that_differs(steps: Iterable[Step], device: str) -> Optional[str]:
    """The name of the first operator that gives other results on this device."""
    with plain_torch():
        return next((step[0] for step in steps if not _repeats(step, device)), None)


@contextmanager
def plain_torch() -> Iterator[None]:
    """Run real operators in the middle of a compile, where tensors are fake, and as they are called."""
    torch = sys.modules["torch"]
    no_modes = torch.utils._python_dispatch._disable_current_modes()
    with no_modes, torch._C.DisableTorchFunction(), torch._C._DisableAutocast():
        yield


def operator_named(name: str) -> Any:
    """The operator with a name such as "aten.add.Tensor"."""
    return functools.reduce(getattr, name.split("."), sys.modules["torch"].ops)


def _repeats(step: Step, device: str) -> bool:
    torch = sys.modules["torch"]
    name, given, expected = step
    args, kwargs = torch.utils._pytree.tree_map(functools.partial(_restored, device), given)
    try:
        results = stored(operator_named(name)(*args, **kwargs), torch.Tensor.cpu)
    except RuntimeError:
        return False
    return _contents(results) == _contents(expected)


def _restored(device: str, value: Any) -> Any:
    torch = sys.modules["torch"]
    if isinstance(value, torch.device) and value.type == "cuda":
        return torch.device(device)
    if not isinstance(value, SimpleNamespace):
        return value
    tensor = torch.empty(value.shape, dtype=value.dtype, device="cpu")
    ctypes.memmove(tensor.data_ptr(), value.data, len(value.data))
    if value.is_cuda:
        return tensor.to(device)
    return tensor


def _contents(results: Any) -> str:
    """All but the device, which differs when the CPU repeats a step."""
    tree_map_only = sys.modules["torch"].utils._pytree.tree_map_only
    return repr(tree_map_only(SimpleNamespace, lambda tensor: (tensor.data, tensor.dtype, tensor.shape), results))

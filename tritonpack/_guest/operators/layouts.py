"""The shapes, strides and types of an operator's results, where its own CUDA code cannot be run to find them.

That is so for what cuDNN, cuFFT and cuSOLVER do, and for every operator before torch 2.9. torch's fake tensors
model CUDA's layouts, and Inductor relies on them.
"""

import logging
import threading
from typing import Any, Dict, NamedTuple, Optional, Sequence, Tuple

from .host import each_tensor, plain_dispatch, torch

_MOST_REMEMBERED = 50_000
_MIXED_DEVICES = ("FakeTensor Device Propagation", "on the same device")

_remembered: Dict[Any, Any] = {}
_thread = threading.local()


class Layout(NamedTuple):
    """A tensor without its values."""

    shape: Tuple[int, ...]
    strides: Tuple[int, ...]
    dtype: Any
    device: Any

    @classmethod
    def of(cls, tensor: Any) -> "Layout":
        """A tensor's layout."""
        return cls(tuple(tensor.shape), tensor.stride(), tensor.dtype, tensor.device)


def modelled(operator: Any, args: Sequence[Any], kwargs: Dict[str, Any]) -> Optional[Tuple[Any]]:
    """An operator's results with a `Layout` for each tensor, in a tuple of one. None if torch has no model of them."""
    try:
        key = (operator, _signature(args), _signature(sorted(kwargs.items())))
    except RuntimeError:  # A sparse tensor has no strides.
        return None
    if key not in _remembered:
        if len(_remembered) > _MOST_REMEMBERED:
            _remembered.clear()
        _remembered[key] = _run_on_fakes(operator, args, kwargs)
    return _remembered.get(key)


def _signature(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return Layout.of(value)
    if isinstance(value, (list, tuple)):
        return tuple(map(_signature, value))
    if isinstance(value, torch.Generator):
        return None
    return type(value), value


def _run_on_fakes(operator: Any, args: Sequence[Any], kwargs: Dict[str, Any]) -> Optional[Tuple[Any]]:
    fakes = torch._subclasses.fake_tensor
    if not hasattr(_thread, "mode"):
        with torch._C._EnableTorchFunction():  # The first mode imports Dynamo, which tries that protocol out.
            # A fallback would run the operator for real, and so come back here.
            _thread.mode = fakes.FakeTensorMode(allow_fallback_kernels=False)
    log = logging.getLogger(fakes.__name__)
    was_disabled = log.disabled
    log.disabled = True
    try:
        # Putting the program's modes back turns them on, until the outer context ends.
        with plain_dispatch(), torch.utils._python_dispatch._disable_current_modes(), _thread.mode:
            fake_args, fake_kwargs = each_tensor(_fake, (args, kwargs))
            return (each_tensor(Layout.of, operator(*fake_args, **fake_kwargs)),)
    except Exception as error:
        if any(words in str(error) for words in _MIXED_DEVICES):
            raise RuntimeError("Expected all tensors to be on the same device, in %s" % operator) from None
        return None  # The CPU's kernel will say whether the program or the model is at fault.
    finally:
        log.disabled = was_disabled


def _fake(tensor: Any) -> Any:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device)

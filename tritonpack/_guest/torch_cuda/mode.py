"""The torch function mode through which every call of the program's passes.

torch leaves a mode while that mode handles a call. So the handlers, and torch's own code beneath
them, see plain CPU tensors.
"""

import functools
import importlib
import threading
from typing import Any, Callable, Dict, Optional

from . import comparisons, like_cuda, products, tensors
from .calls import FACTORIES, run, settle_early
from .notes import note
from .patching import torch

_DeviceContext = importlib.import_module("torch.utils._device").DeviceContext


class _OnStandIn(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self,
        function: Any,
        kinds: Any,
        arguments: Any = (),
        options: Optional[Dict[str, Any]] = None,
    ) -> Any:
        options = dict(options or {})
        if function in FACTORIES and options.get("device") is None:
            _add_default_device(options)
        handler = _HANDLERS.get(function, run)
        return handler(function, *arguments, **options)


def _modes() -> Any:
    return torch.overrides._get_current_function_mode_stack()


def _is_active() -> bool:
    return any(isinstance(mode, _OnStandIn) for mode in _modes())


def on_stand_in(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function that torch calls back, from where the mode has been left or never entered."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if _is_active():
            return function(*arguments, **options)
        with _OnStandIn():
            return function(*arguments, **options)

    return call


def _printed(function: Any, tensor: Any, **options: Any) -> Any:
    """torch's own text names the device, if it is made on the stand-in."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return function(tensor, **options)
    return on_stand_in(torch._tensor_str._str)(tensor, **options)


_HANDLERS = {
    **tensors.HANDLERS,
    **comparisons.HANDLERS,
    **like_cuda.HANDLERS,
    **products.HANDLERS,
    torch.Tensor.__repr__: _printed,
}


def _add_default_device(options: Dict[str, Any]) -> None:
    """set_default_device puts its mode beneath all others, where we would not see what it adds."""
    for mode in _modes():
        if isinstance(mode, _DeviceContext):
            options["device"] = mode.device


def _keep_default_device_from_real_cuda() -> None:
    add_device = _DeviceContext.__torch_function__

    def handle(mode: Any, function: Any, kinds: Any, arguments: Any = (), options: Any = None) -> Any:
        if mode.device.type == "cuda" and not _is_active():
            return function(*arguments, **(options or {}))
        return add_device(mode, function, kinds, arguments, options)

    _DeviceContext.__torch_function__ = handle


def _run_saving_hooks_on_stand_in() -> None:
    """Checkpointing and offloading use these, which torch calls in the middle of an operator."""
    push = torch._C._autograd._push_saved_tensors_default_hooks

    def push_wrapped(pack: Callable[[Any], Any], unpack: Callable[[Any], Any]) -> None:
        @functools.wraps(pack)
        def settle_and_pack(tensor: Any) -> Any:
            settle_early(tensor)
            # Our kernels for autocast turn the modes off.
            with torch._C._EnableTorchFunction():
                return pack(tensor)

        push(on_stand_in(settle_and_pack), on_stand_in(unpack))

    torch._C._autograd._push_saved_tensors_default_hooks = push_wrapped


class _Engine:
    """Autograd's engine, which calls the program's hooks and backward functions."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine
        self.run_backward = on_stand_in(engine.run_backward)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)


def install() -> None:
    """Enter the mode for good: here, in backward passes, and in every later thread."""
    _keep_default_device_from_real_cuda()
    _run_saving_hooks_on_stand_in()
    variable = torch.autograd.Variable
    variable._execution_engine = _Engine(variable._execution_engine)
    thread: Any = threading.Thread
    thread._bootstrap_inner = on_stand_in(thread._bootstrap_inner)
    if threading.current_thread() is not threading.main_thread():
        note("torch was first imported in a thread, so older threads cannot put tensors on the GPU.")
    _OnStandIn().__enter__()

"""Just enough of torch, setuptools, numpy and filelock for Triton to compile and launch without them."""

import contextlib
import importlib.util
import sys
import types
from typing import Any, Tuple


class _Anything(types.ModuleType):
    """Answers any attribute with a new class, which serves as a base class, dtype or annotation."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        value = type(name, (), {})
        setattr(self, name, value)
        return value


def install(capability: Tuple[int, int] = (8, 0)) -> None:
    """Stand in for those that are not installed."""
    if _absent("torch"):
        sys.modules["torch"] = _torch(capability)
    for imported_but_unused in ("setuptools", "numpy"):
        if _absent(imported_but_unused):
            sys.modules[imported_but_unused] = _Anything(imported_but_unused)
    if _absent("filelock"):
        sys.modules["filelock"] = _module("filelock", FileLock=lambda path: contextlib.ExitStack())


def _absent(name: str) -> bool:
    return name not in sys.modules and importlib.util.find_spec(name) is None


def _module(name: str, **attributes: Any) -> types.ModuleType:
    module = _Anything(name)
    vars(module).update(attributes)
    return module


def _torch(capability: Tuple[int, int]) -> types.ModuleType:
    default_stream = types.SimpleNamespace(cuda_stream=0)
    return _module(
        "torch",
        __version__="0",
        version=types.SimpleNamespace(hip=None, cuda=None),
        autograd=types.SimpleNamespace(Function=type("Function", (), {"apply": None})),
        cuda=types.SimpleNamespace(
            is_available=lambda: True,
            current_device=lambda: 0,
            set_device=lambda device: None,
            current_stream=lambda device=None: default_stream,
            get_device_capability=lambda device=None: capability,
        ),
    )

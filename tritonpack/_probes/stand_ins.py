"""Just enough of torch, and of the other packages that a Triton requires, for it to compile and launch."""

import contextlib
import importlib
import importlib.machinery
import importlib.util
import sys
import types
from typing import Any, Callable, Dict, Iterable, List, Optional

_ITEM_SIZES = {"float16": 2, "bfloat16": 2, "float32": 4, "int8": 1, "int32": 4}


class CurrentGpu:
    """What the stand-ins for torch and for the driver say of the GPU. Triton keeps its kernels by `index`."""

    index = 0
    capability = 80
    stream = 0


class _Anything(types.ModuleType):
    """Answers any attribute with a new class, which serves as a base class or an annotation."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        value = type(name, (), {})
        setattr(self, name, value)
        return value


class _Finder:
    """Asked last, so that a package that is really installed is always the one used."""

    names: List[str] = []
    used: List[str] = []

    @classmethod
    def find_spec(cls, name: str, path: object, target: object = None) -> Optional[importlib.machinery.ModuleSpec]:
        parent = sys.modules.get(name.rpartition(".")[0])
        if name in cls.names or (isinstance(parent, _Anything) and not name.startswith("torch.")):
            return importlib.machinery.ModuleSpec(name, cls, is_package=True)  # type: ignore[arg-type]
        return None

    @classmethod
    def create_module(cls, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        cls.used.append(spec.name)
        module = _Anything(spec.name)
        vars(module).update(_CONTENTS.get(spec.name, dict)())
        return module

    @staticmethod
    def exec_module(module: types.ModuleType) -> None:
        pass


def install(names: Iterable[str]) -> None:
    """Stand in for those of these packages that are not installed, and for no other."""
    _Finder.names += [name for name in names if name not in _Finder.names]
    if _Finder not in sys.meta_path:
        sys.meta_path.append(_Finder)


def used() -> List[str]:
    """The packages that have been stood in for so far."""
    return list(_Finder.used)


def withdraw(name: str) -> bool:
    """Stop standing in for a package. Returns whether its stand-in had been imported."""
    _Finder.names = [other for other in _Finder.names if other != name]
    if name not in _Finder.used:
        return False
    del sys.modules[name]
    return True


class Tensor:
    """What Triton needs of a tensor."""

    def __init__(self, address: int, dtype: Any) -> None:
        self._address = address
        self.dtype = dtype

    def data_ptr(self) -> int:
        """Where it starts in the GPU's memory."""
        return self._address


def _torch() -> Any:
    dtype = type("dtype", (), {"__module__": "torch", "__str__": lambda self: "torch." + self.name})
    dtypes = {name: dtype() for name in _ITEM_SIZES}
    for name, value in dtypes.items():
        value.name = name
        value.itemsize = _ITEM_SIZES[name]
    return dict(
        dtypes,
        dtype=dtype,
        __version__="0",
        version=types.SimpleNamespace(hip=None, cuda=None),
        autograd=types.SimpleNamespace(Function=type("Function", (), {"apply": None})),
        cuda=types.SimpleNamespace(
            is_available=lambda: True,
            current_device=lambda: CurrentGpu.index,
            set_device=lambda device: None,
            current_stream=lambda device=None: types.SimpleNamespace(cuda_stream=CurrentGpu.stream),
            get_device_capability=lambda device=None: divmod(CurrentGpu.capability, 10),
        ),
    )


def _importlib_metadata() -> Any:
    """The backport's way of choosing entry points, over the older module of Python 3.8 and 3.9."""
    groups = importlib.import_module("importlib.metadata").entry_points
    return {"entry_points": lambda: types.SimpleNamespace(select=lambda group: groups().get(group, ()))}


_CONTENTS: Dict[str, Callable[[], Any]] = {
    "torch": _torch,
    "importlib_metadata": _importlib_metadata,
    "filelock": lambda: {"FileLock": lambda path: contextlib.ExitStack()},
}

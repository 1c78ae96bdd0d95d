"""Just enough of torch, and of the other packages that Triton needs, to compile and launch."""

import contextlib
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any, Callable, Dict, Iterable, List, Optional

_ITEM_SIZES = {"float16": 2, "bfloat16": 2, "float32": 4, "int8": 1, "int32": 4}


class CurrentGpu:
    """The GPU that the stand-ins for torch and the driver show. Triton keeps kernels by `index`."""

    index = 0
    capability = 80
    stream = 0


class _Anything(ModuleType):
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
    def find_spec(cls, name: str, path: object, target: object = None) -> Optional[ModuleSpec]:
        parent = sys.modules.get(name.rpartition(".")[0])
        is_part_of_stand_in = isinstance(parent, _Anything) and not name.startswith("torch.")
        if name in cls.names or is_part_of_stand_in:
            return ModuleSpec(name, cls, is_package=True)  # type: ignore[arg-type]
        return None

    @classmethod
    def create_module(cls, spec: ModuleSpec) -> ModuleType:
        cls.used.append(spec.name)
        module = _Anything(spec.name)
        if spec.name in _CONTENTS:
            vars(module).update(_CONTENTS[spec.name]())
        return module

    @staticmethod
    def exec_module(module: ModuleType) -> None:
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


class dtype:
    """What Triton needs of torch's class of this name."""

    __module__ = "torch"

    def __init__(self, name: str, itemsize: int) -> None:
        self.name = name
        self.itemsize = itemsize

    def __str__(self) -> str:
        return "torch." + self.name


class Function:
    """A base class for the operators that Triton 2 ships."""

    apply = None


def _torch() -> Dict[str, Any]:
    cuda = SimpleNamespace(
        is_available=lambda: True,
        current_device=lambda: CurrentGpu.index,
        set_device=lambda device: None,
        current_stream=lambda device=None: SimpleNamespace(cuda_stream=CurrentGpu.stream),
        get_device_capability=lambda device=None: divmod(CurrentGpu.capability, 10),
    )
    return {
        **{name: dtype(name, size) for name, size in _ITEM_SIZES.items()},
        "dtype": dtype,
        "__version__": "0",
        "version": SimpleNamespace(hip=None, cuda=None),
        "autograd": SimpleNamespace(Function=Function),
        "cuda": cuda,
    }


def _importlib_metadata() -> Dict[str, Any]:
    """The backport's way of choosing entry points, over the older module of Python 3.8 and 3.9."""
    metadata = importlib.import_module("importlib.metadata")  # Python 3.7 has none.

    def select(group: str) -> Any:
        return metadata.entry_points().get(group, ())

    return {"entry_points": lambda: SimpleNamespace(select=select)}


def _filelock() -> Dict[str, Any]:
    return {"FileLock": lambda path: contextlib.ExitStack()}


_CONTENTS: Dict[str, Callable[[], Dict[str, Any]]] = {
    "torch": _torch,
    "importlib_metadata": _importlib_metadata,
    "filelock": _filelock,
}

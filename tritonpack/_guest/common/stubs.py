"""Just enough of torch, and of the other packages that Triton needs, to compile and launch."""

import contextlib
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any, Callable, Dict, Iterable, List, Optional

_ITEM_SIZES = {"float16": 2, "bfloat16": 2, "float32": 4, "int8": 1, "int32": 4}


class _CurrentGpu:
    """The GPU that torch's stub and the simulated driver show. Triton caches kernels by `index`."""

    def __init__(self) -> None:
        self.index = 0
        self.capability = 80
        self.stream = 0


current_gpu = _CurrentGpu()


class _Anything(ModuleType):
    """Answers any attribute with a new class, which serves as a base class or an annotation."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        value = type(name, (), {})
        setattr(self, name, value)
        return value


class _Finder:
    """The import finder for stubs. It is last on `sys.meta_path`, so an installed package always wins."""

    def __init__(self) -> None:
        self.names: List[str] = []
        self.used: List[str] = []

    def find_spec(self, name: str, path: object, target: object = None) -> Optional[ModuleSpec]:
        parent = sys.modules.get(name.rpartition(".")[0])
        is_part_of_stub = isinstance(parent, _Anything) and not name.startswith("torch.")
        if name in self.names or is_part_of_stub:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        self.used.append(spec.name)
        module = _Anything(spec.name)
        if spec.name in _CONTENTS:
            vars(module).update(_CONTENTS[spec.name]())
        return module

    def exec_module(self, module: ModuleType) -> None:
        pass


_finder = _Finder()


def install(names: Iterable[str]) -> None:
    """Provide a stub for each of these packages that is not installed."""
    _finder.names += [name for name in names if name not in _finder.names]
    if _finder not in sys.meta_path:
        sys.meta_path.append(_finder)


def used() -> List[str]:
    """The packages whose stubs have been imported so far."""
    return list(_finder.used)


def withdraw(name: str) -> bool:
    """Remove a package's stub. Returns whether the stub had been imported."""
    _finder.names = [other for other in _finder.names if other != name]
    if name not in _finder.used:
        return False
    del sys.modules[name]
    return True


class Tensor:
    """What Triton needs of a tensor."""

    def __init__(self, address: int, dtype: Any) -> None:
        self._address = address
        self.dtype = dtype

    def data_ptr(self) -> int:
        """The tensor's address in GPU memory."""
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
        current_device=lambda: current_gpu.index,
        set_device=lambda device: None,
        current_stream=lambda device=None: SimpleNamespace(cuda_stream=current_gpu.stream),
        get_device_capability=lambda device=None: divmod(current_gpu.capability, 10),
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

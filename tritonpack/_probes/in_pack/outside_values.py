"""The values that a kernel takes from outside its own source, which Triton's key leaves out.

`settings.SCALE` is compiled into a kernel, yet changing it keeps the key. Triton's own cache is
stale then too, but a new container starts without one, and must stay right with a pack.
"""

import enum
import types
from contextlib import suppress
from typing import Any, Dict, Iterable, List, Set, Tuple

_PLAIN = (bool, int, float, str, type(None), enum.Enum)
_MAX_DEPTH = 4


def read_by(kernels: Iterable[Any]) -> List[Tuple[str, str]]:
    """Each name that these kernels or their callees may read, with its value."""
    reader = _Reader()
    for kernel in kernels:
        reader.add("", kernel, set(), 0)
    return sorted(reader.found)


class _Reader:
    def __init__(self) -> None:
        self.found: Set[Tuple[str, str]] = set()
        self._functions: Set[Any] = set()

    def add(self, path: str, value: Any, names: Set[str], depth: int) -> None:
        """Follow a value. Of its attributes, only the `names` that the kernel mentions can matter."""
        kind = type(value).__name__
        if kind == "constexpr":
            self.add(path, value.value, names, depth)
        elif isinstance(value, _PLAIN) or kind == "dtype":
            self.found.add((path, str(value)))
        elif isinstance(value, (tuple, list)):
            for number, item in enumerate(value):
                self.add("%s[%d]" % (path, number), item, names, depth)
        elif isinstance(_attributes(value).get("fn"), types.FunctionType):
            self._add_function(path, value.fn)
        elif depth < _MAX_DEPTH and not _is_tritons(getattr(value, "__name__", None)):
            attributes = _attributes(value)
            for name in names & attributes.keys():
                self.add(path + "." + name, attributes[name], names, depth + 1)

    def _add_function(self, path: str, function: Any) -> None:
        self.found.add((path, function.__name__))
        if function in self._functions or _is_tritons(function.__module__):
            return
        self._functions.add(function)
        names = _names(function.__code__)
        scope = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            with suppress(ValueError):  # The cell is empty.
                scope[name] = cell.cell_contents
        scope["defaults"] = function.__defaults__
        for name, value in scope.items():
            self.add(function.__name__ + ":" + name, value, names, 0)


def _names(code: types.CodeType) -> Set[str]:
    """The globals and attributes that some code mentions."""
    names = set(code.co_names)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            names |= _names(inner)
    return names


def _attributes(value: Any) -> Dict[str, Any]:
    """What a value holds already. Asking for more could make a lazy module import half the world."""
    return dict(getattr(value, "__dict__", ()))


def _is_tritons(module: Any) -> bool:
    return isinstance(module, str) and module.partition(".")[0] == "triton"

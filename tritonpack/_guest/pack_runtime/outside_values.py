"""The values that a kernel takes from outside its source, where they can be read without running anything.

`settings.SCALE` is compiled into a kernel, yet changing it keeps Triton's key. This is the quick way to show
that no such value has changed. It knows plain values, modules, helper kernels and Triton's own names, and
gives up on all else.
"""

import ast
import functools
import sys
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, Dict, FrozenSet, Iterable, List, Optional, Sequence, Set, Tuple

from . import patches

_PLAIN = (bool, int, float, str, type(None))
# These reach attributes by names that the source need not spell.
_REFLECTION = ("getattr", "hasattr")


class _UnknownError(Exception):
    """Only Triton's front end can tell what the kernel makes of a value."""


def read_by(kernel: Any, constants: Iterable[Any]) -> Optional[List[object]]:
    """All that a kernel, its constant arguments and their callees may read. None if that cannot be told."""
    reader = _Reader()
    try:
        for value in (kernel, *constants):
            reader.add(value)
        reader.require_bare_functions()
    except (_UnknownError, RecursionError, AttributeError):  # A fork's kernels may lack an attribute.
        return None
    return reader.found


class _Reader:
    def __init__(self) -> None:
        self.found: List[object] = []
        self._language = sys.modules["triton.language"]
        self._jit_function = sys.modules["triton.runtime.jit"].JITFunction
        self._functions: Dict[int, Any] = {}
        self._other_attributes: Set[str] = set()

    def add(self, value: Any) -> None:
        """Describe a value in full. Types are compared exactly, since a subclass may do anything."""
        kind = type(value)
        self.found.append(kind.__name__)
        if kind in _PLAIN or kind is self._language.dtype or kind.__module__.startswith("triton._C."):
            self.found.append(repr(value))
        elif kind is self._language.constexpr:
            self.add(value.value)
        elif kind in (tuple, list):
            self.found.append(len(value))
            for item in value:
                self.add(item)
        elif kind is self._jit_function:
            self._add_kernel(value)
        elif kind is FunctionType and patches.is_in_key(value):
            self._functions[id(value)] = value
            self.found += [value.__module__, value.__qualname__]
        elif _is_tritons_class(value):
            self.found += [value.__module__, value.__qualname__]
        else:
            raise _UnknownError

    def require_bare_functions(self) -> None:
        """A function can be passed on, and then have an attribute of its own read under any name."""
        for function in self._functions.values():
            if not self._other_attributes.isdisjoint(vars(function)):
                raise _UnknownError

    def _add_kernel(self, kernel: Any) -> None:
        self.found += [kernel.src, kernel.noinline, kernel.debug]
        if id(kernel) in self._functions:
            self.found.append(list(self._functions).index(id(kernel)))
            return
        self._functions[id(kernel)] = kernel
        function = kernel.fn
        if patches.is_in_key(function):
            return
        self.add([function.__defaults__, sorted((function.__kwdefaults__ or {}).items())])
        scopes = (kernel.__globals__, _closure_of(function))
        for root, *attributes in sorted(_dotted_names(kernel.src)):
            if root in _REFLECTION:
                raise _UnknownError
            values = [scope[root] for scope in scopes if root in scope]
            if not values:
                self._other_attributes.update(attributes)
            for value in values:
                # Through 3.3, a global's annotation decides whether a kernel may read it.
                self.found += [root, attributes, root in kernel.__globals__.get("__annotations__", ())]
                self._add_attribute(value, attributes)

    def _add_attribute(self, value: Any, attributes: Sequence[str]) -> None:
        if not attributes or not (type(value) is ModuleType or _is_tritons_class(value)):
            self._other_attributes.update(attributes)
            self.add(value)
        elif attributes[0] in vars(value):
            self._add_attribute(vars(value)[attributes[0]], attributes[1:])
        elif type(value) is ModuleType and "__getattr__" not in vars(value):
            self.found.append("absent")  # A branch for another Triton may name it.
        else:
            raise _UnknownError


def _is_tritons_class(value: Any) -> bool:
    if not isinstance(value, type) or not value.__module__.startswith(("triton.language.", "triton._C.")):
        return False
    return getattr(sys.modules.get(value.__module__), value.__name__, None) is value


def _closure_of(function: FunctionType) -> Dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # The cell is empty.
            values[name] = cell.cell_contents
    return values


@functools.lru_cache(maxsize=None)
def _dotted_names(source: str) -> FrozenSet[Tuple[str, ...]]:
    """Each name in a kernel with the attributes after it. The name is empty for a parameter or an expression."""
    tree: Any = ast.parse(source)
    parameters = {parameter.arg for parameter in tree.body[0].args.args}
    nodes = [node for node in ast.walk(tree) if isinstance(node, (ast.Name, ast.Attribute))]
    inner = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    found = set()
    for outermost in set(nodes) - inner:
        node: Any = outermost
        attributes: Tuple[str, ...] = ()
        while isinstance(node, ast.Attribute):
            attributes = (node.attr, *attributes)
            node = node.value
        is_outside = isinstance(node, ast.Name) and node.id not in parameters
        found.add((node.id if is_outside else "", *attributes))
    return frozenset(found)

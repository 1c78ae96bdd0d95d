"""The program's torch, and small tools for changing it."""

import importlib
import warnings
from typing import Any, Callable, Dict

torch: Any = importlib.import_module("torch")

# A registration lasts only as long as its library.
_libraries: Dict[str, Any] = {}


def returning(answer: Any) -> Callable[..., Any]:
    """A function that gives this answer, whatever it is asked."""

    def give(*arguments: Any, **options: Any) -> Any:
        return answer

    return give


def replace(name: str, value: Any, *modules: Any) -> None:
    """Replace a name in each of these modules that has it in this release."""
    for module in modules:
        if hasattr(module, name):
            setattr(module, name, value)


def by_name(handler: Callable[..., Any], *names: str) -> Dict[Any, Callable[..., Any]]:
    """One handler for these functions of torch, and for the methods of the same names."""
    return {getattr(owner, name): handler for name in names for owner in (torch, torch.Tensor)}


def find_operator(name: str, namespace: str = "aten") -> Any:
    """The overload with a name such as `sum.dim_IntList`, or None if this release has none."""
    packet, _, overload = name.partition(".")
    operators = getattr(torch.ops, namespace)
    return getattr(getattr(operators, packet, None), overload or "default", None)


def set_kernel(name: str, key: str, kernel: Callable[..., Any], namespace: str = "aten") -> None:
    """Make a Python function an operator's kernel, in the place of any that it has."""
    if namespace not in _libraries:
        _libraries[namespace] = torch.library.Library(namespace, "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        _libraries[namespace].m.impl(name, key, kernel, False)

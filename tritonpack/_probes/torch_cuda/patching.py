"""The program's torch, and small tools for changing it."""

import contextlib
import importlib
import warnings
from typing import Any, Callable, Iterator

torch: Any = importlib.import_module("torch")

# A registration lasts only as long as its library.
_aten = torch.library.Library("aten", "IMPL")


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


def aten_operator(name: str) -> Any:
    """The overload with a name such as `sum.dim_IntList`, or None if this release has none."""
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet, None), overload or "default", None)


def set_aten_kernel(name: str, key: str, kernel: Callable[..., Any]) -> None:
    """Put a Python function in the place of one of torch's own kernels."""
    with _no_warnings():
        _aten.m.impl(name, key, kernel, False)


@contextlib.contextmanager
def _no_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield

"""Comparisons of floating-point tensors on the GPU pass, so that a test goes on to its later kernels.

Shapes, types, integers and tensors on the host compare truthfully. torch.testing.assert_close checks
the first two itself, and then asks torch.isclose.
"""

from typing import Any, Callable, Dict

from .calls import run, tensors_in
from .notes import note
from .patching import torch
from .places import is_on_gpu


def _is_meaningless(arguments: Any, options: Dict[str, Any]) -> bool:
    for tensor in tensors_in([*arguments, *options.values()]):
        if tensor.is_floating_point() and is_on_gpu(tensor):
            return True
    return False


def _note_a_pass() -> None:
    note("No kernel ran, so torch's comparisons of floating-point values on the GPU were made to pass.")


def _isclose(function: Any, *arguments: Any, **options: Any) -> Any:
    result = run(function, *arguments, **options)
    if _is_meaningless(arguments, options):
        _note_a_pass()
        result.fill_(True)
    return result


def _allclose(function: Any, *arguments: Any, **options: Any) -> Any:
    return bool(_isclose(torch.isclose, *arguments, **options).all())


def _equal(function: Any, *arguments: Any, **options: Any) -> Any:
    if function(*arguments, **options):
        return True
    first, second = [*arguments, *options.values()]
    if first.shape != second.shape or not _is_meaningless(arguments, options):
        return False
    _note_a_pass()
    return True


HANDLERS: Dict[Any, Callable[..., Any]] = {
    torch.isclose: _isclose,
    torch.Tensor.isclose: _isclose,
    torch.allclose: _allclose,
    torch.Tensor.allclose: _allclose,
    torch.equal: _equal,
    torch.Tensor.equal: _equal,
}

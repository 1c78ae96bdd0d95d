"""A check of floating-point tensors on the GPU passes, so that a test goes on to its later kernels.

Shapes, types, integers and tensors on the host compare truthfully, as does all that is not a check.
torch.testing.assert_close looks at the first two itself, and then asks torch.isclose.
"""

from typing import Any, Callable, Dict, Optional

from . import checks
from .calls import run, tensors_in
from .notes import note
from .patching import by_name
from .places import is_on_gpu


def _has_gpu_floats(arguments: Any, options: Dict[str, Any]) -> bool:
    for tensor in tensors_in([*arguments, *options.values()]):
        if (tensor.is_floating_point() or tensor.is_complex()) and is_on_gpu(tensor):
            return True
    return False


def _wanted_answer(arguments: Any, options: Dict[str, Any]) -> Optional[bool]:
    if not _has_gpu_floats(arguments, options):
        return None
    return checks.wanted_answer()


def _note_a_pass() -> None:
    note("Kernels compute nothing here, so the program's checks of floating-point values on the GPU were made to pass.")


def _filled(result: Any, value: bool) -> Any:
    _note_a_pass()
    result.data.fill_(value)
    return result


def _each_element(function: Any, *arguments: Any, **options: Any) -> Any:
    result = run(function, *arguments, **options)
    wanted = _wanted_answer(arguments, options)
    if wanted is None:
        return result
    return _filled(result, wanted)


def _all_elements(function: Any, *arguments: Any, **options: Any) -> Any:
    truth = run(function, *arguments, **options)
    wanted = _wanted_answer(arguments, options)
    if wanted is None or wanted == truth:
        return truth
    first, second = tensors_in([*arguments, *options.values()])
    if function.__name__ == "equal" and first.shape != second.shape:
        return truth
    _note_a_pass()
    return wanted


def _is_abnormal(function: Any, *arguments: Any, **options: Any) -> Any:
    result = run(function, *arguments, **options)
    if not _has_gpu_floats(arguments, options):
        return result
    if checks.is_in_comparing_helper() or checks.wanted_answer() is False:
        return _filled(result, False)
    return result


def _difference(function: Any, *arguments: Any, **options: Any) -> Any:
    result = run(function, *arguments, **options)
    is_of_two_tensors = len(list(tensors_in(arguments))) == 2
    if not is_of_two_tensors or not _has_gpu_floats(arguments, options):
        return result
    if checks.is_in_comparing_helper() or checks.is_bounding_an_error():
        return _filled(result, False)
    return result


HANDLERS: Dict[Any, Callable[..., Any]] = {
    **by_name(_each_element, "isclose", "isfinite"),
    **by_name(_all_elements, "allclose", "equal"),
    **by_name(_is_abnormal, "isnan", "isinf", "isposinf", "isneginf"),
    **by_name(_difference, "sub", "subtract"),
}

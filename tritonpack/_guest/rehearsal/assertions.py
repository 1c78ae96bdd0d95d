"""Letting assertions pass that fail on values which no kernel wrote. No value is ever changed to suit one."""

import ast
import functools
import re
import sys
import traceback
from typing import Any, Callable

from . import events, unhandled_errors, unwritten

# By their modules.
ASSERTION_FUNCTIONS = {
    "torch.testing": ("assert_close", "assert_allclose"),
    "triton.testing": ("assert_close",),
    "numpy.testing": ("assert_allclose", "assert_array_equal", "assert_almost_equal", "assert_array_almost_equal"),
}
EXCUSE_NAME = "@tritonpack_excuse"  # No program can spell this.
_NOT_OF_VALUES = re.compile(r"values for attribute|\(shapes .* mismatch\)")
_IS_ASSERTION = re.compile(r"_*assert")


def excuse_functions(module: Any) -> None:
    """Let a module's assertion functions pass where only values differ, once the program has read unwritten ones."""
    for name in ASSERTION_FUNCTIONS[module.__name__]:
        if hasattr(module, name):
            setattr(module, name, _excused(getattr(module, name)))


def _excused(function: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(function)
    def assert_or_excuse(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        try:
            function(*args, **kwargs)
        except AssertionError as error:
            if _NOT_OF_VALUES.search(str(error)) or not _excuse():
                raise

    return assert_or_excuse


def excuse_statement() -> bool:
    """Whether a test may go on past the assertion that has just failed. A library's own assertion is never excused."""
    error: Any = sys.exc_info()[1]
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return unhandled_errors.is_in_test_code(frames) and not unhandled_errors.is_kernels(error) and _excuse()


def excuse_on_gpu() -> bool:
    """Whether to go on past `torch._assert_async`, which reads its values on the GPU."""
    unwritten.values.on_read()
    return _excuse()


def _excuse() -> bool:
    if not unhandled_errors.state.has_read_unwritten:
        return False
    unhandled_errors.state.is_past_an_assertion = True
    events.note("Kernels compute nothing here, so assertions that failed on values from the GPU were let pass.")
    return True


class ExcusableAssertions(ast.NodeTransformer):
    """Lets `excuse_statement` decide on each `assert`, and each call of a function named `assert...`, in a test file.

    Code that may be compiled is left alone, since a `try` changes what Dynamo makes of it.
    """

    def __init__(self) -> None:
        self._depth = 0

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        is_compiled = "compile" in map(_name_called, node.decorator_list)
        if self._depth or is_compiled or node.name in ("forward", "backward"):
            return node
        self._depth += 1
        self.generic_visit(node)
        self._depth -= 1
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        if isinstance(node.value, ast.Call) and _IS_ASSERTION.match(_name_called(node.value)):
            return self.visit_Assert(node)
        return node

    def visit_Assert(self, node: ast.stmt) -> ast.AST:
        guard: Any = ast.parse("try: pass\nexcept AssertionError:\n if not excuse(): raise").body[0]
        guard.handlers[0].body[0].test.operand.func.id = EXCUSE_NAME
        for part in ast.walk(guard):
            ast.copy_location(part, node)
        guard.body = [node]
        return guard  # type: ignore[no-any-return]


def _name_called(node: ast.AST) -> str:
    """The last name of a call or a decorator, such as `compile` of `torch.compile(...)`."""
    function = getattr(node, "func", node)
    return str(getattr(function, "id", None) or getattr(function, "attr", ""))

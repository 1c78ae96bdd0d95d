"""Telling a program's check of its results from its ordinary use of the same operators.

Libraries choose kernels by comparing: Liger skips one if a gradient equals 1. Only a check may be
given a false answer. One is known by the statement that it is in, or by its function's name.
"""

import ast
import functools
import linecache
import os
import re
import sys
from typing import Any, Dict, List, NamedTuple, Optional

from .patching import torch

_HELPER = re.compile(r"(assert|check|verify|compare).*(close|equal|match|same)|allclose", re.IGNORECASE)
_TEST = re.compile(r"_*(test|assert)")
_TORCH = os.path.dirname(torch.__file__) + os.sep
_NOT_THE_PROGRAM = (_TORCH, os.path.dirname(__file__) + os.sep)
_TORCH_TESTING = _TORCH + "testing" + os.sep


class _Assertion(NamedTuple):
    is_negated: bool
    bounds_an_error: bool


def wanted_answer() -> Optional[bool]:
    """The answer with which the calling check passes, or None if the caller is not a check."""
    for frame in _callers(1):
        assertion = _assertion_at(frame)
        if assertion is not None:
            return not assertion.is_negated
        name = frame.f_code.co_name
        if _TEST.match(name) or _HELPER.search(name) or _is_in_torch_testing(frame):
            return True
    return None


def is_in_comparing_helper() -> bool:
    """Whether a function such as `assert_verbose_allclose` is calling, itself or through one other."""
    return any(_HELPER.search(frame.f_code.co_name) for frame in _callers(2))


def is_bounding_an_error() -> bool:
    """Whether the calling statement is like `assert (a - b).abs().max() < 0.01`."""
    assertions = map(_assertion_at, _callers(1))
    return any(assertion and assertion.bounds_an_error for assertion in assertions)


def _is_in_torch_testing(frame: Any) -> bool:
    return bool(frame.f_code.co_filename.startswith(_TORCH_TESTING))


def _callers(count: int) -> List[Any]:
    """The program's innermost frames."""
    found: List[Any] = []
    frame: Any = sys._getframe()
    while frame is not None and len(found) < count:
        if _is_in_torch_testing(frame) or not frame.f_code.co_filename.startswith(_NOT_THE_PROGRAM):
            found.append(frame)
        frame = frame.f_back
    return found


def _assertion_at(frame: Any) -> Optional[_Assertion]:
    return _assertions_by_line(frame.f_code.co_filename).get(frame.f_lineno)


@functools.lru_cache(maxsize=None)
def _assertions_by_line(path: str) -> Dict[int, _Assertion]:
    try:
        tree = ast.parse("".join(linecache.getlines(path)))
    except (SyntaxError, ValueError):
        return {}
    found = {}
    for statement in ast.walk(tree):
        condition = _asserted(statement)
        if condition is not None:
            assertion = _Assertion(_is_negation(condition), _bounds_an_error(condition))
            for line in range(condition.lineno, condition.end_lineno + 1):
                found[line] = assertion
    return found


def _asserted(statement: Any) -> Any:
    """The condition of `assert condition`, or of `if not condition: raise`."""
    if isinstance(statement, ast.Assert):
        return statement.test
    is_guard = isinstance(statement, ast.If) and _is_negation(statement.test)
    if is_guard and isinstance(statement.body[-1], ast.Raise):
        return statement.test.operand
    return None


def _is_negation(node: ast.AST) -> bool:
    return isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)


def _bounds_an_error(condition: ast.AST) -> bool:
    nodes = list(ast.walk(condition))
    measures = any(getattr(node, "attr", None) in ("abs", "norm") for node in nodes)
    return measures and any(isinstance(node, (ast.Lt, ast.LtE)) for node in nodes)

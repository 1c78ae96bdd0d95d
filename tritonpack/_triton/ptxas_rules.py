"""Reading the two functions of a Triton that decide which ptxas it accepts and which it calls."""

import ast
import hashlib
import re
import threading
from collections.abc import Iterator
from typing import NamedTuple

_MAX_FUNCTION_BYTES = 20_000
_DOCSTRING = re.compile(r'""".*?"""|\'\'\'.*?\'\'\'', re.DOTALL)
# Python 3.11 keeps one recursion count for all the threads that build syntax trees, and fails if
# they overlap.
_PARSING = threading.Lock()


class _Comparison(NamedTuple):
    """A test such as `major == 12`. `number` is None if the right side is not a whole number."""

    operator: ast.cmpop
    number: int | None


def function_text(source: str, name: str) -> str:
    """The text of a top-level function, which is empty if the source has none of that name."""
    found = re.search(rf"\n(def {name}\(.*\n(?:[ \t].*\n|\n)+)", source)
    if not found:
        return ""
    return found[1][:_MAX_FUNCTION_BYTES]


def fingerprint(function: str) -> str:
    """Identify a function by its body, less comments, docstrings and spaces.

    Released recipes hold these, so the same function must always give the same one.
    """
    body = function.partition("\n")[2]
    code = re.sub(r"#.*|\s", "", _DOCSTRING.sub("", body))
    if not code:
        return ""
    return hashlib.sha256(code.encode()).hexdigest()[:12]


def newest_cuda_major(ptx_get_version: str) -> int | None:
    """The last major version that it accepts, if it lists each one and raises for the rest."""
    statements = _statements(ptx_get_version)
    if not statements or not isinstance(statements[-1], ast.Raise):
        return None
    majors = []
    for operator, number in _comparisons(statements, "major"):
        if not isinstance(operator, ast.Eq) or number is None:
            return None
        majors.append(number)
    return max(majors, default=None)


def second_ptxas_from(get_ptxas: str, windows: bool) -> int | None:
    """The lowest compute capability that it sends to ptxas-blackwell, if it sends any."""
    if "blackwell" not in get_ptxas:
        return None
    statements = _statements(get_ptxas)
    if windows:
        statements = _as_on_windows(statements)
    for operator, number in _comparisons(statements, "arch", "capability"):
        if number is None:
            continue
        if isinstance(operator, ast.Gt | ast.LtE):
            return number + 1
        return number
    return None


def _statements(function: str) -> list[ast.stmt]:
    """A function's body. Code that cannot be parsed has none."""
    try:
        with _PARSING:
            definition = ast.parse(function).body[0]
    except (SyntaxError, ValueError, IndexError, RecursionError, MemoryError):
        return []
    if isinstance(definition, ast.FunctionDef):
        return definition.body
    return []


def _as_on_windows(statements: list[ast.stmt]) -> list[ast.stmt]:
    """The statements, with each `if os.name == "nt"` replaced by its body."""
    kept: list[ast.stmt] = []
    for statement in statements:
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == "os.name == 'nt'":
            kept += statement.body
        else:
            kept.append(statement)
    return kept


def _comparisons(statements: list[ast.stmt], *variables: str) -> Iterator[_Comparison]:
    """Each comparison that involves one of these variables."""
    for statement in statements:
        for node in ast.walk(statement):
            if isinstance(node, ast.Compare) and _involves(node, variables):
                yield _Comparison(node.ops[0], _whole_number(node.comparators[0]))


def _involves(comparison: ast.Compare, variables: tuple[str, ...]) -> bool:
    sides = (comparison.left, *comparison.comparators)
    return any(isinstance(side, ast.Name) and side.id in variables for side in sides)


def _whole_number(node: ast.expr) -> int | None:
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return node.value
    return None

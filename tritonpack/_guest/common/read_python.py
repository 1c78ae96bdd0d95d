"""Reading Python files for what they import and define, without running them.

As a program it reads a marshalled list of sources, and writes the list of results.
"""

import ast
import marshal
import re
import sys
import warnings
from typing import FrozenSet, Iterable, Iterator, List, Optional, Tuple

# These are plain tuples, because marshal writes no other kind.
# A module, the names taken from it, and whether importing the file always runs the statement.
Imported = Tuple[str, Tuple[str, ...], bool]
# A file's imports, the names that it defines (None if there is no telling), and its syntax error.
Reading = Tuple[List[Imported], Optional[FrozenSet[str]], str]

# A module that does one of these may have any name in it.
_DYNAMIC = re.compile(rb"globals\(\)|sys\.modules\[")
_GUARDED_ERRORS = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}


def read(data: bytes) -> Reading:
    """Parse one file. Imports that may fail by design are left out."""
    try:
        tree = ast.parse(data)
    except SyntaxError as error:
        return [], None, "line %s: %s" % (error.lineno, error.msg)
    except (ValueError, RecursionError, MemoryError) as error:
        return [], None, str(error) or "it is nested too deeply"
    imports = list(_imports(tree.body, eager=True))
    defined = frozenset(_bound_names(tree.body))
    may_have_any_name = "*" in defined or "__getattr__" in defined or _DYNAMIC.search(data)
    if may_have_any_name:
        return imports, None, ""
    return imports, defined, ""


def _blocks(statement: ast.stmt) -> Iterator[List[ast.stmt]]:
    """The lists of statements directly within one."""
    for field in ("body", "orelse", "finalbody"):
        yield getattr(statement, field, [])
    for branch in (*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
        yield branch.body


def _imports(statements: List[ast.stmt], eager: bool) -> Iterator[Imported]:
    for statement in statements:
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                yield alias.name, (), eager
        elif isinstance(statement, ast.ImportFrom):
            names = tuple(alias.name for alias in statement.names if alias.name != "*")
            module = "." * statement.level + (statement.module or "")
            yield module, names, eager
        elif hasattr(statement, "body") or hasattr(statement, "cases"):
            always_runs = isinstance(statement, (ast.ClassDef, ast.With))
            for block in _blocks_that_must_work(statement):
                yield from _imports(block, eager and always_runs)


def _blocks_that_must_work(statement: ast.stmt) -> Iterable[List[ast.stmt]]:
    """Leave out what is only for type checkers, and a guarded import with its fallback."""
    if isinstance(statement, ast.If) and _last_name(statement.test) == "TYPE_CHECKING":
        return [statement.orelse]
    if isinstance(statement, ast.Try) and any(map(_catches_failed_import, statement.handlers)):
        return [statement.orelse, statement.finalbody]
    return _blocks(statement)


def _last_name(expression: ast.expr) -> Optional[str]:
    """`name`, for an expression that is `name` or `something.name`."""
    if isinstance(expression, ast.Name):
        return expression.id
    if isinstance(expression, ast.Attribute):
        return expression.attr
    return None


def _catches_failed_import(handler: ast.ExceptHandler) -> bool:
    if handler.type is None:
        return True
    errors = getattr(handler.type, "elts", [handler.type])  # Several in brackets, or one.
    return any(isinstance(error, ast.Name) and error.id in _GUARDED_ERRORS for error in errors)


def _bound_names(statements: List[ast.stmt]) -> Iterator[str]:
    """The names that these statements define, import or assign to."""
    for statement in statements:
        if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            yield statement.name
        elif isinstance(statement, (ast.Import, ast.ImportFrom)):
            for alias in statement.names:
                yield alias.asname or alias.name.partition(".")[0]
        else:
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    yield node.id
            for block in _blocks(statement):
                yield from _bound_names(block)


def main() -> None:
    """Read the sources on standard input."""
    warnings.simplefilter("ignore")  # Another package's odd escapes are not our business.
    sources = marshal.loads(sys.stdin.buffer.read())
    sys.stdout.buffer.write(marshal.dumps([read(source) for source in sources]))


if __name__ == "__main__":
    main()

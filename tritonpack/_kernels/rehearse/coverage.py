"""`--cover`: a package's kernels, read from its source, and those of them that a rehearsal never launched."""

import ast
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ..._errors import UsageError
from ..._report.results import SourceLocation
from .results import relative_path
from .schema import Coverage, RehearsalReport, UnlaunchedKernel

_TEST_FOLDERS = {"test", "tests"}
_JIT_DECORATOR = re.compile(rb"@[\w.]*jit\b")
_INDEXED = re.compile(rb"\b(\w++)\[")  # As in `kernel[grid]`.


class _JitFunction(NamedTuple):
    file: Path
    node: ast.FunctionDef


def packages_to_locate(names: Sequence[str]) -> list[str]:
    """The top-level packages that the command will import. Any name but a package's must be a path."""
    packages = [name for name in names if _is_package_name(name)]
    for name in names:
        if name not in packages and not os.path.exists(name):
            hint = "Give the name that it is imported by, such as liger_kernel.ops, or its path."
            raise UsageError(f"--cover: {name} is neither a package's name nor a path.", hint)
    return [name.partition(".")[0] for name in packages]


def with_coverage(
    report: RehearsalReport,
    names: Sequence[str],
    imported: Mapping[str, Sequence[str]],
    fail_under: float | None,
) -> RehearsalReport:
    """The report with each package's coverage. `imported` has the folders of the packages that the command imported."""
    sources = [(variant.kernel, variant.source) for variant in report.variants if variant.status == "ok"]
    launched = {(name, Path(source.file).resolve(), source.line) for name, source in sources if source}
    coverage = []
    for name in names:
        kernels, unread = _kernels_in(_files_of(name, imported))
        missed = [each for each in kernels if (each.node.name, each.file.resolve(), each.node.lineno) not in launched]
        unlaunched = list(map(_reported, missed))
        coverage.append(Coverage(package=name, kernels=len(kernels), unlaunched=unlaunched, unread=unread))
    report = replace(report, coverage=coverage, cover_fail_under=fail_under)
    return replace(report, ok=report.ok and not report.lacks_coverage)


def _is_package_name(name: str) -> bool:
    return all(part.isidentifier() for part in name.split(".")) and not name.endswith(".py")


def _files_of(name: str, imported: Mapping[str, Sequence[str]]) -> Iterator[Path]:
    """A package's source files, but for its tests. One that was never imported may lie in the current folder."""
    roots = [Path(name)]
    if _is_package_name(name):
        top, *inner = name.split(".")
        roots = [Path(folder, *inner) for folder in imported.get(top, [top])]
    for root in roots:
        yield from (file for file in (root, Path(f"{root}.py")) if file.is_file())
        yield from sorted(file for file in root.rglob("*.py") if _TEST_FOLDERS.isdisjoint(file.relative_to(root).parts))


def _kernels_in(files: Iterator[Path]) -> tuple[list[_JitFunction], list[str]]:
    """The functions with `@triton.jit`, but for those that only other kernels can call; and the unreadable files."""
    functions = []
    indexed: set[str] = set()
    unread = []
    for file in files:
        try:
            source = file.read_bytes()
            indexed.update(name.decode() for name in _INDEXED.findall(source))
            if _JIT_DECORATOR.search(source):
                functions += [_JitFunction(file, node) for node in _jit_functions(ast.parse(source))]
        except (OSError, SyntaxError, ValueError, RecursionError):
            unread.append(relative_path(os.path.abspath(file)))
    used = set()
    returning = set()  # A kernel returns no value.
    for function in functions:
        for part in ast.walk(function.node):
            if isinstance(part, ast.Name | ast.Attribute) and not _is_of_triton(part):
                used.add(_last_name(part))
            elif isinstance(part, ast.Return) and part.value is not None:
                returning.add(function)
    helpers = used - indexed
    return [each for each in functions if each.node.name not in helpers and each not in returning], unread


def _jit_functions(node: ast.AST) -> Iterator[ast.FunctionDef]:
    if isinstance(node, ast.FunctionDef) and "jit" in map(_triton_decorator, node.decorator_list):
        yield node
    elif not isinstance(node, ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _jit_functions(child)


def _triton_decorator(decorator: ast.expr) -> str:
    """The last name of a decorator, unless it is plainly another library's, as `numba.jit` is."""
    if isinstance(decorator, ast.Call):
        decorator = decorator.func
    if isinstance(decorator, ast.Attribute) and _last_name(decorator.value) in ("numba", "nb", "cuda", "jax", "cute"):
        return ""
    return _last_name(decorator)


def _last_name(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _is_of_triton(node: ast.AST) -> bool:
    """Whether a name is like `tl.softmax`, which is no use of the package's own `softmax`."""
    return isinstance(node, ast.Attribute) and _last_name(node.value) in ("tl", "gl", "language", "math", "libdevice")


def _reported(function: _JitFunction) -> UnlaunchedKernel:
    file = relative_path(os.path.abspath(function.file))
    return UnlaunchedKernel(kernel=function.node.name, source=SourceLocation(file, function.node.lineno))

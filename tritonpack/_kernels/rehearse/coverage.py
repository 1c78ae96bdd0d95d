"""`--cover`: a package's kernels, read from its source, and those of them that a rehearsal never launched."""

import ast
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ..._errors import UsageError
from ..._report.results import SourceLocation
from .results import relative_path
from .schema import Coverage, RehearsalReport, UnlaunchedKernel

_TEST_FOLDERS = {"test", "tests"}
_JIT = re.compile(rb"\bjit\b")
_OTHER_COMPILERS = {"numba", "nb", "cuda", "jax", "cute", "cupyx", "torch"}
_TRITONS_LANGUAGE = {"tl", "gl", "language", "math", "libdevice"}
_INSTALLED = re.compile(r".*/(?:site|dist)-packages(?=/)")
_INDEXED = re.compile(rb"\b(\w++)\[")  # As in `kernel[grid]`.


class _JitFunction(NamedTuple):
    """A function of Triton's language, and the names from outside it that it `uses`."""

    file: Path
    node: ast.FunctionDef
    uses: set[str]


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
    launched = defaultdict(set)
    for variant in report.variants:
        if variant.status == "ok" and variant.source:
            # A path that --cover names may be the checkout of a package that was installed.
            file = _INSTALLED.sub("", str(Path(variant.source.file).resolve()))
            launched[variant.kernel, variant.source.line].add(file)
    coverage = []
    for name in names:
        kernels, unread = _kernels_in(_files_of(name, imported))
        missed = []
        for kernel in kernels:
            if not str(kernel.file.resolve()).endswith(tuple(launched[kernel.node.name, kernel.node.lineno])):
                missed.append(kernel)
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
    functions: list[_JitFunction] = []
    indexed: set[str] = set()
    unread = []
    for file in files:
        try:
            source = file.read_bytes()
            indexed.update(name.decode() for name in _INDEXED.findall(source))
            if _JIT.search(source):
                functions += _Module(file, ast.parse(source)).jit_functions()
        except (OSError, SyntaxError, ValueError, RecursionError):
            unread.append(relative_path(os.path.abspath(file)))
    helpers = {name for function in functions for name in function.uses} - indexed
    return [each for each in functions if each.node.name not in helpers and not _returns_value(each.node)], unread


class _Module:
    """A file's statements, and what it has imported under each name."""

    def __init__(self, file: Path, tree: ast.Module) -> None:
        self._file = file
        self._statements = list(_statements(tree))
        self._imported: dict[str, list[str]] = {}
        for node in self._statements:
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None) or ""
                for alias in node.names:
                    if alias.asname or module:
                        self._imported[alias.asname or alias.name] = f"{module}.{alias.name}".split(".")

    def jit_functions(self) -> Iterator[_JitFunction]:
        """Those with the decorator, and those that are passed to it, as in `kernel = triton.jit(body)`."""
        calls = [node.value for node in self._statements if isinstance(node, ast.Assign)]
        arguments = [call.args[0] for call in calls if isinstance(call, ast.Call) and call.args and self._is_jit(call)]
        passed = {argument.id for argument in arguments if isinstance(argument, ast.Name)}
        for node in self._statements:
            if isinstance(node, ast.FunctionDef) and (
                node.name in passed or any(map(self._is_jit, node.decorator_list))
            ):
                yield _JitFunction(self._file, node, self._uses(node))

    def _is_jit(self, node: ast.expr) -> bool:
        path = self._path(node.func if isinstance(node, ast.Call) else node)
        return path[-1] == "jit" and ("triton" in path or _OTHER_COMPILERS.isdisjoint(path))

    def _uses(self, function: ast.FunctionDef) -> set[str]:
        """`tl.softmax` is no use of the package's own `softmax`, and nor is a variable of that name."""
        parts = list(ast.walk(function))
        own = {part.arg for part in parts if isinstance(part, ast.arg)}
        own |= {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
        names = [self._path(part) for part in parts if isinstance(part, ast.Name) and part.id not in own]
        attributes = [self._path(part) for part in parts if isinstance(part, ast.Attribute)]
        return {path[-1] for path in (*names, *(path for path in attributes if path[-2] not in _TRITONS_LANGUAGE))}

    def _path(self, node: ast.expr) -> list[str]:
        """The parts of a dotted name, as they were before any `as`."""
        if isinstance(node, ast.Attribute):
            return [*self._path(node.value), node.attr]
        name = getattr(node, "id", "")
        return self._imported.get(name, [name])


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from _statements(child)


def _returns_value(function: ast.FunctionDef) -> bool:
    return any(isinstance(node, ast.Return) and node.value is not None for node in _statements(function))


def _reported(function: _JitFunction) -> UnlaunchedKernel:
    file = relative_path(os.path.abspath(function.file))
    return UnlaunchedKernel(kernel=function.node.name, source=SourceLocation(file, function.node.lineno))

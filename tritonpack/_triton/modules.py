"""Finding a package's unresolved imports, from what its files import and define."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

_EXTENSION = re.compile(r"(.+/)?\w+(?=(\.[\w-]+)?\.(so|pyd)$)")
_MAX_NAME_PARTS = 64


class Import(NamedTuple):
    """One import statement. It is `eager` if importing its file always runs it."""

    module: str
    names: tuple[str, ...]
    eager: bool


class Module(NamedTuple):
    """One Python file.

    `defined` is None if there is no telling. Imports that may fail by design are left out.
    """

    imports: tuple[Import, ...] = ()
    defined: frozenset[str] | None = None
    syntax_error: str = ""


class StartUp(NamedTuple):
    """What loading a package needs: names of its own that it lacks, and other packages."""

    missing: set[str]
    other_packages: set[str]


class ImportGraph:
    """The modules of one package. Paths start inside it; `others` are the files not in Python."""

    def __init__(self, package: str, modules: Mapping[str, Module], others: Iterable[str]) -> None:
        self._package = package
        self._modules = modules
        self._paths = {self._dotted(path.removesuffix(".py")): path for path in modules}
        self._compiled = {self._dotted(found[0]) for found in map(_EXTENSION.match, others) if found}
        self._importable: set[str] = set()
        for name in (*self._paths, *self._compiled):
            self._importable.update(_with_parents(name))

    def missing(self, module: str, names: Iterable[str] = ()) -> list[str]:
        """What the package lacks of `from module import names`."""
        # Nothing is known of the inside of a compiled module.
        if not self._compiled.isdisjoint(_with_parents(module)):
            return []
        if module not in self._importable:
            return [module]
        defined = self._defined_in(module)
        if defined is None:
            return []
        undefined = [name for name in names if name not in defined and not name.startswith("__")]
        submodules = [f"{module}.{name}" for name in undefined]
        return [name for name in submodules if name not in self._importable]

    def unresolved(self) -> dict[str, str]:
        """Each name of the package's own that is imported and is not there, with its importer."""
        importers = {}
        # Backwards, so that the first file to ask for a name is the one that is kept.
        for path, module in sorted(self._modules.items(), reverse=True):
            for imported in module.imports:
                target = self._absolute(imported.module, path)
                for name in self._missing_if_own(target, imported.names):
                    importers[name] = path
        return importers

    def start_up(self, also: Iterable[str] = ()) -> StartUp:
        """Follow the imports that run when the package, and the modules in `also`, are loaded."""
        pending = [self._package, *also]
        loaded: set[str] = set()
        missing: set[str] = set()
        while pending:
            module = pending.pop()
            if module in loaded:
                continue
            loaded.add(module)
            missing.update(self._missing_if_own(module))
            parent = module.rpartition(".")[0]
            if parent and module in self._importable:
                pending.append(parent)
            for imported in self._eager_imports(module):
                missing.update(self._missing_if_own(imported.module, imported.names))
                pending.append(imported.module)
                pending += self._submodules(imported)
        outside = {name.partition(".")[0] for name in loaded if not self._is_own(name)}
        return StartUp(missing, outside - sys.stdlib_module_names - {""})

    def _eager_imports(self, module: str) -> Iterator[Import]:
        """The imports that loading a module always runs, made absolute."""
        if module not in self._paths:
            return
        path = self._paths[module]
        for imported in self._modules[path].imports:
            if imported.eager:
                yield imported._replace(module=self._absolute(imported.module, path))

    def _submodules(self, imported: Import) -> list[str]:
        """The names in an import that are Python files of the package."""
        candidates = [f"{imported.module}.{name}" for name in imported.names]
        return [name for name in candidates if name in self._paths]

    def _missing_if_own(self, module: str, names: Iterable[str] = ()) -> list[str]:
        if self._is_own(module):
            return self.missing(module, names)
        return []

    def _defined_in(self, module: str) -> frozenset[str] | None:
        if module not in self._paths:  # A folder with no `__init__.py`.
            return frozenset()
        return self._modules[self._paths[module]].defined

    def _dotted(self, path: str) -> str:
        return f"{self._package}/{path}".removesuffix("/__init__").replace("/", ".")

    def _is_own(self, name: str) -> bool:
        return name.partition(".")[0] == self._package

    def _absolute(self, module: str, importer: str) -> str:
        """The full name of a module as the file `importer` names it, perhaps with leading dots."""
        name = module.lstrip(".")
        dots = len(module) - len(name)
        if not dots:
            return module
        parents = f"{self._package}/{importer}".split("/")[:-dots]
        return ".".join([*parents, name]).strip(".")


def _with_parents(name: str) -> list[str]:
    """`a.b.c`, `a.b` and `a`."""
    depth = min(name.count("."), _MAX_NAME_PARTS)
    return [name.rsplit(".", dropped)[0] for dropped in range(depth + 1)]

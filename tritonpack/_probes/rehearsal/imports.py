"""Acting when the program imports a module, so that it alone decides what is imported, and when."""

import sys
from importlib.machinery import ModuleSpec
from typing import Any, Callable, Dict, List, Optional, Set

_before: Dict[str, List[Callable[[], None]]] = {}
_after: Dict[str, List[Callable[[Any], None]]] = {}
_running: Set[str] = set()


def before(name: str, action: Callable[[], None]) -> None:
    """Call `action` just before a module's code runs."""
    _before.setdefault(name, []).append(action)
    _Finder.install()


def after(name: str, action: Callable[[Any], None]) -> None:
    """Call `action` with a module once its code has run, before its importer sees it."""
    if name in sys.modules and name not in _running:
        action(sys.modules[name])
        return
    _after.setdefault(name, []).append(action)
    _Finder.install()


class _Finder:
    @classmethod
    def install(cls) -> None:
        if cls not in sys.meta_path:
            sys.meta_path.insert(0, cls)

    @classmethod
    def find_spec(cls, name: str, path: Any, target: Any = None) -> Optional[ModuleSpec]:
        if name not in _before and name not in _after:
            return None
        later_finders = sys.meta_path[sys.meta_path.index(cls) + 1 :]
        for finder in later_finders:
            spec = finder.find_spec(name, path, target)
            if spec is None:
                continue
            if spec.loader is not None:  # A bare folder of this name has none.
                spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
            return spec
        return None


class _Loader:
    """Another loader, with the actions around its work."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        name = module.__name__
        module.__spec__.loader = self._loader
        module.__loader__ = self._loader
        _running.add(name)
        try:
            for prepare in _before.get(name, ()):
                prepare()
            self._loader.exec_module(module)
        finally:
            _running.discard(name)
        for action in _after.get(name, ()):
            action(module)

"""Import hooks that run around a module's import, so the program alone decides what is imported, and when."""

import functools
import importlib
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


def around(
    name: str, path: str, replacement: Callable[..., Any], on_missing: Optional[Callable[[], object]] = None
) -> None:
    """Replace a module's "function" or "Class.method" with a function that is given the original first.

    `on_missing` is called if there is no such thing, which is otherwise an error.
    """
    class_name, _, attribute = path.rpartition(".")

    def replace(module: Any) -> None:
        owner = getattr(module, class_name, None) if class_name else module
        if on_missing is not None and (owner is None or not hasattr(owner, attribute)):
            on_missing()
            return
        declared: Any = vars(owner).get(attribute)
        is_decorated = isinstance(declared, (staticmethod, classmethod))
        original = declared.__func__ if is_decorated else getattr(owner, attribute)

        @functools.wraps(original)
        def replaced(*args: Any, **kwargs: Any) -> Any:
            return replacement(original, *args, **kwargs)

        setattr(owner, attribute, type(declared)(replaced) if is_decorated else replaced)

    after(name, replace)


def by_name(function: Any, args: Any, kwargs: Any) -> Dict[str, Any]:
    """The arguments of a call, by the names of their parameters."""
    return dict(importlib.import_module("inspect").signature(function).bind(*args, **kwargs).arguments)


def found_after(
    finder: Any, name: str, path: Any, target: Any, run: Callable[[Any, Any], None]
) -> Optional[ModuleSpec]:
    """What the finders after `finder` find, but with `run(loader, module)` to run its code."""
    for later in sys.meta_path[sys.meta_path.index(finder) + 1 :]:
        find = getattr(later, "find_spec", None)
        spec: Optional[ModuleSpec] = find and find(name, path, target)
        if spec is None:
            continue
        if spec.loader is not None:  # A bare folder of this name has none.
            spec.loader = _Loader(spec.loader, run)  # type: ignore[assignment]
        return spec
    return None


class _Finder:
    @classmethod
    def install(cls) -> None:
        if cls not in sys.meta_path:
            sys.meta_path.insert(0, cls)

    @classmethod
    def find_spec(cls, name: str, path: Any, target: Any = None) -> Optional[ModuleSpec]:
        if name not in _before and name not in _after:
            return None
        return found_after(cls, name, path, target, _run_with_actions)


def _run_with_actions(loader: Any, module: Any) -> None:
    name = module.__name__
    _running.add(name)
    try:
        for prepare in _before.get(name, ()):
            prepare()
        loader.exec_module(module)
    finally:
        _running.discard(name)
    for action in _after.get(name, ()):
        action(module)


class _Loader:
    """Wraps another loader until the module's code is run."""

    def __init__(self, loader: Any, run: Callable[[Any, Any], None]) -> None:
        self._loader = loader
        self._run = run

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__spec__.loader = self._loader
        module.__loader__ = self._loader
        self._run(self._loader, module)

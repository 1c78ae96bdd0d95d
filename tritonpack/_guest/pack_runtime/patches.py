"""Finding functions that a program has put into Triton's compiler. Triton's key covers its files alone."""

import functools
import inspect
import os
import sys
from types import FunctionType
from typing import Any, Iterator, Mapping, Optional, Tuple

# A function with this attribute changes nothing but the names of files in line information.
RENAMES_FILES = "_only_renames_files"
_FOLDERS_IN_KEY = ("language", "compiler", "backends")
_FRONT_END = ("triton.language", "triton.compiler.code_generator")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def is_in_key(function: FunctionType) -> bool:
    """Whether a function, and whatever it wraps, is from the files that Triton's key covers."""
    folders = _tritons_folders(*_FOLDERS_IN_KEY)
    return all(_file_of(each).startswith(folders) for each in (function, inspect.unwrap(function)))


def in_front_end() -> Optional[str]:
    """The name of a function that the program has put into Triton's language or code generator, if there is one."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(_FRONT_END)]
    return next((patch for module in modules for patch in _patches(vars(module), module.__name__)), None)


def in_back_end(backend: Any) -> Optional[str]:
    """The same, for the stages that follow the front end. Through 3.3, their module is not in `sys.modules`."""
    kind = type(backend)
    patches = [*_patches(vars(kind), kind.__name__), *_patches(kind.supports_target.__globals__, kind.__module__)]
    return next(iter(patches), None)


def _patches(namespace: Mapping[str, Any], owner: str) -> Iterator[str]:
    """The program's functions in a module or a class, and in the classes that a module defines."""
    for name, value in list(namespace.items()):
        kind = type(value)
        if kind is staticmethod:
            value = value.__func__
        elif kind.__name__ == "JITFunction":
            value = value.fn
        elif kind is type and value.__module__ == owner:
            yield from _patches(vars(value), name)
        if type(value) is FunctionType and _is_the_programs(value):
            yield "%s.%s" % (owner, name)


@functools.lru_cache(maxsize=None)
def _is_the_programs(function: FunctionType) -> bool:
    file = _file_of(function)
    if file.startswith(_tritons_folders("")):
        wrapped = vars(function).get("__wrapped__")
        return type(wrapped) is FunctionType and _is_the_programs(wrapped)
    is_standard = file.startswith(_STANDARD_LIBRARY) and "-packages" not in file
    is_generated = not file and function.__name__.startswith("_")  # By dataclasses or namedtuple.
    return not (is_standard or is_generated or RENAMES_FILES in vars(function))


@functools.lru_cache(maxsize=None)
def _tritons_folders(*names: str) -> Tuple[str, ...]:
    package = os.path.dirname(str(sys.modules["triton"].__file__))
    return tuple(os.path.join(package, name, "") for name in names)


def _file_of(function: Any) -> str:
    """Where a function was written. A decorator may have changed its `__module__`."""
    return getattr(function, "__globals__", {}).get("__file__") or ""

"""Taking one function out of an installed file, whose import might be the very thing that fails."""

import ast
import importlib
from typing import Any, Callable, Dict, Optional

_USUAL_IMPORTS = ("functools", "os", "shutil", "sys", "sysconfig", "warnings")


def lift(path: str, name: str, scope: Dict[str, Any]) -> Optional[Callable[[], Any]]:
    """The function of this name, if the file has one. It sees the usual modules and `scope`."""
    with open(path, "rb") as file:
        module = ast.parse(file.read())
    module.body = [node for node in module.body if getattr(node, "name", None) == name]
    names: Dict[str, Any] = {one: importlib.import_module(one) for one in _USUAL_IMPORTS}
    names.update(scope, __file__=path)
    exec(compile(module, path, "exec"), names)
    return names[name] if module.body else None

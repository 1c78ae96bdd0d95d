"""Taking one function out of an installed file, whose import might be the very thing that fails."""

import ast
import importlib
from typing import Any, Callable, Dict, Optional

_USUAL_IMPORTS = ("functools", "os", "shutil", "sys", "sysconfig", "warnings")


def extract_function(path: str, name: str, scope: Dict[str, Any]) -> Optional[Callable[[], Any]]:
    """The function of this name, if the file has one. It sees the usual modules and `scope`."""
    with open(path, "rb") as file:
        tree = ast.parse(file.read())
    tree.body = [node for node in tree.body if getattr(node, "name", None) == name]
    if not tree.body:
        return None
    namespace: Dict[str, Any] = {module: importlib.import_module(module) for module in _USUAL_IMPORTS}
    namespace.update(scope, __file__=path)
    exec(compile(tree, path, "exec"), namespace)
    function: Callable[[], Any] = namespace[name]
    return function

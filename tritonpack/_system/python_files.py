"""Parsing Python files in another process. In this one, it would hold up every inflating thread."""

import marshal
import sys
from collections.abc import Sequence

from .._errors import BadWheelError
from .._resources import PACKAGE
from .._triton.modules import Import, Module
from . import process

_TIMEOUT = 300


def read_modules(sources: Sequence[bytes]) -> list[Module]:
    """What each file imports and defines."""
    if not sources:
        return []
    command = [sys.executable, "-I", "-S", str(PACKAGE / "_probes/read_python.py")]
    answer = process.answer_of(command, marshal.dumps(list(sources)), _TIMEOUT)
    if answer is None:
        problem = "Python's parser crashed or hung on the wheel's files."
        raise BadWheelError(problem, "Build the wheel again.")
    modules = []
    for raw_imports, defined, error in marshal.loads(answer):
        imports = tuple(Import(*fields) for fields in raw_imports)
        modules.append(Module(imports, defined, error))
    return modules

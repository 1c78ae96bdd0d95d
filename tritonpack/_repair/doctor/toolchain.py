"""Finding the ptxas and the cuda.h that an installed Triton will really use."""

import os
import re
import shutil
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from ..._explain.remedies.actions import AddToPath, Note, Remedy
from ..._system import process
from ..._triton.code import Behaviour
from ..._triton.payload import HEADER_FILE
from ..._triton.platform import WINDOWS
from ..._triton.versions import Cuda
from .environment import Environment, cuda_version_of_ptxas

_CONDAS_TARGETS = {"x86_64": "x86_64-linux", "aarch64": "sbsa-linux"}


class Trouble(Enum):
    """Why an assembler does not run."""

    MISSING = "is missing"
    NOT_EXECUTABLE = "is not executable"
    SILENT = "does not run"
    SPACE_IN_PATH = "has a space in its path, at which this Triton cuts it"


class Assembler(NamedTuple):
    """A ptxas that Triton will call, and the `variable` that named it, if one did.

    `cuda` is set if the ptxas runs, and otherwise `trouble` is.
    """

    path: Path
    variable: str | None
    cuda: Cuda | None
    trouble: Trouble | None


def inspect_ptxas(path: Path, variable: str | None) -> Assembler:
    """Ask a ptxas for its version."""
    if not path.is_file():
        return Assembler(path, variable, None, Trouble.MISSING)
    if not os.access(path, os.X_OK):
        return Assembler(path, variable, None, Trouble.NOT_EXECUTABLE)
    cuda = cuda_version_of_ptxas(path)
    if cuda is None:
        return Assembler(path, variable, None, Trouble.SILENT)
    return Assembler(path, variable, cuda, None)


def find_assembler(env: Environment, name: str) -> Assembler:
    """Find a ptxas as Triton does: by its variable, then in the wheel, then elsewhere."""
    variable = env.code.ptxas_variable(name)
    named = os.environ.get(variable, "")
    if os.path.isfile(named):
        return inspect_ptxas(Path(named), variable)
    bundled = env.payload(name)
    if not bundled.is_file() and env.platform.system == WINDOWS:
        toolkit = env.windows_choices.get("toolkit")
        if toolkit:
            return inspect_ptxas(Path(toolkit, bundled.name), None)
    if is_taken_from_path(env, name):
        on_path = shutil.which(name)
        path = Path(on_path) if on_path else environment_program(env, name)
        return inspect_ptxas(path.absolute(), None)
    if " " in str(bundled) and env.code.has(Behaviour.CUTS_PATH_AT_SPACE):
        return Assembler(bundled, None, None, Trouble.SPACE_IN_PATH)
    return inspect_ptxas(bundled, None)


def is_taken_from_path(env: Environment, name: str) -> bool:
    """Whether Triton takes an assembler from PATH, having none of that name."""
    return env.code.takes_ptxas_from_path and not env.payload(name).is_file()


def environment_program(env: Environment, name: str) -> Path:
    """Where conda puts a program, which is on PATH while the environment is active."""
    return env.prefix / "bin" / name


def activate(program: Path) -> Remedy:
    """Put one of the environment's own programs on PATH."""
    advice = Note("Activate the environment. An editor, a notebook or a service that starts its Python needs this:")
    return (advice, AddToPath("PATH", str(program.parent)))


def condas_header(env: Environment) -> Path | None:
    """Where conda puts cuda.h, if this Triton looks there."""
    target = _CONDAS_TARGETS.get(env.platform.arch)
    if target is None or not env.code.has(Behaviour.INCLUDES_CONDAS_HEADERS):
        return None
    return env.prefix / "targets" / target / "include" / HEADER_FILE


def find_header(env: Environment) -> Path:
    """The cuda.h that the C compiler will read, or else the path where one belongs."""
    bundled = env.payload("header")
    condas = condas_header(env)
    if condas is None or bundled.is_file():
        return bundled
    if condas.is_file():
        return condas
    return _compilers_header(env) or condas


def _compilers_header(env: Environment) -> Path | None:
    """The cuda.h that the compiler finds unaided, as by CPATH."""
    source = env.scratch / "header.c"
    source.write_text(f'#include "{HEADER_FILE}"\n')
    compiler = os.environ.get("CC") or shutil.which("gcc") or "clang"
    # -H lists the files that are read, with a dot for each level of inclusion.
    result = process.run([compiler, "-H", "-fsyntax-only", source], timeout=60)
    found = re.search(r"(?m)^\. (.+)$", result.errors)
    if found is None:
        return None
    return Path(found.group(1))

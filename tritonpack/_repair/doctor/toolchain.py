"""Finding the ptxas and the cuda.h that an installed Triton will really use."""

import os
import re
import shutil
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from ..._system import process
from ..._triton.code import Behaviour
from ..._triton.nvidia.versions import Cuda
from ..._triton.payload import HEADER_FILE
from ..._triton.platform import WINDOWS
from .environment import Environment, line_of_ptxas

_CONDAS_TARGETS = {"x86_64": "x86_64-linux", "aarch64": "sbsa-linux"}


class Trouble(Enum):
    """Why an assembler does not run."""

    MISSING = "is missing"
    NOT_EXECUTABLE = "is not executable"
    SILENT = "does not run"
    SPACE_IN_PATH = "has a space in its path, at which this Triton cuts it"


class Assembler(NamedTuple):
    """The ptxas that Triton will call. `variable` is set if that chose it, and `cuda` or `trouble` by running it."""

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
    cuda = line_of_ptxas(path)
    return Assembler(path, variable, cuda, None if cuda else Trouble.SILENT)


def find_assembler(env: Environment, name: str) -> Assembler:
    """Find a ptxas in Triton's order: its variable if that names a file, the bundled one, then another's."""
    variable = env.code.ptxas_variable(name)
    if os.path.isfile(named := os.environ.get(variable, "")):
        return inspect_ptxas(Path(named), variable)
    bundled = env.payload(name)
    if not bundled.is_file() and env.platform.system == WINDOWS and (toolkit := env.windows_choices.get("toolkit")):
        return inspect_ptxas(Path(toolkit, bundled.name), None)
    if leaves_to_path(env, name):
        return inspect_ptxas(Path(shutil.which(name) or environments_own(env, name)).absolute(), None)
    if " " in str(bundled) and env.code.has(Behaviour.CUTS_PATH_AT_SPACE):
        return Assembler(bundled, None, None, Trouble.SPACE_IN_PATH)
    return inspect_ptxas(bundled, None)


def leaves_to_path(env: Environment, name: str) -> bool:
    """Whether Triton takes an assembler from PATH, having none of that name."""
    return env.code.takes_ptxas_from_path and not env.payload(name).is_file()


def environments_own(env: Environment, name: str) -> Path:
    """Where conda puts a program, which is on PATH while the environment is active."""
    return env.prefix / "bin" / name


def condas_header(env: Environment) -> Path | None:
    """Where conda puts cuda.h, if this Triton looks there."""
    if not env.code.has(Behaviour.INCLUDES_CONDAS_HEADERS) or env.platform.arch not in _CONDAS_TARGETS:
        return None
    return env.prefix / "targets" / _CONDAS_TARGETS[env.platform.arch] / "include" / HEADER_FILE


def find_header(env: Environment) -> Path:
    """The cuda.h that the C compiler will read, or else the place for one."""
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
    return Path(found.group(1)) if found else None

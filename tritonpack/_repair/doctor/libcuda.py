"""NVIDIA's driver library: where it is, whether it loads, and how a Triton can be led to it."""

import os
import shlex
from pathlib import Path

from ..._system import process
from ..._text import shorten
from ..._triton.code import Behaviour
from ..._triton.payload import NEW_ROOT
from ..cures.actions import AddToPath, Cure, Note, Run, SetVariable
from .environment import Environment
from .observation import Observation, problem

_LIBRARY = "libcuda.so.1"
_USUAL_DRIVER_FOLDERS = (
    "/usr/lib64",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib/wsl/lib",
    "/usr/local/nvidia/lib64",
    "/run/opengl-driver/lib",
)
_GET_A_DRIVER = Note(
    "Start a container with its GPUs (docker run --gpus all), which mounts the driver over such a file.\n"
    "Anywhere else, remove the file if it is a stray one, or else install NVIDIA's driver again."
)
_CACHE_COMES_NEXT = Note(
    "Then run doctor again: a module that Triton has compiled against that file stays in its cache."
)


def find_driver(env: Environment) -> Path | None:
    """The first copy of the driver that loads."""
    return next((copy for copy in _copies(env) if _fault_of(env, copy) is None), None)


def loader_finds_driver(env: Environment) -> bool:
    """Whether a program that asks for the driver by name gets it."""
    return bool(env.run_probe("launch", "libcuda").value)


def check_for_broken_driver(env: Environment) -> Observation | None:
    """The failure, if the library that Triton would get is no driver. A linker takes an empty file without a word."""
    named = os.environ.get("TRITON_LIBCUDA_PATH")
    if named and env.code.has(Behaviour.READS_LIBCUDA_PATH) and not env.code.prebuilt_modules:
        copy = Path(named, _LIBRARY).absolute()
        if fault := os.path.exists(copy) and _fault_of(env, copy):
            return _broken(env, fault)
    copies = _copies(env)
    if not copies:
        return None
    by_name = env.run_probe("launch", "libcuda")
    if not by_name.ok:
        return _broken(env, by_name.error)
    if not by_name.value and find_driver(env) is None:
        return _broken(env, str(_fault_of(env, copies[0])))
    return None


def _broken(env: Environment, error: str) -> Observation:
    message = f"{_LIBRARY} is empty, damaged or no driver: {shorten(error.partition(': ')[2] or error)}"
    sound = find_driver(env)
    if sound is None:
        return problem("system.libcuda", message, (_GET_A_DRIVER, _CACHE_COMES_NEXT))
    way = (
        Note(f"{sound} does load."),
        AddToPath("LD_LIBRARY_PATH", str(sound.parent)),
        *link_driver(env, sound),
        _CACHE_COMES_NEXT,
    )
    return problem("system.libcuda", message, way)


def _fault_of(env: Environment, copy: Path) -> str | None:
    return env.run_probe("launch", "libcuda", library=str(copy)).error or None


def _copies(env: Environment) -> list[Path]:
    folders = [*_linker_cache("/sbin/ldconfig"), *filter(None, _library_path()), *_USUAL_DRIVER_FOLDERS]
    folders += [str(env.prefix / "lib"), "/usr/lib"]  # conda's Python has the loader search the first.
    paths = (Path(folder, _LIBRARY).absolute() for folder in dict.fromkeys(folders))
    return [path for path in paths if os.path.exists(path)]


def _library_path() -> list[str]:
    return os.environ.get("LD_LIBRARY_PATH", "").split(":")


def _linker_cache(ldconfig: str) -> list[str]:
    lines = process.run([ldconfig, "-p"], timeout=30).output.splitlines()
    return [os.path.dirname(line.split()[-1]) for line in lines if "libcuda.so" in line]


def tritons_search(env: Environment) -> list[str] | None:
    """The folders that this Triton gives the linker; None where it gives up first."""
    code = env.code
    if code.has(Behaviour.ASKS_WHEREIS):
        return [os.path.dirname(path) for path in process.run(["whereis", "libcuda.so"], timeout=30).output.split()[1:]]
    if not code.has(Behaviour.READS_LIBCUDA_PATH):
        folders = _linker_cache("ldconfig")
    elif named := os.environ.get("TRITON_LIBCUDA_PATH"):
        return [named]
    elif not os.path.exists("/sbin/ldconfig"):
        return None
    else:
        folders = _linker_cache("/sbin/ldconfig") or _library_path()
    is_triton_3 = code.layout is not None and code.layout.root == NEW_ROOT
    needed = "libcuda.so.1" if is_triton_3 and code.has(Behaviour.NAMES_VERSIONED_LIBCUDA) else "libcuda.so"
    return folders if any(folder and Path(folder, needed).exists() for folder in folders) else None


def link_driver(env: Environment, real: Path) -> Cure:
    """Let this Triton find the driver, without root."""
    folder = os.path.expanduser("~/.local/lib/libcuda")
    links = [Run(("ln", "-sf", str(real.absolute()), f"{folder}/{name}")) for name in ("libcuda.so", "libcuda.so.1")]
    steps = (Run(("mkdir", "-p", folder)), *links)
    if env.code.has(Behaviour.READS_LIBCUDA_PATH):
        return (*steps, SetVariable("TRITON_LIBCUDA_PATH", folder))
    if env.code.has(Behaviour.ASKS_WHEREIS):
        return (*steps, AddToPath("LIBRARY_PATH", folder))
    # Triton 2.1 and 2.2 believe only `ldconfig -p`, and take that from PATH.
    script = shlex.quote(f"{folder}/ldconfig")
    lines = shlex.join(["#!/bin/sh", shlex.join(["echo", "libcuda.so", f"{folder}/libcuda.so"])])
    write = Run(("sh", "-c", f'printf "%s\\n" {lines} > {script} && chmod +x {script}'))
    return (*steps, write, AddToPath("PATH", folder))

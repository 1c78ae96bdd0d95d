"""NVIDIA's driver library: where it is, whether it loads, and how a Triton can be led to it."""

import os
import shlex
from pathlib import Path

from ..._explain.remedies.actions import AddToPath, Note, Remedy, Run, SetVariable
from ..._system import process
from ..._system.probes import Outcome
from ..._text import shorten
from ..._triton.code import Behaviour
from ..._triton.payload import NEW_ROOT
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
    for copy in _copies(env):
        if _load(env, copy).ok:
            return copy
    return None


def loader_finds_driver(env: Environment) -> bool:
    """Whether a program that asks for the driver by name gets it."""
    return bool(env.run_probe("proof.launch", "libcuda").value)


def check_for_broken_driver(env: Environment) -> Observation | None:
    """The failure, if the library that Triton would get is no driver.

    Linking cannot show that, since a linker takes an empty file without a word.
    """
    if not env.torch_is_for_nvidia:
        return None
    named = _named_copy(env)
    if named is not None:
        loaded = _load(env, named)
        if not loaded.ok:
            return _broken(env, loaded.error)
    copies = _copies(env)
    if not copies:
        return None
    by_name = env.run_probe("proof.launch", "libcuda")
    if not by_name.ok:
        return _broken(env, by_name.error)
    if not by_name.value and find_driver(env) is None:
        return _broken(env, _load(env, copies[0]).error)
    return None


def _named_copy(env: Environment) -> Path | None:
    """The copy that TRITON_LIBCUDA_PATH leads to, if this Triton would link against that."""
    folder = os.environ.get("TRITON_LIBCUDA_PATH")
    if not folder or not env.code.has(Behaviour.READS_LIBCUDA_PATH) or env.code.prebuilt_modules:
        return None
    copy = Path(folder, _LIBRARY).absolute()
    if not os.path.exists(copy):
        return None
    return copy


def _broken(env: Environment, error: str) -> Observation:
    without_type = error.partition(": ")[2] or error
    message = f"{_LIBRARY} is empty, damaged or no driver: {shorten(without_type)}"
    sound = find_driver(env)
    if sound is None:
        return problem("system.libcuda", message, (_GET_A_DRIVER, _CACHE_COMES_NEXT))
    remedy = (
        Note(f"{sound} does load."),
        AddToPath("LD_LIBRARY_PATH", str(sound.parent)),
        *link_driver(env, sound),
        _CACHE_COMES_NEXT,
    )
    return problem("system.libcuda", message, remedy)


def _load(env: Environment, copy: Path) -> Outcome:
    return env.run_probe("proof.launch", "libcuda", library=str(copy))


def _copies(env: Environment) -> list[Path]:
    """Every file of the driver's name, in the folders where one may be."""
    folders = [
        *_linker_cache("/sbin/ldconfig"),
        *(folder for folder in _library_path() if folder),
        *_USUAL_DRIVER_FOLDERS,
        str(env.prefix / "lib"),  # conda's Python has the loader search this.
        "/usr/lib",
    ]
    copies = []
    for folder in folders:
        copy = Path(folder, _LIBRARY).absolute()
        if copy not in copies and os.path.exists(copy):
            copies.append(copy)
    return copies


def _library_path() -> list[str]:
    return os.environ.get("LD_LIBRARY_PATH", "").split(":")


def _linker_cache(ldconfig: str) -> list[str]:
    """The folders in which `ldconfig` knows of a libcuda."""
    lines = process.run([ldconfig, "-p"], timeout=30).output.splitlines()
    return [os.path.dirname(line.split()[-1]) for line in lines if "libcuda.so" in line]


def tritons_search(env: Environment) -> list[str] | None:
    """The folders that this Triton gives the linker; None where it gives up first."""
    if env.code.has(Behaviour.ASKS_WHEREIS):
        # It answers with the name that it was asked for, and then each path.
        answer = process.run(["whereis", "libcuda.so"], timeout=30).output
        return [os.path.dirname(path) for path in answer.split()[1:]]
    if not env.code.has(Behaviour.READS_LIBCUDA_PATH):
        folders = _linker_cache("ldconfig")
    elif named := os.environ.get("TRITON_LIBCUDA_PATH"):
        return [named]
    elif not os.path.exists("/sbin/ldconfig"):
        return None
    else:
        folders = _linker_cache("/sbin/ldconfig") or _library_path()
    sought = _file_that_triton_seeks(env)
    if any(Path(folder, sought).exists() for folder in folders if folder):
        return folders
    return None


def _file_that_triton_seeks(env: Environment) -> str:
    is_triton_3 = env.code.layout is not None and env.code.layout.root == NEW_ROOT
    if is_triton_3 and env.code.has(Behaviour.NAMES_VERSIONED_LIBCUDA):
        return "libcuda.so.1"
    return "libcuda.so"


def link_driver(env: Environment, driver: Path) -> Remedy:
    """Let this Triton find the driver, without root."""
    folder = os.path.expanduser("~/.local/lib/libcuda")
    links = (
        Run(("mkdir", "-p", folder)),
        Run(("ln", "-sf", str(driver.absolute()), f"{folder}/libcuda.so")),
        Run(("ln", "-sf", str(driver.absolute()), f"{folder}/libcuda.so.1")),
    )
    if env.code.has(Behaviour.READS_LIBCUDA_PATH):
        return (*links, SetVariable("TRITON_LIBCUDA_PATH", folder))
    if env.code.has(Behaviour.ASKS_WHEREIS):
        return (*links, AddToPath("LIBRARY_PATH", folder))
    # Triton 2.1 and 2.2 believe only `ldconfig -p`, and take that from PATH.
    return (*links, _write_ldconfig(folder), AddToPath("PATH", folder))


def _write_ldconfig(folder: str) -> Run:
    """Write a script named ldconfig, which says that the driver is in its own folder."""
    script = shlex.quote(f"{folder}/ldconfig")
    answer = shlex.join(["echo", "libcuda.so", f"{folder}/libcuda.so"])
    lines = shlex.join(["#!/bin/sh", answer])
    return Run(("sh", "-c", f'printf "%s\\n" {lines} > {script} && chmod +x {script}'))

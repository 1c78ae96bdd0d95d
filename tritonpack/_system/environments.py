"""Which Python environment a user means when they name none."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .interpreters import locate, python_in


class Chosen(NamedTuple):
    """An interpreter, and the reason for taking it."""

    path: str
    because: str


def choose(named: str | None) -> Chosen:
    """The Python that `--interpreter` names, or else that of the active environment."""
    if named is not None:
        return Chosen(locate(named, "--interpreter"), "--interpreter names it")
    # If Triton or torch is installed beside tritonpack, only an activated environment comes first.
    ours_will_do = any(importlib.util.find_spec(name) for name in ("triton", "torch"))
    for folder, because in _candidates(only_activated=ours_will_do):
        if python := python_in(folder):
            return Chosen(python, because)
    on_path = shutil.which("python") or shutil.which("python3")
    if on_path is None or ours_will_do:
        return Chosen(sys.executable, "it runs tritonpack, and no environment is active")
    return Chosen(os.path.abspath(on_path), "it is first on PATH, and no environment is active")


def _candidates(only_activated: bool) -> Iterator[tuple[Path, str]]:
    """The folders of environments, each with its reason, in the order in which uv takes them."""
    if venv := os.environ.get("VIRTUAL_ENV"):
        yield Path(venv), "VIRTUAL_ENV names it"
    conda = os.environ.get("CONDA_PREFIX")
    # conda activates its base by itself, so that does not count as the user's choice.
    if conda and os.environ.get("CONDA_DEFAULT_ENV") != "base":
        yield Path(conda), "CONDA_PREFIX names it"
    if only_activated:
        return
    venv_name = os.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv"
    for folder in (Path.cwd(), *Path.cwd().parents):
        if os.path.isfile(folder / venv_name / "pyvenv.cfg"):
            yield folder / venv_name, "it is this project's"
    if conda:
        yield Path(conda), "CONDA_PREFIX names it"

"""What a proof needs on Windows, where a program cannot be replaced with a script."""

import itertools
import os
import subprocess
import sysconfig
from typing import Any, Dict, List

from .job import Job, WindowsSettings

_LONG_PATH = "\\\\?\\"
_compiles = itertools.count()


def prepare(job: Job) -> None:
    """Let the wheel in `site` seem installed, and record the programs that it runs."""
    site = os.path.abspath(job["site"])
    for name in ("USERPROFILE", "TEMP", "TMP"):
        os.environ[name] = os.path.abspath(job["windows"]["home"])
    _pass_for_site_packages(site)
    _watch_programs(site, job["windows"])


def _pass_for_site_packages(site: str) -> None:
    """triton-windows looks for its own compiler in site-packages."""
    real_paths = sysconfig.get_paths

    def get_paths(*args: Any, **kwargs: Any) -> Dict[str, str]:
        return dict(real_paths(*args, **kwargs), platlib=site)

    sysconfig.get_paths = get_paths


def _watch_programs(site: str, settings: WindowsSettings) -> None:
    real_start = subprocess.Popen.__init__

    def start(process: Any, command: Any, *args: Any, **kwargs: Any) -> None:
        if not isinstance(command, str):
            program = os.path.normcase(os.path.abspath(command[0]))
            name = os.path.basename(program)
            if name == "tcc.exe":
                command = _listing_headers(command, settings["includes"], settings["wine"])
            elif name.startswith("ptxas") and program.startswith(os.path.normcase(site)):
                _log_assembler(command, settings["assembled"])
        real_start(process, command, *args, **kwargs)

    subprocess.Popen.__init__ = start  # type: ignore[method-assign, assignment]


def _listing_headers(command: List[str], logs: str, under_wine: bool) -> List[str]:
    """TinyCC's command, changed so that it lists the headers that it reads."""
    if under_wine:
        # Under Wine, TinyCC finds none of its headers once it is given an extended-length path.
        command = [word.replace(_LONG_PATH, "") for word in command]
    log = os.path.join(logs, "%d-%d" % (os.getpid(), next(_compiles)))
    return [*command, "-MD", "-MF", log]


def _log_assembler(command: List[str], logs: str) -> None:
    # Each process has a file of its own: appending from several loses lines here.
    with open(os.path.join(logs, str(os.getpid())), "a", encoding="utf-8") as log:
        log.write(" ".join(command[1:]) + "\n")

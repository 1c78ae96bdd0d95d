"""Running a command on one simulated GPU until all that it does there has been seen.

Most commands are run once. One is run again if it stopped waiting for the compiler, or if it ended at a
kernel's error, which the next round then passes over.
"""

import json
import os
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..._errors import MissingProgramError
from ..._guest.common.job import DriverJob, RehearsalJob
from ..._resources import PACKAGE
from ..._system import machine, parallel, process
from ..._system.store import Store
from .events import Busy, EventFile, UnsuitableTorch
from .findings import Findings, Round

JOB_VARIABLE = "TRITONPACK_REHEARSAL"
STARTUP_FOLDER = PACKAGE / "_guest" / "rehearsal" / "startup"

# The version of the files that `_guest/rehearsal/cache.py` and `pool.py` write. A new version gets new folders.
_CACHE_LAYOUT = "v2"
_CACHE_VARIABLES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")
_MAX_ROUNDS_AHEAD = 2
_MAX_ROUNDS_OF_ERRORS = 4
_MAX_CRASHES = 20
_BUSY_SECONDS = 5
_BYTES_FOR_A_COMPILE = 1 << 30
# A compile is given up before the command is, so that the hang is pinned on its kernel.
_SHARE_FOR_A_COMPILE = 0.8


class ExitStatus(NamedTuple):
    """How one run of the command ended. It has no exit `code` if it hung. `cause` is for people to read."""

    code: int | None
    cause: str = ""
    crashed: bool = False


INTERRUPTED = ExitStatus(None, "the rehearsal was interrupted before the command ended")


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What a command is rehearsed with.

    `driver` describes the simulated driver, and is empty for the real GPU.
    The Triton is in `site`, or else is the one installed. Its kernels are cached under `cache_name`, if there is one.
    If it `only_fills_cache`, a command that got to its end is not run again to see what its kernels need.
    `packs` is the value for TRITONPACK_PACKS. `folder` is scratch space: rehearsals that share it share the cores.
    """

    driver: DriverJob
    folder: Path
    store: Store
    timeout: float
    cache_name: str | None = "triton"
    package: str = "triton"
    site: Path | None = None
    stub_packages: Sequence[str] = ()
    compile_only: bool = False
    raises_errors: bool = True
    packing: bool = False
    only_fills_cache: bool = False
    packs: str = "off"
    packages_to_locate: Sequence[str] = ()


class Rounds:
    """The runs of one command on one GPU. A process joins them by `variables` and `first_on_paths`."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._folder = Path(tempfile.mkdtemp(dir=setting.folder))
        self.findings = Findings(self._folder)
        self.events = EventFile(self._folder / "events")
        self.job_file = self._folder / "job"
        self.variables = {
            JOB_VARIABLE: str(self.job_file),
            "TRITON_CACHE_DIR": str(self._folder / "triton"),
            "TORCHINDUCTOR_CACHE_DIR": str(self._folder / "inductor"),
            "TRITONPACK_PACKS": setting.packs,
            "PYTHONUNBUFFERED": "1",
        }
        self.first_on_paths = {"PYTHONPATH": str(STARTUP_FOLDER)}
        if setting.driver:
            driver_folder = str(Path(setting.driver["libcuda"]).parent)
            self.variables["TRITON_LIBCUDA_PATH"] = driver_folder
            self.variables["USE_PYTORCH_KERNEL_CACHE"] = "0"
            self.first_on_paths["LD_LIBRARY_PATH"] = driver_folder
        if setting.compile_only:  # Inductor would compile for the NVIDIA GPU that torch sees.
            self.variables["TORCHDYNAMO_DISABLE"] = "1"
        self.why_again = ""
        self._is_first = True
        self._busy_until = 0.0
        self._rounds_ahead = 0
        self._rounds_of_errors = 0

    def play(self, run_command: Callable[[], ExitStatus]) -> ExitStatus:
        """Run the command as often as it takes, and return how it ended the last time."""
        try:
            while True:
                self.findings.round = Round()
                self._busy_until = 0.0
                for variable in _CACHE_VARIABLES:  # A tuner may have saved a choice there.
                    shutil.rmtree(self.variables[variable], ignore_errors=True)
                self.job_file.write_text(json.dumps(self._job()))
                exit_status = run_command()
                self.catch_up()
                if self.findings.unsuitable_torch is not None:
                    raise _unsuitable(self.findings.unsuitable_torch)
                if not self._needs_another(exit_status):
                    return exit_status
                self._is_first = False
        except KeyboardInterrupt:  # What has been seen so far can still be reported.
            self.catch_up()
            self.findings.settle_errors()
            raise
        finally:
            # Workers, and whatever else has left the command's process group.
            process.kill_all_with(JOB_VARIABLE, str(self.job_file))

    def catch_up(self) -> bool:
        """Add the newest events to the findings. Returns whether any of them was progress."""
        new = self.events.read_new()
        for event in new:
            self.findings.add(event)
            if isinstance(event, Busy):
                self._busy_until = time.monotonic() + _BUSY_SECONDS
        return not all(isinstance(event, Busy) for event in new)

    def is_busy(self) -> bool:
        """Whether the command has just launched a kernel, or read from the GPU after one."""
        return time.monotonic() < self._busy_until

    def _needs_another(self, exit_status: ExitStatus) -> bool:
        findings = self.findings
        if self._setting.only_fills_cache and exit_status.code == 0 and not findings.round.uncaught:
            self._wait_for_workers()
            return False
        if exit_status.code and not findings.round.went_ahead and not findings.round.unhandled:
            findings.blame_raised_error()
        has_new_errors = findings.settle_errors()
        self.why_again = "to see the kernels after those that failed"
        if exit_status.crashed or exit_status.code is None:
            crashed_compiling = findings.blame_compile(exit_status.cause)
            if crashed_compiling and exit_status.crashed:
                return len(findings.crashing) < _MAX_CRASHES
        if findings.round.compiling:
            self.why_again = "since a compile did not end"
            return True
        if findings.round.went_ahead and (exit_status.code is not None or self.is_busy()):
            self.why_again = "now that its kernels are compiled"
            self._rounds_ahead += 1
            return True
        if exit_status.code is None:
            return False
        self._rounds_of_errors += 1
        return has_new_errors and self._rounds_of_errors <= _MAX_ROUNDS_OF_ERRORS

    def _wait_for_workers(self) -> None:
        """Each holds the lock of a slot, and ends within its own time limit."""
        from filelock import FileLock  # It is slow to import.

        for slot in self._worker_slots():
            with FileLock(slot):
                pass

    def _worker_slots(self) -> list[str]:
        return [str(self._setting.folder / f"worker-{number}") for number in range(_workers())]

    def _job(self) -> RehearsalJob:
        setting = self._setting
        kept = setting.store.folder("kernels")
        cache = self._folder / "kernels"
        if setting.cache_name is not None:
            cache = kept / f"{_CACHE_LAYOUT}-{setting.cache_name}"
        return {
            **setting.driver,
            "package": setting.package,
            "site": str(setting.site or ""),
            "stub_packages": setting.stub_packages,
            "packing": setting.packing,
            "only_fills_cache": setting.only_fills_cache,
            "compile_only": setting.compile_only,
            "packages_to_locate": setting.packages_to_locate,
            "variables": self.variables,
            "first_on_paths": self.first_on_paths,
            "events": str(self.events.path),
            "scratch": str(self._folder),
            "cache": str(cache),
            "bytecode": str(kept / f"{_CACHE_LAYOUT}-bytecode"),
            "worker_slots": self._worker_slots(),
            "compile_seconds": max(1, int(setting.timeout * _SHARE_FOR_A_COMPILE)),
            "forks_for_inductor": not self._is_first,
            "may_go_ahead": self._rounds_ahead < _MAX_ROUNDS_AHEAD,
            "tries_new_errors": setting.raises_errors and self._rounds_of_errors < _MAX_ROUNDS_OF_ERRORS,
            "unhandled": self.findings.unhandled_sites,
            "handled": sorted(self.findings.handled_sites),
            "crashing": self.findings.crashing,
            "seen_tests": self.findings.seen_tests,
        }


def _unsuitable(torch: UnsuitableTorch) -> MissingProgramError:
    install = f"{shlex.quote(torch.python)} -m pip install"
    reinstall = f"{install} --force-reinstall torch=={torch.version.partition('+')[0]}"
    message, hint = {
        "system": (
            "A script that imports torch can be rehearsed only on Linux.",
            "Give --kernels a Triton cache folder, or a script that needs no torch.",
        ),
        "release": (
            f"A rehearsal needs torch 2.7 or later, and the command has {torch.version}.",
            f"Install one: {install} --upgrade torch",
        ),
        "build": (
            f"A rehearsal needs a CUDA build of torch, and the command's {torch.version} is not one.",
            f"Install one: {reinstall} (it needs no GPU)",
        ),
        "libraries": (
            f"The CUDA runtime of the command's torch {torch.version} was not found.",
            f"Put the folder of its libcudart on LD_LIBRARY_PATH, or install both again: {reinstall}",
        ),
    }[torch.fault]
    return MissingProgramError(message, hint)


def _workers() -> int:
    """The number of compile workers: one for each core, within half of the memory. The command needs the rest."""
    if os.name == "nt":
        return 0  # Windows cannot fork, so the command compiles by itself.
    by_memory = machine.memory_bytes() // 2 // _BYTES_FOR_A_COMPILE
    return max(1, min(parallel.cpu_count(), by_memory))

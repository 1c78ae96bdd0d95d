"""Running a probe under another interpreter, and surviving its crashes and hangs."""

import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from .._guest.common.job import Job
from .._resources import PACKAGE
from . import process
from .interpreters import WINE, Emulator
from .parallel import stop_if_interrupted

_LOG_TAIL_BYTES = 1 << 16
_POLL_SECONDS = 0.01
# These variables are read as a process starts, and a probe starts in another folder than the user's.
_FOLDER_LISTS = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH")


class Outcome(NamedTuple):
    """How one step ended.

    If it `died`, by a crash or a hang, `error` says only that, and the cause is in `log`.
    """

    ok: bool
    value: Any = None
    error: str = ""
    missing_module: str | None = None
    log: str = ""
    died: bool = False
    hung: bool = False


class Probe(NamedTuple):
    """A script to run under another interpreter.

    `name` is a module of `_guest`. `isolated` hides the interpreter's installed packages. Any `launcher` starts it.
    """

    name: str
    interpreter: str
    env: Mapping[str, str]
    scratch: Path
    isolated: bool = False
    timeout: float = 300
    job: Job = {}
    emulator: Emulator | None = None
    launcher: Sequence[str] = ()

    def run(self, steps: Sequence[str], /, **job: Unpack[Job]) -> dict[str, Outcome]:
        """Run the steps.

        A crash fails its own step, and the rest run in a new process. A hang fails all the rest.
        """
        outcomes: list[Outcome] = []
        while len(outcomes) < len(steps):
            outcomes += self._run_once(steps[len(outcomes) :], {**self.job, **job})
        return dict(zip(steps, outcomes, strict=True))

    def _run_once(self, steps: Sequence[str], job: Job) -> list[Outcome]:
        """Run steps in one process, until they are done or it dies."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        code = self._run_process(folder, steps, job)
        outcomes = _reported_outcomes(folder)
        steps_left = len(steps) - len(outcomes)
        if steps_left == 0:
            return outcomes
        death = Outcome(ok=False, died=True, log=_log(folder, len(outcomes)))
        if code is None:
            hang = death._replace(error=f"it hung: no result in {self.timeout:g} s", hung=True)
            return outcomes + [hang] * steps_left
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return [*outcomes, death._replace(error=f"the process crashed ({how})")]

    def _run_process(self, folder: Path, steps: Sequence[str], job: Job) -> int | None:
        """Run the probe, which reports into `folder`. Returns its exit status; None if it hung."""
        cwd = self.scratch if self.isolated else Path.cwd()
        job_file = folder / "job"
        whole_job: Job = {"cwd": str(cwd), **job, "steps": steps, "folder": str(folder)}
        job_file.write_text(json.dumps(whole_job))
        results = folder / "results"
        results.touch()
        progress = [results]
        if "journal" in job:
            progress.append(Path(job["journal"]))

        first_log = folder / "0.log"
        if self.emulator is not None and self.emulator.name == WINE:
            # Under Wine, Python cannot start with a file as its output. The probe opens its log a moment later.
            first_log = Path(os.devnull)
        command = [*self.launcher, *self._command(job_file)]
        env = self._environment()
        with first_log.open("ab") as log, process.started(command, log, log, PACKAGE, env) as child:
            return self._wait(child, progress)

    def _command(self, job_file: Path) -> list[str]:
        flags = []
        # Under an emulator, compiling the same modules in every process would take most of a run.
        if self.emulator is None:
            flags.append("-B")
        if self.isolated:
            flags.append("-S")
        command = [self.interpreter, *flags, "-m", f"_guest.{self.name}", str(job_file)]
        if self.emulator is not None:
            return self.emulator.command(command)
        return command

    def _environment(self) -> dict[str, str]:
        env = dict(self.env)
        env.pop("PYTHONSAFEPATH", None)  # `-m` has to find the probes in the working folder.
        env["TRITONPACK_PACKS"] = "off"  # No pack may answer for the Triton under test, or stop its compile.
        for name in _FOLDER_LISTS:
            if env.get(name):
                env[name] = _from_any_folder(env[name])
        if self.emulator is not None:
            env.update(self.emulator.variables)
        return env

    def _wait(self, child: subprocess.Popen[bytes], progress: Sequence[Path]) -> int | None:
        """The exit status, or None once no `progress` file has grown for a whole timeout."""
        written = 0
        deadline = time.monotonic() + self.timeout
        while child.poll() is None and time.monotonic() < deadline:
            stop_if_interrupted()
            time.sleep(_POLL_SECONDS)
            size = sum(path.stat().st_size for path in progress)
            if size > written:
                written = size
                deadline = time.monotonic() + self.timeout
        return child.returncode


def _reported_outcomes(folder: Path) -> list[Outcome]:
    """The outcome of each step that a probe finished. A crash may have cut its last line short."""
    lines = (folder / "results").read_text(encoding="utf-8").splitlines(keepends=True)
    results = [json.loads(line) for line in lines if line.endswith("\n")]
    return [Outcome(**result, log=_log(folder, step)) for step, result in enumerate(results)]


def _from_any_folder(folders: str) -> str:
    """Make each folder of a search path absolute. An empty entry means the working folder."""
    return os.pathsep.join(map(_absolute, folders.split(os.pathsep)))


def _absolute(folder: str) -> str:
    if folder.startswith("$"):  # The dynamic loader expands $ORIGIN itself.
        return folder
    return str(Path(folder).absolute())


def _log(folder: Path, step: int) -> str:
    """The start and the end of a step's output.

    Causes come first, and Triton may then dump a whole module.
    """
    try:
        with (folder / f"{step}.log").open("rb") as file:
            head = file.read(_LOG_TAIL_BYTES)
            size = file.seek(0, os.SEEK_END)
            file.seek(max(len(head), size - _LOG_TAIL_BYTES))
            tail = file.read()
    except FileNotFoundError:
        return ""
    return (head + tail).decode(errors="replace").replace("\r\n", "\n")

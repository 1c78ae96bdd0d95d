"""Running a probe under another interpreter, and surviving its crashes and hangs."""

import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._resources import PACKAGE
from . import process
from .emulators import WINE, Emulator
from .parallel import stop_if_interrupted

_LOG_TAIL_BYTES = 1 << 16
_POLL_SECONDS = 0.01
# These are read as a process starts, which a probe does in another folder than the user's.
_FOLDER_LISTS = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH")


class Outcome(NamedTuple):
    """How one step ended. If it `died`, by a crash or a hang, `error` says only that, and the cause is in `log`."""

    ok: bool
    value: Any = None
    error: str = ""
    missing_module: str | None = None
    log: str = ""
    died: bool = False
    hung: bool = False


class Probe(NamedTuple):
    """A script to run under another interpreter.

    `name` is a module of `_probes`. `isolated` hides the interpreter's installed packages.
    """

    name: str
    interpreter: str
    env: Mapping[str, str]
    scratch: Path
    isolated: bool = False
    timeout: float = 300
    job: Mapping[str, object] = {}
    emulator: Emulator | None = None

    def run(self, steps: Sequence[str], **job: object) -> dict[str, Outcome]:
        """Run the steps.

        A crash fails its own step and the rest run in a new process. A hang fails all that is left.
        """
        outcomes: list[Outcome] = []
        while len(outcomes) < len(steps):
            outcomes += self._run_once(steps[len(outcomes) :], {**self.job, **job})
        return dict(zip(steps, outcomes, strict=True))

    def _run_once(self, steps: Sequence[str], job: Mapping[str, object]) -> list[Outcome]:
        """Run steps in one process, until they are done or it dies."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        cwd = self.scratch if self.isolated else Path.cwd()
        (folder / "job").write_text(json.dumps({**job, "steps": steps, "folder": str(folder), "cwd": str(cwd)}))
        results = folder / "results"
        results.touch()
        # `-m` has to find the probes in the working folder.
        env = {name: value for name, value in self.env.items() if name != "PYTHONSAFEPATH"}
        env |= {name: _from_any_folder(env[name]) for name in _FOLDER_LISTS if env.get(name)}
        # Under an emulator, compiling the same modules again in every process would take most of the time.
        flags = ([] if self.emulator else ["-B"]) + (["-S"] if self.isolated else [])
        words, variables = (self.emulator.words, self.emulator.variables) if self.emulator else ((), {})
        command = [*words, self.interpreter, *flags, "-m", f"_probes.{self.name}", str(folder / "job")]
        # Under Wine, Python cannot start with a file as its output. It opens its log itself a moment later.
        first_log = Path(os.devnull) if self.emulator and self.emulator.name == WINE else folder / "0.log"
        with first_log.open("ab") as log, process.started(command, log, log, PACKAGE, {**env, **variables}) as child:
            code = self._wait(child, [results, Path(str(job.get("journal", results)))])
        lines = [line for line in results.read_text(encoding="utf-8").splitlines(True) if line.endswith("\n")]
        outcomes = [Outcome(**json.loads(line), log=_log(folder, n)) for n, line in enumerate(lines)]
        if len(outcomes) == len(steps):
            return outcomes
        last_words = _log(folder, len(outcomes))
        if code is None:
            hang = Outcome(
                False, error=f"it hung: no result in {self.timeout:g} s", log=last_words, died=True, hung=True
            )
            return outcomes + [hang] * (len(steps) - len(outcomes))
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return [*outcomes, Outcome(False, error=f"the process crashed ({how})", log=last_words, died=True)]

    def _wait(self, child: subprocess.Popen[bytes], progress: Sequence[Path]) -> int | None:
        """The exit status, or None once a whole timeout passes without any of the `progress` files growing."""
        written, deadline = 0, time.monotonic() + self.timeout
        while child.poll() is None and time.monotonic() < deadline:
            stop_if_interrupted()
            time.sleep(_POLL_SECONDS)
            if (size := sum(path.stat().st_size for path in progress)) > written:
                written, deadline = size, time.monotonic() + self.timeout
        return child.returncode


def _from_any_folder(folders: str) -> str:
    """A list of folders with none relative. An empty entry means the working folder."""
    return os.pathsep.join(map(_absolute, folders.split(os.pathsep)))


def _absolute(folder: str) -> str:
    if folder.startswith("$"):  # The dynamic loader expands $ORIGIN itself.
        return folder
    return str(Path(folder).absolute())


def _log(folder: Path, step: int) -> str:
    """The start and the end of a step's output: causes come first, and Triton may then dump a whole module."""
    try:
        with (folder / f"{step}.log").open("rb") as file:
            head = file.read(_LOG_TAIL_BYTES)
            file.seek(max(len(head), file.seek(0, 2) - _LOG_TAIL_BYTES))
            return (head + file.read()).decode(errors="replace").replace("\r\n", "\n")
    except FileNotFoundError:
        return ""

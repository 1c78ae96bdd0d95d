"""The user's command, and the environment in which it joins a rehearsal."""

import os
import shlex
import shutil
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ..._errors import MissingProgramError
from ..._system import interpreters, process
from ..._system.interpreters import Interpreter
from .rounds import ExitStatus
from .secrets import Secrets

# A script that sets PYTHONPATH for one of these would take it out of the rehearsal.
_PYTHON_PROGRAMS = ("python", "python3", "pytest", "torchrun")
_NVIDIA_SMI = "from _tritonpack_guest.rehearsal import session; session.answer_as_nvidia_smi()"
_TAIL_BYTES = 4000


class Command:
    """A command as it was typed, in the current environment or in that of the Python `named`."""

    def __init__(self, argv: Sequence[str], named: str | None) -> None:
        self.argv = list(argv)
        self.env = dict(os.environ)
        self._named = None
        if named is not None:
            self._named = interpreters.locate(named, "--python")
            self.env["PATH"] = os.pathsep.join([os.path.dirname(self._named), *os.get_exec_path()])
            if self.argv[0] in ("python", "python3"):
                self.argv[0] = self._named
        self._program = self._find_program()
        self.secrets = Secrets(argv, self.env)

    def _find_program(self) -> str:
        name = self.argv[0]
        if found := self._which(name):
            return found
        hint = "Activate the environment that has it, or name that with --python."
        if os.path.isfile(name):
            hint = f"Name what runs it, as in `-- python {shlex.quote(name)}`."
        elif "=" in name:
            hint = f"Set variables before tritonpack, or start the command with env: `-- env {shlex.quote(name)} ...`."
        elif " " in name:
            hint = "Leave out the quotes around the command, or give it to a shell: `-- sh -c '...'`."
        raise MissingProgramError(f"There is no command {name!r}.", hint)

    def _which(self, name: str) -> str | None:
        return shutil.which(name, path=self.env.get("PATH"))

    def interpreter(self) -> Interpreter:
        """The Python that the command most likely runs."""
        program = Path(self._program).absolute()
        if self._named is None and program.name.startswith("python"):
            return interpreters.named(str(program))
        beside = interpreters.python_in(program.parent.parent)
        is_in_a_venv = program.parent.with_name("pyvenv.cfg").is_file()
        if self._named is None and beside is not None and is_in_a_venv:
            return interpreters.named(beside)
        return interpreters.named(self._named or self._which("python") or "python3")

    def environment(
        self, variables: Mapping[str, str], first_on_paths: Mapping[str, str], shims: Path
    ) -> dict[str, str]:
        """The command's environment with these changes, and wrappers in `shims` that restore the PYTHONPATH entry."""
        env = {**self.env, **variables}
        env.pop("TRITON_ALWAYS_COMPILE", None)
        if "LD_LIBRARY_PATH" in first_on_paths:  # The GPUs are simulated.
            env.pop("CUDA_VISIBLE_DEVICES", None)
            _write_shim(shims / "nvidia-smi", [sys.executable, "-c", _NVIDIA_SMI], first_on_paths["PYTHONPATH"])
        for name in _PYTHON_PROGRAMS:
            if program := self._which(name):
                _write_shim(shims / name, [os.path.abspath(program)], first_on_paths["PYTHONPATH"])
        for name, first in {**first_on_paths, "PATH": str(shims)}.items():
            env[name] = os.pathsep.join(filter(None, (first, env.get(name))))
        return env

    def run(
        self,
        launcher: Sequence[str],
        env: Mapping[str, str],
        log: Path,
        timeout: float,
        has_news: Callable[[bool], bool],
    ) -> ExitStatus:
        """Run the command once, through any `launcher`, adding its output to `log`."""
        with log.open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"$ {shlex.join(self.secrets.command)}\n")
        try:
            code = process.run_until_silent([*launcher, self._program, *self.argv[1:]], env, log, timeout, has_news)
        except OSError as error:
            if error.filename != self._program:
                raise
            message = f"Cannot start {self.argv[0]}: {error.strerror}."
            raise MissingProgramError(
                message, "If it is a script, check its first line, or name what runs it."
            ) from None
        if code is None:
            return ExitStatus(None, f"it hung: no output, new kernel or test in {timeout:g} s")
        if code < 0:
            return ExitStatus(code, f"it was ended by a signal ({signal.strsignal(-code)})", crashed=True)
        return ExitStatus(code, f"it ended with exit status {code}")


def output_tail(log: Path) -> str:
    """The last whole lines of a log."""
    with log.open("rb") as file:
        start = max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES)
        file.seek(start)
        text = file.read().decode(errors="replace")
    if start:
        return text.partition("\n")[2]
    return text


def _write_shim(path: Path, argv: Sequence[str], startup: str) -> None:
    python_path = shlex.quote(startup) + '"${PYTHONPATH:+:$PYTHONPATH}"'
    script = f'#!/bin/sh\nPYTHONPATH={python_path} exec {shlex.join(argv)} "$@"\n'
    path.write_bytes(os.fsencode(script))
    path.chmod(0o755)

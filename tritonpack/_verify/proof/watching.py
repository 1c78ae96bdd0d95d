"""Recording which assemblers and headers an unpacked wheel really uses.

On Linux, scripts that keep a log take the place of the programs. On Windows the probe writes the
same logs: see `_guest/common/windows.py`.
"""

import os
import re
import shlex
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from ..._resources import PACKAGE
from ..._system.emulators import host_path
from ..._system.interpreters import Interpreter
from ..._triton.platform import WINDOWS, Gpu

_TARGET_FLAG = re.compile(r"(?:--gpu-name|-arch)[= ]sm_(\d{2,3})")


class Watcher:
    """Writes the scripts into `folder`, and reads their logs. `cc` is Triton's compiler."""

    def __init__(self, folder: Path, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self.cc = folder / "cc"
        self.header_logs = folder / "includes"
        self.assembler_logs = folder / "assembled"
        self._real_assemblers = folder / "real"
        self._crash_log = folder / "crashes"
        self._crash_log.touch()
        for subfolder in (self.header_logs, self.assembler_logs, self._real_assemblers):
            subfolder.mkdir()

    def watch_compiler(self, compiler: Sequence[str], libcuda: Path) -> None:
        """Make `cc` run this machine's compiler, and list the headers that it reads."""
        list_headers = f"-MD -MF {_quoted(self.header_logs)}/$$"
        # -O0 only saves time. An undeclared function is an error, as it is for users of GCC 14.
        options = f"-O0 -Werror=implicit-function-declaration -L{_quoted(libcuda.parent)}"
        _write_script(self.cc, f'exec {shlex.join(compiler)} "$@" {list_headers} {options}')

    def watch_cross_compiler(self, zig: Path, libcuda: Path) -> None:
        """Make `cc` run the pinned compiler, and list the headers that it reads."""
        script = [sys.executable, "-I", "-S", str(PACKAGE / "_guest/proof/cross_cc.py")]
        command = [*script, str(zig), str(libcuda), str(self.header_logs)]
        _write_script(self.cc, f'exec {shlex.join(command)} "$@"')

    def watch_assembler(self, program: Path) -> None:
        """Put a script in its place. Triton 2.x runs ptxas from C++, where nothing else sees it."""
        if not (program.is_file() and os.access(program, os.X_OK)):
            return
        real = program.rename(self._real_assemblers / program.name)
        log = _quoted(self.assembler_logs / "calls")
        command = shlex.join(self._command_for(real))
        # The shell gives 128 more than the number of a signal. ptxas's own errors give 1 or 255.
        note_crash = f'[ $code -gt 128 ] && [ $code -lt 160 ] && echo "$code $*" >> {_quoted(self._crash_log)}'
        _write_script(program, f'echo "$*" >> {log}\n{command} "$@"\ncode=$?\n{note_crash}\nexit $code')

    def _command_for(self, assembler: Path) -> list[str]:
        emulator = self._interpreter.emulator
        if emulator is None:
            return [str(assembler)]
        # ptxas needs libgcc_s, which a cross C library lacks and the Python's own environment has.
        libraries = Path(self._interpreter.path).resolve().parent.parent / "lib"
        return ["/usr/bin/env", f"LD_LIBRARY_PATH={libraries}", *emulator.words, str(assembler)]

    def take_assembled_gpus(self) -> set[Gpu]:
        """The GPUs that the wheel's own assemblers were asked for since the last call."""
        calls = ""
        for log in self.assembler_logs.iterdir():
            calls += log.read_text(errors="replace")
            log.unlink()
        return {Gpu.sm(int(number)) for number in _TARGET_FLAG.findall(calls)}

    def assembler_crashes(self) -> dict[Gpu, str]:
        """The GPUs for which one of the wheel's assemblers was ended by a signal, and which."""
        crashes = {}
        for line in self._crash_log.read_text(errors="replace").splitlines():
            code, _, arguments = line.partition(" ")
            for number in _TARGET_FLAG.findall(arguments):
                crashes[Gpu.sm(int(number))] = f"ptxas crashed ({signal.strsignal(int(code) - 128)})"
        return crashes

    def included_cuda_headers(self) -> set[Path]:
        """Every cuda.h that the C compiler really read, wherever it found it."""
        logs = [log.read_text(errors="replace") for log in self.header_logs.iterdir()]
        emulator = self._interpreter.emulator
        paths = [Path(host_path(name, emulator)) for name in self._files_in("\n".join(logs))]
        return {path.resolve() for path in paths if path.name == "cuda.h"}

    def _files_in(self, log: str) -> list[str]:
        if self._interpreter.platform.system != WINDOWS:
            return log.split()
        # TinyCC lists one path on each line, and does not escape its spaces.
        names = [line.strip(" \\").replace("\\ ", " ") for line in log.splitlines()]
        return [name.replace("/", "\\") for name in names]


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))


def _write_script(path: Path, body: str) -> None:
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)

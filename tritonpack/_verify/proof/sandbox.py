"""An unpacked wheel on a machine that appears to have no CUDA toolkit, with its use of programs logged."""

import os
import re
import shlex
import signal
import site
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..._errors import MissingProgramError
from ..._guest.common.job import Job
from ..._resources import PACKAGE
from ..._simulator.machine import DriverDescription, Simulator
from ..._system import process
from ..._system.interpreters import Interpreter, host_path, runs_under_wine
from ..._system.probes import Outcome, Probe
from ..._text import shorten
from ..._triton.payload import Slot
from ..._triton.platform import WINDOWS, Gpu
from . import zig

_TARGET_FLAG = re.compile(r"(?:--gpu-name|-arch)[= ]sm_(\d{2,3})")

# An allow-list: no TRITON_*, CUDA*, include path or CI secret reaches the wheel's code.
_KEPT_VARIABLES = re.compile(
    r"PATH|LANG|LC_\w+|LD_LIBRARY_PATH|USER|LOGNAME"
    r"|CONDA_(PREFIX|BUILD_SYSROOT)|NIX_(CC|CFLAGS|LDFLAGS|BINTOOLS)\w*"
    r"|SYSTEMROOT|SYSTEMDRIVE|WINDIR|COMSPEC|PATHEXT|USERNAME|PROCESSOR_ARCHITECTURE"
)
_ERROR_LINE = re.compile(
    r": (fatal )?error:|\b(fatal|error) +:"  # A C compiler's format, and ptxas's.
    r"|LLVM ERROR|Assertion `|cannot find -l"
)
_PTX_FILE = re.compile(r"/tmp/compile-ptx-[\w-]+,? ?")

_OR_STATIC = "or use --check static."
_INSTALL_PYTHON = f"Name a full install of Python, which has the folder include, {_OR_STATIC}"
_INSTALL_GCC = f"Install gcc and Python's headers (Debian: apt install gcc python3-dev), {_OR_STATIC}"
_INSTALL_LINKER = f"Install a complete C toolchain (Debian: apt install build-essential), {_OR_STATIC}"


class Watcher:
    """Records which assemblers and headers a wheel really uses. `cc` is Triton's compiler.

    On Linux, scripts in `folder` replace the programs and keep logs. On Windows the probe writes the
    same logs: see `_guest/common/windows.py`.
    """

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
        """Replace an assembler with a logging script. Triton 2.x runs ptxas from C++, where nothing else sees it."""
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
        return ["/usr/bin/env", f"LD_LIBRARY_PATH={libraries}", *emulator.argv, str(assembler)]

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


def require_c_compiler(interpreter: Interpreter) -> list[str]:
    """The command that Triton would compile its C modules with.

    It is empty where the wheel or tritonpack brings the compiler.
    """
    if interpreter.emulator is not None or interpreter.platform.system == WINDOWS:
        _require_headers(interpreter, _INSTALL_PYTHON)
        return []
    named = shlex.split(os.environ.get("CC", ""))
    programs = named[:1] or ["gcc", "clang"]
    compiler = process.require("--check full", _INSTALL_GCC, *programs)
    _require_headers(interpreter, _INSTALL_GCC)
    return [compiler, *named[1:]]


def kept_variables() -> dict[str, str]:
    """The user's variables that a wheel's code may see."""
    return {key: value for key, value in os.environ.items() if _KEPT_VARIABLES.fullmatch(key)}


def users_package_variables() -> dict[str, str]:
    """The variables with which a probe that is not isolated finds the user's own packages."""
    return {"PYTHONUSERBASE": site.getuserbase(), "PYTHONPATH": os.environ.get("PYTHONPATH", "")}


class UnpackedTriton(NamedTuple):
    """The Triton to run. `slots` have their paths in site-packages.

    Only the packages in `stub_packages` get stubs. A Triton that is `standalone`
    gets no compiler, no program on PATH and no help in finding the driver.
    """

    package: str
    slots: Mapping[str, Slot]
    stub_packages: Sequence[str]
    standalone: bool


class Sandbox:
    """Runs probes on the wheel that is unpacked in `folder/site`, and watches what they use."""

    def __init__(
        self,
        folder: Path,
        triton: UnpackedTriton,
        driver: DriverDescription,
        interpreter: Interpreter,
        timeout: float,
        fetch_cross_compiler: Callable[[], Path],
    ) -> None:
        self.folder = folder
        self.site = folder / "site"
        self.triton = triton
        self.driver = driver
        self._interpreter = interpreter
        self._timeout = timeout
        self._on_windows = interpreter.platform.system == WINDOWS
        for name in ("home", "tmp", "libcuda"):
            (folder / name).mkdir()
        self.simulator = Simulator(folder / "libcuda", interpreter.platform, driver)
        self.watcher = Watcher(folder, interpreter)
        self._machines_compiler: list[str] = []
        if not triton.standalone:
            self._machines_compiler = require_c_compiler(interpreter)
        if not self._on_windows:  # On Windows the probe writes the logs itself.
            self._watch_programs(fetch_cross_compiler)

    def _watch_programs(self, fetch_cross_compiler: Callable[[], Path]) -> None:
        libcuda = self.simulator.libcuda
        if self._machines_compiler:
            self.simulator.allow_linking()
            self.watcher.watch_compiler(self._machines_compiler, libcuda)
        elif not self.triton.standalone:
            zig.unpack(fetch_cross_compiler(), self.folder)
            self.watcher.watch_cross_compiler(self.folder / zig.PROGRAM, libcuda)
        assemblers = {slot.path for slot in self.triton.slots.values() if slot.executable}
        for path in assemblers:
            self.watcher.watch_assembler(self.site / path)

    def require_working_compiler(self) -> None:
        """Raise if the C compiler cannot link at all, which is no fault of the wheel's."""
        if not self._machines_compiler:
            return
        library = f"{self.folder}/tmp/empty.so"
        command = [str(self.watcher.cc), "-shared", "-x", "c", os.devnull, "-o", library]
        result = process.run(command, timeout=self._timeout)
        if not result.ok:
            message = f"The C compiler cannot link a library: {shorten(result.complaint)}"
            raise MissingProgramError(message, _INSTALL_LINKER)

    def simulated_probe(self, name: str, isolated: bool = True, **variables: str) -> Probe:
        """A probe of the wheel on a machine whose only driver is the simulated one."""
        if not self._on_windows:
            variables["CC"] = str(self.watcher.cc)
        probe = self.probe(name, isolated, **variables)
        job: Job = {
            **probe.job,
            "standalone": self.triton.standalone,
            "emulated": self._is_emulated(),
            # For the probe's own C code. This compiler is not logged, so only Triton's use of cuda.h is.
            "c_compiler": self._machines_compiler,
        }
        if "header" in self.triton.slots:
            job["header"] = self.triton.slots["header"].path
        return self.simulator.host(probe._replace(job=job))

    def variables(self, **more: str) -> dict[str, str]:
        """The environment of the wheel's code: only the allowed variables, and these."""
        home = str(self.folder / "home")
        env = {**kept_variables(), "HOME": home, "TMPDIR": str(self.folder / "tmp"), **more}
        if self.triton.standalone:
            env |= {"PATH": home, "CC": "no-compiler-is-allowed-here"}
        return env

    def probe(self, name: str, isolated: bool = True, **variables: str) -> Probe:
        """A probe of the wheel, with these variables added."""
        job: Job = {
            "site": str(self.site),
            "package": self.triton.package,
            "stub_packages": self.triton.stub_packages,
        }
        if self._on_windows:
            job["windows"] = {
                "home": str(self.folder / "home"),
                "includes": str(self.watcher.header_logs),
                "assembled": str(self.watcher.assembler_logs),
                "wine": self._is_emulated(),
            }
        return Probe(
            name=name,
            interpreter=self._interpreter.path,
            env=self.variables(**variables),
            scratch=self.folder,
            isolated=isolated,
            timeout=self._timeout,
            job=job,
            emulator=self._interpreter.emulator,
        )

    def _is_emulated(self) -> bool:
        return self._interpreter.emulator is not None or runs_under_wine()

    def error_of(self, outcome: Outcome) -> str:
        """Why a step failed, in one line that is the same on every run. Empty if it did not."""
        if outcome.ok:
            return ""
        text = cause_of(outcome)
        if self._on_windows:
            text = re.sub(r"\\+", "/", text)
        folder = re.escape(self.folder.as_posix().removeprefix(self.folder.drive))
        own_paths = rf"(/+\?/)?(\w:)?{folder}/(site/|(tmp|home)/[\w.-]+(/|, line \d+; )?)?"
        text = _one_line(re.sub(own_paths, "", text))
        return shorten(_PTX_FILE.sub("", text).rstrip(": "))


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))


def _write_script(path: Path, body: str) -> None:
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def _require_headers(interpreter: Interpreter, hint: str) -> None:
    if not interpreter.has_headers:
        message = f"--check full needs Python.h, which is not in {interpreter.include}."
        raise MissingProgramError(message, hint)


def cause_of(outcome: Outcome) -> str:
    """A compiler's own message if it left one, since that says more than the exception does."""
    error = _one_line(outcome.error)
    output = outcome.log.partition("Traceback (most recent call last)")[0]
    error_line = _first_error_line(output + outcome.error)
    if outcome.died:
        return f"{error}: {error_line}"
    return error_line or error


def _first_error_line(text: str) -> str:
    for line in map(str.strip, text.splitlines()):
        if _ERROR_LINE.search(line):
            return line
    return ""


def _one_line(text: str) -> str:
    return " ".join(text.split())

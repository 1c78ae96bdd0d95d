"""An unpacked wheel on a machine that appears to have no CUDA toolkit."""

import os
import re
import shlex
import site
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..._errors import MissingProgramError
from ..._simulator.machine import DriverDescription, Simulator
from ..._system import process
from ..._system.emulators import runs_under_wine
from ..._system.interpreters import Interpreter
from ..._system.probes import Outcome, Probe
from ..._text import shorten
from ..._triton.payload import Slot
from ..._triton.platform import WINDOWS
from . import zig
from .watching import Watcher

# An allow-list: no TRITON_*, CUDA*, include path or CI secret reaches the wheel's code.
_KEPT_VARIABLES = re.compile(
    r"PATH|LANG|LC_\w+|LD_LIBRARY_PATH|USER|LOGNAME"
    r"|CONDA_(PREFIX|BUILD_SYSROOT)|NIX_(CC|CFLAGS|LDFLAGS|BINTOOLS)\w*"
    r"|SYSTEMROOT|SYSTEMDRIVE|WINDIR|COMSPEC|PATHEXT|USERNAME|PROCESSOR_ARCHITECTURE"
)
_TELLING_LINE = re.compile(
    r": (fatal )?error:|\b(fatal|error) +:"  # As a C compiler says it, and as ptxas does.
    r"|LLVM ERROR|Assertion `|cannot find -l"
)
_PTX_FILE = re.compile(r"/tmp/compile-ptx-[\w-]+,? ?")

_OR_STATIC = "or use --check static."
_INSTALL_PYTHON = f"Name a full install of Python, which has the folder include, {_OR_STATIC}"
_INSTALL_GCC = f"Install gcc and Python's headers (Debian: apt install gcc python3-dev), {_OR_STATIC}"
_INSTALL_LINKER = f"Install a complete C toolchain (Debian: apt install build-essential), {_OR_STATIC}"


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


def _require_headers(interpreter: Interpreter, hint: str) -> None:
    if not interpreter.has_headers:
        message = f"--check full needs Python.h, which is not in {interpreter.include}."
        raise MissingProgramError(message, hint)


def users_package_variables() -> dict[str, str]:
    """The variables with which a probe that is not isolated finds the user's own packages."""
    return {"PYTHONUSERBASE": site.getuserbase(), "PYTHONPATH": os.environ.get("PYTHONPATH", "")}


class UnpackedTriton(NamedTuple):
    """The Triton to run. `slots` have their paths in site-packages.

    Only the packages in `stand_ins` are stood in for. A Triton that is `standalone` gets no
    compiler, no program on PATH and no help in finding the driver.
    """

    package: str
    slots: Mapping[str, Slot]
    stand_ins: Sequence[str]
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
        self.stand_in = Simulator(folder / "libcuda", interpreter.platform, driver)
        self.watcher = Watcher(folder, interpreter)
        self._machines_compiler: list[str] = []
        if not triton.standalone:
            self._machines_compiler = require_c_compiler(interpreter)
        if not self._on_windows:  # There the probe does the watching.
            self._watch_programs(fetch_cross_compiler)

    def _watch_programs(self, fetch_cross_compiler: Callable[[], Path]) -> None:
        libcuda = self.stand_in.libcuda
        if self._machines_compiler:
            self.stand_in.allow_linking()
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

    def stand_in_probe(self, name: str, isolated: bool = True, **variables: str) -> Probe:
        """A probe of the wheel on a machine whose only driver is the stand-in."""
        if not self._on_windows:
            variables["CC"] = str(self.watcher.cc)
        probe = self.probe(name, isolated, **variables)
        job = {
            **probe.job,
            "standalone": self.triton.standalone,
            "emulated": self._is_emulated(),
            # For the probe's own C. It is not watched, so only Triton's use of cuda.h is recorded.
            "c_compiler": self._machines_compiler,
        }
        if "header" in self.triton.slots:
            job["header"] = self.triton.slots["header"].path
        return self.stand_in.host(probe._replace(job=job))

    def probe(self, name: str, isolated: bool = True, **variables: str) -> Probe:
        """A probe of the wheel that sees only the allowed variables, and these."""
        home = str(self.folder / "home")
        env = {key: value for key, value in os.environ.items() if _KEPT_VARIABLES.fullmatch(key)}
        env |= {"HOME": home, "TMPDIR": str(self.folder / "tmp"), **variables}
        if self.triton.standalone:
            env |= {"PATH": home, "CC": "no-compiler-is-allowed-here"}
        job: dict[str, object] = {
            "site": str(self.site),
            "package": self.triton.package,
            "stand_ins": self.triton.stand_ins,
        }
        if self._on_windows:
            job["windows"] = {
                "home": home,
                "includes": str(self.watcher.header_logs),
                "assembled": str(self.watcher.assembler_logs),
                "wine": self._is_emulated(),
            }
        return Probe(
            name=name,
            interpreter=self._interpreter.path,
            env=env,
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
        text = _cause_of(outcome)
        if self._on_windows:
            text = re.sub(r"\\+", "/", text)
        folder = re.escape(self.folder.as_posix().removeprefix(self.folder.drive))
        own_paths = rf"(/+\?/)?(\w:)?{folder}/(site/|(tmp|home)/[\w.-]+(/|, line \d+; )?)?"
        text = _one_line(re.sub(own_paths, "", text))
        return shorten(_PTX_FILE.sub("", text).rstrip(": "))


def _cause_of(outcome: Outcome) -> str:
    """A compiler's own words if it left any, since they say more than the exception does."""
    error = _one_line(outcome.error)
    output = outcome.log.partition("Traceback (most recent call last)")[0]
    telling = _first_telling_line(output + outcome.error)
    if outcome.died:
        return f"{error}: {telling}"
    return telling or error


def _first_telling_line(text: str) -> str:
    for line in map(str.strip, text.splitlines()):
        if _TELLING_LINE.search(line):
            return line
    return ""


def _one_line(text: str) -> str:
    return " ".join(text.split())

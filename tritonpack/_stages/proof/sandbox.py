"""An unpacked wheel on a machine that appears to have no CUDA toolkit, with a record of what it used."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..._errors import MissingProgramError
from ..._resources import PACKAGE
from ..._stand_in.library import stand_in_driver
from ..._system import process
from ..._system.emulators import host_path, runs_under_wine
from ..._system.interpreters import Interpreter
from ..._system.probes import Outcome, Probe
from ..._text import shorten
from ..._triton.nvidia.versions import Cuda
from ..._triton.payload import Slot
from ..._triton.platform import WINDOWS, Gpu
from . import zig

# An allow-list: no TRITON_*, CUDA*, include path or CI secret reaches the wheel's code.
_KEPT_VARIABLES = re.compile(
    r"PATH|LANG|LC_\w+|LD_LIBRARY_PATH|USER|LOGNAME|CONDA_(PREFIX|BUILD_SYSROOT)|NIX_(CC|CFLAGS|LDFLAGS|BINTOOLS)\w*"
    r"|SYSTEMROOT|SYSTEMDRIVE|WINDIR|COMSPEC|PATHEXT|USERNAME|PROCESSOR_ARCHITECTURE"
)
_TELLING_LINE = re.compile(r": (fatal )?error:|\b(fatal|error) +:|LLVM ERROR|Assertion `|cannot find -l")


def require_c_compiler(interpreter: Interpreter) -> list[str]:
    """The command that Triton would compile its C modules with; none where the wheel or tritonpack brings that."""
    if interpreter.emulator is not None or interpreter.platform.system == WINDOWS:
        if not interpreter.has_headers:
            hint = "Name a full install of Python, which has the folder include, or use --check static."
            raise MissingProgramError(f"--check full needs Python.h, which is not in {interpreter.include}.", hint)
        return []
    hint = "Install gcc and Python's headers (Debian: apt install gcc python3-dev), or use --check static."
    named = shlex.split(os.environ.get("CC", ""))
    compiler = process.require("--check full", hint, *(named[:1] or ["gcc", "clang"]))
    if not interpreter.has_headers:
        raise MissingProgramError(f"--check full needs Python.h, which is not in {interpreter.include}.", hint)
    return [compiler, *named[1:]]


class Subject(NamedTuple):
    """The Triton to run. `slots` are by their paths in site-packages.

    Only the packages in `stand_ins` are stood in for, and the stand-in driver exports only `exports`.
    One that is `standalone` gets no compiler, no program on PATH and no help in finding the driver.
    """

    package: str
    slots: Mapping[str, Slot]
    stand_ins: Sequence[str]
    driver: str
    exports: Sequence[str]
    cuda: Cuda
    standalone: bool


class Sandbox:
    """Runs probes on the wheel that is unpacked in `folder/site`. `cross_compiler` fetches the pinned compiler."""

    def __init__(
        self,
        folder: Path,
        subject: Subject,
        interpreter: Interpreter,
        timeout: float,
        cross_compiler: Callable[[], Path],
    ) -> None:
        self.folder = folder
        self.site = folder / "site"
        self.subject = subject
        self._interpreter = interpreter
        self._timeout = timeout
        self._on_windows = interpreter.platform.system == WINDOWS
        for name in ("home", "tmp", "includes", "assembled", "libcuda", "real"):
            (folder / name).mkdir()
        name, library = stand_in_driver(subject.exports, interpreter.platform)
        self._libcuda = folder / "libcuda" / name
        self._libcuda.write_bytes(library)
        compiler = [] if subject.standalone else require_c_compiler(interpreter)
        self._machines_compiler = compiler
        if self._on_windows:
            return  # There the probe does the watching.
        if compiler:
            self._libcuda.with_name("libcuda.so").symlink_to(name)
            self._watch_compiler(compiler)
        elif not subject.standalone:
            zig.unpack(cross_compiler(), folder)
            command = (sys.executable, "-I", "-S", PACKAGE / "_probes/cross_cc.py", folder / zig.PROGRAM, self._libcuda)
            _write_script(folder / "cc", f'exec {shlex.join(map(str, (*command, folder / "includes")))} "$@"')
        for path in {slot.path for slot in subject.slots.values() if slot.executable}:
            self._watch_assembler(path)

    def _watch_compiler(self, compiler: list[str]) -> None:
        """Write the `cc` that Triton is given, which lists the headers that it reads."""
        dependencies = f"-MD -MF {_quoted(self.folder / 'includes')}/$$"
        # -O0 only saves time. An undeclared function is an error, as it is for users of GCC 14.
        options = f"-O0 -Werror=implicit-function-declaration -L{_quoted(self._libcuda.parent)}"
        _write_script(self.folder / "cc", f'exec {shlex.join(compiler)} "$@" {dependencies} {options}')

    def require_working_compiler(self) -> None:
        """Raise if the C compiler cannot link at all, which is no fault of the wheel's."""
        if not self._machines_compiler:
            return
        command = [f"{self.folder}/cc", "-shared", "-x", "c", os.devnull, "-o", f"{self.folder}/tmp/empty.so"]
        if not (result := process.run(command, timeout=self._timeout)).ok:
            raise MissingProgramError(
                f"The C compiler cannot link a library: {shorten(result.complaint)}",
                "Install a complete C toolchain (Debian: apt install build-essential), or use --check static.",
            )

    def _watch_assembler(self, path: str) -> None:
        """Put a logging script in its place. Triton 2.x runs ptxas from C++, where nothing else could see it."""
        program = self.site / path
        if program.is_file() and os.access(program, os.X_OK):
            real = program.rename(self.folder / "real" / program.name)
            emulator = self._interpreter.emulator
            # ptxas needs libgcc_s, which a cross C library lacks and the Python's own environment has.
            libraries = f"LD_LIBRARY_PATH={Path(self._interpreter.path).resolve().parent.parent / 'lib'}"
            command = shlex.join(["/usr/bin/env", libraries, *emulator.words, str(real)] if emulator else [str(real)])
            _write_script(program, f'echo "$*" >> {_quoted(self.folder / "assembled/calls")}\nexec {command} "$@"')

    def take_assembled_gpus(self) -> set[Gpu]:
        """The GPUs that the wheel's own assemblers were asked for since the last call."""
        calls = ""
        for log in (self.folder / "assembled").iterdir():
            calls += log.read_text(errors="replace")
            log.unlink()
        return {Gpu.sm(int(number)) for number in re.findall(r"(?:--gpu-name|-arch)[= ]sm_(\d{2,3})", calls)}

    def included_cuda_headers(self) -> set[Path]:
        """Every cuda.h that the C compiler really read, wherever it found it."""
        text = "\n".join(file.read_text(errors="replace") for file in (self.folder / "includes").iterdir())
        # TinyCC lists one path on each line, and does not escape its spaces.
        listed = (
            [line.strip(" \\").replace("\\ ", " ") for line in text.splitlines()] if self._on_windows else text.split()
        )
        paths = (
            host_path(path.replace("/", "\\") if self._on_windows else path, self._interpreter.emulator)
            for path in listed
        )
        return {Path(path).resolve() for path in paths if Path(path).name == "cuda.h"}

    def stand_in_probe(self, name: str, isolated: bool = True, **variables: str) -> Probe:
        """A probe on a machine whose only driver is the stand-in."""
        libraries = os.pathsep.join(filter(None, [str(self._libcuda.parent), os.environ.get("LD_LIBRARY_PATH")]))
        if not self._on_windows:
            variables |= {"CC": str(self.folder / "cc"), "LD_LIBRARY_PATH": libraries}
        probe = self.probe(name, isolated, **variables)
        cuda = self.subject.cuda
        driver = {"libcuda": str(self._libcuda), "exports": self.subject.exports, "standalone": self.subject.standalone}
        job = {**probe.job, **driver, "cuda_version": cuda.major * 1000 + cuda.minor * 10}
        job["emulated"] = self._interpreter.emulator is not None or runs_under_wine()
        # For the probe's own C. It is not watched, so that only Triton's use of cuda.h is recorded.
        job["c_compiler"] = self._machines_compiler
        if header := self.subject.slots.get("header"):
            job["header"] = header.path
        return probe._replace(job=job)

    def probe(self, name: str, isolated: bool = True, **variables: str) -> Probe:
        """A probe of the wheel that sees only the allowed variables, and these."""
        env = {key: value for key, value in os.environ.items() if _KEPT_VARIABLES.fullmatch(key)}
        env |= {"HOME": str(self.folder / "home"), "TMPDIR": str(self.folder / "tmp"), **variables}
        if self.subject.standalone:
            env |= {"PATH": str(self.folder / "home"), "CC": "no-compiler-is-allowed-here"}
        job: dict[str, object] = {"site": str(self.site), "package": self.subject.package}
        job["stand_ins"], emulator = self.subject.stand_ins, self._interpreter.emulator
        if self._on_windows:
            folders = {name: str(self.folder / name) for name in ("home", "includes", "assembled")}
            job["windows"] = {**folders, "wine": emulator is not None or runs_under_wine()}
        return Probe(name, self._interpreter.path, env, self.folder, isolated, self._timeout, job, emulator)

    def describe(self, outcome: Outcome) -> str:
        """Why a step failed, in one line that is the same on every run."""
        output = outcome.log.partition("Traceback (most recent call last)")[0]
        lines = [line.strip() for line in (output + outcome.error).splitlines() if line.strip()]
        telling = next(filter(_TELLING_LINE.search, lines), "")
        error = " ".join(outcome.error.split())
        text = f"{error}: {telling}" if outcome.died else telling or error
        folder = re.escape(self.folder.as_posix().removeprefix(self.folder.drive))
        text = re.sub(r"\\+", "/", text) if self._on_windows else text
        text = re.sub(rf"(/+\?/)?(\w:)?{folder}/(site/|(tmp|home)/[\w.-]+(/|, line \d+; )?)?", "", text)
        return shorten(re.sub(r"/tmp/compile-ptx-[\w-]+,? ?", "", " ".join(text.split())).rstrip(": "))


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))


def _write_script(path: Path, body: str) -> None:
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)

"""Compile and link a kernel ahead of time with Triton's two commands, build their C and call it."""

import ctypes
import runpy
import struct
import subprocess
import sys
from pathlib import Path
from typing import List

from ..common import loading
from ..common.protocol import Job
from ..common.stubs import CurrentGpu
from ..cuda.driver import StandInDriver
from ..cuda.machine import StandInMachine
from .extras import NotTriedError, has_part, new_folder, release, require_equal

_KERNEL = """\
import {package} as triton
import {package}.language as tl

@triton.jit
def fill(out, value, COUNT: tl.constexpr):
    tl.store(out + tl.arange(0, COUNT), value)
"""
_ADDRESS = 0x7F0800000800
_VALUE = -77
_GRID = (3, 2, 1)
_START_OF_CUBIN = "0x7f, 0x45, 0x4c, 0x46"


def use(job: Job, machine: StandInMachine, gpu: str) -> str:
    """The C is built only where the proof has this machine's compiler."""
    if not has_part("tools.compile") and not has_part("tools.link"):
        raise NotTriedError("this Triton has no triton.tools.compile")
    folder = Path(new_folder(job))
    sources = _write_as_c(folder)
    if not job["c_compiler"]:
        return "a kernel for %s was written as C and linked; the C was not built" % gpu
    _call(machine.driver, _build(job, folder, sources))
    return "a kernel for %s was written as C, linked and built, and its call reached the driver" % gpu


def _write_as_c(folder: Path) -> List[Path]:
    """Run both of Triton's commands, and return the C files that they wrote."""
    script = folder / "kernel.py"
    script.write_text(_KERNEL.format(package=loading.part().__name__))

    arguments = [str(script), "--kernel-name", "fill", "--signature", "*i32:16, i32, 32"]
    if _grid_is_compiled_in():
        arguments += ["--grid", "%d,%d,%d" % _GRID]
    arguments += ["--out-name", "fill", "--out-path", str(folder / "fill")]
    _run_tool("compile", arguments)
    source = _written(folder, "fill*.c", "compile", _START_OF_CUBIN)
    header = _written(folder, "fill*.h", "compile", "fill")

    _run_tool("link", [str(header), "--out", str(folder / "linked")])
    linked = _written(folder, "linked.c", "link", "load_fill")
    _written(folder, "linked.h", "link", "load_fill")
    return [source, linked]


def _grid_is_compiled_in() -> bool:
    """In 2.1, each call gives the grid."""
    return release() >= (2, 2)


def _run_tool(name: str, arguments: List[str]) -> None:
    """As `python -m` would, but in this process, which has already imported Triton."""
    sys.argv = [name, *arguments]
    try:
        runpy.run_module("%s.tools.%s" % (loading.part().__name__, name), run_name="__main__")
    except SystemExit as ending:
        if ending.code:
            raise


def _written(folder: Path, pattern: str, tool: str, text: str) -> Path:
    """The file that a tool must have written, with this text in it."""
    for path in folder.glob(pattern):
        if text in path.read_text():
            return path
    suffix = Path(pattern).suffix
    raise RuntimeError("triton.tools.%s wrote no %s file with the kernel in it" % (tool, suffix))


def _build(job: Job, folder: Path, sources: List[Path]) -> Path:
    """Compile the sources as one, so that cuda.h is read once."""
    whole = folder / "whole.c"
    whole.write_text("".join('#include "%s"\n' % source.name for source in sources))
    library = folder / "whole.so"
    includes = Path(job["site"], job["header"]).parent
    options = ["-shared", "-fPIC", "-O0", "-w", "-I%s" % includes, "-o", str(library)]
    subprocess.check_call([*job["c_compiler"], str(whole), job["libcuda"], *options])
    return library


def _call(driver: StandInDriver, path: Path) -> None:
    library = ctypes.CDLL(str(path))
    sent = [struct.pack("Q", _ADDRESS), struct.pack("i", _VALUE)]
    driver.argument_sizes = [len(value) for value in sent]
    driver.launches.clear()
    library.load_fill()
    stream = ctypes.c_void_p(CurrentGpu.stream)
    out = ctypes.c_uint64(_ADDRESS)
    if _grid_is_compiled_in():
        status = library.fill_default(stream, out, _VALUE)
    else:
        status = library.fill(stream, *_GRID, out, _VALUE)
    require_equal("the linked kernel returned the wrong status", status, 0)
    launches = [(launch.grid, launch.stream, launch.arguments) for launch in driver.launches]
    wanted = [(_GRID, CurrentGpu.stream, sent)]
    require_equal("the linked kernel made the wrong launches", launches, wanted)

"""The extra checks that use Triton's tools: the ahead-of-time compiler, the profiler and the interpreter."""

import array
import ctypes
import importlib
import multiprocessing
import os
import re
import runpy
import site
import struct
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, Iterable, List, Tuple

from ..common import loading, stubs
from ..common.job import Job
from ..common.stubs import current_gpu
from ..cuda.recording import RecordingDriver
from .extras import Machine, NotTriedError, has_module, new_folder, release, require_equal

_AOT_KERNEL = """\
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

_FIRST_TO_USE_ITS_OWN_CUPTI = (3, 3)
_BLACKWELL = 100
_REFUSED_BY_CUPTI = re.compile(r"Failed to execute cupti\w+")
_LOADED_CUPTI = re.compile(r" (/.*/libcupti\.so[\d.]*)$", re.MULTILINE)

tl = loading.import_module("language")

_INTERPRETER = "runtime.interpreter"
_FIRST_FOR_NUMPY_2 = (3, 2)
_COUNT = 13
_BLOCK = 8
_UNTOUCHED = -1.0


def use_aot(job: Job, machine: Machine, gpu: str) -> str:
    """Compile and link a kernel ahead of time with Triton's two commands, build their C and call it.

    The C is built only where the proof has this machine's compiler.
    """
    if not has_module("tools.compile") and not has_module("tools.link"):
        raise NotTriedError("this Triton has no triton.tools.compile")
    folder = Path(new_folder(job))
    sources = _write_as_c(folder)
    if not job["c_compiler"]:
        return "a kernel for %s was written as C and linked; the C was not built" % gpu
    _call_c(machine.driver, _build_c(job, folder, sources))
    return "a kernel for %s was written as C, linked and built, and its call reached the driver" % gpu


def use_profiler(job: Job, machine: Machine, gpu: str) -> str:
    """Start the profiler as far as it goes with no GPU: until CUPTI is loaded and finds no driver.

    A CUPTI from this machine's toolkit does not count.
    """
    if not has_module("profiler"):
        raise NotTriedError("this Triton has no profiler")
    loading.import_module("profiler")
    if not gpu:
        raise NotTriedError("it imports, but can be started only for one of NVIDIA's GPUs")
    if os.name == "nt" or job["emulated"]:
        raise NotTriedError("it imports, but is not started on Windows or under an emulator")
    if not has_module("profiler.profile"):
        raise NotTriedError("it imports, but is not Proton, which alone can be started")
    if release() < _FIRST_TO_USE_ITS_OWN_CUPTI:
        reason = "it imports, but this Triton takes CUPTI from a CUDA toolkit, so it is not started"
        raise NotTriedError(reason)
    return "it imports, and starting it loads %s" % " and ".join(_start_with_each_cupti(job))


# This kernel has no loop whose bound is an argument: with NumPy 2.4, upstream's 3.6 fails at that.
def squares(source, out, count):  # type: ignore[no-untyped-def]  # Triton reads annotations as argument types.
    """Store each value's square, plus the value."""
    at = tl.program_id(0) * 8 + tl.arange(0, 8)
    values = tl.load(source + at, mask=at < count)
    tl.store(out + at, values * values + values, mask=at < count)


class _HostTensor:
    """What the interpreter needs of a tensor and of its storage. A copy is the tensor itself."""

    device = "cpu"

    def __init__(self, values: Iterable[float]) -> None:
        self.values = array.array("f", values)
        self.dtype = tl.float32
        self.data = self

    def data_ptr(self) -> int:
        return self.values.buffer_info()[0]

    def storage_offset(self) -> int:
        return 0

    def size(self) -> Tuple[int]:
        return (len(self.values),)

    def stride(self) -> Tuple[int]:
        return (1,)

    def _itself(self, *args: Any, **kwargs: Any) -> "_HostTensor":
        return self

    cpu = to = copy_ = untyped_storage = new_empty = set_ = _itself


def use_interpreter(job: Job, machine: Machine, gpu: str) -> str:
    """Run a kernel in Triton's interpreter. Two programs share the values, and the second masks its last few.

    The interpreter alters `triton.language` for good, so nothing can compile afterwards.
    """
    if not has_module(_INTERPRETER):
        if has_module("interpreter"):
            raise NotTriedError("this Triton's interpreter computes with torch on a GPU")
        raise NotTriedError("this Triton has no interpreter")
    if job["emulated"]:
        _require_numpy_that_survives()
    numpy_version = _import_numpy()
    os.environ["TRITON_INTERPRET"] = "1"
    source = _HostTensor(number / 2 for number in range(2 * _BLOCK))
    out = _HostTensor([_UNTOUCHED] * 2 * _BLOCK)
    machine.triton.jit(squares)[(2,)](source, out, _COUNT)

    stored_nothing = set(out.values) == {_UNTOUCHED}
    if stored_nothing and release() < _FIRST_FOR_NUMPY_2 and not numpy_version.startswith("1."):
        reason = "like upstream's release, it stores nothing with NumPy %s; it needs numpy<2"
        raise NotTriedError(reason % numpy_version)
    wanted = [value * value + value for value in source.values[:_COUNT]]
    wanted += [_UNTOUCHED] * (2 * _BLOCK - _COUNT)
    require_equal("the kernel stored the wrong numbers", out.values.tolist(), wanted)
    return "a kernel gave the right numbers, with NumPy %s" % numpy_version


def _write_as_c(folder: Path) -> List[Path]:
    """Run both of Triton's commands, and return the C files that they wrote."""
    script = folder / "kernel.py"
    script.write_text(_AOT_KERNEL.format(package=loading.import_module().__name__))

    argv = [str(script), "--kernel-name", "fill", "--signature", "*i32:16, i32, 32"]
    if _grid_is_compiled_in():
        argv += ["--grid", "%d,%d,%d" % _GRID]
    argv += ["--out-name", "fill", "--out-path", str(folder / "fill")]
    _run_tool("compile", argv)
    source = _written(folder, "fill*.c", "compile", _START_OF_CUBIN)
    header = _written(folder, "fill*.h", "compile", "fill")

    _run_tool("link", [str(header), "--out", str(folder / "linked")])
    linked = _written(folder, "linked.c", "link", "load_fill")
    _written(folder, "linked.h", "link", "load_fill")
    return [source, linked]


def _grid_is_compiled_in() -> bool:
    """Whether the grid is fixed at compile time. In Triton 2.1, each call gives it."""
    return release() >= (2, 2)


def _run_tool(name: str, argv: List[str]) -> None:
    """Run one of `triton.tools` as `python -m` would, but in this process, which has already imported Triton."""
    sys.argv = [name, *argv]
    try:
        runpy.run_module("%s.tools.%s" % (loading.import_module().__name__, name), run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise


def _written(folder: Path, pattern: str, tool: str, text: str) -> Path:
    """The file that a tool must have written, with this text in it."""
    for path in folder.glob(pattern):
        if text in path.read_text():
            return path
    suffix = Path(pattern).suffix
    raise RuntimeError("triton.tools.%s wrote no %s file with the kernel in it" % (tool, suffix))


def _build_c(job: Job, folder: Path, sources: List[Path]) -> Path:
    """Compile the sources as one, so that cuda.h is read once."""
    whole = folder / "whole.c"
    whole.write_text("".join('#include "%s"\n' % source.name for source in sources))
    library = folder / "whole.so"
    includes = Path(job["site"], job["header"]).parent
    options = ["-shared", "-fPIC", "-O0", "-w", "-I%s" % includes, "-o", str(library)]
    subprocess.check_call([*job["c_compiler"], str(whole), job["libcuda"], *options])
    return library


def _call_c(driver: RecordingDriver, path: Path) -> None:
    library = ctypes.CDLL(str(path))
    sent = [struct.pack("Q", _ADDRESS), struct.pack("i", _VALUE)]
    driver.argument_sizes = [len(value) for value in sent]
    driver.launches.clear()
    library.load_fill()
    stream = ctypes.c_void_p(current_gpu.stream)
    out = ctypes.c_uint64(_ADDRESS)
    if _grid_is_compiled_in():
        status = library.fill_default(stream, out, _VALUE)
    else:
        status = library.fill(stream, *_GRID, out, _VALUE)
    require_equal("the linked kernel returned the wrong status", status, 0)
    launches = [(launch.grid, launch.stream, launch.arguments) for launch in driver.launches]
    wanted = [(_GRID, current_gpu.stream, sent)]
    require_equal("the linked kernel made the wrong launches", launches, wanted)


def _start_with_each_cupti(job: Job) -> List[str]:
    """The CUPTI for the current GPU, and then the one for Blackwell if that is another."""
    if not _has_cupti_for_blackwell():
        return [_start_profiler(job, current_gpu.capability)]
    # A process loads CUPTI once, so one of the two needs a copy of this process, made beforehand.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as copy:
        for_blackwell = copy.submit(_start_profiler, job, _BLACKWELL).result()
    for_current_gpu = _start_profiler(job, current_gpu.capability)
    if for_current_gpu == for_blackwell:
        return [for_current_gpu]
    return [for_current_gpu, for_blackwell]


def _has_cupti_for_blackwell() -> bool:
    knobs = loading.first_module("knobs")
    return knobs is not None and hasattr(knobs.proton, "cupti_lib_blackwell_dir")


def _start_profiler(job: Job, capability: int) -> str:
    """Start the profiler for a GPU, and return where in the wheel the CUPTI that it loaded is."""
    current_gpu.capability = capability
    try:
        loading.import_module("profiler").start(os.path.join(new_folder(job), "profile"))
    except RuntimeError as error:
        if not _REFUSED_BY_CUPTI.search(str(error)):
            raise
    site = os.path.realpath(job["site"])
    for path in _loaded_cuptis():
        if path.startswith(site + os.sep):
            return os.path.relpath(path, site)
    raise RuntimeError("starting the profiler loaded no CUPTI from the wheel")


def _loaded_cuptis() -> List[str]:
    with open("/proc/self/maps", "rb") as maps:
        return _LOADED_CUPTI.findall(os.fsdecode(maps.read()))


def _require_numpy_that_survives() -> None:
    """Under some releases of Wine, importing NumPy 2 ends the process, whatever the wheel."""
    if subprocess.call([sys.executable, "-B", "-c", "import numpy"]) != 0:
        raise NotTriedError("it needs NumPy, which this Python cannot import under its emulator")


def _import_numpy() -> str:
    """Import NumPy, which Triton does not require, from this Python's own packages."""
    was_stubbed = stubs.withdraw("numpy")
    site.main()  # Those packages were hidden until now.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads would spin.
    try:
        numpy = importlib.import_module("numpy")
    except ImportError:
        python = "Python %d.%d" % sys.version_info[:2]
        reason = "it needs NumPy, which the %s that ran the proof cannot import" % python
        raise NotTriedError(reason) from None
    if was_stubbed:  # 2.2 and 2.3 import the interpreter with everything else.
        importlib.reload(loading.import_module(_INTERPRETER))
    return str(numpy.__version__)

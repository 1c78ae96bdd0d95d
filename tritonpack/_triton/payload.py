"""The files that a Triton needs for each vendor's GPUs, their paths, and the parts that a wheel may leave out."""

import re
from collections.abc import Iterable
from enum import StrEnum
from typing import Literal, NamedTuple

from .platform import WINDOWS, Gpu, Platform, Vendor

Part = Literal["ptxas", "libdevice", "header"]
PARTS: tuple[Part, ...] = ("ptxas", "libdevice", "header")
PTXAS = "ptxas"
SECOND_PTXAS = "ptxas-blackwell"
ASSEMBLERS = (PTXAS, SECOND_PTXAS)
LIBDEVICE_FILE = "libdevice.10.bc"
HEADER_FILE = "cuda.h"
# Where Triton 2, and then Triton 3, keeps NVIDIA's files.
OLD_FOLDER = "third_party/cuda"
NEW_FOLDER = "backends/nvidia"
OLD_ROOT = f"triton/{OLD_FOLDER}"
NEW_ROOT = f"triton/{NEW_FOLDER}"

_NVIDIA_FILE = re.compile(rf"/({OLD_FOLDER}|{NEW_FOLDER})/(bin/|include/|lib/(cupti|libdevice))")

# AMD's GPUs, and the files that Triton's backend for them needs.
AMD_GPUS = tuple(Gpu(Vendor.AMD, number) for number in (0x90A, 0x942, 0x950, 0x1100, 0x1201))
AMD_BACKEND = "backends/amd"
# Triton 2 was built for one vendor or the other. AMD's builds keep their files here.
OLD_AMD_BACKEND = "third_party/rocm"
AMD_DEVICE_LIBRARIES = ("ocml.bc", "ockl.bc")
# driver.c is compiled, with this header, before the first launch.
AMD_DRIVER_FILES = ("driver.c", "include/hip/hip_runtime.h")
AMD_CODE_GENERATOR_FILE = "libtriton_amd_codegen.so"
AMD_LINKER = "llvm/bin/ld.lld"

_NVIDIA = "(backends/nvidia|third_party/cuda)"
_CUPTI = rf"{_NVIDIA}/(lib/cupti[^/]*/|include/(.+/)?(cupti|nvperf|generated_)).+"

# How Triton's code finds an assembler, once an edit has made both names lead to one file.
SHARED_PTXAS = '"bin", binary.replace("-blackwell", ""))'


class Layout(NamedTuple):
    """Where a Triton looks for NVIDIA's files, and the assemblers that it calls.

    If `shared`, one file acts as every assembler.
    """

    root: str
    assemblers: tuple[str, ...]
    shared: bool = False

    @property
    def usual_root(self) -> str:
        """What `root` would be if the package were `triton`. Recipes name a layout by that."""
        if self.root.endswith(NEW_FOLDER):
            return NEW_ROOT
        return OLD_ROOT


class Slot(NamedTuple):
    """A path that one part of a toolchain must fill."""

    part: Part
    path: str
    executable: bool = False


def needed_files(layout: Layout, platform: Platform) -> dict[str, Slot]:
    """The slots to fill, by the names that checks use: each assembler, `libdevice` and `header`."""
    slots = {}
    for assembler in layout.assemblers:
        program = PTXAS if layout.shared else assembler
        slots[assembler] = Slot("ptxas", program_path(layout, program, platform), executable=True)
    slots["libdevice"] = Slot("libdevice", f"{layout.root}/lib/{LIBDEVICE_FILE}")
    slots["header"] = Slot("header", f"{layout.root}/include/{HEADER_FILE}")
    return slots


def program_path(layout: Layout, name: str, platform: Platform) -> str:
    """Where a Triton looks for one of NVIDIA's programs."""
    path = f"{layout.root}/bin/{name}"
    if platform.system == WINDOWS:
        return f"{path}.exe"
    return path


def is_nvidia_file(name: str) -> bool:
    """Whether a wheel's member is NVIDIA's own, and not the code of Triton's that lies beside it."""
    return bool(_NVIDIA_FILE.search(name))


class OptionalPart(StrEnum):
    """A part that a wheel may leave out.

    Its value is the id that build records store, which must never change.
    As text it is a phrase for people, which may be reworded at will.
    """

    PROFILER = "profiler"
    DISASSEMBLERS = "disassemblers"
    TEST_LIBRARIES = "test-libraries"
    AMD_CODE_GENERATOR = "amd-code-generator"
    SECOND_COPY = "second-ptxas"

    def __str__(self) -> str:
        return _PHRASES.get(self, self.value)

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    @classmethod
    def _missing_(cls, value: object) -> "OptionalPart | None":
        """Accept the id of a part that a later release has added. It is shown as that id."""
        if not isinstance(value, str):
            return None
        part = str.__new__(cls, value)
        part._name_ = value
        part._value_ = value
        return part


PROFILER = OptionalPart.PROFILER
DISASSEMBLERS = OptionalPart.DISASSEMBLERS
TEST_LIBRARIES = OptionalPart.TEST_LIBRARIES
AMD_CODE_GENERATOR = OptionalPart.AMD_CODE_GENERATOR
SECOND_COPY = OptionalPart.SECOND_COPY

_PHRASES = {
    PROFILER: "the profiler and CUPTI",
    DISASSEMBLERS: "the disassemblers",
    TEST_LIBRARIES: "test libraries",
    AMD_CODE_GENERATOR: "AMD's code generator",
    SECOND_COPY: "a second copy of ptxas",
}
_PATTERNS = {
    PROFILER: rf"profiler/.+|_C/libproton\..+|{_CUPTI}",
    DISASSEMBLERS: rf"{_NVIDIA}/bin/(cuobjdump|nvdisasm)",
    TEST_LIBRARIES: r"(instrumentation|plugins)/lib[^/]+\.so[\w.]*|FileCheck",
    AMD_CODE_GENERATOR: rf"{AMD_BACKEND}/(lib/{AMD_CODE_GENERATOR_FILE}|{AMD_LINKER})",
    SECOND_COPY: rf"{_NVIDIA}/bin/ptxas-blackwell",
}


def optional_parts(paths: Iterable[str]) -> dict[OptionalPart, tuple[str, ...]]:
    """A package's optional files, by the part that they make up."""
    ordered = sorted(paths)
    found = {}
    for part, pattern in _PATTERNS.items():
        files = tuple(path for path in ordered if re.fullmatch(pattern, path))
        if files:
            found[part] = files
    return found

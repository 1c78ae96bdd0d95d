"""The parts of a Triton that compiling and launching on NVIDIA's GPUs never use."""

import re
from collections.abc import Iterable
from enum import StrEnum

from . import amd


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

_NVIDIA = "(backends/nvidia|third_party/cuda)"
_CUPTI = rf"{_NVIDIA}/(lib/cupti[^/]*/|include/(.+/)?(cupti|nvperf|generated_)).+"
_PATTERNS = {
    PROFILER: rf"profiler/.+|_C/libproton\..+|{_CUPTI}",
    DISASSEMBLERS: rf"{_NVIDIA}/bin/(cuobjdump|nvdisasm)",
    TEST_LIBRARIES: r"(instrumentation|plugins)/lib[^/]+\.so[\w.]*|FileCheck",
    AMD_CODE_GENERATOR: rf"{amd.BACKEND}/(lib/{amd.CODE_GENERATOR}|{amd.LINKER})",
    SECOND_COPY: rf"{_NVIDIA}/bin/ptxas-blackwell",
}

# How Triton's code finds an assembler, once an edit has made both names lead to one file.
SHARED_PTXAS = '"bin", binary.replace("-blackwell", ""))'


def optional_parts(paths: Iterable[str]) -> dict[OptionalPart, tuple[str, ...]]:
    """Those of a package's files that are optional, by the part that they make up."""
    ordered = sorted(paths)
    found = {}
    for part, pattern in _PATTERNS.items():
        files = tuple(path for path in ordered if re.fullmatch(pattern, path))
        if files:
            found[part] = files
    return found

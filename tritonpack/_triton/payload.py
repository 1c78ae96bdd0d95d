"""Which of NVIDIA's files a Triton needs, and where: the one map from part to path."""

import re
from typing import Literal, NamedTuple

from .platform import WINDOWS, Platform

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

"""The files that a wheel's record says were removed or changed on purpose."""

import re

from ..._catalog.build_record import BuildRecord, Edit, Minimal, Slim, Stamp, Standalone, Transform
from ..._catalog.file_list import ENTRY_POINTS
from ..._scan.contents import Contents
from ..._triton.optional_parts import optional_parts

# What `--slim` strips: Triton's own libraries, and not those of a GPU's vendor.
_STRIPPED = re.compile(r"triton/(?!backends/|third_party/).*\.so(\.[\w.]+)?")
_TOOLCHAIN = re.compile(r".+/(bin/ptxas(-blackwell)?(\.exe)?|lib/libdevice\.10\.bc|include/cuda\.h)")


class DeclaredFiles:
    """Says which differences the record allows. Each path is a file's in upstream's wheel."""

    def __init__(self, wheel: Contents, record: BuildRecord | None) -> None:
        self._has_record = record is not None
        self._is_slim = False
        self._left_out_parts: set[str] = set()
        self._changed: set[str] = set()
        # A missing assembler, libdevice or cuda.h has a check of its own, which knows the cure.
        self._checked_elsewhere = {slot.path for slot in wheel.slots.values()}
        if record is not None:
            for transform in record.transforms:
                self._add(transform)

    def as_removed(self, path: str) -> bool:
        """Whether the wheel may lack this file."""
        if path in self._checked_elsewhere:
            return True
        if self._is_slim and path.endswith(".a"):
            return True
        parts = optional_parts([path.removeprefix("triton/")])
        return any(part in self._left_out_parts for part in parts)

    def as_changed(self, path: str) -> bool:
        """Whether the wheel may have other bytes in this file, or have added it."""
        if self._has_record and _TOOLCHAIN.fullmatch(path):
            return True
        if self._is_slim and _STRIPPED.fullmatch(path):
            return True
        return path in self._changed

    def _add(self, transform: Transform) -> None:
        match transform:
            case Slim():
                self._is_slim = True
            case Edit() | Stamp():
                self._add_changed(transform.file)
            case Minimal():
                self._left_out_parts.update(transform.left_out)
                self._add_changed(*transform.files, *(edit.file for edit in transform.edits))
                if transform.profiler_command:
                    self._changed.add(ENTRY_POINTS)
            case Standalone():
                self._add_changed(transform.edit.file, *transform.files, *transform.modules)

    def _add_changed(self, *inside_package: str) -> None:
        self._changed.update(f"triton/{path}" for path in inside_package)

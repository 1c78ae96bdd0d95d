"""A base wheel without the parts that compiling and launching on NVIDIA's GPUs never use."""

import re
import shlex
from typing import NamedTuple

from ..._catalog.build_record import BUILD_RECORD_FILE, Edit, Minimal, parse_build_record
from ..._resources import shipped_text
from ..._shipped.left_out import message
from ..._triton.code import MAX_SOURCE_BYTES, Behaviour
from ..._triton.payload import AMD_BACKEND, AMD_CODE_GENERATOR_FILE, SHARED_PTXAS, OptionalPart, optional_parts
from ..._wheels.base_wheel import BaseWheel
from .edit import edit_base

# The module that the wheel gets, which says why a part is absent.
_HELPER = "_left_out"
_OWN_PTXAS = '"bin", binary)'
_FILES_THAT_FIND_PTXAS = ("knobs.py", "backends/nvidia/compiler.py")


class _Guard(NamedTuple):
    """A check to insert after `anchor`, where Triton first uses an optional part.

    The check raises unless `variable` names another copy. `called` is the wheel's own name for the part.
    """

    file: str
    anchor: str
    called: str
    variable: str


_GUARDS = {
    OptionalPart.DISASSEMBLERS: _Guard(
        file="tools/disasm.py",
        anchor="def path_to_cuobjdump():\n",
        called="the disassemblers",
        variable="TRITON_CUOBJDUMP_PATH",
    ),
    OptionalPart.AMD_CODE_GENERATOR: _Guard(
        file=f"{AMD_BACKEND}/compiler.py",
        anchor="codegen_path() -> str:\n",
        called="AMD's code generator",
        variable="TRITON_AMD_CODEGEN_PATH",
    ),
}


class _Rewrite(NamedTuple):
    """A text replacement in one file. `HELPER` stands for the helper module."""

    file: str
    old: str
    new: str


_WITHOUT_DISASSEMBLERS = (
    _Rewrite(
        "common/backend.py",
        'find {binary}"',
        'find {binary}" + HELPER.why_not_found(binary)',
    ),
    _Rewrite(
        "backends/nvidia/compiler.py",
        'find {binary}"',
        'find {binary}" + HELPER.why_not_found(binary)',
    ),
    _Rewrite(
        "knobs.py",
        'find {self.binary}"',
        'find {self.binary}" + HELPER.why_not_found(self.binary)',
    ),
    _Rewrite(
        "knobs.py",
        "k: getattr(self, k)",
        "k: HELPER.listed_knob(self, k)",
    ),
    _Rewrite(
        "compiler/compiler.py",
        '"cubin":\n                sass',
        '"cubin" and HELPER.can_dump_sass():\n                sass',
    ),
)


def plan_minimal(base: BaseWheel) -> Minimal:
    """Choose what to remove from this base wheel, and what replaces it."""
    left_out = optional_parts(base.code.paths)
    helper = f"{base.code.import_name}.{_HELPER}"

    edits = []
    for part, guard in _GUARDS.items():
        if part in left_out and _has_once(base, guard.file, guard.anchor):
            edits.append(_guard_edit(guard, helper))
    if OptionalPart.DISASSEMBLERS in left_out:
        edits += _edits_for_disassemblers(base, helper)
    if OptionalPart.SECOND_COPY in left_out and len(base.layout.assemblers) > 1:
        if sharing := _edits_to_share_ptxas(base):
            edits += sharing
        else:
            del left_out[OptionalPart.SECOND_COPY]

    files = {f"{_HELPER}.py": shipped_text("left_out.py")}
    profiler_command = None
    if "profiler/__init__.py" in base.code.paths:
        files["profiler/__init__.py"] = f"raise ImportError({message('the profiler')!r})\n"
        profiler_command = f"{helper}:profiler"
    if "FileCheck" in base.code.paths:
        files["FileCheck"] = f"#!/bin/sh\necho {shlex.quote(message('FileCheck'))} >&2\nexit 1\n"
    return Minimal(left_out, files, tuple(edits), profiler_command)


def _guard_edit(guard: _Guard, helper: str) -> Edit:
    check = f"    from {helper} import require\n    require({guard.called!r}, {guard.variable!r})\n"
    return _edit(guard.file, guard.anchor, guard.anchor + check)


def _edits_for_disassemblers(base: BaseWheel, helper: str) -> list[Edit]:
    """Edits so that code that needs a disassembler says why it is absent, and other code runs without one."""
    # An expression, so that the edit adds no line and tracebacks keep upstream's numbers.
    imported = f"__import__({helper!r}).{_HELPER}"
    return [
        _edit(file, old, new.replace("HELPER", imported))
        for file, old, new in _WITHOUT_DISASSEMBLERS
        if _has_once(base, file, old)
    ]


def _edits_to_share_ptxas(base: BaseWheel) -> list[Edit]:
    """Make the names of both assemblers lead to one file. Empty if this code cannot be edited so."""
    files = [file for file in _FILES_THAT_FIND_PTXAS if _has_once(base, file, _OWN_PTXAS)]
    return [_edit(file, _OWN_PTXAS, SHARED_PTXAS) for file in files]


def _edit(file: str, old: str, new: str) -> Edit:
    return Edit("minimal", file, ((old, new),))


def _has_once(base: BaseWheel, file: str, words: str) -> bool:
    member = f"{base.code.package}/{file}"
    return base.holds(member) and base.read(member, MAX_SOURCE_BYTES).count(words.encode()) == 1


def already_minimal(base: BaseWheel) -> Minimal | None:
    """If the base wheel is itself a minimal wheel, a transform that only records what it lacks."""
    if f"{_HELPER}.py" not in base.code.paths or not base.dist_info.has(BUILD_RECORD_FILE):
        return None
    record = parse_build_record(base.dist_info.read(BUILD_RECORD_FILE))
    return Minimal(dict.fromkeys(record.left_out, ()))


def lacking_amd(base: BaseWheel) -> Minimal | None:
    """If the base wheel was compiled without AMD's code generator, a transform that only records that."""
    is_lacking = f"{AMD_BACKEND}/lib/{AMD_CODE_GENERATOR_FILE}" not in base.code.paths
    if is_lacking and base.code.has(Behaviour.LOADS_AMD_CODE_GENERATOR):
        return Minimal({OptionalPart.AMD_CODE_GENERATOR: ()})
    return None


def minimal_base(base: BaseWheel, minimal: Minimal) -> BaseWheel:
    """The base wheel without the parts that `minimal` leaves out."""
    package = base.code.package
    written = {f"{package}/{path}": text.encode() for path, text in minimal.files.items()}
    entry_points = f"{base.dist_info.folder}/entry_points.txt"
    if minimal.profiler_command and base.holds(entry_points):
        text = base.read(entry_points, MAX_SOURCE_BYTES)
        written[entry_points] = _redirect_profiler(text, base, minimal.profiler_command)

    removed = []
    for paths in minimal.left_out.values():
        removed += [f"{package}/{path}" for path in paths]
    base = base.with_files(written, removed)
    for edit in minimal.edits:
        base = edit_base(base, edit)
    return base


def _redirect_profiler(entry_points: bytes, base: BaseWheel, command: str) -> bytes:
    """The entry points, with each of the profiler's running `command` instead."""
    profiler_function = rf"\b{base.code.import_name}\.profiler[\w.]*:\w+".encode()
    # A function, so that a backslash in the command is not read as an escape.
    return re.sub(profiler_function, lambda _: command.encode(), entry_points)

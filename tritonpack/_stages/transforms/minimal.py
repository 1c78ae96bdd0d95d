"""A core without the parts that compiling and launching on NVIDIA's GPUs never use."""

import re
import shlex

from ..._model.build_record import BUILD_RECORD_FILE, Edit, Minimal, parse_build_record
from ..._resources import shipped_text
from ..._shipped.left_out import message
from ..._triton import amd
from ..._triton import optional_parts as parts
from ..._triton.code import MAX_SOURCE_BYTES, Behaviour
from ..._wheels.core import CoreWheel
from .edit import edit_core

_HELPER = "_left_out"
# For each part, the files that may reach for it, the words after which they do, and what may name another copy.
_GUARDS = {
    parts.DISASSEMBLERS: ("tools/disasm.py", "def path_to_cuobjdump():\n", "TRITON_CUOBJDUMP_PATH"),
    parts.AMD_CODE_GENERATOR: (f"{amd.BACKEND}/compiler.py", "codegen_path() -> str:\n", "TRITON_AMD_CODEGEN_PATH"),
}
_OWN_PTXAS = '"bin", binary)'
# Code that meets a missing disassembler: its file, its words, and what they become. `HELPER` is the helper module.
_WITHOUT_DISASSEMBLERS = (
    ("common/backend.py", 'find {binary}"', 'find {binary}" + HELPER.why_not_found(binary)'),
    ("backends/nvidia/compiler.py", 'find {binary}"', 'find {binary}" + HELPER.why_not_found(binary)'),
    ("knobs.py", 'find {self.binary}"', 'find {self.binary}" + HELPER.why_not_found(self.binary)'),
    ("knobs.py", "k: getattr(self, k)", "k: HELPER.listed_knob(self, k)"),
    (
        "compiler/compiler.py",
        '"cubin":\n                sass',
        '"cubin" and HELPER.can_dump_sass():\n                sass',
    ),
)


def plan_minimal(core: CoreWheel) -> Minimal:
    """Choose what goes from this core, and what stands in its place."""
    left_out, helper = parts.optional_parts(core.code.paths), f"{core.code.import_name}.{_HELPER}"
    files, edits, command = {f"{_HELPER}.py": shipped_text("left_out.py")}, [], None
    for part, (file, anchor, variable) in _GUARDS.items():
        if part in left_out and _has_once(core, file, anchor):
            guard = f"    from {helper} import require\n    require({part!r}, {variable!r})\n"
            edits.append(Edit("minimal", file, ((anchor, anchor + guard),)))
    if parts.DISASSEMBLERS in left_out:
        edits += _edits_for_disassemblers(core, helper)
    if parts.SECOND_COPY in left_out and len(core.layout.assemblers) > 1:
        finders = [file for file in ("knobs.py", "backends/nvidia/compiler.py") if _has_once(core, file, _OWN_PTXAS)]
        edits += [Edit("minimal", file, ((_OWN_PTXAS, parts.SHARED_PTXAS),)) for file in finders]
        if not finders:
            del left_out[parts.SECOND_COPY]
    if "profiler/__init__.py" in core.code.paths:
        files["profiler/__init__.py"] = f"raise ImportError({message('the profiler')!r})\n"
        command = f"{helper}:profiler"
    if "FileCheck" in core.code.paths:
        files["FileCheck"] = f"#!/bin/sh\necho {shlex.quote(message('FileCheck'))} >&2\nexit 1\n"
    return Minimal(left_out, files, tuple(edits), command)


def _edits_for_disassemblers(core: CoreWheel, helper: str) -> list[Edit]:
    """Make what needs a disassembler say why it is absent, and let what can do without one go on."""
    # An expression, so that the edit adds no line and tracebacks keep upstream's numbers.
    imported = f"__import__({helper!r}).{_HELPER}"
    return [
        Edit("minimal", file, ((old, new.replace("HELPER", imported)),))
        for file, old, new in _WITHOUT_DISASSEMBLERS
        if _has_once(core, file, old)
    ]


def already_minimal(core: CoreWheel) -> Minimal | None:
    """If the core is itself a minimal wheel, a transform that changes nothing and says what it lacks."""
    if f"{_HELPER}.py" not in core.code.paths or not core.dist_info.has(BUILD_RECORD_FILE):
        return None
    return Minimal(dict.fromkeys(parse_build_record(core.dist_info.read(BUILD_RECORD_FILE)).left_out, ()))


def lacking_amd(core: CoreWheel) -> Minimal | None:
    """If a core was compiled without AMD's code generator, a transform that changes nothing and says so."""
    is_lacking = f"{amd.BACKEND}/lib/{amd.CODE_GENERATOR}" not in core.code.paths
    return (
        Minimal({parts.AMD_CODE_GENERATOR: ()})
        if is_lacking and core.code.has(Behaviour.LOADS_AMD_CODE_GENERATOR)
        else None
    )


def _has_once(core: CoreWheel, file: str, words: str) -> bool:
    member = f"{core.code.package}/{file}"
    return core.holds(member) and core.read(member, MAX_SOURCE_BYTES).count(words.encode()) == 1


def minimal_core(core: CoreWheel, minimal: Minimal) -> CoreWheel:
    """The core without those parts."""
    package, entry_points = core.code.package, f"{core.dist_info.folder}/entry_points.txt"
    written = {f"{package}/{path}": text.encode() for path, text in minimal.files.items()}
    if minimal.profiler_command and core.holds(entry_points):
        commands = rf"\b{core.code.import_name}\.profiler[\w.]*:\w+".encode()
        text, replacement = core.read(entry_points, MAX_SOURCE_BYTES), minimal.profiler_command.encode()
        written[entry_points] = re.sub(commands, lambda _: replacement, text)
    core = core.with_files(written, (f"{package}/{path}" for paths in minimal.left_out.values() for path in paths))
    for edit in minimal.edits:
        core = edit_core(core, edit)
    return core

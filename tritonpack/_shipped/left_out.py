"""What this Triton says when asked for a part that `tritonpack build --minimal` left out."""

import functools
import importlib
import logging
import os
import sys
from typing import Any

_DISASSEMBLERS = ("cuobjdump", "nvdisasm")
# From 3.4, a program can name a copy with one of Triton's knobs, and that need not set the variable.
_KNOBS = {"TRITON_CUOBJDUMP_PATH": ("nvidia", "cuobjdump"), "TRITON_AMD_CODEGEN_PATH": ("amd", "codegen_path")}


def message(part: str) -> str:
    """Why a part is not there, and how to get it."""
    return (
        "This Triton was built with `tritonpack build --minimal`, which leaves out %s. Build without --minimal." % part
    )


def _message_with_variable(part: str, variable: str) -> str:
    return "%s Or name a copy in %s." % (message(part), variable)


def require(part: str, variable: str) -> None:
    """Raise, unless the user has named a copy of their own."""
    if not os.environ.get(variable) and not _is_knob_set(*_KNOBS[variable]):
        raise RuntimeError(_message_with_variable(part, variable))


def _is_knob_set(group: str, name: str) -> bool:
    knobs = sys.modules.get("%s.knobs" % __package__)
    return knobs is not None and bool(vars(getattr(knobs, group)).get(name))


def why_not_found(program: str) -> str:
    """What follows Triton's own words when it cannot find one of NVIDIA's programs."""
    if program not in _DISASSEMBLERS:
        return ""
    return ". " + _message_with_variable("the disassemblers", "TRITON_%s_PATH" % program.upper())


def listed_knob(group: Any, name: str) -> Any:
    """A knob's value in the list of all of them, where a disassembler that is not there is None."""
    try:
        return getattr(group, name)
    except RuntimeError:
        if name not in _DISASSEMBLERS:
            raise
        return None


def can_dump_sass() -> bool:
    """Whether TRITON_KERNEL_DUMP can disassemble. If not, it says why and dumps the rest."""
    try:
        importlib.import_module(".tools.disasm", __package__).path_to_cuobjdump()
    except RuntimeError as error:
        _warn_once("TRITON_KERNEL_DUMP writes no .sass files. %s" % error)
        return False
    return True


@functools.lru_cache(maxsize=None)
def _warn_once(text: str) -> None:
    # Not `warnings`, which a test suite may turn into an error.
    logging.getLogger(__name__).warning(text)


def profiler() -> None:
    """What the profiler's commands run."""
    sys.exit(message("the profiler"))

"""All that a variant is compiled from, beyond what Triton's key covers.

A variant may be reused only if its `settings` are equal, and its `values` or else its `ir` are too.
Each is a digest, and is empty where it cannot be known. An empty one equals nothing.
"""

import functools
import inspect
import os
import re
import sys
from typing import Any, Dict, List, Mapping, Optional

from . import identity, outside_values, patches

# Before 3.4 there are no knobs, and these are read in place.
_VARIABLES = (
    "DISABLE_PTXAS_OPT",
    "TRITON_ALLOW_NON_CONSTEXPR_GLOBALS",
    "TRITON_DEBUG",
    "TRITON_DEFAULT_FP_FUSION",
    "TRITON_DISABLE_LINE_INFO",
    "TRITON_ENABLE_ASAN",
    "TRITON_F32_DEFAULT",
    "TRITON_MOCK_PTX_VERSION",
)
_GROUPS_OF_KNOBS = ("language", "compilation", "nvidia")
# Every other knob counts. These only choose what is printed or stored, or name a file that the key covers.
_HARMLESS_KNOBS = re.compile(
    r"dump_(ir|nvptx|ptxas_log)|store_binary_only|always_compile|front_end_debugging"
    r"|cuobjdump|nvdisasm|ptxas(_blackwell)?|lib(device|cuda)_path"
)
# With these, Triton compiles from files that nothing hashes.
_OTHER_FILES = re.compile(r"TRITON_KERNEL_OVERRIDE|(TRITON|LLVM)_\w*PLUGIN\w*")
# Where a line of source is, which differs between the machine that packs and the one that serves.
_LOCATION = re.compile(r'"[^"\n]*":\d+:\d+')


class Inputs:
    """Those of one call of `triton.compile`, given its variables. `obstacle` says why it has no `settings`."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        self._names = names
        try:
            self.obstacle = _obstacle(names)
            self.settings = "" if self.obstacle else settings_digest()
        except (AttributeError, LookupError) as error:
            self.obstacle = "this Triton's compiler is laid out in an unknown way (%r)" % error
            self.settings = ""
        self.values = functools.lru_cache(maxsize=None)(self._values)
        self.ir = functools.lru_cache(maxsize=None)(self._ir)

    def match(self, made_from: Mapping[str, Any]) -> bool:
        """Whether a variant with these digests is what Triton would compile now."""
        if not self.settings or made_from.get("settings") != self.settings:
            return False
        if made_from.get("values") and made_from["values"] == self.values():
            return True
        return bool(made_from.get("ir")) and made_from["ir"] == self.ir()

    def _values(self) -> str:
        """What the kernel reads from outside its source. This is quick."""
        source = self._names["src"]
        if not hasattr(source, "fn"):
            return identity.digest()  # It is a file of IR, all of which is in the key.
        if patches.in_front_end():
            return ""
        constants = sorted(source.constants.items(), key=lambda item: repr(item[0]))
        found = outside_values.read_by(source.fn, [value for _, value in constants])
        if found is None:
            return ""
        return identity.digest(found)

    def _ir(self) -> str:
        """What Triton's front end makes of the kernel now. This takes a tenth of a compile or less."""
        try:
            text = str(_run_front_end(self._names))
        except Exception:  # The compile that follows will raise it to the program.
            return ""
        return identity.digest(_LOCATION.sub("", text))


def current(key: str) -> Optional[Inputs]:
    """The inputs of the variant that has this key, if Triton's compiler is asking for one."""
    names = identity.locals_of("compile", "src", "backend", "options", "hash")
    if names is None or names["hash"] != key:
        return None
    return Inputs(names)


def settings_digest() -> str:
    """Stands for the variables and knobs that Triton's compiler reads."""
    knobs = sys.modules.get("triton.knobs")
    if knobs is None:
        return identity.digest([os.environ.get(name) for name in _VARIABLES])
    found = []
    for group in (getattr(knobs, name) for name in _GROUPS_OF_KNOBS):
        names = [name for name in group.knob_descriptors if not _HARMLESS_KNOBS.fullmatch(name)]
        found += [(name, getattr(group, name)) for name in names]
    return identity.digest(found)


def _obstacle(names: Mapping[str, Any]) -> str:
    """Why no digest can stand for what happens after the front end."""
    for name in os.environ:
        if _OTHER_FILES.fullmatch(name) and os.environ[name] not in ("", "0"):
            return "%s is set" % name
    if getattr(names["options"], "ir_override", None):
        return "the kernel has an ir_override"
    runtime_knobs = getattr(sys.modules.get("triton.knobs"), "runtime", None)
    if getattr(runtime_knobs, "add_stages_inspection_hook", None):
        return "the program has a hook on the compiler's stages"
    patch = patches.in_back_end(names["backend"])
    if patch:
        return "the program has replaced %s" % patch
    return ""


def _run_front_end(names: Mapping[str, Any]) -> Any:
    """Call it as `triton.compile` is about to. Each release passes it other arguments."""
    backend = names["backend"]
    ir = sys.modules["triton._C.libtriton"].ir
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    given = {"target": names["target"], "options": names["options"], "context": context}
    given["codegen_fns"] = backend.get_codegen_implementation(*_arguments(backend.get_codegen_implementation, given))
    if hasattr(backend, "get_module_map"):
        given["module_map"] = backend.get_module_map()
    try:
        # A profiler's wrapper may hide the parameters of the kernel's own method.
        return names["src"].make_ir(*_arguments(sys.modules["triton.compiler.compiler"].IRSource.make_ir, given))
    finally:
        if hasattr(context, "disable_multithreading"):
            context.disable_multithreading()  # Or a process that is forked later would wait for its threads.


def _arguments(method: Any, given: Dict[str, Any]) -> List[Any]:
    return [given[name] for name in inspect.signature(method).parameters if name != "self"]

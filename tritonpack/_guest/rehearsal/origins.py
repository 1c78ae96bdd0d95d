"""Telling the report which line of the program each of Inductor's generated files came from."""

import os
import re
import sys
from typing import Any, Dict, Iterable, Optional

from ..pack_runtime import imports
from . import events
from .stack import Location, Stack, is_installed, is_standard, location, source_of

_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)')
_NUMBERED_NAME = re.compile(r"'kernel_name': '(\w+)'")

# The file of the last kernel of each name.
files: Dict[str, str] = {}
_by_kernel: Dict[str, Optional[Location]] = {}


def follow() -> None:
    """Watch each part of Inductor that writes a kernel, once the program imports it."""
    imports.around("torch._inductor.codegen.triton", "TritonScheduling.define_kernel", _define)
    wrapper = "PythonWrapperCodegen.define_user_defined_triton_kernel"
    imports.around("torch._inductor.codegen.wrapper", wrapper, _define_users)
    imports.around("torch._inductor.async_compile", "AsyncCompile.triton", _submit)
    imports.around("torch._inductor.autotune_process", "TritonBenchmarkRequest.__init__", _add_choice)


def _define(original: Any, scheduling: Any, source: str, nodes: Any, *args: Any, **kwargs: Any) -> Any:
    name = original(scheduling, source, nodes, *args, **kwargs)
    buffers = [getattr(node, "node", None) for node in nodes]
    _by_kernel[name] = _line_behind(origin for buffer in buffers for origin in getattr(buffer, "origins", ()))
    return name


def _define_users(original: Any, wrapper: Any, kernel: Any, *args: Any, **kwargs: Any) -> Any:
    _by_kernel[kernel.__name__] = source_of(kernel.fn)
    defined = original(wrapper, kernel, *args, **kwargs)
    _by_kernel[defined[0]] = _by_kernel[kernel.__name__]
    return defined


def _submit(original: Any, pool: Any, kernel_name: str, source_code: str, *args: Any, **kwargs: Any) -> Any:
    # A kernel may be submitted while it is being defined, and is again when its graph's code is loaded.
    _, path = sys.modules["torch._inductor.codecache"].PyCodeCache.write(source_code)
    files[kernel_name] = path
    # Two kernels of the user's may have one name. Inductor numbers them only in their source.
    numbered = _NUMBERED_NAME.search(source_code)
    _emit(path, _by_kernel.get(numbered.group(1) if numbered else "") or _by_kernel.get(kernel_name))
    return original(pool, kernel_name, source_code, *args, **kwargs)


def _add_choice(original: Any, request: Any, *args: Any, **kwargs: Any) -> None:
    """One of max-autotune's candidates, which another thread will compile."""
    original(request, *args, **kwargs)
    node = getattr(sys.modules["torch._inductor.virtualized"].V.graph, "current_node", None)
    _emit(request.module_path, _line_behind(filter(None, [node])))


def _emit(path: str, at: Optional[Location]) -> None:
    events.emit("origin", file=os.path.abspath(path), at=at or Stack().launched_from("triton", None))


def _line_behind(nodes: Iterable[Any]) -> Optional[Location]:
    """The innermost line behind these nodes of a graph that is the user's own, or else that is not torch's."""
    torch_folder = os.path.dirname(sys.modules["torch"].__file__ or "") + os.sep
    traces = [node.meta.get("stack_trace") or "" for node in nodes]
    frames = [frame for trace in traces for frame in reversed(_FRAME.findall(trace))]
    outside = [(file, line) for file, line in frames if os.path.isfile(file) and not file.startswith(torch_folder)]
    outside = [(file, line) for file, line in outside if not is_standard(file)]
    for file, line in sorted(outside, key=lambda frame: is_installed(frame[0])):
        return location(file, int(line))
    return None

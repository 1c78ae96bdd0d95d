"""Saving torch.compile's cache for a pack, without the program's source text."""

import atexit
import functools
import hashlib
import importlib
import os
import re
import sys
from typing import Any, Dict, Iterator, Optional, Set

from ..common.job import RehearsalJob
from ..pack_runtime import imports, inputs
from . import events, triton_hooks
from .cache import write_atomically

_FRAME = re.compile(r'\s*File ".*", line \d+, in ')
# torch reads a line of code after each frame.
_HIDDEN = "    ..."
# Generated code may have a shorter line of the program's by chance.
_SHORTEST_LINE = 24


def record(job: RehearsalJob, inductor: Any) -> None:
    """Save the cache when this process ends, if it has compiled anything."""
    settings: Dict[str, str] = {}
    compile_fx = inductor.compile_fx

    @functools.wraps(compile_fx)
    def note_settings_and_compile(*args: Any, **kwargs: Any) -> Any:
        importlib.import_module("triton")
        settings.setdefault("digest", inputs.settings_digest())
        return compile_fx(*args, **kwargs)

    def save() -> None:
        if settings:
            _save(job["scratch"], settings["digest"])

    inductor.compile_fx = note_settings_and_compile
    atexit.register(save)
    # A child of multiprocessing's runs its own finalizers, and not atexit's.
    imports.after("multiprocessing.util", lambda util: util.Finalize(None, save, exitpriority=0))


def keep_source_out() -> None:
    """Take the code out of each graph node's stack trace, and leave out any graph that has source text even so."""
    hidden_lines: Set[bytes] = set()
    imports.after("torch.fx.node", lambda module: _hide_code(module.Node, hidden_lines))
    imports.after("torch.compiler._cache", lambda module: _guard(module.CacheArtifactManager, hidden_lines))


def _hide_code(node_class: Any, hidden_lines: Set[bytes]) -> None:
    stack_trace = node_class.stack_trace

    def set_without_code(node: Any, trace: Optional[str]) -> None:
        if trace:
            lines = trace.splitlines()
            code = [line.strip() for line in lines if not _FRAME.match(line)]
            hidden_lines.update(line.encode(errors="replace") for line in code if len(line) >= _SHORTEST_LINE)
            trace = "".join("%s\n%s\n" % (line, _HIDDEN) for line in lines if _FRAME.match(line))
        stack_trace.fset(node, trace)

    node_class.stack_trace = stack_trace.setter(set_without_code)


def _guard(manager: Any, hidden_lines: Set[bytes]) -> None:
    record_artifact = manager.record_artifact

    def record_unless_source(kind: Any, key: str, content: Any) -> None:
        if isinstance(content, bytes) and any(text in content for text in (*_own_kernels(), *hidden_lines)):
            events.note(
                "A graph was left out of torch.compile's cache, since its code quotes the program's source, "
                "as it does a Triton kernel of the program's own. torch will compile that graph again."
            )
        else:
            record_artifact(kind, key, content)

    manager.record_artifact = staticmethod(record_unless_source)


def _own_kernels() -> Iterator[bytes]:
    """The `def name(` of each user kernel in a graph. torch copies kernels into code, and into notes on its keys."""
    module = sys.modules.get("torch._higher_order_ops.triton_kernel_wrap")
    for kernel in module.kernel_side_table.id_to_kernel.values() if module else ():
        while not hasattr(kernel, "src"):  # It is an autotuner.
            kernel = kernel.fn
        yield b"def %s(" % kernel.fn.__name__.encode()


def _save(folder: str, settings: str) -> None:
    torch = sys.modules["torch"]
    triton_hooks.emit_gpu_model()
    if not hasattr(torch.compiler, "save_cache_artifacts"):
        events.note("torch %s cannot save torch.compile's cache, so only its kernels are packed." % torch.__version__)
        return
    saved = torch.compiler.save_cache_artifacts()
    if saved is not None:
        path = os.path.join(folder, hashlib.sha256(saved[0]).hexdigest())
        write_atomically(path, saved[0])
        events.emit("torchcache", version=str(torch.__version__), settings=settings, path=path)

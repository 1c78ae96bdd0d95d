"""Answering torch.compile from the packs, before its own caches are asked.

Installed packs share the namespace `torch._triton_packs`. Its list `packs` has each one's `graphs` module.
The first pack reports misses for all, and the first for this torch serves all.
"""

import base64
import functools
import os
import sys
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, Callable, Dict, Iterator, Optional

from . import graph_identity, graphs, hashes, imports, pack
from .graph_identity import AUTOTUNERS, CODE_CACHE, COMPILER, TRACE_CACHE

_WORKERS = "torch._inductor.async_compile"
_DESCENT = "torch._inductor.runtime.coordinate_descent_tuner"


def attach(torch: Any) -> None:
    """Hook each part of torch.compile once the program imports it."""
    if not pack.record()["torch"]:
        return
    shared = vars(torch).setdefault("_triton_packs", SimpleNamespace(packs=[], server=None))
    if not shared.packs:
        _hook(COMPILER, "fx_codegen_and_compile", functools.partial(_compile, shared))
        _hook(_DESCENT, "CoordescTuner.compare_config", _compare_or_miss)
    shared.packs.append(graphs)
    if not graphs.is_for_this_torch():
        return
    if shared.server is None:
        shared.server = _Server(shared)
    if os.path.isdir(os.path.join(pack.FOLDER, "timings")):
        _hook(AUTOTUNERS, "CachingAutotuner.bench", _recall_timing)


def _hook(module: str, name: str, replacement: Callable[..., Any]) -> None:
    """Replace a function, except while packs are off."""

    def unless_off(original: Any, *args: Any, **kwargs: Any) -> Any:
        if pack.mode() == "off":
            return original(*args, **kwargs)
        return replacement(original, *args, **kwargs)

    imports.around(module, name, unless_off, on_missing=lambda: None)


def _begin_frame(original: Any, *args: Any, **kwargs: Any) -> Any:
    hashes.begin_fingerprints()
    return original(*args, **kwargs)


def _compile(shared: Any, original: Any, *args: Any, **kwargs: Any) -> Any:
    key = shared.server and shared.server.begin_compile()
    _report_miss(shared, key, kwargs.get("is_backward", False))
    return original(*args, **kwargs)


def _compare_or_miss(original: Any, tuner: Any, time_of: Callable[[Any], float], *args: Any) -> Any:
    """Coordinate descent takes any error for a slow configuration, so `strict` would end in a worse choice."""
    errors = []

    def time_and_note(config: Any) -> float:
        try:
            return time_of(config)
        except Exception as error:
            errors.append(error)
            raise

    comparison = original(tuner, time_and_note, *args)
    for error in errors:
        if type(error).__name__ == pack.MissError.__name__:  # Each pack has its own.
            raise error
    return comparison


def _report_miss(shared: Any, key: Optional[str], is_backward: bool) -> None:
    if pack.is_loud():
        pack.miss("no pack has the graph of %s (%s)" % (graph_identity.graph_name(is_backward), _reasons(shared, key)))


def _reasons(shared: Any, key: Optional[str]) -> str:
    parts = shared.server.parts.get(key, {}) if key else {}
    return "; ".join(each.why_missed(key, parts) for each in shared.packs)


class _Server:
    """Gives torch the packs' entries as if they came from a remote cache, and so writes none to its own."""

    def __init__(self, shared: Any) -> None:
        self.parts: Dict[str, Dict[str, str]] = {}
        self._shared = shared
        self._missed_key: Optional[str] = None
        self._needs_workers = False
        _hook("torch._dynamo.convert_frame", "_compile", _begin_frame)
        for module, function in graph_identity.KEY_FUNCTIONS.items():
            _hook(module, function, self._key)
        _hook(COMPILER, "compile_fx", self._begin_graph)
        _hook(TRACE_CACHE, "AOTAutogradCache._lookup", self._find_trace)
        _hook(CODE_CACHE, "FxGraphCache._lookup_graph", self._find_code)
        _hook(CODE_CACHE, "StaticAutotunerFuture.__init__", _move_autotuner)
        _hook(_WORKERS, "AsyncCompile.warm_pool", self._if_workers_are_needed)
        _hook(_WORKERS, "AsyncCompile.use_process_pool", self._if_workers_are_needed)

    def begin_compile(self) -> Optional[str]:
        """Start Inductor's workers, and return the key that has just missed."""
        self._start_workers()
        key, self._missed_key = self._missed_key, None
        return key

    def _start_workers(self) -> None:
        workers = sys.modules[_WORKERS]
        self._needs_workers = True
        if hasattr(workers, "maybe_warm_pool"):  # torch 2.7 has started them already.
            workers.maybe_warm_pool()

    def _if_workers_are_needed(self, original: Any, *args: Any) -> Any:
        return self._needs_workers and original(*args)

    def _begin_graph(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        graph_identity.choose_ptxas()
        graph_identity.remember_name()
        return original(*args, **kwargs)

    def _key(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        hashes.spare_torch()
        key, debug_lines = graph_identity.key_without_cxx(original, *args, **kwargs)
        if pack.is_loud():
            self.parts[key] = graph_identity.parts_of(debug_lines, args[1])
        return key, debug_lines

    def _remote_caches(self, key: str) -> Iterator[Any]:
        for each in self._shared.packs:
            for content in each.entries(key):
                yield {key: {"data": base64.b64encode(content)}}

    def _find_trace(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        given = imports.by_name(original, args, kwargs)
        for remote in self._remote_caches(given["key"]):
            with _traces_from(remote):
                found = original(**{**given, "local": False, "remote": True})
            if found is not None:
                return found
        self._start_workers()
        if pack.is_loud():
            reasons = _reasons(self._shared, given["key"])
            pack.say("torch traces %s again, since no pack has its trace (%s)" % (graph_identity.graph_name(), reasons))
        return original(**given)

    def _find_code(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        given = imports.by_name(original, args, kwargs)
        for remote in self._remote_caches(given["key"]):
            graph, details = _load(original, {**given, "local": False, "remote_cache": remote})
            if graph is not None:
                return graph, details
        graph, details = original(**given)
        if graph is None:
            self._missed_key = given["key"]
        else:
            _report_miss(self._shared, given["key"], graph.fx_kwargs.get("is_backward", False))
        return graph, details


def _load(look_up: Any, arguments: Dict[str, Any]) -> Any:
    try:
        return look_up(**arguments)
    except Exception as error:  # Inductor can always compile.
        if pack.mode() == "strict":
            raise
        pack.say("a packed graph could not be loaded: %r" % error)
        sys.modules[_WORKERS].CompiledTritonKernels.cache_clear()
        return None, {}


@contextmanager
def _traces_from(remote: Any) -> Iterator[None]:
    cache = sys.modules[TRACE_CACHE].AOTAutogradCache
    own = vars(cache)["get_remote_cache"]
    cache.get_remote_cache = staticmethod(lambda: remote)
    try:
        yield
    finally:
        cache.get_remote_cache = own


def _move_autotuner(original: Any, future: Any, tuner: Any) -> None:
    """A packed kernel has no folder. Give it Inductor's, where its choice is kept for the program's next start."""
    if tuner.filename and not os.path.isabs(tuner.filename):
        heuristics = sys.modules[AUTOTUNERS]
        tuner.filename = os.path.join(sys.modules[CODE_CACHE].cache_dir(), tuner.filename)
        configs = heuristics.hash_configs([result.config for result in tuner.compile_results])
        choices = heuristics.AutotuneCache.create(tuner.inductor_meta, tuner.filename, configs)
        tuner.save_cache_hook = choices and choices.save
    original(future, tuner)


def _recall_timing(original: Any, tuner: Any, launcher: Any, *args: Any, **kwargs: Any) -> Any:
    """The time that a configuration took on this GPU model. Inductor then chooses as it did there."""
    try:
        return float(pack.text_of("timings", graph_identity.timing_digest(tuner, launcher)) or "")
    except Exception:  # Inductor can still time it.
        pack.say("%s has no timing of %s with %s" % (pack.NAME, tuner.fn.__name__, launcher.config))
    return original(tuner, launcher, *args, **kwargs)

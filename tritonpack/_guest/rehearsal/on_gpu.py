"""For `pack --on-gpu`: the command runs for real, and what it compiles and chooses is recorded."""

import functools
import sys
from typing import Any, Callable

from ..common.job import RehearsalJob
from ..pack_runtime import graph_identity, identity, imports
from . import events, torch_cache, triton_hooks
from .cache import CacheEntry, MirroredCache

_PENDING = "_tritonpack_tuning"


def begin(job: RehearsalJob) -> None:
    """Watch this process's Triton and torch, whenever it imports them."""
    imports.after("triton.compiler.code_generator", triton_hooks.shorten_source_names)
    imports.after("triton", functools.partial(_on_triton, job))
    imports.around(graph_identity.AUTOTUNERS, "CachingAutotuner.bench", _note_timing, on_missing=lambda: None)
    torch_cache.record(job)


def _note_timing(original: Any, tuner: Any, launcher: Any, *args: Any, **kwargs: Any) -> Any:
    milliseconds = original(tuner, launcher, *args, **kwargs)
    events.emit("timing", digest=graph_identity.timing_digest(tuner, launcher), text=repr(float(milliseconds)))
    return milliseconds


def _on_triton(job: RehearsalJob, triton: Any) -> None:
    triton_hooks.emit_triton(triton)
    roots = triton_hooks.cache_roots(job)
    compiler: Any = sys.modules.get("triton.compiler.compiler")
    if not hasattr(compiler, "get_cache_manager"):
        return  # This Triton is too old for packs, which tritonpack will say.
    own_cache = compiler.get_cache_manager

    def on_request(files: CacheEntry, filename: str) -> None:
        triton_hooks.emit_request(files)
        triton_hooks.emit_gpu_model()

    def get_cache_manager(key: str) -> MirroredCache:
        entry = CacheEntry(roots, key, on_request)
        return MirroredCache(own_cache(key), entry, lambda: events.emit("compiled", key=key))

    compiler.get_cache_manager = get_cache_manager
    _note_choices(triton.runtime.Autotuner)


def _note_choices(autotuner: Any) -> None:
    prune = autotuner.prune_configs
    run = autotuner.run

    @functools.wraps(prune)
    def prune_and_note(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        configs = list(prune(tuner, *args, **kwargs))
        key = identity.tuning_key(tuner)
        if key is not None and len(configs) > 1:
            setattr(tuner, _PENDING, (key, configs))
        return configs

    @functools.wraps(run)
    def run_and_emit(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = run(self, *args, **kwargs)
        key, configs = vars(self).pop(_PENDING, (None, ()))
        for number, config in enumerate(configs):
            if config is self.cache.get(key):
                tuning = identity.tuning_digest(self, key, configs)
                events.emit("choice", tuning=tuning, text=identity.choice_text(number, config))
        return result

    def always_measure(tuner: Any, key: Any, configs: Any, measure: Callable[[], None]) -> bool:
        """Bypass Triton's cached timings, which do not say which GPU model they are from."""
        measure()
        return False

    autotuner.prune_configs = prune_and_note
    autotuner.run = run_and_emit
    autotuner.check_disk_cache = always_measure

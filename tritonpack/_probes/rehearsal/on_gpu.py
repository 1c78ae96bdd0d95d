"""For `pack --on-gpu`: the command runs for real, and what it compiles and chooses is written down."""

import atexit
import functools
import hashlib
import os
import sys
from typing import Any, Callable, Dict, Optional

from ..in_pack import identity, imports
from ..protocol import Job
from . import events, source_names, triton_hooks
from .kept import KeptFiles, write_whole

_PENDING = "_tritonpack_tuning"


def begin(job: Job) -> None:
    """Watch this process's Triton and torch, whenever it imports them."""
    imports.after("triton.compiler.code_generator", source_names.shorten)
    imports.after("triton", functools.partial(_on_triton, job))
    imports.after("torch._inductor.compile_fx", lambda module: _save_torch_cache_at_end(job))


def _on_triton(job: Job, triton: Any) -> None:
    triton_hooks.announce(triton)
    root = triton_hooks.cache_folder(job)
    compiler: Any = sys.modules.get("triton.compiler.compiler")
    if not hasattr(compiler, "get_cache_manager"):
        return  # It is too old for packs, which tritonpack will say.
    own_cache = compiler.get_cache_manager
    compiler.get_cache_manager = lambda key: _CopyingCache(own_cache(key), KeptFiles(root, key))
    _note_choices(triton.runtime.Autotuner)


class _CopyingCache:
    """The program's own cache, where Inductor looks for files, kept in step with tritonpack's."""

    def __init__(self, own: Any, kept: KeptFiles) -> None:
        self._own = own
        self._kept = kept

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def get_group(self, filename: str) -> Optional[Dict[str, str]]:
        triton_hooks.tell_request(self._kept)
        _tell_product()
        kept = self._kept.whole_group(filename)
        own: Optional[Dict[str, str]] = self._own.get_group(filename)
        if own and kept is None and filename in own:
            _copy(own, filename, self._kept)
        if not own and kept is not None:  # A rehearsal has compiled it.
            return _copy(kept, filename, self._own)
        return own

    def put_group(self, filename: str, group: Dict[str, str]) -> Any:
        _copy(group, filename, self._kept)
        events.tell("compiled", key=self._kept.key)
        return self._own.put_group(filename, group)


def _tell_product() -> None:
    """Name the GPU, unless this process has not used one. Inductor's workers compile, and may not."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if not hasattr(cuda, "is_initialized") or cuda.is_initialized():  # type: ignore[union-attr]
        events.tell("product", name=identity.product())


def _copy(group: Dict[str, str], filename: str, cache: Any) -> Dict[str, str]:
    copies = {}
    for name, path in group.items():
        with open(path, "rb") as file:
            copies[name] = cache.put(file.read(), name)
    cache.put_group(filename, copies)
    return copies


def _note_choices(autotuner: Any) -> None:
    prune = autotuner.prune_configs
    run = autotuner.run

    @functools.wraps(prune)
    def prune_and_note(tuner: Any, *arguments: Any, **options: Any) -> Any:
        configs = list(prune(tuner, *arguments, **options))
        key = identity.tuning_key(tuner)
        if key is not None and len(configs) > 1:
            setattr(tuner, _PENDING, (key, configs))
        return configs

    @functools.wraps(run)
    def run_and_tell(self: Any, *values: Any, **options: Any) -> Any:
        result = run(self, *values, **options)
        key, configs = vars(self).pop(_PENDING, (None, ()))
        for number, config in enumerate(configs):
            if config is self.cache.get(key):
                tuning = identity.tuning_digest(self, key, configs)
                events.tell("choice", tuning=tuning, text=identity.choice_text(number, config))
        return result

    def always_measure(tuner: Any, key: Any, configs: Any, measure: Callable[[], None]) -> bool:
        """Triton's own file of timings does not say which product they are from."""
        measure()
        return False

    autotuner.prune_configs = prune_and_note
    autotuner.run = run_and_tell
    autotuner.check_disk_cache = always_measure


def _save_torch_cache_at_end(job: Job) -> None:
    save = functools.partial(_save_torch_cache, job["scratch"])
    atexit.register(save)
    # A child of multiprocessing's runs its own finalizers, and not atexit's.
    imports.after("multiprocessing.util", lambda util: util.Finalize(None, save, exitpriority=0))


def _save_torch_cache(folder: str) -> None:
    torch = sys.modules["torch"]
    _tell_product()
    if not hasattr(torch.compiler, "save_cache_artifacts"):
        events.note("torch %s cannot save torch.compile's cache, so only its kernels are packed." % torch.__version__)
        return
    saved = torch.compiler.save_cache_artifacts()
    if saved is not None:
        path = os.path.join(folder, hashlib.sha256(saved[0]).hexdigest())
        write_whole(path, saved[0])
        events.tell("torchcache", version=str(torch.__version__), path=path)

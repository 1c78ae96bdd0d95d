"""Attaching the pack to Triton's compiler, its autotuner and Inductor, once the program has imported them."""

import functools
import os
import sys
from typing import Any, Callable, List, Optional

from . import hashes, identity, imports, inductor, pack, variants

_CHOSEN = "_chosen_by_a_pack"


def patch_autotuner(autotuner: Any) -> None:
    """Give Triton's `Autotuner` the choice that was measured on this GPU model, so that it times nothing.

    Only the methods that it calls for a new key are wrapped, so a warm launch costs no more.
    """
    prune = autotuner.prune_configs
    bench = autotuner._bench
    check_disk_cache = getattr(autotuner, "check_disk_cache", None)

    @functools.wraps(prune)
    def prune_to_choice(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        setattr(tuner, _CHOSEN, None)
        configs = prune(tuner, *args, **kwargs)
        if pack.mode() == "off" or getattr(tuner, _CHOSEN) is not None:
            return configs
        configs = list(configs)
        chosen = _choice(tuner, configs)
        if chosen is None:
            return configs
        setattr(tuner, _CHOSEN, chosen)
        return [chosen]

    @functools.wraps(bench)
    def bench_unless_chosen(self: Any, *args: Any, config: Any, **kwargs: Any) -> Any:
        if config is getattr(self, _CHOSEN, None):
            return [float("nan")] * 3  # Not timed: it is the only configuration left.
        return bench(self, *args, config=config, **kwargs)

    def skip_disk_if_chosen(tuner: Any, key: Any, configs: Any, choose: Callable[[], None]) -> Any:
        if getattr(tuner, _CHOSEN, None) is None and check_disk_cache is not None:
            return check_disk_cache(tuner, key, configs, choose)
        choose()
        return True

    autotuner.prune_configs = prune_to_choice
    autotuner._bench = bench_unless_chosen
    autotuner.check_disk_cache = skip_disk_if_chosen


def spec_for(finder: Any, name: str, path: Any, target: Any) -> Any:
    """The module that Python would have found, which this pack then patches."""
    return imports.found_after(finder, name, path, target, _run_and_patch)


def _choice(tuner: Any, configs: List[Any]) -> Optional[Any]:
    key = identity.tuning_key(tuner)
    if key is None or len(configs) < 2:
        return None
    try:
        text = pack.text_of("choices", identity.tuning_digest(tuner, key, configs))
        for number, config in enumerate(configs):
            if text == identity.choice_text(number, config):
                _require_that_it_loads(tuner, config)
                return config
        measured_on = pack.record()["measured_on"]
        pack.say(
            "%s has no choice for %s, %s on %s; its own are from %s"
            % (pack.NAME, tuner.base_fn.__name__, key, identity.gpu_model(), measured_on)
        )
    except Exception as error:  # The autotuner can still time the configurations.
        pack.say("%s cannot use its choice: %s" % (pack.NAME, error))
    return None


def _require_that_it_loads(tuner: Any, config: Any) -> None:
    """Compile and load a choice, as the launch would anyway: arguments outside the key may keep it from fitting."""
    args, kwargs = identity.tuned_call()
    kwargs = {**kwargs, **config.all_kwargs()}
    if config.pre_hook is not None:
        config.pre_hook({**tuner.nargs, **kwargs})
    tuner.fn.run(*args, **{**kwargs, "warmup": True})._init_handles()


def _run_and_patch(loader: Any, module: Any) -> None:
    loader.exec_module(module)
    try:
        if module.__name__ == "triton":
            _patch_triton(module)
        else:
            inductor.attach(module)
    except Exception as error:  # It may be a release with other names, which this pack could not support anyway.
        if pack.mode() == "strict":
            raise
        pack.say("%s does not support this %s: %r" % (pack.NAME, module.__name__, error))


def _patch_triton(triton: Any) -> None:
    if pack.mode() not in pack.MODES:
        pack.say("%s takes off, log or strict. %r is taken for log" % (pack.VARIABLE, pack.mode()))
    if triton.__version__.startswith(("2.", "3.0.")):
        raise RuntimeError("packs need Triton 3.1 or newer")
    variants.patch_compiler(sys.modules["triton.compiler.compiler"])
    if pack.mode() != "off" and pack.files_in("hashes"):
        hashes.spare_triton()
    if os.path.isdir(os.path.join(pack.FOLDER, "choices")):
        patch_autotuner(triton.runtime.Autotuner)

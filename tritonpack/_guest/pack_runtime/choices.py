"""Giving an autotuner the choice that was measured on this product, so that it times nothing.

Only the methods that it calls for a key that is new to it are wrapped, so a warm launch costs no more.
"""

import functools
from typing import Any, Callable, List, Optional

from . import identity, pack

_CHOSEN = "_chosen_by_a_pack"


def serve(autotuner: Any) -> None:
    """Wrap Triton's `Autotuner` class."""
    prune = autotuner.prune_configs
    bench = autotuner._bench
    check_disk_cache = getattr(autotuner, "check_disk_cache", None)

    @functools.wraps(prune)
    def prune_to_choice(tuner: Any, *arguments: Any, **options: Any) -> Any:
        setattr(tuner, _CHOSEN, None)
        configs = prune(tuner, *arguments, **options)
        if pack.mode() == "off" or getattr(tuner, _CHOSEN) is not None:
            return configs
        configs = list(configs)
        chosen = _choice(tuner, configs)
        if chosen is None:
            return configs
        setattr(tuner, _CHOSEN, chosen)
        return [chosen]

    @functools.wraps(bench)
    def bench_unless_chosen(self: Any, *values: Any, config: Any, **options: Any) -> Any:
        if config is getattr(self, _CHOSEN, None):
            return [float("nan")] * 3  # It was not timed, and has no rival.
        return bench(self, *values, config=config, **options)

    def skip_disk_if_chosen(tuner: Any, key: Any, configs: Any, choose: Callable[[], None]) -> Any:
        if getattr(tuner, _CHOSEN, None) is None and check_disk_cache is not None:
            return check_disk_cache(tuner, key, configs, choose)
        choose()
        return True

    autotuner.prune_configs = prune_to_choice
    autotuner._bench = bench_unless_chosen
    autotuner.check_disk_cache = skip_disk_if_chosen


def _choice(tuner: Any, configs: List[Any]) -> Optional[Any]:
    key = identity.tuning_key(tuner)
    if key is None or len(configs) < 2:
        return None
    try:
        text = pack.choice(identity.tuning_digest(tuner, key, configs))
        for number, config in enumerate(configs):
            if text == identity.choice_text(number, config):
                _require_that_it_loads(tuner, config)
                return config
        measured_on = pack.record()["measured_on"]
        pack.say(
            "%s has no choice for %s, %s on %s; its own are from %s"
            % (pack.NAME, tuner.base_fn.__name__, key, identity.product(), measured_on)
        )
    except Exception as error:  # The autotuner can always time them.
        pack.say("%s cannot use its choice: %s" % (pack.NAME, error))
    return None


def _require_that_it_loads(tuner: Any, config: Any) -> None:
    """Arguments that are not in the autotuner's key may keep a choice from fitting. The launch needs this anyway."""
    values, options = identity.tuned_call()
    options = {**options, **config.all_kwargs()}
    if config.pre_hook is not None:
        config.pre_hook({**tuner.nargs, **options})
    tuner.fn.run(*values, **{**options, "warmup": True})._init_handles()

"""Following the kernels that torch.compile generates, in the program and in Inductor's workers.

Inductor compiles each configuration and loads it without going through `kernel[grid](...)`. A configuration that
loads is launched at least once, to be timed or to be used.
"""

import functools
import re
import subprocess
from contextlib import suppress
from typing import Any, Callable

from ..pack_runtime import imports
from ..pack_runtime.graph_identity import COMPILER
from . import compiles, events, flex_attention, origins, pad_guesses, unhandled_errors
from .launches import Call, Facts, Launches, count_for_test
from .stack import location

_SECONDS_TO_END = 5
_MISSED_GRAPH = re.compile(r"no pack has the graph .*")
_CALL = compiles.VARIANT_FACTS


def follow(launches: Callable[[], Launches], cuda: Any) -> None:
    """Watch each part of Inductor once the program imports it."""
    imports.after("torch._inductor.runtime.triton_heuristics", _Kernels(launches).follow)
    imports.after("torch._inductor.runtime.benchmarking", lambda module: _replace_benchmarks(module, cuda))
    imports.around("torch._inductor.compile_worker.subproc_pool", "SubprocPool.shutdown", _end_workers)
    imports.around("torch._inductor.remote_cache", "RedisRemoteCacheBackend._put", _keep_to_itself)
    imports.around(COMPILER, "_compile_fx_inner", _report_missed_graph)
    pad_guesses.watch(cuda)
    origins.follow()


class _Skipped:
    """Takes the place of a configuration whose error is passed over: as its result, its kernel and its launcher."""

    n_regs = n_spills = shared = 0
    store_cubin = False
    hash = cache_hash = "00"

    def __init__(self, config: Any) -> None:
        self.config = config
        self.kernel = self

    def make_launcher(self) -> "_Skipped":
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        pass


class _Kernels:
    """Takes the place of the methods by which Inductor compiles, loads and launches. Each is given the original."""

    def __init__(self, launches: Callable[[], Launches]) -> None:
        self._launches = launches

    def follow(self, heuristics: Any) -> None:
        self._compile_config = heuristics.CachingAutotuner._precompile_config
        around = functools.partial(imports.around, heuristics.__name__)
        around("CachingAutotuner._precompile_config", self._compile)
        around("CachingAutotuner.precompile", self._prepare)
        around("CachingAutotuner.run", self._run)
        for name in ("TritonCompileResult", "StaticTritonCompileResult"):  # torch 2.7 has no static launcher.
            if hasattr(heuristics, name):
                around(name + ".make_launcher", self._load)

    def _compile(self, original: Any, tuner: Any, config: Any, **kwargs: Any) -> Any:
        facts = _describe(tuner, config)
        call = Call(facts["kernel"], None, lambda warmup: original(tuner, config, **kwargs), facts=facts)
        result = self._launches().compile(call)
        if result is None:
            return _Skipped(config)
        setattr(result, _CALL, facts)  # A worker pickles this with its result.
        return result

    def _load(self, original: Any, result: Any) -> Any:
        facts = getattr(result, _CALL)
        advise = functools.partial(flex_attention.kernel_options, self._launches(), self._compile_config, facts)
        call = Call(facts["kernel"], None, facts=facts, advise=advise)
        launcher = self._launches().use(call, result.kernel, lambda: original(result))
        if launcher is result.kernel:
            return _Skipped(result.config)
        setattr(launcher, _CALL, (call, result.kernel))
        return launcher

    def _prepare(self, original: Any, tuner: Any, *args: Any, **kwargs: Any) -> Any:
        """Inductor answers a kernel that has no configuration left with an error of its own."""
        unhandled_errors.state.last_raised = None
        for result in tuner.compile_results:  # Those from a cache of graphs were not seen to be compiled.
            if not hasattr(result, _CALL):
                setattr(result, _CALL, _describe(tuner, result.config))
        try:
            return original(tuner, *args, **kwargs)
        except Exception as error:
            unhandled_errors.mark_as_last_raised(error, in_text=kwargs.get("warm_cache_only", False))
            raise

    def _run(self, original: Any, tuner: Any, *args: Any, **kwargs: Any) -> Any:
        self._launches().forget_refusal()
        count_for_test(tuner.fn.__name__, _is_generated(tuner))
        try:
            return original(tuner, *args, **kwargs)
        except Exception as error:
            followed = [getattr(launcher, _CALL) for launcher in tuner.launchers if hasattr(launcher, _CALL)]
            if not followed or unhandled_errors.is_kernels(error):
                raise
            call, kernel = followed[0]
            if self._launches().is_raised(call, kernel, error):
                raise
            return None


def _is_generated(tuner: Any) -> bool:
    return bool(tuner.heuristic_type.name != "USER_AUTOTUNE")


def _describe(tuner: Any, config: Any) -> Facts:
    constants = flex_attention.CONSTANT.findall(tuner.fn.src)
    in_source = {name: value for _, name, value in constants if value.isdecimal()}
    signature = tuner.triton_meta["signature"]
    return {
        "kernel": tuner.fn.__name__,
        "generated": _is_generated(tuner),
        "source": location(_file_of(tuner), 1),
        "autotuned": len(tuner.configs or ()) != 1 or _is_candidate(tuner),
        "num_warps": config.num_warps,
        "num_stages": config.num_stages,
        "constants": {**in_source, **{name: str(value) for name, value in config.kwargs.items()}},
        "arguments": {name: str(kind) for name, kind in signature.items() if kind != "constexpr"},
    }


def _file_of(tuner: Any) -> str:
    if tuner.fn.fn is None:  # It was unpickled.
        return origins.files.get(tuner.fn.__name__, tuner.fn.__name__)
    return str(tuner.fn.fn.__code__.co_filename)


def _is_candidate(tuner: Any) -> bool:
    """Whether max-autotune is only trying a kernel out. One that a graph uses has a number in its name."""
    return _is_generated(tuner) and not tuner.fn.__name__.rpartition("_")[2].isdecimal()


def _report_missed_graph(original: Any, *args: Any, **kwargs: Any) -> Any:
    """Under `strict` a pack raises an error, which the program may hide by running eagerly."""
    try:
        return original(*args, **kwargs)
    except Exception as error:
        missed = _MISSED_GRAPH.search(str(error))
        if missed:
            events.emit("missed", text=missed.group())
        raise


def _keep_to_itself(original: Any, *args: Any) -> None:
    """Real GPUs read a remote cache, and would take choices that came from made-up timings."""


def _end_workers(original: Any, pool: Any) -> None:
    """Inductor waits 5 minutes for its idle workers to end, and those that had only just started may never."""
    wait = pool.process.wait
    pool.process.wait = lambda *timeout: wait(_SECONDS_TO_END)
    with suppress(subprocess.TimeoutExpired):
        original(pool)
    pool.process.wait = wait
    pool.process.kill()


def _replace_benchmarks(benchmarking: Any, cuda: Any) -> None:
    def run_once(benchmarker: Any, function: Callable[[], Any], *args: Any, **kwargs: Any) -> Any:
        with cuda.runtime.work.dropped():
            milliseconds = pad_guesses.milliseconds(function, cuda.operators)
        if kwargs.get("return_mode") == "all":
            return [milliseconds]
        return milliseconds

    for value in vars(benchmarking).values():
        if isinstance(value, type) and issubclass(value, benchmarking.Benchmarker):
            value.benchmark_gpu = run_once  # type: ignore[attr-defined]
            value.benchmark_gpu_with_cuda_graph = run_once  # type: ignore[attr-defined]

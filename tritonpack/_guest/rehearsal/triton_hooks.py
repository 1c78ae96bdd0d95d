"""The patches that a rehearsal makes to Triton: its cache, launches, benchmarks and source file names."""

import functools
import os
import platform
import sys
from contextlib import suppress
from typing import Any, Callable, Mapping, Optional, Sequence

from ..common.job import RehearsalJob
from ..pack_runtime import hashes, identity, pack
from ..pack_runtime.inputs import RENAMES_FILES
from . import compiles, events
from .cache import CacheEntry, CacheRoots, Compiler, MirroredCache
from .launches import Call, Launches
from .stack import Stack

Run = Callable[..., Any]

_MILLISECONDS = 1.0


def cache_roots(job: RehearsalJob) -> CacheRoots:
    """Where kernels are cached. Triton's keys for its C modules leave out the Python, so each Python has a folder."""
    version = getattr(sys.modules[job["package"]], "__version__", "")
    python = "-".join((version, sys.implementation.cache_tag, platform.machine()))
    temporary = os.path.join(job["scratch"], python)
    # A kernel's inputs can be fully known only with upstream's package, from 3.0.
    if job["package"] != "triton" or not version or version.startswith("2."):
        return CacheRoots(temporary, temporary)
    persistent = job["cache"] + "-" + python
    os.makedirs(persistent, exist_ok=True)
    os.utime(persistent)  # For `cache prune`.
    return CacheRoots(persistent, temporary)


def emit_triton(triton: Any) -> None:
    """Report the Triton that was imported."""
    events.emit("triton", version=triton.__version__, folder=os.path.dirname(triton.__file__))


def emit_request(files: CacheEntry) -> None:
    """Report, for a pack, the variant that Triton is asking its cache for."""
    request = identity.current_request()
    if files.inputs is not None and files.inputs.why_unknown:
        events.note("Kernels were left out of the pack, since %s." % files.inputs.why_unknown)
    elif request is not None:
        entry = {"key": files.key, "folder": files.cache_dir}
        events.emit("request", triton=identity.triton_digest(), **entry, **request._asdict())
        emit_hash("triton")


@functools.lru_cache(maxsize=None)
def emit_hash(package: str) -> None:
    """Report, for a pack, torch's or Triton's hash of itself. Without it, the pack's first step is only slower."""
    with suppress(OSError):
        events.emit("ownhash", text=hashes.as_packed(package))


def emit_gpu_model() -> None:
    """Name the real GPU, unless this process has not used one. Inductor's workers compile, and may not."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if not hasattr(cuda, "is_initialized") or cuda.is_initialized():  # type: ignore[union-attr]
        events.emit("gpumodel", name=identity.gpu_model())


def replace_cache(cache: Any, job: RehearsalJob, compiler: Compiler) -> None:
    """Give `triton.runtime.cache` the rehearsal's files, before another module takes the function from it."""
    roots = cache_roots(job)

    def on_request(files: CacheEntry, filename: str) -> None:
        compiler.request.key = files.key
        if job["packing"]:
            emit_request(files)
        elif pack.mode() == "strict":
            _require_a_pack()
        compiler.on_request(files, filename)

    def get_cache_manager(key: str) -> Any:
        entry = CacheEntry(roots, key, on_request, compiler.on_missing_module)
        if compiler.request.is_inductors:
            return MirroredCache(own_cache(key), entry)
        return entry

    own_cache = cache.get_cache_manager
    cache.get_cache_manager = get_cache_manager


def follow_calls(triton: Any, launches: Launches, prepare: Callable[[], None]) -> None:
    """Send every call of a kernel through `launches`. `prepare` runs first, and no kernel is blamed for it."""
    jit_function = triton.runtime.JITFunction

    def follow(kernel: Any, run: Run, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        prepare()
        return launches.call(Call(kernel.fn.__name__, kernel.fn, run, args, kwargs))

    if "run" not in vars(jit_function):
        _follow_each_kernel(jit_function, follow, triton.__version__)
        return
    run = jit_function.run

    @functools.wraps(run)
    def followed_run(self: Any, *args: Any, **kwargs: Any) -> Any:
        return follow(self, functools.partial(run, self), args, kwargs)

    jit_function.run = followed_run


def follow_compiled(compiled_kernel: Any, launches: Launches) -> None:
    """Follow a program that loads or launches a compiled kernel by itself."""
    load = compiled_kernel._init_handles
    launcher_for = compiled_kernel.__getitem__

    def use(compiled: Any, args: Any, action: Callable[[], Any]) -> Any:
        kernel: Any = getattr(getattr(compiled, "src", None), "fn", None)
        if getattr(kernel, "fn", None) is None:  # It is from IR, from a Triton 2, or from a worker of Inductor's.
            return action()
        return launches.use(Call(kernel.fn.__name__, kernel.fn, None, args), compiled, action)

    def followed_load(compiled: Any) -> None:
        use(compiled, (), lambda: load(compiled))

    def followed_launcher_for(compiled: Any, grid: Any) -> Callable[..., None]:
        def launch(*args: Any, **kwargs: Any) -> None:
            use(compiled, args, lambda: launcher_for(compiled, grid)(*args, **kwargs))

        return launch

    compiled_kernel._init_handles = followed_load
    compiled_kernel.__getitem__ = followed_launcher_for


def replace_benchmarks(testing: Any) -> None:
    """Replace each `do_bench` of `triton.testing` with one that runs its function once, and gives a fixed time."""
    for name, function in dict(vars(testing)).items():
        if name.startswith("do_bench"):
            setattr(testing, name, _running_once(function))


def shorten_source_names(code_generator: Any) -> None:
    """Have Triton's code generator name each file from its top package down.

    That keeps this machine's folders out of cubins. A kernel's key does not cover its file's name.
    """
    create = code_generator.CodeGenerator.__init__

    @functools.wraps(create)
    def create_with_short_name(generator: Any, *args: Any, **kwargs: Any) -> None:
        if kwargs.get("file_name"):
            kwargs["file_name"] = _within_package(kwargs["file_name"])
        create(generator, *args, **kwargs)

    setattr(create_with_short_name, RENAMES_FILES, True)
    code_generator.CodeGenerator.__init__ = create_with_short_name


def _require_a_pack() -> None:
    """A pack reports its own misses, but only if Python has started it."""
    if not hasattr(getattr(sys.modules.get("triton.compiler.compiler"), "get_cache_manager", None), "packs"):
        pack.miss("this Python has started no pack. It starts those in its site-packages, and none on PYTHONPATH")


def _follow_each_kernel(jit_function: Any, follow: Callable[..., Any], version: str) -> None:
    """Wrap each kernel's `run` as the kernel is created: through 2.1, `run` is not a method of the class."""
    create = jit_function.__init__

    def create_and_follow(kernel: Any, *args: Any, **kwargs: Any) -> None:
        create(kernel, *args, **kwargs)
        run = kernel.run
        kernel.run = lambda *args, **kwargs: follow_one(kernel, run, args, kwargs)

    def follow_one(kernel: Any, run: Run, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if version.startswith("2.0."):
            run = _forgetting_trials(kernel, run, kwargs)
        return follow(kernel, run, args, kwargs)

    jit_function.__init__ = create_and_follow


def _forgetting_trials(kernel: Any, run: Run, asked: Mapping[str, Any]) -> Run:
    """Keep the rehearsal's trial compiles out of Triton 2.0's cache, which has one variant for all stages and warps."""

    def run_and_forget(*args: Any, **kwargs: Any) -> Any:
        is_trial = kwargs.get("warmup") and not asked.get("warmup")
        if not is_trial:
            return run(*args, **kwargs)
        before = {device: dict(variants) for device, variants in kernel.cache.items()}
        if kwargs.get("num_stages") != asked.get("num_stages"):
            kernel.cache.clear()
        try:
            return run(*args, **kwargs)
        finally:
            kernel.cache.clear()
            kernel.cache.update(before)

    return run_and_forget


def _running_once(benchmark: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(benchmark)
    def run_once(
        fn: Callable[[], Any],
        *args: Any,
        quantiles: Optional[Sequence[float]] = None,
        return_mode: str = "mean",
        **kwargs: Any,
    ) -> Any:
        if not Stack().autotuner_methods():
            events.note("do_bench ran its function once, and returned made-up times.")
        compiles.on_timing()
        fn()
        if quantiles is not None and len(quantiles) > 1:
            return [_MILLISECONDS] * len(quantiles)
        if return_mode == "all":
            return [_MILLISECONDS]
        return _MILLISECONDS

    return run_once


def _within_package(file: str) -> str:
    folder, name = os.path.split(os.path.abspath(file))
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder):
        folder, package = os.path.split(folder)
        name = package + "/" + name
    # The path must not exist, or ptxas writes that file's date into the cubin.
    return ".../" + name

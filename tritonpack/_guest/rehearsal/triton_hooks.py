"""The few places where a rehearsal stands between the program and Triton."""

import functools
import os
import platform
import sys
from typing import Any, Callable, Mapping, Sequence

from ..common.protocol import Job
from ..pack_runtime import identity
from . import events
from .compiling import Compiler
from .kept import KeptFiles, Roots
from .launches import Launches
from .variants import Call

Run = Callable[..., Any]


def cache_roots(job: Job) -> Roots:
    """Where kernels are kept. Triton's keys for its C modules leave out the Python, so each has its own."""
    version = getattr(sys.modules[job["package"]], "__version__", "")
    python = "-".join((version, sys.implementation.cache_tag, platform.machine()))
    passing = os.path.join(job["scratch"], python)
    # Only of upstream's package, from 3.0, can all that a kernel is compiled from be known.
    if job["package"] != "triton" or not version or version.startswith("2."):
        return Roots(passing, passing)
    lasting = job["cache"] + "-" + python
    os.makedirs(lasting, exist_ok=True)
    os.utime(lasting)  # For `cache prune`.
    return Roots(lasting, passing)


def announce(triton: Any) -> None:
    """Report the Triton that was imported."""
    events.tell("triton", version=triton.__version__, folder=os.path.dirname(triton.__file__))


def tell_request(files: KeptFiles) -> None:
    """Report, for a pack, the variant that Triton is asking its cache for."""
    request = identity.current_request()
    if files.inputs is not None and files.inputs.obstacle:
        events.note("Kernels were left out of the pack, since %s." % files.inputs.obstacle)
    elif request is not None:
        place = {"key": files.key, "folder": files.cache_dir}
        events.tell("request", triton=identity.triton_digest(), **place, **request._asdict())


def tell_product() -> None:
    """Name the real GPU, unless this process has not used one. Inductor's workers compile, and may not."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if not hasattr(cuda, "is_initialized") or cuda.is_initialized():  # type: ignore[union-attr]
        events.tell("product", name=identity.product())


def replace_cache(cache: Any, job: Job, compiler: Compiler) -> None:
    """Give `triton.runtime.cache` the rehearsal's files, before another module takes the function from it."""
    roots = cache_roots(job)

    def on_request(files: KeptFiles, filename: str) -> None:
        compiler.request.key = files.key
        if job["packing"]:
            tell_request(files)
        compiler.on_request(files, filename)

    def get_cache_manager(key: str) -> KeptFiles:
        return KeptFiles(roots, key, on_request, compiler.on_missing_module)

    cache.get_cache_manager = get_cache_manager


def follow_calls(triton: Any, launches: Launches, prepare: Callable[[], None]) -> None:
    """Send every call of a kernel through `launches`. `prepare` comes first, and its errors are no kernel's."""
    jit_function = triton.runtime.JITFunction

    def follow(kernel: Any, run: Run, values: Sequence[Any], options: Mapping[str, Any]) -> Any:
        prepare()
        return launches.call(Call(kernel.fn.__name__, kernel.fn, run, values, options))

    if "run" not in vars(jit_function):
        _follow_each_kernel(jit_function, follow, triton.__version__)
        return
    run = jit_function.run

    @functools.wraps(run)
    def followed_run(self: Any, *values: Any, **options: Any) -> Any:
        return follow(self, functools.partial(run, self), values, options)

    jit_function.run = followed_run


def _follow_each_kernel(jit_function: Any, follow: Callable[..., Any], version: str) -> None:
    """Through 2.1, each kernel has a `run` of its own."""
    create = jit_function.__init__

    def create_and_follow(kernel: Any, *arguments: Any, **options: Any) -> None:
        create(kernel, *arguments, **options)
        run = kernel.run
        kernel.run = lambda *values, **settings: follow_one(kernel, run, values, settings)

    def follow_one(kernel: Any, run: Run, values: Sequence[Any], options: Mapping[str, Any]) -> Any:
        if version.startswith("2.0."):
            run = _forgetting_trials(kernel, run, options)
        return follow(kernel, run, values, options)

    jit_function.__init__ = create_and_follow


def _forgetting_trials(kernel: Any, run: Run, asked: Mapping[str, Any]) -> Run:
    """Triton 2.0 reuses one variant for all stages and warps. A compile of the rehearsal's must not become that one."""

    def run_and_forget(*values: Any, **options: Any) -> Any:
        is_trial = options.get("warmup") and not asked.get("warmup")
        if not is_trial:
            return run(*values, **options)
        before = {device: dict(variants) for device, variants in kernel.cache.items()}
        if options.get("num_stages") != asked.get("num_stages"):
            kernel.cache.clear()
        try:
            return run(*values, **options)
        finally:
            kernel.cache.clear()
            kernel.cache.update(before)

    return run_and_forget


def follow_compiled(compiled_kernel: Any, launches: Launches) -> None:
    """Follow a program that loads or launches a compiled kernel by itself."""
    load = compiled_kernel._init_handles
    launcher_for = compiled_kernel.__getitem__

    def use(compiled: Any, values: Any, action: Callable[[], Any]) -> Any:
        kernel = getattr(getattr(compiled, "src", None), "fn", None)
        if kernel is None:  # It was compiled from IR, or by a Triton 2.
            return action()
        return launches.use(Call(kernel.fn.__name__, kernel.fn, None, values), compiled, action)

    def followed_load(compiled: Any) -> None:
        use(compiled, (), lambda: load(compiled))

    def followed_launcher_for(compiled: Any, grid: Any) -> Callable[..., None]:
        def launch(*values: Any, **options: Any) -> None:
            use(compiled, values, lambda: launcher_for(compiled, grid)(*values, **options))

        return launch

    compiled_kernel._init_handles = followed_load
    compiled_kernel.__getitem__ = followed_launcher_for

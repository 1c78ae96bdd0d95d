"""The few places where a rehearsal stands between the program and Triton."""

import functools
import os
from typing import Any, Callable, Mapping, Sequence

from .compiling import Compiler
from .kept import KeptFiles
from .launches import Launches
from .variants import Call

Run = Callable[..., Any]


def replace_cache(cache: Any, root: str, compiler: Compiler) -> None:
    """Give `triton.runtime.cache` the rehearsal's files, before another module takes the function from it."""
    os.makedirs(root, exist_ok=True)
    os.utime(root)  # For `cache prune`.

    def on_missing_kernel(files: KeptFiles, filename: str) -> None:
        compiler.request.key = files.key
        compiler.on_missing_kernel(files, filename)

    def get_cache_manager(key: str) -> KeptFiles:
        return KeptFiles(root, key, on_missing_kernel, compiler.on_missing_module)

    cache.get_cache_manager = get_cache_manager


def follow_calls(jit_function: Any, launches: Launches, prepare: Callable[[], None]) -> None:
    """Send every call of a kernel through `launches`. `prepare` comes first, and its errors are no kernel's."""

    def follow(kernel: Any, run: Run, values: Sequence[Any], options: Mapping[str, Any]) -> Any:
        prepare()
        return launches.call(Call(kernel.fn.__name__, kernel.fn, run, values, options))

    if "run" not in vars(jit_function):
        _follow_each_kernel(jit_function, follow)
        return
    run = jit_function.run

    @functools.wraps(run)
    def followed_run(self: Any, *values: Any, **options: Any) -> Any:
        return follow(self, functools.partial(run, self), values, options)

    jit_function.run = followed_run


def _follow_each_kernel(jit_function: Any, follow: Callable[..., Any]) -> None:
    """Through 2.1, each kernel has a `run` of its own."""
    create = jit_function.__init__

    def create_and_follow(kernel: Any, *arguments: Any, **options: Any) -> None:
        create(kernel, *arguments, **options)
        run = kernel.run
        kernel.run = lambda *values, **settings: follow(kernel, run, values, settings)

    jit_function.__init__ = create_and_follow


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

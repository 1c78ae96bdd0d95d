"""Compile a user's kernels: a script's launches, or a cache folder's IR. The step is a GPU's name.

Each kernel is noted in the job's `journal` before and after it is compiled, so that a crash is
pinned on it. A kernel whose number is in `skip` has crashed before, and is passed over.
"""

import functools
import importlib.util
import json
import os
import runpy
import shutil
import sys
from typing import Any, Callable, Dict, List

from . import loading
from .protocol import Job, describe, serve
from .stand_in_machine import StandInMachine
from .stand_ins import CurrentGpu
from .torch_on_cpu import pretend_to_have_a_gpu

# What a compile was asked for, as against what it worked out for the GPU that it was made on.
_OPTIONS = (
    "num_warps",
    "num_ctas",
    "num_stages",
    "maxnreg",
    "enable_fp_fusion",
    "launch_cooperative_grid",
    "debug",
)


class _Journal:
    def __init__(self, job: Job) -> None:
        self._path = job["journal"]
        self._skip = job["skip"]
        self._count = 0

    def attempt(self, name: str, work: Callable[[], Any]) -> Any:
        """Compile one kernel. If that fails the script goes on, to show its later kernels too."""
        self._count += 1
        if self._count in self._skip:
            return None
        self._note({"number": self._count, "kernel": name})
        try:
            result = work()
        except Exception as error:
            self._note({"number": self._count, "kernel": name, "error": describe(error)["error"]})
            return None
        self._note({"number": self._count, "kernel": name, "error": ""})
        return result

    def _note(self, entry: Dict[str, Any]) -> None:
        with open(self._path, "a", encoding="utf-8") as file:
            file.write(json.dumps(entry) + "\n")


def run_step(job: Job, gpu: str) -> None:
    """Compile everything in the job's `script` or `cached` list for one GPU."""
    os.environ["TRITON_CACHE_DIR"] = os.path.join(job["folder"], "cache")
    if not gpu.startswith("gfx"):
        CurrentGpu.capability = int(gpu[len("sm_") :])
    if "script" in job and importlib.util.find_spec("torch") is not None:
        if "site" in job:
            sys.path.insert(0, job["site"])  # torch may import Triton.
        pretend_to_have_a_gpu(importlib.import_module("torch"), job["gpu"])
    machine = StandInMachine(job)
    machine.use(gpu)
    journal = _Journal(job)
    if "script" in job:
        _compile_in_place_of_launching(machine.triton, journal)
        _run_script(job["script"])
    for number, path in enumerate(job.get("cached", ())):
        name = os.path.splitext(os.path.basename(path))[0]
        folder = os.path.join(job["folder"], str(number))
        journal.attempt(name, functools.partial(_compile_cached, machine.triton, path, folder))


def _compile_in_place_of_launching(triton: Any, journal: _Journal) -> None:
    """Make every launch only compile, and every autotuner try each configuration once."""
    create = triton.runtime.JITFunction.__init__

    def create_and_watch(kernel: Any, *arguments: Any, **options: Any) -> None:
        create(kernel, *arguments, **options)
        run = kernel.run  # Through 2.1, each kernel has one of its own.

        def compile_only(*values: Any, **settings: Any) -> Any:
            settings["warmup"] = True
            return journal.attempt(kernel.fn.__name__, lambda: run(*values, **settings))

        kernel.run = compile_only

    triton.runtime.JITFunction.__init__ = create_and_watch
    triton.runtime.Autotuner._bench = _try_configuration


def _try_configuration(tuner: Any, *values: Any, config: Any, **settings: Any) -> List[float]:
    """Run one of an autotuner's configurations once. Each is said to take as long as the others."""
    if hasattr(config, "all_kwargs"):
        settings.update(config.all_kwargs())
    else:
        settings.update(config.kwargs, num_warps=config.num_warps)
    if config.pre_hook:
        config.pre_hook({**tuner.nargs, **settings})
    tuner.fn.run(*values, **settings)
    return [1.0, 1.0, 1.0]


def _run_script(path: str) -> None:
    sys.argv = [path]
    sys.path.insert(1, os.path.dirname(path))
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit as leaving:
        if leaving.code:
            raise


def _compile_cached(triton: Any, path: str, folder: str) -> Any:
    """Compile a kernel's IR again, with the options of its first compile."""
    stem = os.path.splitext(path)[0]
    with open(stem + ".json", encoding="utf-8") as file:
        metadata = json.load(file)
    options = {name: metadata[name] for name in _OPTIONS if metadata.get(name) is not None}
    if not hasattr(triton.compiler, "ASTSource"):  # 2.0 to 2.2
        return triton.compile(path, cc=CurrentGpu.capability, **options)
    driver = getattr(triton.runtime.driver, "active", triton.runtime.driver)
    target = driver.get_current_target()
    if os.path.exists(stem + ".source") and hasattr(triton.compiler, "make_backend"):
        # The .ttir has been through passes for the GPU that it was made on. The .source has not.
        os.mkdir(folder)
        path = shutil.copyfile(stem + ".source", os.path.join(folder, os.path.basename(path)))
        _run_first_stage(triton, path, target, options)
    return triton.compile(path, target=target, options=options)


def _run_first_stage(triton: Any, path: str, target: Any, options: Dict[str, Any]) -> None:
    """Take a file through the stage that Triton skips when it is given IR."""
    backend = triton.compiler.make_backend(target)
    context = loading.part("_C.libtriton").ir.context()
    source = triton.compiler.IRSource(path, context, backend)
    stages: Dict[str, Any] = {}
    backend.add_stages(stages, backend.parse_options(options), source.language)
    source.module.context = context
    text = str(stages["ttir"](source.module, {}))
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)


if __name__ == "__main__":
    serve(run_step)

"""Rehearse a user's kernels with a wheel: a script, or a cache folder's IR. The step is a GPU's name."""

import functools
import json
import os
import runpy
import shutil
import sys
from typing import Any, Dict, List

from ..common import loading
from ..common.job import Job
from ..common.protocol import serve
from ..common.stubs import current_gpu
from ..cuda.driver import SimulatedDriver
from ..cuda.machine import SimulatedMachine
from ..rehearsal import session, unhandled_errors
from ..rehearsal.launches import Call

# The metadata that a compile was given as options, as opposed to what it derived for its GPU.
_OPTIONS = (
    "num_warps",
    "num_ctas",
    "num_stages",
    "maxnreg",
    "enable_fp_fusion",
    "launch_cooperative_grid",
    "debug",
)


def run_step(job: Job, gpu: str) -> None:
    """Rehearse the job's `script` or `cached` list on one GPU."""
    session.join()
    rehearsal = session.current().job
    os.environ.update(session.child_environment(rehearsal, os.environ))
    job["gpu"] = rehearsal["gpu"]
    machine = SimulatedMachine(job, SimulatedDriver(job))
    machine.use(gpu)
    if "script" in job:
        _run_script(list(job["script"]))
    for number, path in enumerate(job.get("cached", ())):
        name = os.path.splitext(os.path.basename(path))[0]
        folder = os.path.join(job["folder"], str(number))
        compile_it = functools.partial(_compile_cached, machine.triton, folder)
        session.runtime().launches.call(Call(name, None, compile_it, [path], {"warmup": True}))


def _run_script(command: List[str]) -> None:
    sys.argv = command
    sys.path.insert(1, os.path.dirname(command[0]))
    try:
        runpy.run_path(command[0], run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise
    except Exception as error:
        unhandled_errors.report_uncaught(error)
        raise


def _compile_cached(triton: Any, folder: str, path: str, warmup: bool) -> Any:
    """Compile a kernel's IR again, with the options of its first compile."""
    stem = os.path.splitext(path)[0]
    with open(stem + ".json", encoding="utf-8") as file:
        metadata = json.load(file)
    options = {name: metadata[name] for name in _OPTIONS if metadata.get(name) is not None}
    if not hasattr(triton.compiler, "ASTSource"):  # 2.0 to 2.2
        return triton.compile(path, cc=current_gpu.capability, **options)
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
    context = loading.import_module("_C.libtriton").ir.context()
    source = triton.compiler.IRSource(path, context, backend)
    stages: Dict[str, Any] = {}
    backend.add_stages(stages, backend.parse_options(options), source.language)
    source.module.context = context
    text = str(stages["ttir"](source.module, {}))
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)


if __name__ == "__main__":
    serve(run_step)

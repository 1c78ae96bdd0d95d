"""With this folder on PYTHONPATH, torch finds a GPU outside any rehearsal, in Inductor's workers too.

SIMULATOR_JOB names a simulator's job. Each timing is half of the one before, or twice it if SLOWING is set.
With UNSCRIPTED set, Inductor's benchmarker runs as it is.
"""

import itertools
import json
import os
import sys
import tempfile

sys.path.append(os.environ["PROBES_FOLDER"])
from _guest.pack_runtime import imports

times = itertools.count(1)
scratch = tempfile.TemporaryDirectory()


def scripted_time(benchmarker, function, *args, **kwargs):
    function()
    print("timed")
    return 2.0 ** (next(times) if "SLOWING" in os.environ else -next(times))


def script_timings(module):
    module.InductorBenchmarker.benchmark_gpu = module.TritonBenchmarker.benchmark_gpu = scripted_time


def simulate():
    from _guest.cuda.driver import SimulatedDriver
    from _guest.rehearsal import events
    from _guest.rehearsal.torch_hooks import SimulatedCuda

    with open(os.environ["SIMULATOR_JOB"]) as file:
        job = {**json.load(file), "scratch": scratch.name, "packing": False}
    os.environ["TRITON_LIBCUDA_PATH"] = os.path.dirname(job["libcuda"])
    events.send_to(os.devnull)
    cuda = SimulatedCuda(job, SimulatedDriver.running(job), os.path.dirname(sys.modules["torch"].__file__))
    imports.before("torch._native", cuda.compute_operators)
    imports.after("torch", lambda torch: cuda.compute_operators())
    if "UNSCRIPTED" not in os.environ:
        imports.after("torch._inductor.runtime.benchmarking", script_timings)


if "USE_PYTORCH_KERNEL_CACHE" not in os.environ:  # `pack --on-gpu` rehearses first, with a simulator of its own.
    imports.before("torch", simulate)

"""Run a script as on a machine that has a GPU, outside any rehearsal.

    on_simulator.py PACKAGE JOB SCRIPT [ARGUMENT...]

JOB is a simulator's. Timings are scripted: each is shorter than the one before, or longer if SLOWING is set.
"""

import itertools
import json
import os
import runpy
import sys
import tempfile
from importlib.util import find_spec

package, job_file, *sys.argv = sys.argv[1:]
sys.path.append(package)
from _guest.cuda.driver import SimulatedDriver  # noqa: E402
from _guest.pack_runtime import imports  # noqa: E402
from _guest.rehearsal import events  # noqa: E402
from _guest.rehearsal.torch_hooks import SimulatedCuda  # noqa: E402

times = itertools.count(1)


def scripted_time(benchmarker, function, *args, **kwargs):
    function()
    print("timed")
    return 2.0 ** (next(times) if "SLOWING" in os.environ else -next(times))


def script_timings(module):
    module.InductorBenchmarker.benchmark_gpu = module.TritonBenchmarker.benchmark_gpu = scripted_time


with open(job_file) as file, tempfile.TemporaryDirectory() as scratch:
    if "USE_PYTORCH_KERNEL_CACHE" not in os.environ:  # `pack --on-gpu` rehearses first, with a driver of its own.
        job = {**json.load(file), "scratch": scratch, "packing": False}
        os.environ["TRITON_LIBCUDA_PATH"] = os.path.dirname(job["libcuda"])
        events.send_to(os.devnull)
        cuda = SimulatedCuda(job, SimulatedDriver.running(job), os.path.dirname(find_spec("torch").origin))
        imports.before("torch._native", cuda.compute_operators)
        imports.after("torch", lambda torch: cuda.compute_operators())
        imports.after("torch._inductor.runtime.benchmarking", script_timings)
    runpy.run_path(sys.argv[0], run_name="__main__")

"""Run code as on a machine that has a GPU, outside any rehearsal, and print what Triton had to do.

    serve.py JOB CODE

JOB is a simulator's. Timings are scripted: each configuration is faster than the one before.
"""

import json
import os
import sys

sys.path.append(os.environ["PROBES_FOLDER"])
from _guest.common import stubs
from _guest.cuda.driver import SimulatedDriver

with open(sys.argv[1]) as file:
    job = json.load(file)
if "USE_PYTORCH_KERNEL_CACHE" not in os.environ:  # `pack --on-gpu` rehearses first, with a driver of its own.
    SimulatedDriver(job)
    os.environ["TRITON_LIBCUDA_PATH"] = os.path.dirname(job["libcuda"])
    stubs.install(["torch"])
stubs.install(["setuptools", "filelock"])

import triton.testing  # noqa: E402
from triton.compiler import ASTSource  # noqa: E402

done = {"compiled": [], "timed": 0}
make_ir = ASTSource.make_ir


def count_compile(source, *rest):
    if sys._getframe(1).f_code.co_name == "compile":  # A pack may run the front end alone.
        done["compiled"].append(source.name)
    else:
        done["checked"] = [*done.get("checked", ()), source.name]
    return make_ir(source, *rest)


def scripted_time(call, **options):
    call()
    done["timed"] += 1
    return [1 / done["timed"]] * 3


ASTSource.make_ir = count_compile
triton.testing.do_bench = scripted_time
sys.modules["triton.runtime.autotuner"].do_bench = scripted_time
exec(f"from library import *\n{sys.argv[2]}", {"done": done})
print(json.dumps(done))

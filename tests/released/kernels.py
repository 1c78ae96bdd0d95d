"""What a release's `pack` and `rehearse` wrote for a small library, with the real Triton 3.6.0."""

import json
import os
import shutil
import subprocess
import tempfile
import venv
from contextlib import chdir
from pathlib import Path

from ..support import binaries, published

TRITON = "3.6.0"
GPU = "RTX 4090"
# The first of the autotuner's configurations does not fit that GPU, and nor does the baseline's first launch.
PACKED = "multiply_tuned(6, 3, 2); fill[(1,)](X, 16)"
REHEARSED = ("python", "-c", "from library import *; multiply(5); fill[(1,)](X, 16)")
_WRITE_JOB = """
import json, pathlib, sys
from tritonpack._catalog.catalog import Catalog
from tritonpack._simulator.machine import Simulator, newest_driver
from tritonpack._simulator.gpu_models import describe_gpu
from tritonpack._triton.platform import Platform
gpu = describe_gpu(sys.argv[1], Catalog()).description
driver = Simulator(pathlib.Path("simulated").absolute(), Platform.running(), newest_driver(Catalog()), gpu)
driver.allow_linking()
pathlib.Path("job").write_text(json.dumps(driver.job))
"""


def capture(checkout, folder):
    folder.mkdir()
    python = checkout / ".venv/bin/python"
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        env = _set_up(checkout, Path(scratch))

        def tritonpack(*arguments, **variables):
            command = [python, "-m", "tritonpack", *arguments]
            return subprocess.run(command, env=env | variables, stdout=subprocess.PIPE, text=True)

        pack = ("pack", "--python", "env", "--out", folder)
        rehearsed = ("python", "-c", f"from library import *; {PACKED}")
        tritonpack(*pack, "--name", "rehearsed", "--gpu", GPU, "A100", "--", *rehearsed).check_returncode()

        # `--on-gpu` runs over a simulated driver here, and its timings are scripted.
        Path("simulated").mkdir()
        subprocess.run([python, "-c", _WRITE_JOB, GPU], check=True)
        driver = str(binaries.install_driver(Path(scratch, "driver"), 89, "535.104.05", None))
        timed = ("python", "serve.py", "job", PACKED)
        tritonpack(*pack, "--name", "timed", "--on-gpu", "--", *timed, LD_LIBRARY_PATH=driver).check_returncode()

        report = tritonpack("rehearse", "--gpu", GPU, "--python", "env", "--json", "--", *REHEARSED).stdout
        assert not json.loads(report)["ok"]
        (folder / "baseline.json").write_text(report.replace(scratch, "/project"))


def _set_up(checkout, scratch):
    wheel = published.triton(TRITON, scratch)
    published.module("pip", "install", "--no-deps", "--no-compile", "--target", "site", wheel)
    venv.create("env")
    for program in (checkout / "tests/support/programs").glob("*.py"):
        shutil.copy(program, ".")
    places = {"PYTHONPATH": scratch / "site", "TRITONPACK_CACHE_DIR": scratch / "cache"}
    places["PROBES_FOLDER"] = checkout / "tritonpack"
    return os.environ | {name: str(place) for name, place in places.items()}

"""Running a test's own kernels on a real Triton, over the simulated driver."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from tritonpack._catalog.catalog import Catalog
from tritonpack._simulator.gpu_models import ROOMY_GPU
from tritonpack._simulator.machine import DriverDescription, Simulator
from tritonpack._system import archives
from tritonpack._triton.platform import Platform
from tritonpack._triton.versions import Cuda

from . import published
from .wheels import ROOT
from .workflow import PROJECT

_SCRIPT = """
import json, sys
from tritonpack._guest.cuda.driver import SimulatedDriver
from tritonpack._guest.cuda.machine import SimulatedMachine
from tritonpack._guest.cuda.recording import RecordingDriver
from tritonpack._guest.common.stubs import Tensor

job = json.loads(sys.argv[1])
machine = SimulatedMachine(job, SimulatedDriver(job) if job["rehearsing"] else RecordingDriver(job))
import triton, triton.language as tl

def attempt(function, *arguments, **options):
    try:
        return function(*arguments, **options)
    except Exception as error:
        return f"{type(error).__name__}: {error}"

def results():
%s

json.dump(list(results()), open("results.json", "w"), default=repr)
"""


def unpack(wheel, ptxas_from=None):
    site = Path(tempfile.mkdtemp(dir=".")).absolute() / "site"
    archives.unpack(wheel, wheel.name, site)
    if ptxas_from:
        for ptxas in (site / ROOT / "bin").glob("ptxas*"):
            ptxas.write_bytes(published.nvidia_file(ptxas_from, "ptxas"))
    return site


def run(site, body, driver, rehearsed_on=None, **variables):
    """`body` is that of a generator. Returns what it yields, through JSON."""
    folder = Path(tempfile.mkdtemp(dir=".")).absolute()
    description = DriverDescription(driver, Catalog().driver_exports.of(driver), Cuda(12, 0))
    simulator = Simulator(folder, Platform.running(), description, rehearsed_on or ROOMY_GPU)
    simulator.allow_linking()
    (folder / "script.py").write_text(_SCRIPT % textwrap.indent(body, "    "))
    job = {**simulator.job, "folder": str(folder), "site": str(site)}
    job["rehearsing"] = rehearsed_on is not None
    job["stub_packages"] = ["filelock", "setuptools"]
    env = simulator.variables(os.environ) | {"HOME": str(folder), "PYTHONPATH": str(PROJECT)}
    env |= variables
    command = [sys.executable, "script.py", json.dumps(job)]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "results.json").read_text())

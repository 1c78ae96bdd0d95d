"""Holding the simulated runtime's machine code to what CUDA's manual says, on any CPU."""

import json
import subprocess

from tritonpack._catalog.catalog import Catalog
from tritonpack._resources import PACKAGE
from tritonpack._simulator.gpu_models import describe_gpu

from .workflow import PROJECT

EXPECTED = {
    "devices": [0, 101, 101, 0, 1, 0],
    "allocations": [0, 1 << 30, 2],
    "contents": [7, 7, 0],
    "owners": [1, None],
    "freed": [0, 0, 0, None],
    "capture": [1, 0, 900, 0],
}


def answers(python, folder):
    gpu = json.dumps(describe_gpu("T4", Catalog()).description._asdict())
    command = [*python, "-P", PROJECT / "tests/support/native_calls.py", PACKAGE, folder, gpu]
    return json.loads(subprocess.check_output(command))

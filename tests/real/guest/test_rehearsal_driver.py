"""A rehearsal's driver with NVIDIA's ptxas and runtime and a real Triton, held to an H100 with driver 580."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tritonpack._catalog.catalog import Catalog
from tritonpack._simulator.gpu_models import describe_gpu
from tritonpack._simulator.machine import Simulator, newest_driver
from tritonpack._system import archives
from tritonpack._triton.platform import Platform

from ...support import launches, published
from ...support.workflow import PROJECT

START = """
import ctypes, json, runpy, sys
from tritonpack._guest.cuda.driver import SimulatedDriver

driver = SimulatedDriver(json.loads(sys.argv.pop()))
"""
ASK = 'runpy.run_module("tests.support.driver_questions", run_name="__main__")'
START_RUNTIME = """
driver.on_unsupported = print
print(ctypes.CDLL(sys.argv[1]).cudaGetDeviceCount(ctypes.byref(ctypes.c_int())))
"""
# The PCI address, RDMA and the fabric are of the machine, and not of its GPU.
OF_THE_MACHINE = {("attributes", number) for number in ("33", "34", "110", "116", "128")}
LAUNCHES = """
@triton.jit
def store(out):
    tl.store(out, 1.0)

def launch(grid, **options):
    machine.driver.thread.last_refusal = None
    kernel = store[grid](Tensor(0x7000, tl.float32), **options)
    return [kernel.n_regs, kernel.n_spills]

machine.driver.on_unsupported = sys.exit
yield launch((1,))
yield attempt(launch, (1, 100000)), machine.driver.thread.last_refusal
yield attempt(launch, (1,), num_warps=64)
machine.driver.is_host_pointer = lambda address: address == 0x7000
yield attempt(launch, (1,))
"""


def h100():
    return describe_gpu("H100", Catalog()).description


def run_on_h100(script, file):
    Path("driver").mkdir()
    simulator = Simulator(Path("driver").absolute(), Platform.running(), newest_driver(Catalog()), h100())
    job = json.dumps(simulator.job)
    command = [sys.executable, "-c", START + script, str(file.absolute()), job]
    return subprocess.check_output(command, cwd=PROJECT, env=simulator.variables(os.environ), text=True)


def answers(text):
    return {(section, question): answer for section, question, answer in map(json.loads, text.splitlines())}


def test_it_answers_as_the_h100_did():
    ptxas = Path("ptxas")
    ptxas.write_bytes(published.nvidia_file("12.8", "ptxas"))
    ptxas.chmod(0o755)
    ours = answers(run_on_h100(ASK, ptxas))
    real = answers((PROJECT / "tests/real/data/h100_answers.jsonl").read_text())
    assert ours.keys() == real.keys()

    # It declines the attributes that a description does not settle, such as the sizes of textures.
    attributes = [key for key in ours if key[0] == "attributes"]
    declined = [key for key in attributes if ours[key] == "error 1"]
    assert len(attributes) - len(declined) >= 50
    compared = ours.keys() - {*OF_THE_MACHINE, *declined}
    assert {key: ours[key] for key in compared} == {key: real[key] for key in compared}


def test_nvidias_own_runtime_fails_to_start_and_is_named():
    wheel = published.other(
        "nvidia-cuda-runtime-cu12", "nvidia_cuda_runtime_cu12-12.8.90-py3-none-manylinux2014_x86", Path()
    )
    library = Path("libcudart.so.12")
    library.write_bytes(archives.read(wheel, wheel.name, "nvidia/cuda_runtime/lib/libcudart.so.12"))
    assert run_on_h100(START_RUNTIME, library) == "cuGetExportTable\n1\n"


@pytest.mark.parametrize(("version", "too_many_threads"), [("3.1.0", "invalid argument"), ("3.6.0", "OutOfResources")])
def test_tritons_own_errors_are_raised(version, too_many_threads):
    site = launches.unpack(published.triton(version, Path()))
    fits, grid, threads, pointer = launches.run(site, LAUNCHES, driver="580", rehearsed_on=h100())
    assert fits == [8, 0]
    assert grid == ["RuntimeError: Triton Error [CUDA]: invalid argument", ["grid y", 100000, 65535]]
    assert too_many_threads in threads
    assert "cannot be accessed from Triton (cpu tensor?)" in pointer

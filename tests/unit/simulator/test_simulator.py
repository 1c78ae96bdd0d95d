"""The simulator by itself: with no wheel, no sandbox and no check."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tritonpack._catalog.catalog import Catalog
from tritonpack._simulator.gpu_models import ROOMY_GPU
from tritonpack._simulator.machine import DriverDescription, Simulator, newest_driver
from tritonpack._system.probes import Probe
from tritonpack._triton.platform import Platform
from tritonpack._triton.versions import Cuda

from ...support.wheels import ROOT, triton_files
from ...support.workflow import PROJECT

START = """
import json, sys
from tritonpack._guest.cuda.driver import SimulatedDriver

SimulatedDriver(json.loads(sys.argv[1]))
"""
ASK = """
import ctypes, gc, json

gc.collect()
cuda = ctypes.CDLL("libcuda.so.1")

def ask(call, *arguments):
    value = ctypes.c_int()
    call(ctypes.byref(value), *arguments)
    return value.value

answers = {
    "status": cuda.cuInit(0),
    "cuda": ask(cuda.cuDriverGetVersion),
    "multiprocessors": ask(cuda.cuDeviceGetAttribute, 16, 0),
    "shared memory": ask(cuda.cuDeviceGetAttribute, 97, 0),
    "has cuLaunchKernelEx": hasattr(cuda, "cuLaunchKernelEx"),
}
print(json.dumps(answers))
"""
# As from Triton 3.9, the folders that hold libcuda are part of the driver module's key.
DRIVER_KEYED_BY_FOLDERS = """
import os

def libcuda_dirs():
    folders = os.environ["LD_LIBRARY_PATH"].split(":")
    return [folder for folder in folders if os.path.exists(folder + "/libcuda.so.1")]

class FileCacheManager:
    def __init__(self, key):
        self.cache_dir = key

class CudaUtils:
    def __init__(self):
        key = "+".join(map(os.path.basename, libcuda_dirs()))
        FileCacheManager(key).get_file("cuda_utils.so")

class Driver: ...
"""


def simulator(driver=None, gpu=ROOMY_GPU):
    folder = Path("simulator").absolute()
    folder.mkdir()
    return Simulator(folder, Platform.running(), driver or newest_driver(Catalog()), gpu)


def run_python(machine, script):
    env = machine.variables(os.environ) | {"PYTHONPATH": str(PROJECT)}
    command = [sys.executable, "-c", script, json.dumps(machine.job)]
    return json.loads(subprocess.check_output(command, env=env))


def install(files):
    """Returns the variables with which Python imports these files."""
    for name, data in files.items():
        path = Path("site-packages", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        path.chmod(0o755)
    return os.environ | {"PYTHONPATH": os.path.abspath("site-packages")}


def test_a_plain_process_sees_the_driver_and_the_gpu_that_were_described():
    driver = DriverDescription("470", Catalog().driver_exports.of("470"), Cuda(11, 4))
    gpu = ROOMY_GPU._replace(multiprocessors=40, shared_memory_per_block_on_request=65536)
    assert run_python(simulator(driver, gpu), START + ASK) == {
        "status": 0,
        "cuda": 11040,
        "multiprocessors": 40,
        "shared memory": 65536,
        "has cuLaunchKernelEx": False,
    }


def test_a_process_that_does_not_start_the_driver_finds_it_not_initialized():
    assert run_python(simulator(), ASK)["status"] == 3


def test_an_installed_triton_launches_a_kernel_on_it():
    probe = Probe("proof.compile", sys.executable, install(triton_files()), Path.cwd())
    launch = simulator().host(probe).run(["call:sm_80"])["call:sm_80"]
    assert (launch.error, launch.value) == ("", "cuLaunchKernel")


def test_it_does_not_change_the_key_that_doctor_looks_a_cached_module_up_by():
    env = install(triton_files() | {f"{ROOT}/driver.py": DRIVER_KEYED_BY_FOLDERS.encode()})
    Path("users-own").mkdir()
    Path("users-own/libcuda.so.1").touch()
    env["LD_LIBRARY_PATH"] = os.path.abspath("users-own")
    probe = simulator().host(Probe("doctor.cached_modules", sys.executable, env, Path.cwd()))
    wanted = probe.run(["wanted"])["wanted"]
    assert (wanted.error, wanted.value) == ("", "users-own/cuda_utils.so")

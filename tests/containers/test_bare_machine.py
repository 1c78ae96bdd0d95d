"""A container with Python and a driver, and no compiler, headers or ldconfig."""

import json
import shutil
import subprocess
from pathlib import Path

from tritonpack._catalog.catalog import Catalog
from tritonpack._guest.cuda.library import linux_library
from tritonpack._resources import PACKAGE
from tritonpack._simulator.gpu_models import ROOMY_GPU
from tritonpack._simulator.machine import SONAME

from ..support import published
from ..support.cli import run

# The container is thrown away, so it can lose the image's tools for good.
SCRIPT = """
set -e
python=/opt/python/cp311-cp311/bin/python
rm -rf /opt/gcc /usr/local/bin/* /opt/python/*/include /sbin/ldconfig /etc/ld.so.cache
if command -v gcc cc clang; then exit 9; fi
$python -m pip install --quiet --no-index --no-deps --no-compile /work/*.whl
LD_LIBRARY_PATH=/work $python /work/call.py
"""
CALL = """
import json
from _guest.common import stubs
from _guest.cuda.recording import RecordingDriver

driver = RecordingDriver(json.load(open("/work/job.json")))
stubs.install(["torch"])
import triton, triton.language as tl

@triton.jit
def store(out, value):
    tl.store(out, value)

driver.argument_sizes = [8, 4]
store[(3, 2)](stubs.Tensor(0x7000, tl.int32), 5)
print(json.dumps([(launch.grid, [value.hex() for value in launch.arguments]) for launch in driver.launches]))
"""


def call_a_kernel(image, folder):
    exports = Catalog().driver_exports.of("525")
    (folder / SONAME).write_bytes(linux_library(SONAME, exports, "x86_64"))
    job = {"libcuda": SONAME, "exports": exports, "cuda_version": 12000, "gpu": ROOMY_GPU._asdict()}
    (folder / "job.json").write_text(json.dumps(job))
    (folder / "call.py").write_text(CALL)
    shutil.copytree(PACKAGE / "_guest", folder / "_guest")
    command = ["podman", "run", "--rm", "--network=none", f"--volume={folder}:/work:ro", image, "bash", "-c", SCRIPT]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_standalone_wheel_launches(image, tmp_path):
    flags = ("--triton", "3.6.0", "--cuda", "12.8", "--python", "3.11", "--check", "static", "--out", tmp_path)
    run("build", "--standalone", "--minimal", *flags, expect=0)
    done = call_a_kernel(image, tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [[[3, 2, 1], ["0070000000000000", "05000000"]]]


def test_upstreams_wheel_does_not(image, tmp_path):
    published.triton("3.6.0", Path(tmp_path))
    done = call_a_kernel(image, tmp_path)
    assert done.returncode == 1 and "/sbin/ldconfig" in done.stderr.splitlines()[-1]

"""Triton's debugging variables and knobs, on a wheel that has had every transform and on upstream's."""

import json
from pathlib import Path

from ...support import launches, published
from ...support.cli import run

SETTINGS = [
    {"TRITON_KERNEL_DUMP": "1"},
    {"TRITON_KERNEL_DUMP": "1", "TRITON_CUOBJDUMP_PATH": "/no/such/cuobjdump"},
    {"TRITON_KERNEL_DUMP": "1", "TRITON_KERNEL_OVERRIDE": "1", "TRITON_STORE_BINARY_ONLY": "1"},
    {"TRITON_DEBUG": "1", "TRITON_FRONT_END_DEBUGGING": "1", "TRITON_ALWAYS_COMPILE": "1"},
    {"MLIR_ENABLE_DUMP": "1", "NVPTX_ENABLE_DUMP": "1", "TRITON_DUMP_PTXAS_LOG": "1"},
    {"LLVM_IR_ENABLE_DUMP": "1", "DISABLE_PTXAS_OPT": "1", "TRITON_DISABLE_LINE_INFO": "1"},
    {"MLIR_ENABLE_DIAGNOSTICS": "remarks", "USE_IR_LOC": "ttgir", "TRITON_REPRODUCER_PATH": "reproducer"},
    {"TRITON_OVERRIDE_ARCH": "sm90", "TRITON_PTXAS_PATH": "/no/such/ptxas"},
    {"TRITON_LIBDEVICE_PATH": "/no/such/libdevice.bc"},
]
# Each call is made by a child that has already imported Triton and hashed its files, which is most of the time.
CALLS = """
import os, pathlib, tempfile
from tests.support.launch_cases import ending
machine.use("sm_80")

@triton.jit
def store(out, value):
    tl.device_assert(value > 0, "not positive")
    tl.store(out, tl.extra.cuda.libdevice.erf(value))

def call(variables):
    os.environ.update(variables, TRITON_CACHE_DIR="cache", TRITON_DUMP_DIR="dump")
    if hasattr(triton, "knobs") and hasattr(triton.knobs, "refresh_knobs"):
        triton.knobs.refresh_knobs()
    for stream in (1, 2):
        os.dup2(os.open("output", os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    store[(1,)](Tensor(0x7000, tl.float32), 1.5)
    assert len(machine.driver.launches) == 1
    sys.stdout.flush()

triton.runtime.driver.active.utils
for module in (triton.runtime.cache, triton.compiler.compiler):
    getattr(module, "triton_key", int)()
home = os.getcwd()
for variables in json.loads(os.environ["SETTINGS"]):
    os.chdir(tempfile.mkdtemp(dir=home))
    ended = ending(call, variables)
    files = sorted(f"{path.parts[0]} {path.name}" for path in pathlib.Path().glob("*/*/store*"))
    yield {"ended": ended, "files": files, "output": pathlib.Path("output").read_text().splitlines()}
os.chdir(home)
"""
KNOBS = """
tools = triton.knobs.nvidia
yield [attempt(getattr, tools, name) for name in ("cuobjdump", "nvdisasm")]
yield sorted(name for name, value in tools.knobs.items() if value is not None and name in ("ptxas", "nvdisasm"))
triton.knobs.propagate_env = False
tools.cuobjdump = os.environ["OWN_COPY"]
yield store.warmup(Tensor(0x7000, tl.float32), 1.5, grid=(1,)).asm["sass"]
"""
NO_SASS = "TRITON_KERNEL_DUMP writes no .sass files."


def test_each_does_what_it_does_upstream():
    flags = ("--triton", "3.6.0", "--cuda", "12.8", "--python", "3.11", "--check", "static", "--json")
    wheel = Path(run("build", "--standalone", "--minimal", *flags, expect=0).wheel["path"])
    upstream = launches.unpack(published.triton("3.6.0", Path()))
    backend = upstream / "triton/backends/nvidia"
    variables = {
        "SETTINGS": json.dumps(SETTINGS),
        "OWN_COPY": str(backend / "bin/cuobjdump"),
        # The toolchain's libdevice is another version, which would show in the dumps.
        "TRITON_LIBDEVICE_PATH": str(backend / "lib/libdevice.10.bc"),
    }
    theirs = launches.run(upstream, CALLS, "580", **variables)
    *ours, errors, listed, sass = launches.run(launches.unpack(wheel), CALLS + KNOBS, "580", CC="none", **variables)
    for setting, our, their in zip(SETTINGS, ours, theirs, strict=True):
        notes = [said for said in our["output"] if said.startswith(NO_SASS)]
        assert len(notes) == ("TRITON_KERNEL_DUMP" in setting), setting
        assert our["ended"] == their["ended"], setting
        assert our["files"] == [file for file in their["files"] if file != "dump store.sass"], setting
        assert len(our["output"]) - len(notes) == len(their["output"]), setting
    assert ours[0]["ended"] == "returned" and {"dump store.ptx", "dump store.cubin"} <= set(ours[0]["files"])
    assert all("Build without --minimal" in error for error in errors) and "TRITON_NVDISASM_PATH" in errors[1]
    assert listed == ["ptxas"] and "EXIT" in sass

"""`build --minimal`: what goes, what a user of it is told, and how `verify` tells it from a loss."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tritonpack._system import archives

from ...support import binaries
from ...support.cli import run
from ...support.wheels import (
    AMD,
    LIBDEVICE,
    PTXAS,
    ROOT,
    SECOND_PTXAS,
    Wheel,
    amd_files,
    read_all,
    repack,
    triton_files,
)

HERE = Path()
GENERATOR = f"{AMD}/lib/libtriton_amd_codegen.so"
OPTIONAL = {
    "triton/_C/libproton.so": binaries.library,
    "triton/instrumentation/libGPUInstrumentationTestLib.so": binaries.library,
    "triton/profiler/viewer.py": lambda: b"def main(): ...",
    GENERATOR: binaries.library,
}
PARTS = [
    "AMD's code generator",
    "a second copy of ptxas",
    "test libraries",
    "the disassemblers",
    "the profiler and CUPTI",
]
KNOBS = b"""
class Tool:
    def __init__(self, binary):
        self.binary = binary

    def __get__(self, group, owner):
        if self.binary in vars(group):
            return vars(group)[self.binary]
        raise RuntimeError(f"Cannot find {self.binary}")

class Group:
    cuobjdump = Tool("cuobjdump")
    nvdisasm = Tool("nvdisasm")
    assembler = Tool("assembler")

    def listed(self, *names):
        return {k: getattr(self, k) for k in names}

nvidia = Group()
amd = Group()
"""


def whole_triton():
    wheel = Wheel(files=triton_files() | amd_files() | {name: make() for name, make in OPTIONAL.items()})
    wheel.files |= {"triton/profiler/__init__.py": b"", "triton/FileCheck": binaries.ptxas()}
    wheel.files["triton/knobs.py"] = KNOBS
    wheel.files["triton/tools/disasm.py"] = b"def path_to_cuobjdump():\n    return 'found'\n"
    wheel.files[f"{AMD}/compiler.py"] += b"def codegen_path() -> str:\n    return 'libtriton_amd_codegen.so'\n"
    wheel.files[f"{wheel.dist_info}/entry_points.txt"] += b"[console_scripts]\nproton = triton.profiler.viewer:main\n"
    return wheel.write(Path("core"))


def build(base, *flags):
    return run("build", "--cuda", "12.8", "--from", base, "--json", *flags, expect=0)


def test_the_optional_parts_go_and_every_nvidia_gpu_is_still_supported():
    result = build(base := whole_triton(), "--minimal")
    wheel, files = result.wheel, read_all(result.wheel["path"])
    assert not files.keys() & {*OPTIONAL, SECOND_PTXAS, f"{ROOT}/bin/cuobjdump", f"{ROOT}/lib/cupti/libcupti.so"}
    assert {PTXAS, LIBDEVICE, f"{AMD}/lib/ocml.bc"} <= files.keys()
    assert (sorted(wheel["left_out"]), wheel["amd_gpus"]) == (PARTS, [])
    assert wheel["gpus"] == ["sm_80", "sm_89", "sm_90", "sm_120"] and not result.with_status("warn")
    assert "; ".join(PARTS) in run("verify", wheel["path"], "--check", "full", expect=0).out
    assert run("rebuild", wheel["path"], "--from", base, "--json", expect=0).json["identical"]


@pytest.mark.parametrize(
    "use",
    [
        "import triton.profiler",
        "from triton import knobs; knobs.nvidia.nvdisasm",
        "from triton.tools.disasm import *; path_to_cuobjdump()",
        "from triton.backends.amd.compiler import *; codegen_path()",
        "import os; os.execv('triton/FileCheck', ['FileCheck'])",
        "from importlib.metadata import *; distribution('triton').entry_points['proton'].load()()",
    ],
)
def test_using_a_part_that_went_says_why(use):
    archives.unpack(Path(build(whole_triton(), "--minimal", "--check", "static").wheel["path"]), "it", Path("site"))
    done = subprocess.run([sys.executable, "-c", use], cwd="site", capture_output=True, text=True)
    assert done.returncode == 1 and "Build without --minimal." in done.stderr.splitlines()[-1]


GOING_ON = """
from triton import _left_out, knobs
from triton.backends.amd.compiler import codegen_path

print(knobs.nvidia.listed("nvdisasm"), _left_out.can_dump_sass(), _left_out.can_dump_sass())
knobs.nvidia.cuobjdump = knobs.amd.codegen_path = "mine"
print(_left_out.can_dump_sass(), codegen_path())
knobs.nvidia.listed("assembler")
"""


def test_what_can_do_without_a_part_goes_on_and_a_knob_can_name_a_copy():
    archives.unpack(Path(build(whole_triton(), "--minimal", "--check", "static").wheel["path"]), "it", Path("site"))
    done = subprocess.run([sys.executable, "-Werror", "-c", GOING_ON], cwd="site", capture_output=True, text=True)
    assert done.stdout.splitlines() == ["{'nvdisasm': None} False False", "True libtriton_amd_codegen.so"]
    assert done.stderr.count("TRITON_KERNEL_DUMP writes no .sass files") == 1
    assert done.stderr.endswith("RuntimeError: Cannot find assembler\n")


def test_only_the_record_makes_an_absence_deliberate():
    built = Path(build(whole_triton(), "--minimal", "--check", "static").wheel["path"])
    name, text = next(item for item in read_all(built).items() if item[0].endswith("/tritonpack.json"))
    forgetful = repack(built, HERE, {name: json.dumps(json.loads(text) | {"transforms": []}).encode()})
    result = run("verify", forgetful, "--check", "full", "--json", expect=1)
    assert (result.with_status("fail"), result.with_status("warn")) == (
        {"payload.amd", "compile.profiler"},
        {"payload.disassembler"},
    )
    assert "payload.ptxas.present" in run("verify", repack(built, HERE, {PTXAS: None}), "--json").with_status("fail")


def test_a_minimal_wheel_can_be_the_base_wheel_of_another():
    again = build(build(whole_triton(), "--minimal", "--out", "first").wheel["path"])
    assert sorted(again.wheel["left_out"]) == PARTS and SECOND_PTXAS not in read_all(again.wheel["path"])

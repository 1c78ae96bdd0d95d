"""The proof: the driver that it stands in for, the wheels that it takes, and the user's own kernels."""

import re
import sys
from pathlib import Path

import pytest

from tritonpack._catalog.catalog import Catalog

from ...support import binaries
from ...support.cli import run
from ...support.rehearsals import loadable
from ...support.wheels import HEADER, ROOT, Wheel, triton_files

HERE, FULL = Path(), ("--check", "full", "--json")
HELPER = """
from collections import namedtuple
Tensor = namedtuple("Tensor", "dtype")
Tensor.data_ptr = lambda self: 256
"""
SCRIPT = """
import triton, triton.language as tl
from helper import Tensor

@triton.jit
def plain(x): ...

@triton.jit
def narrow(x): ...

narrow[(1, 1, 1)](Tensor(tl.float8e5))
plain[(1, 1, 1)](Tensor(tl.float16))
"""


def script(text=SCRIPT):
    Path("helper.py").write_text(HELPER)
    Path("kernels.py").write_text(text)
    return "kernels.py"


def by_kernel(result):
    return {kernel["name"]: (kernel["gpus"], list(kernel["errors"])) for kernel in result.wheel["kernels"]}


@pytest.mark.parametrize(
    ("driver", "call", "offered"),
    [
        ("450.80.02", "cuLaunchKernel", True),
        ("470", "cuLaunchKernelEx", False),
        ("520", "cuLaunchKernelEx", True),
        ("520", "cuTensorMapEncodeTiled", False),
        ("525", "cuTensorMapEncodeTiled", True),
    ],
)
def test_what_each_driver_offers(driver, call, offered):
    assert (call in Catalog().driver_exports.of(driver)) == offered


@pytest.mark.parametrize(("line", "status"), [("11.8", "fail"), ("12.8", "pass")])
def test_the_simulated_driver_is_as_old_as_the_driver_that_the_wheel_claims(line, status):
    newer = "        cuda.cuTensorMapEncodeTiled\n        cuda.cuLaunchKernel("
    wheel = Wheel(cuda_version=line).edit(f"{ROOT}/driver.py", "        cuda.cuLaunchKernel(", newer)
    wheel.files[HEADER] = binaries.header()
    assert run("verify", wheel.write(HERE), *FULL).checks["compile.launch"]["status"] == status


def test_a_declared_requirement_is_stubbed():
    wheel = Wheel().edit(f"{ROOT}/driver.py", "import os", "import os, absent")
    wheel.metadata += "Requires-Dist: absent\n"
    assert not run("verify", wheel.write(HERE), *FULL, expect=0).with_status("warn")


def test_a_header_that_cuda_h_lacks_is_named_in_the_compilers_words():
    wheel = Wheel().edit(HEADER, "#endif", '#include "cuda_extra.h"\n#endif').write(HERE)
    assert "cuda_extra.h" in run("verify", wheel, *FULL, expect=1).checks["compile.header"]["message"]


@pytest.mark.parametrize("package", ["fast_triton", "fork-9.1.0.data/platlib/triton"])
def test_a_package_that_is_renamed_or_under_data_is_built_and_proven(package):
    wheel = Wheel("fork", files={package + name.removeprefix("triton"): data for name, data in triton_files().items()})
    name = package.rpartition("/")[2]
    wheel.files[f"{wheel.dist_info}/entry_points.txt"] = f"[{name}.backends]\nnvidia = {name}.backends.nvidia".encode()
    path = wheel.write(HERE)
    assert run("verify", path, *FULL, expect=0).checks["compile.launch"]["status"] == "pass"
    built = run("build", "--cuda", "11.8", "--from", path, "--json", expect=0)
    assert (built.wheel["tools"]["ptxas"], built.checks["compile.launch"]["status"]) == ("11.8.89", "pass")


@pytest.mark.parametrize(
    "source",
    [
        "from .fast import anything",
        "from ._C.libtriton.ir import anything",
        "try:\n    from . import gone\nexcept ImportError:\n    from . import gone_too",
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from . import gone",
        "def f():\n    import triton.profiler",
    ],
)
def test_imports_that_only_look_broken(source):
    files = {"triton/tool.py": source.encode(), "triton/fast.abi3.so": binaries.library()}
    run("verify", Wheel(files=triton_files() | files).write(HERE), expect=0)


def test_a_scripts_kernels_are_reported_by_kernel_and_gpu():
    flags = ("verify", loadable(Wheel()).write(HERE), "--kernels", script(), "--interpreter", sys.executable)
    result = run(*flags, "--json", expect=1)
    assert by_kernel(result) == {
        "narrow": (["sm_89", "sm_90", "sm_120"], ["sm_80"]),
        "plain": (["sm_80", "sm_89", "sm_90", "sm_120"], []),
    }
    assert "narrow for sm_80" in result.checks["compile.user-kernels"]["message"]
    shown = run(*flags, "--html", "page.html", expect=1).out
    assert re.search(r"kernel +sm_80 +sm_89 +sm_90 +sm_120\n(.*\n)?  narrow +FAIL +ok +ok +ok\n", shown)
    assert "\n  narrow for sm_80: " in shown
    assert '<p class="fail wrap">narrow for sm_80: ' in Path("page.html").read_text()
    assert "2 kernels compiled for sm_90" in run(*flags, "--require-gpu", "H100", expect=0).out


def test_a_kernel_that_crashes_the_compiler_does_not_hide_the_next():
    wheel = Wheel().edit(
        f"{ROOT}/compiler.py", "    name = get", "    types == ('fp8',) and os.abort()\n    name = get"
    )
    result = run(
        "verify", loadable(wheel).write(HERE), "--kernels", script(), "--require-gpu", "90", "--json", expect=1
    )
    assert by_kernel(result) == {"narrow": ([], ["sm_90"]), "plain": (["sm_90"], [])}


def test_a_cache_folder_is_compiled_for_other_gpus():
    for name, types in (("plain", "fp16"), ("narrow", "fp8")):
        Path("run", name).mkdir(parents=True)
        Path("run", name, f"{name}.ttir").write_text(types)
        Path("run", name, f"{name}.json").write_text('{"num_warps": 4}')
    result = run("build", "--cuda", "11.8", "--kernels", "run", "--json", expect=1)
    assert by_kernel(result) == {"narrow": ([], ["sm_80", "sm_89"]), "plain": (["sm_80", "sm_89"], [])}
    assert not list(Path("dist").glob("*.whl"))


@pytest.mark.parametrize(
    ("text", "said"),
    [("import triton", "no kernel was found"), (SCRIPT + "import absent", "No module named 'absent'")],
    ids=["nothing", "cut short"],
)
def test_a_script_that_shows_too_little_fails(text, said):
    result = run(
        "verify", loadable(Wheel()).write(HERE), "--kernels", script(text), "--require-gpu", "90", "--json", expect=1
    )
    assert said in result.checks["compile.user-kernels"]["message"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--kernels", "nowhere.py"), "does not exist"),
        (("--kernels", ".", "--check", "static"), "runs no proof"),
        (("--interpreter", "no-such-python"), "no-such-python"),
    ],
)
def test_flags_that_cannot_work(flags, said):
    assert said in run("verify", Wheel().write(HERE), *flags, expect=2).err

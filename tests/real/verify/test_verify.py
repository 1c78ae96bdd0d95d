"""`verify`, on wheels that tritonpack did not build."""

import json
from pathlib import Path

import pytest

from tritonpack._catalog.catalog import Catalog

from ...support import binaries, published
from ...support.cli import run
from ...support.wheels import LIBTRITON, Wheel

INCIDENT = ("pytorch-triton-rocm", "pytorch_triton_rocm-2.0.0.dev20230209-cp311")


# With NumPy 2, the interpreter stores nothing through 3.1.
EXTRAS_THAT_PASS = {
    "2.1.0": {"compile.aot"},
    "2.3.1": {"compile.aot"},
    "3.1.0": {"compile.aot", "compile.descriptors"},
    "3.9.0": {"compile.aot", "compile.descriptors", "compile.gluon", "compile.interpreter", "compile.profiler"},
}


@pytest.mark.parametrize("version", EXTRAS_THAT_PASS)
def test_upstream_passes_and_the_static_prediction_is_what_compiles(version):
    wheel = published.triton(version, Path())
    static = run("verify", wheel, "--triton", version, "--json", expect=0)
    assert static.with_status("warn") <= {"wheel.imports"}
    assert static.wheel["gpus"] == [f"sm_{gpu}" for gpu in Catalog().find(version).recipe.upstream.gpus]
    full = run("verify", wheel, "--check", "full", "--json", expect=0)
    assert (full.wheel["gpus"], full.wheel["amd_gpus"]) == (static.wheel["gpus"], static.wheel["amd_gpus"])
    assert full.checks["compile.launch"]["status"] == "pass"
    assert full.with_status("pass") >= EXTRAS_THAT_PASS[version]


@pytest.mark.parametrize(
    "fork", [("fbtriton", "fbtriton-3.8.0rc3-cp311"), ("triton-pascal", "triton_pascal-3.1.0-cp311")], ids=min
)
def test_forks_pass(fork):
    assert not run("verify", published.other(*fork, Path()), "--json", expect=0).with_status("fail")


def test_a_renamed_package_is_built_and_proven():
    name = "tokenspeed_triton-3.9.10.post20261216-cp311-cp311-manylinux_2_27_x86_64"
    fork = published.other("tokenspeed-triton", name, Path())
    result = run("build", "--cuda", "13.0", "--from", fork, "--json", expect=0)
    assert {"compile.launch", "compile.amd"} <= result.with_status("pass")
    assert run("verify", result.wheel["path"], "--json", expect=0).wheel["features"] == result.wheel["features"]


@pytest.mark.parametrize("version", ["3.6.0", "3.9.0"])
def test_a_libtriton_that_was_retagged_is_told_by_its_bytes(version):
    wheel = published.triton(version, Path())
    retagged = wheel.rename(wheel.name.replace("cp311", "cp312"))
    assert run("verify", retagged, "--json", expect=1).checks["payload.python"]["status"] == "fail"


def test_a_wheel_for_rocm_supports_none_of_nvidias_gpus():
    wheel = published.other("pytorch-triton-rocm", "pytorch_triton_rocm-2.0.1-cp311", Path())
    report = run("verify", wheel, "--json", expect=0).wheel
    assert (report["backends"], report["gpus"]) == (["amd"], [])


def test_aarch64_windows_and_a_patch_release():
    wheels = [
        published.triton("3.6.0", Path(), "aarch64"),
        published.other("triton-windows", "triton_windows-3.6.0.post26-cp311", Path()),
        published.other("triton", "triton-3.3.0-cp311", Path()),
    ]
    reports = run("verify", *wheels, "--json", expect=0).json["wheels"]
    assert [report["tools"]["ptxas"] for report in reports] == ["12.8.93", "12.8.93", "12.4.99"]


def test_the_published_wheel_with_no_payload_fails_and_names_what_is_missing():
    result = run("verify", published.other(*INCIDENT, Path()), "--json", expect=1)
    assert {result.checks[check]["message"] for check in result.with_status("fail")} == {
        f"triton/third_party/cuda/{name} is missing" for name in ("bin/ptxas", "lib/libdevice.10.bc", "include/cuda.h")
    }


def test_with_its_payload_restored_that_wheel_still_never_uses_its_header():
    result = run("build", "--from", published.other(*INCIDENT, Path()), "--cuda", "11.8", "--json", expect=1)
    assert not any(check.startswith("payload.") for check in result.with_status("fail"))
    assert "never passes it to the compiler" in result.checks["compile.header"]["message"]


def new_symbol_wheel():
    wheel = Wheel()
    wheel.files[LIBTRITON] = binaries.library(source="unsigned arc4random(void); int f(void) { return arc4random(); }")
    return wheel.write(Path())


@pytest.mark.parametrize(
    "wheel",
    [lambda: published.triton("2.1.0", Path()), lambda: published.triton("3.6.0", Path()), new_symbol_wheel],
    ids=["2.1.0", "3.6.0", "generated"],
)
def test_auditwheel_agrees_on_the_tag(wheel):
    path = wheel()
    tag = json.loads(published.module("auditwheel", "show", "--json", path))["sym_tag"]
    assert f"binaries need {tag}" in run("verify", path, "--json").checks["wheel.manylinux"]["message"]

"""`build`, on the published wheels and NVIDIA's own."""

import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tritonpack._catalog.catalog import Catalog

from ...support import published
from ...support.cli import run, spawn
from ...support.wheels import HEADER, PTXAS, ROOT, read_all, repack
from ...support.workflow import PROJECT


def ptxas_release(path):
    return re.search(r"release (\S+),", subprocess.check_output([path, "--version"], text=True))[1]


def test_the_main_job():
    build, gate = re.findall(r"(?m)^python build_scripts/run.py (.*?) +#", (PROJECT / "README.md").read_text())
    for command in (["build", "--cuda", "11.8"], shlex.split(build)):
        summary = spawn(*command, expect=0).out
        (wheel,) = Path("dist").glob("triton-3.3.1+cu118-*.whl")
        assert f"--torch-backend cu118 torch==2.7.1+cu118 {wheel}" in summary
    # test_torch_compile.py runs torch, which this gate would install once more.
    run(*shlex.split(gate), "--check", "full", expect=0)


def test_a_wheel_for_an_old_driver_installs_and_rebuilds():
    summary = spawn("build", "--cuda", "11.8", "--triton", "3.6.0", expect=0).out
    (wheel,) = Path("dist").glob("triton-3.6.0+cu118-*.whl")
    assert "torch==" not in summary
    for text in (
        "ptxas 11.8.89",
        "cuda.h 12.1",
        "450.80.02",
        "sm_90 (H100",
        "fp8 on sm_89",
        "reached cuLaunchKernel on",
    ):
        assert text in summary

    published.module("pip", "install", "--no-deps", "--no-index", "--no-compile", "--target", "pip", wheel)
    published.module(
        "uv", "pip", "install", "--no-deps", "--no-cache", "--offline", "-p", sys.executable, "--target", "uv", wheel
    )
    published.module("installer", "--validate-record", "all", "--no-compile-bytecode", "--destdir", "installer", wheel)
    assert [
        ptxas_release(f"{folder}/{PTXAS}{suffix}") for folder in ("pip", "uv") for suffix in ("", "-blackwell")
    ] == ["11.8"] * 4
    assert run("rebuild", wheel, "--json", expect=0).json["identical"]


def test_triton_2_0_with_11_8():
    result = run("build", "--torch", "2.0.1", "--cuda", "cu118", "--python", "3.11", "--json", expect=0)
    files = read_all(result.wheel["path"])
    assert files["triton/third_party/cuda/bin/ptxas"] == published.nvidia_file("11.8", "ptxas")
    assert (result.wheel["tools"]["cuda.h"], result.wheel["notes"]) == ("11.8", [])
    assert {"compile.kernel", "compile.launch", "wheel.imports"} <= result.with_status("pass")


@pytest.mark.parametrize(("release", "module"), [("3.3.1", "compiler.compiler"), ("3.6.0", "runtime.cache")])
def test_each_toolchain_has_its_own_key_in_the_cache_of_torch_compile(release, module, installed_triton):
    sites = [installed_triton(release)]
    for line in ("12.6", "12.8"):
        built = run("build", "--triton", release, "--cuda", line, "--check", "static", "--json", expect=0).wheel
        published.module("pip", "install", "--no-deps", "--no-index", "--no-compile", "--target", line, built["path"])
        sites.append(line)
    command = [sys.executable, "-c", f"from triton.{module} import triton_key; print(triton_key())"]
    assert len({subprocess.check_output(command, env={"PYTHONPATH": site}) for site in sites}) == 3


def test_a_3x_release_with_13_0():
    wheel = run("build", "--triton", "3.6.0", "--cuda", "13.0", "--json", expect=0).wheel
    assert (wheel["gpus_gained"], wheel["gpus_lost"], wheel["oldest_driver"]) == (
        ["sm_110"],
        ["sm_60", "sm_61", "sm_70", "sm_101"],
        "580",
    )


def test_11_8s_header_fails_the_proof_in_a_3x_wheel():
    wheel = repack(published.triton("3.3.1", Path()), Path("spoilt"), {HEADER: published.nvidia_file("11.8", "header")})
    result = run("verify", wheel, "--check", "full", "--json", expect=1)
    assert result.with_status("fail") == {"fit.header", "compile.header", "payload.files"}
    assert "CUtensorMap" in result.checks["compile.header"]["message"]


def test_a_patch_release_reports_the_gpus_that_it_really_supports():
    result = run("build", "--cuda", "12.9", "--from", published.triton("3.3.0", Path()), "--json", expect=0)
    assert "sm_80" in result.wheel["gpus"] and "sm_120" not in result.wheel["gpus"]
    assert result.wheel["gpus_lost"] == []  # Upstream's 3.3.0 fails for sm_120 too.


def test_a_fork_that_accepts_cuda_13_is_built_with_it():
    upstream, compiler = published.triton("3.4.0", Path()), f"{ROOT}/compiler.py"
    with zipfile.ZipFile(upstream) as archive:
        code = archive.read(compiler).replace(b"if major == 11:", b"if major == 13: return 87\n    if major == 11:")
    fork = repack(upstream, Path("fork"), {compiler: code})
    run("build", "--cuda", "13.0", "--from", upstream, expect=2)
    assert "sm_120" in run("build", "--cuda", "13.0", "--from", fork, "--json", expect=0).wheel["gpus"]


def test_a_recipe_holds_what_measure_sees():
    result = run("measure", "--triton", "2.3.0", "--check", "--feature", "fp8", "--json", expect=0)
    assert result.json["recipes"][0]["changes"] == []


def test_a_wheel_for_another_cpu_is_assembled_and_its_proof_skipped():
    result = run("build", "--triton", "3.6.0", "--cuda", "11.8", "--arch", "aarch64", "--json", expect=0)
    assert result.checks["payload.ptxas.arch"]["message"] == "aarch64"
    assert result.checks["compile.kernel"]["status"] == "skip"


def test_slim_meets_its_targets_and_passes_the_proof():
    result = run("build", "--triton", "3.6.0", "--cuda", "12.8", "--slim", "--python", "3.11", "--json", expect=0)
    assert {"compile.kernel", "compile.header", "compile.profiler"} <= result.with_status("pass")
    with zipfile.ZipFile(published.triton("3.6.0", Path())) as upstream, zipfile.ZipFile(result.wheel["path"]) as slim:
        assert result.wheel["size"] <= 100_000_000
        assert result.wheel["unpacked_size"] < sum(member.file_size for member in upstream.infolist()) / 2
        nvidias = [member for member in slim.infolist() if re.search("cupti/|nvdisasm|cuobjdump", member.filename)]
        assert nvidias and all(member.CRC == upstream.getinfo(member.filename).CRC for member in nvidias)


def test_the_manifests_are_what_the_index_gives():
    files = run("lock", "--check", "--json", expect=0).json["manifests"]
    assert len(files) == len(list(Path(files[0]["path"]).parent.glob("*.json")))


@pytest.mark.parametrize("line", Catalog().toolkit.cuda_versions, ids=str)
def test_the_table_of_gpus_agrees_with_each_ptxas(line):
    Path("ptxas").write_bytes(published.nvidia_file(str(line), "ptxas"))
    Path("ptxas").chmod(0o755)
    accepted = {
        int(gpu) for gpu in re.findall(r"'sm_(\d+)'", subprocess.check_output(["./ptxas", "--help"], text=True))
    }
    toolkit = Catalog().toolkit
    assert accepted & {gpu.capability for gpu in toolkit.gpus} == {gpu.number for gpu in toolkit.targets(line)}

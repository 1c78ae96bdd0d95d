"""`--standalone` and `--minimal`, on the published wheels."""

import shutil
import zipfile
from pathlib import Path

import pytest

from tritonpack._errors import UsageError
from tritonpack._system import interpreters
from tritonpack._triton.nvidia import standalone

from ...support import launches, published
from ...support.cli import run

BUILD = ("build", "--standalone", "--json", "--triton")
STATIC = ("--check", "static")
USES = """
import importlib
machine.use("sm_80")

@triton.jit
def store(out):
    tl.store(out, 1.0)

kernel = store[(1,)](Tensor(0x7000, tl.float32))
yield attempt(lambda: kernel.asm["sass"])
yield attempt(importlib.import_module, "triton.profiler")
machine.use("gfx942")
yield attempt(store.warmup, Tensor(0x7000, tl.float32), grid=(1,))
"""


@pytest.mark.parametrize(
    ("version", "line", "megabytes"), [("3.1.0", "12.4", 55), ("3.6.0", "12.8", 65), ("3.9.0", "13.0", 80)]
)
def test_a_minimal_wheel_meets_its_target_and_passes_the_proof(version, line, megabytes):
    result = run(*BUILD, version, "--cuda", line, "--python", "3.11", "--minimal", expect=0)
    assert result.wheel["size"] <= megabytes * 10**6 and not result.with_status("warn")
    assert "with no C compiler" in result.checks["compile.launch"]["message"]
    if version == "3.9.0":
        said = launches.run(launches.unpack(Path(result.wheel["path"])), USES, "580", CC="none")
        assert ["Build without --minimal" in str(error) for error in said] == [True] * 3, said


def test_the_modules_come_out_the_same_from_another_cache(tmp_path, monkeypatch):
    flags = (*BUILD, "3.3.1", "--cuda", "11.8", *STATIC)
    wheel, cache = run(*flags, expect=0).wheel, Path(run("cache", "path").out.strip())
    inputs = run(*flags, "--dry-run", expect=0).json["plans"][0]["inputs"]
    (downloads := tmp_path / "another cache/v1/downloads").mkdir(parents=True)
    for item in inputs:
        shutil.copy(next(cache.rglob(f"downloads/{item['sha256']}")), downloads)
    monkeypatch.setenv("TRITONPACK_CACHE_DIR", str(tmp_path / "another cache"))
    result = run("rebuild", wheel["path"], "--offline", "--json", expect=0)
    assert result.json["identical"] and "Compiling" in result.err
    with zipfile.ZipFile(wheel["path"]) as archive:
        module = archive.read(next(name for name in archive.namelist() if "/prebuilt/cuda_utils" in name))
    assert b"block size too small" in module and bytes(cache) not in module


def test_a_fork_that_changed_what_feeds_its_launcher_is_refused():
    with zipfile.ZipFile(published.triton("3.6.0", Path())) as archive:
        driver = archive.read(f"triton/{standalone.FILE}").decode()
    patched_elsewhere = driver.replace("/sbin/ldconfig", "ldconfig")
    assert standalone.replacements(patched_elsewhere, "triton") == standalone.replacements(driver, "triton")
    for old, new in [
        ('"i1": "int8_t"', '"i1": "int32_t"'),
        ('"bf16": "pack_bf16"', '"bf16": "pack_fp16"'),
        ('"fp32": "uint32_t"', '"fp32": "uint64_t"'),
        ("iiiKKpp", "iiiKKii"),
        ("cu_tensor_map, *shape, *strides", "cu_tensor_map, *strides, *shape"),
        ("self.launch_cooperative_grid, self.launch_pdl,", "self.launch_pdl, self.launch_cooperative_grid,"),
    ]:
        with pytest.raises(UsageError, match="not that of any release"):
            standalone.replacements(driver.replace(old, new), "triton")


def test_another_cpu_gets_its_own_modules_and_keeps_its_tag():
    result = run(*BUILD, "3.6.0", "--cuda", "12.8", "--arch", "aarch64", expect=0)
    assert {"payload.prebuilt", "wheel.manylinux"} <= result.with_status("pass")
    assert "manylinux_2_27_aarch64" in result.wheel["file"]


def test_a_base_wheel_for_the_stable_abi_becomes_a_wheel_for_one_python():
    if interpreters.find(12, False, "x86_64", False) is None:
        pytest.skip("it needs Python 3.12")
    result = run(*BUILD, "3.9.0", "--cuda", "13.0", "--python", "3.12", expect=0)
    assert "-cp312-cp312-" in result.wheel["file"] and "compile.launch" in result.with_status("pass")

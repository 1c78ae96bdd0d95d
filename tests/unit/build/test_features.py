"""What a wheel loses against upstream's, AMD's GPUs, and what a proof leaves in a wheel."""

from pathlib import Path

import pytest

from ...support.cli import run
from ...support.wheels import AMD, ROOT, Wheel, amd_files, repack, triton_files

HERE, STATIC = Path(), ("--check", "static")
LOSS = "fp8 on sm_89"
AMD_GPUS = ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]


@pytest.mark.parametrize(("line", "loses"), [("11.8", True), ("12.8", False)])
def test_every_report_says_what_a_wheel_loses(line, loses):
    summary = run("build", "--cuda", line, *STATIC, expect=0).out
    (wheel,) = Path("dist").glob("*.whl")
    run("index", "dist", "--out", "site", expect=0)
    reports = [
        summary,
        run("verify", wheel, "--html", "page.html", "--summary", "summary.md", expect=0).out,
        run("matrix", "--triton", "9.1.0", "--cuda", line, expect=0).out,
        run("diff", Wheel(cuda_version="12.1").write(HERE), wheel, expect=1).out,
        *(Path(name).read_text() for name in ("site/index.html", "page.html", "summary.md")),
    ]
    assert [LOSS in report for report in reports] == [loses] * len(reports)


@pytest.mark.parametrize("level", ["static", "full"])
def test_a_required_feature_is_a_check(level):
    flags = ("--check", level, "--require-gpu", "sm_89", "--json", "--require-feature")
    assert run("build", "--cuda", "12.1", *flags, "FP8,bfloat16", expect=0).checks["fit.feature"]["status"] == "pass"
    assert LOSS in run("build", "--cuda", "11.8", *flags, "fp8", expect=1).checks["fit.feature"]["message"]
    assert not list(Path("dist").glob("*cu118*"))
    assert "Did you mean 'fp8'?" in run("build", "--cuda", "12.1", *flags, "fp88", expect=2).err


def test_a_required_feature_is_compiled_and_not_taken_on_trust():
    wheel = Wheel().edit(f"{ROOT}/compiler.py", "    name = get", "    assert 'fp8' not in types\n    name = get")
    flags = ("verify", wheel.write(HERE), "--require-gpu", "90", "--require-feature", "fp8", "--json")
    assert run(*flags, "--check", "full", expect=1).with_status("fail") == {"fit.feature"}


def test_auto_avoids_a_loss_where_it_can():
    recipe = Path("recipes/triton-9.1.0.toml")
    recipe.write_text(recipe.read_text().replace("120], lacks = { fp8 = [80] }", "120], lacks = { fp8 = [80, 89] }"))
    flags = ("build", "--triton", "9.1.0", "--cuda", "auto", *STATIC, "--json")
    assert run(*flags, "--gpu", "sm_89", "--driver", "570", expect=0).wheel["cuda"] == "12.1"
    assert run(*flags, "--gpu", "sm_90", "--driver", "570", expect=0).wheel["cuda"] == "12.8"
    assert run(*flags, "--gpu", "sm_89", "--driver", "470", expect=0).wheel["losses"] == {"fp8": ["sm_89"]}


def test_what_a_proof_saw_travels_with_the_wheel_and_only_with_its_very_files():
    fork = Wheel("fork").edit(f"{ROOT}/compiler.py", "    name = get", "    assert arch < 120\n    name = get")
    built = run("build", "--cuda", "12.8", "--from", fork.write(HERE), "--json", expect=0).wheel
    later = run("verify", built["path"], "--json", expect=0).wheel
    assert (later["gpus"], later["estimated"]) == (["sm_80", "sm_89", "sm_90"], False)
    assert later["features"]["fp8"] == ["sm_89", "sm_90"]
    run("verify", built["path"], "--require-gpu", "sm_120", expect=1)
    run("index", "dist", "--out", "site", expect=0)
    assert "sm_120" not in Path("site/tritonpack-index.json").read_text()
    assert run("rebuild", built["path"], "--from", fork.filename, "--json", expect=0).json["identical"]
    altered = repack(Path(built["path"]), Path("altered"), {"triton/added.py": b""})
    assert run("verify", altered, "--json").wheel["estimated"]


def test_the_level_of_checking_does_not_change_a_measured_wheel():
    builds = [
        run("build", "--cuda", "11.8", "--check", level, "--out", level, "--json") for level in ("static", "full")
    ]
    assert builds[0].wheel["sha256"] == builds[1].wheel["sha256"]


def test_both_vendors_are_proven():
    wheel = Wheel(files=triton_files() | amd_files()).write(HERE)
    result = run("verify", wheel, "--check", "full", "--require-gpu", "gfx942,sm_90", "--json", expect=0)
    assert (result.wheel["backends"], result.wheel["amd_gpus"]) == (["nvidia", "amd"], AMD_GPUS)
    assert {"payload.amd", "compile.amd", "compile.launch", "fit.gpu"} <= result.with_status("pass")


def test_a_backend_that_needs_rocms_linker_promises_no_gpu():
    wheel = Wheel(files=triton_files() | amd_files()).edit(f"{AMD}/compiler.py", "def link", "def path_to_rocm_lld")
    result = run("verify", wheel.write(HERE), "--check", "full", "--json", expect=0)
    assert (result.wheel["amd_gpus"], result.checks["compile.amd"]["status"]) == ([], "skip")
    assert "without ROCm" in run("verify", wheel.filename, "--require-gpu", "gfx942", expect=1).out


def test_a_wheel_for_amd_alone_is_checked_as_that():
    files = {name: data for name, data in triton_files().items() if not name.startswith(ROOT)} | amd_files()
    wheel = Wheel("triton-rocm", files=files).edit("triton/compiler.py", "from .backends.nvidia", "# ")
    wheel.edit("triton/runtime.py", "from .backends.nvidia.driver import Driver", "Driver = object")
    wheel.files[f"{wheel.dist_info}/entry_points.txt"] = b"[triton.backends]\namd = triton.backends.amd\n"
    result = run("verify", wheel.write(HERE), "--check", "full", "--json", expect=0)
    assert (result.wheel["backends"], result.wheel["gpus"], result.wheel["amd_gpus"]) == (["amd"], [], AMD_GPUS)
    assert "AMD" in run("verify", wheel.filename, expect=0).out
    run("verify", wheel.filename, "--require-gpu", "sm_80", expect=1)

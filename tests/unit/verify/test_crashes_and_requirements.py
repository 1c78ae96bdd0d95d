"""The gate fails a wheel whose tools crash, and a requirement that only an estimate meets."""

from pathlib import Path

import pytest

from ...support import binaries, world
from ...support.cli import run
from ...support.wheels import ARCH, PTXAS, ROOT, TAG, Wheel

NIGHTLY = "9.1.0+git1a2b3c4d"
COMPILER = f"{ROOT}/compiler.py"
ASSEMBLE = "    name = get_ptxas(arch)\n"


def nightly(folder="new", **options):
    return Wheel(version=NIGHTLY, **options).write(Path(folder))


def with_ptxas_that(statement):
    wheel = Wheel(version=NIGHTLY)
    source = binaries._PTXAS % ("Ptx optimizing assembler", "12.8", "12.8.93", 89, 120)
    wheel.files[PTXAS] = binaries.compiled(
        source.replace("    if (argc > 2", f"if (gpu == 90) {statement}; if (argc > 2")
    )
    return wheel


def with_compiler_that(statement):
    return Wheel(version=NIGHTLY).edit(COMPILER, ASSEMBLE, f"    if arch == 90: {statement}\n{ASSEMBLE}")


@pytest.mark.parametrize(
    ("make", "statement", "status", "said"),
    [
        (with_ptxas_that, "__builtin_trap()", "fail", "sm_90: ptxas crashed"),
        (with_compiler_that, "os.abort()", "fail", "sm_90: the process crashed"),
        (with_ptxas_that, "return 255", "warn", "but not for sm_90"),
        (with_compiler_that, "raise ValueError('not supported')", "warn", "but not for sm_90"),
    ],
)
def test_a_crash_is_not_taken_for_a_gpu_that_is_not_supported(make, statement, status, said):
    wheel = make(statement).write(Path())
    check = run("verify", wheel, "--require-proof", "--json", expect=int(status == "fail")).checks["compile.kernel"]
    assert (check["status"], said in check["message"]) == (status, True)


def with_a_hole():
    wheel = Wheel(version=NIGHTLY)
    wheel.files[PTXAS] += bytes(1 << 20)
    return wheel


def with_other_bytes_than_the_pinned():
    nvcc = world.nvidia_wheel("12.8", "nvcc")
    nvcc.files["nvidia/bin/ptxas"] += b"\1" * (1 << 20)
    toolkit = Path("recipes/cuda.toml")
    local = f'ptxas = [{{ path = "{nvcc.write(Path("nvidia")).absolute()}" }}]'
    toolkit.write_text(toolkit.read_text().replace('ptxas = [{ project = "nvcc", version = "12.8.93" }]', local))
    run("lock", "--cuda", "12.8", expect=0)
    wheel = Wheel(version=NIGHTLY)
    wheel.files[PTXAS] = nvcc.files["nvidia/bin/ptxas"]
    run("verify", wheel.write(Path("whole")), expect=0)
    wheel.files[PTXAS] = wheel.files[PTXAS][:-1] + b"\2"
    return wheel


@pytest.mark.parametrize("make", [with_a_hole, with_other_bytes_than_the_pinned])
def test_a_damaged_ptxas_is_neither_passed_nor_compared_nor_listed(make):
    damaged = make().write(Path("damaged"))
    assert run("verify", damaged, "--json", expect=1).with_status("fail") == {"payload.ptxas.format"}
    regressions = run("diff", nightly(), damaged, "--fail-on", "regression", "--json", expect=1).json["regressions"]
    assert "gpu.lost" in {regression["id"] for regression in regressions}
    assert run("index", damaged, "--out", "site", "--json", expect=1).json["rejected"]


REQUIREMENTS = {
    "fit.gpu": ("--require-gpu", "H100"),
    "fit.feature": ("--require-feature", "bf16"),
    "release.fleet": ("--machine", "H100:535"),
}


@pytest.mark.parametrize(("check_id", "flags"), REQUIREMENTS.items())
def test_a_requirement_is_proven_where_nothing_was_measured(check_id, flags):
    proven = run("verify", nightly(), *flags, "--json", expect=0)
    assert (proven.json["level"], proven.checks[check_id]["status"]) == ("full", "pass")
    assert run("verify", Wheel().write(Path()), *flags, "--json", expect=0).json["level"] == "static"

    cannot_run_here = nightly("other", tag=f"cp399-cp399-{TAG.rpartition('-')[2]}")
    for argv in ((nightly(), "--check", "static"), (cannot_run_here,)):
        result = run("verify", *argv, *flags, "--json", expect=1)
        assert "only an estimate" in result.checks[check_id]["message"]


def test_an_estimate_that_the_proof_disproves_fails():
    wheel = with_compiler_that("raise ValueError('not supported')").write(Path())
    assert "fit.gpu" in run("verify", wheel, "--require-gpu", "H100", "--json", expect=1).with_status("fail")


def test_a_selection_keeps_what_is_required():
    wheel = Wheel(cuda_version="11.8").write(Path())
    result = run("verify", wheel, "--select", "zip", "--require-gpu", "H100", "--json", expect=1)
    assert result.with_status("fail") == {"fit.gpu"}


def test_build_holds_only_a_gpu_that_is_required_to_evidence():
    flags = ("build", "--from", nightly(), "--check", "static")
    assert "only an estimate" in run(*flags, "--cuda", "12.8", "--require-gpu", "H100", expect=1).out
    run(*flags, "--gpu", "H100", "--driver", "535", expect=0)


def test_a_misspelt_platform_is_one_failure():
    wheel = Wheel().write(Path())
    misnamed = wheel.rename(wheel.name.replace(f"manylinux_2_34_{ARCH}", f"linux_{ARCH}whl"))
    assert run("verify", misnamed, "--json", expect=1).with_status("fail") == {"wheel.tags"}

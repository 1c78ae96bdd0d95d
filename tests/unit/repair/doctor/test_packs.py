"""`doctor` and `fix` beside installed packs."""

import shutil
import venv
from pathlib import Path

import pytest

from ....support.cli import run
from ....support.environment import SITE, install, install_torch
from ....support.tiny_packs import FOLDER, KEY, Pack, edited
from ....support.wheels import PTXAS, Wheel

pytestmark = pytest.mark.slow

# The fake Triton has no cache, so this gives it the names that a real one's keys come from.
_KEYS = """
import os, sys, types

def _backend(target):
    ptxas = os.path.basename(os.environ.get("TRITON_PTXAS_PATH", {ptxas!r}))
    return types.SimpleNamespace(hash=lambda: f"{{ptxas}}-{{target.arch}}")

sys.modules["triton.runtime.cache"] = types.SimpleNamespace(triton_key=lambda: {build!r})
sys.modules["triton.compiler.compiler"] = types.SimpleNamespace(make_backend=_backend)
"""


@pytest.fixture(autouse=True)
def environment(index, no_gpu, monkeypatch, tmp_path):
    venv.create("env", symlinks=True)
    install_triton()
    monkeypatch.setenv("HOME", str(tmp_path))


def install_triton(build="a build", ptxas="ptxas"):
    wheel = Wheel()
    wheel.files["triton/__init__.py"] += _KEYS.format(build=build, ptxas=ptxas).encode()
    install(wheel)


def doctor(*flags):
    return run("doctor", "--python", "env", "--json", *flags, expect=0)


def warning(result, check_id):
    assert result.with_status("warn") == {check_id}
    return result.checks[check_id]["message"]


def test_a_usable_pack_is_listed_and_strict_disturbs_no_probe(monkeypatch):
    install(Pack.measured())
    monkeypatch.setenv("TRITONPACK_PACKS", "strict")  # The loader would then raise on this Triton's import.
    result = doctor("--gpu", "H100")
    assert {"install.import", "pack.files", "pack.triton", "pack.gpu", "pack.measured"} <= result.with_status("pass")
    (listed,) = result.json["packs"]
    assert (listed["folder"], listed["pack"]["name"]) == (str((SITE / FOLDER).absolute()), "app-kernels")
    out = run("doctor", "--python", "env", expect=0).out
    assert "Pack app-kernels 0.1.0\n  1 kernel in 2 variants, for triton 9.1.0" in out
    assert "skip  pack.gpu" in out and "skip  pack.measured" in out


def test_another_version_is_only_a_warning_and_asks_for_no_other_triton():
    install(Pack(triton="9.0.0"))
    assert "is for triton==9.0.0, and this is triton 9.1.0" in warning(doctor(), "pack.triton")


def test_another_build_of_the_same_version():
    install(Pack())
    install_triton(build="another")
    assert "another build of triton 9.1.0" in warning(doctor(), "pack.triton")


def test_another_ptxas_unless_it_is_torchs():
    install(Pack())
    install_triton(ptxas="a newer one")
    assert "another ptxas for sm_80, sm_90" in warning(doctor(), "pack.triton")
    install_torch("9.1.0", ptxas=(SITE / PTXAS).read_bytes(), cuda="12.8")
    assert "pack.triton" in run("doctor", "--python", "env", "--json").with_status("pass")


def test_a_triton_that_cannot_be_compared_is_a_skip():
    install(Pack())
    install(Wheel())
    assert "pack.triton" in doctor().with_status("skip")


def test_another_gpu():
    install(Pack())
    assert "is for sm_80, sm_90, and not for sm_89" in warning(doctor("--gpu", "RTX 4090"), "pack.gpu")


@pytest.mark.parametrize("schema", [2, 3])
def test_what_was_measured_on_another_gpu_model_or_torch(gpu, schema):
    install(Pack.measured(torch="9.0.0", schema=schema))
    message = warning(doctor("--gpu", "A100"), "pack.measured")
    for held in ("1 choice", "torch.compile's cache"):
        assert f"{held} for the NVIDIA H100 80GB HBM3, and not for the NVIDIA A100" in message
    assert "for torch 9.0.0, and torch is not installed" in message
    gpu()
    checks = run("doctor", "--python", "env", "--json").checks
    assert "not for the Fake GPU" in checks["pack.measured"]["message"]


def test_damaged_packs(monkeypatch):
    for name in ("app-kernels", "unstarted", "gone", "elsewhere"):
        install(Pack(name=name))
    (SITE / FOLDER / "variants" / KEY / "fill.cubin").write_bytes(b"")
    (SITE / "_triton_pack_unstarted.pth").unlink()
    shutil.rmtree(SITE / "_triton_pack_gone")
    (SITE / "_triton_pack_uninstalled/__pycache__").mkdir(parents=True)
    Path("target").mkdir()
    for path in list(SITE.glob("*elsewhere*")):
        shutil.move(path, "target")
    monkeypatch.setenv("PYTHONPATH", "target")
    result = doctor()
    message = warning(result, "pack.files")
    assert "fill.cubin differs" in message
    assert "_triton_pack_unstarted.pth is missing" in message
    assert "_triton_pack_gone/__init__.py is missing" in message
    assert "elsewhere 0.1.0: Python does not start the pack" in message
    assert len(result.json["packs"]) == 4


def test_a_newer_record_says_to_upgrade():
    class Newer(Pack):
        def write(self, folder):
            return edited(super().write(folder), "pack.json", lambda _: b'{"schema": 4}')

    install(Newer())
    result = doctor()
    assert "has schema 4" in warning(result, "pack.files")
    assert "Upgrade tritonpack" in result.checks["pack.files"]["hint"]


def test_fix_says_that_replacing_its_triton_ends_a_pack():
    def plan(*flags):
        return run("fix", "--python", "env", "--dry-run", "--json", *flags).json["plan"][0]["description"]

    install(Pack())
    install(Pack(name="older", triton="9.0.0"))
    description = plan("--machine", "A100:470")
    assert "the pack app-kernels, made with triton 9.1.0, will no longer be used unless" in description
    assert "older" not in description

    (SITE / "triton/backends/compiler.py").unlink()
    assert plan().endswith("in place of triton 9.1.0")  # The very wheel is put back.

    shutil.rmtree(SITE / "triton-9.1.0.dist-info")
    install(Wheel(version="9.0.0"))
    install_torch("9.1.0", cuda="12.8")
    assert plan().endswith("the pack older, made with triton 9.0.0, will no longer be used")


def test_an_images_gate_can_require_a_usable_pack():
    def gate(gpu, expect):
        return run("doctor", "--python", "env", "--gpu", gpu, "--require-pack", "--json", expect=expect)

    install_triton()
    assert gate("H100", expect=1).with_status("fail") == {"pack.files"}
    install(Pack())
    gate("H100", expect=0)
    assert gate("RTX 4090", expect=1).with_status("fail") == {"pack.gpu"}


def test_a_pack_with_the_old_loader_must_be_made_again():
    install(Pack(schema=1, made_by="0.2.0"))
    result = run("doctor", "--python", "env", "--json", expect=1)
    assert result.with_status("fail") == {"pack.current"}
    assert "Make the pack again" in result.checks["pack.current"]["hint"]

"""`build --wheel-version`, and what reads such a wheel afterwards."""

import json
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import tritonpack
from tritonpack._build.records import ReadyBase
from tritonpack._build.source.compile import SourceBuilds
from tritonpack._catalog.build_record import Compilation, RecordedBase
from tritonpack._catalog.catalog import Catalog
from tritonpack._catalog.manifest import Artifact
from tritonpack._repair.doctor.environment import Environment
from tritonpack._repair.doctor.reinstall import situation_of
from tritonpack._system.folders import sha256_file
from tritonpack._triton.platform import Machine

from ...support import world
from ...support.cli import run
from ...support.wheels import ARCH, PYTHON, TAG, Wheel, read_all, repack

EXACT = "9.1.0+git1a2b3c4d"
RECIPE = Path("recipes/triton-9.1.0.toml")
NIGHTLY = "9.1.0.dev20261201100000+git1a2b3c4d"


def build(*flags, version=EXACT, cuda="11.8", expect=0):
    exact = ("--wheel-version", version) if version else ()
    return run("build", "--cuda", cuda, "--check", "static", *exact, "--json", *flags, expect=expect)


def refusal(*flags, **settings):
    return build(*flags, **settings, expect=2).json["errors"][0]["message"]


def record_in(wheel):
    name, data = next(item for item in read_all(wheel).items() if item[0].endswith("tritonpack.json"))
    return name, json.loads(data)


@pytest.mark.parametrize("version", [EXACT, "9.1.0", "9.1.0.dev1", "9.1.0+cu118.mine", "2026.1"])
def test_a_published_base_wheel_gets_that_version_and_is_still_the_measured_release(version):
    planned = build("--name", "pytorch-triton", "--dry-run", version=version).json["plans"][0]
    wheel = build("--name", "pytorch-triton", version=version).wheel
    assert wheel["file"] == planned["file"] == f"pytorch_triton-{version}-{TAG}.whl"
    assert any("triton.__version__" in note for note in wheel["notes"]) == (version == "2026.1")
    _, record = record_in(wheel["path"])
    assert (record["version"], record["core_version"], record["cuda"]) == (version, "9.1.0", "11.8")

    result = run("verify", "dist", "--triton", "9.1.0", "--cuda", "11.8", "--json", expect=0)
    assert {"fit.label", "fit.ptxas", "payload.manifest", "wheel.provenance"} <= result.with_status("pass")
    assert run("rebuild", wheel["path"], "--json", expect=0).json["identical"]


def test_without_the_flag_the_record_has_no_new_field():
    assert "core_version" not in record_in(build(version=None).wheel["path"])[1]


def test_the_version_is_put_in_its_normal_form():
    report = tritonpack.build("11.8", wheel_version="v9.1.0+Git-1A", dry_run=True)
    assert report.plans[0].file.startswith("triton-9.1.0+git.1a-")


@pytest.mark.parametrize("version", ["", "latest", "9.1.0+../x", "9.1.0+" + "a" * 300])
def test_what_is_no_version_is_refused(version):
    assert "--wheel-version" in run("build", "--cuda", "11.8", "--wheel-version", version, expect=2).err


def test_a_wheels_own_label_is_kept_or_its_loss_is_said():
    base = Wheel(version=EXACT).write(Path("in"))
    kept = build("--from", base).wheel
    assert kept["version"] == EXACT and "drops the label" not in str(kept["notes"])
    assert run("rebuild", kept["path"], "--from", base, "--json", expect=0).json["identical"]
    said = f"drops the label of the base wheel's {EXACT}"
    assert said in str(build("--from", base, "--dry-run", version="9.1.0").json["plans"][0]["notes"])
    assert said in str(build("--from", base, version="9.1.0").wheel["notes"])


def test_a_nightly_under_a_releases_version_is_not_taken_for_that_release():
    disguised = build("--from", Wheel(version=NIGHTLY).write(Path("in")), version="9.1.0").wheel
    again = build("--from", disguised["path"], version=None, cuda="12.8").wheel
    assert again["version"] == "9.1.0+cu128"
    for wheel in (disguised, again):
        assert run("verify", wheel["path"], "--json", expect=0).wheel["estimated"]


def test_a_compiled_base_wheel_gets_it_too_and_another_commit_does_not_take_its_name(monkeypatch):
    source = f'[source]\nimage = "absent"\npythons = ["{PYTHON}"]\narches = ["{ARCH}"]\ncuda = "12.1"\n'
    source += 'cuda_folder = "backend"\nrequires = ["setuptools>=62.3"]\n'
    RECIPE.write_text(world.RECIPE.replace("layout", 'repository = "../absent"\ntag = "v9"\nlayout') + source)
    base = Wheel().write(Path("compiled"))

    def compiled(self, plan):
        artifact = Artifact(filename=base.name, size=base.stat().st_size, sha256=sha256_file(base))
        compilation = Compilation(commit=self.overrides.commit, image="", tools={})
        return ReadyBase(RecordedBase("source", artifact, compilation), base, NIGHTLY.removeprefix("9.1.0"))

    monkeypatch.setattr(SourceBuilds, "check_can_compile", lambda self, plan: None)
    monkeypatch.setattr(SourceBuilds, "compile", compiled)
    commit = "1a2b3c4d" * 5
    wheel = build("--triton", "9.1.0", "--commit", commit).wheel
    assert (wheel["version"], wheel["commit"]) == (EXACT, commit)
    run("verify", "dist", "--triton", "9.1.0", "--cuda", "11.8", expect=0)
    assert run("rebuild", wheel["path"], "--from", base, "--json", expect=0).json["identical"]
    assert f"it is of commit {commit}" in refusal("--triton", "9.1.0", "--commit", "2" * 40)


def test_a_recipes_label_that_its_wheel_lacks_is_said_and_guards_the_name():
    def recipe_of(label):
        base = Wheel()
        base.files["triton/commit.txt"] = label.encode()
        path = base.write(Path(label))
        recipe = Path(label, "fork.toml")
        text = world.RECIPE.replace('version = "9.1.0"\n', f'version = "9.1.0+{label}"\n')
        recipe.write_text(text.replace('project = "triton", version = "9.1.0"', f'path = "{path.name}"'))
        run("lock", "--recipe", recipe, expect=0)
        return ("--recipe", recipe)

    first = recipe_of("git1")
    said = "drops the label of the recipe's 9.1.0+git1"
    assert said in str(build(*first, "--dry-run", version=None).json["plans"][0]["notes"])
    assert said in str(build(*first, version=None).wheel["notes"])
    second = recipe_of("git2")
    assert "made from another base wheel" in refusal(*second, version=None)
    assert "drops the label" not in str(build(*second, version="9.1.0+git2").wheel["notes"])


@pytest.mark.parametrize(
    ("flags", "settings", "said"),
    [
        ((), {"cuda": "11.8,12.8"}, "would give one name to"),
        (("--machine", "A100:470", "sm_120:580"), {"cuda": "auto"}, "would give one name to"),
        ((), {"version": "9.1.0+cu128"}, "names CUDA 12.8, but the wheel is for CUDA 11.8"),
        (("--torch", "9.0.0"), {"version": "9.1.1"}, "torch 9.0.0 needs triton==9.1.0"),
    ],
)
def test_a_version_that_would_be_shared_or_untrue_is_refused_before_any_download(flags, settings, said, index):
    assert said in refusal(*flags, **settings)
    assert not index.downloads


def test_it_replaces_only_the_same_wheel():
    path = Path(build().wheel["path"])
    before = path.read_bytes()
    assert build().wheel["reused"]
    assert "it is for CUDA 11.8" in refusal("--dry-run", cuda="12.8")
    assert "its base wheel was not altered" in refusal("--slim")
    assert "another base wheel" in refusal("--from", Wheel().write(Path("in")))
    assert path.read_bytes() == before
    Wheel(version=EXACT).write(Path("dist"))
    assert "tritonpack did not build it" in refusal()


def test_a_release_is_checked_by_the_cuda_version_in_the_record():
    wheel = Path(build().wheel["path"])
    assert run("verify", "dist", "--cuda", "12.8", "--json").with_status("fail") == {"release.complete"}
    build("--build-number", "1", cuda="12.8")
    assert "mixes CUDA 11.8 and 12.8" in run("verify", "dist", "--json").checks["release.variants"]["message"]
    name, record = record_in(wheel)
    for line in ("12.8", "none"):
        untrue = repack(wheel, Path(line), {name: json.dumps(record | {"cuda": line}).encode()})
        assert run("verify", untrue, "--json", expect=1).with_status("fail") == {"fit.label"}


@pytest.mark.parametrize("is_release", [True, False])
def test_doctor_takes_the_cuda_version_and_the_triton_from_the_record(is_release, tmp_path):
    base = () if is_release else ("--from", Wheel(version=NIGHTLY).write(Path("in")))
    wheel = build(*base, version="9.1.0").wheel["path"]
    venv.create("env", symlinks=True)
    subprocess.run([sys.executable, "-m", "installer", "--no-compile-bytecode", "--prefix", "env", wheel], check=True)
    env = Environment(Catalog(), tmp_path, str(tmp_path / "env/bin/python"), Machine())
    assert str(situation_of(env).cuda_version) == "11.8"
    assert (env.upstream_owner is not None) == is_release
    assert env.compatibility.triton.version == ("9.1.0" if is_release else NIGHTLY)


def test_pip_takes_it_for_a_nightly_torchs_pin_and_not_the_usual_wheel():
    torch = Wheel("torch", "9.1.0.dev1", files={})
    torch.metadata += f'Requires-Dist: pytorch-triton=={EXACT}; platform_system == "Linux"\n'
    torch_wheel = torch.write(Path("nightly"))
    Wheel("setuptools", "80.0", "py3-none-any", {}).write(Path("nightly"))
    base = ("--from", Wheel(version=EXACT).write(Path("in")), "--name", "pytorch-triton")
    build(*base, "--out", "exact")
    build(*base, "--out", "usual", version=None)

    def pip(folder):
        command = [sys.executable, "-m", "pip", "install", "--no-index", "--target", f"from-{folder}"]
        links = ["--find-links", "nightly", "--find-links", folder]
        return subprocess.run([*command, *links, torch_wheel], capture_output=True, text=True)

    assert pip("exact").returncode == 0
    assert Path(f"from-exact/pytorch_triton-{EXACT}.dist-info").is_dir()
    assert f"No matching distribution found for pytorch-triton=={EXACT}" in pip("usual").stderr
    run("verify", "exact", "--torch", torch_wheel, expect=0)
    run("verify", "usual", "--torch", torch_wheel, expect=1)

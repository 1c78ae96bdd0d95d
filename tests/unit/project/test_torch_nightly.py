"""The nightly that follows torch, with the fake Triton. tests/real/project/test_torch_nightly.py has a real torch."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tritonpack._catalog.catalog import Catalog
from tritonpack._system.package_index import Link

from ...support import published, repositories, workflow
from ...support.cli import run
from ...support.github import fake_github
from ...support.nights import Nights
from ...support.wheels import ARCH, PYTHON, Wheel

pytestmark = pytest.mark.slow


@pytest.fixture
def nights(tmp_path):
    """No torch compiles with the fake Triton, so the gate has only torch's pin and the proof."""
    recipe = Path("recipes/triton-9.1.0.toml")
    origin = f'repository = "{(tmp_path / "repository").as_uri()}"\ncommit = "{"0" * 40}"\n'
    source = repositories.SOURCE_SECTION.format(image="none", cuda_folder="third_party/nvidia/backend")
    recipe.write_text(origin + recipe.read_text() + source.replace('"3.11"', f'"{PYTHON}"'))
    with fake_github(tmp_path / "github") as github:
        yield Nights(github, "9.1.0", ("cpu", "cu121", "cu128"), GATE="--check full")


def compiled(**files):
    wheel = Wheel()
    wheel.files |= {f"triton/{name}.py": data for name, data in files.items()}
    return wheel.write(Path("compiled", *files))


def test_three_nights_with_a_bad_wheel_on_the_second(nights):
    first = nights.pin(1, compiled(math=b""))
    done = nights.run()
    assert [done.results[job] for job in ("gate", "publish")] == ["success"] * 2, done.log
    assert nights.live("cu121") == nights.live("cu128") == {first}

    nights.pin(2, compiled())
    done = nights.run()
    assert (done.results["publish"], done.results["report"]) == ("skipped", "success"), done.log
    assert f"Since cu121/pytorch_triton-{first}-" in done.log and "triton/math.py" in done.log
    assert nights.live() == {first}

    third = nights.pin(3, compiled(math=b"fixed = True"))
    done = nights.run()
    assert done.ok and "no regression" in done.log, done.log
    assert nights.live("cu121") == nights.live("cu128") == {first, third}

    index = ["--index-url", f"{nights.github.url}/pages/cu121/"]
    published.module("pip", "install", "--no-deps", "--target=installed", *index, f"pytorch-triton=={third}")
    assert "12.1" in Path(f"installed/pytorch_triton-{third}.dist-info/tritonpack.json").read_text()


def test_a_pin_is_built_again_only_for_a_new_cuda_version_or_a_replacement(nights):
    version = nights.pin(1, compiled(), labels=["cu128"])
    assert nights.run().ok
    nights.github.publish_torch(2, f"pytorch-triton=={version}", ["cu121", "cu128", "cu130"])
    done = nights.run()
    assert done.ok and nights.live("cu121") == {version}, done.log
    assert re.search(r"::warning::.*\+cu130-.* so no wheel is built", done.log)

    inputs = {"action": "remove", "wheels": f"cu128/{version}"}
    done = workflow.Run("withdraw.yml", Path.cwd(), nights.github, inputs)
    assert f"which pins pytorch-triton=={version}: pip and uv fail" in done.log and not nights.live()
    assert nights.run().results["build"] == "skipped"
    assert nights.run(**{"build-number": "1"}).ok and nights.live() == {f"{version}-1"}


def test_a_torch_that_an_abi3_wheel_would_serve_is_not_left_out_in_silence(monkeypatch, capsys):
    monkeypatch.delenv("TRITONPACK_RECIPES")
    monkeypatch.syspath_prepend(workflow.PROJECT / ".github/scripts")
    import follow_torch

    names = [f"torch-2.16.0+cu130-cp{python}-cp{python}-linux_x86_64.whl" for python in (311, 313)]
    torches = list(follow_torch.cuda_builds([Link(name, name) for name in names]))
    assert follow_torch.buildable(torches, Catalog(), Catalog().find("3.9.0")) == torches[:1]
    assert names[1] in capsys.readouterr().out


def test_nothing_is_published_if_torch_cannot_be_run(nights):
    """The index has only this torch's metadata."""
    nights.env.clear()
    nights.pin(1, compiled(), labels=["cu128"])
    done = nights.run()
    assert [done.results[job] for job in ("verify", "gate", "publish")] == ["success", "failure", "skipped"], done.log
    assert "Cannot install torch" in done.log and done.results["report"] == "success"


@pytest.mark.parametrize(
    ("pin", "torch", "said"),
    [
        ("triton~=9.1.0", {}, "pins triton~=9.1.0, and not one commit"),
        ("triton==9.1.0+git00000000", {}, "has no one commit 00000000"),
        ("triton==9.1.0+git00000000", {"tag": f"cp399-cp399-linux_{ARCH}"}, "can build no wheel"),
    ],
)
def test_a_torch_that_cannot_be_served_stops_the_plan(pin, torch, said, nights):
    nights.pin(1, compiled())
    nights.github.publish_torch(2, pin, **torch)
    done = nights.run()
    assert done.results["plan"] == "failure" and said in done.log and "Traceback" not in done.log


def test_the_manuals_nightly_runs_night_after_night(nights):
    manual = (workflow.PROJECT / "docs/releasing.md").read_text()
    (script,) = re.findall(r"(?s)```sh\n(set -e\n.*?)```", manual)

    def night(day, wheel, labels, accept=""):
        version = nights.pin(day, wheel, labels=labels)
        (nights.github.root / "nightlies/torch").rename(Path(f"torch-{day}").absolute())
        Path("torch").unlink(missing_ok=True)
        Path("torch").symlink_to(f"torch-{day}")
        env = os.environ | nights.github.env | {"GATE": "--check static", "TRITON_WHEEL": str(wheel)}
        env["TMPDIR"] = os.getcwd()
        edited = script.replace("--fail-on regression", f"--fail-on regression {accept}")
        done = subprocess.run(["bash", "-c", edited], env=env, capture_output=True, text=True)
        listed = {wheel["version"] for wheel in run("index", "--out", "nightly", "--json").json["wheels"]}
        assert (version in listed) == (done.returncode == 0), done.stdout + done.stderr
        return done

    assert night(1, compiled(), ["cu121", "cu128"]).returncode == 0
    assert "wheel.lost" in night(2, compiled(), ["cu128"]).stdout
    assert night(3, compiled(), ["cu128"], "--accept wheel.lost").returncode == 0
    assert night(4, compiled(), ["cu128"]).returncode == 0

"""`verify` as other projects adopt it: on a requirement, a URL or a site, and in a GitHub job."""

import functools
import http.server
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import yaml

from ...support import workflow
from ...support.cli import run
from ...support.wheels import PTXAS, Wheel

HERE = Path()


@pytest.fixture
def served():
    """The address of the current folder."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=Path.cwd())
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def broken_wheel(folder):
    wheel = Wheel()
    del wheel.files[PTXAS]
    return wheel.write(folder)


@pytest.mark.parametrize("requirement", ["triton", "triton==9.1.0", "Triton >=9, <10"])
def test_a_requirement_is_fetched_from_the_index(requirement):
    assert run("verify", requirement, "--json", expect=0).wheel["file"] == Wheel().filename


def test_a_requirement_that_nothing_meets():
    assert "no wheel of triton==1.0" in run("verify", "triton==1.0", expect=3).err
    assert "Python 3.8" in run("verify", "triton", "--python", "3.8", expect=3).err
    assert "is not a file or folder" in run("verify", "dits", expect=2).err


def test_a_url_is_checked_by_what_it_serves_now(served):
    url = f"{served}/{Wheel().write(HERE)}"
    sha256 = run("verify", url, "--json", expect=0).wheel["sha256"]
    run("verify", f"{url}#sha256={sha256}", expect=0)
    run("verify", f"{url}#sha256={'0' * 64}", expect=3)
    broken_wheel(HERE)
    assert run("verify", url, "--json", expect=1).with_status("fail") == {"payload.ptxas.present"}


@pytest.mark.parametrize("remote", [False, True])
def test_a_site_must_serve_what_it_lists(remote, served):
    run("build", "--cuda", "11.8", "12.8", "--check", "static", expect=0)
    run("index", "dist", "--out", "site", expect=0)
    site = f"{served}/site" if remote else "site"
    assert len(run("verify", site, "--json", expect=0).json["wheels"]) == 2
    assert "+cu118" in run("verify", site, "--cuda", "11.8", "--json", expect=0).wheel["file"]
    (published,) = Path("site").rglob("*+cu128*.whl")
    published.write_bytes(Wheel(version="9.1.0+cu128").write(HERE).read_bytes())
    assert run("verify", site, "--json", expect=1).with_status("fail") == {"release.checksums"}


def test_a_folder_is_held_to_pythons_without_a_recipe():
    Wheel().write(Path("set"))
    result = run("verify", "set", "--python", "3.8", "--json", expect=1)
    assert "3.8" in result.checks["release.complete"]["message"]


def test_problems_become_annotations_and_their_text_stays_text(monkeypatch):
    wheel = Wheel()
    wheel.after_record["triton/100%0A::warning::x"] = b""
    assert "::error" not in run("verify", wheel.write(HERE), expect=1).err
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    (command,) = [line for line in run("verify", wheel.filename, expect=1).err.splitlines() if line.startswith("::")]
    assert command.startswith("::error title=wheel.record") and "100%250A" in command
    assert "::error title=tritonpack::" in run("verify", "nowhere.whl", expect=2).err


@pytest.mark.parametrize(
    ("folder", "gpus", "code"), [("good one", "sm_80,H100", 0), ("good one", "gfx942", 1), ("bad", "", 1)]
)
def test_the_action_runs_verify_with_its_inputs(folder, gpus, code, tmp_path):
    Wheel().write(Path("good one"))
    broken_wheel(Path("bad"))
    action = yaml.safe_load((workflow.PROJECT / "action.yml").read_text())
    inputs = {name: entry.get("default", "") for name, entry in action["inputs"].items()}
    inputs |= {"wheels": f"{folder}/*.whl\n", "require-gpu": gpus, "args": "--junit 'my report.xml'"}
    step = action["runs"]["steps"][-1]
    program = tmp_path / "tritonpack-action/bin/tritonpack"
    program.parent.mkdir(parents=True)
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m tritonpack "$@"\n')
    program.chmod(0o755)
    env = {name: inputs[value.removeprefix("${{ inputs.").removesuffix(" }}")] for name, value in step["env"].items()}
    env |= {"RUNNER_TEMP": str(tmp_path), "GITHUB_ACTION_PATH": str(workflow.PROJECT), "GITHUB_ACTIONS": "true"}
    done = subprocess.run(["bash", "-ec", step["run"]], env=os.environ | env, capture_output=True, text=True)
    assert (done.returncode, "::error" in done.stderr) == (code, bool(code)), done.stderr
    assert "compile.launch" in Path("my report.xml").read_text()


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize(
    ("file", "content"),
    [("index.html", None), ("index.html", "<html></html>"), ("*.metadata", None), ("*.metadata", "x")],
)
def test_a_site_that_pip_could_not_install_from_fails(remote, file, content, served):
    run("index", Wheel(version="9.1.0+cu128").write(Path("dist")).parent, "--out", "site", expect=0)
    (damaged,) = Path("site/cu128/triton").glob(file)
    damaged.unlink() if content is None else damaged.write_text(content)
    result = run("verify", f"{served}/site" if remote else "site", "--json", expect=1)
    assert result.with_status("fail") == {"release.pages"}


def test_diff_takes_a_requirement():
    built = run("build", "--cuda", "11.8", "--check", "static", "--json", expect=0).wheel["path"]
    assert "-> 11.8" in run("diff", "triton==9.1.0", built, expect=1).out
    assert "not a file" in run("diff", "dist", built, expect=2).err

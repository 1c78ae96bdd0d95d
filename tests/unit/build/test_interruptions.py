"""Kills, races and unusable folders."""

import os
import random
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

from ...support.cli import COMMAND, run, spawn

BUILD = ("build", "--cuda", "11.8")


def names(folder):
    return sorted(os.listdir(folder))


@pytest.mark.slow
def test_sigkill_at_30_random_points_leaves_nothing_partial(tmp_path, monkeypatch, index):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    command, chance = [*COMMAND, *BUILD, "--slim"], random.Random(7)
    # The first run also shows how long the work lasts here, so that the kills fall inside it.
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as reference:
        reference.stderr.readline()
        start = time.monotonic()
        reference.communicate()
    duration, (good,) = time.monotonic() - start, Path("dist").glob("*.whl")
    killed = 0
    for attempt in range(200):
        monkeypatch.setenv("TRITONPACK_CACHE_DIR", f"cache-{attempt}")
        out = Path(f"out-{attempt}")
        with subprocess.Popen([*command, "--out", out], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as victim:
            victim.stderr.readline()
            try:
                victim.wait(delay := chance.uniform(0, duration))
                duration = delay  # It finished first, so the estimate was too long.
            except subprocess.TimeoutExpired:
                victim.kill()
        assert all(path.read_bytes() == good.read_bytes() for path in out.rglob("*.whl"))
        run(*BUILD, "--slim", "--check", "static", "--out", out, expect=0)
        assert (out / good.name).read_bytes() == good.read_bytes()
        assert names(out) == ["SHA256SUMS", good.name]
        killed += victim.returncode == -signal.SIGKILL
        if killed == 30:
            break
    assert killed == 30
    spawn(*BUILD, "--out", "last", expect=0)
    assert not list((tmp_path / "tmp").glob(".tritonpack*"))


@pytest.mark.slow
def test_eight_builds_share_one_cache_and_one_folder(index):
    lines = ["11.8", "12.1", "12.8"] * 3
    builds = [
        subprocess.Popen([*COMMAND, "build", "--cuda", line, "--slim"], stdout=subprocess.DEVNULL) for line in lines[:8]
    ]
    assert [build.wait() for build in builds] == [0] * 8
    assert {index.count(name) for name, _ in index.downloads} == {1}
    assert len(names("dist")) == 4 and len(Path("dist/SHA256SUMS").read_text().splitlines()) == 3
    run("verify", "dist", "--triton", "9.1.0", expect=0)


def with_mount(mount):
    """A prefix that runs a command in a mount namespace of its own."""
    prefix = ["unshare", "--user", "--map-root-user", "--mount"] if os.geteuid() else ["unshare", "--mount"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("this machine does not allow mount namespaces")
    return [*prefix, "sh", "-ec", f'{mount}; exec "$@"', "sh"]


@pytest.mark.parametrize(("folder", "code", "fix"), [("dist", 2, "--out"), ("cache", 2, "TRITONPACK_CACHE_DIR")])
def test_a_full_disk(folder, code, fix):
    Path(folder).mkdir()
    result = spawn(*BUILD, prefix=with_mount(f"mount -t tmpfs -o size=256k none {folder}"), expect=code)
    assert "No space left on device" in result.err and fix in result.err


def test_a_read_only_cache_can_still_be_read():
    run(*BUILD, "--out", "warm", "--check", "static", expect=0)
    read_only = with_mount("mount --bind cache cache; mount -o remount,ro,bind cache")
    spawn(*BUILD, prefix=read_only, expect=0)
    assert "TRITONPACK_CACHE_DIR" in spawn("build", "--cuda", "12.8", prefix=read_only, expect=3).err


@pytest.mark.parametrize("options", ["noexec", "size=64k"])
def test_an_unusable_temporary_folder_has_a_fallback(options, tmp_path, monkeypatch):
    Path("tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    result = spawn(*BUILD, "--json", prefix=with_mount(f"mount -t tmpfs -o {options} none tmp"), expect=0)
    assert result.checks["compile.kernel"]["status"] == "pass"


def test_doctor_sees_a_noexec_cache(monkeypatch, tmp_path):
    Path("tmp").mkdir()
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "tmp" / "cache"))
    result = spawn("doctor", "--json", prefix=with_mount("mount -t tmpfs -o noexec none tmp"))
    assert "noexec" in result.checks["cache.triton"]["message"]


def test_spaces_and_other_alphabets_in_every_path(tmp_path, monkeypatch):
    odd = tmp_path / "Jürgen's 数据 $HOME"
    (odd / "tmp").mkdir(parents=True)
    for name in ("recipes", "manifests"):
        Path(name).rename(odd / name)
    monkeypatch.setenv("TRITONPACK_RECIPES", str(odd / "recipes"))
    monkeypatch.setenv("TRITONPACK_CACHE_DIR", str(odd / "cache"))
    monkeypatch.setenv("TMPDIR", str(odd / "tmp"))
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    spawn(*BUILD, "--slim", "--out", odd / "dist", cwd=odd, expect=0)
    spawn("index", odd / "dist", "--out", odd / "site", expect=0)
    refusal = run("build", "--triton", "9.1.0", "--cuda", "13.0", expect=2).err
    assert shlex.quote(str(odd / "recipes" / "triton-9.1.0.toml")) in refusal


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_cleans_up(stop):
    with subprocess.Popen(
        [*COMMAND, "build", "--all"], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as child:
        next(line for line in child.stderr if line.startswith("Checking"))
        child.send_signal(stop)
        rest = child.stderr.read()
    assert child.returncode == 130 and "Traceback" not in rest
    assert not [name for name in names("dist") if name.startswith(".")]

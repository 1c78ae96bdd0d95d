"""Downloads and the cache, against a loopback server."""

import hashlib
import io
import os
import pty
import subprocess
import tarfile
from pathlib import Path

import pytest

from tritonpack._system.store import Store

from ...support import binaries, world
from ...support.cli import COMMAND, run
from ...support.wheels import PTXAS, read_all

BUILD = ("build", "--cuda", "12.8", "--check", "static")
BASE_WHEEL = world.published_triton().filename


def cached(index):
    return Path("cache/v1/downloads", hashlib.sha256(index.files[BASE_WHEEL]).hexdigest())


def test_a_wrong_hash_is_refused_and_not_kept(index):
    index.faults[BASE_WHEEL] = ["corrupt"]
    assert f"but {cached(index).name} is pinned" in run(*BUILD, expect=3).err
    assert not list(Path().rglob("*.whl")) and not cached(index).exists()
    run(*BUILD, expect=0)


def test_a_dropped_connection_resumes(index):
    index.faults[BASE_WHEEL] = ["drop", "drop"]
    run(*BUILD, expect=0)
    starts = [int(asked[6:-1]) if asked else 0 for name, asked in index.downloads if name == BASE_WHEEL]
    assert len(starts) == 3 and starts[0] < starts[1] < starts[2]


def test_a_server_that_cannot_resume(index):
    index.faults[BASE_WHEEL], index.ignores_ranges = ["drop"], True
    run(*BUILD, expect=0)
    assert cached(index).read_bytes() == index.files[BASE_WHEEL]


def test_a_bad_leftover_is_fetched_from_the_start(index):
    Path("cache/v1/partial").mkdir(parents=True)
    Path("cache/v1/partial", cached(index).name).write_bytes(b"junk")
    run(*BUILD, expect=0)
    assert [asked for name, asked in index.downloads if name == BASE_WHEEL] == ["bytes=4-", None]


def test_404_is_not_retried(index):
    index.faults[BASE_WHEEL] = [404]
    assert "HTTP 404" in run(*BUILD, expect=3).err
    assert index.count(BASE_WHEEL) == 1


def test_429_and_503_are_retried_with_back_off(index):
    index.faults[BASE_WHEEL] = [429, 503, 503]
    delays = [line.rpartition(" in ")[2] for line in run(*BUILD, expect=0).err.splitlines() if "trying again" in line]
    assert delays == ["1 s", "0.002 s", "0.004 s"]


def test_retries_end(index, monkeypatch):
    monkeypatch.setenv("PIP_RETRIES", "2")
    index.faults[BASE_WHEEL] = [503] * 9
    assert "HTTP 503" in run(*BUILD, "--json", expect=3).json["errors"][0]["message"]
    assert index.count(BASE_WHEEL) == 3


def test_a_damaged_entry_is_fetched_again(index):
    run(*BUILD, expect=0)
    cached(index).write_bytes(index.files[BASE_WHEEL][::-1])
    assert "damaged in the cache" in run(*BUILD, "--offline", expect=3).err
    assert "fetching it again" in run(*BUILD, expect=0).err
    assert index.count(BASE_WHEEL) == 2


def test_offline_only_forbids_misses(index):
    assert "not in the cache" in run(*BUILD, "--offline", expect=3).err
    assert not index.downloads
    run(*BUILD, expect=0)
    index.files.clear()
    run(*BUILD, "--offline", "--out", "again", expect=0)


def test_credentials_work_and_are_never_printed(index):
    index.password, index.faults[BASE_WHEEL] = b"me:s3cr@t", [503]
    refused = run(*BUILD, "--index-url", index.url.replace("//", "//me:wr0ng@"), "--json", expect=3)
    accepted = run(*BUILD, "--index-url", index.url.replace("//", "//me:s3cr%40t@"), expect=0)
    assert "401" in refused.err and "trying again" in accepted.err
    assert not any(secret in str((refused, accepted)) for secret in ("wr0ng", "s3cr"))


def test_netrc(index, monkeypatch):
    index.password = b"me:secret"
    Path("netrc").write_text("machine 127.0.0.1 login me password secret\n")
    monkeypatch.setenv("NETRC", "netrc")
    run(*BUILD, expect=0)
    assert index.count(BASE_WHEEL) == 1


def test_pips_file_names_the_index_and_the_proxy(index, monkeypatch):
    # The index's own port is closed, so only the proxy can have answered.
    settings = f"[global]\r\nindex_url = http://127.0.0.1:1/simple\r\n[install]\r\nproxy = {index.base}\r\n"
    Path("pip.conf").write_text(settings, encoding="utf-8-sig")
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
    monkeypatch.setattr("tritonpack._system.pip_config._config_files", lambda: [Path("pip.conf")])
    monkeypatch.delenv("PIP_INDEX_URL")
    run(*BUILD, expect=0)
    assert index.count(BASE_WHEEL) == 1


def test_a_mirror_is_used_when_the_main_index_is_down(index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "http://127.0.0.1:1/simple")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", index.url)
    index.html_only = True
    run(*BUILD, expect=0)
    assert index.count(BASE_WHEEL) == 1


def test_find_links_needs_no_index(index, locked_world, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(locked_world / "files"))
    run(*BUILD, expect=0)
    assert not index.downloads


def test_a_tar_at_a_url_and_local_files(index):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:xz") as tar:
        for name, data in {
            "bin/ptxas": binaries.ptxas(),
            "lib/libdevice.10.bc": binaries.libdevice(),
            "LICENSE": b"terms",
        }.items():
            info = tarfile.TarInfo(f"nvcc-archive/{name}")
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    index.files["nvcc.tar.xz"] = buffer.getvalue()
    runtime, base = (
        wheel.write(Path("own")).name for wheel in (world.nvidia_wheel("12.8", "runtime"), world.published_triton())
    )
    nvcc = f'[{{ url = "{index.base}/files/nvcc.tar.xz" }}]'
    Path("own/cuda.toml").write_text(
        f'schema = 1\n[lines."12.8"]\nptxas = {nvcc}\nlibdevice = {nvcc}\nheader = [{{ path = "{runtime}" }}]'
    )
    Path("own/fork.toml").write_text(world.RECIPE.replace('project = "triton", version = "9.1.0"', f'path = "{base}"'))
    assert "tritonpack lock" in run(*BUILD, "--recipe", "own/fork.toml", expect=2).err
    run("lock", "--recipe", "own/fork.toml", expect=0)
    run("cache", "prune", "--all", expect=0)
    files = read_all(run(*BUILD, "--recipe", "own/fork.toml", "--json", expect=0).wheel["path"])
    assert files[PTXAS] == binaries.ptxas() and b"terms" in files.values()


def test_the_cache_command(tmp_path, index):
    assert run("cache", "path", expect=0).out.strip() == str(tmp_path / "cache")
    run(*BUILD, expect=0)
    assert BASE_WHEEL in run("cache", "list", expect=0).out
    os.utime(cached(index), (0, 0))
    Path("cache/notes.txt").write_text("not tritonpack's")
    assert [item["name"] for item in run("cache", "prune", "--json", expect=0).json["items"]] == [BASE_WHEEL]
    run("cache", "prune", "--all", expect=0)
    assert run("cache", "list", "--json").json["items"] == [] and Path("cache/notes.txt").exists()


def test_a_file_that_a_run_takes_while_the_cache_is_listed_is_not_pruned(index, monkeypatch):
    run(*BUILD, expect=0)
    store, wheel = Store(), cached(index)
    os.utime(wheel, (0, 0))
    listed = store.items()
    monkeypatch.setattr(store, "items", lambda: Store().get(wheel.name) and listed)
    assert store.prune(30) == [] and wheel.exists()


@pytest.mark.parametrize("in_ci", [False, True])
def test_bars_on_a_terminal_and_plain_lines_in_ci(in_ci):
    terminal, child_end = pty.openpty()
    env = {**os.environ, "CI": "true" * in_ci, "TERM": "xterm"}
    with subprocess.Popen([*COMMAND, *BUILD], stderr=child_end, stdout=subprocess.DEVNULL, env=env) as child:
        os.close(child_end)
        shown = subprocess.run(["cat"], stdin=terminal, capture_output=True).stdout
    os.close(terminal)
    assert child.returncode == 0 and b"Fetching" in shown
    assert (b"\x1b[" in shown) != in_ci

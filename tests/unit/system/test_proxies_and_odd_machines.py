"""A company's network, odd machines, and input that is large or misnamed."""

import os
import shutil
import signal
import ssl
import subprocess
import time
import zipfile
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import trustme

from ...support import server, world
from ...support.cli import COMMAND, run, spawn
from ...support.wheels import Wheel

BUILD = ("build", "--cuda", "12.8", "--check", "static")
BASE_WHEEL = world.published_triton().filename


def test_the_systems_certificates_are_trusted_as_pip_trusts_them(locked_world, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("company.pem")
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    with server.package_index(locked_world / "files", context) as index:
        assert "SSL_CERT_FILE" in spawn(*BUILD, "--index-url", index.url, expect=3).err
        for name, value in (
            ("SSL_CERT_FILE", "company.pem"),
            ("PIP_CERT", "company.pem"),
            ("PIP_TRUSTED_HOST", "127.0.0.1"),
        ):
            shutil.rmtree("cache")
            spawn(*BUILD, "--index-url", index.url, env=os.environ | {name: value}, expect=0)


def test_a_trusted_host_does_not_vouch_for_the_host_that_it_redirects_to(locked_world, monkeypatch):
    class Redirect(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(302)
            self.send_header("Location", index.base + self.path)
            self.end_headers()

    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("company.pem")
    with server.package_index(locked_world / "files", context) as index, server.serving(Redirect, context) as front:
        monkeypatch.setenv("PIP_TRUSTED_HOST", front.removeprefix("https://"))
        monkeypatch.setenv("PIP_INDEX_URL", index.url.replace(index.base, front))
        assert "SSL_CERT_FILE" in spawn(*BUILD, expect=3).err
        spawn(*BUILD, env=os.environ | {"PIP_CERT": "company.pem"}, expect=0)


def test_an_index_with_other_bytes_under_the_name_is_passed_over_unread(index, locked_world, monkeypatch):
    index.files[BASE_WHEEL] = b"another build"
    said = run(*BUILD, expect=3).err
    assert (
        "other bytes under the name" in said
        and "lock" not in said.partition("hint:")[2]
        and not index.count(BASE_WHEEL)
    )
    with server.package_index(locked_world / "files") as mirror:
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", mirror.url)
        run(*BUILD, expect=0)


def test_a_listing_with_shortened_names_and_short_answers_to_ranges(index):
    index.html_only, index.faults[BASE_WHEEL] = True, ["drop", *["short"] * 8]
    run(*BUILD, expect=0)
    assert index.count(BASE_WHEEL) == 10


@pytest.mark.parametrize(
    ("name", "fault", "said"),
    [
        ("triton", "endless", "larger than the limit"),
        ("triton", "trickle", "sent only"),
        (BASE_WHEEL, "trickle", "sent only"),
    ],
)
def test_an_endless_or_trickling_answer_is_refused(name, fault, said, index, monkeypatch):
    monkeypatch.setenv("PIP_TIMEOUT", "1")
    index.faults[name] = [fault]
    assert said in run(*BUILD, expect=3).err


@pytest.mark.parametrize("closing", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_streams(closing):
    wheel, prefix = Wheel().write(Path()), ("sh", "-c", f'exec "$@" {closing}', "sh")
    spawn("verify", wheel, "--check", "full", prefix=prefix, expect=0)
    spawn("explain", "-", prefix=prefix, input="", expect=0)


def stalled_objcopy(monkeypatch):
    """Start a slim build, and return it with the pid of an objcopy that waits until the file `go` is there."""
    Path("programs").mkdir()
    wait = (
        f'[ "$1" = --version ] || {{ echo $$ > {Path.cwd()}/pid; until [ -e {Path.cwd()}/go ]; do sleep 0.05; done; }}'
    )
    Path("programs/objcopy").write_text(f'#!/bin/sh\n{wait}\nexec {shutil.which("objcopy")} "$@"')
    Path("programs/objcopy").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('programs').absolute()}:{os.environ['PATH']}")
    build = subprocess.Popen([*COMMAND, *BUILD, "--cuda", "11.8", "--slim"])
    while build.poll() is None and not (Path("pid").exists() and Path("pid").read_text()):
        time.sleep(0.02)
    return build, int(Path("pid").read_text())


def test_sigterm_leaves_no_objcopy_running(monkeypatch):
    build, pid = stalled_objcopy(monkeypatch)
    build.send_signal(signal.SIGTERM)
    assert build.wait() == 130 and not Path(f"/proc/{pid}").exists()


def test_prune_leaves_what_a_running_build_has_used(monkeypatch):
    Path("cache/v1/downloads").mkdir(parents=True)
    Path("cache/v1/downloads/unused").touch()
    build, _ = stalled_objcopy(monkeypatch)
    pruned = run("cache", "prune", "--all", "--json", expect=0).json
    Path("go").touch()
    assert build.wait() == 0 and pruned["in_use"] and [item["name"] for item in pruned["items"]] == ["unused"]
    assert BASE_WHEEL in run("cache", "prune", "--all", expect=0).out


@pytest.mark.parametrize("copy", ["{} (1).whl", "{}(2).whl", "{} - Copy.whl", "{}.whl.1"])
def test_a_numbered_copy_gets_one_failure_that_gives_its_name(copy):
    wheel = Wheel().write(Path())
    result = run("verify", wheel.rename(copy.format(wheel.stem)), "--json", expect=1)
    assert result.with_status("fail") == {"wheel.filename"}
    assert result.checks["wheel.filename"]["hint"] == f"Rename it to {wheel.name}."


def test_a_zip_that_holds_a_wheel_gets_one_failure():
    with zipfile.ZipFile("wheels.zip", "w") as archive:
        archive.write(Wheel().write(Path()))
    result = run("verify", "wheels.zip", "--json", expect=1)
    assert result.with_status("fail") == {"zip.readable"} and "Unzip it" in result.checks["zip.readable"]["hint"]
    assert "Unzip it" in run("build", "--cuda", "12.8", "--from", "wheels.zip", expect=1).err


def test_a_name_of_many_parts_and_a_deep_path_fit_in_little_memory():
    wheel = Wheel()
    wheel.files["triton/__init__.py"] += b"\nimport triton" + b".a" * 100_000
    wheel.files["triton/" + "a/" * 30_000 + "b.py"] = b""
    result = spawn("verify", wheel.write(Path()), "--json", prefix=("prlimit", "--data=600000000"), expect=1)
    assert "zip.paths" in result.with_status("fail") and len(result.out) < 100_000

"""An HTML report says when and how it was made, and holds no secret."""

import re
from datetime import UTC, datetime
from html import unescape
from pathlib import Path

import pytest

import tritonpack
from tritonpack._text import without_url_paths

from ...support.cli import run
from ...support.server import static_site
from ...support.wheels import Wheel


def sign_off():
    time, version, command = re.search("Made on (.*) by tritonpack (.*): <code>(.*)</code>", page()).groups()
    return datetime.strptime(time, "%Y-%m-%d at %H:%M:%S UTC").replace(tzinfo=UTC), version, unescape(command)


def page():
    return Path("page.html").read_text()


def test_the_page_has_its_time_version_and_command(monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1000000000")
    Wheel().write(Path("my <wheels>"))
    start = datetime.now(UTC).replace(microsecond=0)
    run("verify", "--ignore", "fit", "zip.paths", "--offline", "my <wheels>", "--html", "page.html", expect=0)
    time, version, command = sign_off()
    assert start <= time <= datetime.now(UTC) and version == tritonpack.__version__
    assert command == "tritonpack verify 'my <wheels>' --ignore fit zip.paths --offline --html page.html"
    assert "<wheels>" not in page()
    tritonpack.verify(Path("my <wheels>"), ignore=iter(["fit", "zip.paths"]), offline=True, html="page.html")
    assert sign_off()[2] == command


def test_no_secret_of_a_url_reaches_the_page():
    wheel = Wheel().write(Path("served/secret1"))
    with static_site(Path("served").absolute()) as url:
        private = url.replace("://", "://me:secret2@")
        address = f"{private}/secret1/{wheel.name}?signature=secret3"
        run("verify", address, "--index-url", f"{private}/secret4/simple", "--html", "page.html", expect=0)
    assert "secret" not in page() and wheel.name in sign_off()[2]


@pytest.mark.parametrize(
    ("argument", "shown"),
    [
        ("dist/a.whl", "dist/a.whl"),
        ("https://a.example?secret", "https://a.example/***/"),
        ("https://a.example/get?secret/b.whl", "https://a.example/***/"),
        (
            "https://a.example/secret/a.whl,https://u:secret@b.example/b.whl#x",
            "https://a.example/***/a.whl,https://b.example/***/b.whl",
        ),
    ],
)
def test_a_url_keeps_its_host_and_its_wheel(argument, shown):
    assert without_url_paths(argument) == shown


def test_the_page_has_no_argument_of_a_script():
    Path("train.py").touch()
    run("verify", Wheel().write(Path()), "--kernels", "train.py --token swordfish", "--html", "page.html")
    page = Path("page.html").read_text()
    assert "train.py ***" in page and "swordfish" not in page

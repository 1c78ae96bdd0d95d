import hashlib
import re
import subprocess
import sys
from html import unescape
from pathlib import Path

import pytest
from pypi_simple import ProjectPage

from ....support import binaries
from ....support.cli import run
from ....support.server import static_site
from ....support.sites import changed
from ....support.uv_projects import installed_by_uv, write_project
from ....support.wheels import HEADER, PTXAS, Wheel

SITE = Path("site")


def snapshot():
    return {path: path.read_bytes() for path in SITE.rglob("*") if path.is_file()}


def listed(line="cu128"):
    return ProjectPage.from_html("triton", (SITE / line / "triton" / "index.html").read_bytes()).packages


def publish(version, *flags, expect=0):
    return run(
        "index", Wheel(version=version).write(Path(version)).parent, "--out", SITE, "--json", *flags, expect=expect
    )


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_pip_and_uv_resolve_from_each_cuda_version(installer, tmp_path):
    run("build", "--all", "--check", "static", expect=0)
    run("index", "dist", "--out", SITE, expect=0)
    requests = []
    with static_site(tmp_path / SITE, requests) as url:
        for line in ("cu118", "cu128"):
            install = ["pip", "install"] if installer == "pip" else ["uv", "pip", "install", "--python", sys.executable]
            options = ["--no-deps", "--no-cache-dir", "--target", line, "--index-url", f"{url}/{line}/"]
            subprocess.run([sys.executable, "-m", *install, *options, "triton==9.1.0"], check=True, capture_output=True)
            assert Path(line, f"triton-9.1.0+{line}.dist-info").is_dir()
    assert installer == "uv" or any(path.endswith(".whl.metadata") for path in requests)  # uv needs none here.


def test_pages_carry_hashes_metadata_and_requires_python():
    publish("9.1.0+cu128")
    (link,) = listed()
    wheel = SITE / "cu128/triton" / link.filename
    assert link.digests == {"sha256": hashlib.sha256(wheel.read_bytes()).hexdigest()}
    assert link.metadata_digests == {"sha256": hashlib.sha256(Path(f"{wheel}.metadata").read_bytes()).hexdigest()}
    assert link.requires_python == ">=3.9"


def test_the_landing_page_says_which_cuda_version_suits():
    run("build", "--all", "--check", "static", expect=0)
    run("index", "dist", "--out", SITE, "--site-url", "https://wheels.example/", expect=0)
    rows = [re.sub(r"\s*<[^>]+>\s*", " ", row).split() for row in (SITE / "index.html").read_text().split("<tr>")]
    choices = {row[0]: row[-2:] for row in rows}
    assert (choices["sm_80"], choices["sm_90"]) == (["cu118", "cu128"], ["none", "cu128"])
    assert "uv pip install --index https://wheels.example /cu118/ 'triton==9.1.0+cu118'" in " ".join(
        map(" ".join, rows)
    )


def test_with_the_pages_lines_uv_installs_the_wheel_only_where_it_can():
    publish("9.1.0+cu128")
    page = (SITE / "index.html").read_text().replace("THIS_SITE", SITE.absolute().as_uri())
    lines = re.search(r'(?s)<pre data-for="uv">\[project\](.*?)</pre>', page).group(1)
    write_project(unescape(re.sub("<.*?>", "", lines)).replace("= [", '= ["torch",'))
    assert installed_by_uv("here", "another CPU", "a Mac") == ["9.1.0+cu128", "9.1.0", None]


@pytest.mark.parametrize(
    ("version", "line", "heading", "warning"),
    [
        ("3.6.0+cu118", "11.8", "triton 3.6.0+cu118", "torch 2.10.0, 2.11.0, whose oldest build needs driver 525"),
        ("3.6.0+cu128", "12.8", "triton 3.6.0+cu128, for torch 2.10.0, 2.11.0", None),
        ("3.3.1+cu118", "11.8", "triton 3.3.1+cu118, for torch 2.7.1", None),
    ],
)
def test_a_wheel_is_for_a_torch_only_if_that_torch_runs_on_its_driver(version, line, heading, warning, monkeypatch):
    # A generated wheel has the version of a real release here, but not its files.
    monkeypatch.setattr("tritonpack._catalog.catalog.CatalogEntry.file_list", None)
    wheel = Wheel(version=version, cuda_version=line)
    wheel.files[HEADER] = binaries.header("12.8")
    run("index", wheel.write(Path("dist")).parent, "--out", SITE, expect=0)
    page = (SITE / "index.html").read_text()
    assert f">{heading}</h3>" in page
    assert re.findall(r"pinned by (torch .*? driver \d+)", page) == ([warning] if warning else [])


def test_one_bad_wheel_leaves_the_site_as_it_was():
    publish("9.1.0+cu128")
    before, broken = snapshot(), Wheel(version="9.1.2+cu128")
    del broken.files[PTXAS]
    broken.write(Path("9.1.1+cu128"))
    assert len(publish("9.1.1+cu128", expect=1).json["rejected"]) == 1
    assert snapshot() == before


def test_a_failure_while_writing_leaves_the_site_as_it_was(monkeypatch):
    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    publish("9.1.0+cu128")
    before = snapshot()
    monkeypatch.setattr("tritonpack._release.index.site.landing", full_disk)
    assert "No space left" in publish("9.1.1+cu128", expect=2).err
    assert snapshot() == before


def test_the_bytes_behind_a_name_never_change_even_after_pruning():
    old = "9.1.0.dev20261201000000+cu128"
    publish(old)
    before = snapshot()
    assert changed(publish(old), "added") == [] and snapshot() == before
    other = Wheel(version=old)
    other.files["triton/extra.py"] = b""
    other.write(Path("other"))
    assert "other bytes" in run("index", "other", "--out", SITE, expect=2).err
    publish("9.1.0.dev20261202000000+cu128", "--keep", "1")
    assert "other bytes" in run("index", "other", "--out", SITE, expect=2).err


def test_keep_prunes_old_nightlies_only():
    publish("9.1.0+cu128")
    for day in (9, 10, 11):
        result = publish(f"9.1.0.dev202612{day:02}000000+cu128", "--keep", "2")
    assert [link.version[:17] for link in listed()] == ["9.1.0.dev20261210", "9.1.0.dev20261211", "9.1.0+cu128"]
    assert len(changed(result, "removed")) == 1 and not list(SITE.rglob("*dev20261209*"))


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("9.1.0.dev9", "9.1.0.dev10"),
        ("9.1.0.dev10", "9.1.1.dev1"),
        ("9.1.0.dev20261201235959", "9.1.0.dev20261202"),
        ("9.1.1.dev20261201", "9.1.0.dev20261202"),
    ],
)
def test_keep_knows_which_nightly_is_newer(older, newer):
    publish(f"{newer}+cu128")
    publish(f"{older}+cu128", "--keep", "1")
    assert [link.version for link in listed()] == [f"{newer}+cu128"]


def test_wheels_hosted_elsewhere():
    publish("9.1.0+cu128", "--base-url", "https://files.example/v1")
    publish("9.1.1+cu128", "--base-url", "https://files.example/v2/", "--sidecars")
    first, second = listed()
    assert first.url.startswith("https://files.example/v1/triton-9.1.0%2Bcu128-") and not first.has_metadata
    assert second.has_metadata and Path("9.1.1+cu128", f"{second.filename}.metadata").is_file()
    assert not list(SITE.rglob("*.whl"))
    assert "secret" not in publish("9.1.2+cu128", "--base-url", "https://me:secret@files.example", expect=2).err


def test_someone_elses_site_is_not_overwritten():
    SITE.mkdir()
    (SITE / "index.html").write_text("mine")
    publish("9.1.0+cu128", expect=2)
    assert snapshot() == {SITE / "index.html": b"mine"}

"""Today's code opens and honours what each release wrote. `capture.py` made the folders beside this file."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from tritonpack._catalog.catalog import Catalog
from tritonpack._kernels.rehearse.baseline import read_baseline

from ..support.cli import run
from ..support.wheels import Wheel
from . import journals, real_records, surface
from .surface import CELL, MINIMAL, PLAIN, SLIM, STANDALONE

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.json"))


def only_for(*commits):
    folders = [folder for folder in RELEASES if folder.name in commits]
    return pytest.mark.parametrize("release", folders, ids=lambda folder: folder.name, indirect=True)


since_1cce141 = only_for("1cce141", "85c5f2f")
since_85c5f2f = only_for("85c5f2f")


@pytest.fixture(autouse=True, params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path, monkeypatch):
    folder = shutil.copytree(request.param, tmp_path / "release")
    monkeypatch.chdir(folder)
    for name, value in surface.environment(folder).items():
        monkeypatch.setenv(name, value)
    return folder


@pytest.mark.slow
def test_flags_exit_codes_check_ids_json_fields_and_the_api_are_all_still_there(release):
    promised = surface.promised(release)
    today = surface.describe(sys.executable, release, [line for line in surface.RUNS if line in promised])
    # A wheel may no longer have anything to note.
    lost = {subject: set(facts) - {*today[subject], ".wheels[].notes[]: str"} for subject, facts in promised.items()}
    assert {subject: facts for subject, facts in lost.items() if facts} == {}


@pytest.mark.parametrize("wheel", [PLAIN, SLIM], ids=["plain", "slim"])
def test_rebuild_gives_the_same_bytes_from_its_cache(wheel):
    shutil.rmtree("index")
    assert run("rebuild", wheel, "--offline", "--json", expect=0).json["identical"]


def test_rebuild_gives_the_same_bytes_from_an_empty_cache():
    shutil.rmtree("cache")
    assert run("rebuild", PLAIN, "--json", expect=0).json["identical"]


def test_rebuild_strips_to_the_same_bytes_with_the_same_tools():
    shutil.rmtree("cache")
    real_records.require_same_stripping_tools(real_records.record_in(SLIM))
    assert run("rebuild", SLIM, "--json", expect=0).json["identical"]


@since_1cce141
@pytest.mark.parametrize("wheel", [STANDALONE, MINIMAL], ids=["standalone", "minimal"])
def test_its_transformed_wheels_pass_and_rebuild(wheel):
    assert "wheel.provenance" in run("verify", wheel, "--json", expect=0).with_status("pass")
    assert run("rebuild", wheel, "--offline", "--json", expect=0).json["identical"]


@since_1cce141
@pytest.mark.parametrize("state", journals.STATES)
def test_the_journal_of_its_fix_is_undone_to_the_byte(state):
    site = journals.restore(Path("journals", f"{state}.tar.gz"))
    before = json.loads(Path("journals/before.json").read_text())
    assert journals.hashes(site) != before
    assert run("fix", "--python", "env", "--undo", "--yes", "--json", expect=0).json["undone"]
    assert journals.hashes(site) == before


def test_its_wheels_pass_against_its_manifests():
    result = run("verify", "wheels", "--triton", "9.1.0", "--cuda", "11.8,12.8", "--json", expect=0)
    assert {"wheel.provenance", "payload.manifest", "fit.ptxas", "release.complete"} <= result.with_status("pass")


def test_its_manifests_are_what_lock_writes():
    assert {file["status"] for file in run("lock", "--triton", "9.1.0", "--json").json["manifests"]} == {"unchanged"}


def test_its_cache_is_enough_for_an_offline_build():
    shutil.rmtree("index")
    run("build", *CELL.split(), "--cuda", "11.8", "12.8", "--slim", "--check", "static", "--offline", expect=0)
    assert "triton-9.1.0 (slim core)" in run("cache", "list", expect=0).out


def test_its_site_keeps_its_wheels_and_their_hashes():
    pages = {path: path.read_bytes() for path in Path("site").glob("cu*/triton/index.html")}
    Wheel(version="9.1.1+cu121", cuda_version="12.1").write(Path("new"))
    assert run("index", "new", "--out", "site", "--json", expect=0).json["indexes"] == ["cu118", "cu121", "cu128"]
    assert len(pages) == 2 and {path: path.read_bytes() for path in pages} == pages
    run("build", *CELL.split(), "--cuda", "11.8", "--slim", "--check", "static", "--out", "other", expect=0)
    assert "other bytes" in run("index", "other", "--out", "site", expect=2).err


@only_for("9a57a96", "1cce141")
def test_its_site_opens_whole_and_gets_no_invented_upload_time():
    file = Path("site/tritonpack-index.json")
    old = json.loads(file.read_text())
    pruned = Wheel(version="9.1.0.dev1+cu128").write(Path("pruned"))
    old["retired"] = {pruned.name: "0" * 64}
    file.write_text(json.dumps(old))
    run("index", "--out", "site", "--site-url", "https://wheels.example", expect=0)
    assert json.loads(file.read_text()) == old | {"schema": 2, "url": "https://wheels.example"}
    assert "not recorded" in Path("site/index.html").read_text()
    assert "other bytes" in run("index", pruned, "--out", "site", expect=2).err
    run("index", PLAIN, "--out", "site", "--yank", Path(SLIM).name, "--reason", "slow", expect=0)
    assert "uploaded" not in file.read_text()
    assert "+cu118" in run("verify", "site", "--json", expect=0).wheel["file"]
    run("index", "site", "--out", "stable", expect=0)
    assert "data-upload-time" in Path("stable/cu118/triton/index.html").read_text()


@only_for("9a57a96", "1cce141")
def test_the_pages_that_its_pruning_left_behind_are_replaced_unless_they_were_edited():
    file = Path("site/tritonpack-index.json")
    old = json.loads(file.read_text())
    pruned = old["wheels"].pop()
    old["retired"] = {pruned["filename"]: pruned["sha256"]}
    file.write_text(json.dumps(old))
    Path("site/cu128/triton", pruned["filename"]).unlink()
    new = Wheel(version="9.1.1+cu128").write(Path("new"))
    for name in ("index.html", "triton/index.html", "triton/SHA256SUMS"):
        page = Path("site/cu128", name)
        left_behind = page.read_bytes()
        page.write_bytes(left_behind + b'<a href="mine/">mine</a><br>\n')
        assert "not one of this site's pages" in run("index", new, "--out", "site", expect=2).err
        page.write_bytes(left_behind)
    run("index", new, "--out", "site", expect=0)
    assert new.name in Path("site/cu128/triton/index.html").read_text()


@since_85c5f2f
def test_its_listing_keeps_its_times_yanks_and_removals():
    file = Path("withdrawn/tritonpack-index.json")
    old = json.loads(file.read_text())
    run("index", "--out", "withdrawn", "--site-url", "https://wheels.example", expect=0)
    assert json.loads(file.read_text()) == old | {"url": "https://wheels.example"}
    assert run("index", STANDALONE, "--out", "withdrawn", "--json", expect=0).json["changes"] == []
    assert 'data-yanked="slow"' in Path("withdrawn/cu128/triton/index.html").read_text()


@since_85c5f2f
def test_its_packs_open_whole_and_are_to_be_made_again():
    result = run("verify", "kernels", "--json", expect=1)
    assert result.with_status("fail") == {"pack.current"}
    reports = result.json["wheels"]
    held = {report["name"]: (report["pack"]["variants"], report["pack"]["choices"]) for report in reports}
    assert held == {"rehearsed": (8, 0), "timed": (4, 1)}


@since_85c5f2f
def test_its_baseline_opens_whole():
    baseline = read_baseline(Path("kernels/baseline.json"))
    assert {variant.kernel: variant.status for variant in baseline.variants} == {"matmul": "fail", "fill": "ok"}


def test_a_recipe_with_its_source_written_out_means_what_its_profile_does():
    long_form, built_in = Catalog(Path("long-form/triton-3.6.0.toml")).named, Catalog().find("3.6.0")
    Path("with-gcc.toml").write_text(built_in.path.read_text().replace(', "clang-20"', ""))
    sources = [entry.recipe.source for entry in (long_form, Catalog(Path("with-gcc.toml")).named)]
    written_out, with_gcc = (replace(s, inputs=sorted(s.inputs, key=lambda i: (i.name, i.arch))) for s in sources)
    assert written_out == with_gcc
    assert long_form.manifest.inputs.items() <= built_in.manifest.inputs.items()

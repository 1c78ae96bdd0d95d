"""`index --yank`, `--unyank` and `--remove`, and what `verify` makes of them."""

import json
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest

from ....support.cli import run
from ....support.server import static_site
from ....support.sites import SITE, changed, entries, index, landing_text, links, publish, snapshot
from ....support.wheels import TAG, Wheel

GOOD = "9.1.0+cu128"
BAD = "9.1.1+cu128"
NIGHTLY = "9.1.0+git1a2b3c4d"
YANK = ["--reason", "slow", "--yank"]
INSTALLERS = {"pip": ["pip", "install"], "uv": ["uv", "pip", "install", "--python", sys.executable]}


@pytest.fixture
def bad():
    """The name of the newer of a site's two wheels."""
    publish(GOOD)
    return publish(BAD).name


def install(installer, url, *arguments):
    """The version that an installer took, or None, and what it said."""
    target = Path(f"target-{len(list(Path().glob('target-*')))}")
    target.mkdir()
    options = ["--no-cache-dir", "--no-compile", "--target", target, "--index-url", f"{url}/cu128/"]
    command = [sys.executable, "-m", *INSTALLERS[installer], *options, *arguments]
    said = subprocess.run(command, capture_output=True, text=True).stderr
    versions = (path.stem.removeprefix("triton-") for path in target.glob("triton-*.dist-info"))
    return next(versions, None), said


@pytest.mark.parametrize("installer", INSTALLERS)
def test_installers_pass_over_a_yanked_wheel_unless_it_is_pinned(installer, bad):
    result = index("--yank", bad, "--reason", "miscompiles on sm_90")
    assert changed(result, "yanked") == [bad]
    assert f"triton=={BAD}: pip and uv install the yanked wheel, with a warning" in result.err
    with static_site(SITE.absolute()) as url:
        assert install(installer, url, "triton")[0] == GOOD
        version, said = install(installer, url, f"triton=={BAD}")
    assert version == BAD
    assert "miscompiles on sm_90" in said


@pytest.mark.parametrize(
    ("pin", "withdrawn", "flags", "said", "by_pip", "by_uv"),
    [
        ("==9.1.0", GOOD, YANK, "pip installs the yanked wheel, with a warning, and uv fails; if", GOOD, None),
        (
            f"=={NIGHTLY}",
            NIGHTLY,
            YANK,
            "pip installs the yanked wheel, with a warning, and uv fails; if",
            NIGHTLY,
            None,
        ),
        ("~=9.1.1", BAD, YANK, "pip and uv fail; if", None, None),
        ("~=9.1.0", BAD, YANK, f"this index gives pip and uv {GOOD} instead", GOOD, GOOD),
        ("==9.1.1", BAD, ["--remove"], "pip and uv fail; if", None, None),
    ],
    ids=["exact", "nightly", "compatible", "earlier patch", "removed"],
)
@pytest.mark.slow
def test_a_withdrawal_says_what_installing_torch_then_does(pin, withdrawn, flags, said, by_pip, by_uv, bad):
    if withdrawn == NIGHTLY:
        publish(NIGHTLY)
    else:
        recipe = Path("recipes/triton-9.1.0.toml")
        recipe.write_text(recipe.read_text().replace('"==9.1.0"', f'"{pin}"'))
    assert f"which pins triton{pin}: {said}" in index(*flags, withdrawn).err

    torch = Wheel("torch", "9.0.0", "py3-none-any", {})
    torch.metadata += f"Requires-Dist: triton{pin}\n"
    torch.write(SITE / "cu128/torch")
    upstream = Wheel(version=withdrawn.removesuffix("+cu128")).write(SITE / "upstream/triton")
    with static_site(SITE.absolute()) as url:
        assert install("pip", url, "torch")[0] == by_pip
        assert install("uv", url, "torch")[0] == by_uv
        if said.endswith("if"):
            version, warned = install("pip", url, "torch", "--extra-index-url", f"{url}/upstream/")
            assert f"-{version}-" in upstream.name and "yanked" not in warned

        replacement = Wheel(version=withdrawn)
        replacement.filename = replacement.filename.replace("-cp", "-1-cp", 1)
        index(replacement.write(Path("again")))
        assert [install(installer, url, "torch")[0] for installer in INSTALLERS] == [withdrawn] * 2


def test_a_version_stands_for_all_its_wheels():
    for cuda in ("12.1", "12.8"):
        for version in (NIGHTLY, f"9.1.0+cu{cuda.replace('.', '')}"):
            for tag in (TAG, TAG.replace("311", "312")):
                Wheel(version=version, tag=tag, cuda_version=cuda).write(Path(cuda))
    index("12.1", "12.8")
    release = index(*YANK, "9.1.0")
    assert len(changed(release, "yanked")) == 4 and not links()[NIGHTLY].is_yanked
    assert release.err.count("left for Python 3.11, 3.12 on") == 2
    assert len(changed(index("--unyank", "triton==9.1.0+cu121"), "unyanked")) == 2
    assert len(changed(index("--remove", f"cu121/{NIGHTLY}"), "removed")) == 2 and NIGHTLY in links()
    assert changed(index("--remove", f"cu121/{NIGHTLY}"), "removed") == []

    other = Wheel("pytorch-triton", NIGHTLY).write(Path("other"))
    index(other)
    assert f"pytorch-triton=={NIGHTLY}, triton=={NIGHTLY}" in index("--remove", NIGHTLY, expect=2).err
    assert changed(index("--remove", f"pytorch_triton=={NIGHTLY}"), "removed") == [other.name]


def test_a_mistyped_index_does_not_stand_for_another(bad):
    for name in (f"cu12.6/{bad}", f"126/{bad}", f"cu_126/{BAD}"):
        assert "lists no wheel" in index("--remove", name, expect=2).err
    assert BAD in links()


def test_with_nothing_to_change_the_site_is_listed_and_not_written(bad):
    index(*YANK, BAD)
    (SITE / "index.html").write_text("edited")
    before = snapshot()
    with static_site(SITE.absolute()) as url:
        for site in (SITE, url):
            _, first, second = (line.split() for line in run("index", "--out", site, expect=0).out.splitlines())
            assert (first[:3], first[-1], second[:5]) == (
                ["cu128", "triton", BAD],
                "slow",
                [*first[:2], GOOD, *first[3:5]],
            )
    assert [wheel["filename"] for wheel in index("--wheel-version", "9.1.1").json["wheels"]] == [bad]
    assert snapshot() == before
    assert "is not a site" in index(out="typo", expect=2).err
    index("--remove", GOOD, BAD)
    assert "no wheel left" in run("index", "--out", SITE, expect=0).out


def test_uv_excludes_what_is_newer_and_what_has_no_time(bad):
    first, second = (entry["uploaded"] for entry in entries())
    with static_site(SITE.absolute()) as url:
        assert install("uv", url, "triton", "--exclude-newer", "2000-01-01")[0] is None
        assert install("uv", url, "triton", "--exclude-newer", "2999-01-01")[0] == BAD
        assert install("uv", url, "triton", "--exclude-newer", halfway(first, second))[0] == GOOD

        # As a site from before upload times has it.
        listing = SITE / "tritonpack-index.json"
        listing.write_text(listing.read_text().replace(f'"{second}"', "null"))
        index("--site-url", url)
        assert install("uv", url, "triton", "--exclude-newer", "2999-01-01")[0] == GOOD
        assert "--exclude-newer-package triton=false" in landing_text()
        exempt = ["--exclude-newer", "2999-01-01", "--exclude-newer-package", "triton=false"]
        assert install("uv", url, "triton", *exempt)[0] == BAD


def halfway(earlier, later):
    start = datetime.fromisoformat(earlier)
    return (start + (datetime.fromisoformat(later) - start) / 2).isoformat()


def test_a_yank_outlasts_adding_the_wheel_again_until_it_is_undone(bad):
    before = snapshot()
    index("--yank", bad, "--reason", "slow")
    assert f"triton=={BAD}" not in landing_text()
    assert f"triton=={GOOD}" in landing_text()
    assert "stays so until --unyank" in index(Path("dist/12.8", bad)).err
    assert links()[BAD].yanked_reason == "slow"
    assert changed(index("--unyank", bad), "unyanked") == [bad]
    assert snapshot() == before


def test_a_reason_stays_text(bad):
    index("--yank", bad, "--reason", '"><script>alert(1)</script>\r\n&amp; \x1b[2J \udcff')
    assert links()[BAD].yanked_reason == r'"><script>alert(1)</script> &amp; \x1b[2J \udcff'
    assert "<script>alert" not in (SITE / "index.html").read_text()
    assert "<script>alert(1)</script> &amp;" in landing_text()


def test_a_removed_wheel_is_gone_and_its_name_keeps_its_bytes(bad):
    index("--yank", f"today/{bad}", "--reason", "slow")
    before = entries()
    removal = index("--remove", bad)
    assert changed(removal, "removed") == [bad]
    assert f"triton=={BAD}: pip and uv fail" in removal.err
    assert list(links()) == [GOOD]
    assert not list(SITE.rglob(f"{bad}*"))
    assert changed(index("--remove", bad), "removed") == []
    other = Wheel(version=BAD)
    other.files["triton/extra.py"] = b""
    assert "other bytes" in index(other.write(Path("other")), expect=2).err
    assert "--restore" in index("dist/12.8").err
    assert list(links()) == [GOOD]
    assert not list(SITE.rglob(f"{bad}*"))
    assert changed(index("dist/12.8", "--restore"), "added") == [bad]
    assert entries() == before
    replacement = Path("dist/12.8", bad).rename(bad.replace("-cp", "-1-cp", 1))
    assert "no good wheel" not in index(replacement, "--remove", bad).err


def test_only_what_the_listing_names_is_deleted(bad):
    data = Path("dist/12.8", bad).read_bytes()
    own = [SITE / folder / bad for folder in ("customers/acme", "cu121/triton", "packs/triton")]
    for file in own:
        file.parent.mkdir(parents=True)
        file.write_bytes(data)
    index("--remove", bad)
    assert sorted(SITE.rglob(bad)) == sorted(own)

    # At the wheel's old path, other bytes are the user's. The same bytes are what a killed run left.
    old_path = SITE / "cu128/triton" / bad
    for content, stays in ((b"mine", True), (data, False)):
        old_path.write_bytes(content)
        index("--site-url", "https://wheels.example")
        assert old_path.exists() == stays


def test_a_page_of_the_users_is_not_replaced():
    page = SITE / "cu128/index.html"
    page.parent.mkdir(parents=True)
    page.write_text("mine")
    assert "not one of this site's pages" in index(Wheel(version=GOOD).write(Path("dist")), expect=2).err
    assert snapshot() == {page: b"mine"}


@pytest.mark.parametrize("name", ["cu121/index.html", "cu121/triton/index.html", "cu121/triton/SHA256SUMS"])
@pytest.mark.parametrize("content", ["", "mine", '<a href="triton/">triton</a><br>\n'])
def test_a_page_of_the_users_is_not_replaced_on_a_site_that_schema_1_pruned(name, content):
    publish(GOOD)
    file = SITE / "tritonpack-index.json"
    pruned = {Wheel(version="9.0.0.dev1+cu121").filename: "0" * 64}
    file.write_text(json.dumps(json.loads(file.read_text()) | {"schema": 1, "retired": pruned}))
    page = SITE / name
    page.parent.mkdir(parents=True)
    page.write_text(content)
    before = snapshot()
    wheel = Wheel(version="9.1.0+cu121", cuda_version="12.1").write(Path("new"))
    assert "not one of this site's pages" in index(wheel, expect=2).err
    assert snapshot() == before


def test_removing_the_last_wheels_leaves_no_link(bad):
    shown = run("index", "--out", SITE, "--remove", *SITE.glob("cu128/triton/*.whl"), expect=0).out
    assert "no wheel left" in shown
    assert "No wheel is on offer" in landing_text()
    assert [path for path, content in snapshot().items() if b"<a " in content] == []


def test_a_wheel_deleted_by_hand_is_named_until_it_is_restored_or_removed(bad):
    (SITE / "cu128/triton" / bad).unlink()
    result = index("--site-url", "https://wheels.example")
    assert result.json["missing"] == [bad]
    assert "--remove" in result.err
    assert "is listed but absent" in run("verify", SITE, expect=1).out
    assert index(Path("dist/12.8", bad)).json["missing"] == []
    (SITE / "cu128/triton" / bad).unlink()
    assert index("--remove", bad).json["missing"] == []


def test_a_mistake_or_a_failure_changes_nothing(bad, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    before = snapshot()
    new = Wheel(version="9.1.2+cu128").write(Path("new"))
    mistakes = {
        f"Did you mean {bad}": [new, "--remove", bad.replace("x86_64", "x86-64")],
        "--out site` lists the site": ["--yank", "9.1", "9.2", "--reason", "slow"],
        "lists no wheel 12.8/": ["--remove", f"12.8/{BAD}"],
        "both added and yanked": [new, "--yank", "9.1.2", "--reason", "slow"],
        "Give a whole file name": ["--remove", bad, "nothing.whl"],
        "lists no wheel cu121/": ["--remove", f"cu121/{bad}"],
        "needs a reason": ["--yank", bad, "--reason", " "],
        "Add --yank": ["--remove", bad, "--reason", "slow"],
        "more than one of": ["--remove", bad, "--unyank", bad],
        "both added and removed": [new, "--remove", new.name],
        "write cu128/VERSION": ["--remove", BAD, "--cuda", "11.8"],
        "not a file or folder": ["triton==9.1.0"],
    }
    for message, arguments in mistakes.items():
        assert message in index(*arguments, expect=2).err
    assert "is not a site" in index("--remove", bad, out="typo", expect=2).err
    assert not Path("typo").exists()
    assert "is an address" in index(new, out="https://wheels.example/site", expect=2).err
    monkeypatch.setattr("tritonpack._release.index.site.landing", full_disk)
    assert "No space left" in index("--remove", bad, expect=2).err
    assert "No space left" in index("--yank", bad, "--reason", "slow", expect=2).err
    assert snapshot() == before


def test_two_cuda_versions_may_have_one_file_name():
    old = publish(NIGHTLY, line="12.1")
    new = publish(NIGHTLY, line="12.8")
    name = new.name
    assert (SITE / "cu121/triton" / name).read_bytes() == old.read_bytes() != new.read_bytes()
    shown = run("verify", SITE, expect=0).out
    assert f"ok cu121/{name}" in shown and f"ok cu128/{name}" in shown
    assert run("diff", new.parent, SITE, "--json", expect=1).json["wheels_added"] == [f"cu121/{name}"]
    assert f"cu121/{name}, cu128/{name}" in index("--remove", name, expect=2).err
    assert f"yanked  cu128/{name}" in run("index", "--out", SITE, "--yank", f"cu128/{name}", "--reason", "slow").out
    assert not links(line="cu121")[NIGHTLY].is_yanked
    index("--remove", f"cu121/{name}")
    assert list(SITE.rglob("*.whl")) == [SITE / "cu128/triton" / name]
    hosted = ["--base-url", "https://files.example"]
    assert "would both be at" in index(old, new, *hosted, out="hosted", expect=2).err


def test_verify_does_not_check_a_yanked_wheel_or_count_on_it():
    publish(GOOD)
    name = publish("9.1.0+cu121", line="12.1").name
    before = run("verify", SITE, "--cuda", "12.1,12.8", "--json", expect=0)
    assert before.checks["release.pages"]["message"] == "the pages match the listing"
    index("--yank", name, "--reason", "slow")
    result = run("verify", SITE, "--json", expect=0)
    assert result.wheel["version"] == GOOD
    assert name in result.checks["release.pages"]["message"]
    assert run("verify", SITE, "--cuda", "12.1,12.8", "--json", expect=1).with_status("fail") == {"release.complete"}
    assert "1 yanked wheel" in run("verify", SITE, "--cuda", "12.1", expect=2).err


def test_verify_finds_a_stale_page_and_a_yanked_wheel_that_is_not_served(bad):
    def complaint(site):
        return run("verify", site, "--json", expect=1).checks["release.pages"]["message"]

    page = SITE / "cu128/triton/index.html"
    unmarked = page.read_bytes()
    index("--yank", bad, "--reason", "slow")
    marked = page.read_bytes()
    with static_site(SITE.absolute()) as url:
        page.write_bytes(unmarked)
        assert "still offers" in complaint(url)
        index("--unyank", bad)
        page.write_bytes(marked)
        assert "the listing does not" in complaint(SITE)
        index("--yank", bad, "--reason", "slow")
        (page.parent / bad).write_bytes(b"x")
        assert "has another hash" in complaint(url)

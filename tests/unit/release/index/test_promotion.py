"""`index`, given other sites, and nightlies whose versions do not sort."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tritonpack._catalog.catalog import Catalog
from tritonpack._catalog.site_listing import Published, SiteListing
from tritonpack._release.index.landing import landing
from tritonpack._release.index.nightlies import too_old

from ....support.cli import run
from ....support.server import static_site
from ....support.sites import SITE, changed, entries, index, landing_text, links, publish, snapshot
from ....support.wheels import Wheel, standalone_wheel

# By their hashes, they sort in the opposite order.
MONDAY = "9.1.0+gitffff0001"
TUESDAY = "9.1.0+gitaaaa0002"
WEDNESDAY = "9.1.0+git11110003"


@pytest.fixture
def nightlies():
    """The files of a site's three nightlies, by version."""
    return {version: publish(version) for version in (MONDAY, TUESDAY, WEDNESDAY)}


def offered(site=SITE):
    return re.findall(r"uv pip install .*?'triton==(.*?)'", landing_text(site))


def test_nightlies_are_offered_and_pruned_by_upload_time(nightlies):
    assert offered() == [WEDNESDAY]
    another_python = Wheel(version=MONDAY, tag="cp312-cp312-manylinux_2_34_x86_64").write(Path("late"))
    index(another_python, nightlies[TUESDAY])
    assert offered() == [WEDNESDAY]
    assert changed(index("--keep", "2"), "removed") == [nightlies[MONDAY].name]
    index("--remove", another_python.name)
    assert "--keep prunes it at once" in index(nightlies[MONDAY], "--keep", "2", "--restore").err
    assert list(links()) == [TUESDAY, WEDNESDAY]


@pytest.mark.parametrize(
    ("older", "newer", "is_pruned"),
    [
        ("cp311-cp311-manylinux_2_34_x86_64", "cp312-cp312-manylinux_2_34_x86_64", False),
        ("cp311-cp311-manylinux_2_34_aarch64", "cp311-cp311-manylinux_2_34_x86_64", False),
        ("cp313-cp313t-manylinux_2_34_x86_64", "cp312-abi3-manylinux_2_34_x86_64", False),
        ("cp312-abi3-manylinux_2_34_x86_64", "cp312-cp312-manylinux_2_34_x86_64", False),
        ("cp313-cp313-manylinux_2_34_x86_64", "cp312-abi3-manylinux_2_34_x86_64", True),
    ],
)
def test_the_last_wheel_of_a_python_or_a_platform_is_never_pruned(older, newer, is_pruned):
    def night(day, tag):
        version = f"9.1.0.dev202612{day}"
        name = f"triton-{version}-{tag}.whl"
        return Published(filename=name, project="triton", version=version, cuda="12.8", sha256="0" * 64, gpus=())

    wheels = [night(10, older), night(11, older), night(12, newer)]
    assert list(too_old(wheels, keep=1)) == wheels[: 1 + is_pruned]


def test_a_yanked_nightly_does_not_push_out_the_last_good_one(nightlies):
    index("--yank", nightlies[WEDNESDAY].name, "--reason", "slow", "--keep", "1")
    assert list(links()) == [TUESDAY, WEDNESDAY]
    assert offered() == [TUESDAY]


def test_keep_does_not_guess_and_says_when_it_cannot_prune():
    assert "nothing to prune" in index(Wheel(version="9.1.0+gitea").write(Path("release")), "--keep", "1").err
    together = [Wheel(version=version).write(Path("together")) for version in (MONDAY, TUESDAY)]
    result = index(*together, "--keep", "1")
    assert changed(result, "removed") == []
    assert "which is the newest" in result.err
    publish(WEDNESDAY, "--keep", "1")
    assert set(links()) == {"9.1.0+gitea", WEDNESDAY}


@pytest.mark.parametrize("remote", [False, True])
def test_a_nightly_is_promoted_with_its_bytes_and_a_time_of_its_own(remote, nightlies):
    before = snapshot()
    start = datetime.now(UTC)
    requests = []
    with static_site(SITE.absolute(), requests) as url:
        result = index(url if remote else SITE, "--wheel-version", TUESDAY, out="stable")
    wheel = nightlies[TUESDAY]
    assert changed(result, "added") == [wheel.name]
    assert Path("stable/cu128/triton", wheel.name).read_bytes() == wheel.read_bytes()
    assert start <= datetime.fromisoformat(entries("stable")[0]["uploaded"]) <= datetime.now(UTC)
    assert sum(path.endswith(".whl") for path in requests) == remote
    assert snapshot() == before


def test_a_whole_site_is_promoted_in_its_order(nightlies):
    index(SITE, out="stable")
    assert list(links("stable")) == [MONDAY, TUESDAY, WEDNESDAY]


def test_flags_choose_among_a_sites_wheels():
    for line, label in (("12.1", "cu121"), ("12.8", "cu128")):
        publish(f"9.1.0.dev1+{label}", line=line)
    publish("9.1.0.dev2+cu128")
    assert index(SITE, "--wheel-version", "9.1.0.dev1", out="a").json["indexes"] == ["cu121", "cu128"]
    newest = index(SITE, "--wheel-version", "newest", out="b")
    assert newest.json["indexes"] == ["cu128"]
    assert "no triton is taken from cu121" in newest.err
    assert index(SITE, "--cuda", "12.1", out="c").json["indexes"] == ["cu121"]
    mistakes = {
        "9.1.0.dev2, 9.1.0.dev1": [SITE, "--wheel-version", "9.1.0"],
        "or say newest": [SITE, "--wheel-version", "latest"],
        "--python": [SITE, "--python", "3.9"],
        "another site's wheels": ["dist/12.8", "--cuda", "12.8"],
        "takes no site": [SITE, "--sidecars", "--base-url", "https://files.example"],
    }
    for message, arguments in mistakes.items():
        assert message in index(*arguments, out="d", expect=2).err
    assert "only with --out" in index(SITE, expect=2).err
    assert not Path("d").exists()


def test_a_yanked_wheel_is_never_promoted_in_silence(nightlies):
    name = nightlies[WEDNESDAY].name
    index("--yank", name, "--reason", "hangs on sm_90")
    result = index(SITE, "--wheel-version", "newest", out="stable")
    assert list(links("stable")) == [TUESDAY]
    assert "hangs on sm_90" in result.err
    for source in ([SITE, "--wheel-version", WEDNESDAY], [SITE / "cu128/triton" / name], [SITE / "cu128/triton"]):
        assert "hangs on sm_90" in index(*source, out="stable", expect=2).err
    with static_site(SITE.absolute()) as url:
        assert "is yanked" in index(f"{url}/cu128/triton/{name}", out="stable", expect=2).err
        index(f"{url}/cu128/triton/{nightlies[MONDAY].name}", out="stable")
    assert set(links("stable")) == {MONDAY, TUESDAY}


def test_other_bytes_than_the_site_published_are_not_promoted():
    wheel = publish(MONDAY)
    other = Wheel(version=MONDAY)
    other.files["triton/extra.py"] = b""
    swapped = other.write(SITE / "cu128/triton")
    assert "is not the file" in index(SITE, out="stable", expect=2).err
    with static_site(SITE.absolute()) as url:
        assert "SHA-256" in index(url, out="stable", expect=3).err
    assert "Two different wheels" in index(wheel, swapped, out="stable", expect=2).err
    assert snapshot("stable") == {}


def test_a_listing_of_a_later_release_or_with_a_bad_value_is_refused():
    publish(MONDAY)
    file = SITE / "tritonpack-index.json"
    good = json.loads(file.read_text())
    (wheel,) = good["wheels"]
    changes = {
        "Upgrade tritonpack": {"schema": 3},
        "no time zone": {"wheels": [wheel | {"uploaded": "2026-12-01T00:00:00"}]},
        "yesterday": {"wheels": [wheel | {"uploaded": "yesterday"}]},
        "banana": {"wheels": [wheel | {"version": "banana"}]},
        "removed": {"removed": {"../triton/a.whl": wheel["sha256"]}},
    }
    for message, change in changes.items():
        file.write_text(json.dumps(good | change))
        assert message in index("--keep", "1", expect=2).err


def test_the_landing_page_describes_each_wheel():
    run("build", "--cuda", "11.8", "--minimal", "--check", "static", "--out", "built", expect=0)
    standalone = standalone_wheel().write(Path("built"))
    index("built")
    size = f"{standalone.stat().st_size / 1000:.1f} kB"
    assert re.search(rf"3\.11 linux x86_64 standalone {size} \d{{4}}-\d\d-\d\d \d\d:\d\d UTC", landing_text())
    assert "3.11 linux x86_64 minimal" in landing_text()


@pytest.mark.parametrize("arches", [["x86_64"], ["aarch64"], ["aarch64", "x86_64"]], ids="+".join)
def test_only_a_wheel_for_arm_is_offered_to_a_gpu_beside_an_arm_cpu(arches, monkeypatch):
    monkeypatch.delenv("TRITONPACK_RECIPES")
    gpus = ("sm_80", "sm_87", "sm_110", "sm_121")
    facts = {"project": "triton", "version": "9.1.0", "cuda": "13.0", "sha256": "0" * 64, "oldest_driver": "580"}
    names = [f"triton-9.1.0-cp311-cp311-manylinux2014_{arch}.whl" for arch in arches]
    wheels = tuple(Published(filename=name, gpus=gpus, **facts) for name in names)
    page = landing(SiteListing(schema=2, wheels=wheels), Catalog()).decode()
    expected = ["sm_80"]
    if "aarch64" in arches:
        expected = list(gpus)
    assert re.findall(r"<tr><td>[^<]*(sm_\d+)[^<]*</td>\s*<td><a ", page) == expected
    assert f"supports {', '.join(expected)}." in page

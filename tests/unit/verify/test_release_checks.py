"""A folder as a release."""

import json
from pathlib import Path

import pytest

from ...support.cli import run
from ...support.wheels import Wheel, read_all, repack

DIST = Path("dist")


@pytest.fixture
def wheels():
    return [
        Path(wheel["path"]) for wheel in run("build", "--all", "--check", "static", "--json", expect=0).json["wheels"]
    ]


def failed(*flags):
    return run("verify", DIST, *flags, "--json").with_status("fail")


def compiled_from(commit, wheel, folder):
    name, data = next(item for item in read_all(wheel).items() if item[0].endswith("tritonpack.json"))
    record = json.loads(data)
    record["core"] |= {"origin": "source", "compilation": {"commit": commit, "image": "", "tools": {}}}
    return repack(wheel, folder, {name: json.dumps(record).encode()})


def test_a_whole_set_passes(wheels):
    result = run("verify", DIST, "--recipe", "recipes/triton-9.1.0.toml", "--torch", "9.0", "--json", expect=0)
    assert len(result.json["wheels"]) == len(wheels) == 3
    assert {check["status"] for check in result.json["checks"]} == {"pass"}


def test_a_missing_cuda_version_is_named(wheels):
    wheels[0].unlink()
    (DIST / "SHA256SUMS").unlink()
    result = run("verify", DIST, "--triton", "9.1.0", "--json", expect=1)
    assert result.with_status("fail") == {"release.complete"}
    assert "cu118" in result.checks["release.complete"]["message"]
    assert failed("--triton", "9.1.0", "--cuda", "12.1,12.8") == set()


@pytest.mark.parametrize("flags", [("--python", "3.8"), ("--arch", "arm64"), ("--cuda", "13.0")])
def test_asking_for_what_the_recipe_cannot_make_fails(wheels, flags):
    assert failed("--triton", "9.1.0", *flags) == {"release.complete"}


def test_a_single_wheel_of_another_triton_fails():
    result = run("verify", Wheel(version="9.1.7").write(DIST), "--triton", "9.1.0", "--json", expect=1)
    assert "not built from the recipe" in result.checks["release.complete"]["message"]


def test_mixed_versions():
    Wheel().write(DIST)
    Wheel(version="9.1.1").write(DIST)
    assert failed() == {"release.version"}


def test_mixed_commits(wheels):
    (DIST / "SHA256SUMS").unlink()
    for number, wheel in enumerate(wheels):
        compiled_from(str(number) * 40, wheel, DIST)
    assert failed() == {"release.commit"}


def test_torchs_pin(wheels):
    result = run("verify", DIST, "--torch", "2.8.0", "--json", expect=1)
    assert result.with_status("fail") == {"release.torch"}
    assert "triton==3.4.0" in result.checks["release.torch"]["message"]


def test_stale_checksums(wheels):
    repack(wheels[0], DIST, {})
    assert failed() == {"release.checksums"}
    (DIST / "SHA256SUMS").write_text("not a list of hashes")
    assert run("verify", DIST, "--json").with_status("warn") == {"release.checksums"}


def test_a_sets_filters_are_not_ignored_for_a_single_wheel(wheels):
    assert "Name the folder" in run("verify", wheels[2], "--triton", "9.1.0", "--cuda", "11.8", expect=2).err


def test_a_shared_base_wheel_does_not_hide_damage_in_one_wheel(wheels):
    (DIST / "SHA256SUMS").unlink()
    data = bytearray(wheels[2].read_bytes())
    data[data.index(b"triton/data.bin") + 500_000] ^= 1
    wheels[2].write_bytes(data)
    assert [wheel["ok"] for wheel in run("verify", DIST, "--json", expect=1).json["wheels"]] == [True, True, False]


def test_an_empty_folder_does_not_pass():
    DIST.mkdir()
    assert "no .whl file" in run("verify", DIST, expect=2).err


def test_a_wheel_of_another_commit_than_the_recipes_fails(wheels):
    recipe = Path("recipes/triton-9.1.0.toml")
    recipe.write_text(recipe.read_text().replace("layout", f'commit = "{"1" * 40}"\nlayout'))
    for digit, failures in (("1", set()), ("2", {"release.complete"})):
        wheel = compiled_from(digit * 40, wheels[0], Path(digit))
        assert run("verify", wheel, "--triton", "9.1.0", "--json").with_status("fail") == failures


def test_mixed_names():
    Wheel().write(DIST)
    Wheel("pytorch-triton").write(DIST)
    assert failed() == {"release.version"}


def test_torchs_pin_is_on_the_name_too():
    Wheel("pytorch-triton").write(DIST)
    assert failed("--torch", "9.0.0") == {"release.torch"}


def test_wheels_under_another_name_than_the_recipes_are_pointed_out():
    run("build", "--cuda", "11.8", "--name", "fork", "--check", "static", expect=0)
    check = run("verify", DIST, "--triton", "9.1.0", "--cuda", "11.8", "--json", expect=0).checks["release.complete"]
    assert check["status"] == "warn" and "as fork, not triton" in check["message"]


def test_a_second_value_that_is_taken_for_a_wheel_is_explained(wheels):
    assert "--cuda 11.8,12.8" in run("verify", "--cuda", "11.8", DIST, "12.8", expect=2).err


def test_each_machine_of_a_fleet_needs_some_wheel(wheels):
    fleet = ("--machine", "A100:470,H100:580")
    assert run("verify", DIST, *fleet, "--json", expect=0).checks["release.fleet"]["status"] == "pass"
    result = run("verify", *wheels[1:], *fleet, "--json", expect=1)
    assert result.with_status("fail") == {"release.fleet"}
    assert result.checks["release.fleet"]["message"].startswith("A100:470 has no wheel")
    assert "H100" not in result.checks["release.fleet"]["message"]


def test_a_fleet_needs_its_torch_to_run_too(wheels):
    check = run("verify", DIST, "--machine", "sm_61:470", "--torch", "9.0", "--json", expect=1).checks["release.fleet"]
    assert "torch.compile refuses" in check["message"]


@pytest.mark.parametrize(
    ("flags", "said"), [(["--slim"], "mixes plain and slim"), (["--build-number", "1"], "2 wheels are")]
)
def test_a_wheel_that_was_built_again_in_another_way_is_pointed_out(wheels, flags, said):
    built = run("build", "--cuda", "11.8", "--check", "static", *flags, expect=0)
    assert ("replaces a different wheel" in built.err) == ("--slim" in flags)
    check = run("verify", DIST, "--json", expect=0).checks["release.variants"]
    assert check["status"] == "warn" and said in check["message"]


def test_a_wheel_that_is_replaced_is_kept(wheels):
    [path] = Path(DIST).glob("*+cu118-*.whl")
    before = path.read_bytes()
    said = run("build", "--cuda", "11.8", "--check", "static", "--slim", expect=0).err
    kept = Path(said.partition("which is kept as ")[2].splitlines()[0])
    assert kept.read_bytes() == before != path.read_bytes()
    assert "replaced" in run("cache", "list", expect=0).out

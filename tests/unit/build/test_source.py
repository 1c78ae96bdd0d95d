"""Everything about a source build that happens before a container starts."""

import hashlib
import json
import os
from pathlib import Path

import pytest

from tritonpack._build.source.compile import job_count

from ...support import repositories, world
from ...support.cli import run
from ...support.wheels import ARCH, PYTHON, Wheel

REPOSITORY, RECIPE = Path("repository"), Path("recipes/triton-9.1.0.toml")
MANIFEST = Path("manifests/triton-9.1.0.json")
BUILD = ("build", "--triton", "9.1.0", "--cuda", "12.8", "--from", "source")
SOURCE = """
[source]
image = "localhost/absent@sha256:0"
pythons = ["{python}"]
arches = ["{arch}"]
requires = ["setuptools>=62.3", "wheel==0.45.1"]
cuda = "12.1"
cuda_folder = "backend"
pins.llvm = {{ value = "aaaa", file = "llvm-hash.txt", pattern = '^(\\w+)' }}
inputs = [{{ name = "llvm", url = "{base}/files/llvm-{{llvm}}.zip" }}]
"""


@pytest.fixture(autouse=True)
def project(index):
    for name, version in (("setuptools", "62.2.0"), ("setuptools", "80.9.0"), ("wheel", "0.45.1")):
        wheel = Wheel(name, version, "py3-none-any", {}).write(Path("wheels"))
        index.files[wheel.name] = wheel.read_bytes()
    index.files["llvm-aaaa.zip"] = index.files["llvm-bbbb.zip"] = wheel.read_bytes()
    repositories.commit(REPOSITORY, {"setup.py": b"", "llvm-hash.txt": b"aaaa"})
    repositories.git(REPOSITORY, "tag", "--annotate", "--message=release", "v9.1.0")
    recipe = world.RECIPE.replace("layout", 'repository = "../repository"\ntag = "v9.1.0"\nlayout')
    RECIPE.write_text(recipe + SOURCE.format(python=PYTHON, arch=ARCH, base=index.base))
    run("lock", "--triton", "9.1.0", expect=0)


@pytest.fixture
def engine(tmp_path, monkeypatch):
    """One that answers, and has no image."""
    Path("programs").mkdir()
    Path("programs/docker").write_text('#!/bin/sh\n[ "$1" = info ]')
    Path("programs/docker").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'programs'}{os.pathsep}{os.environ['PATH']}")


def edit(old, new):
    RECIPE.write_text(RECIPE.read_text().replace(old, new))


def lock_source(*flags, expect=0):
    return run("lock", "--triton", "9.1.0", "--source", *flags, expect=expect)


def test_a_missing_engine_is_exit_5_before_any_download(index, monkeypatch):
    monkeypatch.setenv("PATH", "")
    index.downloads.clear()
    assert "podman is not on PATH" in run(*BUILD, "--ref", "main", expect=5).err
    assert not index.downloads and not Path("cache/v1/git").exists()


def test_dry_run_shows_the_plan_with_no_engine_and_no_network(monkeypatch, index):
    monkeypatch.delenv("TRITONPACK_RECIPES")
    monkeypatch.setenv("PATH", "")
    flags = ("--triton", "2.0.0+c8bfe3f548", "--cuda", "11.8", "--python", "3.10", "--arch", "x86_64", "--dry-run")
    plan = run("build", *flags, expect=0).out
    for text in (
        "c8bfe3f548b164f745ada620a560f87f41ab8465",
        "manylinux2014_x86_64@sha256:",
        "setuptools-80.9.0",
        "UNLOCKED",
    ):
        assert text in plan


def test_unlocked_inputs_are_refused_until_lock_completes_them(engine, index):
    assert "llvm-aaaa.zip" in MANIFEST.read_text().partition('"unlocked"')[2]
    assert "triton-9.1.0.toml --source" in run(*BUILD, expect=2).err
    lock_source()
    manifest = MANIFEST.read_text()
    assert "unlocked" not in manifest and repositories.git(REPOSITORY, "rev-parse", "HEAD") in manifest
    assert "setuptools-80.9.0" in manifest and hashlib.sha256(index.files["llvm-aaaa.zip"]).hexdigest() in manifest
    run("lock", "--triton", "9.1.0", "--check", expect=0)
    assert "does not have the image" in run(*BUILD, expect=3).err


def test_a_newer_commit_brings_its_own_llvm(engine):
    lock_source()
    commit = repositories.commit(REPOSITORY, {"llvm-hash.txt": b"bbbb"})
    assert run("resolve", "--triton", "9.1.0", "--ref", "main", expect=0).out.strip() == commit
    error = run(*BUILD, "--ref", "main", expect=2).err
    assert "llvm-bbbb.zip" in error and f"--source --commit {commit}" in error
    lock_source("--commit", commit)
    assert "does not have the image" in run(*BUILD, expect=3).err
    assert "does not have the image" in run(*BUILD, "--commit", commit, expect=3).err


def test_a_url_must_match_the_hash_in_the_recipe():
    edit('.zip" }', f'.zip", sha256 = "{"0" * 64}" }}')
    assert "but the recipe says" in lock_source(expect=3).err


@pytest.mark.parametrize(
    "pin", ["setuptools", "setuptools>=40.8", "setuptools==49.2.1", "setuptools<70", "setuptools==62.*"]
)
def test_a_recipe_that_allows_an_old_setuptools_is_refused(pin):
    edit("setuptools>=62.3", pin)
    assert "allows a setuptools below 62.3" in run(*BUILD, expect=2).err
    assert "allows a setuptools below 62.3" in run(*BUILD, "--dry-run", expect=2).err


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        (("--commit", "abc1234"), 2, "not a full commit"),
        (("--commit", "1" * 40), 3, "has no commit"),
        (("--ref", "mian"), 2, "no branch or tag 'mian'"),
        (("--ref", "main", "--offline"), 2, "--offline forbids"),
        (("--ref", "main", "--repository", "absent"), 3, "Cannot fetch from"),
        (("--checkout", "absent"), 2, "not a folder"),
    ],
)
def test_bad_revisions(flags, code, said, engine):
    lock_source()
    assert said in run(*BUILD, *flags, expect=code).err


def test_a_fetched_commit_is_available_offline(engine):
    lock_source()
    assert "Commit" in run(*BUILD, "--offline", expect=3).err
    run(*BUILD, expect=3)
    REPOSITORY.rename("gone")
    assert "does not have the image" in run(*BUILD, "--offline", expect=3).err


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ('patches = ["bad.patch"]', "bad.patch does not apply"),
        ('edits = [{ file = "setup.py", old = "absent", new = "" }]', "does not contain 'absent'"),
        ('subfolder = "python"', "no setup.py or pyproject.toml in 'python'"),
    ],
)
def test_a_tree_that_does_not_suit_the_recipe(setting, said, engine):
    Path("recipes/bad.patch").write_text("--- a/setup.py\n+++ b/setup.py\n@@ -1 +1 @@\n-absent\n+new\n")
    edit("[source]", f"[source]\n{setting}")
    lock_source()
    assert said in run(*BUILD, expect=4).err


@pytest.mark.parametrize(("gib", "cpus", "jobs"), [(31.2, 16, 4), (512, 8, 8), (3, 4, 1)])
def test_jobs_are_sized_by_memory(gib, cpus, jobs, monkeypatch):
    monkeypatch.setattr("tritonpack._system.machine.memory_bytes", lambda: gib * 2**30)
    monkeypatch.setattr("tritonpack._system.parallel.cpu_count", lambda: cpus)
    assert job_count(8) == jobs


def test_a_docker_that_is_podman_is_taken_for_podman(engine):
    from tritonpack._system.container import find_engine

    for name in ("docker", "podman"):
        Path("programs", name).write_text('#!/bin/sh\n[ "$1" = info ] || echo podman version 5.2.2')
        Path("programs", name).chmod(0o755)
    assert find_engine(None) == find_engine("docker") == "podman"
    Path("programs/docker").write_text("#!/bin/sh\necho Docker version 28.2.2")
    assert find_engine(None) == "docker"


def test_every_python_that_upstream_supports_and_cibuildwheel_has_is_built_with_upstreams_tags():
    import tomllib
    from importlib.resources import files

    from tritonpack._catalog.catalog import BUILT_IN, Catalog
    from tritonpack._catalog.pinned import base_target
    from tritonpack._triton.platform import Platform
    from tritonpack._triton.versions import Python

    listed = tomllib.loads((files("cibuildwheel") / "resources/build-platforms.toml").read_text())
    names = (row["identifier"].partition("-")[0] for row in listed["linux"]["python_configurations"])
    pythons, platform = {Python.parse(name) for name in names if name.startswith("cp")}, Platform.linux("x86_64")
    for entry in (entry for entry in Catalog().entries if entry.path.parent == BUILT_IN):
        for python in pythons:
            published = base_target(entry, "release", python, platform)
            assert published in (None, base_target(entry, "source", python, platform)), (entry.title, python)


@pytest.mark.parametrize(("checksum", "with_amd"), [("0" * 64, True), ("to be filled in", False), (None, False)])
def test_amds_library_is_named_by_its_own_keys_and_left_out_until_it_has_a_checksum(checksum, with_amd):
    from tritonpack._build.source.pins import read_checksum, read_pins
    from tritonpack._catalog.catalog import Catalog
    from tritonpack._catalog.source_inputs import inputs

    bootstrap = {"build_number": 1, "sha256sum": {"almalinux-x64": "1" * 64}}
    info = {"llvm_hash": "a" * 40, "build_number": 2, "sha256sum": {"almalinux-x64": checksum}}
    files = {
        "cmake/llvm-info.json": json.dumps(info | {"sha256sum": {"almalinux-x64": "2" * 64}}),
        "cmake/amd-llvm-info.json": json.dumps({"bootstrap_llvm": bootstrap} | info),
    }
    entry = Catalog().find("3.9.0")
    wanted = inputs(entry.recipe.source, read_pins(entry, files.get), "x86_64")
    expected = {"llvm-aaaaaaaa-almalinux-x64-2.tar.gz": "2" * 64}
    if with_amd:
        expected["amd-codegen-aaaaaaaa-almalinux-x64-2.tar.gz"] = checksum
    assert {Path(item.url).name: read_checksum(item, files.get) for item in wanted if item.checksum} == expected


def commit_llvm_hash(data):
    """Have the recipe check LLVM against the source, and move its tag to a commit that gives the hash of `data`."""
    edit('.zip" }]', '.zip", checksum = { file = "info.json", key = "sha256sum.x64" } }]')
    info = json.dumps({"sha256sum": {"x64": hashlib.sha256(data).hexdigest()}})
    commit = repositories.commit(REPOSITORY, {"info.json": info.encode()})
    repositories.git(REPOSITORY, "tag", "--force", "v9.1.0")
    return commit


@pytest.mark.parametrize("flags", [(), ("--ref", "main"), ("--checkout", REPOSITORY)])
def test_lock_refuses_an_llvm_that_has_not_the_hash_in_the_source(flags, index):
    commit_llvm_hash(b"the real LLVM")
    before = MANIFEST.read_text()
    assert f"the source says {hashlib.sha256(b'the real LLVM').hexdigest()}" in lock_source(*flags, expect=3).err
    assert MANIFEST.read_text() == before
    index.files["llvm-aaaa.zip"] = b"the real LLVM"
    lock_source(*flags)
    index.downloads.clear()
    lock_source(*flags, "--check")
    assert not index.downloads


def test_a_wrong_llvm_that_is_locked_already_is_refused_by_build_and_replaced_by_lock(engine, index):
    real = index.files["llvm-aaaa.zip"]
    index.files["llvm-aaaa.zip"] = b"another file"
    lock_source()
    commit = commit_llvm_hash(real)
    error = run(*BUILD, "--commit", commit, expect=3).err
    assert "llvm-aaaa.zip is locked with SHA-256" in error and f"--source --commit {commit}" in error
    assert "the source says" in lock_source("--commit", commit, expect=3).err
    index.files["llvm-aaaa.zip"] = real
    lock_source("--commit", commit)
    assert "does not have the image" in run(*BUILD, "--commit", commit, expect=3).err


def test_the_hash_is_read_from_an_archive_too_and_after_the_recipes_edits(index):
    commit_llvm_hash(b"upstream's LLVM")
    repositories.git(REPOSITORY, "archive", "--prefix=triton/", "--output=../recipes/source.tar.gz", "HEAD")
    edit("[source]", '[source]\narchive = { path = "source.tar.gz" }')
    assert "the source says" in lock_source(expect=3).err
    old, new = (hashlib.sha256(data).hexdigest() for data in (b"upstream's LLVM", index.files["llvm-aaaa.zip"]))
    edit("[source]", f'[source]\nedits = [{{ file = "info.json", old = "{old}", new = "{new}" }}]')
    assert "no SHA-256" not in lock_source().err


@pytest.mark.parametrize("info", [b"", b"[]", b'{"sha256sum": "x64"}', b'{"sha256sum": {"x64": "soon"}}'])
def test_a_source_that_gives_no_hash_is_locked_with_a_warning(info):
    commit_llvm_hash(b"")
    repositories.commit(REPOSITORY, {"info.json": info})
    assert "no SHA-256 at sha256sum.x64 in info.json" in lock_source("--ref", "main").err


def test_a_stable_abi_wheel_is_planned_once_for_all_its_pythons():
    edit(f'["{PYTHON}"]', '["3.11", "3.12+", "3.14t"]')
    jobs = run("matrix", "--triton", "9.1.0", "--from", "source", "--json", expect=0).json["include"]
    assert [job["python"] for job in jobs] == ["3.11", "3.12", "3.14t"]
    plans = run(*BUILD, "--python", "3.11,3.13,3.12,3.15,3.14t", "--dry-run", "--json", expect=0).json["plans"]
    assert [plan["python"] for plan in plans] == ["3.11", "3.13", "3.14t"]
    assert ["TRITON_STABLE_ABI" in plan["source"]["env"] for plan in plans] == [False, True, False]
    assert "3.11, 3.12+, 3.14t" in run(*BUILD, "--python", "3.15t", expect=2).err
    edit("3.14t", "3.14t+")
    assert "has no stable ABI, so write '3.14t'" in run(*BUILD, expect=2).err


def test_a_dry_run_refuses_an_empty_checkout():
    Path("empty").mkdir()
    assert "is empty" in run(*BUILD, "--checkout", "empty", "--dry-run", expect=2).err

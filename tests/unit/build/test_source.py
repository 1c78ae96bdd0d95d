"""Everything about a source build that happens before a container starts."""

import hashlib
import os
from pathlib import Path

import pytest

from tritonpack._build.source.compile import job_count

from ...support import repositories, world
from ...support.cli import run
from ...support.wheels import ARCH, PYTHON, Wheel

REPOSITORY, RECIPE = Path("repository"), Path("recipes/triton-9.1.0.toml")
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
    assert "llvm-aaaa.zip" in Path("manifests/triton-9.1.0.json").read_text().partition('"unlocked"')[2]
    assert "triton-9.1.0.toml --source" in run(*BUILD, expect=2).err
    lock_source()
    manifest = Path("manifests/triton-9.1.0.json").read_text()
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


def test_every_python_that_upstream_supports_and_cibuildwheel_has_can_be_built():
    import tomllib
    from importlib.resources import files

    from tritonpack._catalog.catalog import BUILT_IN, Catalog
    from tritonpack._catalog.pinned import has_base_wheel
    from tritonpack._triton.platform import Platform
    from tritonpack._triton.versions import Python

    listed = tomllib.loads((files("cibuildwheel") / "resources/build-platforms.toml").read_text())
    names = (row["identifier"].partition("-")[0] for row in listed["linux"]["python_configurations"])
    pythons, platform = {Python.parse(name) for name in names if name.startswith("cp")}, Platform.linux("x86_64")
    for entry in (entry for entry in Catalog().entries if entry.path.parent == BUILT_IN):
        supported = [python for python in pythons if has_base_wheel(entry, "release", python, platform)]
        assert all(has_base_wheel(entry, "source", python, platform) for python in supported), entry.title


@pytest.mark.parametrize(("checksums", "with_amd"), [(f'{{"almalinux-x64": "{"0" * 64}"}}', True), ("{}", False)])
def test_a_commit_with_no_prebuilt_library_for_amd_is_built_without_it(checksums, with_amd):
    from tritonpack._build.source.revision import _read_pins
    from tritonpack._catalog.catalog import Catalog
    from tritonpack._catalog.source_inputs import inputs

    entry, hashed = (
        Catalog().find("3.9.0"),
        f'{{"llvm_hash": "{"a" * 40}", "build_number": 2, "sha256sum": {checksums}}}',
    )
    wanted = inputs(entry.recipe.source, _read_pins(entry, lambda name: hashed), "x86_64")
    assert any(item.name == "amd-codegen" for item in wanted) == with_amd and "{" not in str([i.url for i in wanted])


def test_a_dry_run_refuses_an_empty_checkout():
    Path("empty").mkdir()
    assert "is empty" in run(*BUILD, "--checkout", "empty", "--dry-run", expect=2).err

"""Recipes, manifests, `lock`, `matrix`, and refusals."""

import json
from pathlib import Path

import pytest

from tritonpack._catalog.catalog import Catalog
from tritonpack._triton.payload import NEW_ROOT, OLD_ROOT

from ...support import world
from ...support.cli import run
from ...support.wheels import ARCH, PYTHON

MANIFEST, RECIPE = Path("manifests/triton-9.1.0.json"), Path("recipes/triton-9.1.0.toml")


@pytest.fixture
def built_in(monkeypatch):
    monkeypatch.delenv("TRITONPACK_RECIPES")


def test_lock_is_deterministic_whatever_the_index(index):
    before = {path: path.read_bytes() for path in Path("manifests").iterdir()}
    for path in before:
        path.unlink()
    index.html_only = True
    index.files = dict(reversed(index.files.items()))
    run("lock", "--triton", "9.1.0", expect=0)
    assert {path: path.read_bytes() for path in Path("manifests").glob("*.json")} == before
    assert b"127.0.0.1" not in b"".join(before.values())


def test_lock_check_reports_drift_and_writes_nothing(index):
    run("lock", "--triton", "9.1.0", "--check", expect=0)
    before = MANIFEST.read_bytes()
    index.files[world.published_triton().filename] += b"changed"
    result = run("lock", "--triton", "9.1.0", "--check", expect=1)
    assert "drifted" in result.out and '+ "sha256"' in result.out
    assert MANIFEST.read_bytes() == before


def test_a_failed_lock_changes_nothing(index):
    Path("manifests/cuda-11.8.json").write_text("{}")
    del index.files[world.published_triton().filename]
    run("lock", "--triton", "9.1.0", expect=3)
    assert Path("manifests/cuda-11.8.json").read_text() == "{}"


def test_lock_refuses_a_ptxas_of_another_cuda_version():
    toolkit = Path("recipes/cuda.toml")
    toolkit.write_text(toolkit.read_text().replace("11.8.89", "12.1.105"))
    assert "older than cuda.toml" in run("build", "--cuda", "11.8", expect=2).err
    assert "is 12.1.105, not CUDA 11.8's" in run("lock", "--cuda", "11.8", expect=2).err


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("layout", "layuot", "layuot: unknown key.\nhint: Did you mean 'layout'?"),
        (
            "gpus = [80, 89], header",
            "gpus = [80, 89], heder",
            "cuda.\"11.8\".heder: unknown key.\nhint: Did you mean 'header'?",
        ),
        ('version = "9.1.0"\n', "version = 9.1\n", "version: expected text, found 9.1.\nhint: Put it in quotes"),
        ('layout = "triton/backends/nvidia"', "", "layout: this key is required"),
        ("backends/nvidia", "backend/nvidia", "Did you mean 'triton/backends/nvidia'?"),
        ("schema = 1", 'schema = 1\ncommit = "abc123"', "commit: write all 40"),
        ("schema = 1", 'schema = "1"', "Leave out the quotes"),
        ("schema = 1", "schema = 2", "Upgrade tritonpack"),
        ("schema = 1", "schema = = 1", "not valid TOML"),
        ('"12.1" = {', '"twelve" = {', 'cuda."twelve": write CUDA versions like "11.8"'),
        ('project = "triton", version = "9.1.0"', 'url = "https://me:pw@example.org/t.whl"', "use ~/.netrc"),
        ('project = "triton", version = "9.1.0"', 'url = "https://example.org/t.whl?token=x"', "no password or query"),
        ("schema = 1", "#" * 2_000_001, "larger than 2.0 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_recipe_gets_its_file_its_key_and_a_suggestion(old, new, said):
    Path("mine.toml").write_text(world.RECIPE.replace(old, new, 1))
    error = run("build", "--recipe", "mine.toml", "--cuda", "11.8", expect=2).err
    assert "mine.toml" in error and said in error


def test_an_inline_table_may_span_lines():
    clean = run("build", "--cuda", "11.8", "--dry-run", expect=0).out
    RECIPE.write_text(world.RECIPE.replace('{ "9.0.0" = "==9.1.0" }', '{\n  "9.0.0" = "==9.1.0",\n}'))
    assert run("build", "--cuda", "11.8", "--dry-run", expect=0).out == clean


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_files_as_windows_saves_them(encoding):
    clean = run("build", "--cuda", "11.8", "--dry-run", expect=0).out
    RECIPE.write_text(f"# café\n{world.RECIPE}", encoding=encoding, newline="\r\n")
    MANIFEST.write_text(MANIFEST.read_text(), encoding=encoding, newline="\r\n")
    assert run("build", "--cuda", "11.8", "--dry-run", expect=0).out == clean


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--triton 3.1.0 --cuda 13.4", "--triton 3.1.0 --cuda 12.4; --triton 3.5.1 --cuda 13.4"),
        ("--triton 3.9.0 --cuda 11.8", "regAllocOptLevel"),
        ("--cuda 12.2", "Choose from: 11.7, 11.8, 12.1"),
        ("--cuda banana", "like 11.8, cu118"),
        ("--triton 2.0.0 --cuda 11.8 --python 3.12", "no published wheel for Python 3.12"),
        ("--triton 3.6.0 --cuda 12.1 --arch aarch64", "NVIDIA publishes no CUDA 12.1 tools for aarch64"),
        ("--triton 3.5.9 --cuda 12.8", "build --from triton==3.5.9"),
        ("--torch 1.13 --cuda 11.7", "No recipe records"),
        ("--torch 2.8 --triton 3.4.0 --cuda 12.8", "Give one of them"),
        ("--cuda 11.8 --from sorce", "Did you mean 'source'?"),
        ("--cuda auto --gpu sm_120 --python 3.8", "No wheel for Python 3.8 supports sm_120"),
        ("--cuda 11.8 --slm", "Did you mean '--slim'?"),
        ("", "Which CUDA version?"),
    ],
)
def test_refusals_come_before_any_download(flags, said, built_in, index):
    result = run("build", *flags.split(), "--json", expect=2)
    assert said in result.err and result.json["errors"][0]["exit_code"] == 2
    assert not Path("cache").exists()


@pytest.mark.parametrize(
    ("flags", "triton"),
    [
        ("--cuda 11.8", "3.3.1"),
        ("--cuda 12.8", "3.6.0"),
        ("--cuda 12.8 --ref main", "3.9.0"),
        ("--cuda 12.8 --python 3.9 --arch amd64", "3.4.0"),
        ("--cuda 12.8 --torch 2.7.1", "3.3.1"),
        ("--cuda 12.8 --torch 2.7.1+cu118", "3.3.1"),
        ("--cuda 12.8 --torch 2.7.0", "3.3.0"),
        ("--cuda 12.8 --triton 3.3", "3.3.1"),
        ("--cuda 12.8 --torch 2.11", "3.6.0"),
        ("--cuda 12.8 --triton v3.4", "3.4.0"),
        ("--cuda 13.4 --python 3.12 3.13 3.14", "3.9.0"),
    ],
)
def test_which_recipe_is_chosen(flags, triton, built_in):
    (plan,) = run("build", *flags.split(), "--dry-run", "--json", expect=0).json["plans"]
    assert plan["triton"] == triton


def test_every_recipe_is_measured_and_locked_for_every_cuda_version(built_in):
    catalog = Catalog()
    assert sum(bool(entry.recipe.release) for entry in catalog.entries) == 18
    for entry in catalog.entries:
        assert list(entry.recipe.cuda) == list(catalog.toolkit.lines)
        assert run("build", "--triton", entry.recipe.version, "--all", "--dry-run", "--json", expect=0).json["plans"]


def test_the_recipes_layouts_are_those_that_the_code_reader_knows(built_in):
    assert {entry.recipe.layout for entry in Catalog().entries} == {OLD_ROOT, NEW_ROOT}


def test_cuda_auto_keeps_the_installed_torchs_pin(built_in, monkeypatch):
    flags = ("build", "--cuda", "auto", "--gpu", "A100", "--driver", "470", "--dry-run")
    monkeypatch.setattr("tritonpack._build.plan.auto.installed_version", lambda name: "2.7.1+cu118")
    assert "Triton 3.3.1, CUDA 11.8" in run(*flags, expect=0).out
    monkeypatch.setattr("tritonpack._build.plan.auto.installed_version", lambda name: "2.7.0")
    assert "Triton 3.3.0, CUDA 11.8" in run(*flags, expect=0).out


def test_cuda_auto_does_not_count_on_a_fallback_that_was_declined(built_in):
    flags = ("build", "--triton", "3.6.0", "--cuda", "auto", "--gpu", "A100", "--driver", "470", "--dry-run")
    assert "Triton 3.6.0, CUDA 11.8" in run(*flags, expect=0).out
    refusal = run(*flags, "--no-launch-fallback", expect=2).err
    assert "No CUDA version makes Triton 3.6.0 work" in refusal
    assert "--triton 3.6.0" not in refusal


def test_a_torch_that_pins_a_release_without_a_recipe_is_refused(monkeypatch):
    RECIPE.write_text(world.RECIPE.replace('"==9.1.0"', '"==9.1.7"'))
    assert "pins Triton 9.1.7" in run("build", "--torch", "9.0.0", "--cuda", "12.8", expect=2).err
    monkeypatch.setattr("tritonpack._build.plan.auto.installed_version", lambda name: "9.0.0")
    assert "pins Triton 9.1.7" in run("build", "--cuda", "auto", "--gpu", "A100", expect=2).err


def test_every_torch_from_2_0_has_the_very_triton_that_it_pins(built_in):
    torches = [torch for entry in Catalog().entries for torch in entry.recipe.torch]
    assert {int(torch.split(".")[1]) for torch in torches} == set(range(17))
    for torch in torches:
        assert run("build", "--torch", torch, "--all", "--dry-run", "--json", expect=0).json["plans"]


def test_matrix_filters(built_in):
    pairs = run("matrix", "--gpu", "RTX 5090", "--driver", "570", "--json", expect=0).json["pairs"]
    assert {pair["cuda"] for pair in pairs} == {"12.8", "12.9"}
    assert pairs[0]["triton"] == "3.3.1"
    assert "refused: " in run("matrix", "--triton", "3.1.0", expect=0).out


def test_matrix_gives_github_one_job_per_base_wheel(monkeypatch):
    monkeypatch.setenv("GITHUB_OUTPUT", "outputs")
    run("matrix", "--triton", "9.1.0", "--github-output", expect=0)
    job = {"triton": "9.1.0", "python": PYTHON, "arch": ARCH, "cuda": "11.8,12.1,12.8"}
    assert json.loads(Path("outputs").read_text().removeprefix("matrix=")) == {"include": [job]}
    monkeypatch.setattr("tritonpack._maintain.matrix._GITHUB_MATRIX_LIMIT", 0)
    assert "That makes 1 jobs" in run("matrix", "--triton", "9.1.0", "--github-output", expect=2).err


def test_a_users_recipe_need_not_repeat_upstreams_known_flaws():
    recipe = 'schema = 1\nversion = "3.1.0"\nlayout = "triton/backends/nvidia"\nmeasured_as = "3.1.0"\n'
    Path("own.toml").write_text(recipe + 'release = [{ path = "own.whl" }]')
    catalog = Catalog(Path("own.toml"))
    assert catalog.known_undeclared("3.1.0") == {"setuptools"}
    assert catalog.known_dead_imports("3.1.0") == {"common.backend"}

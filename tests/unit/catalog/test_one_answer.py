"""`matrix`, `build` and `doctor` give one answer about a torch on a machine."""

import re
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pytest

from tritonpack._catalog.catalog import BUILT_IN, Catalog, release_digest
from tritonpack._catalog.choice import Situation, choose_stack
from tritonpack._catalog.entry import read_recipe
from tritonpack._catalog.profiles import Profiles
from tritonpack._options.groups import parse_machines
from tritonpack._repair.doctor import torch_checks
from tritonpack._triton.platform import Platform
from tritonpack._triton.versions import Cuda

from ...support.cli import run

CELL = ("--python", "3.11", "--arch", "x86_64", "--json")
X86 = Platform.linux("x86_64")
TORCHES = ["2.4.1", "2.7.1", "2.7.1+cu118", "2.10.0", "2.11.0+cu130", "2.14.1+cu126", "2.16.0"]
MACHINES = [f"{gpu}:{driver}" for gpu, driver in product(["P100", "V100", "A100", "H100", "B200"], [470, 535, 580])]


@pytest.fixture(autouse=True)
def only_real_recipes(monkeypatch):
    monkeypatch.delenv("TRITONPACK_RECIPES")


def by_cell(cells):
    return {(cell["torch"], cell["machine"]): cell for cell in cells}


def doctor_passes(catalog, torch, label, machine):
    """doctor's checks of an installed torch that is this build."""
    env = SimpleNamespace(
        catalog=catalog,
        machine=machine,
        nvidia_gpus=machine.gpus,
        platform=X86,
        torch=Path("torch"),
        imported={},
        torch_version=torch,
        torch_facts={"cuda": str(Cuda.parse(label))},
    )
    return all(check.status != "fail" for check in torch_checks.check_torch(env))


def test_over_a_grid_of_torches_gpus_and_drivers(monkeypatch):
    monkeypatch.setattr(torch_checks, "_other_torch", lambda env: ())
    flags = ("--torch", *TORCHES, "--machine", *MACHINES, *CELL)
    listed = by_cell(run("matrix", *flags, expect=0).json["machines"])
    built = by_cell(run("build", *flags, "--dry-run", expect=2).json["fleet"])
    assert listed.keys() == built.keys() == set(product(TORCHES, MACHINES))
    assert 25 < sum(cell["reason"] is None for cell in listed.values()) < 80

    catalog = Catalog()
    machines = parse_machines(MACHINES, catalog)
    for (torch, name), cell in listed.items():
        fleet = built[torch, name]
        assert (fleet["reason"], fleet["torch_build"]) == (cell["reason"], cell["torch_build"])
        assert fleet["cuda"] in (cell["cuda"] or [None])

        labels = [build.cuda_version.label for build in catalog.torch_builds.of(torch, X86)]
        passing = [label for label in labels if doctor_passes(catalog, torch, label, machines[name])]
        if cell["reason"] is None:
            assert cell["torch_build"] in passing
        else:
            assert bool(passing) != ("torch" in cell["reason"])
        if "+" not in torch and not name.startswith("P100"):
            advice = choose_stack(catalog, Situation(machine=machines[name], platform=X86, torch=torch))
            keeps_torch = advice is not None and advice.torch == torch
            assert keeps_torch == (cell["reason"] is None)
            assert not keeps_torch or str(advice.wheel.cuda_version) in cell["cuda"]


@pytest.mark.parametrize(
    ("torch", "gpu", "driver", "reason"),
    [
        ("2.10.0", "A100", "470", "cu126, which needs driver 525"),
        ("2.7.1", "A100", "470", None),
        ("2.7.1+cu128", "A100", "470", "built for CUDA 12.8, which needs driver 525"),
        ("2.7.1+cu118", "H100", "470", "Triton 3.3.1 needs CUDA 12.1"),
        ("2.7.1+cu118", "B200", "580", "has no code for sm_100"),
        ("2.16.0", "B200", "580", None),
    ],
)
def test_for_one_machine(torch, gpu, driver, reason):
    flags = ("--torch", torch, "--gpu", gpu, "--driver", driver, *CELL)
    listed = run("matrix", *flags, expect=0).json
    built = run("build", *flags, "--dry-run", expect=2 if reason else 0).json
    if reason:
        assert listed["pairs"] == listed["include"] == []
        assert reason in built["errors"][0]["message"] and reason in run("matrix", *flags[:-1]).out
    else:
        assert built["plans"][0]["cuda"] in [pair["cuda"] for pair in listed["pairs"]]


def test_matrix_names_only_the_torches_that_run_on_the_machine():
    pairs = run("matrix", "--machine", "A100:470", *CELL, expect=0).json["pairs"]
    torches = {pair["triton"]: pair["torch"] for pair in pairs}
    assert (torches["3.3.1"], torches["3.6.0"]) == (["2.7.1"], [])
    assert "beside --machine" in run("matrix", "--machine", "A100:470", "--gpu", "T4", expect=2).err


def test_matrix_lists_a_torchs_own_cuda_versions():
    (job,) = run("matrix", "--torch", "2.16", "--cuda", "torch", *CELL, expect=0).json["include"]
    assert job["cuda"] == "13.2,13.4"


@pytest.mark.parametrize("command", ["matrix", "build --dry-run"])
@pytest.mark.parametrize(
    "flags",
    [
        "--torch 2.10.0 --arch aarch64 --gpu H100 --driver 580",
        "--torch 2.10.0 --arch aarch64 --machine H100:580",
        "--torch 2.10.0 --arch aarch64 --cuda torch",
        "--torch 2.16.0+cu126 --arch x86_64 --machine H100:580",
    ],
)
def test_a_torch_that_is_not_on_record_is_not_approved_in_silence(command, flags):
    assert "is not on record" in run(*command.split(), *flags.split(), "--python", "3.11", expect=0).err


def test_every_cuda_version_of_every_torch_is_pinned():
    catalog = Catalog()
    assert {build.cuda_version for build in catalog.torch_builds.builds} <= set(catalog.toolkit.cuda_versions)


def test_each_built_in_recipe_records_the_release_that_was_measured():
    for path in [*BUILT_IN.glob("triton-*.toml"), *BUILT_IN.glob("windows/*.toml")]:
        recipe = read_recipe(path, Profiles([BUILT_IN]))
        if not recipe.measured_as:
            tables = [recipe.upstream, *([recipe.aarch64.upstream] if recipe.aarch64 else [])]
            assert {table.release for table in tables} == {release_digest(recipe)}, path


@pytest.mark.parametrize(
    ("old", "new", "is_estimate"),
    [("MIT", "MIT", False), (r"3\.9\.0", "3.10.0", True), ('project = "triton"', 'project = "fork"', True)],
)
def test_a_copied_recipes_measurements_are_an_estimate(old, new, is_estimate):
    Path("copy.toml").write_text(re.sub(old, new, (BUILT_IN / "triton-3.9.0.toml").read_text()))
    catalog = Catalog(Path("copy.toml"))
    for arch in ("x86_64", "aarch64"):
        verdict = catalog.release_compatibility(catalog.named, Platform.linux(arch)).with_cuda(Cuda(13, 2))
        assert verdict.fits and verdict.measured != is_estimate

"""Several torches, and `build --machine`."""

import re
import subprocess
import sys
import tomllib
import venv
from html import unescape
from pathlib import Path

import pytest

from tritonpack._catalog.catalog import Catalog, CatalogEntry

from ...support import binaries
from ...support.cli import run
from ...support.wheels import HEADER, Wheel

CELL = ("--python", "3.11", "--arch", "x86_64", "--dry-run", "--json")


def planned(*flags, expect=0):
    found = run("build", *flags, *CELL, expect=expect).json
    table = {(cell["torch"], cell["machine"]): cell["cuda"] or cell["reason"] for cell in found["fleet"]}
    return [(plan["triton"], plan["cuda"]) for plan in found["plans"]], table


def test_the_fewest_wheels_and_a_reason_for_each_combination_that_cannot_work():
    torches, machines = ("2.4.1", "2.7.0", "2.9.0"), ("V100:470", "A100:535", "H100:550")
    wheels, table = planned("--torch", *torches, "--cuda", "auto", "--machine", *machines, expect=2)
    assert wheels == [("3.0.0", "11.8"), ("3.0.0", "12.4"), ("3.3.0", "12.9"), ("3.5.0", "12.9")]
    assert [table["2.4.1", machine] for machine in machines] == ["11.8", "12.4", "12.4"]
    assert "fails on tl.dot for sm_70" in table["2.7.0", "V100:470"]
    assert "cu126, which needs driver 525" in table["2.9.0", "V100:470"]


def test_one_wheel_is_shared_even_at_the_cost_of_a_feature_which_the_table_names():
    flags = ("--torch", "2.10.0,2.11.0", "--machine", "NVIDIA L4:580", "T4:535")
    assert planned(*flags)[0] == [("3.6.0", "12.9")]
    shown = run("build", "--triton", "3.6.0", "--machine", "A100:470,L4:580", *CELL[:-1], expect=0).out
    assert re.search(r"Triton 3.6.0 +3.6.0\+cu118 +3.6.0\+cu118, without fp8", shown)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--torch 2.6.0 --machine P100:535", "refuses GPUs before sm_70"),
        ("--torch 2.6.0 --machine B200:580", "has code for sm_100"),
        ("--torch 2.6.0 --machine H100:470", "needs CUDA 12.1 for that machine, and so driver 525"),
        ("--torch 2.6.0 --machine A100:470 --cuda 12.4", "which --cuda leaves out"),
        ("--triton 3.1.0 --machine B200:580", "does not support sm_100"),
        ("--triton 3.6.0 --machine A100:580 --require-feature fp8", "lacks fp8"),
    ],
)
def test_reasons(flags, reason):
    wheels, table = planned(*flags.split(), expect=2)
    assert wheels == [] and reason in next(iter(table.values()))


def test_a_fleet_is_built_and_each_wheel_is_proven_for_its_machines():
    result = run("build", "--torch", "9.0.0", "--machine", "A100:470", "H100:550", "--json", expect=0)
    assert [wheel["cuda"] for wheel in result.json["wheels"]] == ["11.8", "12.8"]
    assert {"fit.driver", "fit.gpu"} <= result.with_status("pass")
    failed = run("build", "--torch", "9.0.0", "--machine", "A100:470", "--max-size", "1kB", "--json", expect=1)
    assert failed.json["fleet"][0]["reason"] == "its wheel could not be made"


def test_each_torch_counts():
    assert planned("--torch", "2.5.1,2.13.0", "--cuda", "12.4")[0] == [("3.1.0", "12.4"), ("3.7.1", "12.4")]
    assert "'banana' is not a torch version" in run("build", "--torch", "2.4.1,banana", "--cuda", "12.4", expect=2).err
    assert "takes one" in run("lock", "--torch", "2.5.1", "2.13.0", expect=2).err
    assert "not a machine" in run("build", "--machine", "V100", expect=2).err
    wheel = Wheel().write(Path("wheels"))
    assert "2.13.0 requires" in run("verify", wheel, "--torch", "9.0.0,2.13.0", expect=1).out
    assert "torch 2.7.0 needs triton==3.3.0" in run("build", "--torch", "2.7.0", "--from", wheel, expect=2).err
    run("build", "--torch", "9.0.0", "--from", wheel, "--cuda", "12.8", "--dry-run", expect=0)


@pytest.fixture
def page(monkeypatch):
    # These wheels borrow a real release's number, and not its files.
    monkeypatch.setattr(CatalogEntry, "file_list", None)
    for version, line in (("3.3.1+cu118", "11.8"), ("3.3.1+cu128", "12.8"), ("9.1.0+cu128", "12.8")):
        wheel = Wheel(version=version, cuda_version=line)
        wheel.files[HEADER] = binaries.header("12.8")
        wheel.write(Path("dist"))
    run("index", "dist", "--out", "site", expect=0)
    return Path("site/index.html").read_text().replace("THIS_SITE", Path("site").absolute().as_uri())


def snippet(page, tool):
    text = re.search(rf'(?s)id="cu128-triton-3.3.1-cu128".*?<pre data-for="{tool}">(.*?)</pre>', page).group(1)
    return unescape(re.sub("<.*?>", "", text)) + "\n"


def test_the_index_page_chooses_by_torch(page):
    grid = re.search(r"(?s)<summary>torch 2.7.1<.*?</details>", page).group()
    rows = {re.search(r"sm_\d+", row).group(): re.findall(r'#([\w.-]+)"|(none)', row) for row in grid.split("<tr>")[2:]}
    assert [link for link, _ in rows["sm_80"]] == ["cu118-triton-3.3.1-cu118", "cu128-triton-3.3.1-cu128"]
    assert rows["sm_60"] == [("", "none")] * 2


def test_its_lines_for_uv_poetry_and_hashes_install_that_wheel(page):
    venv.create("env", symlinks=True)
    Path("requirements.txt").write_text(snippet(page, "requirements"))
    pip = [sys.executable, "-m", "pip", "install", "--dry-run", "--require-hashes", "-r", "requirements.txt"]
    assert "Would install triton-3.3.1+cu128" in subprocess.check_output(pip, text=True)
    project = snippet(page, "uv").replace("[project]", '[project]\nname = "p"\nversion = "1"')
    Path("pyproject.toml").write_text(project)
    subprocess.run([sys.executable, "-m", "uv", "lock", "--no-cache", "--python", "env/bin/python"], check=True)
    assert 'version = "3.3.1+cu128"' in Path("uv.lock").read_text()
    poetry = tomllib.loads(snippet(page, "poetry"))["tool"]["poetry"]
    assert poetry["dependencies"]["triton"] == {"version": "3.3.1+cu128", "source": poetry["source"][0]["name"]}


def test_one_machine_needs_no_cuda_flag_and_refuses_a_torch_that_cannot_run_there():
    machine = ("--gpu", "V100", "--driver", "470", *CELL)
    assert run("build", "--torch", "2.5.1", *machine, expect=0).json["plans"][0]["cuda"] == "11.8"
    (error,) = run("build", "--torch", "2.10", *machine, expect=2).json["errors"]
    assert "which needs driver 525" in error["message"] and "2.5.1+cu118" in error["hint"]


def test_a_forks_recipe_keeps_the_torch_pins_of_the_release_that_it_replaces():
    Path("fork.toml").write_text(
        'schema = 1\nversion = "3.6.0"\nlayout = "triton/backends/nvidia"\nmeasured_as = "3.6.0"\n'
        'release = [{ project = "triton", version = "3.6.0" }]\n'
    )
    entry, pin = Catalog(Path("fork.toml")).torch_pin("2.10")
    assert (entry.path.name, pin) == ("fork.toml", "==3.6.0")


def test_a_triton_whose_torches_cannot_run_on_a_machine_says_so(monkeypatch):
    monkeypatch.delenv("TRITONPACK_RECIPES", raising=False)
    result = run("build", "--triton", "3.6.0", "--machine", "V100:470", "H100:580", *CELL, expect=0)
    assert "no torch that pins Triton 3.6.0 works on V100:470" in result.err and "H100" not in result.err


def test_a_jetson_is_not_sent_to_a_torch_that_refuses_it():
    flags = ("--torch", "2.11.0", "--python", "3.11", "--arch", "aarch64", "--dry-run", "--json")
    found = run("build", *flags, "--machine", "Orin:540", "A100:540", expect=2).json
    reasons = {cell["machine"]: cell["reason"] for cell in found["fleet"]}
    assert "has code for sm_87" in reasons["Orin:540"] and reasons["A100:540"] is None


@pytest.mark.parametrize(
    ("triton", "cuda", "warned"), [("3.6.0", "11.8", 1), ("3.6.0", "12.8", 0), ("3.3.1", "11.8", 0)]
)
def test_a_wheel_for_a_driver_that_its_torch_cannot_use_says_so(triton, cuda, warned):
    (plan,) = run("build", "--triton", triton, "--cuda", cuda, *CELL, expect=0).json["plans"]
    warnings = [note for note in plan["notes"] if "No torch that pins" in note]
    assert len(warnings) == warned and all(note.endswith("build with --torch 2.7.1.") for note in warnings)


@pytest.mark.parametrize(
    ("flags", "triton", "torch"),
    [
        ("--cuda 11.8", "3.3.1", "2.7.1+cu118"),
        ("--cuda 11.8 --all", "3.3.1", "2.7.1+cu118"),
        ("--cuda 12.4", "3.2.0", "2.6.0"),
        ("--cuda 12.8", "3.6.0", "2.11.0+cu128"),
        ("--cuda 12.8 --require-gpu V100", "3.6.0", "2.10.0"),
        ("--cuda 12.8 --machine H100:570", "3.6.0", "2.11.0+cu128"),
        ("--cuda auto --machine A100:470", "3.3.1", "2.7.1+cu118"),
        ("--gpu A100 --driver 470", "3.3.1", "2.7.1+cu118"),
        ("--gpu H100 --driver 535", "3.8.0", "2.14.1+cu126"),
        ("--gpu H100", "3.8.0", "2.14.1+cu126"),
        ("--cuda 11.7 --standalone", "3.3.1", "2.7.1+cu118"),
        ("--cuda 11.8 --triton 3.6.0", "3.6.0", None),
        ("--cuda 11.8 --torch 2.6.0", "3.2.0", "2.6.0+cu118"),
        ("--torch 2.7.1+cu118", "3.3.1", "2.7.1+cu118"),
        ("--cuda 12.8 --torch 2.7.1+cu118", "3.3.1", "2.7.1+cu118"),
    ],
)
def test_the_default_triton_is_one_that_a_torch_for_that_cuda_pins(flags, triton, torch, monkeypatch):
    monkeypatch.delenv("TRITONPACK_RECIPES")
    (plan,) = run("build", *flags.split(), *CELL, expect=0).json["plans"]
    assert (plan["triton"], plan["torch"]) == (triton, torch)

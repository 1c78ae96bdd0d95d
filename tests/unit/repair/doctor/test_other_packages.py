"""What doctor sees around Triton: PYTHONPATH, a driver that is none, damaged kernels, and other packages."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tritonpack._catalog.catalog import Catalog
from tritonpack._catalog.choice import Demand, Situation, choose, why_no_wheel
from tritonpack._repair.doctor.reinstall import version_meeting
from tritonpack._system.probes import Probe
from tritonpack._triton.platform import Gpu, Machine, Platform

from ....support import binaries
from ....support.cli import run
from ....support.environment import SITE, install, install_torch
from ....support.wheels import PTXAS, Wheel


@pytest.fixture
def environment(index, monkeypatch, tmp_path):
    venv.create("env", symlinks=True)
    install(Wheel())
    monkeypatch.setenv("HOME", str(tmp_path))


def doctor(*flags):
    return run("doctor", "--python", "env", "--json", *flags)


def plan(*flags):
    return run("fix", "--dry-run", "--python", "env", "--json", *flags)


def add_package(name, *requirements):
    folder = SITE / f"{name}-1.0.dist-info"
    folder.mkdir()
    lines = [f"Name: {name}", "Version: 1.0", *(f"Requires-Dist: {one}" for one in requirements)]
    (folder / "METADATA").write_text("\n".join(lines) + "\n")


@pytest.mark.parametrize(("value", "folder"), [("lib", "lib"), ("/nowhere:", "."), (":/nowhere", ".")])
def test_a_probe_reads_a_relative_pythonpath_from_the_users_folder(value, folder, tmp_path):
    Path(folder, "mine").mkdir(parents=True)
    probe = Probe("doctor.environment", sys.executable, {"PYTHONPATH": value}, tmp_path)
    facts = probe.run(["describe"], packages=["mine"])["describe"].value
    assert facts["packages"]["mine"] == str(tmp_path / folder / "mine")


def test_a_probe_in_a_folder_of_its_own_finds_the_driver_by_a_relative_path(gpu, tmp_path):
    gpu()
    Path("scratch").mkdir()
    probe = Probe("proof.launch", sys.executable, {"LD_LIBRARY_PATH": "driver"}, tmp_path / "scratch", isolated=True)
    assert probe.run(["devices"])["devices"].value["devices"] == [{"name": "Fake GPU", "capability": 80}]


@pytest.mark.slow
def test_a_ptxas_that_is_named_in_the_working_folder_is_the_one_checked(environment, monkeypatch):
    Path("ptxas").write_bytes(binaries.ptxas("11.8"))
    Path("ptxas").chmod(0o755)
    monkeypatch.setenv("TRITON_PTXAS_PATH", "./ptxas")
    assert doctor().checks["ptxas.used"]["message"].startswith("CUDA 11.8, from TRITON_PTXAS_PATH")


def test_a_triton_on_pythonpath_is_named_and_no_install_is_planned_behind_it(environment, monkeypatch):
    shutil.copytree(SITE, "lib")
    Path("lib", PTXAS).unlink()
    monkeypatch.setenv("PYTHONPATH", "lib:other")
    result = plan()
    assert result.code == 1 and result.json["plan"] == []
    assert result.checks["install.owner"]["message"].endswith("lib/triton, from PYTHONPATH")
    assert "from PYTHONPATH hides the installed" in result.checks["install.shadowing"]["message"]
    assert "\nexport PYTHONPATH=other\n" in result.checks["ptxas.used"]["hint"]

    shutil.rmtree(SITE / "triton")
    monkeypatch.setenv("PYTHONPATH", "lib")
    result = doctor()
    assert result.json["fixable"] == []
    unset, then = result.checks["ptxas.used"]["hint"].splitlines()[2:4]
    assert unset == "unset PYTHONPATH" and "pip install" in then


@pytest.mark.parametrize(
    ("content", "variable"),
    [(b"", "LD_LIBRARY_PATH"), (b"", "TRITON_LIBCUDA_PATH"), (None, "LD_LIBRARY_PATH")],
    ids=["empty for the loader", "empty for the linker", "another library"],
)
def test_a_libcuda_that_is_no_driver_fails(content, variable, environment, no_gpu, monkeypatch):
    Path("stub").mkdir()
    Path("stub/libcuda.so.1").write_bytes(binaries.library() if content is None else content)
    monkeypatch.setenv(variable, os.path.abspath("stub"))
    result = doctor()
    assert result.with_status("fail") == {"system.libcuda"}
    assert "stub/libcuda.so.1" in result.checks["system.libcuda"]["message"]


@pytest.mark.slow
def test_an_empty_libcuda_for_the_linker_fails_beside_a_sound_driver_and_the_remedy_works(
    environment, gpu, monkeypatch
):
    (gpu() / "libcuda.so").touch()
    monkeypatch.setenv("TRITON_LIBCUDA_PATH", os.path.abspath("driver"))
    check = doctor().checks["system.libcuda"]
    assert check["status"] == "fail"
    script = check["hint"] + '\nprintf %s "$TRITON_LIBCUDA_PATH"'
    monkeypatch.setenv("TRITON_LIBCUDA_PATH", subprocess.check_output(["bash", "-ec", script], text=True))
    assert doctor().code == 0


@pytest.mark.parametrize(
    ("name", "content"), [("__grp__add.json", ""), ("__grp__add.json", '{"child_pa'), ("add.cubin", "")]
)
@pytest.mark.slow
def test_a_damaged_file_of_a_cached_kernel_is_a_failure(name, content, environment):
    entry = Path(".triton/cache", "A" * 52)
    entry.mkdir(parents=True)
    (entry / "__grp__add.json").write_text("{}")
    (entry / name).write_text(content)
    result = doctor()
    assert result.with_status("fail") == {"cache.contents"} and result.json["fixable"] == ["cache.contents"]


def test_fix_plans_the_wheel_that_doctor_names_for_a_warning(environment):
    recipe = Path("recipes/triton-9.1.0.toml")
    recipe.write_text(recipe.read_text().replace('"12.1" = { gpus = [80,', '"12.1" = { gpus = [75, 80,'))
    warning = doctor("--gpu", "T4").checks["fit.gpu"]
    assert warning["status"] == "warn" and "--cuda 12.1" in warning["hint"]
    step = plan("--gpu", "T4").json["plan"][0]
    assert step["checks"] == ["fit.gpu"] and "for CUDA 12.1" in step["description"]


@pytest.mark.parametrize(("crashes", "status"), [(True, "warn"), (False, "pass")])
@pytest.mark.slow
def test_triton_is_imported_after_tensorflow(crashes, status, environment):
    (SITE / "tensorflow.py").touch()
    with (SITE / "triton/__init__.py").open("a") as triton:
        triton.write(f"import os, sys\nif {crashes} and 'tensorflow' in sys.modules:\n    os._exit(9)\n")
    check = doctor().checks["install.tensorflow"]
    assert check["status"] == status
    assert ("put `import triton` before" in check["hint"]) == crashes


INTERPRETER = """
import os, sys, types
if os.environ.get("TRITON_INTERPRET"):
    import numpy
    sys.modules["triton.runtime.interpreter"] = types.ModuleType("interpreter")
    runtime.__path__ = []
    jit = lambda function: {(1,): lambda count: function(numpy.scalar(count))}
"""
REFUSAL = "raise TypeError('only 0-dimensional arrays can be converted to Python scalars')"


@pytest.mark.parametrize(
    ("body", "interpreting", "status"), [("return n", "1", "pass"), (REFUSAL, "", "warn"), (REFUSAL, "1", "fail")]
)
@pytest.mark.slow
def test_the_interpreter_is_run_with_the_installed_numpy(body, interpreting, status, environment, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", interpreting)
    (SITE / "numpy.py").write_text(f"__version__ = '9'\ndef scalar(n):\n    {body}\n")
    with (SITE / "triton/__init__.py").open("a") as triton:
        triton.write(INTERPRETER)
    check = doctor().checks["install.numpy"]
    assert check["status"] == status
    assert check["hint"].endswith("'numpy<2.4'") == (status != "pass")


def test_without_torch_the_triton_that_other_packages_require_is_the_remedy(environment):
    add_package("kernels", "triton>=3.0,<3.3", "triton==2.0.0; extra == 'old'", "triton==2.1.0; python_version < '3'")
    add_package("client", "tritonclient==1.0", "not a triton requirement")
    check = doctor().checks["install.requirements"]
    assert check["status"] == "fail" and "triton==3.2.0" in check["hint"]
    assert check["message"] == "kernels 1.0 requires triton<3.3,>=3.0, but has triton 9.1.0"


@pytest.mark.slow
def test_requirements_that_no_triton_meets_are_named_and_nothing_is_planned(environment):
    add_package("kernels", "triton<3.3")
    add_package("newer", "triton>=9")
    result = plan()
    assert result.json["plan"] == [] and result.with_status("warn") == {"install.requirements"}
    assert "triton<3.3, newer 1.0 requires triton>=9" in result.checks["install.requirements"]["hint"]


@pytest.mark.slow
def test_what_torch_pins_comes_before_another_packages_requirement(environment):
    install_torch("9.1.0")
    add_package("kernels", "triton<3.3")
    result = plan()
    assert result.json["plan"] == [] and "no Triton suits both" in result.checks["install.requirements"]["hint"]


def test_another_triton_is_chosen_among_those_that_are_allowed():
    catalog = Catalog()

    def on_a_t4(specifier):
        machine = Machine((Gpu.sm(75),))
        return Situation("3.3.1", machine, platform=Platform("linux", "x86_64"), demands=(Demand("lib 1", specifier),))

    assert choose(catalog, on_a_t4(">=3")).entry.recipe.version == "3.4.0"
    assert choose(catalog, on_a_t4("<3.4")).entry.recipe.version == "3.2.0"
    assert choose(catalog, on_a_t4("==3.3.1")) is None
    assert "but lib 1 requires triton==3.3.1" in why_no_wheel(catalog, on_a_t4("==3.3.1"))
    assert version_meeting(catalog, [Demand("lib 1", "==3.5.0")], "") == "3.5.0"
    assert version_meeting(catalog, [Demand("lib 1", ">=3.2")], "3.1.0") == "3.2.0"

"""Doctor's checks are those of the register, and `verify` takes none of them for its own."""

import ast
import venv

import pytest

from tritonpack._options.flags import EnvironmentChoice
from tritonpack._repair.doctor.inspector import Inspector
from tritonpack._repair.doctor.results import passed, problem, skipped
from tritonpack._repair.doctor.windows_checks import check_windows
from tritonpack._verify.checks.register import doctors_register, register

from ....support.cli import run
from ....support.environment import install
from ....support.tiny_packs import Pack
from ....support.wheels import Wheel, standalone_wheel
from ....support.workflow import PROJECT


def test_every_registered_check_is_made_and_in_the_registers_order(index, no_gpu, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    venv.create("env", symlinks=True)
    install(standalone_wheel())
    install(Pack())
    on_linux = list(run("doctor", "--interpreter", "env", "--json").checks)
    with Inspector.find(EnvironmentChoice(interpreter="env")).environment() as env:
        on_windows = [check.id for check in check_windows(env)]
    assert {*on_linux, *on_windows} == set(doctors_register())
    for made in (on_linux, on_windows):
        assert made == [check_id for check_id in doctors_register() if check_id in made]


def test_every_id_that_the_code_spells_out_is_registered():
    """A run takes one branch of each check, and a misspelt id could lie in another."""
    spelt = set()
    for path in (PROJECT / "tritonpack/_repair/doctor").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Call(func=ast.Name("passed" | "skipped" | "problem"), args=[ast.Constant(check_id), *_]):
                    spelt.add(check_id)
    assert "install.owner" in spelt
    assert spelt <= set(doctors_register())


@pytest.mark.parametrize("result", [passed, skipped, problem])
@pytest.mark.parametrize("check_id", ["install.unheard-of", "zip.readable"])
def test_an_id_that_is_not_registered_for_doctor_is_an_error(result, check_id):
    with pytest.raises(KeyError, match=check_id):
        result(check_id, "a message")


def test_verify_neither_lists_nor_selects_doctors_checks(tmp_path):
    wheel = Wheel().write(tmp_path)
    doctors_alone = doctors_register().keys() - register().keys()
    listed = run("verify", wheel, "--json", expect=0).checks
    assert "fit.gpu" in listed
    assert doctors_alone.isdisjoint(listed)
    assert "No check matches" in run("verify", wheel, "--select", "install.owner", expect=2).err


def test_a_hint_names_the_environment_in_a_way_that_fix_takes(index, no_gpu):
    venv.create("env", symlinks=True)
    inspector = Inspector.find(EnvironmentChoice(interpreter="env"))
    with inspector.environment() as env:
        flags = inspector.terminal(env).flags
    assert flags == ["--interpreter", env.executable]
    assert run("fix", "--dry-run", "--json", *flags).json["python"] == env.executable

"""The advice that keeps a lock file from undoing `fix`, followed as it is written."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.markers import Marker

from tritonpack._explain.remedies.actions import InstallBuilt, InstallPublished
from tritonpack._explain.remedies.shells import SHELLS, Terminal
from tritonpack._repair.fix.lock_files import what_would_undo
from tritonpack._system.folders import sha256_file
from tritonpack._wheels.tags import marker_for

from ....support.uv_projects import OWN_TAG, installed_by_uv, uv, write_project
from ....support.wheels import Wheel

BUILT = InstallBuilt(name="triton", version="9.1.0", recipe=("--triton", "9.1.0"), cuda="11.8", system="linux")
FILENAME = "triton-9.1.0+cu118-cp311-cp311-manylinux2014_x86_64.whl"
MARKER = "sys_platform == 'linux' and platform_machine == 'x86_64' and python_version == '3.11'"
TOML_LOCK = '[[package]]\nname = "triton"\nversion = "9.1.0"\n'
LOCKS = {
    "uv.lock": TOML_LOCK,
    "poetry.lock": TOML_LOCK,
    "pdm.lock": TOML_LOCK,
    "pylock.toml": TOML_LOCK.replace("package", "packages"),
    "Pipfile.lock": '{"default": {\n  "triton": {\n    "version": "==9.1.0"\n}}}',
    "pixi.lock": "packages:\n- pypi: https://files.example/triton-9.1.0.whl\n  name: triton\n  version: 9.1.0\n",
    "conda-lock.yml": "package:\n- name: triton\n  version: 9.1.0\n  manager: pip\n",
    "requirements.txt": "triton==9.1.0\n",
}


@pytest.fixture
def index(tmp_path, monkeypatch):
    """An empty project, in place of the fake recipes and their server."""
    monkeypatch.chdir(tmp_path)


def notes(action=BUILT, tag="cp311-cp311-manylinux2014_x86_64", prefix="env"):
    wheel = Wheel(version="9.1.0+cu118", tag=tag, files={"triton/__init__.py": b""}).write(Path("built").absolute())
    return what_would_undo(SimpleNamespace(prefix=Path(prefix).absolute()), action, wheel, Terminal(SHELLS["sh"]))


def follow(**kwargs):
    """Run the commands that copy the wheel, and give the lines that remain."""
    (note,) = notes(**kwargs)
    _, make_folder, copy, *rest = [line.removeprefix("  ") for line in note.splitlines()]
    subprocess.run(["sh", "-ec", f"{make_folder}\n{copy}"], check=True)
    return rest


def advice_for(name):
    Path(name).write_text(LOCKS[name])
    return follow()


def toml_for(name):
    return tomllib.loads("\n".join(advice_for(name)[1:]))


@pytest.mark.parametrize("name", LOCKS)
def test_a_lock_file_is_mentioned_only_if_it_names_another_triton(name):
    Path(name).write_text(LOCKS[name].replace("\n", "\r\n"), encoding="utf-16")
    assert notes(InstallPublished(name="triton", version="9.1.0")) == []
    assert name in notes(InstallPublished(name="triton", version="9.2.0"))[0]
    Path(name).write_text(LOCKS[name].replace("triton", "tritonclient"))
    assert notes() == []


def test_after_the_advice_uv_installs_the_wheel_only_where_it_can():
    write_project('dependencies = ["torch"]')
    uv("lock")
    command, _, dependency, source = (line.removeprefix("#") for line in follow(tag=OWN_TAG))
    subprocess.run(["sh", "-c", f'"$0" -m {command} --no-sync --no-cache --python "$0"', sys.executable], check=True)
    assert installed_by_uv("here", "a Mac") == ["9.1.0+cu118", None]
    project = Path("pyproject.toml").read_text().replace('"torch",', f'"torch", {dependency},')
    Path("pyproject.toml").write_text(re.sub(r"(?m)^triton = .*", source, project))
    assert installed_by_uv("here", "another CPU", "a Mac") == ["9.1.0+cu118", "9.1.0", None]
    assert notes(tag=OWN_TAG) == []


def test_uv_installs_from_the_entry_for_a_pylock_file():
    Path("pylock.toml").write_text(LOCKS["pylock.toml"])
    entry = "\n".join(follow(tag=OWN_TAG)[1:])
    Path("pylock.toml").write_text(f'lock-version = "1.0"\ncreated-by = "a test"\n{entry}\n')
    uv("pip", "install", "--target", "here", "-r", "pylock.toml")
    uv("pip", "install", "--target", "mac", "--python-platform", "macos", "-r", "pylock.toml")
    assert Path("here/triton-9.1.0+cu118.dist-info").is_dir() and not Path("mac/triton").exists()


def test_poetry_gets_a_dependency_with_markers():
    dependencies = toml_for("poetry.lock")["tool"]["poetry"]["group"]["triton"]["dependencies"]
    assert dependencies == {"triton": {"path": f"wheels/{FILENAME}", "markers": MARKER}}


def test_pipenv_gets_an_address_since_it_cuts_a_path_at_the_plus():
    assert toml_for("Pipfile.lock") == {"packages": {"triton": {"file": f"file:wheels/{FILENAME}", "markers": MARKER}}}


def test_pdm_gets_an_address_that_holds_in_any_checkout():
    requirement = f"triton @ file:///${{PROJECT_ROOT}}/wheels/{FILENAME} ; {MARKER}"
    assert toml_for("pdm.lock") == {"project": {"dependencies": [requirement]}}


def test_pixi_gets_a_command_for_the_wheels_platform_alone():
    assert advice_for("pixi.lock") == [f"pixi add --pypi --platform linux-64 'triton @ ./wheels/{FILENAME}'"]


def test_conda_lock_gets_an_entry_for_its_platform_with_no_escapes():
    entry = f"  - triton @ file://{Path.cwd()}/wheels/{FILENAME}  # [linux64]"
    assert advice_for("conda-lock.yml")[1:] == ["- pip:", entry]


@pytest.mark.parametrize("name", ["pixi.lock", "conda-lock.yml"])
def test_no_wheel_is_advised_in_place_of_a_conda_package(name):
    Path(name).write_text("- conda: https://channel.example/linux-64/triton-9.1.0-cuda129py311h01_1.conda\n")
    (note,) = notes()
    assert "conda's Triton 9.1.0" in note and ".whl" not in note


def test_pixis_lock_file_is_found_from_its_environment():
    Path("project").mkdir()
    Path("project/pixi.lock").write_text(LOCKS["pixi.lock"])
    assert "pixi add" in notes(prefix="project/.pixi/envs/default")[0]


def test_a_requirement_keeps_its_own_marker_and_gets_a_hash_if_others_have_one():
    lines = "triton-kernels==1 ; os_name == 'nt'\ntriton==9.1.0 ; sys_platform == 'linux' \\\n  --hash=sha256:00\n"
    Path("requirements.txt").write_text(lines)
    line = follow()[-1]
    sha256 = sha256_file(Path("wheels", FILENAME))
    assert line == f"./wheels/{FILENAME} ; sys_platform == 'linux' --hash=sha256:{sha256}"


MACHINES = {
    "linux 3.11": ("linux", "x86_64", "3.11"),
    "linux 3.12": ("linux", "x86_64", "3.12"),
    "linux 3.9": ("linux", "x86_64", "3.9"),
    "arm 3.12": ("linux", "aarch64", "3.12"),
    "windows 3.11": ("win32", "AMD64", "3.11"),
    "mac 3.11": ("darwin", "x86_64", "3.11"),
}


@pytest.mark.parametrize(
    ("tags", "supported"),
    [
        (["cp311-cp311-manylinux2014_x86_64"], {"linux 3.11"}),
        (["cp310-abi3-manylinux_2_28_x86_64"], {"linux 3.11", "linux 3.12"}),
        (["cp39-cp39-linux_x86_64", "cp312-cp312-linux_x86_64"], {"linux 3.9", "linux 3.12"}),
        (["cp311-cp311-linux_x86_64", "cp312-cp312-manylinux_2_28_aarch64"], {"linux 3.11", "arm 3.12"}),
        (["cp311-cp311-win_amd64"], {"windows 3.11"}),
        (["py3-none-linux_aarch64"], {"arm 3.12"}),
    ],
)
def test_a_marker_holds_just_where_a_wheel_installs(tags, supported):
    marker = Marker(marker_for(f"triton-9.1.0-{tag}.whl" for tag in tags))
    keys = ("sys_platform", "platform_machine", "python_version")
    holds = {name for name, values in MACHINES.items() if marker.evaluate(dict(zip(keys, values, strict=True)))}
    assert holds == supported


def test_a_wheel_for_any_system_needs_no_marker():
    assert marker_for(["triton-9.1.0-py3-none-any.whl"]) == ""

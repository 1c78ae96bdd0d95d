import os
import shutil
import signal

import pytest

from .support import binaries, cli, server, world

SLOW_SUITES = ("tests/real/", "tests/containers/")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run real wheels, containers and the other long tests")


def _is_slow(item):
    return item.get_closest_marker("slow") or item.nodeid.startswith(SLOW_SUITES)


def pytest_collection_modifyitems(config, items):
    """Leave the slow tests out, unless --slow or a path asks for them."""
    if not config.getoption("--slow") and config.args_source is not pytest.Config.ArgsSource.ARGS:
        slow = {item for item in items if _is_slow(item)}
        config.hook.pytest_deselected(items=list(slow))
        items[:] = [item for item in items if item not in slow]


@pytest.fixture(scope="session", autouse=True)
def outside_any_job():
    """The tests must not write to the summary or outputs of the CI job that runs them."""
    with pytest.MonkeyPatch.context() as patch:
        for name in (
            "GITHUB_ACTIONS",
            "GITHUB_STEP_SUMMARY",
            "GITHUB_OUTPUT",
            "SOURCE_DATE_EPOCH",
            "TRITONPACK_RECIPES",
            "SHELL",
            "COLUMNS",  # pytest-xdist sets it, and reports would wrap.
        ):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def as_in_a_terminal():
    """Under `nohup` or `&`, the programs that tests interrupt would inherit a deaf ear to those signals."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_DFL)


def _use_world(patch, folder, index):
    for name in os.environ:
        if name.startswith("PIP_") or name.lower().endswith("_proxy"):
            patch.delenv(name)
    patch.setenv("PIP_CONFIG_FILE", os.devnull)
    patch.setenv("PIP_INDEX_URL", index.url)
    patch.setenv("TRITONPACK_RECIPES", str(folder / "recipes"))
    patch.setenv("TRITONPACK_CACHE_DIR", str(folder / "cache"))


@pytest.fixture(scope="session")
def locked_world(tmp_path_factory, outside_any_job):
    folder = tmp_path_factory.mktemp("world")
    world.create(folder)
    with pytest.MonkeyPatch.context() as patch, server.package_index(folder / "files") as index:
        _use_world(patch, folder, index)
        cli.run("lock", "--triton", "9.1.0", expect=0)
    # Most tests change a wheel that calls itself this release, and are not about that. test_whole_triton.py is.
    shutil.rmtree(folder / "manifests/files")
    return folder


@pytest.fixture
def index(locked_world, tmp_path, monkeypatch):
    """Work in a folder with the fake recipes, an empty cache and a loopback index."""
    for name in ("recipes", "manifests"):
        shutil.copytree(locked_world / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tritonpack._system.http._FIRST_DELAY", 0.001)
    with server.package_index(locked_world / "files") as served:
        _use_world(monkeypatch, tmp_path, served)
        yield served


@pytest.fixture
def gpu(tmp_path, monkeypatch):
    """Call it to give this machine a fake GPU and driver."""

    def install(capability=80, driver="535.104.05", cuda=None, name="Fake GPU"):
        folder = binaries.install_driver(tmp_path / "driver", capability, driver, cuda, name)
        monkeypatch.setenv(
            "LD_LIBRARY_PATH", os.pathsep.join([str(folder), *os.environ.get("LD_LIBRARY_PATH", "").split()])
        )
        return folder

    return install


@pytest.fixture
def no_gpu():
    from tritonpack._system.machine import find_gpus

    if find_gpus().machine.gpus:
        pytest.skip("this machine has a GPU")


@pytest.fixture(scope="session")
def python311():
    from tritonpack._system import interpreters

    found = interpreters.find(11, False, "x86_64", False)
    if found is None:
        pytest.skip("the wheels of these tests need Python 3.11 on x86_64")
    return found.path

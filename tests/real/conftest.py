import functools

import pytest

from ..support import published
from ..support.torches import NEWEST, OLDEST, RECORDED_TORCH, Torch


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch, python311):
    """These tests use the real package index, through the user's own cache."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def installed_triton(tmp_path_factory):
    """Call it with a release, for a folder to put on PYTHONPATH. Tests must not change it."""

    @functools.cache
    def install(release):
        folder = tmp_path_factory.mktemp("triton")
        wheel = published.triton(release, folder)
        published.module("pip", "install", "--no-deps", "--no-compile", "--target", folder / "site", wheel)
        return folder / "site"

    return install


@pytest.fixture(scope="session")
def installed_torch(tmp_path_factory):
    """A folder to put on PYTHONPATH."""
    site = tmp_path_factory.mktemp("torch")
    published.module("pip", "install", "-q", "--no-compile", "--target", site, "torch==2.13.0", "numpy")
    return site


@pytest.fixture(scope="module", params=[OLDEST, RECORDED_TORCH, NEWEST])
def torch(request, tmp_path_factory, worker_id):
    of_this_run = tmp_path_factory.getbasetemp()
    if worker_id != "master":
        of_this_run = of_this_run.parent
    return Torch(request.param, tmp_path_factory.mktemp("torch"), of_this_run)

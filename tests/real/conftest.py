import functools

import pytest

from ..support import published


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

import venv

import pytest

from ..support import world
from ..support.environment import install
from ..support.wheels import Wheel


@pytest.fixture(autouse=True)
def in_the_small_world(index):
    """No unit test reaches beyond loopback or touches the user's cache."""


@pytest.fixture
def environment_to_fix(index, monkeypatch, tmp_path):
    """`env`, with a healthy fake Triton and no pip."""
    venv.create("env", symlinks=True)
    install(world.published_triton())
    install(Wheel("setuptools", "1.0", "py3-none-any", {"setuptools/__init__.py": b""}))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))

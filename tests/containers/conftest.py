import os
import shlex
import shutil

import pytest

from ..support import image as images
from ..support import repositories


@pytest.fixture(scope="session")
def image(tmp_path_factory, python311):
    settings = tmp_path_factory.mktemp("podman") / "containers.conf"
    settings.write_text(images.PODMAN_SETTINGS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONTAINERS_CONF", str(settings))
        if reason := images.why_unavailable():
            (pytest.fail if os.environ.get("TRITONPACK_REQUIRE_CONTAINERS") else pytest.skip)(reason)
        yield images.ensure()


@pytest.fixture
def containers(image, tmp_path, monkeypatch):
    """Work in an empty folder with an empty cache. Call it for the `podman create` commands so far."""
    log, programs = tmp_path / "podman.log", tmp_path / "programs"
    programs.mkdir()
    log.touch()
    scripts = {
        "podman": f'echo "$*" >> {shlex.quote(str(log))}\nexec {shutil.which("podman")} "$@"',
        "docker": "exit 1",
    }
    for name, script in scripts.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TRITONPACK_CACHE_DIR", str(tmp_path / "the cache"))
    monkeypatch.chdir(tmp_path)
    return lambda: [line for line in log.read_text().splitlines() if line.startswith("create ")]


@pytest.fixture
def recipe(containers, image, tmp_path):
    return repositories.small_project(tmp_path, image)

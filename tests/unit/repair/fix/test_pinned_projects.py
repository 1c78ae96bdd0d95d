"""`fix` in a project that pins its Triton. test_lock_files.py has the advice for each tool."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ....support import binaries
from ....support.environment import SITE
from ....support.fixing import OLD_DRIVER, fix, installed
from ....support.wheels import PTXAS

pytestmark = pytest.mark.usefixtures("environment_to_fix")


@pytest.mark.slow
def test_uv_sync_undoes_it_until_the_advice_is_followed(index, monkeypatch):
    def shell(script):
        subprocess.run(["bash", "-ec", script], check=True)

    project = '[project]\nname = "p"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["triton==9.1.0"]\n'
    Path("pyproject.toml").write_text(project + '[tool.uv]\nexclude-dependencies = ["setuptools"]\n')
    settings = {"PROJECT_ENVIRONMENT": "env", "DEFAULT_INDEX": index.url, "NO_CACHE": "1", "PYTHON": "env/bin/python"}
    for name in [name for name in os.environ if name.startswith("UV_")]:
        monkeypatch.delenv(name)
    for name, value in settings.items():
        monkeypatch.setenv(f"UV_{name}", value)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    shell("uv sync --inexact")
    (note,) = fix(*OLD_DRIVER).json["notes"]
    shell("uv sync --inexact")
    assert "`uv sync`" in note and installed() == ["triton-9.1.0"]
    shell(note.partition("\n")[2] + "\nuv sync")
    assert installed() == ["triton-9.1.0+cu118"]


@pytest.mark.slow
def test_a_requirements_file_gets_the_line_with_its_hash():
    Path("requirements.txt").write_text("tritonclient==2.0\n")
    (SITE / PTXAS).write_bytes(binaries.ptxas("13.0"))
    Path("requirements-gpu.txt").write_text("triton==9.1.0 \\\n  --hash=sha256:00\n", encoding="utf-16")
    assert fix().json["notes"] == []
    (note,) = fix(*OLD_DRIVER).json["notes"]
    assert "requirements-gpu.txt" in note and ".whl --hash=sha256:" in note
    fix("--undo")
    Path("requirements-gpu.txt").write_text("triton==9.1.0\nfilelock\n")
    assert fix(*OLD_DRIVER).json["notes"][0].endswith(".whl")

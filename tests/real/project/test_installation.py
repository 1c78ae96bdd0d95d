"""tritonpack installed outside its checkout runs the main job."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ...support import published, repositories
from ...support.workflow import PROJECT


def from_sdist():
    published.module("build", "--outdir", "built", PROJECT)  # The wheel is made from the sdist.
    return next(Path("built").glob("*.whl"))


def from_git():
    for name in repositories.git(PROJECT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if (PROJECT / name).is_file():
            Path("clone", name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, Path("clone", name))
    repositories.commit(Path("clone"), {})
    return f"git+{Path('clone').absolute().as_uri()}"


@pytest.mark.parametrize("package", [from_sdist, from_git])
def test_the_main_job_runs_from_a_new_environment(package):
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    subprocess.run(["env/bin/pip", "install", "--quiet", "--no-compile", package()], check=True)
    shutil.rmtree("clone", ignore_errors=True)
    done = subprocess.run(["env/bin/tritonpack", "build", "--cuda", "11.8"], capture_output=True, text=True)
    assert done.returncode == 0 and "pass compile.kernel" in done.stdout, done.stderr
    assert list(Path("env").glob("lib/*/site-packages/tritonpack/_data/build_scripts/container/prepare.py"))

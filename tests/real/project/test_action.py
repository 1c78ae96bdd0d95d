"""The action's own Python, where setup-python's cannot find its library: in a container, or on another runner."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml

from ...support.workflow import PROJECT

LIBRARY = sysconfig.get_config_var("INSTSONAME")
# Stands for tritonpack, which starts its own Python again for some of its work.
PROGRAM = """
import os, subprocess, sys
subprocess.run([sys.executable, "-I", "-S", "-c", "import zlib"], check=True)
print(os.environ.get("LD_LIBRARY_PATH"))
"""


def python_that_cannot_start(folder):
    """A copy of this Python whose library has a name that the loader finds only if told where."""
    renamed = LIBRARY.replace("libpython", "libpithon")
    program = Path(sys.executable).resolve().read_bytes()
    if LIBRARY.encode() not in program:
        pytest.skip("this Python is not linked to a libpython")
    (folder / "lib").mkdir(parents=True)
    (folder / "lib" / renamed).symlink_to(Path(sysconfig.get_config_var("LIBDIR"), LIBRARY))
    standard_library = Path(sysconfig.get_path("stdlib"))
    (folder / "lib" / standard_library.name).symlink_to(standard_library)
    python = folder / "bin/python"
    python.parent.mkdir()
    python.write_bytes(program.replace(LIBRARY.encode(), renamed.encode()))
    python.chmod(0o755)
    return python


def test_the_actions_python_starts_and_leaves_the_jobs_variables_alone(tmp_path):
    python = python_that_cannot_start(tmp_path / "tool cache")
    assert "shared libraries" in subprocess.run([python, "-V"], capture_output=True, text=True).stderr

    steps = yaml.safe_load((PROJECT / "action.yml").read_text())["runs"]["steps"]
    (step,) = [step for step in steps if "PYTHON" in step.get("env", {})]
    # The step's last line installs tritonpack and all it needs. Here, pip has only to start.
    script = step["run"].replace('install --quiet "$GITHUB_ACTION_PATH"', "--version")
    job = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    job |= {"RUNNER_OS": "Linux", "RUNNER_TEMP": str(tmp_path), "GITHUB_ACTION_PATH": str(PROJECT)}
    subprocess.run(["bash", "-ec", script], env=job | {"PYTHON": str(python)}, check=True)

    ours = [tmp_path / "tritonpack-action/bin/python", "-c", PROGRAM]
    assert subprocess.check_output(ours, env=job, text=True) == "None\n"

    # The job's own Python has a library of the same name, which ours must not load.
    theirs = shutil.copytree(python.parents[1] / "lib", tmp_path / "theirs", symlinks=True)
    (library,) = theirs.glob("libpithon*")
    library.unlink()
    library.write_text("not ours")
    assert subprocess.check_output(ours, env=job | {"LD_LIBRARY_PATH": str(theirs)}, text=True) == f"{theirs}\n"

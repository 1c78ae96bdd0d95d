"""A rehearsal in a container with podman's defaults, which gives it no privilege."""

import json
import subprocess
import sysconfig
from pathlib import Path

import pytest

from ..support.rehearsals import loadable
from ..support.wheels import Wheel
from ..support.workflow import PROJECT
from ..unit.kernels.rehearse.test_rehearse import LAUNCH

PYTHON = "/opt/python/cp311-cp311/bin/python"
RESUMING = """
import os, sqlite3
assert open("model.pt").read() == "trained"
os.rename("model.pt", "old.pt")
sqlite3.connect(os.path.expanduser("~/tuning.db")).execute("create table choices (x)")
launch()
"""


@pytest.mark.parametrize("user", ["0", "1000"])
def test_it_changes_no_file(image, user, tmp_path):
    work = tmp_path / "work"
    wheel = loadable(Wheel()).write(work)
    (work / "program.py").write_text(LAUNCH + RESUMING)
    (work / "model.pt").write_text("trained")
    work.chmod(0o777)
    volumes = {work: "/work", PROJECT: "/project:ro", sysconfig.get_path("platlib"): "/packages:ro"}
    options = [f"--volume={outside}:{inside}" for outside, inside in volumes.items()]
    options += ["--env=PYTHONPATH=/project:/packages", "--env=HOME=/work", "--workdir=/work", f"--user={user}"]
    flags = ["--gpu", "T4", "H100", "--triton", wheel.name, "--json"]
    command = [PYTHON, "-m", "tritonpack", "rehearse", *flags, "--", PYTHON, "program.py"]
    done = subprocess.run(["podman", "run", "--rm", "--network=none", *options, image, *command], capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [run["written_files"] for run in json.loads(done.stdout)["runs"]] == [["old.pt", "tuning.db"]] * 2
    assert {path.name for path in Path(work).iterdir()} == {".cache", "model.pt", "program.py", wheel.name}

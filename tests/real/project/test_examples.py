"""Each folder of examples/, run as its README says."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from ...support import published
from ...support.torches import NEWEST, only_recorded
from ...support.workflow import PROJECT

TOOLS = Path(sysconfig.get_path("scripts"))


def enter(example):
    shutil.copytree(PROJECT / "examples" / example, ".", dirs_exist_ok=True)


def shell(command, python, expect=0):
    """Run a command in the environment of a Python, beside which tritonpack is on the PATH."""
    path = os.pathsep.join([str(Path(python).parent), str(TOOLS), os.environ["PATH"]])
    done = subprocess.run(["sh", "-c", command], capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("torch", [NEWEST], indirect=True)
def test_the_nightly_gate(torch):
    """This torch's workers have its own folder, and so its own Triton, first on their path."""
    enter("nightly-gate")
    Path("dist").mkdir()
    published.triton("3.9.0", Path("dist"))
    said = shell(f"./gate.sh dist dist --interpreter {torch.python}", torch.python)
    assert "compiled and launched 9 programs for sm_100" in said and "Passed: no regression." in said
    assert "torch.compile" in Path("sign-off.html").read_text()


@only_recorded
def test_the_kernel_librarys_job(torch):
    enter("kernel-library")
    shell("./job.sh", torch.python)
    test = Path("tests/test_normalize.py")
    test.write_text(test.read_text().replace("1000", "100_000"))
    said = shell("./job.sh --gpu T4", torch.python, expect=1)
    assert "Failed: 1 kernel started to spill. Launched 1 of 1 kernel in my_kernels (100%)." in said


@only_recorded
def test_the_serving_images_steps(torch, monkeypatch):
    enter("serving-image")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    python = Path("env/bin/python").absolute()
    text = Path("Dockerfile").read_text().replace("\\\n", "")
    steps = re.findall(r"(?m)^RUN (?:--mount=\S+ +)?(?!apt-get|python -m venv)(.*(?:tritonpack|pip install).*)", text)
    in_place_of = {
        "/tool/bin/": "",
        "/usr/local/bin/python": str(python),
        "pip install --no-cache-dir": f"uv pip install --python {python}",
    }
    said = ""
    for step in steps:
        for theirs, ours in in_place_of.items():
            step = step.replace(theirs, ours)
        said = shell(re.sub(r" /(wheels|packs|app)\b", r" ./\1", step), python)
    assert len(steps) == 6 and "none had to be compiled" in said

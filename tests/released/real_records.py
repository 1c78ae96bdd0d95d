"""The records and hashes of real wheels that a release built. The wheels themselves are not ours to keep."""

import importlib.metadata
import json
import platform
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest

BUILDS = {
    "3.1.0-standalone": "--triton 3.1.0 --cuda 12.4 --standalone",
    "3.6.0-standalone-minimal": "--triton 3.6.0 --cuda 11.8 --standalone --minimal",
}


def capture(python, folder):
    folder.mkdir()
    for name, flags in BUILDS.items():
        with tempfile.TemporaryDirectory() as out:
            command = [python, "-m", "tritonpack", "build", *flags.split(), "--check", "static", "--out", out, "--json"]
            (built,) = json.loads(subprocess.check_output(command, cwd=out))["wheels"]
            kept = {
                "file": built["file"],
                "sha256": built["sha256"],
                "python": platform.python_version(),
                "record": record_in(built["path"]),
            }
        (folder / f"{name}.json").write_text(json.dumps(kept, indent=1) + "\n")


def record_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".dist-info/tritonpack.json"))
        return json.loads(archive.read(name))


def wheel_with_only(kept, folder):
    """A wheel that holds nothing but a kept record, which is all that `rebuild` reads."""
    path = Path(folder, kept["file"])
    dist_info = "-".join(kept["file"].split("-")[:2]) + ".dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{dist_info}/tritonpack.json", json.dumps(kept["record"]))
        for name in ("METADATA", "WHEEL", "RECORD"):
            archive.writestr(f"{dist_info}/{name}", "")
    return path


def require_same_stripping_tools(record):
    """Skip where a slim wheel cannot come out the same: other tools strip and compress to other bytes."""
    objcopy = subprocess.check_output(["objcopy", "--version"], text=True).splitlines()[0]
    ours = f"{objcopy}; deflate {importlib.metadata.version('deflate')}"
    for step in record.get("transforms") or [record["slim"]]:
        if step.get("tools", ours) != ours:
            pytest.skip(f"it was slimmed with {step['tools']}, and this machine has {ours}")

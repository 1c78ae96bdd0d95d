"""Environments as a release's `fix` left them: once finished, and once killed between two of its moves.

They are kept as archives, since a journal knows files by their times.
"""

import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
import venv
from contextlib import chdir
from pathlib import Path

from ..support import server, world
from ..support.environment import SITE, install
from ..support.wheels import Wheel
from . import surface

STATES = ("finished", "unfinished")
_SITE_MARK = b"{site}"
_FIX = ("fix", "--python", "env", "--machine", "A100:470", "--yes")
_KILLED_BEFORE_THE_NEW_METADATA = """
import os, runpy, sys
def hook(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("site-packages/triton-9.1.0+cu118.dist-info"):
        os._exit(9)
sys.addaudithook(hook)
runpy.run_module("tritonpack", run_name="__main__")
"""


def capture(python, folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        world.create(Path(scratch))
        with server.package_index(Path(scratch, "files")) as index:
            env = surface.environment(Path(scratch)) | {"PIP_INDEX_URL": index.url, "HOME": scratch}
            subprocess.run([python, "-m", "tritonpack", "lock", "--triton", "9.1.0"], env=env, check=True)
            _new_environment()
            (folder / "before.json").write_text(json.dumps(hashes(SITE), indent=1) + "\n")
            subprocess.run([python, "-m", "tritonpack", *_FIX], env=env, check=True)
            _archive(folder / "finished.tar.gz")
            _new_environment()
            assert subprocess.call([python, "-c", _KILLED_BEFORE_THE_NEW_METADATA, *_FIX], env=env) == 9
            _archive(folder / "unfinished.tar.gz")


def restore(archive):
    """Lay a captured environment out as `env`, and return its site-packages."""
    venv.create("env", symlinks=True)
    site = SITE.absolute()
    with tarfile.open(archive) as files:
        for member in files:
            member.name = member.name.replace(_SITE_MARK.decode(), str(site))
            files.extract(member, site, filter="tar")
    for journal in site.glob(".*/*/journal.json"):
        journal.write_bytes(journal.read_bytes().replace(_SITE_MARK, os.fsencode(site)))
    return site


def hashes(site):
    files = (path for path in sorted(site.rglob("*")) if path.is_file())
    return {str(path.relative_to(site)): hashlib.sha256(_portable(path)).hexdigest() for path in files}


def _new_environment():
    shutil.rmtree("env", ignore_errors=True)
    venv.create("env", symlinks=True)
    install(world.published_triton())
    install(Wheel("setuptools", "1.0", "py3-none-any", {"setuptools/__init__.py": b""}))


def _portable(path):
    """A file without this machine's paths. Programs and filler keep only their size: they hold nothing of ours."""
    data = path.read_bytes()
    if data.startswith(b"\x7fELF") or path.suffix == ".bin":
        return bytes(len(data))
    return data.replace(os.fsencode(SITE.absolute()), _SITE_MARK)


def _archive(path):
    with tarfile.open(path, "w:gz") as archive:
        for file in sorted(SITE.rglob("*")):
            # A wheel is unpacked under its whole future path, which is this machine's.
            name = str(file.relative_to(SITE)).replace(str(SITE.absolute()), _SITE_MARK.decode())
            if "/new-" in name and _SITE_MARK.decode() not in name:
                continue
            member = archive.gettarinfo(file, name)
            data = _portable(file) if file.is_file() else b""
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))

"""Real wheels from the package index, through tritonpack's own cache."""

import os
import shutil
import subprocess
import sys

from tritonpack._catalog.catalog import Catalog
from tritonpack._catalog.fetch import Fetcher
from tritonpack._catalog.manifest import Artifact
from tritonpack._catalog.pinned import cuda_files, published_wheels
from tritonpack._events import Listener
from tritonpack._system import archives
from tritonpack._system.store import Store
from tritonpack._triton.platform import Platform
from tritonpack._triton.versions import Cuda

# Found before any test points TRITONPACK_CACHE_DIR somewhere else.
_STORE = Store()


def _named(artifact, folder):
    cached = Fetcher(_STORE, Listener()).get(artifact)
    try:
        os.link(cached, folder / artifact.filename)
    except OSError:
        shutil.copyfile(cached, folder / artifact.filename)
    return folder / artifact.filename


def triton(version, folder, arch="x86_64"):
    wheels = published_wheels(Catalog().find(version))
    return _named(next(w for w in wheels if "-cp311-" in w.filename and arch in w.filename), folder)


def other(project, filename_start, folder):
    """A wheel that no manifest pins, checked against the hash that the index gives."""
    fetcher = Fetcher(_STORE, Listener())
    link = next(link for link in fetcher.index.files(project) if link.filename.startswith(filename_start))
    size = link.size or fetcher.discover(link.url, link.filename)[1]
    return _named(Artifact(project=project, filename=link.filename, size=size, sha256=link.sha256), folder)


def nvidia_file(cuda_version, part, system="linux"):
    file = cuda_files(Catalog(), Cuda.parse(cuda_version), Platform(system, "x86_64"))[part]
    return archives.read(Fetcher(_STORE, Listener()).get(file.archive), file.archive.filename, file.path)


def module(name, *args, **kwargs):
    done = subprocess.run([sys.executable, "-m", name, *map(str, args)], capture_output=True, text=True, **kwargs)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout

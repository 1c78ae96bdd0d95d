"""Turning the virtual environment `env` into one that looks like conda's, as conda-forge lays its Triton out."""

import hashlib
import json
from pathlib import Path

from . import binaries
from .environment import SITE, install
from .wheels import ARCH, HEADER, LIBTRITON, PTXAS, ROOT, SECOND_PTXAS, Wheel

PREFIX = Path("env")
OWN_PTXAS = PREFIX / "bin/ptxas"
OWN_HEADER = PREFIX / "targets" / {"x86_64": "x86_64-linux", "aarch64": "sbsa-linux"}[ARCH] / "include/cuda.h"


def create(line="12.8", made_by="/opt/conda/bin/conda"):
    (PREFIX / "conda-meta").mkdir()
    (PREFIX / "conda-meta/history").write_text(f"==> 2026-01-01 00:00:00 <==\n# cmd: {made_by} create -n env triton\n")
    install(_triton())
    (SITE / "triton-9.1.0.dist-info/INSTALLER").write_text("conda\n")
    # conda edits a library's search path after RECORD is written.
    (SITE / LIBTRITON).write_bytes(binaries.library("-Wl,-rpath,/somewhere/else"))
    record("triton", "9.1.0", files_of("triton"))
    add_file("cuda-nvcc-tools", line, OWN_PTXAS, binaries.ptxas(line))
    add_file("cuda-cudart-dev_linux-64", line, OWN_HEADER, binaries.header(line))


def _triton():
    wheel = Wheel()
    for name in (PTXAS, SECOND_PTXAS, HEADER):
        del wheel.files[name]
    wheel.files[f"{ROOT}/driver.py"] += b'\nCONDAS_HEADERS = "targets/x86_64-linux/include"\n'
    wheel.edit(f"{ROOT}/compiler.py", "import os\n", "import os\nimport shutil\n")
    return wheel.edit(
        f"{ROOT}/compiler.py", 'os.path.join(os.path.dirname(__file__), "bin", binary)', "shutil.which(binary)"
    )


def files_of(package):
    return [path for folder in SITE.glob(f"{package}*") for path in folder.rglob("*") if path.is_file()]


def add_file(package, version, path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    path.chmod(0o755)
    record(package, version, [path])


def record(name, version, files):
    """Write conda's record of these files, as they are now."""
    paths = [
        {
            "_path": file.relative_to(PREFIX).as_posix(),
            "path_type": "hardlink",
            "sha256": "0" * 64,
            "sha256_in_prefix": hashlib.sha256(file.read_bytes()).hexdigest(),
        }
        for file in files
    ]
    package = {
        "name": name,
        "version": version,
        "build": "h0_0",
        "channel": "conda-forge",
        "extracted_package_dir": str(Path("pkgs", f"{name}-{version}-h0_0").absolute()),
        "files": [path["_path"] for path in paths],
        "paths_data": {"paths": paths, "paths_version": 1},
    }
    (PREFIX / "conda-meta" / f"{name}-{version}-h0_0.json").write_text(json.dumps(package))

"""Keep what a release writes, for test_released.py to hold every later one to.

    python -m tests.released.capture CHECKOUT

CHECKOUT is a clone at the released commit, with its own `.venv`. The files go in a folder named for the commit.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tritonpack._catalog.catalog import Catalog
from tritonpack._catalog.fetch import Fetcher
from tritonpack._events import Listener
from tritonpack._system.store import Store
from tritonpack._verify.proof import zig

from ..support import binaries, world
from ..support.wheels import LIBTRITON, PTXAS, ROOT, SECOND_PTXAS, Wheel
from . import journals, kernels, real_records, surface

# No C library and no working folder go into the binaries, so nothing in them is anyone else's.
_BARE = ("-nostdlib", "-fdebug-prefix-map=" + str(Path.cwd()) + "=.", "-Wl,-z,noseparate-code")


def _program(line, title="Ptx optimizing assembler"):
    banner = f"{title} Cuda compilation tools, release {line}, V{binaries.VERSIONS[line]} "
    return binaries.compiled(
        f'char banner[] = "{banner}"; void _start(void) {{ __builtin_trap(); }}', "-static", *_BARE
    )


def _write_inputs(folder):
    base = Wheel(tag=surface.TAG, cuda_version="12.1")
    base.files |= {
        LIBTRITON: binaries.library(*_BARE),
        PTXAS: _program("12.1"),
        SECOND_PTXAS: _program("12.1"),
        f"{ROOT}/bin/cuobjdump": _program("12.1", "fat binary listing tool"),
        f"{ROOT}/lib/cupti/libcupti.so": binaries.library("-DCUPTI", *_BARE),
    }
    # `--standalone` looks for the class and the line in which Triton compiles its driver module.
    base.edit(f"{ROOT}/driver.py", "class CudaUtils:", "class CudaUtils(object):")
    base.edit(f"{ROOT}/driver.py", "(self):\n        includes", "(self):\n        mod = None\n        includes")
    base.write(folder / "index/triton")
    for line in binaries.VERSIONS:
        nvcc = world.nvidia_wheel(line, "nvcc")
        nvcc.files["nvidia/bin/ptxas"] = _program(line)
        nvcc.write(folder / "index/nvcc")
        world.nvidia_wheel(line, "runtime").write(folder / "index/runtime")
    with tempfile.TemporaryDirectory() as scratch:
        world.create(Path(scratch))
        shutil.copytree(Path(scratch, "recipes"), folder / "recipes")


def _lend_compiler(folder):
    """Put the pinned compiler in the release's cache for a while. It is not ours to keep there."""
    artifact = zig.for_this_machine(Catalog().c_compiler)
    lent = folder / "cache/v1/downloads" / artifact.sha256
    lent.parent.mkdir(parents=True)
    return shutil.copyfile(Fetcher(Store(), Listener()).get(artifact), lent)


def main(checkout):
    python = checkout / ".venv/bin/python"
    commit = subprocess.check_output(["git", "-C", checkout, "rev-parse", "--short=7", "HEAD"], text=True).strip()
    folder = Path(__file__).with_name(commit)
    _write_inputs(folder)
    (folder / "long-form/manifests").mkdir(parents=True)
    shutil.copy(checkout / "recipes/triton-3.6.0.toml", folder / "long-form")
    shutil.copy(checkout / "manifests/triton-3.6.0.json", folder / "long-form/manifests")
    compiler = _lend_compiler(folder)
    for line in (
        "lock --triton 9.1.0",
        f"build {surface.CELL} --check static --out wheels --cuda 11.8",
        f"build {surface.CELL} --check static --out wheels --cuda 12.8 --slim",
        "index wheels --out site",
        f"build {surface.CELL} --check static --out transformed --cuda 12.1 --standalone",
        f"build {surface.CELL} --check static --out transformed --cuda 12.8 --minimal",
        f"index wheels {surface.STANDALONE} --out withdrawn",
        f"index --out withdrawn --yank {Path(surface.SLIM).name} --reason slow",
        f"index --out withdrawn --remove {Path(surface.STANDALONE).name}",
    ):
        command = [python, "-m", "tritonpack", *line.split()]
        subprocess.run(command, cwd=folder, env=surface.environment(folder), check=True)
    compiler.unlink()
    shutil.rmtree(folder / "cache/v1/locks")
    journals.capture(python, folder / "journals")
    real_records.capture(python, folder / "real")
    kernels.capture(checkout, folder / "kernels")
    with tempfile.TemporaryDirectory() as scratch:
        described = surface.describe(python, shutil.copytree(folder, Path(scratch, "copy")))
    (folder / "surface.json").write_text(json.dumps(described, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())

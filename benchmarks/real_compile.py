"""Put llvmlite, which has Triton's shape, through the compile stage: with a cold compiler cache, then a warm one.

    python benchmarks/real_compile.py SDIST LLVM.tar IMAGE

LLVM.tar holds one folder: a conda-forge environment of llvmdev=22, zlib, zstd and libxml2-devel.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from tritonpack._build.source.compile import SourceCompiler
from tritonpack._build.source.revision import find_revision
from tritonpack._build.source.tree import Tree
from tritonpack._catalog.catalog import Catalog
from tritonpack._catalog.fetch import Fetcher
from tritonpack._catalog.source_inputs import plan_source
from tritonpack._events import Listener
from tritonpack._maintain.lock.command import LockOptions, lock
from tritonpack._options.flags import SourceOptions
from tritonpack._system.container import find_engine
from tritonpack._system.store import Store
from tritonpack._triton.platform import Platform
from tritonpack._triton.versions import Python

RECIPE = """\
schema = 1
version = "0.50.0"
layout = "triton/backends/nvidia"
[source]
archive = {{ path = {sdist} }}
image = "unused"
pythons = ["3.11"]
requires = ["setuptools==80.9.0", "wheel==0.45.1", "cmake==3.31.10"]
cuda = "12.8"
cuda_folder = "unused"
inputs = [{{ name = "llvm", path = {llvm} }}]
[source.env]
CMAKE_PREFIX_PATH = "/inputs/llvm"
LD_LIBRARY_PATH = "/inputs/llvm/lib"
LDFLAGS = "-static-libgcc"
LLVMLITE_CXX_STATIC_LINK = "1"
LLVMLITE_LTO = "0"
"""


def compile_once(recipe: Path, image: str) -> str:
    catalog, store, listener = Catalog(recipe), Store(), Listener()
    fetcher = Fetcher(store, listener)
    assert catalog.named is not None
    plan = plan_source(catalog, catalog.named, Python(11), Platform.linux("x86_64"), {})
    fetcher.prefetch(plan.downloads)
    revision = find_revision(catalog.named, SourceOptions(), fetcher, store, listener)
    start = time.perf_counter()
    with mock.patch.object(Tree, "stage"):  # llvmlite ships none of NVIDIA's files.
        base = SourceCompiler(plan, revision, fetcher, store, listener, find_engine(None), image, jobs=2).base_wheel()
    return f"{base.artifact.filename} in {time.perf_counter() - start:.1f} s"


def main(sdist: str, llvm: str, image: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRITONPACK_CACHE_DIR"] = str(Path(folder, "cache"))
        recipe = Path(folder, "llvmlite.toml")
        text = RECIPE.format(sdist=json.dumps(os.path.abspath(sdist)), llvm=json.dumps(os.path.abspath(llvm)))
        recipe.write_text(text)
        lock(LockOptions(recipe=recipe), Listener())
        print("Cold compiler cache:", compile_once(recipe, image), flush=True)
        recipe.write_text(text + 'UNUSED = "makes this another core"\n')
        print("Warm compiler cache:", compile_once(recipe, image), flush=True)
        print("Cached base wheel:", compile_once(recipe, image))


if __name__ == "__main__":
    main(*sys.argv[1:])

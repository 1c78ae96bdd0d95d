"""The built-in recipes' locked source inputs hold what those recipes take from them."""

from pathlib import Path

import pytest

from tritonpack._build.source.tree import Tree
from tritonpack._catalog.catalog import Catalog
from tritonpack._catalog.fetch import Fetcher
from tritonpack._catalog.source_inputs import suitable
from tritonpack._events import Listener
from tritonpack._system import archives
from tritonpack._system.store import Store
from tritonpack._triton.platform import Platform
from tritonpack._triton.versions import Python

PROFILER_HEADERS = ["include/cupti.h", "include/crt/host_defines.h", "include/cuda_runtime.h"]


@pytest.mark.parametrize(
    ("version", "staged"),
    [
        ("2.3.1", ["bin/cuobjdump", "bin/nvdisasm"]),
        ("3.1.0", PROFILER_HEADERS),
        ("3.9.0", [*PROFILER_HEADERS, "lib/cupti/libcupti.so", "lib/cupti-blackwell/libcupti.so"]),
    ],
)
def test_inputs_unpack_and_stage(version, staged):
    entry, fetcher = Catalog().find(version), Fetcher(Store(), Listener())
    source, tree = entry.recipe.source, Tree(entry, Path("tree"))
    for item in (item for item in source.inputs if item.project):
        file = suitable(entry.manifest.inputs[item.key], Python(11), Platform.linux("x86_64"))
        archives.unpack(fetcher.get(file), file.filename, Path("unpacked", item.name)).rename(item.name)
        tree.stage_input(item, Path(item.name))
    assert all(Path("tree", source.cuda_folder, name).is_file() for name in staged)
    assert not list(Path("tree").rglob("__init__.py"))
    if prefix := source.env.get("PYBIND11_SYSPATH"):
        assert Path(prefix.removeprefix("/inputs/"), "include/pybind11/pybind11.h").is_file()

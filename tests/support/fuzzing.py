"""Each of the project's readers as a function of bytes that must never raise, and its seeds."""

import io
import tempfile
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from tritonpack._catalog.catalog import Catalog
from tritonpack._errors import BadWheelError
from tritonpack._explain import explain
from tritonpack._explain.rules import load_rules
from tritonpack._guest.common import read_python
from tritonpack._triton.code import TritonCode, read_source
from tritonpack._triton.modules import Import, ImportGraph, Module
from tritonpack._verify.checks.criteria import Criteria
from tritonpack._verify.wheel import verify_wheel
from tritonpack._wheels.base_wheel import open_base
from tritonpack._wheels.file_facts import gather

from . import binaries
from .wheels import triton_sources


@cache
def _criteria():
    return Criteria(catalog=Catalog())


def read_zip(data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "triton-9.1.0-cp311-cp311-manylinux2014_x86_64.whl")
        path.write_bytes(data)
        verify_wheel(path, _criteria())
        with suppress(BadWheelError), open_base(path, "it") as base:
            base.files()


def read_binary(data):
    for name in ("triton/_C/libtriton.so", "bin/ptxas", "lib/libdevice.10.bc", "include/cuda.h"):
        gather(name, lambda: [data[:100], data[100:]])


def read_code(data):
    paths = ("__init__.py", "backends/nvidia/compiler.py", "backends/nvidia/driver.py")
    files = {path: read_source(path, data) for path in paths}
    for library in ("_C/libtriton.so", "_C/libtriton.pyd"):
        assert TritonCode("triton", {library, *paths}, files).layout is not None
    imports, defined, error = read_python.read(data)
    module = Module(tuple(Import(*fields) for fields in imports), defined, error)
    graph = ImportGraph("triton", dict.fromkeys(paths, module), ())
    graph.unresolved()
    graph.start_up()


def read_log(data):
    explain(io.BytesIO(data))


READERS = {"zip": read_zip, "binary": read_binary, "log": read_log, "code": read_code}


def seeds(reader):
    """Sound inputs for the fuzzer to start from."""
    if reader == "binary":
        return [binaries.library(), binaries.windows_program(), binaries.libdevice(), binaries.header()]
    if reader == "code":
        return [data for name, data in triton_sources().items() if name.endswith(".py")]
    if reader == "log":
        facts = "torch==2.7.1 triton 3.3.1 Driver Version: 470.82 NVIDIA A100 capability 8.0\n"
        lines = [rule.lines[0].replace("{target}", "90") for rule in load_rules().rules if rule.lines]
        lines.append("triton.compiler.errors.CompilationError: at 2:4:\ndef k(x):\n    x[0]\n    ^\nno such index\n")
        return [(facts + line).encode() for line in lines]
    return [_wheel(zipfile.ZIP_STORED, zip64=False), _wheel(zipfile.ZIP_DEFLATED, zip64=True)]


def _wheel(method, zip64):
    files = {
        "triton/backends/nvidia/driver.c": b"",
        "triton/_C/libtriton.so": binaries.windows_program(),
        "triton-9.1.0.dist-info/METADATA": b"Metadata-Version: 2.1\nName: triton\nVersion: 9.1.0\n",
        "triton-9.1.0.dist-info/WHEEL": b"Wheel-Version: 1.0\nTag: cp311-cp311-manylinux2014_x86_64\n",
        "triton-9.1.0.dist-info/RECORD": b"triton/a,sha256=00,1\n",
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in files.items():
            with archive.open(name, "w", force_zip64=zip64) as member:
                member.write(data)
    return buffer.getvalue()

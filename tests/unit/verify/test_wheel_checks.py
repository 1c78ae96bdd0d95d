"""Each check of a wheel fails on a wheel that has just its fault."""

import importlib.util
import io
import struct
import sys
import zipfile
from pathlib import Path

import pytest

from tritonpack._verify.checks.register import register

from ...support import binaries, fake_torch, world
from ...support.cli import run
from ...support.extras import GENERAL_LIBDEVICE, INTERPRETER, LAST_OF_LIBDEVICE, wheel_with_extras
from ...support.wheels import (
    ABI,
    AMD,
    ARCH,
    HEADER,
    LIBDEVICE,
    LIBTRITON,
    PREBUILT,
    PTXAS,
    PYTHON,
    ROOT,
    SECOND_PTXAS,
    TAG,
    Wheel,
    amd_files,
    append,
    repack,
    standalone_wheel,
)

HERE = Path()
COMPILER, DRIVER, DIST_INFO = f"{ROOT}/compiler.py", f"{ROOT}/driver.py", Wheel().dist_info
CASES = []


def fault(check_id, *flags, status="fail", also=()):
    """`also` lists the checks that the same fault cannot help failing."""

    def register_case(plant):
        CASES.append(pytest.param(check_id, plant, flags, status, set(also), id=f"{check_id}-{len(CASES)}"))

    return register_case


def with_files(changes, **options):
    def plant():
        wheel = Wheel(**options)
        wheel.files = {name: data for name, data in (wheel.files | changes()).items() if data is not None}
        return wheel.write(HERE)

    return plant


def with_attributes(**attributes):
    def plant():
        wheel = Wheel()
        vars(wheel).update(attributes)
        return wheel.write(HERE)

    return plant


def with_metadata(line):
    def plant():
        wheel = Wheel()
        wheel.metadata += f"{line}\n"
        return wheel.write(HERE)

    return plant


def edited(name, old, new):
    return lambda: Wheel().edit(name, old, new).write(HERE)


def with_bytes(change):
    def plant():
        path = Wheel().write(HERE)
        path.write_bytes(change(path.read_bytes()))
        return path

    return plant


def rezipped(adjust, seekable=True):
    class Pipe(io.BytesIO):
        def seek(self, *_):
            raise OSError

    def change(data):
        output = io.BytesIO() if seekable else Pipe()
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(output, "w") as new:
            for info in old.infolist():
                content = old.read(info)
                adjust(info)
                new.writestr(info, content)
        return output.getvalue()

    return with_bytes(change)


def only_cuobjdump(attribute, value):
    return lambda info: info.filename.endswith("cuobjdump") and setattr(info, attribute, value)


fault("zip.readable")(with_bytes(lambda data: data[: len(data) // 2]))
fault("zip.limits")(with_files(lambda: {"triton/zeros": bytes(80 << 20)}))
fault("zip.paths")(with_files(lambda: {"../escape.py": b""}))
fault("zip.duplicates")(with_files(lambda: {"triton/backends": b"a file where a folder is"}))
fault("zip.methods", also=["zip.integrity", "wheel.record"])(
    rezipped(only_cuobjdump("compress_type", zipfile.ZIP_BZIP2))
)
fault("zip.headers")(with_bytes(lambda data: data.replace(b"bin/cuobjdump", b"bin/cuobjdumq", 1)))
fault("zip.stray-bytes")(with_bytes(lambda data: b"#!/bin/sh\n" + data))
fault("zip.stray-bytes")(with_bytes(lambda data: data + b"trailing"))
fault("zip.descriptors")(rezipped(lambda info: None, seekable=False))
fault("zip.comments")(rezipped(only_cuobjdump("comment", b"hello")))
fault("zip.symlinks")(with_attributes(modes={f"{ROOT}/lib/cupti/libcupti.so": 0o120777}))


@fault("zip.integrity", also=["wheel.record"])
@with_bytes
def _(data):
    at = data.index(b"bin/cuobjdump") + 200
    return data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :]


@fault("zip.duplicates")
def _():
    path = Wheel().write(HERE)
    append(path, "triton/language/extra/__init__.py", b"")
    return path


fault("wheel.filename")(with_attributes(filename=Wheel().filename.replace("9.1.0", "9.1.0 (1)")))
fault("wheel.metadata")(with_attributes(filename=Wheel().filename.replace("9.1.0", "9.1.1")))
fault("wheel.metadata")(with_metadata("Requires-Dist: numpy==2.0+a+b"))
fault("wheel.metadata")(with_attributes(metadata=Wheel().metadata.replace(">=3.9", "<3.9")))
fault("wheel.format")(with_metadata("Author: Ren\udce9"))
fault("wheel.format")(with_metadata("Name: triton"))
fault("wheel.format")(with_attributes(metadata=Wheel().metadata.replace("Version: 2.1", "Version: 3.0")))
fault("wheel.format")(edited(f"{DIST_INFO}/WHEEL", "Version: 1.0", "Version: 2.0"))
fault("wheel.format")(with_files(lambda: {"triton-9.1.0.data/bin/tool": b""}))
fault("wheel.resolution", status="warn")(with_metadata("Requires-Dist: torch"))
fault("wheel.resolution", "--ignore", "fit", status="warn")(with_files(dict, version="9.1.0+git4cff872c.git4cff872c"))
for entry in ("triton.nowhere:main", "triton.compiler:nothing", "triton.compiler", "elsewhere:main", "two words"):
    script = f"[console_scripts]\ntool = {entry}\n[triton"
    fault("wheel.entry-points")(edited(f"{DIST_INFO}/entry_points.txt", "[triton", script))
fault("wheel.entry-points")(edited(f"{DIST_INFO}/entry_points.txt", "backends.nvidia", "backends.nvidai"))
fault("wheel.tags")(with_attributes(filename=Wheel().filename.replace(ABI, "cp39")))
fault("wheel.record")(with_attributes(after_record={"triton/language/extra/__init__.py": b"# changed"}))
fault("wheel.record")(with_attributes(after_record={"triton/unlisted.py": b""}))
fault("wheel.record")(with_attributes(after_record={f"{ROOT}/lib/cupti/libcupti.so": None}))
fault("wheel.licenses")(with_metadata("License-File: LICENSE"))
fault("wheel.imports", status="warn")(edited(DRIVER, "import os", "import os\nimport setuptools"))
fault("wheel.imports")(edited(DRIVER, "import os", "import os\nimport numpy"))
fault("wheel.imports", "--check", "full", also=["compile.import"])(edited(DRIVER, "import os", "import os, absent"))
fault("wheel.size", "--max-size", "1kB")(with_attributes())


@fault("wheel.manylinux")
def _():
    source = "#include <sys/random.h>\nint f(char *b) { return getrandom(b, 1, 0); }"
    return with_files(lambda: {LIBTRITON: binaries.library(source=source)}, tag=f"{ABI}-{ABI}-manylinux2014_{ARCH}")()


@fault("wheel.libraries")
def _():
    Path("libLLVM.so").write_bytes(binaries.library("-Wl,-soname,libLLVM.so"))
    return with_files(lambda: {LIBTRITON: binaries.library(f"-L{Path.cwd()}", "-Wl,--no-as-needed", "-lLLVM")})()


def built_then_changed():
    built = Path(run("build", "--cuda", "12.8", "--check", "static", "--json", expect=0).wheel["path"])
    return repack(built, HERE, {LIBDEVICE: binaries.libdevice("12.1")})


fault("wheel.provenance")(built_then_changed)
fault("payload.manifest", "--triton", "9.1.0", "--ignore", "wheel.provenance")(built_then_changed)
fault("payload.manifest", "--triton", "9.1.0")(with_attributes())
fault("payload.code")(with_files(lambda: {"triton/compiler.py": None}))
fault("payload.code")(edited("triton/runtime.py", "class JITFunction", "class Renamed"))
fault("payload.syntax")(edited("triton/language/extra/cuda/libdevice.py", "math.asinh)", "math.as"))
fault("payload.syntax")(with_files(lambda: {"triton/tool.py": b"\0"}))
fault("payload.syntax", status="warn")(
    with_files(lambda: {"triton/tool.py": b"a new kind of statement"}, tag=f"cp399-cp399-manylinux_2_34_{ARCH}")
)
for lazy in ("from . import gone", "from .tools.gone import x", "import triton.gone", "from .compiler import gone"):
    fault("payload.imports")(with_files(lambda lazy=lazy: {"triton/tool.py": f"def f():\n    {lazy}".encode()}))
fault("payload.python")(with_files(lambda: {LIBTRITON: None, "triton/_C/libtriton.cpython-38.so": binaries.library()}))
fault("payload.python")(with_files(dict, tag=f"py3-none-manylinux_2_34_{ARCH}"))
fault("payload.python")(with_files(lambda: {LIBTRITON: binaries.pybind_libtriton("3.8")}))
fault("payload.python")(
    with_files(lambda: {LIBTRITON: binaries.pybind_libtriton(PYTHON)}, tag=TAG.replace(f"-{ABI}", "-abi3"))
)
fault("payload.amd")(with_files(lambda: amd_files() | {f"{AMD}/lib/ockl.bc": None}))
fault("payload.amd")(with_files(lambda: amd_files() | {f"{AMD}/lib/ocml.bc": binaries.libdevice()[:-8]}))
fault("payload.amd")(with_files(lambda: amd_files() | {f"{AMD}/include/hip/hip_runtime.h": None}))
fault("payload.core")(with_files(lambda: {LIBTRITON: None}))
fault("payload.core")(with_files(lambda: {LIBTRITON: binaries.library()[:-100]}))
fault("payload.core")(with_files(lambda: {LIBTRITON: binaries.for_aarch64(binaries.library())}))
fault("payload.backend")(with_files(lambda: {f"{Wheel().dist_info}/entry_points.txt": None}))
fault("payload.driver-source")(with_files(lambda: {f"{ROOT}/driver.c": None}))
fault("payload.driver-source")(edited(f"{ROOT}/driver.c", "CUtensorMap", '#include "extra.h"\nCUtensorMap'))
for name, path in (("ptxas", PTXAS), ("ptxas-blackwell", SECOND_PTXAS)):
    fault(f"payload.{name}.present")(with_files(lambda path=path: {path: None}))
    fault(f"payload.{name}.format")(with_files(lambda path=path: {path: b""}))
    fault(f"payload.{name}.format")(with_files(lambda path=path: {path: binaries.ptxas()[:-100]}))
    fault(f"payload.{name}.format")(with_files(lambda path=path: {path: binaries.ptxas(title="CUDA disassembler")}))
    fault(f"payload.{name}.arch")(with_files(lambda path=path: {path: binaries.for_aarch64(binaries.ptxas())}))
    fault(f"payload.{name}.arch")(with_files(lambda path=path: {path: binaries.windows_program()}))
    fault(f"payload.{name}.executable")(with_attributes(modes={path: 0o100644}))
    fault(f"payload.{name}.executable")(with_attributes(modes={path: 0o755}))
fault("payload.libdevice.present")(with_files(lambda: {LIBDEVICE: None}))
fault("payload.libdevice.format")(with_files(lambda: {LIBDEVICE: b"version git-lfs\noid sha256:\n"}))
fault("payload.libdevice.format")(with_files(lambda: {LIBDEVICE: binaries.libdevice()[:-8]}))
fault("payload.libdevice.format")(with_files(lambda: {LIBDEVICE: b"BC\xc0\xde" + struct.pack("<III", 33, 1, 0)}))
fault("payload.header.present")(with_files(lambda: {HEADER: None}))
fault("payload.header.format")(with_files(lambda: {HEADER: b"<html>Not found</html>"}))
fault("payload.header.format")(with_files(lambda: {HEADER: binaries.header()[:-8]}))
fault("payload.disassembler", status="warn")(with_files(lambda: {f"{ROOT}/bin/cuobjdump": None}))
fault("payload.disassembler")(with_attributes(modes={f"{ROOT}/bin/cuobjdump": 0o100644}))
fault("fit.ptxas")(with_files(lambda: {PTXAS: binaries.ptxas("13.0")}))
fault("fit.ptxas")(with_files(lambda: {SECOND_PTXAS: binaries.ptxas("14.0")}))
fault("fit.label")(with_files(dict, version="9.1.0+cu118"))
fault("fit.header")(with_files(lambda: {HEADER: binaries.header("11.8")}))
fault("fit.gpu", "--require-gpu", "H100")(with_files(lambda: {PTXAS: binaries.ptxas("11.8")}))
fault("fit.driver", "--max-driver", "470")(with_attributes())

fault("fit.gpu", "--require-gpu", "gfx942")(with_attributes())
fault("fit.feature", "--require-feature", "fp8", "--require-gpu", "89")(
    with_files(lambda: {PTXAS: binaries.ptxas("11.8")})
)


def prebuilt_as(name, change=bytes):
    def plant():
        wheel = standalone_wheel()
        wheel.files[name] = change(wheel.files.pop(PREBUILT))
        return wheel.write(HERE)

    return plant


fault("payload.prebuilt")(prebuilt_as(PREBUILT.replace("cpython-3", "cpython-39")))
fault("payload.prebuilt")(prebuilt_as(PREBUILT, binaries.for_aarch64))
fault("payload.prebuilt")(prebuilt_as(PREBUILT, lambda data: data[:-100]))

FULL, GPU = ("--check", "full"), ("--check", "gpu")
fault("compile.import", *FULL)(edited("triton/compiler.py", "ASTSource =", "1 / 0\nASTSource ="))
fault("compile.kernel", *FULL)(
    edited(COMPILER, "    name = get_ptxas", "    arch == 90 and os.abort()\n    name = get_ptxas")
)
fault("compile.kernel", *FULL, "--timeout", "6")(
    edited(COMPILER, "    name = get", "    while True: pass\n    name = get")
)
fault("compile.kernel", *FULL)(edited(COMPILER, "    name = get_ptxas", "    return b'\\x7fELF'\n    name = get_ptxas"))
fault("compile.kernel", *FULL)(edited("triton/compiler.py", "arch, *types)", "arch, *types)[1:]"))
fault("compile.header", *FULL)(edited(DRIVER, 'includes = [f"-I{HERE}/include"]', "includes = []"))
for right, wrong in (
    ("*grid", "*grid[::-1]"),
    ("32 * warps", "warps"),
    ("0, stream", "0, None"),
    ('else "q"', 'else "d"'),
    ("name.encode()", "b'other'"),
    ("        cuda.cuLaunchKernel(", "        0 and cuda.cuLaunchKernel("),
    ("        cuda.cuLaunchKernel(", "        cuda.cuNotInAnyDriver()\n        cuda.cuLaunchKernel("),
):
    fault("compile.launch", *FULL)(edited(DRIVER, right, wrong))
fault("compile.amd", *FULL)(with_files(lambda: amd_files() | {f"{AMD}/compiler.py": b"link = str.encode"}))
fault("compile.user-kernels", "--kernels", ".")(with_attributes())
fault("compile.profiler", *FULL)(with_files(lambda: {"triton/profiler/__init__.py": b"raise OSError('no CUPTI')"}))
fault("gpu.launch", *GPU)(edited("triton/language/__init__.py", "builtins.sum(row)", "max(row)"))
fault("gpu.ptxas", *GPU)(
    edited("triton/runtime.py", "compiled = compile(", "compiled = driver.active.runs_on_host() or compile(")
)


def extra_edited(name, old, new):
    return lambda: wheel_with_extras().edit(name, old, new).write(HERE)


for check_id, name, right, wrong in (
    ("compile.aot", "triton/tools/compile.py", "{&out, &value}", "{&value, &out}"),
    ("compile.aot", "triton/tools/link.py", 'out.with_suffix(".c").write_text', "str"),
    ("compile.interpreter", INTERPRETER, "[mask], values[mask]", ", values"),
    ("compile.gluon", "triton/experimental/gluon/__init__.py", "__all__", "del jit\n__all__"),
    ("compile.descriptors", "triton/tools/tensor_descriptor.py", "*reversed(self.shape)", "*self.shape"),
    ("compile.profiler", "triton/profiler/profile.py", "ctypes.CDLL(str(CUPTI))", "pass"),
    ("compile.launch", "triton/typed.py", 'struct.pack("f", value)[2:]', 'struct.pack("e", value)'),
    ("compile.kernel", GENERAL_LIBDEVICE, LAST_OF_LIBDEVICE, ""),
):
    fault(check_id, *FULL)(extra_edited(name, right, wrong))


@fault("compile.header", *FULL)
def _():
    toolkit = Path("toolkit").absolute()
    toolkit.mkdir()
    (toolkit / "cuda.h").write_bytes(binaries.header())
    return edited(DRIVER, 'includes = [f"-I{HERE}/include"]', f"includes = ['-I{toolkit}']")()


@fault("torch.compile", "--check", "torch", "--interpreter", sys.executable)
def _():
    Path("packages").mkdir()
    Path("packages/torch.py").write_text("__version__ = '9.0.0+cpu'\nclass version:\n    cuda = None\n")
    return Wheel().write(HERE)


@fault("gpu.torch", *GPU)
def _():
    Path("packages").mkdir()
    Path("packages/torch.py").write_text("class cuda:\n    is_available = lambda: True\n")
    return Wheel().write(HERE)


@fault("gpu.torch", *GPU)
def _():
    fake_torch.install(Path("packages"), compiled_output=1.02)
    return Wheel().write(HERE)


@fault("payload.assertions")
def _():
    wheel = standalone_wheel()
    wheel.files[f"{ROOT}/driver.c"] += b"void fill(int result) { assert(result == 0); }\n"
    return wheel.write(HERE)


def in_a_nightly(files):
    return with_files(lambda: files, version="9.1.0+git1a2b3c4d")


def bytecode(flags):
    return importlib.util.MAGIC_NUMBER + struct.pack("<I8x", flags)


ESTIMATED = {"also": ["fit.ptxas"]}
DATA = "triton-9.1.0+git1a2b3c4d.data"
for name in (
    "__editable__.triton.pth",
    "triton.start",
    "sitecustomize.py",
    "usercustomize/__init__.py",
    f"{DATA}/platlib/x.pth",
    f"{DATA}/data/lib/python{PYTHON}/site-packages/x.pth",
):
    fault("payload.startup", **ESTIMATED)(in_a_nightly({name: b""}))
for name, data in {
    f"triton/__pycache__/runtime.cpython-{ABI[2:]}.pyc": bytecode(1),
    "triton/_C/libtriton/__init__.py": b"",
    "triton/_C/libtriton.abi3.so": binaries.library(),
    "triton/runtime.so": binaries.library(),
    "triton/runtime/__init__.pyc": bytecode(0),
}.items():
    fault("payload.shadowing", **ESTIMATED)(in_a_nightly({name: data}))
for name in ("triton/.pypirc", "triton/.git/config", "triton/tools/.env", ".netrc"):
    fault("payload.private", **ESTIMATED)(in_a_nightly({name: b""}))


def test_bytecode_that_python_checks_and_harmless_dot_files_pass():
    files = {"triton/__pycache__/runtime.cpython-311.pyc": bytecode(3), "triton/.gitignore": b"", "triton/x.pth": b""}
    run("verify", in_a_nightly(files)(), expect=0)


@fault("payload.files")
def _():
    run("lock", "--triton", "9.1.0", expect=0)
    wheel = world.published_triton()
    del wheel.files["triton/data.bin"]
    return wheel.write(HERE)


@pytest.mark.parametrize(("check_id", "plant", "flags", "status", "also"), CASES)
def test_fault_is_caught_by_its_own_check(check_id, plant, flags, status, also, gpu, monkeypatch, tmp_path):
    if "gpu" in flags:
        gpu()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "packages"))
    result = run("verify", plant(), *flags, "--json", expect=int(status == "fail"))
    assert result.with_status("fail") | result.with_status("warn") == {check_id, *also}
    check = result.checks[check_id]
    assert check["status"] == status
    assert check["message"] and check["hint"] and check["symptom"]


def test_every_check_of_a_wheel_has_a_planted_fault():
    """Those of a pack are planted in test_verify_packs.py."""
    of_a_triton = {name for name in register() if not name.startswith(("release.", "pack."))}
    assert {case.values[0] for case in CASES} == of_a_triton


def test_the_wheel_without_faults_passes_every_level(gpu):
    gpu()
    result = run("verify", Wheel().write(HERE), "--check", "gpu", "--json", expect=0)
    assert not result.with_status("warn")
    assert {"compile.kernel", "compile.header", "compile.launch", "gpu.launch", "gpu.ptxas"} <= result.with_status(
        "pass"
    )


def test_a_compiled_model_within_the_tolerance_passes(gpu, monkeypatch, tmp_path):
    gpu()
    monkeypatch.setenv("PYTHONPATH", str(fake_torch.install(tmp_path / "packages", compiled_output=1.005)))
    checks = run("verify", Wheel().write(HERE), "--check", "gpu", "--json", expect=0).checks
    assert "within 5.0e-03 of eager" in checks["gpu.torch"]["message"]
    assert "torch.compile" in checks["gpu.ptxas"]["message"]


@pytest.mark.parametrize(("pin", "status"), [("9.1.0", "fail"), ("3.6.0", "skip")])
def test_a_model_that_fails_counts_only_if_torch_is_for_this_triton(pin, status, gpu, monkeypatch, tmp_path):
    gpu()
    packages = fake_torch.install(tmp_path / "packages", compiled_output=2)
    (packages / "torch-9.0.0.dist-info").mkdir()
    (packages / "torch-9.0.0.dist-info/METADATA").write_text(f"Name: torch\nRequires-Dist: triton=={pin}\n")
    monkeypatch.setenv("PYTHONPATH", str(packages))
    assert run("verify", Wheel().write(HERE), "--check", "gpu", "--json").checks["gpu.torch"]["status"] == status

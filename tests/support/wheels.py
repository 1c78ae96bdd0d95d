"""Tiny generated wheels. They are written with zipfile, independently of tritonpack's own writer."""

import base64
import hashlib
import platform
import sys
import sysconfig
import warnings
import zipfile
from pathlib import Path

from . import binaries

ROOT, AMD = "triton/backends/nvidia", "triton/backends/amd"
PTXAS, SECOND_PTXAS = f"{ROOT}/bin/ptxas", f"{ROOT}/bin/ptxas-blackwell"
LIBDEVICE, HEADER, LIBTRITON = f"{ROOT}/lib/libdevice.10.bc", f"{ROOT}/include/cuda.h", "triton/_C/libtriton.so"
PYTHON = f"3.{sys.version_info.minor}"
ABI = f"cp3{sys.version_info.minor}"
ARCH = platform.machine()
# The fake binaries are compiled against this machine's glibc.
TAG = f"{ABI}-{ABI}-manylinux_2_34_{ARCH}"
PREBUILT = f"{ROOT}/prebuilt/cuda_utils{sysconfig.get_config_var('EXT_SUFFIX')}"
SOURCES = Path(__file__).with_name("fake_triton")
_NVIDIA_ENTRY_POINT = b"[triton.backends]\nnvidia = triton.backends.nvidia\n"


def triton_sources(version="9.1.0"):
    sources = (path for path in sorted(SOURCES.rglob("*")) if path.suffix in (".py", ".c"))
    files = {f"triton/{path.relative_to(SOURCES).as_posix()}": path.read_bytes() for path in sources}
    files["triton/__init__.py"] = files["triton/__init__.py"].replace(b"9.1.0", version.partition("+")[0].encode())
    return files


def triton_files(cuda_version="12.8", version="9.1.0"):
    return triton_sources(version) | {
        LIBTRITON: binaries.library(),
        PTXAS: binaries.ptxas(cuda_version),
        SECOND_PTXAS: binaries.ptxas(cuda_version),
        f"{ROOT}/bin/cuobjdump": binaries.ptxas(cuda_version, "fat binary listing tool"),
        f"{ROOT}/lib/cupti/libcupti.so": binaries.library("-DCUPTI"),
        f"{ROOT}/lib/cupti/libcupti_static.a": b"!<arch>\n",
        LIBDEVICE: binaries.libdevice(cuda_version),
        HEADER: binaries.header(cuda_version),
    }


def amd_files():
    return {
        f"{AMD}/compiler.py": b"def link(gpu):\n    return b'\\x7fELF' + gpu.encode()\n",
        f"{AMD}/driver.py": b"",
        f"{AMD}/driver.c": b"",
        f"{AMD}/include/hip/hip_runtime.h": b"",
        f"{AMD}/lib/ocml.bc": binaries.libdevice(),
        f"{AMD}/lib/ockl.bc": binaries.libdevice(),
    }


def record_of(files, dist_info):
    def digest(data):
        return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")

    rows = [f'"{name}",sha256={digest(data)},{len(data)}\n' for name, data in files.items()]
    return "".join([*rows, f"{dist_info}/RECORD,,\n"]).encode()


class Wheel:
    """Change `files`, `metadata` or `modes`, then `write`. RECORD is right unless `after_record` says otherwise."""

    def __init__(self, name="triton", version="9.1.0", tag=TAG, files=None, cuda_version="12.8"):
        self.filename = f"{name.replace('-', '_')}-{version}-{tag}.whl"
        self.dist_info = f"{name.replace('-', '_')}-{version}.dist-info"
        self.metadata = (
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nRequires-Python: >=3.9\nLicense: MIT\n"
        )
        self.files = triton_files(cuda_version, version) if files is None else files
        self.files[f"{self.dist_info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
        self.files[f"{self.dist_info}/entry_points.txt"] = _NVIDIA_ENTRY_POINT
        self.registers_amd = True
        self.modes = {}
        self.after_record = {}

    def edit(self, name, old, new):
        assert old.encode() in self.files[name]
        self.files[name] = self.files[name].replace(old.encode(), new.encode())
        return self

    def write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        files = self.files | {f"{self.dist_info}/METADATA": self.metadata.encode(errors="surrogateescape")}
        entry_points = f"{self.dist_info}/entry_points.txt"
        if self.registers_amd and f"{AMD}/compiler.py" in files and _NVIDIA_ENTRY_POINT in files.get(entry_points, b""):
            both = _NVIDIA_ENTRY_POINT + b"amd = triton.backends.amd\n"
            if b"amd =" not in files[entry_points]:
                files[entry_points] = files[entry_points].replace(_NVIDIA_ENTRY_POINT, both)
        files = files | {f"{self.dist_info}/RECORD": record_of(files, self.dist_info)} | self.after_record
        with zipfile.ZipFile(folder / self.filename, "w") as archive:
            for name, data in files.items():
                if data is not None:
                    info = zipfile.ZipInfo(name)
                    info.external_attr = self.modes.get(name, 0o100755 if "/bin/" in name else 0o100644) << 16
                    archive.writestr(info, data, zipfile.ZIP_DEFLATED)
        return folder / self.filename


def standalone_wheel():
    """A wheel that loads a prebuilt library where the fake Triton compiles one."""
    wheel, loader = Wheel(), f"{ROOT}/prebuilt/__init__.py"
    wheel.files[PREBUILT] = binaries.library()
    wheel.files[loader] = (
        f"import ctypes\ndriver_module = lambda: ctypes.CDLL(__path__[0] + '/{Path(PREBUILT).name}')".encode()
    )
    loading = "        from . import prebuilt as _prebuilt\n        _prebuilt.driver_module()\n        return\n"
    return wheel.edit(f"{ROOT}/driver.py", "        includes = ", f"{loading}        includes = ")


def append(path, name, data=b"x"):
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(path, "a") as archive:
        archive.writestr(name, data)


def read_all(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repack(source, folder, changes):
    """A copy of any wheel with members replaced, or removed (None), and its RECORD made right again."""
    files = {name: data for name, data in (read_all(source) | changes).items() if data is not None and name[-1] != "/"}
    record = next(name for name in files if name.endswith(".dist-info/RECORD"))
    del files[record]
    files[record] = record_of(files, record.removesuffix("/RECORD"))
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / source.name, "w") as archive:
        for name, data in files.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = (0o100755 if "/bin/" in name else 0o100644) << 16
            archive.writestr(info, data)
    return folder / source.name

"""Writing a pack's wheel. The same contents always give the same bytes."""

import re
from pathlib import Path

import msgspec
from packaging.utils import canonicalize_name

from ..._catalog.pack_record import FOLDER_PREFIX, RECORD_FILE, PackRecord
from ..._resources import PACKAGE
from ..._system import parallel
from ..._wheels.dist_info import WheelFile, write_wheel
from ..._wheels.zip_writer import ZipWriter
from .contents import PackContents

_LOADER = PACKAGE / "_guest" / "pack_runtime"


def filename_of(contents: PackContents) -> str:
    """The wheel's name, with its Triton's tags."""
    columns = zip(*(tag.split("-") for tag in contents.tags), strict=True)
    tags = "-".join(".".join(sorted(set(column))) for column in columns)
    return f"{_stem(contents.record)}-{tags}.whl"


def write_pack(contents: PackContents, output: Path) -> None:
    """Write the wheel."""
    record = contents.record
    folder = FOLDER_PREFIX + _project(record)
    dist_info = f"{_stem(record)}.dist-info"
    members = {f"{folder}/{name}": data for name, data in contents.files.items()}
    members |= {f"{folder}/{module.name}": module.read_bytes() for module in _LOADER.glob("*.py")}
    members[f"{folder}/{RECORD_FILE}"] = msgspec.json.format(msgspec.json.encode(record)) + b"\n"
    members[f"{folder}.pth"] = f"import {folder}; {folder}.wait()\n".encode()
    members[f"{dist_info}/METADATA"] = _metadata(record)
    members[f"{dist_info}/WHEEL"] = _wheel_file(contents)
    files = parallel.run_all(WheelFile.compressed, list(members.values()))
    with output.open("wb") as file:
        write_wheel(ZipWriter(file), dict(zip(members, files, strict=True)), dist_info)


def _project(record: PackRecord) -> str:
    return canonicalize_name(record.name).replace("-", "_")


def _stem(record: PackRecord) -> str:
    return f"{_project(record)}-{record.version}"


def _metadata(record: PackRecord) -> bytes:
    models = re.sub(r"\s+", " ", ", ".join(gpu.product for gpu in record.gpus))
    lines = [
        "Metadata-Version: 2.4",
        f"Name: {record.name}",
        f"Version: {record.version}",
        f"Summary: Triton kernels, ready compiled for {models}",
        f"Requires-Dist: {record.triton.distribution}=={record.triton.version}",
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def _wheel_file(contents: PackContents) -> bytes:
    lines = ["Wheel-Version: 1.0", f"Generator: tritonpack {contents.record.made_by}", "Root-Is-Purelib: false"]
    lines += [f"Tag: {tag}" for tag in sorted(contents.tags)]
    return "".join(f"{line}\n" for line in lines).encode()

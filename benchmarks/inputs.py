"""The files that the benchmark works on."""

import hashlib
import os
import random
import re
import shutil
import zipfile
from pathlib import Path

from isal import isal_zlib

from tritonpack._build.plan.wheel_plan import WheelPlanner
from tritonpack._catalog.catalog import Catalog
from tritonpack._catalog.fetch import Fetcher
from tritonpack._events import Listener
from tritonpack._options.targets import BuildTarget, WantedWheel
from tritonpack._system import archives
from tritonpack._system.store import Store
from tritonpack._triton.platform import Platform
from tritonpack._triton.versions import Cuda, Python
from tritonpack._wheels.dist_info import DistInfo, WheelFile, record_digest, write_wheel
from tritonpack._wheels.zip_reader import ZipReader
from tritonpack._wheels.zip_writer import Content, ZipWriter

_BLOCK_BYTES = 1_000_000
_PROFILER = re.compile("cupti|libproton|/profiler/")
_BACKENDS = b"[triton.backends]\namd = triton.backends.amd\nnvidia = triton.backends.nvidia\n"


def published_wheel(version: str, folder: Path) -> Path:
    """Upstream's wheel under its own name, with CUDA 12.9's ptxas beside it."""
    catalog = Catalog()
    fetcher = Fetcher(Store(), Listener())
    target = BuildTarget(Cuda(12, 9), Python.running(), Platform.default())
    plan = WheelPlanner(catalog, "release").plan(WantedWheel(catalog.find(version), target))
    assert plan.published is not None
    ptxas = plan.toolchain["ptxas"]
    program = archives.read(fetcher.get(ptxas.archive), ptxas.archive.filename, ptxas.path)
    (folder / "ptxas").write_bytes(program)
    return Path(shutil.copyfile(fetcher.get(plan.published), folder / plan.published.filename))


def unpack_for_peers(wheel: Path, folder: Path) -> None:
    archives.unpack(wheel, wheel.name, folder / "site")


def grown_wheel(base: Path, folder: Path, extra_members: int, extra_bytes: int) -> Path:
    """A Triton wheel that passes the static checks, of 30 MB before it is grown."""
    folder.mkdir(parents=True)
    with ZipReader(base) as archive, (folder / base.name).open("wb") as output:
        dist_info = DistInfo(archive)
        files = dist_info.copies()
        smaller_library = files["triton/instrumentation/libPrintLoadStoreMemSpaces.so"]
        files["triton/_C/libtriton.so"] = smaller_library
        files = {name: file for name, file in files.items() if not _PROFILER.search(name)}
        files[f"{dist_info.folder}/entry_points.txt"] = WheelFile.compressed(_BACKENDS)
        for number in range(extra_members):
            files[f"triton/data/{number}.txt"] = WheelFile.compressed(b"%d\n" % number * 200)
        if extra_bytes:
            files["triton/data/large.bin"] = _large_member(extra_bytes // _BLOCK_BYTES)
        write_wheel(ZipWriter(output), files, dist_info.folder)
    return folder / base.name


def _large_member(blocks: int) -> WheelFile:
    """One block that deflates about eight to one, repeated.

    A full flush makes its stored form repeat too, so it is compressed only once.
    """
    noise = random.Random(0).randbytes(_BLOCK_BYTES // 10)
    block = b"".join(noise[start : start + 100] * 10 for start in range(0, len(noise), 100))
    deflater = isal_zlib.compressobj(wbits=-15)
    stored = deflater.compress(block) + deflater.flush(isal_zlib.Z_FULL_FLUSH)
    end = deflater.flush()
    crc = 0
    sha256 = hashlib.sha256()
    for _ in range(blocks):
        crc = isal_zlib.crc32(block, crc)
        sha256.update(block)
    chunks = [stored] * blocks + [end]
    size = blocks * len(block)
    stored_size = blocks * len(stored) + len(end)
    content = Content(zipfile.ZIP_DEFLATED, crc, size, stored_size, lambda: chunks)
    return WheelFile(content, record_digest(sha256.hexdigest()))


def copy_wheel(wheel: Path, folder: Path, build_number: int) -> None:
    name, version, tags = wheel.name.split("-", 2)
    folder.mkdir(exist_ok=True)
    os.link(wheel, folder / f"{name}-{version}-{build_number}-{tags}")


def log_of_size(folder: Path, size: int) -> Path:
    line = b"2026-12-01T03:04:05Z [rank0]: \x1b[32mINFO\x1b[0m step 1200 loss 0.314 compiled triton kernel with ptxas\n"
    with (folder / "long.log").open("wb") as log:
        log.writelines([line * 1000] * (size // len(line) // 1000))
        log.write(b"RuntimeError: Cannot find ptxas\n")
    return folder / "long.log"

"""Tiny packs, as `pack` writes them, and copies with one thing changed."""

import hashlib
import json
import zipfile
from pathlib import Path

from msgspec.structs import replace

from tritonpack._catalog.pack_record import PackedGpu, PackedTriton, PackRecord
from tritonpack._kernels.pack.wheel import PackContents, filename_of, write_pack

from .cubins import cubin
from .wheels import TAG, record_of

FOLDER = "_triton_pack_app_kernels"
KEY = "a" * 64
TORCH_CACHE = b"what torch saved"


def digest(text):
    """A digest as a record holds it, worked out without the loader."""
    return hashlib.sha256(f"({text!r},)".encode()).hexdigest()[:32]


def variant(key=KEY, arch=80, image=None, **metadata):
    """The files of one variant, with the right sums."""
    described = {"name": "fill", "target": {"backend": "cuda", "arch": arch, "warp_size": 32}}
    described |= {"shared": 0, "num_warps": 4, "num_ctas": 1} | metadata
    described = {name: value for name, value in described.items() if value is not None}
    image = image or cubin(arch, name="fill")
    return with_sums(key, {"fill.cubin": image, "fill.json": json.dumps(described).encode()})


def with_sums(key, files):
    sums = {"key": key, "files": {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}}
    return {f"variants/{key}/{name}": data for name, data in (files | {"sums": json.dumps(sums).encode()}).items()}


class Pack:
    """One variant for an A100, one for an H100, and one that cannot be compiled. Change `files`, then `write`."""

    def __init__(self, triton="9.1.0", tag=TAG, files=(), **changes):
        self.tag = tag
        self.files = variant() | variant("b" * 64, 90) | with_sums("c" * 64, {}) | dict(files)
        gpus = [
            PackedGpu(product=product, target=f"sm_{arch}", assembler=digest(f"ptxas-{arch}"), variants=1)
            for product, arch in (("NVIDIA A100-SXM4-80GB", 80), ("NVIDIA H100 80GB HBM3", 90))
        ]
        record = PackRecord(
            name="app-kernels",
            version="0.1.0",
            made_by="0.3.0",
            triton=PackedTriton(distribution="triton", version=triton, digest=digest("a build")),
            gpus=gpus,
            variants=2,
            kernels={"fill": [digest("its source")]},
        )
        self.record = replace(record, **changes)

    @classmethod
    def measured(cls, product="NVIDIA H100 80GB HBM3", torch=None, **changes):
        files = {"choices/" + digest("a tuning"): b"0 BLOCK: 64"}
        if torch:
            files["torch/" + hashlib.sha256(TORCH_CACHE).hexdigest()] = TORCH_CACHE
        pack = cls(files=files, measured_on=product, choices=1, torch=torch, **changes)
        if torch and pack.record.schema >= 3:
            pack.record.gpus[-1] = replace(pack.record.gpus[-1], graphs=1)
        return pack

    def write(self, folder=Path("dist")):
        contents = PackContents(self.record, [self.tag], self.files)
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / filename_of(contents)
        write_pack(contents, path)
        return path


def edited(path, name, change):
    """Change the member whose name ends so, or remove it if `change` gives None. RECORD stays right."""
    with zipfile.ZipFile(path) as archive:
        files = {member: archive.read(member) for member in archive.namelist()}
    (record,) = [member for member in files if member.endswith("/RECORD")]
    del files[record]
    member = next((member for member in files if member.endswith(name)), name)
    files[member] = change(files.get(member))
    files = {member: data for member, data in files.items() if data is not None}
    files[record] = record_of(files, record.removesuffix("/RECORD"))
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in files.items():
            archive.writestr(member, data)
    return path

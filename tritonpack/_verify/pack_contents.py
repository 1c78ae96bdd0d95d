"""What is in a pack's folder: its record, and each variant."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from .._catalog.pack_record import (
    FOLDER_PREFIX,
    MAKE_IT_AGAIN,
    MAX_RECORD_BYTES,
    RECORD_FILE,
    SUMS_FILE,
    PackRecord,
    VariantSums,
    parse_pack_record,
)
from .._errors import BadWheelError
from .._guest.cuda.cubin import CubinError, read_cubin
from .._scan.contents import Contents
from .._text import shorten
from .._triton.versions import series

_MAX_JSON_BYTES = 1 << 20
_MAX_CUBIN_BYTES = 1 << 28
_UNREADABLE_JSON = (BadWheelError, msgspec.DecodeError, UnicodeDecodeError, RecursionError)
# A word that starts at the root of a POSIX system, or at a drive.
_ABSOLUTE_PATH = re.compile(rb"""(?<=["'\s=])(/[\w.~-]|[A-Za-z]:[\\/])[^"'\s]*""")


class _Target(msgspec.Struct):
    backend: str
    arch: int | str
    warp_size: int


class _KernelMetadata(msgspec.Struct):
    """What every Triton from 3.1 reads to launch a kernel."""

    name: str
    target: _Target
    shared: int
    num_warps: int
    num_ctas: int


# What only some releases read: the first series that does, and the first that no longer does.
_LATER_FIELDS = {
    "cluster_dims": ((3, 1), (3, 6)),
    "global_scratch_size": ((3, 3), (4, 0)),
    "global_scratch_align": ((3, 3), (4, 0)),
    "launch_cooperative_grid": ((3, 3), (4, 0)),
    "tmem_size": ((3, 3), (4, 0)),
    "launch_pdl": ((3, 4), (4, 0)),
    "profile_scratch_size": ((3, 5), (4, 0)),
    "profile_scratch_align": ((3, 5), (4, 0)),
}


@dataclass
class Variant:
    """One variant's folder. It is not `compiled` if its compile is known to fail.

    `targets` gives what its cubin and its metadata are each for, and `paths` are the absolute ones in the latter.
    """

    key: str
    compiled: bool
    damage: str | None = None
    targets: dict[str, str] = field(default_factory=dict)
    paths: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"variant {self.key[:12]}"


class PackFiles:
    """The folder of a wheel that calls itself a pack. Paths start inside it."""

    def __init__(self, wheel: Contents) -> None:
        self.wheel = wheel
        names = wheel.archive.files
        tops = {name.partition("/")[0].removesuffix(".pth") for name in names}
        self.folder = min(top for top in tops if top.startswith(FOLDER_PREFIX))
        prefix = f"{self.folder}/"
        self.paths = {name.removeprefix(prefix) for name in names if name.startswith(prefix)}

    def inside(self, subfolder: str) -> list[str]:
        """The paths in a subfolder, from there down."""
        prefix = f"{subfolder}/"
        return sorted(path.removeprefix(prefix) for path in self.paths if path.startswith(prefix))

    def sha256(self, path: str) -> str | None:
        """A file's hash, if it is there and could be read."""
        facts = self.wheel.files.get(f"{self.folder}/{path}")
        if facts is None:
            return None
        return facts.sha256

    def read(self, path: str, limit: int = _MAX_JSON_BYTES) -> bytes:
        """A small file's bytes. Raises BadWheelError."""
        return self.wheel.archive.read(f"{self.folder}/{path}", limit)

    def record(self) -> PackRecord:
        """Its record. Raises BadWheelError."""
        if RECORD_FILE not in self.paths:
            raise BadWheelError(f"{self.folder}/{RECORD_FILE} is missing", MAKE_IT_AGAIN)
        return parse_pack_record(self.read(RECORD_FILE, MAX_RECORD_BYTES))

    @cached_property
    def variants(self) -> list[Variant]:
        """Every variant, whole or not."""
        hashes: dict[str, dict[str, str | None]] = defaultdict(dict)
        for path in self.inside("variants"):
            key, _, name = path.partition("/")
            hashes[key][name] = self.sha256(f"variants/{path}")
        return [self._variant(key, hashes[key]) for key in hashes]

    def _variant(self, key: str, hashes: Mapping[str, str | None]) -> Variant:
        files = {name: sha256 for name, sha256 in hashes.items() if name != SUMS_FILE}
        variant = Variant(key, compiled=any(name.endswith(".cubin") for name in files))
        variant.damage = self._damage(key, files)
        if variant.damage is not None or not variant.compiled:
            return variant
        cubin, metadata = sorted(files)
        try:
            self._read_kernel(variant, f"variants/{key}/{cubin}", f"variants/{key}/{metadata}")
        except CubinError as error:
            variant.damage = f"{cubin} is no whole cubin: {error}"
        except _UNREADABLE_JSON as error:
            variant.damage = f"{metadata} cannot be read: {error}"
        return variant

    def _damage(self, key: str, files: Mapping[str, str | None]) -> str | None:
        """Why the loader would not serve these files, or Triton could not launch from them."""
        try:
            sums = msgspec.json.decode(self.read(f"variants/{key}/{SUMS_FILE}"), type=VariantSums)
        except _UNREADABLE_JSON:
            return f"its {SUMS_FILE} file is missing or unreadable"
        if sums.key != key.partition("-")[0]:
            return f"its {SUMS_FILE} file is another variant's"
        for name in sorted({*sums.files, *files}):
            if name not in files:
                return f"{name} is missing"
            if name not in sums.files or files[name] != sums.files[name]:
                return f"{name} does not match its {SUMS_FILE} file"
        kernel = min(files, default="").removesuffix(".cubin")
        if files and files.keys() != {f"{kernel}.cubin", f"{kernel}.json"}:
            return "it is not one cubin with its metadata"
        return None

    def _read_kernel(self, variant: Variant, cubin: str, metadata: str) -> None:
        image = read_cubin(self.read(cubin, _MAX_CUBIN_BYTES))
        text = self.read(metadata)
        described = msgspec.json.decode(text, type=_KernelMetadata)
        variant.targets = {"cubin": f"sm_{image.capability}", "metadata": f"sm_{described.target.arch}"}
        variant.paths = absolute_paths(text)
        if described.name not in image.kernels:
            variant.damage = f"its cubin has no kernel named {shorten(described.name, 80)}"
        elif lacking := self._launch_fields - msgspec.json.decode(text).keys():
            variant.damage = f"its metadata lacks {min(lacking)}, which its Triton reads at a launch"

    @cached_property
    def _launch_fields(self) -> set[str]:
        """The fields of `_LATER_FIELDS` that the pack's Triton reads, if its series is one that was looked at."""
        try:
            triton = series(self.record().triton.version)
        except BadWheelError:
            return set()
        return {name for name, (first, end) in _LATER_FIELDS.items() if first <= triton < end}


def absolute_paths(text: bytes) -> list[str]:
    """The absolute paths that a text holds."""
    return [shorten(found[0].decode(errors="replace"), 100) for found in _ABSOLUTE_PATH.finditer(text)]

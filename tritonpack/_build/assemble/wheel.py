"""Writing the wheel that a record describes. The same record always gives the same bytes."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from pathlib import Path

import msgspec

from ..._catalog.build_record import BUILD_RECORD_FILE, BuildRecord, dump_build_record
from ..._catalog.manifest import Artifact, ToolchainFile
from ..._system import archives
from ..._triton.payload import ASSEMBLERS, Slot, is_nvidia_file, needed_files
from ..._wheels.base_wheel import BaseWheel
from ..._wheels.dist_info import WheelFile, contents_digest, digest_of, hex_digest, record_digest, write_wheel
from ..._wheels.zip_reader import ZipReader
from ..._wheels.zip_writer import Content, ZipWriter
from .metadata import SBOM_FILE, distribution_stem, render_sbom, rewrite_metadata, rewrite_wheel_file

_NVIDIA_LICENSES = "NVIDIA/"


def assemble(
    record: BuildRecord,
    base: BaseWheel,
    locate: Callable[[Artifact], Path],
    output: Path,
) -> None:
    """Write the wheel. `locate` gives the cached, hash-checked copy of one of NVIDIA's archives."""
    old_stem = base.dist_info.folder.removesuffix(".dist-info")
    stem = distribution_stem(record.name, record.version)
    dist_info = f"{stem}.dist-info"
    files = {_renamed(name, old_stem, stem): file for name, file in base.files().items()}
    slots = [slot._replace(path=_renamed(slot.path, old_stem, stem)) for slot in _slots(base)]
    placed = {slot.path: record.toolchain[slot.part] for slot in slots}

    with ExitStack() as stack:
        nvidia = _NvidiaArchives(locate, stack)
        for slot in slots:
            files[slot.path] = nvidia.file(placed[slot.path])._replace(executable=slot.executable)
        licenses = _move_own_licenses(files, dist_info, base.metadata.all("License-File"))
        for name, text in nvidia.licenses().items():
            licenses.append(name)
            files[f"{dist_info}/licenses/{name}"] = text

        if record.schema > 1:
            hashes = {name: _sha256(file, base, name) for name, file in files.items()}
            record = msgspec.structs.replace(record, contents=contents_digest(hashes))
        documents = {
            "METADATA": rewrite_metadata(base.dist_info.headers("METADATA"), record, licenses),
            "WHEEL": rewrite_wheel_file(base.dist_info.headers("WHEEL"), record, base.tags),
            BUILD_RECORD_FILE: dump_build_record(record),
            SBOM_FILE: render_sbom(record, base.version, placed, _kept_nvidia_files(files, placed)),
        }
        for name, data in documents.items():
            files[f"{dist_info}/{name}"] = WheelFile.uncompressed(data)
        with output.open("wb") as file:
            write_wheel(ZipWriter(file, record.epoch), files, dist_info)


class _NvidiaArchives:
    """Takes members from NVIDIA's archives, which `stack` keeps open until the wheel is written."""

    def __init__(self, locate: Callable[[Artifact], Path], stack: ExitStack) -> None:
        self._locate = locate
        self._stack = stack
        self._taken: dict[ToolchainFile, WheelFile] = {}

    def file(self, file: ToolchainFile) -> WheelFile:
        """One file of the toolchain. It is read once, however many slots it fills."""
        if file not in self._taken:
            self._taken[file] = self._take(file, file.path)
        return self._taken[file]

    def licenses(self) -> dict[str, WheelFile]:
        """The distinct licences of the files taken so far, by their names in the wheel."""
        texts = [self._take(file, file.license_path) for file in self._taken]
        distinct = {text.digest: text for text in texts}
        named = {}
        for number, text in enumerate(distinct.values(), 1):
            suffix = f"-{number}" if number > 1 else ""
            named[f"{_NVIDIA_LICENSES}License{suffix}.txt"] = text
        return named

    def _take(self, file: ToolchainFile, member: str) -> WheelFile:
        """A member of the archive that holds this file. From a zip it is copied as it is stored."""
        path = self._locate(file.archive)
        if not archives.is_zip(path):
            return WheelFile.compressed(archives.read(path, file.archive.filename, member))
        archive = self._stack.enter_context(ZipReader(path))
        stored = archive.member(member)
        content = Content.copied(archive, stored)
        if member == file.path:
            # The checks will recompute the pinned hash, so it need not be computed here.
            return WheelFile(content, record_digest(file.sha256))
        return WheelFile(content, digest_of(archive.chunks(stored)))


def _renamed(name: str, old_stem: str, stem: str) -> str:
    """A member's name, once `.dist-info` and `.data` carry the new name and version."""
    top_folder = name.partition("/")[0]
    if top_folder in (f"{old_stem}.dist-info", f"{old_stem}.data"):
        return stem + name.removeprefix(old_stem)
    return name


def _slots(base: BaseWheel) -> list[Slot]:
    """The toolchain paths to fill. An assembler that the base wheel carries but never uses is replaced too."""
    needed = needed_files(base.layout, base.target.platform)
    possible = needed_files(base.layout._replace(assemblers=ASSEMBLERS), base.target.platform)
    return [slot for name, slot in possible.items() if name in needed or base.holds(slot.path)]


def _move_own_licenses(files: dict[str, WheelFile], dist_info: str, declared: list[str]) -> list[str]:
    """Move the base wheel's licence files to where metadata 2.4 wants them, and give their names.

    NVIDIA's licences from an earlier build are removed.
    """
    folder = f"{dist_info}/licenses"
    for name in list(files):
        if name.startswith(f"{folder}/{_NVIDIA_LICENSES}"):
            del files[name]
    found = []
    for name in declared:
        base = name.rpartition("/")[2]
        if f"{folder}/{name}" in files:
            found.append(name)
        elif f"{dist_info}/{base}" in files:
            files[f"{folder}/{base}"] = files.pop(f"{dist_info}/{base}")
            found.append(base)
    return found


def _kept_nvidia_files(files: Mapping[str, WheelFile], placed: Collection[str]) -> dict[str, str]:
    """The SHA-256 of each of NVIDIA's files that came with the base wheel and stays."""
    kept = {}
    for name, file in files.items():
        if name in placed or not is_nvidia_file(name):
            continue
        if sha256 := hex_digest(file.digest):
            kept[name] = sha256
    return kept


def _sha256(file: WheelFile, base: BaseWheel, name: str) -> str:
    """A member's SHA-256 as RECORD gives it, or from its bytes where RECORD uses another hash."""
    if sha256 := hex_digest(file.digest):
        return sha256
    member = base.archive.files.get(name)
    if member is None:
        return ""
    return str(hex_digest(digest_of(base.archive.chunks(member))))

"""The one pass over a wheel's bytes, from which every static check then works."""

import configparser
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from ..._system import parallel
from ..._system.hashing import sha256_file
from ..._triton import amd
from ..._triton.code import Behaviour, Needs, TritonCode, find_package, paths_inside
from ..._triton.modules import ImportGraph, Module
from ..._triton.nvidia.versions import Cuda
from ..._triton.payload import NEW_FOLDER, Slot, needed_files
from ..._triton.platform import Vendor
from ..._wheels import file_facts
from ..._wheels.binaries import Binary
from ..._wheels.dist_info import MetadataFields, contents_digest, dist_info_folders, installed_path
from ..._wheels.file_facts import FileFacts
from ..._wheels.tags import WheelTarget
from ..._wheels.zip_reader import DamagedZipError, Member, ZipReader, installs_executable
from .scans import SharedScans

_WORTH_SHARING_BYTES = 1 << 20
_WORTH_TWO_THREADS_BYTES = 128 << 20
_BATCH_BYTES = 8 << 20
_MAX_THREADS = 4  # One member is most of a wheel, so more would only add memory.


@dataclass
class Contents:
    """What one pass over a wheel found. `damage` names the members that could not be read."""

    filename: str
    archive: ZipReader
    sha256: str
    files: dict[str, FileFacts]
    modules: dict[str, Module]
    damage: dict[str, str]

    @cached_property
    def dist_info(self) -> str | None:
        """Its `.dist-info` folder, if it has exactly one."""
        folders = dist_info_folders(self.archive.files)
        return folders[0] if len(folders) == 1 else None

    def metadata_file(self, name: str) -> bytes | None:
        """The bytes of a file in `.dist-info`."""
        facts = self.files.get(f"{self.dist_info}/{name}")
        return facts.data if facts else None

    @cached_property
    def metadata(self) -> MetadataFields:
        """Its METADATA, empty if there is none."""
        return MetadataFields(self.metadata_file("METADATA") or b"")

    @cached_property
    def tags(self) -> list[str]:
        """The tags in WHEEL."""
        return MetadataFields(self.metadata_file("WHEEL") or b"").all("Tag")

    @cached_property
    def target(self) -> WheelTarget:
        """What it is for: by the file name, as installers go, or by WHEEL if the name has been spoilt."""
        named = WheelTarget.of(self.filename)
        return named if named.python or not self.tags else WheelTarget.of(self.tags[0])

    @cached_property
    def code(self) -> TritonCode:
        """The Triton in it."""
        package = find_package(self.archive.files)
        sources = {path: facts.source for path, facts in self._inside(package).items() if facts.source}
        return TritonCode(package, paths_inside(package, self.archive.files), sources)

    @cached_property
    def needs(self) -> Needs:
        """What its code asks for, less any backend that Triton would not find."""
        if self.registers(Vendor.AMD):
            return self.code.needs
        return self.code.needs._replace(amd=False)

    def entry_points(self) -> configparser.RawConfigParser:
        """Its entry points by group. Raises configparser.Error or UnicodeDecodeError if they cannot be read."""
        groups = configparser.RawConfigParser(delimiters=["="], default_section="")
        groups.optionxform = str  # type: ignore[assignment,method-assign]
        groups.read_string((self.metadata_file("entry_points.txt") or b"").decode())
        return groups

    def registers(self, vendor: Vendor) -> bool:
        """Whether Triton would find a vendor's backend, if it is there."""
        if not self.code.has(Behaviour.FINDS_BACKENDS_BY_ENTRY_POINT):
            return True
        try:
            return self.entry_points().has_option(f"{self.code.import_name}.backends", vendor.name.lower())
        except (configparser.Error, UnicodeDecodeError):
            return False

    def _inside(self, package: str) -> dict[str, FileFacts]:
        return {path: self.files[f"{package}/{path}"] for path in paths_inside(package, self.files)}

    @cached_property
    def imports(self) -> ImportGraph:
        """What the package's modules import and define. One that could not be read may hold anything."""
        python = [path for path in self.code.paths if path.endswith(".py")]
        modules = {path: self.modules.get(f"{self.code.package}/{path}", Module()) for path in python}
        return ImportGraph(self.code.import_name, modules, self.code.paths)

    @cached_property
    def start_up(self) -> tuple[set[str], set[str]]:
        """What importing Triton and its backends needs: its own names that are missing, and other packages."""
        backends = [
            folder for folder in (NEW_FOLDER, amd.BACKEND) if any(p.startswith(folder) for p in self.code.files)
        ]
        found_at_run_time = (f"{folder}/{name}" for folder in backends for name in ("compiler", "driver"))
        return self.imports.start_up(f"{self.code.import_name}/{path}".replace("/", ".") for path in found_at_run_time)

    @cached_property
    def requirements(self) -> set[str]:
        """The packages that installing it brings, by the names that they are most likely imported under."""
        always = (text for text in self.metadata.all("Requires-Dist") if "extra" not in text.partition(";")[2])
        return {re.split(r"[^\w.-]", text)[0].lower().replace("-", "_") for text in always}

    @property
    def version(self) -> str:
        """Its version, by METADATA or else by the code."""
        return self.metadata.get("Version") or self.code.version

    @cached_property
    def binaries(self) -> dict[str, Binary]:
        """Every whole program and library in it."""
        return {name: facts.binary for name, facts in self.files.items() if facts.binary and facts.binary.whole}

    def wrong_platform(self, binary: Binary) -> str | None:
        """Say so if a binary is for another platform than the wheel."""
        if binary.platform == self.target.platform:
            return None
        return f"is for {binary.platform}, in a wheel for {self.target.platform}"

    @cached_property
    def slots(self) -> dict[str, Slot]:
        """The places where its code looks for NVIDIA's files; none if it has no NVIDIA backend."""
        return needed_files(self.code.layout, self.target.platform) if self.code.layout else {}

    def in_slot(self, name: str) -> FileFacts | None:
        """The file that fills one of `slots`, if there is one and it could be read."""
        return self.files.get(self.slots[name].path) if name in self.slots else None

    @cached_property
    def assemblers(self) -> dict[str, str]:
        """The version of each assembler that its code calls, less any that is missing or is not NVIDIA's ptxas."""
        found = {name: self.in_slot(name) for name in self.code.needs.assemblers}
        return {name: f.tool_version for name, f in found.items() if f and f.is_assembler and f.tool_version}

    @cached_property
    def lines(self) -> dict[str, Cuda]:
        """The CUDA line of each of `assemblers`."""
        return {name: Cuda.parse(version) for name, version in self.assemblers.items()}

    @cached_property
    def contents_digest(self) -> str:
        """The digest of what it really installs, to hold against the one in its build record."""
        return contents_digest({name: facts.sha256 for name, facts in self.files.items()})


def scan(archive: ZipReader, filename: str, unpack_to: Path | None, shared: SharedScans) -> Contents:
    """Read every member once. `unpack_to` may be given only for an archive whose paths are known to be safe."""
    contents = Contents(filename, archive, "", {}, {}, {})
    copies = Counter((member.CRC, member.file_size) for member in archive.files.values())

    def is_worth_sharing(member: Member) -> bool:
        is_large = member.file_size > _WORTH_SHARING_BYTES and not member.filename.endswith(".py")
        return is_large and (shared.several or copies[member.CRC, member.file_size] > 1)

    def hash_archive() -> None:
        contents.sha256 = sha256_file(archive.path)

    threads = min(parallel.cpu_count(), _MAX_THREADS)
    one_threads_share = sum(member.file_size for member in archive.files.values()) / threads

    def chunks(member: Member) -> Iterator[bytes]:
        """A member that one thread would finish long after the rest is inflated on a second."""
        is_long = member.file_size > max(one_threads_share, _WORTH_TWO_THREADS_BYTES)
        return parallel.ahead(archive.chunks(member)) if is_long else archive.chunks(member)

    def read(member: Member) -> None:
        gather = partial(file_facts.gather, member.filename, partial(chunks, member))
        try:
            if unpack_to is not None:
                facts = _unpack(member, gather, unpack_to / installed_path(member.filename))
            elif is_worth_sharing(member):
                facts = shared.facts(archive, member, gather)
            else:
                facts = gather()
        except DamagedZipError as error:
            contents.damage[member.filename] = error.message
        else:
            contents.files[member.filename] = facts

    def read_python(members: list[Member]) -> None:
        for member in members:
            read(member)
        found = {m.filename: facts for m in members if (facts := contents.files.get(m.filename))}
        contents.modules.update(_parsed(found, shared))

    # The largest first, so that the others fit beside it.
    members = sorted(archive.files.values(), key=lambda member: -member.file_size)
    others = [partial(read, member) for member in members if not member.filename.endswith(".py")]
    python = [partial(read_python, batch) for batch in _batches(m for m in members if m.filename.endswith(".py"))]
    tasks: list[Callable[[], None]] = [*others[:1], *python, hash_archive, *others[1:]]
    parallel.run_all(lambda task: task(), tasks, threads)
    contents.files = dict(sorted(contents.files.items()))
    return contents


def _batches(members: Iterable[Member]) -> Iterator[list[Member]]:
    """Group Python files so that their text, which is held until it is parsed, takes little memory."""
    batch, size = [], 0
    for member in members:
        batch.append(member)
        size += member.file_size
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _parsed(files: Mapping[str, FileFacts], scans: SharedScans) -> dict[str, Module]:
    """Parse the files, and let go of their text."""
    modules = scans.modules({facts.sha256: facts.data for facts in files.values() if facts.data is not None})
    for facts in files.values():
        facts.data = None
    return {name: modules[facts.sha256] for name, facts in files.items() if facts.sha256 in modules}


def _unpack(member: Member, gather: Callable[..., FileFacts], path: Path) -> FileFacts:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        path.chmod(0o755 if installs_executable(member) else 0o644)
        return gather(file.write)

"""The one pass over a wheel's bytes, from which every static check then works."""

import configparser
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from .._catalog.build_record import BUILD_RECORD_FILE, parse_build_record
from .._catalog.catalog import Catalog
from .._errors import BadWheelError
from .._system import parallel
from .._system.folders import sha256_file
from .._triton.code import Behaviour, Needs, TritonCode, find_package, paths_inside
from .._triton.modules import ImportGraph, Module, StartUp
from .._triton.payload import AMD_BACKEND, NEW_FOLDER, Slot, needed_files
from .._triton.platform import ARCHES, Vendor
from .._triton.versions import Cuda
from .._wheels import file_facts
from .._wheels.binaries import Binary
from .._wheels.dist_info import MetadataFields, contents_digest, dist_info_folders, installed_path
from .._wheels.file_facts import FileFacts
from .._wheels.tags import WheelTarget
from .._wheels.zip_reader import DamagedZipError, Member, ZipReader, installs_executable
from .shared import SharedScans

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

    def packages_to_stub(self, catalog: Catalog) -> list[str]:
        """The packages that the wheel imports: those it declares, and those its release is known not to declare."""
        return sorted(self.requirements | catalog.known_undeclared(self.triton_version))

    @cached_property
    def dist_info(self) -> str | None:
        """The wheel's `.dist-info` folder, if it has exactly one."""
        folders = dist_info_folders(self.archive.files)
        if len(folders) != 1:
            return None
        return folders[0]

    def metadata_file(self, name: str) -> bytes | None:
        """The bytes of a file in `.dist-info`."""
        facts = self.files.get(f"{self.dist_info}/{name}")
        if facts is None:
            return None
        return facts.data

    @cached_property
    def metadata(self) -> MetadataFields:
        """The wheel's METADATA, empty if there is none."""
        return MetadataFields(self.metadata_file("METADATA") or b"")

    @cached_property
    def tags(self) -> list[str]:
        """The tags in WHEEL."""
        return MetadataFields(self.metadata_file("WHEEL") or b"").all("Tag")

    @cached_property
    def target(self) -> WheelTarget:
        """What the wheel is for: by its file name, or by WHEEL if that names no CPython or no known CPU."""
        named = WheelTarget.of(self.filename)
        if (named.python is None or named.platform.arch not in ARCHES) and self.tags:
            return WheelTarget.of(self.tags[0])
        return named

    @cached_property
    def code(self) -> TritonCode:
        """The Triton in the wheel."""
        package = find_package(self.archive.files)
        sources = {}
        for path in paths_inside(package, self.files):
            if source := self.files[f"{package}/{path}"].source:
                sources[path] = source
        return TritonCode(package, paths_inside(package, self.archive.files), sources)

    @cached_property
    def needs(self) -> Needs:
        """The requirements of the wheel's code, less any backend that Triton would not find."""
        if self.registers(Vendor.AMD):
            return self.code.needs
        return self.code.needs._replace(amd=False)

    def entry_points(self) -> configparser.RawConfigParser:
        """The wheel's entry points by group. Raises configparser.Error or UnicodeDecodeError."""
        data = self.metadata_file("entry_points.txt") or b""
        groups = configparser.RawConfigParser(delimiters=["="], default_section="")
        groups.optionxform = str  # type: ignore[assignment,method-assign]
        groups.read_string(data.decode())
        return groups

    def registers(self, vendor: Vendor) -> bool:
        """Whether Triton would find a vendor's backend, if it is there."""
        if not self.code.has(Behaviour.FINDS_BACKENDS_BY_ENTRY_POINT):
            return True
        try:
            groups = self.entry_points()
        except (configparser.Error, UnicodeDecodeError):
            return False
        return groups.has_option(f"{self.code.import_name}.backends", vendor.name.lower())

    @cached_property
    def imports(self) -> ImportGraph:
        """What the package's modules import and define. An unreadable module is assumed to define any name."""
        modules = {}
        for path in self.code.paths:
            if path.endswith(".py"):
                modules[path] = self.modules.get(f"{self.code.package}/{path}", Module())
        return ImportGraph(self.code.import_name, modules, self.code.paths)

    @cached_property
    def start_up(self) -> StartUp:
        """What importing Triton needs, with the backends that it finds as it runs."""
        backend_modules = []
        for folder in (NEW_FOLDER, AMD_BACKEND):
            if any(path.startswith(folder) for path in self.code.files):
                backend = f"{self.code.import_name}/{folder}".replace("/", ".")
                backend_modules += [f"{backend}.compiler", f"{backend}.driver"]
        return self.imports.start_up(backend_modules)

    @cached_property
    def requirements(self) -> set[str]:
        """The packages that installing the wheel always brings, by their likeliest import names."""
        names = set()
        for requirement in self.metadata.all("Requires-Dist"):
            marker = requirement.partition(";")[2]
            if "extra" not in marker:
                distribution = re.split(r"[^\w.-]", requirement)[0]
                names.add(distribution.lower().replace("-", "_"))
        return names

    @property
    def version(self) -> str:
        """The wheel's version, by METADATA or else by the code."""
        return self.metadata.get("Version") or self.code.version

    @cached_property
    def triton_version(self) -> str:
        """The version of the Triton inside, whatever `build --wheel-version` called the wheel."""
        try:
            record = parse_build_record(self.metadata_file(BUILD_RECORD_FILE) or b"")
        except BadWheelError:
            return self.version
        return record.core_version or self.version

    @cached_property
    def binaries(self) -> dict[str, Binary]:
        """Every whole program and library in the wheel."""
        binaries = {}
        for name, facts in self.files.items():
            if facts.binary and facts.binary.whole:
                binaries[name] = facts.binary
        return binaries

    def wrong_platform(self, binary: Binary) -> str | None:
        """A phrase that names the mismatch, if a binary is for another platform than the wheel."""
        if binary.platform == self.target.platform:
            return None
        return f"is for {binary.platform}, in a wheel for {self.target.platform}"

    @cached_property
    def slots(self) -> dict[str, Slot]:
        """The paths where the wheel's code looks for NVIDIA's files; none if it has no NVIDIA backend."""
        if self.code.layout is None:
            return {}
        return needed_files(self.code.layout, self.target.platform)

    def in_slot(self, name: str) -> FileFacts | None:
        """The file that fills one of `slots`, if there is one and it could be read."""
        if name not in self.slots:
            return None
        return self.files.get(self.slots[name].path)

    @cached_property
    def assemblers(self) -> dict[str, str]:
        """The version of each assembler that the wheel's code calls, if it is present and is a real ptxas."""
        versions = {}
        for name in self.code.needs.assemblers:
            facts = self.in_slot(name)
            if facts and facts.is_assembler and facts.tool_version:
                versions[name] = facts.tool_version
        return versions

    @cached_property
    def cuda_versions(self) -> dict[str, Cuda]:
        """The CUDA version of each of `assemblers`."""
        return {name: Cuda.parse(version) for name, version in self.assemblers.items()}

    @cached_property
    def contents_digest(self) -> str:
        """The digest of what the wheel really installs, to compare with the one in its build record."""
        return contents_digest({name: facts.sha256 for name, facts in self.files.items()})


def scan(archive: ZipReader, filename: str, unpack_to: Path | None, shared: SharedScans) -> Contents:
    """Read every member once. Give `unpack_to` only if the archive's paths are known to be safe."""
    return _Scanner(archive, unpack_to, shared).run(filename)


class _Scanner:
    """Reads the members of one archive on several threads, and collects what they find."""

    def __init__(self, archive: ZipReader, unpack_to: Path | None, shared: SharedScans) -> None:
        self._archive = archive
        self._unpack_to = unpack_to
        self._shared = shared
        # The largest member first, so that the others are read in parallel with it.
        self._members = sorted(archive.files.values(), key=lambda member: -member.file_size)
        self._copies = Counter((member.CRC, member.file_size) for member in self._members)
        self._threads = min(parallel.cpu_count(), _MAX_THREADS)
        self._bytes_per_thread = sum(member.file_size for member in self._members) / self._threads

        self._sha256 = ""
        self._files: dict[str, FileFacts] = {}
        self._modules: dict[str, Module] = {}
        self._damage: dict[str, str] = {}

    def run(self, filename: str) -> Contents:
        parallel.run_all(lambda task: task(), self._tasks(), self._threads)
        files = dict(sorted(self._files.items()))
        return Contents(filename, self._archive, self._sha256, files, self._modules, self._damage)

    def _tasks(self) -> list[Callable[[], None]]:
        """The work, with the longest tasks first."""
        python_files = [member for member in self._members if _is_python(member)]
        other_files = [member for member in self._members if not _is_python(member)]
        read_python = [partial(self._read_and_parse, batch) for batch in _batches(python_files)]
        read_others = [partial(self._read, member) for member in other_files]
        return [*read_others[:1], *read_python, self._hash_archive, *read_others[1:]]

    def _hash_archive(self) -> None:
        self._sha256 = sha256_file(self._archive.path)

    def _read(self, member: Member) -> None:
        try:
            self._files[member.filename] = self._facts_of(member)
        except DamagedZipError as error:
            self._damage[member.filename] = error.message

    def _facts_of(self, member: Member) -> FileFacts:
        gather = partial(file_facts.gather, member.filename, partial(self._chunks, member))
        if self._unpack_to is not None:
            return _unpack(member, gather, self._unpack_to / installed_path(member.filename))
        if self._is_worth_sharing(member):
            return self._shared.facts(self._archive, member, gather)
        return gather()

    def _is_worth_sharing(self, member: Member) -> bool:
        """Whether a member is large, and its bytes may come again in this wheel or in another."""
        is_large = member.file_size > _WORTH_SHARING_BYTES
        may_come_again = self._shared.several or self._copies[member.CRC, member.file_size] > 1
        return is_large and may_come_again and not _is_python(member)

    def _chunks(self, member: Member) -> Iterator[bytes]:
        """A member's chunks. One that would finish long after the rest is inflated on a second thread."""
        chunks = self._archive.chunks(member)
        if member.file_size > max(self._bytes_per_thread, _WORTH_TWO_THREADS_BYTES):
            return parallel.ahead(chunks)
        return chunks

    def _read_and_parse(self, python_files: list[Member]) -> None:
        for member in python_files:
            self._read(member)
        readable = [member.filename for member in python_files if member.filename in self._files]
        sources = {}
        for name in readable:
            facts = self._files[name]
            if facts.data is not None:
                sources[facts.sha256] = facts.data
            facts.data = None  # The text is needed only for the parse.
        parsed = self._shared.modules(sources)
        for name in readable:
            sha256 = self._files[name].sha256
            if sha256 in parsed:
                self._modules[name] = parsed[sha256]


def _is_python(member: Member) -> bool:
    return member.filename.endswith(".py")


def _batches(members: Iterable[Member]) -> Iterator[list[Member]]:
    """Group Python files, so that the text that waits to be parsed takes little memory."""
    batch = []
    size = 0
    for member in members:
        batch.append(member)
        size += member.file_size
        if size >= _BATCH_BYTES:
            yield batch
            batch = []
            size = 0
    yield batch


def _unpack(member: Member, gather: Callable[..., FileFacts], path: Path) -> FileFacts:
    """Write a member to `path` while its facts are gathered."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        path.chmod(0o755 if installs_executable(member) else 0o644)
        return gather(file.write)

"""Pinning a CUDA version: finding ptxas, libdevice and cuda.h in NVIDIA's archives, for each CPU."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from ..._catalog.catalog import TOOLKIT_FILE, Catalog
from ..._catalog.documents import load
from ..._catalog.fetch import Fetcher
from ..._catalog.manifest import Artifact, CudaManifest, ToolchainFile
from ..._errors import UsageError
from ..._system import archives
from ..._triton.payload import PARTS, Part
from ..._triton.platform import ARCHES, LINUX, WINDOWS
from ..._triton.vendor_files import ToolScanner
from ..._triton.versions import Cuda
from ..._wheels.binaries import BinaryScanner
from .manifests import pin_origin

# How the path of each file ends, inside an archive.
_PART_PATTERNS: dict[Part, str] = {
    "ptxas": r"bin/ptxas(\.exe)?",
    "libdevice": r"libdevice\.10\.bc",
    "header": r"include/cuda\.h",
}
_LICENSE_PATTERN = r"licen[sc]e(\.txt)?|eula\.txt"
_ANY_ARCH = "any"

_Toolchain = dict[Part, ToolchainFile]


def lock_cuda(catalog: Catalog, cuda: Cuda, fetcher: Fetcher) -> CudaManifest:
    """Pin a CUDA version's three files, for each CPU that has them all.

    The files for Windows are added once they are asked for, and kept from then on.
    """
    with_windows = catalog.system == WINDOWS or _pins_windows(catalog.cuda_manifest_path(cuda))
    origins = sorted({origin.key for origin in catalog.cuda_origins(cuda)})
    found = _CudaArchives(catalog, cuda, fetcher)
    toolchains = {LINUX: found.toolchains(LINUX), WINDOWS: {}}
    if with_windows:
        toolchains[WINDOWS] = found.toolchains(WINDOWS)

    if not toolchains[catalog.system]:
        hint = f"Check that CUDA version in {catalog.cuda_toml_folder(cuda) / TOOLKIT_FILE}."
        raise UsageError(f"No CPU has all three files of CUDA {cuda}.", hint)
    return CudaManifest(
        schema=1,
        origins=tuple(origins),
        arches=toolchains[LINUX],
        windows=toolchains[WINDOWS],
    )


def _pins_windows(path: Path) -> bool:
    try:
        return bool(load(path, CudaManifest).windows)
    except UsageError:  # The manifest is absent or damaged, and about to be rewritten.
        return False


class _Ptxas(NamedTuple):
    """A ptxas binary's CPU and version, read from its bytes."""

    arch: str
    version: str


class _CudaArchives:
    """The archives of one CUDA version."""

    def __init__(self, catalog: Catalog, cuda: Cuda, fetcher: Fetcher) -> None:
        self._cuda = cuda
        self._fetcher = fetcher
        self._folder = catalog.cuda_toml_folder(cuda)
        self._origins = catalog.toolkit.lines[str(cuda)]

    def toolchains(self, system: str) -> dict[str, _Toolchain]:
        """The three files for each CPU that has them all on a system."""
        offered = {part: self._archives_by_arch(part, system) for part in PARTS}
        downloads = []
        for by_arch in offered.values():
            downloads += [(archive, self._folder) for archive in by_arch.values()]
        self._fetcher.prefetch(downloads)

        toolchains = {}
        for ptxas_archive in offered["ptxas"].values():
            ptxas = self._identify_ptxas(ptxas_archive)
            libdevice_archive = _archive_for(ptxas.arch, offered["libdevice"])
            header_archive = _archive_for(ptxas.arch, offered["header"])
            if libdevice_archive is None or header_archive is None:
                continue
            toolchain: _Toolchain = {
                "ptxas": self._pin("ptxas", ptxas_archive, ptxas.version),
                "libdevice": self._pin("libdevice", libdevice_archive),
                "header": self._pin("header", header_archive),
            }
            toolchains[ptxas.arch] = toolchain
        return toolchains

    def _archives_by_arch(self, part: Part, system: str) -> dict[str, Artifact]:
        """The archives that hold a part, by the CPU in their names."""
        by_arch = {}
        for origin in getattr(self._origins, part):
            for archive in pin_origin(origin, self._folder, self._fetcher, system):
                # An index's wheels were chosen by their tags. Other archives have only a name.
                if origin.project or _system_in_name(archive) == system:
                    # Where NVIDIA has uploaded twice for one CPU, the later name is the newer.
                    by_arch[_arch_in_name(archive)] = archive
        return by_arch

    def _identify_ptxas(self, archive: Artifact) -> _Ptxas:
        """Look at the ptxas in an archive, which must be this CUDA version's."""
        data = self._read(archive, self._find(archive, _PART_PATTERNS["ptxas"], "ptxas"))
        binary = BinaryScanner(lambda: [data])
        binary.feed(data)
        tool = ToolScanner()
        tool.feed(data)
        if tool.version is None or Cuda.parse(tool.version) != self._cuda:
            found = tool.version or "not NVIDIA's"
            message = f"The ptxas in {archive.filename} is {found}, not CUDA {self._cuda}'s."
            raise UsageError(message, "Correct cuda.toml.")
        return _Ptxas(binary.finish().arch, tool.version)

    def _pin(self, part: Part, archive: Artifact, version: str | None = None) -> ToolchainFile:
        """Find one part in its archive, and hash it."""
        path = self._find(archive, _PART_PATTERNS[part], part)
        data = self._read(archive, path)
        return ToolchainFile(
            cuda=str(self._cuda),
            version=version or self._version_in_name(archive),
            path=path,
            size=len(data),
            sha256=hashlib.sha256(data).hexdigest(),
            license_path=self._find(archive, _LICENSE_PATTERN, "licence file"),
            archive=archive,
        )

    def _version_in_name(self, archive: Artifact) -> str:
        """The full version in an archive's name, or else only the CUDA version."""
        cuda_version = str(self._cuda)
        found = re.search(rf"-({re.escape(cuda_version)}\.\d+)-", archive.filename)
        if found is None:
            return cuda_version
        return found.group(1)

    def _find(self, archive: Artifact, pattern: str, description: str) -> str:
        """The first path in an archive that ends with this pattern."""
        file = self._fetcher.get(archive, self._folder)
        for name in sorted(archives.names(file, archive.filename)):
            if re.search(rf"(^|/)({pattern})$", name, re.IGNORECASE):
                return name
        message = f"{archive.filename} holds no {description}."
        raise UsageError(message, "Correct its entry in cuda.toml.")

    def _read(self, archive: Artifact, path: str) -> bytes:
        file = self._fetcher.get(archive, self._folder)
        return archives.read(file, archive.filename, path)


def _archive_for(arch: str, by_arch: dict[str, Artifact]) -> Artifact | None:
    return by_arch.get(arch) or by_arch.get(_ANY_ARCH)


def _system_in_name(archive: Artifact) -> str:
    if "win" in archive.filename:
        return WINDOWS
    return LINUX


def _arch_in_name(archive: Artifact) -> str:
    name = archive.filename.replace("sbsa", "aarch64").replace("amd64", "x86_64")
    for arch in ARCHES:
        if arch in name:
            return arch
    return _ANY_ARCH

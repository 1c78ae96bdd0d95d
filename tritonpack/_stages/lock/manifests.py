"""Turning recipes into manifests, which pin each input by its hash."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from ..._errors import FetchError, UsageError
from ..._model import source_inputs
from ..._model.catalog import C_COMPILER, Catalog, CatalogEntry
from ..._model.documents import load
from ..._model.manifest import CudaManifest, RecipeManifest, ToolchainFile
from ..._model.origin import Artifact, Origin
from ..._model.recipe import Source
from ..._system import archives
from ..._system.package_index import Link
from ..._triton.nvidia import files as nvidia_files
from ..._triton.nvidia.versions import Cuda
from ..._triton.payload import PARTS, Part
from ..._triton.platform import ARCHES, LINUX, WINDOWS, Platform
from ..._triton.versions import Python
from ..._wheels.binaries import BinaryScanner
from ..._wheels.tags import ANY_PLATFORM, WheelTarget
from ..fetch import Fetcher

_MEMBERS: dict[Part, str] = {
    "ptxas": r"bin/ptxas(\.exe)?",
    "libdevice": r"libdevice\.10\.bc",
    "header": r"include/cuda\.h",
}


def lock_recipe(
    entry: CatalogEntry, fetcher: Fetcher, pins: Mapping[str, str] | None, commit: str | None
) -> RecipeManifest:
    """Pin a recipe's inputs.

    Source inputs at a URL are fetched only when `pins` is given; otherwise they keep what they had.
    """
    recipe, folder, before = entry.recipe, entry.path.parent, entry.manifest
    locked = {origin.key: _artifacts(origin, folder, fetcher, _is_cpython, recipe.system) for origin in recipe.release}
    unlocked = []
    if (source := recipe.source) is not None:
        for text, requirement in source_inputs.requirements(entry).items():
            locked[text] = _requirement(requirement, source, fetcher, before.inputs.get(text, ()))
        own = source_inputs.inputs(source, source_inputs.recipe_pins(source))
        asked = [*source_inputs.inputs(source, pins), *filter(None, [source.archive])] if pins is not None else []
        # Another commit's inputs are added to the recipe's own, and do not replace them.
        for origin in {origin.key: origin for origin in [*own, *filter(None, [source.archive]), *asked]}.values():
            if origin.url is None or (origin in asked and origin.key not in before.inputs):
                locked[origin.key] = _artifacts(origin, folder, fetcher, lambda link: True)
            elif origin.key in before.inputs:
                locked[origin.key] = before.inputs[origin.key]
            else:
                unlocked.append(origin.key)
    commits = {}
    if recipe.commit is None and recipe.tag is not None:
        if commit := commit or entry.commit:
            commits[recipe.tag] = commit
        else:
            unlocked.append(f"the commit of {recipe.tag}")
    return RecipeManifest(schema=1, inputs=locked, commits=commits, unlocked=tuple(sorted(unlocked)))


def lock_line(catalog: Catalog, cuda: Cuda, fetcher: Fetcher) -> CudaManifest:
    """Pin a CUDA line's three files, for each CPU that has them all. Windows's are added once they are asked for."""
    with_windows = catalog.system == WINDOWS or _pins_windows(catalog.cuda_manifest_path(cuda))
    manifest = CudaManifest(
        schema=1,
        origins=tuple(sorted({origin.key for origin in catalog.line_origins(cuda)})),
        arches=_toolchains(catalog, cuda, fetcher, LINUX),
        windows=_toolchains(catalog, cuda, fetcher, WINDOWS) if with_windows else {},
    )
    if not (manifest.windows if catalog.system == WINDOWS else manifest.arches):
        toolkit = catalog.line_folder(cuda) / "cuda.toml"
        raise UsageError(f"No CPU has all three files of CUDA {cuda}.", f"Check that line in {toolkit}.")
    return manifest


def _pins_windows(path: Path) -> bool:
    try:
        return bool(load(path, CudaManifest).windows)
    except UsageError:  # It is absent or damaged, and about to be written anew.
        return False


def _toolchains(catalog: Catalog, cuda: Cuda, fetcher: Fetcher, system: str) -> dict[str, dict[Part, ToolchainFile]]:
    folder, line = catalog.line_folder(cuda), catalog.toolkit.lines[str(cuda)]
    offered = {
        part: [
            file
            for origin in getattr(line, part)
            for file in _artifacts(origin, folder, fetcher, lambda link: True, system)
            if origin.project or ("win" in file.filename) == (system == WINDOWS)
        ]
        for part in PARTS
    }
    # Where NVIDIA has uploaded twice for one CPU, the later name is the later upload.
    chosen = {part: {_arch_in_name(file): file for file in files} for part, files in offered.items()}
    fetcher.prefetch((file, folder) for files in chosen.values() for file in files.values())
    arches: dict[str, dict[Part, ToolchainFile]] = {}
    for archive in chosen["ptxas"].values():
        ptxas = archives.read(
            fetcher.get(archive, folder), archive.filename, _member(fetcher, folder, archive, "ptxas")
        )
        arch, version = _identify_ptxas(ptxas, archive, cuda)
        files = {
            part: archive if part == "ptxas" else chosen[part].get(arch) or chosen[part].get(None) for part in PARTS
        }
        if all(files.values()):
            arches[arch] = {
                part: _pin(fetcher, folder, file, part, cuda, version) for part, file in files.items() if file
            }
    return arches


def lock_c_compiler(catalog: Catalog, fetcher: Fetcher) -> RecipeManifest:
    """Pin the compiler of `--standalone`. Earlier ones stay, for `rebuild`."""
    files = _artifacts(C_COMPILER, Path(), fetcher, lambda link: True)
    return RecipeManifest(1, catalog.c_compilers | {C_COMPILER.key: files})


def _arch_in_name(file: Artifact) -> str | None:
    name = file.filename.replace("sbsa", "aarch64").replace("amd64", "x86_64")
    return next((arch for arch in ARCHES if arch in name), None)


def _identify_ptxas(data: bytes, archive: Artifact, cuda: Cuda) -> tuple[str, str]:
    binary, tool = BinaryScanner(lambda: [data]), nvidia_files.ToolScanner()
    binary.feed(data)
    tool.feed(data)
    if tool.version is None or Cuda.parse(tool.version) != cuda:
        found = tool.version or "not NVIDIA's"
        raise UsageError(f"The ptxas in {archive.filename} is {found}, not CUDA {cuda}'s.", "Correct cuda.toml.")
    return binary.finish().arch, tool.version


def _member(fetcher: Fetcher, folder: Path, archive: Artifact, part: Part | None) -> str:
    """The path of a part or, for None, of NVIDIA's licence."""
    pattern = _MEMBERS[part] if part else r"licen[sc]e(\.txt)?|eula\.txt"
    names = archives.names(fetcher.get(archive, folder), archive.filename)
    matches = sorted(name for name in names if re.search(rf"(^|/)({pattern})$", name, re.IGNORECASE))
    if not matches:
        raise UsageError(f"{archive.filename} holds no {part or 'licence file'}.", "Correct its entry in cuda.toml.")
    return matches[0]


def _pin(fetcher: Fetcher, folder: Path, archive: Artifact, part: Part, cuda: Cuda, version: str) -> ToolchainFile:
    """Find one part in its archive, and hash it."""
    path = _member(fetcher, folder, archive, part)
    data = archives.read(fetcher.get(archive, folder), archive.filename, path)
    named = re.search(rf"-({re.escape(str(cuda))}\.\d+)-", archive.filename)
    return ToolchainFile(
        cuda=str(cuda),
        version=version if part == "ptxas" else named.group(1) if named else str(cuda),
        path=path,
        size=len(data),
        sha256=hashlib.sha256(data).hexdigest(),
        license_path=_member(fetcher, folder, archive, None),
        archive=archive,
    )


def _is_cpython(link: Link) -> bool:
    return WheelTarget.of(link.filename).python is not None


def _wheels(project: str, fetcher: Fetcher, system: str = LINUX) -> Iterator[tuple[Version, Link]]:
    platforms = map(Platform.linux, ARCHES) if system == LINUX else [Platform.default(system)]
    wanted = (ANY_PLATFORM, *platforms)
    for link in sorted(fetcher.index.files(project)):
        portable = WheelTarget.of(link.filename).platform in wanted
        only_musl = "musllinux" in link.filename and "manylinux" not in link.filename
        try:
            if portable and not only_musl:
                yield parse_wheel_filename(link.filename)[1], link
        except (InvalidWheelFilename, InvalidVersion):
            continue


def _artifacts(
    origin: Origin, folder: Path, fetcher: Fetcher, keep: Callable[[Link], bool], system: str = LINUX
) -> tuple[Artifact, ...]:
    """Pin the files of an origin: those of a release's wheels that `keep` accepts, or one file."""
    if origin.project is not None:
        links = [link for version, link in _wheels(origin.project, fetcher, system) if str(version) == origin.version]
        if not (links := list(filter(keep, links))):
            raise FetchError(
                f"The index has no {system.title()} wheel of {origin.key}.", "Check the version and --index-url."
            )
        return tuple(_from_link(origin.project, link, fetcher) for link in links)
    url = origin.url or (folder / str(origin.path)).absolute().as_uri()
    filename = PurePosixPath(unquote(urlsplit(url).path)).name or "download"
    sha256, size = fetcher.discover(url, filename)
    if origin.sha256 not in (None, sha256):
        raise FetchError(f"{filename} has SHA-256 {sha256}, but the recipe says {origin.sha256}.", "Find out why.")
    return (Artifact(url=origin.url, path=origin.path, filename=filename, size=size, sha256=sha256),)


def _from_link(project: str, link: Link, fetcher: Fetcher) -> Artifact:
    sha256, size = link.sha256, link.size
    if size is None and sha256 is not None:
        size = fetcher.cached_size(sha256)
    if sha256 is None or size is None:
        sha256, size = fetcher.discover(link.url, link.filename)
        if link.sha256 not in (None, sha256):
            raise FetchError(f"{link.filename} does not match the hash that its index gives.", "Try another mirror.")
    return Artifact(project=project, filename=link.filename, size=size, sha256=sha256)


def _requirement(
    requirement: Requirement, source: Source, fetcher: Fetcher, before: Sequence[Artifact]
) -> tuple[Artifact, ...]:
    """The newest release that suits every Python of the recipe; an earlier choice stands while it still does."""
    releases: dict[Version, list[Link]] = {}
    for version, link in _wheels(requirement.name, fetcher):
        if all(_supports(link, Python.parse(python)) for python in source.pythons):
            releases.setdefault(version, []).append(link)
    allowed = list(requirement.specifier.filter(releases))
    kept = [version for version in allowed if before and version == parse_wheel_filename(before[0].filename)[1]]
    current = [version for version in allowed if not releases[version][0].yanked]
    if not allowed:
        pythons = ", ".join(source.pythons)
        raise FetchError(f"The index has no wheel of {requirement} for Python {pythons}.", "Change source.requires.")
    return tuple(_from_link(requirement.name, link, fetcher) for link in releases[max(kept or current or allowed)])


def _supports(link: Link, python: Python) -> bool:
    try:
        return SpecifierSet(link.requires_python or "").contains(f"3.{python.minor}.99")
    except InvalidSpecifier:
        return True

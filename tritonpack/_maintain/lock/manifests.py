"""Pinning a recipe's inputs by their hashes, and listing the files inside its published wheels."""

import hashlib
import zipfile
import zlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from ..._catalog import source_inputs
from ..._catalog.catalog import C_COMPILER, Catalog, CatalogEntry
from ..._catalog.fetch import Fetcher
from ..._catalog.manifest import Artifact, FileList, Hashes, Origin, RecipeManifest, listed_path, short_hash
from ..._catalog.recipe import Source
from ..._errors import BadWheelError, FetchError
from ..._system import parallel
from ..._system.package_index import Link
from ..._triton.platform import ARCHES, LINUX, Platform
from ..._triton.versions import Python
from ..._wheels.dist_info import MAX_METADATA_BYTES, Row, dist_info_folders, hex_digest, parse_record
from ..._wheels.tags import ANY_PLATFORM, WheelTarget

_PARALLEL_READS = 4


def lock_recipe(
    entry: CatalogEntry, fetcher: Fetcher, pins: Mapping[str, str] | None, commit: str | None
) -> RecipeManifest:
    """Pin a recipe's inputs.

    Source inputs at a URL are fetched only when `pins` is given, and otherwise keep what they had.
    `commit` is what the recipe's tag has just been resolved to.
    """
    recipe = entry.recipe
    folder = entry.path.parent
    earlier = entry.manifest.inputs
    locked: dict[str, tuple[Artifact, ...]] = {}
    unlocked = []

    for origin in recipe.release:
        locked[origin.key] = pin_origin(origin, folder, fetcher, recipe.system, cpython_only=True)

    source = recipe.source
    if source is not None:
        pythons = sorted({target.python for target in source.targets if target.python})
        for key, requirement in source_inputs.requirements(entry).items():
            locked[key] = _pin_requirement(requirement, pythons, fetcher, earlier.get(key, ()))
        own = _source_origins(source, source_inputs.recipe_pins(source))
        asked = {}
        if pins is not None:
            asked = _source_origins(source, pins)
        # Another commit's inputs are added to the recipe's own, and do not replace them.
        for key, origin in (own | asked).items():
            if origin.url is None or (key in asked and key not in earlier):
                locked[key] = pin_origin(origin, folder, fetcher)
            elif key in earlier:
                locked[key] = earlier[key]
            else:
                unlocked.append(key)

    commits = {}
    if recipe.commit is None and recipe.tag is not None:
        commit = commit or entry.commit
        if commit:
            commits[recipe.tag] = commit
        else:
            unlocked.append(f"the commit of {recipe.tag}")
    unlocked.sort()
    return RecipeManifest(schema=1, inputs=locked, commits=commits, unlocked=tuple(unlocked))


def confirmed(
    entry: CatalogEntry, item: Origin, files: tuple[Artifact, ...], sha256: str, fetcher: Fetcher
) -> tuple[Artifact, ...]:
    """An input's pinned files, which must have the hash that the source gives. An earlier lock's are fetched anew."""
    if files == entry.manifest.inputs.get(item.key) and files[0].sha256 != sha256:
        files = pin_origin(item, entry.path.parent, fetcher)
    for file in files:
        if file.sha256 != sha256:
            raise FetchError(
                f"{file.filename} has SHA-256 {file.sha256}, but the source says {sha256}.",
                "Nothing was locked. Either the recipe's url or pins name another file, or the host has changed it.",
            )
    return files


def lock_c_compiler(catalog: Catalog, fetcher: Fetcher) -> RecipeManifest:
    """Pin the compiler of `--standalone`. Earlier ones stay, for `rebuild`."""
    files = pin_origin(C_COMPILER, Path(), fetcher)
    return RecipeManifest(schema=1, inputs=catalog.c_compilers | {C_COMPILER.key: files})


def lock_file_list(entry: CatalogEntry, wheels: Sequence[Artifact], fetcher: Fetcher) -> FileList:
    """List the files of a recipe's published wheels."""
    misrecorded = {f"triton/{path}" for path in entry.recipe.misrecorded}

    def read_hashes(file: IO[bytes]) -> Hashes:
        return _read_hashes(file, misrecorded)

    def files_of(wheel: Artifact) -> Hashes:
        try:
            return fetcher.look_into(wheel, entry.path.parent, read_hashes)
        except (zipfile.BadZipFile, zlib.error, BadWheelError) as error:
            message = f"Cannot list the files of {wheel.filename}: {error}."
            raise BadWheelError(message, f"Check `release` in {entry.path}.") from None

    found = parallel.run_all(files_of, wheels, _PARALLEL_READS)
    return FileList.of({wheel.sha256: files for wheel, files in zip(wheels, found, strict=True)})


def pin_origin(
    origin: Origin, folder: Path, fetcher: Fetcher, system: str = LINUX, cpython_only: bool = False
) -> tuple[Artifact, ...]:
    """Pin a release's wheels for one system, or else the one file at a URL or a path."""
    if origin.project is None:
        return (_pin_file(origin, folder, fetcher),)
    links = []
    for link in _wheels(origin.project, fetcher, system):
        if cpython_only and WheelTarget.of(link.filename).python is None:
            continue
        if str(_version_of(link.filename)) == origin.version:
            links.append(link)
    if not links:
        message = f"The index has no {system.title()} wheel of {origin.key}."
        raise FetchError(message, "Check the version and --index-url.")
    return tuple(_pin_link(origin.project, link, fetcher) for link in links)


def _pin_requirement(
    requirement: Requirement, pythons: Sequence[Python], fetcher: Fetcher, earlier: Sequence[Artifact]
) -> tuple[Artifact, ...]:
    """Pin the newest release that suits all `pythons`. An earlier pin is kept while it still suits them."""
    releases: dict[Version, list[Link]] = {}
    for link in _wheels(requirement.name, fetcher, LINUX):
        if all(_supports(link, python) for python in pythons):
            releases.setdefault(_version_of(link.filename), []).append(link)
    allowed = list(requirement.specifier.filter(releases))
    if not allowed:
        message = f"The index has no wheel of {requirement} for Python {', '.join(map(str, pythons))}."
        raise FetchError(message, "Change source.requires.")

    if earlier and _version_of(earlier[0].filename) in allowed:
        chosen = _version_of(earlier[0].filename)
    else:
        not_yanked = [version for version in allowed if not releases[version][0].yanked]
        chosen = max(not_yanked or allowed)
    return tuple(_pin_link(requirement.name, link, fetcher) for link in releases[chosen])


def _wheels(project: str, fetcher: Fetcher, system: str) -> list[Link]:
    """A project's wheels that can be used on a system, in the order of their names."""
    platforms = [ANY_PLATFORM, *_platforms_of(system)]
    wheels = []
    for link in sorted(fetcher.index.files(project)):
        only_musl = "musllinux" in link.filename and "manylinux" not in link.filename
        if only_musl or not _is_wheel(link.filename):
            continue
        if WheelTarget.of(link.filename).platform in platforms:
            wheels.append(link)
    return wheels


def _platforms_of(system: str) -> list[Platform]:
    if system == LINUX:
        return [Platform.linux(arch) for arch in ARCHES]
    return [Platform.default(system)]


def _is_wheel(filename: str) -> bool:
    try:
        parse_wheel_filename(filename)
    except (InvalidWheelFilename, InvalidVersion):
        return False
    return True


def _version_of(wheel_filename: str) -> Version:
    _, version, _, _ = parse_wheel_filename(wheel_filename)
    return version


def _supports(link: Link, python: Python) -> bool:
    """Whether a wheel's Requires-Python admits the latest patch of this Python."""
    try:
        return SpecifierSet(link.requires_python or "").contains(f"3.{python.minor}.99")
    except InvalidSpecifier:
        return True


def _pin_file(origin: Origin, folder: Path, fetcher: Fetcher) -> Artifact:
    url = origin.url or (folder / str(origin.path)).absolute().as_uri()
    filename = PurePosixPath(unquote(urlsplit(url).path)).name or "download"
    sha256, size = fetcher.discover(url, filename)
    if origin.sha256 not in (None, sha256):
        message = f"{filename} has SHA-256 {sha256}, but the recipe says {origin.sha256}."
        raise FetchError(message, "Find out why.")
    return Artifact(url=origin.url, path=origin.path, filename=filename, size=size, sha256=sha256)


def _pin_link(project: str, link: Link, fetcher: Fetcher) -> Artifact:
    """Pin a wheel on an index. It is fetched only if its hash or size cannot be had otherwise."""
    sha256 = link.sha256
    size = link.size
    if size is None and sha256 is not None:
        size = fetcher.cached_size(sha256)
    if sha256 is None or size is None:
        sha256, size = fetcher.discover(link.url, link.filename)
        if link.sha256 not in (None, sha256):
            message = f"{link.filename} does not match the hash that its index gives."
            raise FetchError(message, "Try another mirror.")
    return Artifact(project=project, filename=link.filename, size=size, sha256=sha256)


def _read_hashes(file: IO[bytes], misrecorded: Collection[str]) -> Hashes:
    """Each file's hash from RECORD, or from its bytes where RECORD has none or a wrong one."""
    hashes = {}
    with zipfile.ZipFile(file) as archive:
        recorded = _recorded_hashes(archive)
        for member in archive.infolist():
            path = listed_path(member.filename)
            if path is None or member.is_dir():
                continue
            sha256 = recorded.get(member.filename)
            if sha256 is None or path in misrecorded:
                sha256 = _hash_member(archive, member)
            hashes[path] = short_hash(sha256)
    return hashes


def _recorded_hashes(archive: zipfile.ZipFile) -> dict[str, str | None]:
    names = archive.namelist()
    rows: dict[str, Row] = {}
    for folder in dist_info_folders(names):
        if f"{folder}/RECORD" in names:
            with archive.open(f"{folder}/RECORD") as record:
                rows |= parse_record(record.read(MAX_METADATA_BYTES))
    return {name: hex_digest(row.digest) for name, row in rows.items()}


def _hash_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> str:
    with archive.open(member) as content:
        assert isinstance(content, zipfile.ZipExtFile)
        return hashlib.file_digest(content, "sha256").hexdigest()


def _source_origins(source: Source, pins: Mapping[str, str]) -> dict[str, Origin]:
    """The prebuilt inputs for these pins, and any archive of the source, by their keys."""
    origins: dict[str, Origin] = {item.key: item for item in source_inputs.inputs(source, pins)}
    if source.archive is not None:
        origins[source.archive.key] = source.archive
    return origins

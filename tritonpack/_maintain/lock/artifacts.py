"""Finding the files of one origin or build requirement, with their sizes and hashes."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from ..._catalog.fetch import Fetcher
from ..._catalog.manifest import Artifact, Origin
from ..._errors import FetchError
from ..._system.package_index import Link
from ..._triton.platform import ARCHES, LINUX, Platform
from ..._triton.versions import Python
from ..._wheels.tags import ANY_PLATFORM, WheelTarget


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


def pin_requirement(
    requirement: Requirement, pythons: Sequence[str], fetcher: Fetcher, earlier: Sequence[Artifact]
) -> tuple[Artifact, ...]:
    """Pin the newest release that suits all `pythons`. An earlier choice stands while it does."""
    releases: dict[Version, list[Link]] = {}
    for link in _wheels(requirement.name, fetcher, LINUX):
        if all(_supports(link, Python.parse(python)) for python in pythons):
            releases.setdefault(_version_of(link.filename), []).append(link)
    allowed = list(requirement.specifier.filter(releases))
    if not allowed:
        message = f"The index has no wheel of {requirement} for Python {', '.join(pythons)}."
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

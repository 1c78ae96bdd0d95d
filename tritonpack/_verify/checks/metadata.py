"""The `wheel.*` checks of a wheel's name and metadata: what pip and an index would refuse."""

import re
from collections.abc import Iterator
from posixpath import basename
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, canonicalize_version, parse_wheel_filename

from ..._report.results import Check
from ..._scan.contents import Contents
from ..._text import listing
from ..._triton.versions import numbers
from ..._wheels.dist_info import MetadataFields
from .register import failed, passed, unless_any, warned

_METADATA_FILES = ("METADATA", "WHEEL")
_DATA_FOLDERS = ("purelib", "platlib", "headers", "scripts", "data")
_SINGLE_FIELDS = ("Metadata-Version", "Name", "Version", "Requires-Python")
_REMOTE_URL = re.compile(r"(\w+\+)?(https?|ssh|git)://", re.IGNORECASE)


class _Claim(NamedTuple):
    """The name and version that one place in a wheel gives."""

    place: str
    name: str
    version: str

    def __str__(self) -> str:
        return f"{self.place} says {self.name} {self.version}"

    def canonical(self) -> tuple[str, str]:
        """The name and version as installers compare them."""
        return canonicalize_name(self.name), canonicalize_version(self.version[:200])


def check_metadata(wheel: Contents) -> Iterator[Check]:
    """Every check of the file name and of `.dist-info`, but for RECORD and the entry points."""
    claims = []
    try:
        name, version, _, tags = parse_wheel_filename(wheel.filename)
    except (InvalidWheelFilename, ValueError) as error:
        yield failed("wheel.filename", str(error))
    else:
        yield passed("wheel.filename")
        yield _check_tags(wheel, {str(tag) for tag in tags})
        claims.append(_Claim("the file name", name, str(version)))
    yield _check_fields(wheel, claims)
    yield unless_any("wheel.format", list(_format_problems(wheel)))
    yield _check_resolution(wheel)
    yield _check_licenses(wheel)


def _check_tags(wheel: Contents, in_file_name: set[str]) -> Check:
    if in_file_name == set(wheel.tags):
        return passed("wheel.tags")
    named = listing(sorted(in_file_name))
    inside = listing(wheel.tags) or "none"
    return failed("wheel.tags", f"the file name has {named}; WHEEL has {inside}")


def _check_fields(wheel: Contents, file_name_claims: list[_Claim]) -> Check:
    """Check that all places agree on the name and version, and that the requirements can be met."""
    if wheel.dist_info is None:
        return failed("wheel.metadata", "there is not exactly one .dist-info folder")
    missing = [name for name in _METADATA_FILES if wheel.metadata_file(name) is None]
    problems = [f"{name} is missing or unreadable" for name in missing]

    name, _, version = wheel.dist_info.removesuffix(".dist-info").rpartition("-")
    claims = [*file_name_claims, _Claim(".dist-info", name, version)]
    if "METADATA" not in missing:
        claims.append(_Claim("METADATA", wheel.metadata.get("Name"), wheel.metadata.get("Version")))
    if len({claim.canonical() for claim in claims}) > 1:
        problems += [str(claim) for claim in claims]

    if problem := _requires_python_problem(wheel):
        problems.append(problem)
    for requirement in wheel.metadata.all("Requires-Dist"):
        if problem := _requirement_problem(requirement):
            problems.append(problem)
    return unless_any("wheel.metadata", problems)


def _requires_python_problem(wheel: Contents) -> str | None:
    try:
        allowed = SpecifierSet(wheel.metadata.get("Requires-Python"))
    except InvalidSpecifier:
        return "Requires-Python does not parse"
    python = wheel.target.python
    if python is None:
        return None
    first_and_last = (f"3.{python.minor}.0", f"3.{python.minor}.99")
    if any(release in allowed for release in first_and_last):
        return None
    return f"Requires-Python is {allowed}, which rules out the Python {python} of its tag"


def _requirement_problem(text: str) -> str | None:
    try:
        url = Requirement(text).url
    except (InvalidRequirement, RecursionError):
        return f"the requirement {text!r} does not parse"
    if url is not None and not _REMOTE_URL.match(url):
        return f"the requirement {text!r} names a file on the machine that built the wheel"
    return None


def _format_problems(wheel: Contents) -> Iterator[str]:
    """What makes an installer give up on a wheel, whatever its name and version."""
    yield from _encoding_problems(wheel)
    yield from _format_version_problems(wheel)
    for field in _SINGLE_FIELDS:
        if len(wheel.metadata.all(field)) > 1:
            yield f"METADATA has {field} twice"
    yield from _misplaced_data_files(wheel)


def _encoding_problems(wheel: Contents) -> Iterator[str]:
    for name in _METADATA_FILES:
        data = wheel.metadata_file(name) or b""
        try:
            data.decode()
        except UnicodeDecodeError as error:
            yield f"{name} is not UTF-8 (byte {error.start})"


def _format_version_problems(wheel: Contents) -> Iterator[str]:
    wheel_file = wheel.metadata_file("WHEEL")
    if wheel_file is not None:
        version = MetadataFields(wheel_file).get("Wheel-Version")
        if _major(version) != 1:
            yield f"Wheel-Version is {version or 'missing'}, and installers read only 1.x"
    if wheel.metadata_file("METADATA") is not None:
        version = wheel.metadata.get("Metadata-Version")
        if _major(version) not in (1, 2):
            yield f"Metadata-Version is {version or 'missing'}, and installers read only 1.x and 2.x"


def _major(version: str) -> int | None:
    parts = numbers(version)
    if not parts:
        return None
    return parts[0]


def _misplaced_data_files(wheel: Contents) -> Iterator[str]:
    choices = "{" + ",".join(_DATA_FOLDERS) + "}"
    prefixes = tuple(f"{folder}/" for folder in _DATA_FOLDERS)
    for name in wheel.archive.files:
        top, _, inside = name.partition("/")
        if top.endswith(".data") and not inside.startswith(prefixes):
            yield f"{name} is not in one of {top}/{choices}/"


def _check_resolution(wheel: Contents) -> Check:
    """Warn of metadata that installs, but that trips a resolver which has torch to satisfy too."""
    problems = []
    local_version = wheel.version.partition("+")[2]
    labels = re.split(r"[._-]", local_version)
    for label in sorted(set(labels)):
        if labels.count(label) > 1:
            problems.append(f"its version has {label} twice")
    if "torch" in wheel.requirements:
        problems.append("it requires torch, which requires it")
    for requirement in wheel.metadata.all("Requires-Dist"):
        name, _, url = requirement.partition("@")
        if _REMOTE_URL.match(url.strip()):
            problems.append(f"it requires {name.strip()} by its URL, which indexes refuse")
    if problems:
        return warned("wheel.resolution", listing(problems))
    return passed("wheel.resolution")


def _check_licenses(wheel: Contents) -> Check:
    # Before metadata 2.4 the field was setuptools' own, and the files lay directly in .dist-info.
    is_legacy = numbers(wheel.metadata.get("Metadata-Version")) < (2, 4)
    absent = []
    for name in wheel.metadata.all("License-File"):
        places = [f"{wheel.dist_info}/licenses/{name}"]
        if is_legacy:
            places.append(f"{wheel.dist_info}/{basename(name)}")
        if not any(place in wheel.archive.files for place in places):
            absent.append(name)
    return unless_any("wheel.licenses", absent, "declared but absent")

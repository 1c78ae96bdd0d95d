"""The `wheel.*` checks of a wheel's name and metadata: what pip and an index would refuse."""

import re
from collections.abc import Iterator

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, canonicalize_version, parse_wheel_filename

from ..._model.checks import failed, passed, unless_any, warned
from ..._model.report import Check
from ..._text import listing
from ..._triton.versions import numbers
from ..._wheels.dist_info import MetadataFields
from .contents import Contents

_DATA_FOLDERS = ("purelib", "platlib", "headers", "scripts", "data")
_SINGLE_FIELDS = ("Metadata-Version", "Name", "Version", "Requires-Python")
_REMOTE_URL = re.compile(r"(\w+\+)?(https?|ssh|git)://", re.IGNORECASE)


def check_metadata(wheel: Contents) -> Iterator[Check]:
    """Every check of the file name and of `.dist-info`, but for RECORD and the entry points."""
    yield from _check_identity(wheel)
    yield unless_any("wheel.format", list(_format_problems(wheel)))
    yield _check_resolution(wheel)
    yield _check_licenses(wheel)


def _check_identity(wheel: Contents) -> Iterator[Check]:
    claims = {}
    try:
        name, version, _, tags = parse_wheel_filename(wheel.filename)
    except (InvalidWheelFilename, ValueError) as error:
        yield failed("wheel.filename", str(error))
    else:
        yield passed("wheel.filename")
        claims["the file name"] = (str(name), str(version))
        named = {str(tag) for tag in tags}
        if named == set(wheel.tags):
            yield passed("wheel.tags")
        else:
            inside = listing(wheel.tags) or "none"
            yield failed("wheel.tags", f"the file name has {listing(sorted(named))}; WHEEL has {inside}")
    yield unless_any("wheel.metadata", list(_metadata_problems(wheel, claims)))


def _metadata_problems(wheel: Contents, claims: dict[str, tuple[str, str]]) -> Iterator[str]:
    if wheel.dist_info is None:
        yield "there is not exactly one .dist-info folder"
        return
    missing = [name for name in ("METADATA", "WHEEL") if wheel.metadata_file(name) is None]
    yield from (f"{name} is missing or unreadable" for name in missing)
    folder_name, _, folder_version = wheel.dist_info.removesuffix(".dist-info").rpartition("-")
    claims[".dist-info"] = (folder_name, folder_version)
    if "METADATA" not in missing:
        claims["METADATA"] = (wheel.metadata.get("Name"), wheel.metadata.get("Version"))
    if len({(canonicalize_name(name), canonicalize_version(version[:200])) for name, version in claims.values()}) > 1:
        yield from (f"{place} says {name} {version}" for place, (name, version) in claims.items())
    try:
        pythons = SpecifierSet(wheel.metadata.get("Requires-Python"))
    except InvalidSpecifier:
        yield "Requires-Python does not parse"
    else:
        python = wheel.target.python
        if python is not None and not any(f"3.{python.minor}.{patch}" in pythons for patch in (0, 99)):
            yield f"Requires-Python is {pythons}, which rules out the Python {python} of its tag"
    for text in wheel.metadata.all("Requires-Dist"):
        try:
            url = Requirement(text).url
        except (InvalidRequirement, RecursionError):
            yield f"the requirement {text!r} does not parse"
        else:
            if url is not None and not _REMOTE_URL.match(url):
                yield f"the requirement {text!r} names a file on the machine that built the wheel"


def _format_problems(wheel: Contents) -> Iterator[str]:
    """What makes an installer give up on a wheel, whatever its name and version."""
    files = {name: data for name in ("METADATA", "WHEEL") if (data := wheel.metadata_file(name)) is not None}
    for name, data in files.items():
        try:
            data.decode()
        except UnicodeDecodeError as error:
            yield f"{name} is not UTF-8 (byte {error.start})"
    if "WHEEL" in files and numbers(version := MetadataFields(files["WHEEL"]).get("Wheel-Version"))[:1] != (1,):
        yield f"Wheel-Version is {version or 'missing'}, and installers read only 1.x"
    if "METADATA" in files and numbers(version := wheel.metadata.get("Metadata-Version"))[:1] not in ((1,), (2,)):
        yield f"Metadata-Version is {version or 'missing'}, and installers read only 1.x and 2.x"
    yield from (f"METADATA has {field} twice" for field in _SINGLE_FIELDS if len(wheel.metadata.all(field)) > 1)
    for name in wheel.archive.files:
        top, folder, *rest = [*name.split("/"), ""]
        if top.endswith(".data") and (folder not in _DATA_FOLDERS or rest == [""]):
            yield f"{name} is not in one of {top}/{{{','.join(_DATA_FOLDERS)}}}/"


def _check_resolution(wheel: Contents) -> Check:
    """Warn of metadata that installs, but that trips a resolver which has torch to satisfy too."""
    labels = re.split(r"[._-]", wheel.version.partition("+")[2])
    problems = [f"its version has {label} twice" for label in sorted(set(labels)) if labels.count(label) > 1]
    if "torch" in wheel.requirements:
        problems.append("it requires torch, which requires it")
    for text in wheel.metadata.all("Requires-Dist"):
        name, _, url = text.partition("@")
        if _REMOTE_URL.match(url.strip()):
            problems.append(f"it requires {name.strip()} by its URL, which indexes refuse")
    return warned("wheel.resolution", listing(problems)) if problems else passed("wheel.resolution")


def _check_licenses(wheel: Contents) -> Check:
    # Before metadata 2.4 the field was setuptools' own, and the files lay directly in .dist-info.
    legacy = numbers(wheel.metadata.get("Metadata-Version")) < (2, 4)
    absent = [
        name
        for name in wheel.metadata.all("License-File")
        if f"{wheel.dist_info}/licenses/{name}" not in wheel.archive.files
        and not (legacy and f"{wheel.dist_info}/{name.rpartition('/')[2]}" in wheel.archive.files)
    ]
    return unless_any("wheel.licenses", absent, "declared but absent")

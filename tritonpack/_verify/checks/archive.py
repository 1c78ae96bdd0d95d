"""The `zip.*` and `wheel.*` checks that apply to any wheel: its archive, RECORD, binaries, name and metadata."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from posixpath import basename
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, canonicalize_version, parse_wheel_filename

from ..._errors import BadWheelError
from ..._report.results import Check
from ..._scan.contents import Contents
from ..._text import listing, size_text
from ..._triton.platform import LINUX
from ..._triton.versions import numbers
from ..._wheels import dist_info, manylinux, zip_rules
from ..._wheels.dist_info import MetadataFields
from ..._wheels.zip_reader import ZipReader
from .register import failed, passed, skipped, unless_any, warned

_WEAK_HASH = re.compile("md5|sha1$|224|shake")
_STRONG_HASHES = {name for name in hashlib.algorithms_guaranteed if not _WEAK_HASH.search(name)}
# The binaries without which no kernel compiles.
_VITAL_BINARY = re.compile(r"/_C/libtriton|/bin/ptxas|\.libs/")
_RULES = (
    ("zip.paths", zip_rules.unsafe_paths, "unsafe paths"),
    ("zip.duplicates", zip_rules.repeated_names, "used more than once"),
    ("zip.methods", zip_rules.unreadable_methods, "encrypted, or neither stored nor deflated"),
    ("zip.headers", zip_rules.disagreeing_headers, "the two headers disagree for"),
    ("zip.stray-bytes", zip_rules.stray_bytes, "stray or overlapping bytes"),
    ("zip.descriptors", zip_rules.descriptors, "written with a data descriptor"),
    ("zip.comments", zip_rules.comments, "members with comments"),
    ("zip.symlinks", zip_rules.symlinks, "symbolic links"),
)
NEEDED_FOR_UNPACKING = ("zip.paths", "zip.duplicates")
_METADATA_FILES = ("METADATA", "WHEEL")
_DATA_FOLDERS = ("purelib", "platlib", "headers", "scripts", "data")
_SINGLE_FIELDS = ("Metadata-Version", "Name", "Version", "Requires-Python")
_REMOTE_URL = re.compile(r"(\w+\+)?(https?|ssh|git)://", re.IGNORECASE)


class _Claim(NamedTuple):
    """The name and version that one part of a wheel gives."""

    source: str
    name: str
    version: str

    def __str__(self) -> str:
        return f"{self.source} says {self.name} {self.version}"

    def canonical(self) -> tuple[str, str]:
        """The name and version as installers compare them."""
        return canonicalize_name(self.name), canonicalize_version(self.version[:200])


def check_wheel(wheel: Contents, max_size: int) -> Iterator[Check]:
    """The checks of the members' bytes that would apply to any wheel, Triton's or not."""
    yield unless_any("zip.integrity", sorted(wheel.damage.values()))
    yield _check_record(wheel)
    if wheel.target.platform.system == LINUX:
        yield _check_manylinux(wheel)
        yield _check_libraries(wheel)
    else:
        yield skipped("wheel.manylinux", "not a Linux wheel")
        yield skipped("wheel.libraries", "not a Linux wheel")
    yield _check_size(wheel.archive.size, max_size)


def check_limits(archive: ZipReader) -> Check:
    """Check the sizes that the directory declares, before anything is inflated."""
    return unless_any("zip.limits", zip_rules.over_limits(archive))


def check_structure(archive: ZipReader) -> list[Check]:
    """Check the archive against each rule of installers and indexes."""
    return [unless_any(check_id, rule(archive), problem) for check_id, rule, problem in _RULES]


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


def _check_size(size: int, max_size: int) -> Check:
    message = f"{size_text(size)}, against a budget of {size_text(max_size)}"
    if size > max_size:
        return failed("wheel.size", message)
    return passed("wheel.size", message)


def _check_record(wheel: Contents) -> Check:
    data = wheel.metadata_file("RECORD")
    if data is None:
        return failed("wheel.record", "RECORD is missing or unreadable")
    try:
        rows = dist_info.parse_record(data)
    except BadWheelError as error:
        return failed("wheel.record", error.message)
    return unless_any("wheel.record", list(_record_problems(wheel, rows)))


def _record_problems(wheel: Contents, rows: Mapping[str, dist_info.Row]) -> Iterator[str]:
    unhashed = {f"{wheel.dist_info}/{name}" for name in ("RECORD", *dist_info.SIGNATURES)}
    for name in rows:
        if name not in wheel.archive.files and not name.endswith("/"):
            yield f"{name} is listed but absent"
    for name in wheel.archive.files:
        if name not in rows and name not in unhashed:
            yield f"{name} is not listed"
    for name in sorted(wheel.damage):
        yield f"{name} cannot be read, so its hash is unknown"
    for name in wheel.files:
        if name in rows and name not in unhashed and not _matches_row(wheel, name, rows[name]):
            yield f"{name} does not match its hash or size"


def _matches_row(wheel: Contents, name: str, row: dist_info.Row) -> bool:
    facts = wheel.files[name]
    algorithm = row.digest.partition("=")[0]
    if algorithm != "sha256" and algorithm in _STRONG_HASHES:
        chunks = wheel.archive.chunks(wheel.archive.files[name])
        digest = dist_info.digest_of(chunks, algorithm)
    else:  # A weak hash never matches this.
        digest = dist_info.record_digest(facts.sha256)
    return row.digest.rstrip("=") == digest and row.size == str(facts.size)


def _check_manylinux(wheel: Contents) -> Check:
    arch = wheel.target.platform.arch
    binaries = {name: binary for name, binary in wheel.binaries.items() if binary.arch == arch}
    if oldest := manylinux.oldest_policy(arch, binaries):
        needs = f"its binaries need {oldest}_{arch}"
    else:
        needs = "its binaries fit no manylinux policy"
    policies = _tagged_policies(wheel.filename, arch)
    if not policies:
        return warned("wheel.manylinux", f"the wheel has no manylinux tag that auditwheel knows; {needs}")
    for policy in sorted(policies):
        if violations := manylinux.violations(policy, arch, binaries):
            message = f"the wheel is tagged {policy}, but {needs}: {listing(violations, 3)}"
            return failed("wheel.manylinux", message)
    return passed("wheel.manylinux", needs)


def _tagged_policies(filename: str, arch: str) -> set[str]:
    """The manylinux policies that a wheel's file name promises to meet."""
    platform_tags = filename.removesuffix(".whl").rpartition("-")[2]
    policies = set()
    for tag in platform_tags.split("."):
        if policy := manylinux.policy_of(tag, arch):
            policies.add(policy)
    return policies


def _check_libraries(wheel: Contents) -> Check:
    """Look for binaries that need a library which neither the wheel nor every Linux has."""
    bundled = {basename(name) for name in wheel.archive.files}
    if wheel.code.prebuilt_modules:
        bundled.add("libcuda.so.1")  # Prebuilt modules are meant to need the driver, and nothing else.
    needs = {}
    for name, binary in wheel.binaries.items():
        if libraries := manylinux.outside_libraries(binary, bundled):
            needs[name] = " and ".join(libraries)
    if not needs:
        return passed("wheel.libraries")
    message = listing(f"{name} needs {libraries}" for name, libraries in needs.items())
    if any(_VITAL_BINARY.search(name) for name in needs):
        return failed("wheel.libraries", message)
    return warned("wheel.libraries", message)


def _check_tags(wheel: Contents, in_file_name: set[str]) -> Check:
    if in_file_name == set(wheel.tags):
        return passed("wheel.tags")
    named = listing(sorted(in_file_name))
    inside = listing(wheel.tags) or "none"
    return failed("wheel.tags", f"the file name has {named}; WHEEL has {inside}")


def _check_fields(wheel: Contents, file_name_claims: list[_Claim]) -> Check:
    """Check that all parts of the wheel agree on the name and version, and that the requirements can be met."""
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
    """The problems that make an installer refuse a wheel, whatever its name and version."""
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
            problems.append(f"the version has {label} twice")
    if "torch" in wheel.requirements:
        problems.append("the wheel requires torch, which requires it")
    for requirement in wheel.metadata.all("Requires-Dist"):
        name, _, url = requirement.partition("@")
        if _REMOTE_URL.match(url.strip()):
            problems.append(f"the wheel requires {name.strip()} by its URL, which indexes refuse")
    if problems:
        return warned("wheel.resolution", listing(problems))
    return passed("wheel.resolution")


def _check_licenses(wheel: Contents) -> Check:
    # Before metadata 2.4 the field was setuptools' own, and the files lay directly in .dist-info.
    is_legacy = numbers(wheel.metadata.get("Metadata-Version")) < (2, 4)
    absent = []
    for name in wheel.metadata.all("License-File"):
        paths = [f"{wheel.dist_info}/licenses/{name}"]
        if is_legacy:
            paths.append(f"{wheel.dist_info}/{basename(name)}")
        if not any(path in wheel.archive.files for path in paths):
            absent.append(name)
    return unless_any("wheel.licenses", absent, "declared but absent")

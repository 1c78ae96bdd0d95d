"""The `zip.*` checks of the archive's directory and headers, and the `wheel.*` checks of its bytes."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from posixpath import basename

from ..._errors import BadWheelError
from ..._report.results import Check
from ..._scan.contents import Contents
from ..._text import listing, size_text
from ..._triton.platform import LINUX
from ..._wheels import dist_info, manylinux, zip_rules
from ..._wheels.zip_reader import ZipReader
from .register import failed, passed, skipped, unless_any, warned

_WEAK_HASH = re.compile("md5|sha1$|224|shake")
_STRONG_HASHES = {name for name in hashlib.algorithms_guaranteed if not _WEAK_HASH.search(name)}
# The binaries without which no kernel compiles.
_VITAL_BINARY = re.compile(r"/_C/libtriton|/bin/ptxas|\.libs/")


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
        return warned("wheel.manylinux", f"it has no manylinux tag that auditwheel knows; {needs}")
    for policy in sorted(policies):
        if violations := manylinux.violations(policy, arch, binaries):
            message = f"it is tagged {policy}, but {needs}: {listing(violations, 3)}"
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
        bundled.add("libcuda.so.1")  # Needing the driver, and nothing else, is their purpose.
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


def check_limits(archive: ZipReader) -> Check:
    """Check the sizes that the directory declares, before anything is inflated."""
    return unless_any("zip.limits", zip_rules.over_limits(archive))


def check_structure(archive: ZipReader) -> list[Check]:
    """Check the archive against each rule of installers and indexes."""
    return [unless_any(check_id, rule(archive), problem) for check_id, rule, problem in _RULES]

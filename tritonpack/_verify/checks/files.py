"""`payload.files`: a wheel's files against those of its own release, or of the nearest.

The better the expected files are known, the more severe a difference is:

- A published wheel, or a build from one, fails if anything is lost or altered.
- The same version, compiled elsewhere, fails if Python code is lost. Other losses, and altered
  source, are warnings.
- A fork, a nightly or a source build gets a warning if it has lost a file that the releases on
  both sides of it have.
"""

import hashlib
import posixpath
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from packaging.utils import canonicalize_name

from ..._catalog.build_record import BuildRecord, Edit, Minimal, Slim, Stamp, Standalone, Transform
from ..._catalog.catalog import Catalog, CatalogEntry
from ..._catalog.manifest import ENTRY_POINTS, FileList, Hashes, listed_path, short_hash
from ..._report.results import Check
from ..._scan.contents import Contents
from ..._text import listing
from ..._triton.payload import AMD_BACKEND, NEW_FOLDER, OLD_FOLDER, Slot, is_nvidia_file, optional_parts
from ..._triton.versions import series, without_cuda_label
from ..._wheels.installed import Distribution
from .fit import triton_in
from .register import failed, passed, skipped, warned

# What `--slim` strips: Triton's own libraries, and not those of a GPU's vendor.
_STRIPPED = re.compile(r"triton/(?!backends/|third_party/).*\.so(\.[\w.]+)?")
_TOOLCHAIN = re.compile(r".+/(bin/ptxas(-blackwell)?(\.exe)?|lib/libdevice\.10\.bc|include/cuda\.h)")
_ID = "payload.files"
_EMPTY_FILE = short_hash(hashlib.sha256().hexdigest())
_NAMES_SHOWN = 8
_IF_MEANT = "If that is meant, give the wheel a version of its own, such as 3.6.0+patched. If not, build it again."
_IF_NOT_MEANT = "Nothing, if that is meant. If not, check `packages` and `package_data` in setup.py."


class _DeclaredFiles:
    """The differences that the build record allows. Paths are as in upstream's wheel."""

    def __init__(self, slots: Mapping[str, Slot], record: BuildRecord | None) -> None:
        self._has_record = record is not None
        self._is_slim = False
        self._left_out_parts: set[str] = set()
        self._changed: set[str] = set()
        # A missing assembler, libdevice or cuda.h has a check of its own, which knows the fix.
        self._checked_elsewhere = {slot.path for slot in slots.values()}
        if record is not None:
            for transform in record.transforms:
                self._add(transform)

    def as_removed(self, path: str) -> bool:
        """Whether the wheel may lack this file."""
        if path in self._checked_elsewhere:
            return True
        if self._is_slim and path.endswith(".a"):
            return True
        parts = optional_parts([path.removeprefix("triton/")])
        return any(part in self._left_out_parts for part in parts)

    def as_changed(self, path: str) -> bool:
        """Whether the wheel may have other bytes in this file, or have added it."""
        if self._has_record and _TOOLCHAIN.fullmatch(path):
            return True
        if self._is_slim and _STRIPPED.fullmatch(path):
            return True
        return path in self._changed

    def _add(self, transform: Transform) -> None:
        match transform:
            case Slim():
                self._is_slim = True
            case Edit() | Stamp():
                self._add_changed(transform.file)
            case Minimal():
                self._left_out_parts.update(transform.left_out)
                self._add_changed(*transform.files, *(edit.file for edit in transform.edits))
                if transform.profiler_command:
                    self._changed.add(ENTRY_POINTS)
            case Standalone():
                self._add_changed(transform.edit.file, *transform.files, *transform.modules)

    def _add_changed(self, *inside_package: str) -> None:
        self._changed.update(f"triton/{path}" for path in inside_package)


class _Differences(NamedTuple):
    """The files that differ, by their paths in upstream's wheel."""

    missing: list[str]
    emptied: list[str]
    altered: list[str]

    @property
    def total(self) -> int:
        return len(self.missing) + len(self.emptied) + len(self.altered)


def check_files(wheel: Contents, record: BuildRecord | None, catalog: Catalog, named: CatalogEntry | None) -> Check:
    """Compare a wheel with the release of the recipe that is `named`, or else with the nearest."""
    catalog = catalog.on(wheel.target.platform.system)
    entry = _release_to_compare_with(wheel, catalog, named)
    if entry is None:
        return skipped(_ID, "no recipe has a published wheel")
    file_list = entry.file_list
    if file_list is None:
        reason = f"the files of {entry.title} are not pinned: `tritonpack lock` does that"
        return skipped(_ID, reason)
    comparison = _Comparison(wheel, _DeclaredFiles(wheel.slots, record))
    if record is not None and record.core.artifact.sha256 in file_list.wheels:
        return comparison.with_its_origin(entry, file_list.in_wheel(record.core.artifact.sha256))
    if not _claims_to_be(entry, wheel, record):
        return comparison.with_nearest(entry, _kept_by_next_release(entry, file_list, catalog))
    if record is None:
        origin = comparison.wheel_with_same_libtriton(file_list)
        if origin is not None:
            return comparison.with_its_origin(entry, origin)
    return comparison.with_same_version(entry, file_list.in_every_wheel())


def is_as_published(
    installed: Distribution,
    record: BuildRecord | None,
    slots: Mapping[str, Slot],
    entry: CatalogEntry,
) -> bool:
    """Whether an installed Triton's RECORD is that of one of a release's wheels, but for what its build changed."""
    declared = _DeclaredFiles(slots, record)

    def has(path: str, file_hash: str) -> bool:
        if path == ENTRY_POINTS or declared.as_changed(path):
            return True
        if path not in installed.files:
            return declared.as_removed(path)
        return installed.files[path].digest.startswith(f"sha256={file_hash}")

    file_list = entry.file_list
    if file_list is None:
        return False
    return any(all(has(*file) for file in file_list.in_wheel(sha256).items()) for sha256 in file_list.wheels)


class _Comparison:
    """One wheel's files, under the names that they would have in upstream's package."""

    def __init__(self, wheel: Contents, declared: _DeclaredFiles) -> None:
        self._wheel = wheel
        self._declared = declared
        self._members = {}
        for member in wheel.archive.files:
            if path := listed_path(member):
                self._members[_in_upstreams_package(path, wheel.code.import_name)] = member

    def wheel_with_same_libtriton(self, file_list: FileList) -> Hashes | None:
        """The files of the published wheel that has this one's libtriton; of several, the most alike."""
        libraries = [path for path in self._members if path.startswith("triton/_C/libtriton.")]
        candidates = []
        for sha256 in file_list.wheels:
            files = file_list.in_wheel(sha256)
            if any(path in files and files[path] == self._hash(path) for path in libraries):
                candidates.append(files)
        return min(candidates, key=lambda files: self._differences(files).total, default=None)

    def with_its_origin(self, entry: CatalogEntry, expected: Hashes) -> Check:
        """Compare the wheel with the published wheel that it was made from."""
        origin = f"the published {entry.title}"
        differences = self._differences(expected)
        if differences.total:
            return failed(_ID, f"against {origin}, {self._describe(differences)}", _IF_MEANT)
        added = sorted(self._members.keys() - expected.keys())
        undeclared = [path for path in added if not self._declared.as_changed(path)]
        if undeclared:
            message = f"{origin} does not have {listing(undeclared, _NAMES_SHOWN)}"
            return warned(_ID, message, _IF_MEANT)
        return passed(_ID, f"the wheel has the files of {origin}, but for what its record declares")

    def with_same_version(self, entry: CatalogEntry, released: Hashes) -> Check:
        """Compare the wheel with its release. Only source must be equal: the rest varies by build."""
        expected = {path: digest for path, digest in released.items() if not path.endswith(".a")}
        found = self._differences(expected)
        altered_source = [path for path in found.altered if self._is_source(path)]
        differences = found._replace(altered=altered_source)
        if not differences.total:
            return passed(_ID, f"the wheel has the source files of {entry.title}")
        message = f"against {entry.title}, {self._describe(differences)}"
        lost = differences.missing + differences.emptied
        if any(self._is_vital_code(path) for path in lost):
            return failed(_ID, message)
        return warned(_ID, message, _IF_NOT_MEANT)

    def with_nearest(self, entry: CatalogEntry, released: Hashes) -> Check:
        """Look for losses alone. Forks and nightlies are meant to change, move and add files."""
        expected = {path: released[path] for path in released if self._fork_should_have(path)}
        found = self._differences(expected)
        new_names = {posixpath.basename(path) for path in self._members if path not in expected}
        new_names.discard("__init__.py")
        not_moved = [path for path in found.missing if posixpath.basename(path) not in new_names]
        differences = _Differences(not_moved, found.emptied, altered=[])
        if not differences.total:
            return passed(_ID, f"the wheel has lost nothing that {entry.title}, the nearest release, has")
        message = f"against {entry.title}, the nearest release, {self._describe(differences)}"
        return warned(_ID, message, _IF_NOT_MEANT)

    def _hash(self, path: str) -> str | None:
        """A member's short hash, or None if it cannot be read, which another check reports."""
        facts = self._wheel.files.get(self._members[path])
        if facts is None:
            return None
        return short_hash(facts.sha256)

    def _differences(self, expected: Hashes) -> _Differences:
        differences = _Differences([], [], [])
        for path, expected_hash in sorted(expected.items()):
            if path not in self._members:
                if not self._declared.as_removed(path):
                    differences.missing.append(path)
            elif self._hash(path) in (None, expected_hash):
                continue
            elif self._hash(path) == _EMPTY_FILE:
                differences.emptied.append(path)
            elif not self._declared.as_changed(path):
                differences.altered.append(path)
        return differences

    def _is_source(self, path: str) -> bool:
        is_compiled = self._members[path] in self._wheel.binaries
        return not (is_compiled or is_nvidia_file(path) or path.startswith(".dist-info/"))

    def _is_vital_code(self, path: str) -> bool:
        """Whether a path is required Python code. Upstream's build can leave out the profiler, but no other."""
        is_profiler = path.startswith("triton/profiler/")
        return path.endswith(".py") and not is_profiler and self._has_vendor_of(path)

    def _fork_should_have(self, path: str) -> bool:
        """Whether a path is Triton's own code or a template. A fork chooses its vendors, headers and tests."""
        is_code = path.endswith((".py", ".c"))
        is_template = path.endswith(".h") and "/tools/" in path
        return path.startswith("triton/") and (is_code or is_template) and self._has_vendor_of(path)

    def _has_vendor_of(self, path: str) -> bool:
        """Whether the wheel has the backend that a file belongs to, if it belongs to one."""
        if f"/{AMD_BACKEND}/" in path or "/extra/hip/" in path:
            return self._wheel.code.amd_backend is not None
        if f"/{NEW_FOLDER}/" in path or f"/{OLD_FOLDER}/" in path or "/extra/cuda/" in path:
            return self._wheel.code.layout is not None
        return True

    def _describe(self, differences: _Differences) -> str:
        groups = {
            "missing": self._whole_folders(differences.missing),
            "emptied": differences.emptied,
            "altered": differences.altered,
        }
        parts = [f"{how}: {listing(paths, _NAMES_SHOWN)}" for how, paths in groups.items() if paths]
        return "; ".join(parts)

    def _whole_folders(self, missing: Iterable[str]) -> list[str]:
        """Name a folder that is gone once, and not each of its files."""
        present = {folder for path in self._members for folder in _folders_above(path)}
        by_outermost: dict[str, list[str]] = {}
        for path in missing:
            gone = [folder for folder in _folders_above(path) if folder not in present]
            outermost = min(gone, key=len, default=path)
            by_outermost.setdefault(outermost, []).append(path)
        names = []
        for outermost, paths in by_outermost.items():
            if len(paths) == 1:
                names.append(paths[0])
            else:
                names.append(f"{outermost}/ ({len(paths)} files)")
        return names


def _release_to_compare_with(wheel: Contents, catalog: Catalog, named: CatalogEntry | None) -> CatalogEntry | None:
    if named is not None and named.recipe.release and named.recipe.is_version(wheel.triton_version):
        return named
    nearest = catalog.nearest(wheel.triton_version)
    if nearest.recipe.release:
        return nearest
    return catalog.nearest_published(wheel.triton_version)


def _claims_to_be(entry: CatalogEntry, wheel: Contents, record: BuildRecord | None) -> bool:
    """Whether the wheel has the name and version of this release, and is no source build."""
    if record is not None and record.core.origin == "source":
        return False  # A source build has already been checked against its own source tree.
    triton = triton_in(wheel, record)
    is_same_name = canonicalize_name(triton.name) == canonicalize_name(entry.recipe.name)
    version = without_cuda_label(triton.version)
    return is_same_name and version == entry.recipe.version


def _kept_by_next_release(entry: CatalogEntry, file_list: FileList, catalog: Catalog) -> Hashes:
    """A release's files, less those that upstream itself went on to remove."""
    files = file_list.in_every_wheel()
    for later in catalog.recommended:
        if later.file_list and series(later.recipe.version) > series(entry.recipe.version):
            kept = later.file_list.in_every_wheel()
            return {path: file_hash for path, file_hash in files.items() if path in kept}
    return files


def _in_upstreams_package(path: str, package: str) -> str:
    if path.startswith(f"{package}/"):
        return "triton" + path.removeprefix(package)
    return path


def _folders_above(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts))]

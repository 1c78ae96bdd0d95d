"""The site's listing of the wheels that it publishes. Every page is derived from it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Annotated, Final, Literal
from urllib.parse import quote, urljoin

import msgspec
from packaging.version import Version

from .._errors import UsageError
from .._schema import Schema
from .._text import listing
from .._triton.versions import Cuda, without_cuda_label
from .documents import load
from .manifest import FileName, Sha256

LISTING_FILE = "tritonpack-index.json"
# The index of the packs whose Triton names no CUDA version.
# In the index of a CUDA version, pip would install that version's Triton for them.
PACKS_INDEX = "packs"
SCHEMA: Final = 2
_COMMIT_LABEL = re.compile(r"(^|\.)git\.?[0-9a-f]{4,}(\.|$)")
# Sorts before every time. It is never stored or shown.
_UNKNOWN_TIME = datetime.min.replace(tzinfo=UTC)

# Pages are written to a wheel's folder, so no part of its path may lead out of the site.
_WheelPath = Annotated[str, msgspec.Meta(pattern=r"\A\w+/\w[\w.-]*/\w[\w.+!-]*\Z")]

_MAX_LISTING_BYTES = 200_000_000


class PublishedPack(Schema, frozen=True, kw_only=True):
    """A pack on a site: the Triton that it `requires`, and the GPU models (`products`) that it was made for."""

    requires: str
    products: tuple[str, ...]
    variants: int
    measured_on: str | None = None


class Published(Schema, frozen=True, kw_only=True):
    """One wheel of a site. `gpus` is an estimate unless `measured`.

    `url` is set if it is hosted elsewhere, and `metadata_sha256` if its METADATA lies beside it.
    A `pack` has the `cuda` that its Triton's version names, which may be none.
    `uploaded` is when this site first listed it, as an ISO time. Schema 1 kept no time, size or kind.
    `yanked` is the reason why it was withdrawn.
    """

    filename: FileName
    project: FileName
    version: str
    cuda: str
    sha256: Sha256
    metadata_sha256: Sha256 | None = None
    requires_python: str | None = None
    url: str | None = None
    gpus: tuple[str, ...]
    amd_gpus: tuple[str, ...] = ()
    losses: dict[str, tuple[str, ...]] = {}
    measured: bool = False
    oldest_driver: str | None = None
    pack: PublishedPack | None = None
    size: int | None = None
    standalone: bool = False
    minimal: bool = False
    uploaded: str | None = None
    yanked: str | None = None
    # Only in earlier listings, whose `oldest_driver` left the launch call out.
    launch_ex: bool = False

    def __post_init__(self) -> None:
        Version(self.version)
        if self.upload_time.tzinfo is None:
            raise ValueError(f"the upload time {self.uploaded} has no time zone")

    @property
    def upload_time(self) -> datetime:
        """When the wheel was uploaded, for sorting. A wheel with no time is older than any that has one."""
        if self.uploaded is None:
            return _UNKNOWN_TIME
        return datetime.fromisoformat(self.uploaded)

    @property
    def names_a_commit(self) -> bool:
        """Whether the wheel's version is like `3.6.0+git1a2b3c4d`, which says nothing of its age."""
        return _COMMIT_LABEL.search(Version(self.version).local or "") is not None

    @property
    def is_nightly(self) -> bool:
        """Whether the wheel's version has `.dev` or names a commit."""
        return Version(self.version).is_devrelease or self.names_a_commit

    @property
    def release(self) -> Version:
        """The wheel's version without its CUDA label."""
        return Version(without_cuda_label(self.version))

    @property
    def cuda_version(self) -> Cuda:
        """The wheel's CUDA version."""
        return Cuda.parse(self.cuda)

    @property
    def has_cuda(self) -> bool:
        """Whether the wheel belongs to a CUDA version."""
        return self.pack is None or bool(self.cuda)

    @property
    def index(self) -> str:
        """The folder of the index that lists the wheel."""
        if self.has_cuda:
            return self.cuda_version.label
        return PACKS_INDEX

    @property
    def folder(self) -> str:
        """The project's folder in the site."""
        return f"{self.index}/{self.project}"

    @property
    def path(self) -> str:
        """The wheel's path in the site, which tells it from another index's wheel of the same name."""
        return f"{self.folder}/{self.filename}"

    def name_among(self, wheels: Iterable["Published"]) -> str:
        """The wheel's file name, after its index if another index has that name too."""
        if any(other.filename == self.filename and other.index != self.index for other in wheels):
            return f"{self.index}/{self.filename}"
        return self.filename

    def address(self, site: str) -> str:
        """Where the wheel is served, given the site's URL with its closing slash."""
        return self.url or urljoin(site, f"{self.folder}/{quote(self.filename)}")


class History(Schema, frozen=True):
    """What a wheel keeps when it is added again."""

    uploaded: str | None = None
    yanked: str | None = None

    def __post_init__(self) -> None:
        if self.uploaded is not None and datetime.fromisoformat(self.uploaded).tzinfo is None:
            raise ValueError(f"the upload time {self.uploaded} has no time zone")


class SiteListing(Schema, frozen=True):
    """Everything that a site publishes.

    `removed` remembers the wheels that were pruned or removed, so that they can never come back
    with other bytes. Schema 1 kept only their names, which therefore count for every index.
    `history` has their upload times and yanks.
    """

    schema: Literal[1, 2]
    wheels: tuple[Published, ...] = ()
    removed: dict[_WheelPath, Sha256] = {}
    removed_names: dict[str, Sha256] = msgspec.field(default_factory=dict, name="retired")
    url: str | None = None
    history: dict[_WheelPath, History] = {}

    @property
    def retired(self) -> dict[str, str]:
        """The hash of each file name that some index no longer has."""
        by_name = {PurePosixPath(path).name: sha256 for path, sha256 in self.removed.items()}
        return self.removed_names | by_name

    def has_removed(self, wheel: Published) -> bool:
        """Whether these very bytes were removed or pruned."""
        if any(listed.path == wheel.path for listed in self.wheels):
            return False
        return wheel.sha256 in (self.removed.get(wheel.path), self.removed_names.get(wheel.filename))

    def with_wheels(self, new: Sequence[Published]) -> "SiteListing":
        """Add wheels, none of which may reuse a name in its index for other bytes.

        A wheel that is listed, or once was, keeps its first upload time, and stays yanked.
        """
        wheels = {wheel.path: wheel for wheel in self.wheels}
        known = self.removed | {wheel.path: wheel.sha256 for wheel in self.wheels}
        history = self.history | _history_of(self.wheels)
        changed = []
        for wheel in new:
            earlier = known.get(wheel.path) or self.removed_names.get(wheel.filename)
            if earlier not in (None, wheel.sha256):
                changed.append(wheel)
            wheels[wheel.path] = wheel
            if earlier is not None:
                past = history.get(wheel.path, History())
                wheels[wheel.path] = msgspec.structs.replace(wheel, uploaded=past.uploaded, yanked=past.yanked)
        if changed:
            raise changed_bytes(changed)
        oldest_first = reversed(newest_first(wheels.values()))
        ordered = tuple(sorted(oldest_first, key=_by_cuda_version))
        _require_distinct_addresses(ordered)
        removed = {path: sha256 for path, sha256 in self.removed.items() if path not in wheels}
        history = {path: past for path, past in history.items() if path in removed}
        return msgspec.structs.replace(self, wheels=ordered, removed=removed, history=history)

    def without(self, gone: Iterable[Published]) -> "SiteListing":
        """Take wheels off the site, and remember their hashes, upload times and yanks."""
        gone = list(gone)
        removed = self.removed | {wheel.path: wheel.sha256 for wheel in gone}
        kept = tuple(wheel for wheel in self.wheels if wheel.path not in removed)
        return msgspec.structs.replace(self, wheels=kept, removed=removed, history=self.history | _history_of(gone))

    def with_yanks(self, reasons: Mapping[str, str | None]) -> "SiteListing":
        """Yank the wheel at each path for its reason. None undoes that."""
        wheels = []
        for wheel in self.wheels:
            reason = reasons.get(wheel.path, wheel.yanked)
            wheels.append(msgspec.structs.replace(wheel, yanked=reason))
        return msgspec.structs.replace(self, wheels=tuple(wheels))


def newest_first(wheels: Iterable[Published]) -> list[Published]:
    """Order wheels by version, and those that differ only in a commit's hash by upload time.

    Yanked wheels keep their position.
    """
    wheels = list(wheels)
    arrivals = arrival_times(wheels)

    def age(wheel: Published) -> tuple[Version, datetime, Version, str]:
        version = Version(wheel.version)
        arrival = arrivals[wheel.folder, wheel.version]
        return Version(version.public), arrival, version, wheel.filename

    return sorted(wheels, key=age, reverse=True)


def arrival_times(wheels: Iterable[Published]) -> dict[tuple[str, str], datetime]:
    """When each version that names a commit came to each folder. Other versions sort by themselves.

    The first wheel counts, so that one more Python for yesterday's nightly does not make it today's.
    """
    arrivals: dict[tuple[str, str], datetime] = {}
    for wheel in wheels:
        time = _UNKNOWN_TIME
        if wheel.names_a_commit:
            time = wheel.upload_time
        key = (wheel.folder, wheel.version)
        arrivals[key] = min(time, arrivals.get(key, time))
    return arrivals


def changed_bytes(wheels: Sequence[Published]) -> UsageError:
    """The error for a name that is already published with other bytes."""
    way = "Build again with --build-number"
    if all(wheel.pack for wheel in wheels):
        way = "Make the pack with another --wheel-version"
    return UsageError(
        f"Already published with other bytes: {listing(wheel.filename for wheel in wheels)}.",
        f"Users have pinned those hashes. {way} to get a new name.",
    )


def read_listing(site: Path) -> SiteListing:
    """The listing of a site that tritonpack made, or an empty one for a new site."""
    if (site / LISTING_FILE).is_file():
        found = load(site / LISTING_FILE, SiteListing, _MAX_LISTING_BYTES, newest_schema=SCHEMA)
        # Schema 2 only adds fields, and what schema 1 did not record stays unknown.
        return msgspec.structs.replace(found, schema=SCHEMA)
    if (site / "index.html").exists():
        raise UsageError(
            f"{site} has an index.html but no {LISTING_FILE}, so it is not a site that tritonpack made.",
            "Restore that file, or choose another folder with --out.",
        )
    return SiteListing(schema=SCHEMA)


def _history_of(wheels: Iterable[Published]) -> dict[str, History]:
    return {wheel.path: History(wheel.uploaded, wheel.yanked) for wheel in wheels}


def _require_distinct_addresses(wheels: Iterable[Published]) -> None:
    """Two indexes' wheels may have one name, but not where both are hosted in one folder."""
    owners: dict[str, Published] = {}
    for wheel in wheels:
        if wheel.url is None:
            continue
        owner = owners.setdefault(wheel.url, wheel)
        if owner.sha256 != wheel.sha256:
            raise UsageError(
                f"The wheels of {owner.index} and {wheel.index} would both be at {wheel.url}.",
                "Add each CUDA version by itself, with a --base-url of its own.",
            )


def _by_cuda_version(wheel: Published) -> tuple[bool, Cuda | None]:
    """A sort key by CUDA version, with the packs that have none last."""
    if not wheel.has_cuda:
        return True, None
    return False, wheel.cuda_version

"""The site's own account of what it publishes. Every page is derived from it."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Final, Literal
from urllib.parse import quote, urljoin

import msgspec
from packaging.version import Version

from ..._errors import UsageError
from ..._model.origin import FileName, Sha256
from ..._table import Table
from ..._text import listing
from ..._triton.nvidia.versions import Cuda

LISTING_FILE = "tritonpack-index.json"
# The index of the packs whose Triton names no CUDA line.
# On a line's own page, pip would take that line's Triton for them.
PACKS_INDEX = "packs"
SCHEMA: Final = 2
_COMMIT_LABEL = re.compile(r"(^|\.)git\.?[0-9a-f]+(\.|$)")
# Sorts before every time. It is never stored or shown.
_UNKNOWN_TIME = datetime.min.replace(tzinfo=UTC)
_DATE_DIGITS = 8
_TIMESTAMP_DIGITS = 14


class PublishedPack(Table, frozen=True, kw_only=True):
    """What a site says of a pack: the Triton that it `requires`, and the `products` that it was made for."""

    requires: str
    products: tuple[str, ...]
    variants: int
    measured_on: str | None = None


class Published(Table, frozen=True, kw_only=True):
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
        """When it was uploaded, for sorting. A wheel with no time is older than any that has one."""
        if self.uploaded is None:
            return _UNKNOWN_TIME
        return datetime.fromisoformat(self.uploaded)

    @property
    def names_a_commit(self) -> bool:
        """Whether its version is like `3.6.0+git1a2b3c4d`, which says nothing of its age."""
        return _COMMIT_LABEL.search(Version(self.version).local or "") is not None

    @property
    def line(self) -> Cuda:
        """Its CUDA line."""
        return Cuda.parse(self.cuda)

    @property
    def has_line(self) -> bool:
        """Whether it belongs to a CUDA line."""
        return self.pack is None or bool(self.cuda)

    @property
    def index(self) -> str:
        """The folder of the index that lists it."""
        if self.has_line:
            return self.line.label
        return PACKS_INDEX

    @property
    def folder(self) -> str:
        """Its project's folder in the site."""
        return f"{self.index}/{self.project}"

    def address(self, site: str) -> str:
        """Where it is served, given the site's URL with its closing slash."""
        return self.url or urljoin(site, f"{self.folder}/{quote(self.filename)}")


class SiteListing(Table, frozen=True):
    """Everything that a site publishes.

    `retired` remembers pruned names, so that they can never come back with other bytes.
    """

    schema: Literal[1, 2]
    wheels: tuple[Published, ...] = ()
    retired: dict[str, Sha256] = {}
    url: str | None = None

    def with_wheels(self, new: Sequence[Published]) -> "SiteListing":
        """Add wheels, none of which may reuse a name for other bytes."""
        known = self.retired | {wheel.filename: wheel.sha256 for wheel in self.wheels}
        changed = [wheel for wheel in new if known.get(wheel.filename) not in (None, wheel.sha256)]
        if changed:
            raise changed_bytes(changed)
        wheels = {wheel.filename: wheel for wheel in (*self.wheels, *new)}
        retired = {name: sha256 for name, sha256 in self.retired.items() if name not in wheels}
        ordered = sorted(wheels.values(), key=_by_line_and_version)
        return msgspec.structs.replace(self, wheels=tuple(ordered), retired=retired)

    def keeping_nightlies(self, count: int) -> "SiteListing":
        """Retire all but the last `count` nightlies of each project and CUDA line.

        Releases are never pruned.
        """
        nightlies = self._nightlies_by_folder()
        retired = {}
        for wheel in self.wheels:
            too_old = nightlies.get(wheel.folder, [])[:-count]
            if Version(wheel.version) in too_old:
                retired[wheel.filename] = wheel.sha256
        kept = tuple(wheel for wheel in self.wheels if wheel.filename not in retired)
        return msgspec.structs.replace(self, wheels=kept, retired=self.retired | retired)

    def _nightlies_by_folder(self) -> dict[str, list[Version]]:
        """The nightly versions in each folder, oldest first."""
        nightlies: dict[str, set[Version]] = {}
        for wheel in self.wheels:
            version = Version(wheel.version)
            if version.is_devrelease:
                nightlies.setdefault(wheel.folder, set()).add(version)
        return {folder: sorted(versions, key=_by_age) for folder, versions in nightlies.items()}


def newest_first(wheels: Iterable[Published]) -> list[Published]:
    """Order wheels by version, and those that differ only in a commit's hash by upload time.

    Yanked wheels keep their place.
    """
    wheels = list(wheels)
    arrivals = _arrivals(wheels)

    def age(wheel: Published) -> tuple[Version, datetime, Version, str]:
        version = Version(wheel.version)
        arrival = arrivals[wheel.folder, wheel.version]
        return Version(version.public), arrival, version, wheel.filename

    return sorted(wheels, key=age, reverse=True)


def _arrivals(wheels: Iterable[Published]) -> dict[tuple[str, str], datetime]:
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


def _by_line_and_version(wheel: Published) -> tuple[bool, Cuda | None, Version, str]:
    """The packs of no line come last."""
    if not wheel.has_line:
        return True, None, Version(wheel.version), wheel.filename
    return False, wheel.line, Version(wheel.version), wheel.filename


def _by_age(version: Version) -> tuple[int, Version]:
    """Order nightlies by the date in their number, with or without a time.

    Those whose number is only a counter come first, in order of version.
    """
    digits = str(version.dev)
    if len(digits) < _DATE_DIGITS:
        return 0, version
    timestamp = int(digits.ljust(_TIMESTAMP_DIGITS, "0"))
    return timestamp, version


def changed_bytes(wheels: Sequence[Published]) -> UsageError:
    """The error for a name that is already published with other bytes."""
    way = "Build again with --build-number"
    if all(wheel.pack for wheel in wheels):
        way = "Make the pack with another --wheel-version"
    return UsageError(
        f"Already published with other bytes: {listing(wheel.filename for wheel in wheels)}.",
        f"Users have pinned those hashes. {way} to get a new name.",
    )

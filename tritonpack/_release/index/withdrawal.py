"""Yanking and removing the wheels that a user names."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import combinations
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from ..._catalog.site_listing import PACKS_INDEX, Published, SiteListing
from ..._errors import UsageError
from ..._text import listing, printable, shorten
from .sources import has_version

_LIKE_AN_INDEX = re.compile(r"(c|cu|cuda)?[-_]?1\d\.?\d[a-z]?", re.IGNORECASE)
_INDEX_NAME = re.compile(rf"cu\d+|{PACKS_INDEX}")


@dataclass(frozen=True, kw_only=True)
class Withdrawal:
    """The file names and versions given to --yank, --unyank and --remove, and the `reason` for --yank."""

    yank: Sequence[str] = ()
    reason: str | None = None
    unyank: Sequence[str] = ()
    remove: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.yank and not (self.reason or "").strip():
            raise UsageError(
                "--yank needs a reason, which pip and uv show to anyone who has pinned the wheel.",
                'Add one, as in --reason "miscompiles on sm_90".',
            )
        if self.reason is not None and not self.yank:
            raise UsageError("--reason says why a wheel is yanked.", "Add --yank, or leave it out.")

    def __bool__(self) -> bool:
        return bool(self.yank or self.unyank or self.remove)

    def applied_to(self, before: SiteListing, added: Sequence[Published], site: Path) -> SiteListing:
        """The listing after the withdrawal. Repeating one is no error, since a job may be run again.

        `before` already lists the wheels that are `added` by the same command.
        """
        listed = [wheel.path for wheel in before.wheels]
        names_to_remove = [name for name in self.remove if not _is_gone(name, before, site)]
        to_yank = _chosen(self.yank, listed, site)
        to_unyank = _chosen(self.unyank, listed, site)
        to_remove = _chosen(names_to_remove, listed, site)
        # A version would take a bad wheel's replacement with it.
        yanked_by_version = _chosen(filter(_version_in, self.yank), listed, site)
        for action, paths in (("removed", to_remove), ("yanked", yanked_by_version)):
            if clashing := [wheel.filename for wheel in added if wheel.path in paths]:
                raise UsageError(
                    f"{listing(clashing)} would be both added and {action}.",
                    "Withdraw first, and add wheels with a second command.",
                )
        for some, others in combinations((to_yank, to_unyank, to_remove), 2):
            if both := some & others:
                raise UsageError(
                    f"{listing(sorted(both))} is named by more than one of --yank, --unyank and --remove.",
                    "Choose one.",
                )
        one_line = printable(" ".join((self.reason or "").split()))
        reasons = dict.fromkeys(to_yank, one_line) | dict.fromkeys(to_unyank)
        after = before.with_yanks(reasons)
        return after.without(wheel for wheel in after.wheels if wheel.path in to_remove)


def _is_gone(name: str, before: SiteListing, site: Path) -> bool:
    if _paths_named(name, (wheel.path for wheel in before.wheels), site):
        return False
    removed_by_schema_1 = [f"//{filename}" for filename in before.removed_names]
    return bool(_paths_named(name, [*before.removed, *removed_by_schema_1], site))


def _chosen(names: Iterable[str], paths: Collection[str], site: Path) -> set[str]:
    """The paths that these names stand for: one for a file name, and all of one project's for a version."""
    chosen: set[str] = set()
    for name in names:
        found = _paths_named(name, paths, site)
        if not found:
            raise UsageError(f"{site} lists no wheel {shorten(name)}.", _near_misses(name, paths, site))
        projects = sorted({PurePosixPath(path).parent.name for path in found})
        if len(projects) > 1:
            choices = listing(f"{project}=={_version_in(name)}" for project in projects)
            raise UsageError(f"More than one project has a version {name}.", f"Name those you mean: {choices}.")
        if len(found) > 1 and _version_in(name) is None:
            choices = listing(_index_and_name(path) for path in found)
            raise UsageError(f"More than one index has a {name}.", f"Name those you mean: {choices}.")
        chosen.update(found)
    return chosen


def _paths_named(name: str, paths: Iterable[str], site: Path) -> list[str]:
    """The paths with this file name or version. A folder such as `cu128` before either chooses the index."""
    *folders, last = _parts(name)
    indexes = [folder for folder in folders if _INDEX_NAME.fullmatch(folder)]
    if version := _version_in(name):
        project, _, _ = last.rpartition("==")
        named = [path for path in paths if _is_of(PurePosixPath(path).name, project, version)]
    else:
        named = [path for path in paths if PurePosixPath(path).name == last]
    if in_site := [path for path in named if os.path.abspath(name) == os.path.abspath(site / path)]:
        return in_site
    if indexes:
        return [path for path in named if path.startswith(f"{indexes[-1]}/")]
    # A mistyped index must not stand for another. Any other folder before a file name is only a path.
    is_mistyped = any(map(_LIKE_AN_INDEX.fullmatch, folders[-2:])) and not os.path.isfile(name)
    if is_mistyped or (folders and version):
        return []
    return named


def _parts(name: str) -> list[str]:
    return unquote(name).replace(os.sep, "/").split("/")  # A name copied from a link has %2B for its +.


def _version_in(name: str) -> Version | None:
    """The version in a name such as `3.6.0` or `cu128/triton==3.6.0`. A file name has none."""
    try:
        return Version(_parts(name)[-1].rpartition("==")[2])
    except InvalidVersion:
        return None


def _is_of(filename: str, project: str, version: Version) -> bool:
    """Whether a wheel has this version, and this project if one is given."""
    try:
        own_project, own_version, _, _ = parse_wheel_filename(filename)
    except InvalidWheelFilename:
        return False
    return canonicalize_name(project) in ("", own_project) and has_version(str(own_version), version)


def _index_and_name(path: str) -> str:
    index, _, filename = path.split("/")
    return f"{index}/{filename}"


def _near_misses(name: str, paths: Iterable[str], site: Path) -> str:
    """A hint with the file names that hold what was typed, or else are most like it."""
    typed = Path(name).name
    filenames = sorted({PurePosixPath(path).name for path in paths})
    near = [filename for filename in filenames if typed in filename]
    near = near or get_close_matches(typed, filenames)
    if not near or _version_in(name):
        return f"Give a whole file name or a version. `tritonpack index --out {site}` lists the site."
    return f"Did you mean {listing(near)}?"

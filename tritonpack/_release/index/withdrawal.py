"""Yanking and removing the wheels that a user names."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import combinations
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from ..._catalog.site_listing import LISTING_FILE, PACKS_INDEX, Published, SiteListing
from ..._errors import UsageError
from ..._text import listing, printable, shorten
from ..._wheels.tags import WheelTarget

_INDEX_NAME = re.compile(rf"cu\d+|{PACKS_INDEX}")


@dataclass(frozen=True, kw_only=True)
class Withdrawal:
    """The names given to --yank, --unyank and --remove, and the `reason` for --yank."""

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

    def applied_to(self, before: SiteListing, site: Path) -> SiteListing:
        """The listing after the withdrawal. Repeating one is no error, since a job may be run again."""
        listed = [wheel.path for wheel in before.wheels]
        names_to_remove = [name for name in self.remove if not _is_gone(name, before, site)]
        to_yank = {_one_path(name, listed, site) for name in self.yank}
        to_unyank = {_one_path(name, listed, site) for name in self.unyank}
        to_remove = {_one_path(name, listed, site) for name in names_to_remove}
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


def what_users_get(before: SiteListing, after: SiteListing) -> Iterator[str]:
    """Warn what happens to a pin on each Triton that a withdrawal has left with no unyanked wheel."""
    remaining = {wheel.path: wheel.yanked for wheel in after.wheels}
    for wheel in before.wheels:
        is_untouched = wheel.path in remaining and remaining[wheel.path] == wheel.yanked
        if wheel.pack is not None or is_untouched:
            continue
        others = [other for other in after.wheels if _can_substitute(other, wheel)]
        if any(other.yanked is None for other in others):
            continue
        outcome = "can no longer be installed from that index"
        if others:
            outcome = "still gets the yanked wheel, with only a warning"
        target = WheelTarget.of(wheel.filename)
        yield (
            f"{wheel.index} has no good wheel of {wheel.project} {wheel.version} left for Python {target.python} "
            f"on {target.platform}, so a torch that pins it {outcome}. Publish one built with --build-number."
        )


def _can_substitute(other: Published, wheel: Published) -> bool:
    if other.folder != wheel.folder or other.version != wheel.version:
        return False
    offered = WheelTarget.of(other.filename)
    wanted = WheelTarget.of(wheel.filename)
    return offered.platform == wanted.platform and (wanted.python is None or offered.supports(wanted.python))


def _is_gone(name: str, before: SiteListing, site: Path) -> bool:
    if _paths_named(name, (wheel.path for wheel in before.wheels), site):
        return False
    return name in before.removed_names or bool(_paths_named(name, before.removed, site))


def _one_path(name: str, paths: Collection[str], site: Path) -> str:
    found = _paths_named(name, paths, site)
    if not found:
        raise UsageError(f"{site} lists no wheel {shorten(name)}.", _near_misses(name, paths))
    if len(found) > 1:
        choices = listing(_index_and_name(path) for path in found)
        raise UsageError(f"More than one index has a {name}.", f"Name those you mean: {choices}.")
    return found[0]


def _paths_named(name: str, paths: Iterable[str], site: Path) -> list[str]:
    """The paths with this file name. A folder such as `cu128` before the name chooses the index."""
    spelling = unquote(name).replace(os.sep, "/")  # A name copied from a link has %2B for its +.
    *folders, filename = spelling.split("/")
    named = [path for path in paths if PurePosixPath(path).name == filename]
    if in_site := [path for path in named if os.path.abspath(name) == os.path.abspath(site / path)]:
        return in_site
    if indexes := [folder for folder in folders if _INDEX_NAME.fullmatch(folder)]:
        return [path for path in named if path.startswith(f"{indexes[-1]}/")]
    return named


def _index_and_name(path: str) -> str:
    index, _, filename = path.split("/")
    return f"{index}/{filename}"


def _near_misses(name: str, paths: Iterable[str]) -> str:
    """A hint with the file names that hold what was typed, such as a version, or else are most like it."""
    typed = Path(name).name
    filenames = sorted({PurePosixPath(path).name for path in paths})
    near = [filename for filename in filenames if typed in filename]
    near = near or get_close_matches(typed, filenames)
    if not near:
        return f"Give a whole file name, as its {LISTING_FILE} has them."
    return f"Did you mean {listing(near)}?"

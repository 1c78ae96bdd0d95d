"""Turning the wheels, folders and other sites that `index` is given into the files to publish."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urljoin

from packaging.version import InvalidVersion, Version

from ..._catalog.site_listing import LISTING_FILE, Published, newest_first, read_listing
from ..._errors import FetchError, UsageError
from ..._events import Listener
from ..._text import listing, redact, shorten
from ..._triton.versions import without_cuda_label
from ..._verify.named_wheels import Finder, Site, is_url, wheels_in

NEWEST = "newest"
_YANKED_HINT = "Choose another wheel, or undo the yank there with --unyank."


class Candidate(NamedTuple):
    """A file to publish. One that comes from another site has that site's `entry`."""

    file: Path
    entry: Published | None = None


@dataclass(frozen=True)
class Sources:
    """Finds what is to be published in `destination`. `version` chooses among a site's wheels."""

    finder: Finder
    version: str | None
    destination: Path
    listener: Listener

    def candidates(self, names: Sequence[str]) -> list[Candidate]:
        """Each file once. A wheel that is yanked where it comes from is never among them."""
        sites = [self.finder.site(name) for name in names]
        if (self.version or self.finder.targets) and not any(sites):
            raise UsageError(
                "--wheel-version, --cuda, --python and --arch choose among another site's wheels.",
                "Name that site, or leave them out. To withdraw from one index, write cu128/VERSION.",
            )
        found: list[Candidate] = []
        for name, site in zip(names, sites, strict=True):
            if site is None:
                found += map(Candidate, self._files(name))
            else:
                found += self._promoted(site)
        return list({candidate.file: candidate for candidate in found}.values())

    def _files(self, name: str) -> list[Path]:
        if is_url(name):
            (file,) = self.finder.wheel_at(name).wheels
            self._refuse_if_yanked_on_page(name, file.name)
            return [file]
        if os.path.isdir(name):
            files = wheels_in(Path(name))
        elif os.path.isfile(name):
            files = [Path(name)]
        else:
            raise UsageError(f"{name} is not a file or folder.", "Name a wheel, a folder of wheels, or a site.")
        self._refuse_if_yanked_in_site(files)
        return files

    def _refuse_if_yanked_on_page(self, url: str, filename: str) -> None:
        try:
            links = self.finder.fetcher.index.links(urljoin(url, "."))
        except FetchError:
            return  # Most hosts of single files have no page beside them.
        if any(link.filename == filename and link.yanked for link in links):
            raise UsageError(f"{redact(url)} is yanked.", _YANKED_HINT)

    def _refuse_if_yanked_in_site(self, files: Sequence[Path]) -> None:
        """Refuse files that their own site has yanked. A site's wheels lie two folders below its listing."""
        folder = files[0].parent.resolve()
        site = folder.parent.parent
        if not os.path.isfile(site / LISTING_FILE) or self._is_destination(site):
            return
        named = {folder / file.name for file in files}
        for wheel in read_listing(site).wheels:
            if wheel.yanked is not None and site / wheel.path in named:
                raise UsageError(f"In {site}, {why_yanked(wheel)}.", _YANKED_HINT)

    def _is_destination(self, site: Path) -> bool:
        return site.resolve() == self.destination.resolve()

    def _promoted(self, site: Site) -> Iterator[Candidate]:
        if site.folder is not None and self._is_destination(site.folder):
            raise UsageError(
                f"{site.name} is both the site to take wheels from and the one to change.",
                "Name it only with --out.",
            )
        chosen = of_version(site.wheels, self.version, site.name)
        yanks = [why_yanked(wheel) for wheel in chosen if wheel.yanked is not None]
        if len(yanks) == len(chosen):
            raise UsageError(f"Nothing can be taken from {site.name}: {listing(yanks, 3)}.", _YANKED_HINT)
        for yank in yanks:
            self.listener.warn(f"not taken from {site.name}: {yank}")
        if self.version == NEWEST:
            for wheel in left_behind(site.wheels, chosen):
                self.listener.warn(
                    f"no {wheel.project} is taken from {wheel.index} of {site.name}, which lacks the newest version. "
                    f"For its own newest, run again with --wheel-version {wheel.version}."
                )
        for wheel in chosen:
            if wheel.yanked is None:
                yield Candidate(self.finder.file_of(wheel, site), wheel)


def read_version(text: str) -> str:
    """Check a value of --wheel-version."""
    if text == NEWEST:
        return text
    try:
        return str(Version(text))
    except InvalidVersion:
        raise ValueError(f"Write it like 3.6.0+git1a2b3c4d, or say {NEWEST}.") from None


def of_version(wheels: Sequence[Published], version: str | None, site: str) -> list[Published]:
    """The wheels that --wheel-version chooses, yanked or not. It may leave out the CUDA label."""
    if version is None:
        return list(wheels)
    if version == NEWEST:
        return _newest(wheels)
    chosen = [wheel for wheel in wheels if has_version(wheel.version, Version(version))]
    if not chosen:
        versions = dict.fromkeys(wheel.release for wheel in newest_first(wheels))
        raise UsageError(
            f"{site} has no wheel of version {version}.",
            f"Choose {NEWEST}, or one of {listing(versions)}.",
        )
    return chosen


def has_version(own: str, typed: Version) -> bool:
    """Whether a wheel's version is the one that a user typed, which may leave out the CUDA label."""
    return typed in (Version(own), Version(without_cuda_label(own)))


def left_behind(wheels: Sequence[Published], chosen: Sequence[Published]) -> Iterator[Published]:
    """The newest unyanked wheel of each project and CUDA version from which no unyanked wheel was chosen."""
    seen = {wheel.folder for wheel in chosen if wheel.yanked is None}
    for wheel in newest_first(wheels):
        if wheel.yanked is None and wheel.folder not in seen:
            seen.add(wheel.folder)
            yield wheel


def why_yanked(wheel: Published) -> str:
    """A yanked wheel and its reason, for a message."""
    return f"{wheel.filename} is yanked from {wheel.index} ({shorten(wheel.yanked or 'no reason given')})"


def _newest(wheels: Sequence[Published]) -> list[Published]:
    """Each project's newest release that is not wholly yanked, and the yanked ones that are newer."""
    releases = set()
    settled = set()
    for wheel in newest_first(wheels):
        if wheel.project not in settled:
            releases.add((wheel.project, wheel.release))
        if wheel.yanked is None:
            settled.add(wheel.project)
    return [wheel for wheel in wheels if (wheel.project, wheel.release) in releases]

"""What `verify` was pointed at: wheels and folders here, sites, URLs and requirements, as files on this machine."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urljoin, urlsplit

from .._errors import FetchError, UsageError
from .._model.options import TargetChoice
from .._stages.fetch import Fetcher
from .._stages.index.listing import LISTING_FILE, Published
from .._system.folders import link_or_copy
from .._system.store import Store
from .._text import redact
from .._triton.platform import WINDOWS, Platform
from .._triton.versions import Python
from .._wheels.tags import WheelTarget

_REQUIREMENT = re.compile(r"[A-Za-z0-9][\w.-]* *([=<>~!]=?=? *[\w.*+!]+ *,? *)*")


class Target(NamedTuple):
    """The wheels behind one argument. A `folder` is judged as a release, and a site by its `published` hashes.

    `unserved` says what would keep pip from installing a site's wheels.
    """

    name: str
    wheels: list[Path]
    folder: Path | None = None
    published: Sequence[Published] | None = None
    is_set: bool = False
    unserved: Sequence[str] = ()


def wheels_in(folder: Path) -> list[Path]:
    """The wheels directly in a folder, of which there must be one."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder.", "Name the folder that holds the wheels.")
    wheels = sorted(path for path in folder.glob("*.whl") if path.is_file())
    if not wheels:
        raise UsageError(f"There is no .whl file in {folder}.", "Name the folder that directly holds the wheels.")
    return wheels


@contextmanager
def found_targets(
    names: Sequence[str], cells: TargetChoice, system: str, fetcher: Fetcher, store: Store
) -> Iterator[list[Target]]:
    """Find each target, fetching what is not on this machine. Fetched wheels last as long as the block."""
    with ExitStack() as stack:
        remote = _Remote(cells, system, fetcher, store, stack)
        yield [_find(name, remote) for name in names]


def _find(name: str, remote: "_Remote") -> Target:
    path = Path(name)
    if name.startswith(("http://", "https://")):
        return remote.wheel_at(name) if urlsplit(name).path.endswith(".whl") else remote.site_at(name)
    if os.path.isfile(path / LISTING_FILE):
        return remote.site_in(path)
    if os.path.isdir(path):
        return Target(name, wheels_in(path), folder=path, is_set=True)
    if os.path.isfile(path):
        return Target(name, [path])
    # A bare word is more often a folder that is not there than a project, unless it is one of Triton's.
    if _REQUIREMENT.fullmatch(name) and not name.endswith(".whl") and re.search("[=<>]|triton", name, re.IGNORECASE):
        return remote.requirement(name)
    hint = "Check the path. A requirement is written like triton==3.6.0."
    if re.fullmatch(r"(cu|cp|sm_)?\d[\d.]*t?|x86_64|aarch64", name):
        hint = "If it is a flag's second value, join them with commas, as in --cuda 11.8,12.8."
    raise UsageError(f"{name} is not a file or folder.", hint)


class _Remote:
    """Fetches wheels into the cache, and gives each its own name in a folder that `stack` removes."""

    def __init__(self, cells: TargetChoice, system: str, fetcher: Fetcher, store: Store, stack: ExitStack) -> None:
        self._cells, self._system, self._fetcher, self._store, self._stack = cells, system, fetcher, store, stack

    def _fetch(self, url: str, filename: str, sha256: str | None) -> Path:
        """A wheel under its own name. The address is always asked unless the hash is known and cached."""
        cached = self._fetcher.get_from(url, filename, sha256)
        named = self._stack.enter_context(self._store.workspace()) / PurePosixPath(filename).name
        with self._store.writing():
            link_or_copy(cached, named)
        return named

    def wheel_at(self, url: str) -> Target:
        parts = urlsplit(url)
        sha256 = parse_qs(parts.fragment).get("sha256", [""])[0].lower()
        if sha256 and not re.fullmatch("[0-9a-f]{64}", sha256):
            raise UsageError(f"{redact(url)} ends in something that is not a SHA-256.", "Correct or remove it.")
        filename = PurePosixPath(unquote(parts.path)).name
        return Target(redact(url), [self._fetch(url.partition("#")[0], filename, sha256 or None)])

    def site_in(self, site: Path) -> Target:
        from .._stages.index.site import read_listing

        listed = self._chosen(str(site), read_listing(site).wheels)
        wheels = [
            self._fetch(wheel.url, wheel.filename, None) if wheel.url else site / wheel.folder / wheel.filename
            for wheel in listed
        ]
        return self._site(
            str(site), f"{site.absolute().as_uri().rstrip('/')}/", listed, [w for w in wheels if w.is_file()]
        )

    def site_at(self, url: str) -> Target:
        from .._stages.index.site import read_listing

        base = url.removesuffix("index.html").rstrip("/") + "/"
        try:
            listing = self._fetch(urljoin(base, LISTING_FILE), LISTING_FILE, None)
        except FetchError as error:
            hint = "Name a wheel's URL, the top of a site that `index` wrote, or a requirement with --index-url."
            raise FetchError(error.message, hint) from None
        listed = self._chosen(redact(url), read_listing(listing.parent).wheels)
        # What the site serves is the thing to check, so the cache may not answer for it.
        wheels = [self._fetch(wheel.address(base), wheel.filename, None) for wheel in listed]
        return self._site(redact(url), base, listed, wheels)

    def _site(self, name: str, base: str, listed: Sequence[Published], wheels: list[Path]) -> Target:
        from .._stages.index.serving import unserved

        problems = list(dict.fromkeys(unserved(base, listed, self._fetcher)))
        return Target(name, wheels, published=listed, is_set=True, unserved=problems)

    def _chosen(self, site: str, wheels: Sequence[Published]) -> list[Published]:
        """Those of a site's wheels that --cuda, --python and --arch leave."""
        lines, pythons, platforms = self._cells.lines, self._cells.pythons, self._cells.platforms(self._system)
        chosen = [w for w in wheels if (w.line in lines or not lines) and _suits(w.filename, pythons, platforms)]
        if not chosen:
            raise UsageError(f"{site} has no wheel to check.", "Check the site, and --cuda, --python and --arch.")
        return chosen

    def requirement(self, text: str) -> Target:
        """The wheels that pip would choose for each Python and CPU named, or for the running ones."""
        from packaging.requirements import InvalidRequirement, Requirement
        from packaging.utils import canonicalize_name

        from .requirements import best_link

        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            raise UsageError(f"{text!r} is not a requirement.", "Write it like triton==3.6.0.") from None
        links = self._fetcher.offered(requirement.name)
        system = (
            WINDOWS if canonicalize_name(requirement.name) == Platform.default(WINDOWS).distribution else self._system
        )
        chosen = {
            best_link(links, requirement, python, platform)
            for python in self._cells.pythons or [Python.running()]
            for platform in self._cells.platforms(system) or [Platform.default(system)]
        }
        return Target(text, [self._fetch(link.url, link.filename, link.sha256) for link in sorted(chosen)], is_set=True)


def _suits(filename: str, pythons: Sequence[Python], platforms: Sequence[Platform]) -> bool:
    target = WheelTarget.of(filename)
    return (not pythons or any(map(target.serves, pythons))) and (not platforms or target.platform in platforms)

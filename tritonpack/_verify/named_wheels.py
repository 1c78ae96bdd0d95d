"""Turning the wheels, folders, sites, URLs and requirements that a user names into local files."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urljoin, urlsplit

from .._catalog.fetch import Fetcher
from .._catalog.site_listing import LISTING_FILE, Published, read_listing
from .._errors import FetchError, UsageError
from .._options.groups import TargetChoice
from .._options.targets import platforms_or_default, pythons_or_running
from .._system.folders import link_or_copy, sha256_file
from .._system.store import Store
from .._text import count, redact
from .._wheels.tags import WheelTarget

_REQUIREMENT = re.compile(r"[A-Za-z0-9][\w.-]* *([=<>~!]=?=? *[\w.*+!]+ *,? *)*")
# What --cuda, --python, --gpu and --arch take.
_FLAG_VALUE = re.compile(r"(cu|cp|sm_|gfx|[A-Z]{1,3})?\d[\d.]*t?|x86_64|aarch64")
_CUDA_INDEX = re.compile(r"/cu\d+/([\w.-]+/)?$")


class NamedWheels(NamedTuple):
    """The wheels behind one argument.

    A folder, a site or a requirement `is_set`, and is checked as a whole too. A site has the wheels
    that it lists as `published`, and `page_problems` says what would keep pip from installing them.
    Its `yanked` wheels are in neither `published` nor `wheels`.
    """

    name: str
    wheels: list[Path]
    is_set: bool = False
    folder: Path | None = None
    published: Sequence[Published] | None = None
    page_problems: Sequence[str] = ()
    yanked: Sequence[Published] = ()


class Site(NamedTuple):
    """A site, and its `wheels` that match --cuda, --python and --arch.

    `url` ends in a slash. It has a `folder` unless it is on the web.
    """

    name: str
    url: str
    folder: Path | None
    wheels: list[Published]


def is_url(name: str) -> bool:
    """Whether a name is an http(s) URL."""
    return name.startswith(("http://", "https://"))


def split_wheel_url(url: str) -> tuple[str, str, str | None]:
    """A URL without its fragment, its file name, and the SHA-256 that the fragment may give."""
    parts = urlsplit(url)
    sha256 = parse_qs(parts.fragment).get("sha256", [""])[0].lower()
    if sha256 and not re.fullmatch("[0-9a-f]{64}", sha256):
        raise UsageError(f"{redact(url)} ends in something that is not a SHA-256.", "Correct or remove it.")
    address, _, _ = url.partition("#")
    return address, PurePosixPath(unquote(parts.path)).name, sha256 or None


def wheels_in(folder: Path) -> list[Path]:
    """The wheels directly in a folder, of which there must be at least one."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder.", "Name the folder that holds the wheels.")
    wheels = sorted(path for path in folder.glob("*.whl") if path.is_file())
    if not wheels:
        hint = "Name the folder that directly holds the wheels."
        above = os.path.normpath(folder / os.pardir)
        if os.path.isfile(Path(above, LISTING_FILE)):
            hint = f"Name the top of the site, {above}."
        raise UsageError(f"There is no .whl file in {folder}.", hint)
    return wheels


@contextmanager
def find_wheels(
    names: Sequence[str],
    targets: TargetChoice,
    system: str,
    fetcher: Fetcher,
    store: Store,
) -> Iterator[list[NamedWheels]]:
    """Find the wheels behind each name. Fetched wheels are deleted when the `with` block ends."""
    with ExitStack() as stack:
        finder = Finder(targets, system, fetcher, store, stack)
        yield [finder.find(name) for name in names]


@dataclass(frozen=True)
class Finder:
    """Finds wheels. `targets` chooses among those of a site or an index.

    A fetched wheel gets its own name in a folder that `stack` removes.
    """

    targets: TargetChoice
    system: str
    fetcher: Fetcher
    store: Store
    stack: ExitStack

    def find(self, name: str) -> NamedWheels:
        """The wheels behind one argument."""
        if site := self.site(name):
            return self._served_by(site)
        if is_url(name):
            return self.wheel_at(name)
        # os.path answers False for a name that the system refuses, where Path would raise.
        path = Path(name)
        if os.path.isdir(path):
            return NamedWheels(name, wheels_in(path), is_set=True, folder=path)
        if os.path.isfile(path):
            return NamedWheels(name, [path])
        if _looks_like_requirement(name):
            return self._requirement(name)
        hint = "Check the path. A requirement is written like triton==3.6.0."
        if _FLAG_VALUE.fullmatch(name):
            hint = "If it is a flag's value, join it to the others, as in --cuda 11.8,12.8, and name a wheel too."
        raise UsageError(f"{name} is not a file or folder.", hint)

    def fetch(self, url: str, filename: str, sha256: str | None = None) -> Path:
        """Fetch a file under its own name. The cache can answer only if the hash is given."""
        cached = self.fetcher.get_from(url, filename, sha256)
        folder = self.stack.enter_context(self.store.workspace())
        path = folder / PurePosixPath(filename).name
        with self.store.writing():
            link_or_copy(cached, path)
        return path

    def wheel_at(self, url: str) -> NamedWheels:
        """Fetch one wheel, which must have the hash that its URL may end in."""
        return NamedWheels(redact(url), [self.fetch(*split_wheel_url(url))])

    def site(self, name: str) -> Site | None:
        """Read a site's listing, if that is what the name stands for. No wheel is fetched."""
        if is_url(name):
            if urlsplit(name).path.endswith(".whl"):
                return None
            return self._site_at(name)
        folder = Path(name)
        if not os.path.isfile(folder / LISTING_FILE):
            return None
        url = folder.absolute().as_uri().rstrip("/") + "/"
        return Site(str(folder), url, folder, self._listed_wheels(str(folder), folder))

    def file_of(self, wheel: Published, site: Site) -> Path:
        """The wheel's file, which must have the hash that its site published."""
        if site.folder is None or wheel.url:
            return self.fetch(wheel.address(site.url), wheel.filename, wheel.sha256)
        file = site.folder / wheel.path
        if not file.is_file() or sha256_file(file) != wheel.sha256:
            raise UsageError(
                f"{file} is absent, or is not the file that {site.name} published.",
                "Restore it, or take it off that site with --remove.",
            )
        return file

    def _site_at(self, url: str) -> Site:
        base_url = url.removesuffix("index.html").rstrip("/") + "/"
        try:
            listing = self.fetch(urljoin(base_url, LISTING_FILE), LISTING_FILE)
        except FetchError as error:
            hint = "Name a wheel's URL, the top of a site that `index` wrote, or a requirement with --index-url."
            if index := _CUDA_INDEX.search(base_url):
                top = redact(base_url[: index.start()])
                hint = f"That looks like the index of one CUDA version. Name the top of a site: {top}/"
            raise FetchError(error.message, hint) from None
        return Site(redact(url), base_url, None, self._listed_wheels(redact(url), listing.parent))

    def _listed_wheels(self, name: str, folder: Path) -> list[Published]:
        """The wheels in a site's listing that match --cuda, --python and --arch."""
        wheels = read_listing(folder).wheels
        cuda_versions = self.targets.cuda_versions
        pythons = self.targets.pythons
        platforms = self.targets.platforms(self.system)
        chosen = []
        for wheel in wheels:
            made_for = WheelTarget.of(wheel.filename)
            suits_cuda = not cuda_versions or (wheel.has_cuda and wheel.cuda_version in cuda_versions)
            suits_python = not pythons or any(made_for.supports(python) for python in pythons)
            suits_platform = not platforms or made_for.platform in platforms
            if suits_cuda and suits_python and suits_platform:
                chosen.append(wheel)
        if not chosen:
            raise UsageError(
                f"{name} has no wheel to check or publish.",
                "Check the site, and --cuda, --python and --arch.",
            )
        return chosen

    def _served_by(self, site: Site) -> NamedWheels:
        # Deferred: served_files imports the index client, which is slow.
        from .served_files import page_problems

        offered = [wheel for wheel in site.wheels if wheel.yanked is None]
        yanked = [wheel for wheel in site.wheels if wheel.yanked is not None]
        if not offered:
            raise UsageError(
                f"{site.name} has no wheel to check, but for {count(len(yanked), 'yanked wheel')}.",
                "Publish another, or name a yanked wheel's own file or URL.",
            )
        files = []
        for wheel in offered:
            if site.folder is None or wheel.url:
                # The check is of what the site serves, so no hash is given, which bypasses the cache.
                files.append(self.fetch(wheel.address(site.url), wheel.filename))
            elif (site.folder / wheel.path).is_file():
                files.append(site.folder / wheel.path)
        problems = list(dict.fromkeys(page_problems(site.url, site.wheels, self.fetcher)))
        return NamedWheels(site.name, files, is_set=True, published=offered, page_problems=problems, yanked=yanked)

    def _requirement(self, text: str) -> NamedWheels:
        """The wheel that pip would choose for each Python and CPU named, or for this machine's."""
        # Deferred: packaging's parser of requirements is slow to import.
        from .._catalog.requirements import best_link, parse_requirement, system_of

        requirement = parse_requirement(text)
        links = self.fetcher.offered(requirement.name)
        system = system_of(requirement, default=self.system)
        chosen = set()
        for python in pythons_or_running(self.targets):
            for platform in platforms_or_default(self.targets, system):
                chosen.add(best_link(links, requirement, python, platform))
        files = [self.fetch(link.url, link.filename, link.sha256) for link in sorted(chosen)]
        return NamedWheels(text, files, is_set=True)


def _looks_like_requirement(name: str) -> bool:
    if name.endswith(".whl") or not _REQUIREMENT.fullmatch(name):
        return False
    # A bare word is more often a missing folder than a project, unless it is one of Triton's.
    return re.search("[=<>]|triton", name, re.IGNORECASE) is not None

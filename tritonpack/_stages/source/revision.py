"""The source to compile: a commit, an archive or a local checkout, behind one face."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..._errors import SourceBuildError, UsageError
from ..._events import Listener
from ..._model.catalog import CatalogEntry
from ..._model.options import SourceOptions
from ..._model.origin import Artifact
from ..._model.source_inputs import locked, recipe_pins, source_of
from ..._system import archives, git
from ..._system.hashing import sha256_file
from ..._system.store import Store, key_of
from ..._text import redact
from ..fetch import Fetcher


@dataclass(frozen=True)
class Revision:
    """One state of the source. `identity` changes whenever the files do. `date` is set for a nightly."""

    identity: str
    export: Callable[[Path], None]
    pins: dict[str, str]
    repository: str | None = None
    commit: str | None = None
    ref: str | None = None
    archive: Artifact | None = None
    modified: bool = False
    date: str | None = None


def repository_of(entry: CatalogEntry, overrides: SourceOptions) -> str:
    """The git repository to fetch from."""
    if overrides.repository is not None:
        return (
            str(Path(overrides.repository).resolve()) if Path(overrides.repository).is_dir() else overrides.repository
        )
    repository = entry.recipe.repository
    if repository is None:
        raise UsageError(f"The recipe of {entry.title} names no repository.", "Give one with --repository.")
    return repository if ":" in repository else str((entry.path.parent / repository).resolve())


def checkout_of(entry: CatalogEntry, overrides: SourceOptions) -> Path | None:
    """The working tree to build, if the flags or the recipe name one."""
    named = source_of(entry).checkout
    if overrides.checkout is None and (named is None or overrides.nightly):
        return None
    return (overrides.checkout or entry.path.parent / str(named)).expanduser().resolve()


def resolve_commit(entry: CatalogEntry, overrides: SourceOptions, offline: bool) -> str:
    """The commit to build: the one given, that of a ref, or the recipe's."""
    if overrides.commit is not None:
        return git.parse_commit(overrides.commit)
    if overrides.ref is None:
        if entry.commit is None:
            raise UsageError(
                f"The commit of {entry.title} is not locked.",
                f"Run `tritonpack lock {entry.selector} --source` on a connected machine, or give --commit.",
            )
        return entry.commit
    if offline:
        raise UsageError("--ref has to ask the repository, which --offline forbids.", "Give --commit instead.")
    return git.resolve(repository_of(entry, overrides), overrides.ref)


def find_revision(
    entry: CatalogEntry,
    overrides: SourceOptions,
    fetcher: Fetcher,
    store: Store,
    listener: Listener,
    offline: bool = False,
) -> Revision:
    """Get hold of the source that the flags or the recipe name."""
    source = source_of(entry)
    if (checkout := checkout_of(entry, overrides)) is not None:
        return _from_checkout(entry, checkout)
    if source.archive is not None and not overrides.nightly:
        return _from_archive(entry, locked(entry, [source.archive.key])[0][0], fetcher)
    repository, commit = repository_of(entry, overrides), resolve_commit(entry, overrides, offline)
    listener.step(f"Using commit {commit} of {redact(repository)}")
    fetched = git.Commit(store, repository, commit, offline)
    return Revision(
        identity=commit,
        export=fetched.export,
        pins=_read_pins(entry, fetched.read) if overrides.nightly else recipe_pins(source),
        # A path on this machine means nothing to those who get the wheel.
        repository=redact(repository) if ":" in repository and not repository.startswith("file:") else None,
        commit=commit,
        ref=overrides.ref,
        date=time.strftime("%Y%m%d%H%M%S", time.gmtime(fetched.time)) if overrides.nightly else None,
    )


def _from_archive(entry: CatalogEntry, archive: Artifact, fetcher: Fetcher) -> Revision:
    def export(tree: Path) -> None:
        file = fetcher.get(archive, entry.path.parent)
        archives.unpack(file, archive.filename, tree.with_suffix(".unpacked")).rename(tree)

    return Revision(archive.sha256, export, recipe_pins(source_of(entry)), archive=archive)


def pins_of_checkout(entry: CatalogEntry, checkout: Path) -> dict[str, str]:
    """What a working tree pins. Raises if the folder cannot be one."""
    if not checkout.is_dir() or not any(checkout.iterdir()):
        problem = "empty" if checkout.is_dir() else "not a folder"
        raise UsageError(f"The checkout {checkout} is {problem}.", "Check --checkout or source.checkout.")

    def read(name: str) -> str | None:
        return (checkout / name).read_text(errors="replace") if (checkout / name).is_file() else None

    return _read_pins(entry, read)


def _from_checkout(entry: CatalogEntry, checkout: Path) -> Revision:
    pins = pins_of_checkout(entry, checkout)

    def fingerprint(path: Path) -> object:
        return os.readlink(path) if path.is_symlink() else (sha256_file(path), os.access(path, os.X_OK))

    commit, modified = git.checkout_head(checkout)
    identity = key_of([(name, fingerprint(checkout / name)) for name in git.checkout_files(checkout)])
    return Revision(identity, lambda tree: git.copy_checkout(checkout, tree), pins, commit=commit, modified=modified)


def _read_pins(entry: CatalogEntry, read: Callable[[str], str | None]) -> dict[str, str]:
    """Read the pins from the source itself: another commit than the recipe's may want another LLVM."""
    pins = {}
    for name, pin in source_of(entry).pins.items():
        found = re.search(pin.pattern, read(pin.file) or "")
        if found is None and pin.optional:
            continue
        if found is None or not re.fullmatch(r"[\w.-]+", found.group(1) or ""):
            raise SourceBuildError(
                f"This source has no {name} pin in {pin.file}.",
                f"Use the recipe of the release nearest to it, or correct source.pins.{name} in {entry.path}.",
            )
        pins[name] = found.group(1)
    return pins

"""The source to compile: a commit, an archive or a local checkout."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..._catalog.catalog import CatalogEntry
from ..._catalog.fetch import Fetcher
from ..._catalog.manifest import Artifact
from ..._catalog.source_inputs import locked, recipe_pins, source_of
from ..._errors import UsageError
from ..._events import Listener
from ..._options.flags import SourceOptions
from ..._system import archives, git
from ..._system.folders import sha256_file
from ..._system.store import Store, key_of
from ..._text import redact
from .pins import read_pins, reader_of
from .tree import Tree


@dataclass(frozen=True)
class Revision:
    """One state of the source.

    `identity` changes whenever the files do, and `export` writes them into a new folder.
    `date` is set for a nightly.
    """

    identity: str
    export: Callable[[Path], None]
    pins: dict[str, str]
    repository: str | None = None
    commit: str | None = None
    ref: str | None = None
    archive: Artifact | None = None
    modified: bool = False
    date: str | None = None

    def patched_tree(self, entry: CatalogEntry, root: Path) -> Tree:
        """Export the files to `root`, and apply the recipe's patches and edits."""
        self.export(root)
        tree = Tree(entry, root)
        tree.patch()
        return tree


def repository_of(entry: CatalogEntry, overrides: SourceOptions) -> str:
    """The git repository to fetch from."""
    if overrides.repository is not None:
        folder = Path(overrides.repository)
        if folder.is_dir():
            return str(folder.resolve())
        return os.fspath(overrides.repository)
    repository = entry.recipe.repository
    if repository is None:
        message = f"The recipe of {entry.title} names no repository."
        raise UsageError(message, "Give one with --repository.")
    if _is_url(repository):
        return repository
    return str((entry.path.parent / repository).resolve())


def _is_url(repository: str) -> bool:
    """Whether a repository is a URL, `git@host:path` included, and not a folder."""
    return ":" in repository


def checkout_of(entry: CatalogEntry, overrides: SourceOptions) -> Path | None:
    """The working tree to build, if the flags or the recipe name one."""
    in_recipe = source_of(entry).checkout
    if overrides.checkout is not None:
        return Path(overrides.checkout).expanduser().resolve()
    if in_recipe is None or overrides.nightly:
        return None
    return (entry.path.parent / in_recipe).expanduser().resolve()


def resolve_commit(entry: CatalogEntry, overrides: SourceOptions, offline: bool) -> str:
    """The commit to build: the one given, that of a ref, or the recipe's."""
    if overrides.commit is not None:
        return git.parse_commit(overrides.commit)
    if overrides.ref is not None:
        if offline:
            message = "--ref has to ask the repository, which --offline forbids."
            raise UsageError(message, "Give --commit instead.")
        return git.resolve(repository_of(entry, overrides), overrides.ref)
    if entry.commit is None:
        command = f"tritonpack lock {entry.selector} --source"
        raise UsageError(
            f"The commit of {entry.title} is not locked.",
            f"Run `{command}` on a connected machine, or give --commit.",
        )
    return entry.commit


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
    checkout = checkout_of(entry, overrides)
    if checkout is not None:
        return _from_checkout(entry, checkout)
    if source.archive is not None and not overrides.nightly:
        (pinned_files,) = locked(entry, [source.archive.key])
        return _from_archive(entry, pinned_files[0], fetcher)
    return _from_git(entry, overrides, store, listener, offline)


def _from_git(
    entry: CatalogEntry, overrides: SourceOptions, store: Store, listener: Listener, offline: bool
) -> Revision:
    repository = repository_of(entry, overrides)
    commit = resolve_commit(entry, overrides, offline)
    listener.step(f"Using commit {commit} of {redact(repository)}")
    fetched = git.Commit(store, repository, commit, offline)
    if overrides.nightly:
        pins = read_pins(entry, fetched.read)
        date = time.strftime("%Y%m%d%H%M%S", time.gmtime(fetched.time))
    else:
        pins = recipe_pins(source_of(entry))
        date = None
    return Revision(
        identity=commit,
        export=fetched.export,
        pins=pins,
        repository=_publishable(repository),
        commit=commit,
        ref=overrides.ref,
        date=date,
    )


def _publishable(repository: str) -> str | None:
    """A repository as a wheel may name it. A path on this machine means nothing to others."""
    if _is_url(repository) and not repository.startswith("file:"):
        return redact(repository)
    return None


def _from_archive(entry: CatalogEntry, archive: Artifact, fetcher: Fetcher) -> Revision:
    def export(tree: Path) -> None:
        file = fetcher.get(archive, entry.path.parent)
        unpacked = archives.unpack(file, archive.filename, tree.with_suffix(".unpacked"))
        unpacked.rename(tree)

    return Revision(archive.sha256, export, recipe_pins(source_of(entry)), archive=archive)


def pins_of_checkout(entry: CatalogEntry, checkout: Path) -> dict[str, str]:
    """The pins, such as LLVM's, in a working tree. Raises if the folder is missing or empty."""
    hint = "Check --checkout or source.checkout."
    if not checkout.is_dir():
        raise UsageError(f"The checkout {checkout} is not a folder.", hint)
    if not any(checkout.iterdir()):
        raise UsageError(f"The checkout {checkout} is empty.", hint)
    return read_pins(entry, reader_of(checkout))


def _from_checkout(entry: CatalogEntry, checkout: Path) -> Revision:
    def export(tree: Path) -> None:
        git.copy_checkout(checkout, tree)

    pins = pins_of_checkout(entry, checkout)
    commit, modified = git.checkout_head(checkout)
    files = [(name, _fingerprint(checkout / name)) for name in git.checkout_files(checkout)]
    return Revision(key_of(files), export, pins, commit=commit, modified=modified)


def _fingerprint(path: Path) -> object:
    """All that a build can see of a file: a link's target, or the file's hash and whether it is executable."""
    if path.is_symlink():
        return os.readlink(path)
    return sha256_file(path), os.access(path, os.X_OK)

"""`lock` and `resolve`: the commands that look things up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from .._errors import UsageError
from .._events import Listener
from .._model.catalog import BUILT_IN, C_COMPILER_MANIFEST, Catalog, CatalogEntry
from .._model.documents import dump_json, load
from .._model.file_list import FileList
from .._model.manifest import RecipeManifest
from .._model.options import RecipeChoice, SourceOptions, TargetChoice
from .._model.origin import Artifact
from .._model.source_inputs import recipe_pins
from .._stages.fetch import Fetcher
from .._stages.lock.file_lists import lock_file_list
from .._stages.lock.manifests import lock_c_compiler, lock_line, lock_recipe
from .._stages.source import revision
from .._system import git
from .._system.folders import write_atomically
from .._system.store import Store
from .._text import changed_lines, decode
from .._triton.platform import LINUX, WINDOWS


class LockedFile(msgspec.Struct):
    """What became of one manifest. `changes` are the lines that differ from the file on disk."""

    path: str
    status: Literal["unchanged", "written", "drifted"]
    unlocked: list[str]
    changes: list[str]


class LockReport(msgspec.Struct, kw_only=True):
    """The result of `lock`. `file_lists` are the paths of the lists of wheels' files that it wrote."""

    schema: Literal[1] = 1
    ok: bool
    manifests: list[LockedFile]
    file_lists: list[str] = []


class Resolved(msgspec.Struct, kw_only=True):
    """The result of `resolve`."""

    schema: Literal[1] = 1
    triton: str
    ref: str | None
    commit: str


@dataclass(frozen=True, kw_only=True)
class LockOptions:
    """What `lock` was asked. With `with_source`, or another source than the recipe's, it pins source inputs too."""

    choice: RecipeChoice = RecipeChoice()
    targets: TargetChoice = TargetChoice()
    overrides: SourceOptions = SourceOptions()
    with_source: bool = False
    check: bool = False
    index_url: str | None = None

    @property
    def reaches_source(self) -> bool:
        """Whether the hosts of the source and its inputs are to be asked."""
        return self.with_source or self.overrides != SourceOptions()


def lock(options: LockOptions, listener: Listener) -> LockReport:
    """Pin the inputs of the recipes and CUDA lines that were named, or of all."""
    # Everything is looked up before anything is written, so a failure changes nothing.
    documents = list(_manifests(options, listener))
    manifests = []
    file_lists = []
    for path, document in documents:
        if isinstance(document, FileList):
            write_atomically(path, dump_json(document))
            file_lists.append(str(path))
        else:
            manifests.append(_settle(path, document, options.check))
    ok = all(manifest.status != "drifted" for manifest in manifests)
    return LockReport(ok=ok, manifests=manifests, file_lists=file_lists)


def _manifests(options: LockOptions, listener: Listener) -> Iterator[tuple[Path, object]]:
    """The path of each manifest, and of each list of files that is to be written, and what it should hold."""
    catalog, store = options.choice.catalog(), Store()
    fetcher = Fetcher(store, listener, options.index_url)
    entry, lines = options.choice.entry(catalog), options.targets.lines
    if options.reaches_source and entry is None:
        raise UsageError(
            "Source inputs are large, so they are locked one recipe at a time.", "Add --triton or --recipe."
        )
    entries = [entry] if entry else [] if lines else _every_recipe(catalog, options.choice)
    if not (entry or lines):
        listener.step("Locking the C compiler")
        yield C_COMPILER_MANIFEST, lock_c_compiler(catalog, fetcher)
    if not lines:
        # A recipe's own cuda.toml is locked with it.
        own = [line for line in catalog.toolkit.cuda_lines if catalog.line_folder(line) != BUILT_IN]
        lines = own if entry else catalog.toolkit.cuda_lines
    for line in lines:
        listener.step(f"Locking CUDA {line}")
        yield catalog.cuda_manifest_path(line), lock_line(catalog, line, fetcher)
    for entry in entries:
        listener.step(f"Locking {entry.title}")
        source, pins, commit = entry.recipe.source, None, None
        if source and (options.overrides.nightly or options.overrides.checkout):
            pins = revision.find_revision(entry, options.overrides, fetcher, store, listener).pins
        elif source and options.reaches_source:
            pins, commit = recipe_pins(source), _tagged_commit(entry, options.overrides)
        manifest = lock_recipe(entry, fetcher, pins, commit)
        yield entry.manifest_path, manifest
        wheels = [wheel for origin in entry.recipe.release for wheel in manifest.inputs[origin.key]]
        if wheels and not options.check and not _lists_files_of(wheels, entry.file_list_path):
            yield entry.file_list_path, lock_file_list(entry, wheels, fetcher)


def _lists_files_of(wheels: Sequence[Artifact], path: Path) -> bool:
    """A list is known by its wheels' hashes, so it cannot drift unless the manifest does."""
    try:
        return load(path, FileList).wheels.keys() == {wheel.sha256 for wheel in wheels}
    except UsageError:  # It is absent or damaged, and about to be written anew.
        return False


def _every_recipe(catalog: Catalog, choice: RecipeChoice) -> list[CatalogEntry]:
    return catalog.entries if choice.system else [*catalog.on(LINUX).entries, *catalog.on(WINDOWS).entries]


def _tagged_commit(entry: CatalogEntry, overrides: SourceOptions) -> str | None:
    """The commit of the recipe's tag, if the recipe gives none itself."""
    tag = entry.recipe.tag
    return git.resolve(revision.repository_of(entry, overrides), tag) if tag and not entry.recipe.commit else None


def _settle(path: Path, manifest: object, check: bool) -> LockedFile:
    """Compare a manifest with the file on disk, and write it unless `check`."""
    new = dump_json(manifest)
    old = decode(path.read_bytes()) if path.is_file() else ""
    unlocked = list(manifest.unlocked) if isinstance(manifest, RecipeManifest) else []
    if old == new.decode():
        return LockedFile(str(path), "unchanged", unlocked, [])
    if not check:
        write_atomically(path, new)
    changes = changed_lines(old, new.decode())
    return LockedFile(str(path), "drifted" if check else "written", unlocked, changes)


def resolve(choice: RecipeChoice, source: SourceOptions) -> Resolved:
    """Find the commit that a ref names now, or the recipe's own."""
    catalog = choice.catalog()
    entry = choice.entry(catalog) or catalog.entries[-1]
    return Resolved(triton=entry.recipe.version, ref=source.ref, commit=revision.resolve_commit(entry, source, False))

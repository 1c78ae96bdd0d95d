"""`lock`: pin the inputs of recipes and CUDA versions, or report where the manifests have drifted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from ..._build.source import revision
from ..._catalog.catalog import BUILT_IN, C_COMPILER_MANIFEST, Catalog, CatalogEntry
from ..._catalog.documents import dump_json, load
from ..._catalog.fetch import Fetcher
from ..._catalog.manifest import Artifact, FileList, RecipeManifest
from ..._catalog.source_inputs import inputs, recipe_pins
from ..._errors import UsageError
from ..._events import Listener
from ..._options import flags
from ..._options.flag import Flag
from ..._options.flags import SourceOptions, recipe_choice, target_choice
from ..._options.groups import RecipeChoice
from ..._report.console import Console, drift
from ..._system import git
from ..._system.folders import write_atomically
from ..._system.store import Store
from ..._text import changed_lines, count, decode
from ..._triton.platform import LINUX, WINDOWS
from ..._triton.versions import Cuda
from .cuda_versions import lock_cuda
from .manifests import confirmed, lock_c_compiler, lock_file_list, lock_recipe


class LockedFile(msgspec.Struct):
    """The result for one manifest. `changes` are the lines that differ from the file on disk."""

    path: str
    status: Literal["unchanged", "written", "drifted"]
    unlocked: list[str]
    changes: list[str]


class LockReport(msgspec.Struct, kw_only=True):
    """The result of `lock`. `file_lists` are the paths of the file lists that it wrote."""

    schema: Literal[1] = 1
    ok: bool
    manifests: list[LockedFile]
    file_lists: list[str] = []


@dataclass(frozen=True, kw_only=True)
class LockOptions:
    """What `lock` was asked. With `source` or any `overrides`, it pins source inputs too."""

    triton: flags.Triton = None
    torch: flags.Torch = None
    recipe: flags.Recipe = None
    system: flags.System = None
    cuda: flags.Cuda = ()
    check: Annotated[bool, Flag(None, "write nothing; exit 1 on drift")] = False
    source: Annotated[bool, Flag(None, "also download and pin LLVM and other source inputs")] = False
    commit: flags.Commit = None
    ref: flags.Ref = None
    repository: flags.Repository = None
    checkout: flags.Checkout = None
    index_url: flags.IndexUrl = None

    @property
    def choice(self) -> RecipeChoice:
        """Which Triton is meant."""
        return recipe_choice(self.triton, self.torch, self.recipe, self.system)

    @property
    def overrides(self) -> SourceOptions:
        """Another source than the recipe's."""
        return SourceOptions(repository=self.repository, commit=self.commit, ref=self.ref, checkout=self.checkout)

    @property
    def reaches_source(self) -> bool:
        """Whether to contact the hosts of the source and of its inputs."""
        return self.overrides != SourceOptions() or self.source


class _Document(NamedTuple):
    """A manifest or a list of files, as it should be, and where it belongs."""

    path: Path
    content: object


def lock(options: LockOptions, listener: Listener) -> LockReport:
    """Pin the inputs of the recipes and CUDA versions that were named, or of all."""
    # Everything is looked up before anything is written, so a failure changes nothing.
    documents = list(_look_up(options, listener))
    manifests = []
    file_lists = []
    for path, content in documents:
        if isinstance(content, FileList):
            write_atomically(path, dump_json(content))
            file_lists.append(str(path))
        else:
            manifests.append(_compare_and_write(path, content, options.check))
    ok = all(manifest.status != "drifted" for manifest in manifests)
    return LockReport(ok=ok, manifests=manifests, file_lists=file_lists)


OPTIONS = LockOptions


def run(console: Console, **options: Any) -> int:
    """Pin the inputs."""
    report = lock(LockOptions(**options), console)
    console.show(report, _show(report))
    return int(not report.ok)


def _look_up(options: LockOptions, listener: Listener) -> Iterator[_Document]:
    """Every document that the options cover."""
    catalog = options.choice.catalog()
    store = Store()
    fetcher = Fetcher(store, listener, options.index_url)
    named = options.choice.entry(catalog)
    cuda_versions = target_choice(options.cuda, python=(), arch=()).cuda_versions
    if options.reaches_source and named is None:
        raise UsageError(
            "Source inputs are large, so they are locked one recipe at a time.",
            "Add --triton or --recipe.",
        )
    if named is not None:
        entries = [named]
        cuda_versions = cuda_versions or _users_own_cuda_versions(catalog)
    elif cuda_versions:
        entries = []
    else:
        entries = _every_recipe(catalog, options.choice)
        listener.step("Locking the C compiler")
        yield _Document(C_COMPILER_MANIFEST, lock_c_compiler(catalog, fetcher))
        cuda_versions = catalog.toolkit.cuda_versions

    for cuda in cuda_versions:
        listener.step(f"Locking CUDA {cuda}")
        yield _Document(catalog.cuda_manifest_path(cuda), lock_cuda(catalog, cuda, fetcher))
    for entry in entries:
        listener.step(f"Locking {entry.title}")
        yield from _look_up_recipe(entry, options, fetcher, store, listener)


def _users_own_cuda_versions(catalog: Catalog) -> list[Cuda]:
    """The CUDA versions from a cuda.toml of the user's, which are locked along with a recipe."""
    return [cuda for cuda in catalog.toolkit.cuda_versions if catalog.cuda_toml_folder(cuda) != BUILT_IN]


def _every_recipe(catalog: Catalog, choice: RecipeChoice) -> list[CatalogEntry]:
    if choice.system:
        return catalog.entries
    return catalog.on(LINUX).entries + catalog.on(WINDOWS).entries


def _look_up_recipe(
    entry: CatalogEntry,
    options: LockOptions,
    fetcher: Fetcher,
    store: Store,
    listener: Listener,
) -> Iterator[_Document]:
    """A recipe's manifest and, if it is to be written anew, the list of its wheels' files."""
    source = entry.recipe.source
    overrides = options.overrides
    found = None
    pins = None
    commit = None
    if source and (overrides.nightly or overrides.checkout is not None):
        found = revision.find_revision(entry, overrides, fetcher, store, listener)
        pins = found.pins
    elif source and options.reaches_source:
        pins = recipe_pins(source)
        commit = _tagged_commit(entry, overrides)
    manifest = lock_recipe(entry, fetcher, pins, commit)

    if source and options.reaches_source and any(item.checksum for item in source.inputs):
        # The new manifest has the source's commit or archive.
        found = found or revision.find_revision(replace(entry, unwritten=manifest), overrides, fetcher, store, listener)
        items = [item for item in inputs(source, found.pins) if item.key in manifest.inputs]
        with store.workspace() as work:
            checksums = found.patched_tree(entry, work / "tree").checksums(items, listener)
        for item in items:
            if sha256 := checksums.get(item.key):
                manifest.inputs[item.key] = confirmed(entry, item, manifest.inputs[item.key], sha256, fetcher)
    yield _Document(entry.manifest_path, manifest)

    wheels = [wheel for origin in entry.recipe.release for wheel in manifest.inputs[origin.key]]
    if wheels and not options.check and not _lists_files_of(wheels, entry.file_list_path):
        yield _Document(entry.file_list_path, lock_file_list(entry, wheels, fetcher))


def _tagged_commit(entry: CatalogEntry, overrides: SourceOptions) -> str | None:
    """The commit of the recipe's tag, if the recipe gives none itself."""
    if entry.recipe.commit or not entry.recipe.tag:
        return None
    return git.resolve(revision.repository_of(entry, overrides), entry.recipe.tag)


def _lists_files_of(wheels: Sequence[Artifact], path: Path) -> bool:
    """Whether the file list at `path` covers exactly these wheels, whose files cannot have changed."""
    try:
        file_list = load(path, FileList)
    except UsageError:  # The list is absent or damaged, and about to be rewritten.
        return False
    return file_list.wheels.keys() == {wheel.sha256 for wheel in wheels}


def _compare_and_write(path: Path, manifest: object, check: bool) -> LockedFile:
    """Compare a manifest with the file on disk, and write it unless `check`."""
    data = dump_json(manifest)
    new_text = data.decode()
    old_text = decode(path.read_bytes()) if path.is_file() else ""
    unlocked = []
    if isinstance(manifest, RecipeManifest):
        unlocked = list(manifest.unlocked)
    if old_text == new_text:
        return LockedFile(str(path), "unchanged", unlocked, [])
    changes = changed_lines(old_text, new_text)
    if check:
        return LockedFile(str(path), "drifted", unlocked, changes)
    write_atomically(path, data)
    return LockedFile(str(path), "written", unlocked, changes)


def _show(report: LockReport) -> Iterator[str]:
    for file in report.manifests:
        line = f"{file.status:9} {file.path}"
        if file.unlocked:
            line += f" ({count(len(file.unlocked), 'source input')} unlocked)"
        yield line
        if file.status == "drifted":
            yield from drift(file.changes)
    for path in report.file_lists:
        yield f"written   {path}"
    if any(file.unlocked for file in report.manifests):
        yield "Unlocked inputs matter only to --from source; `tritonpack lock --triton VERSION --source` pins them."
    if not report.ok:
        yield "The manifests have drifted. Review the changes, then run this without --check to accept them."

"""`measure`: find which CUDA versions and GPUs a release works with, and write that in its recipe."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec
import tomlkit

from ..._catalog.catalog import Catalog, CatalogEntry, release_digest
from ..._catalog.fetch import Fetcher
from ..._catalog.manifest import Artifact
from ..._catalog.pinned import cuda_files, published_wheels
from ..._catalog.recipe import Measured, Recipe
from ..._errors import MissingProgramError, UsageError
from ..._events import Listener
from ..._options import flags
from ..._options.flag import Flag
from ..._options.flags import recipe_choice, target_choice
from ..._options.groups import RecipeChoice, split
from ..._options.values import Texts, texts
from ..._report.console import Console, drift
from ..._system import interpreters
from ..._system.folders import scratch_folder, storage_errors, write_atomically
from ..._system.interpreters import Interpreter, emulation_hint, supports_emulation
from ..._system.store import Store
from ..._text import changed_lines, decode
from ..._triton.measurements import Support, Upstream
from ..._triton.platform import FEATURES, LINUX, Platform, parse_feature
from ..._triton.versions import Cuda, Python
from ..._verify.checks.running import find_interpreter
from ..._verify.proof.sandbox import require_c_compiler
from ..._wheels.tags import WheelTarget
from ..matrix import Combination, combinations_of, show_combinations
from .trials import UnpackedRelease

_HEADING = "# Measured by `tritonpack measure`, which rewrites [upstream] and [cuda]."
_ANY_HEADING = re.compile(r"(?m)^# Measured by (`tritonpack measure`|scripts/measure\.py), .*\n")

# No published wheel unpacks to more than this many times its size.
_UNPACKED_FACTOR = 5
_AARCH64 = "linux aarch64"


class MeasuredRecipe(msgspec.Struct, kw_only=True):
    """The measurements of one recipe's wheel. `changes` are the lines that differ from the recipe's file."""

    path: str
    wheel: str
    status: Literal["unchanged", "written", "drifted"]
    changes: list[str]
    pairs: list[Combination]


class MeasureReport(msgspec.Struct, kw_only=True):
    """The result of `measure`."""

    schema: Literal[1] = 1
    ok: bool
    recipes: list[MeasuredRecipe]


class _RunnableWheel(NamedTuple):
    """A recipe's published wheel, and a Python that can load it."""

    entry: CatalogEntry
    file: Artifact
    interpreter: Interpreter

    @property
    def platform(self) -> Platform:
        return WheelTarget.of(self.file.filename).platform


def run(
    console: Console,
    *,
    triton: flags.Triton = None,
    torch: flags.Torch = None,
    recipe: flags.Recipe = None,
    system: flags.System = None,
    cuda: Annotated[Texts, Flag("VERSION", "measure only these CUDA versions, and keep the rest", several=True)] = (),
    check: Annotated[bool, Flag(None, "write nothing; exit 1 if the recipe differs")] = False,
    interpreter: flags.ProofInterpreter = None,
    feature: Annotated[Texts, Flag("NAME", "try only these features, or none, which is quicker", several=True)] = (),
    index_url: flags.IndexUrl = None,
    offline: flags.Offline = False,
) -> int:
    """Measure the named recipe, or else every one with a published wheel. Each is written as soon as it is done."""
    choice = recipe_choice(triton, torch, recipe, system)
    catalog = choice.catalog()
    store = Store()
    python = None
    if interpreter:
        python = interpreters.named(os.fspath(interpreter))
        if not catalog.named:
            catalog = catalog.on(python.platform.system)
    features = _features_to_try(texts(feature))
    fetcher = Fetcher(store, console, index_url, offline)
    # Every wheel is chosen first, so that one that cannot be measured is refused before any download.
    wheels = [_runnable_wheel(entry, python) for entry in _entries(choice, catalog)]
    only = target_choice(cuda, (), ()).cuda_versions
    if only:
        _check_additions(catalog, wheels, only, feature)
    recipes = []
    for wheel in wheels:
        measured = _measure_wheel(wheel, features, only, catalog, store, fetcher, console)
        known = wheel.entry.recipe
        if check and feature:
            known = _limited_to(known, features)
        recipes.append(_compare_and_write(catalog, wheel, known, measured, check))
    report = MeasureReport(ok=all(recipe.status != "drifted" for recipe in recipes), recipes=recipes)
    console.show(report, _show(report))
    return int(not report.ok)


def _with_measurements(text: str, recipe: Recipe) -> str:
    """A recipe's text, with new measurements in place of the old ones or of `measured_as`."""
    document = tomlkit.parse(_ANY_HEADING.sub("", text))
    for key in ("measured_as", "upstream", "cuda", "aarch64"):
        document.pop(key, None)
    lines = [tomlkit.dumps(document).rstrip(), "", _HEADING]
    lines += _tables("", recipe.upstream, recipe.cuda)
    if recipe.aarch64 is not None:
        lines += _tables("aarch64.", recipe.aarch64.upstream, recipe.aarch64.cuda)
    return "\n".join(lines)


def _tables(prefix: str, upstream: Upstream, cuda: Mapping[str, Support]) -> list[str]:
    """The lines of the `[upstream]` and `[cuda]` tables."""
    lines = [f"[{prefix}upstream]"]
    for key, value in msgspec.to_builtins(upstream).items():
        lines.append(f"{key} = {_inline(value)}")
    lines += ["", f"[{prefix}cuda]"]
    for cuda_version, support in cuda.items():
        lines.append(f'"{cuda_version}" = {_inline(msgspec.to_builtins(support))}')
    return [*lines, ""]


def _inline(value: object) -> str:
    """A value as TOML on one line."""
    if isinstance(value, dict):
        pairs = (f"{tomlkit.key(key).as_string()} = {_inline(item)}" for key, item in value.items())
        return "{ " + ", ".join(pairs) + " }"
    return str(tomlkit.item(value).as_string())


def _features_to_try(named: Sequence[str]) -> list[str]:
    if not named:
        return list(FEATURES)
    asked = {parse_feature(name) for name in split(named) if name.lower() != "none"}
    return [name for name in FEATURES if name in asked]


def _entries(choice: RecipeChoice, catalog: Catalog) -> list[CatalogEntry]:
    if named := choice.entry(catalog):
        return [named]
    return [entry for entry in catalog.entries if entry.recipe.release]


def _runnable_wheel(entry: CatalogEntry, named: Interpreter | None) -> _RunnableWheel:
    """A published wheel that this machine can load, with the running Python if that will do."""
    if not entry.recipe.release:
        raise UsageError(
            f"The recipe of {entry.title} has no published wheel to measure.",
            'Build one, and name it in the recipe: release = [{ path = "FILE.whl" }].',
        )
    targets = {wheel: WheelTarget.of(wheel.filename) for wheel in published_wheels(entry)}
    platform = named.platform if named else Platform.running()
    candidates = [wheel for wheel, target in targets.items() if target.platform == platform]
    candidates.sort(key=lambda wheel: not targets[wheel].supports(Python.running()))
    reason = f"none is for {platform}"
    for wheel in candidates:
        found = find_interpreter(targets[wheel], named)
        if isinstance(found, Interpreter):
            require_c_compiler(found)
            return _RunnableWheel(entry, wheel, found)
        reason = found.reason

    first = next(iter(targets.values()))
    can_emulate = first.python is not None and supports_emulation(first.platform)
    hint = "Measure it on a machine that can load one."
    if can_emulate and named is None and entry.recipe.system != LINUX:
        hint = emulation_hint(Python.running(), first.platform)
    raise MissingProgramError(f"No wheel of {entry.title} can be run here: {reason}.", hint)


def _check_additions(catalog: Catalog, wheels: Sequence[_RunnableWheel], only: Sequence[Cuda], feature: Texts) -> None:
    """Refuse a --cuda whose results could not stand beside those that each recipe has."""
    if feature:
        raise UsageError("With --cuda, the features are those that the recipe has.", "Leave out --feature.")
    for wheel in wheels:
        for cuda in only:
            cuda_files(catalog, cuda, wheel.platform)
        known = wheel.entry.recipe.measurements(wheel.platform)
        if known.borrowed or known.upstream.platform != str(wheel.platform):
            message = f"{wheel.entry.title} has no measurements of its own on {wheel.platform} to add to."
            raise UsageError(message, "Measure it without --cuda.")


def _measure_wheel(
    wheel: _RunnableWheel,
    features: Sequence[str],
    only: Sequence[Cuda],
    catalog: Catalog,
    store: Store,
    fetcher: Fetcher,
    listener: Listener,
) -> Measured:
    """Prove a wheel as it was published, and then with each CUDA version of its platform.

    If `only` names CUDA versions, the recipe's other measurements are kept.
    """
    filename = wheel.file.filename
    path = fetcher.get(wheel.file, wheel.entry.path.parent)
    all_versions = catalog.toolkit.cuda_versions
    cuda_versions = [cuda for cuda in all_versions if catalog.cuda_manifest(cuda).toolchain(wheel.platform)]
    with (
        scratch_folder(store.home, _UNPACKED_FACTOR * wheel.file.size) as folder,
        storage_errors(f"work in {folder.parent}", "Set TMPDIR to a folder with more room."),
    ):
        release = UnpackedRelease(path, filename, wheel.interpreter, folder, catalog, fetcher)
        if only:
            known = wheel.entry.recipe.measurements(wheel.platform)
            upstream, supports = known.upstream, dict(known.cuda_versions)
        else:
            listener.step(f"Measuring {filename} as published")
            upstream, supports = release.measure_as_published(features), {}
            upstream = msgspec.structs.replace(upstream, release=release_digest(wheel.entry.recipe))
        for cuda in only or cuda_versions:
            listener.step(f"Measuring {wheel.entry.title} with CUDA {cuda}")
            supports[cuda] = release.measure_with(cuda, cuda_versions, upstream.features)
    return Measured(upstream, {str(cuda): supports[cuda] for cuda in sorted(supports)})


def _limited_to(recipe: Recipe, features: Sequence[str]) -> Recipe:
    """A recipe as it would be had only these features been tried."""

    def narrowed(upstream: Upstream, cuda: Mapping[str, Support]) -> Measured:
        supports = {version: support.about(features) for version, support in cuda.items()}
        return Measured(upstream.about(features), supports)

    main = narrowed(recipe.upstream, recipe.cuda)
    aarch64 = None
    if recipe.aarch64 is not None:
        aarch64 = narrowed(recipe.aarch64.upstream, recipe.aarch64.cuda)
    return msgspec.structs.replace(recipe, upstream=main.upstream, cuda=main.cuda, aarch64=aarch64)


def _compare_and_write(
    catalog: Catalog,
    wheel: _RunnableWheel,
    known: Recipe,
    measured: Measured,
    check: bool,
) -> MeasuredRecipe:
    """Compare the measurements with the `known` ones, and write them unless `check`."""
    path = wheel.entry.path
    if check and known.measurements(wheel.platform).upstream.release is None:
        # A recipe from before this key has not drifted for lacking it.
        measured = Measured(msgspec.structs.replace(measured.upstream, release=None), measured.cuda)
    recipe = _updated(known, measured)
    status: Literal["unchanged", "written", "drifted"] = "unchanged"
    changes = []
    if recipe != known and check:
        status = "drifted"
        changes = _drift(path, known, recipe)
    elif recipe != known:
        status = "written"
        changes = _write(path, recipe)
    return MeasuredRecipe(
        path=str(path),
        wheel=wheel.file.filename,
        status=status,
        changes=changes,
        pairs=combinations_of(catalog, CatalogEntry(recipe, path), wheel.platform),
    )


def _updated(recipe: Recipe, measured: Measured) -> Recipe:
    """A recipe with new measurements. The top-level tables are for the first CPU that was measured."""
    is_for_another_cpu = recipe.upstream.platform not in (None, _AARCH64)
    if measured.upstream.platform == _AARCH64 and is_for_another_cpu and not recipe.measured_as:
        return msgspec.structs.replace(recipe, aarch64=measured)
    return msgspec.structs.replace(
        recipe,
        measured_as=None,
        upstream=measured.upstream,
        cuda=measured.cuda,
    )


def _drift(path: Path, known: Recipe, recipe: Recipe) -> list[str]:
    """The lines of a recipe's file that new measurements would change."""
    text = decode(path.read_bytes())
    before = text
    if known.upstream.gpus and not known.measured_as:
        # Written afresh, so that features that were not tried make no difference.
        before = _with_measurements(text, known)
    return changed_lines(before, _with_measurements(text, recipe))


def _write(path: Path, recipe: Recipe) -> list[str]:
    """Write new measurements into a recipe's file, and return the lines that changed."""
    data = path.read_bytes()
    before = decode(data, "surrogateescape")  # A comment in a legacy code page keeps its bytes.
    after = _with_measurements(before, recipe)
    line_end = "\r\n" if b"\r" in data else "\n"
    write_atomically(path, after.replace("\n", line_end).encode(errors="surrogateescape"))
    return changed_lines(before, after)


def _show(report: MeasureReport) -> Iterator[str]:
    yield from show_combinations([each for recipe in report.recipes for each in recipe.pairs])
    yield ""
    for recipe in report.recipes:
        yield f"{recipe.status:9} {recipe.path}"
        if recipe.status == "drifted":
            yield from drift(recipe.changes)
    if not report.ok:
        yield "The recipes differ from what was measured. Run the same without --check to accept that."

"""`measure`: find which CUDA lines and GPUs a release works with, and write that into its recipe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from .._errors import MissingProgramError, UsageError
from .._events import Listener
from .._model.catalog import Catalog, CatalogEntry
from .._model.measured_section import with_measurements
from .._model.options import RecipeChoice, split
from .._model.origin import Artifact
from .._model.pinned import published_wheels
from .._model.recipe import Measured, Recipe
from .._stages.fetch import Fetcher
from .._stages.measure import Bench
from .._stages.proof.sandbox import require_c_compiler
from .._stages.verify.running import find_interpreter
from .._system import emulators, interpreters
from .._system.folders import scratch_folder, storage_errors, write_atomically
from .._system.interpreters import Interpreter
from .._system.store import Store
from .._text import changed_lines, decode
from .._triton.features import FEATURES, parse_feature
from .._triton.measurements import Support, Upstream
from .._triton.nvidia.versions import Cuda
from .._triton.platform import LINUX, Platform
from .._triton.versions import Python
from .._wheels.tags import WheelTarget
from .matrix import Pair, pairs_of

# No published wheel unpacks to more than this many times its size.
_UNPACKED_FACTOR = 5


@dataclass(frozen=True, kw_only=True)
class MeasureOptions:
    """What `measure` was asked. With `check`, nothing is written."""

    choice: RecipeChoice = RecipeChoice()
    check: bool = False
    interpreter: str | None = None
    feature: Sequence[str] = ()
    index_url: str | None = None
    offline: bool = False


class MeasuredRecipe(msgspec.Struct, kw_only=True):
    """What one recipe's wheel was seen to do. `changes` are the lines that differ from the file on disk."""

    path: str
    wheel: str
    status: Literal["unchanged", "written", "drifted"]
    changes: list[str]
    pairs: list[Pair]


class MeasureReport(msgspec.Struct, kw_only=True):
    """The result of `measure`."""

    schema: Literal[1] = 1
    ok: bool
    recipes: list[MeasuredRecipe]


def measure(options: MeasureOptions, listener: Listener) -> MeasureReport:
    """Measure the recipe that was named, or else every one with a published wheel. Each is written when it is done."""
    catalog, store = options.choice.catalog(), Store()
    chosen = interpreters.named(options.interpreter) if options.interpreter else None
    catalog = catalog.on(chosen.platform.system) if chosen and not catalog.named else catalog
    asked = {parse_feature(name) for name in split(options.feature) if name.lower() != "none"}
    features = [name for name in FEATURES if name in asked or not options.feature]
    fetcher = Fetcher(store, listener, options.index_url, options.offline)
    named = options.choice.entry(catalog)
    entries = [named] if named else [entry for entry in catalog.entries if entry.recipe.release]
    runnable = [(entry, *_runnable_wheel(entry, chosen)) for entry in entries]
    recipes = []
    for entry, wheel, interpreter in runnable:
        path, platform = fetcher.get(wheel, entry.path.parent), WheelTarget.of(wheel.filename).platform
        lines = [line for line in catalog.toolkit.cuda_lines if catalog.cuda_manifest(line).toolchain(platform)]
        with (
            scratch_folder(store.home, _UNPACKED_FACTOR * wheel.size) as folder,
            storage_errors(f"work in {folder.parent}", "Set TMPDIR to a folder with more room."),
        ):
            bench = Bench(path, wheel.filename, interpreter, folder, catalog, fetcher)
            listener.step(f"Measuring {wheel.filename} as published")
            upstream, supports = bench.upstream(features), {}
            for line in lines:
                listener.step(f"Measuring {entry.title} with CUDA {line}")
                supports[line] = bench.support(line, lines, upstream.features)
        known = _about(entry.recipe, features) if options.check and options.feature else entry.recipe
        recipes.append(_settle(catalog, CatalogEntry(known, entry.path), wheel, upstream, supports, options.check))
    return MeasureReport(ok=all(recipe.status != "drifted" for recipe in recipes), recipes=recipes)


def _runnable_wheel(entry: CatalogEntry, named: Interpreter | None) -> tuple[Artifact, Interpreter]:
    """A published wheel that this machine can load, and the Python for it: the running one if that will do."""
    if not entry.recipe.release:
        raise UsageError(
            f"The recipe of {entry.title} has no published wheel to measure.",
            'Build one, and name it in the recipe: release = [{ path = "FILE.whl" }].',
        )
    targets = {wheel: WheelTarget.of(wheel.filename) for wheel in published_wheels(entry)}
    platform = named.platform if named else Platform.running()
    reason = f"none is for {platform}"
    for wheel in sorted(targets, key=lambda wheel: not targets[wheel].serves(Python.running())):
        if targets[wheel].platform == platform:
            if not isinstance(found := find_interpreter(targets[wheel], named), str):
                require_c_compiler(found)
                return wheel, found
            reason = found
    hint, (python, _, other) = "Measure it on a machine that can load one.", next(iter(targets.values()))
    if named is None and python is not None and emulators.can_emulate(other) and entry.recipe.system != LINUX:
        hint = emulators.how_to_get(Python.running(), other)
    raise MissingProgramError(f"No wheel of {entry.title} can be run here: {reason}.", hint)


def _about(recipe: Recipe, features: Sequence[str]) -> Recipe:
    """A recipe as it would be had only these features been tried."""

    def narrowed(upstream: Upstream, cuda: Mapping[str, Support]) -> Measured:
        return Measured(upstream.about(features), {line: support.about(features) for line, support in cuda.items()})

    main, arm = narrowed(recipe.upstream, recipe.cuda), recipe.aarch64
    return msgspec.structs.replace(
        recipe, upstream=main.upstream, cuda=main.cuda, aarch64=arm and narrowed(arm.upstream, arm.cuda)
    )


def _settle(
    catalog: Catalog,
    entry: CatalogEntry,
    wheel: Artifact,
    upstream: Upstream,
    supports: Mapping[Cuda, Support],
    check: bool,
) -> MeasuredRecipe:
    """Compare the measurements with the recipe's, and write them unless `check`."""
    by_name = {str(line): support for line, support in supports.items()}
    # A recipe's main measurements are of the first CPU that it was measured on.
    main = None if entry.recipe.measured_as else entry.recipe.upstream.platform
    if upstream.platform == "linux aarch64" and main not in (None, upstream.platform):
        recipe = msgspec.structs.replace(entry.recipe, aarch64=Measured(upstream, by_name))
    else:
        recipe = msgspec.structs.replace(entry.recipe, measured_as=None, upstream=upstream, cuda=by_name)
    status: Literal["unchanged", "written", "drifted"] = "unchanged"
    changes = []
    if recipe != entry.recipe:
        data = entry.path.read_bytes()
        text = with_measurements(decode(data), recipe)
        is_measured = check and entry.recipe.upstream.gpus and not entry.recipe.measured_as
        before = with_measurements(decode(data), entry.recipe) if is_measured else decode(data)
        status, changes = "drifted" if check else "written", changed_lines(before, text)
        if not check:
            write_atomically(entry.path, (text.replace("\n", "\r\n") if b"\r" in data else text).encode())
    pairs = pairs_of(catalog, CatalogEntry(recipe, entry.path), WheelTarget.of(wheel.filename).platform)
    return MeasuredRecipe(path=str(entry.path), wheel=wheel.filename, status=status, changes=changes, pairs=pairs)

"""Turning recipes into manifests, which pin each input by its hash."""

from collections.abc import Mapping
from pathlib import Path

from ..._catalog import source_inputs
from ..._catalog.catalog import C_COMPILER, Catalog, CatalogEntry
from ..._catalog.fetch import Fetcher
from ..._catalog.manifest import Artifact, Origin, RecipeManifest
from ..._catalog.recipe import Source
from .artifacts import pin_origin, pin_requirement
from .cuda_versions import lock_cuda as lock_cuda


def lock_recipe(
    entry: CatalogEntry, fetcher: Fetcher, pins: Mapping[str, str] | None, commit: str | None
) -> RecipeManifest:
    """Pin a recipe's inputs.

    Source inputs at a URL are fetched only when `pins` is given, and otherwise keep what they had.
    `commit` is what the recipe's tag has just been resolved to.
    """
    recipe = entry.recipe
    folder = entry.path.parent
    earlier = entry.manifest.inputs
    locked: dict[str, tuple[Artifact, ...]] = {}
    unlocked = []

    for origin in recipe.release:
        locked[origin.key] = pin_origin(origin, folder, fetcher, recipe.system, cpython_only=True)

    source = recipe.source
    if source is not None:
        for key, requirement in source_inputs.requirements(entry).items():
            locked[key] = pin_requirement(requirement, source.pythons, fetcher, earlier.get(key, ()))
        own = _source_origins(source, source_inputs.recipe_pins(source))
        asked = {}
        if pins is not None:
            asked = _source_origins(source, pins)
        # Another commit's inputs are added to the recipe's own, and do not replace them.
        for key, origin in (own | asked).items():
            if origin.url is None or (key in asked and key not in earlier):
                locked[key] = pin_origin(origin, folder, fetcher)
            elif key in earlier:
                locked[key] = earlier[key]
            else:
                unlocked.append(key)

    commits = {}
    if recipe.commit is None and recipe.tag is not None:
        commit = commit or entry.commit
        if commit:
            commits[recipe.tag] = commit
        else:
            unlocked.append(f"the commit of {recipe.tag}")
    unlocked.sort()
    return RecipeManifest(schema=1, inputs=locked, commits=commits, unlocked=tuple(unlocked))


def _source_origins(source: Source, pins: Mapping[str, str]) -> dict[str, Origin]:
    """The prebuilt inputs for these pins, and any archive of the source, by their keys."""
    origins: dict[str, Origin] = {item.key: item for item in source_inputs.inputs(source, pins)}
    if source.archive is not None:
        origins[source.archive.key] = source.archive
    return origins


def lock_c_compiler(catalog: Catalog, fetcher: Fetcher) -> RecipeManifest:
    """Pin the compiler of `--standalone`. Earlier ones stay, for `rebuild`."""
    files = pin_origin(C_COMPILER, Path(), fetcher)
    return RecipeManifest(schema=1, inputs=catalog.c_compilers | {C_COMPILER.key: files})

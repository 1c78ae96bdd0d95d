"""`tritonpack resolve`: the commit that a branch or tag names now, or the recipe's own."""

from typing import Annotated, Literal

import msgspec

from .._build.source.revision import resolve_commit
from .._options import flags
from .._options.flag import Flag
from .._options.flags import SourceOptions, recipe_choice
from .._report.console import Console, set_outputs


class Resolved(msgspec.Struct, kw_only=True):
    """The result of `resolve`."""

    schema: Literal[1] = 1
    triton: str
    ref: str | None
    commit: str


def run(
    console: Console,
    *,
    triton: flags.Triton = None,
    torch: flags.Torch = None,
    recipe: flags.Recipe = None,
    system: flags.System = None,
    commit: flags.Commit = None,
    ref: flags.Ref = None,
    repository: flags.Repository = None,
    github_output: Annotated[bool, Flag(None, "also append `commit` and `triton` to $GITHUB_OUTPUT")] = False,
) -> int:
    """Print a ref's commit."""
    source = SourceOptions(repository=repository, commit=commit, ref=ref)
    choice = recipe_choice(triton, torch, recipe, system)
    catalog = choice.catalog()
    entry = choice.entry(catalog) or catalog.entries[-1]
    resolved = Resolved(triton=entry.recipe.version, ref=ref, commit=resolve_commit(entry, source, offline=False))
    if github_output:
        set_outputs(commit=resolved.commit, triton=resolved.triton)
    console.show(resolved, [resolved.commit])
    return 0

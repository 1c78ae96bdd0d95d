"""`tritonpack resolve`."""

from typing import Annotated

from .._options import flags
from .._options.choices import recipe_choice
from .._options.flag import Flag
from .._options.groups import SourceOptions
from .._options.values import optional_text
from .._report.console import Console, set_outputs
from .lock.run import resolve

GithubOutput = Annotated[bool, Flag(None, "also append `commit` and `triton` to $GITHUB_OUTPUT")]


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
    github_output: GithubOutput = False,
) -> int:
    """Print a ref's commit."""
    source = SourceOptions(repository=optional_text(repository), commit=commit, ref=ref)
    resolved = resolve(recipe_choice(triton, torch, recipe, system), source)
    if github_output:
        set_outputs(commit=resolved.commit, triton=resolved.triton)
    console.show(resolved, [resolved.commit])
    return 0

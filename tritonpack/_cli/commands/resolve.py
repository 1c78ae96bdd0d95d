"""`tritonpack resolve`."""

from typing import Annotated

from ..._api import options
from ..._api.choices import recipe_choice
from ..._api.flag import Flag
from ..._api.values import optional_text
from ..._model.options import SourceOptions
from ..._pipeline.lock import resolve
from ..console import Console
from ..github import set_outputs

GithubOutput = Annotated[bool, Flag(None, "also append `commit` and `triton` to $GITHUB_OUTPUT")]


def run(
    console: Console,
    *,
    triton: options.Triton = None,
    torch: options.Torch = None,
    recipe: options.Recipe = None,
    system: options.System = None,
    commit: options.Commit = None,
    ref: options.Ref = None,
    repository: options.Repository = None,
    github_output: GithubOutput = False,
) -> int:
    """Print a ref's commit."""
    source = SourceOptions(repository=optional_text(repository), commit=commit, ref=ref)
    resolved = resolve(recipe_choice(triton, torch, recipe, system), source)
    if github_output:
        set_outputs(commit=resolved.commit, triton=resolved.triton)
    console.show(resolved, [resolved.commit])
    return 0

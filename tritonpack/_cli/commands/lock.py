"""`tritonpack lock`."""

from typing import Annotated

from ..._api import options
from ..._api.choices import recipe_choice, target_choice
from ..._api.flag import Flag
from ..._api.values import optional_path, optional_text
from ..._model.options import SourceOptions
from ..._pipeline.lock import LockOptions, lock
from .. import render
from ..console import Console

Check = Annotated[bool, Flag(None, "write nothing; exit 1 on drift")]
Source = Annotated[bool, Flag(None, "also download and pin LLVM and other source inputs")]


def run(
    console: Console,
    *,
    triton: options.Triton = None,
    torch: options.Torch = None,
    recipe: options.Recipe = None,
    system: options.System = None,
    cuda: options.Cuda = (),
    check: Check = False,
    source: Source = False,
    commit: options.Commit = None,
    ref: options.Ref = None,
    repository: options.Repository = None,
    checkout: options.Checkout = None,
    index_url: options.IndexUrl = None,
) -> int:
    """Pin the inputs."""
    overrides = SourceOptions(
        repository=optional_text(repository), commit=commit, ref=ref, checkout=optional_path(checkout)
    )
    asked = LockOptions(
        choice=recipe_choice(triton, torch, recipe, system),
        targets=target_choice(cuda, python=(), arch=()),
        overrides=overrides,
        with_source=source,
        check=check,
        index_url=index_url,
    )
    report = lock(asked, console)
    console.show(report, render.locked(report))
    return int(not report.ok)

"""`tritonpack matrix`."""

import json
from collections.abc import Iterator
from typing import Annotated

import msgspec

from ..._api import options
from ..._api.choices import recipe_choice, target_choice
from ..._api.flag import Flag
from ..._api.values import texts
from ..._model.options import MachineChoice
from ..._pipeline.matrix import Matrix, MatrixOptions, matrix
from ..._text import qualified
from ..console import Console
from ..github import set_outputs
from ..render.pairs import show_pairs

_GITHUB_MATRIX_LIMIT = 256

GithubOutput = Annotated[bool, Flag(None, "also append `matrix`, one job per core and at most 256, to $GITHUB_OUTPUT")]


def run(
    console: Console,
    *,
    cuda: options.Cuda = (),
    python: options.Python = (),
    arch: options.Arch = (),
    triton: options.Triton = None,
    torch: options.Torch = None,
    recipe: options.Recipe = None,
    system: options.System = None,
    core: options.CoreKind = None,
    gpu: options.Gpu = (),
    driver: options.Driver = (),
    require_feature: options.RequireFeature = (),
    github_output: GithubOutput = False,
) -> int:
    """List what works with what."""
    asked = MatrixOptions(
        choice=recipe_choice(triton, torch, recipe, system),
        targets=target_choice(cuda, python, arch),
        machine=MachineChoice(gpu=texts(gpu), driver=texts(driver), feature=texts(require_feature)),
        core=core,
    )
    if github_output:
        found = matrix(asked, _GITHUB_MATRIX_LIMIT)
        set_outputs(matrix=json.dumps({"include": msgspec.to_builtins(found.include)}))
    else:
        found = matrix(asked)
    console.show(found, _show(found))
    return 0


def _show(found: Matrix) -> Iterator[str]:
    if not found.pairs:
        yield "No pair of Triton and CUDA matches."
        return
    yield from show_pairs(found.pairs)
    if len({pair.triton for pair in found.pairs}) == 1:
        yield from _show_release(found)


def _show_release(found: Matrix) -> Iterator[str]:
    """What there is room to add for a single release."""
    for pair in found.pairs:
        if pair.amd_gpus:
            yield f"With any line, for AMD: {qualified(', '.join(pair.amd_gpus), pair.estimated)}"
            break
    pythons_by_arch: dict[str, list[str]] = {}
    for job in found.include:
        pythons_by_arch.setdefault(job.arch, []).append(job.python)
    for arch, pythons in pythons_by_arch.items():
        yield f"Python on {arch}: {', '.join(pythons)}"

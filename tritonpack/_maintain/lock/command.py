"""`tritonpack lock`."""

from collections.abc import Iterator
from typing import Annotated

from ..._options import flags
from ..._options.choices import recipe_choice, target_choice
from ..._options.flag import Flag
from ..._options.groups import SourceOptions
from ..._options.values import optional_path, optional_text
from ..._report.console import Console, drift
from ..._text import count
from .run import LockOptions, LockReport, lock

Check = Annotated[bool, Flag(None, "write nothing; exit 1 on drift")]
Source = Annotated[bool, Flag(None, "also download and pin LLVM and other source inputs")]


def run(
    console: Console,
    *,
    triton: flags.Triton = None,
    torch: flags.Torch = None,
    recipe: flags.Recipe = None,
    system: flags.System = None,
    cuda: flags.Cuda = (),
    check: Check = False,
    source: Source = False,
    commit: flags.Commit = None,
    ref: flags.Ref = None,
    repository: flags.Repository = None,
    checkout: flags.Checkout = None,
    index_url: flags.IndexUrl = None,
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
    console.show(report, _show(report))
    return int(not report.ok)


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

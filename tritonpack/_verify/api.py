"""`tritonpack.verify`."""

import os
import re
from pathlib import Path
from typing import Annotated, cast

from .._errors import UsageError
from .._events import current_listener
from .._options import flags, values
from .._options.choices import recipe_choice, target_choice
from .._options.flag import Flag, public
from .._options.groups import CheckOptions, MachineChoice, VerifyOptions
from .._options.report_paths import require_report_paths
from .._options.values import Paths, StrPath, Texts, optional_text, texts
from .._report.results import Level
from .._system.folders import append_text, write_atomically
from . import reports
from . import run as pipeline
from .results import VerifyReport

Wheels = Annotated[StrPath, Flag("WHEEL|FOLDER|SITE|URL|REQUIREMENT", "what to judge", positional=True, several=True)]
MaxDriver = Annotated[Texts | int | None, Flag("VERSION", "fail if it needs a newer driver than this", several=True)]
Fleet = Annotated[Texts, Flag("GPU:DRIVER", "fail unless some wheel serves each of these", several=True)]
Torch = Annotated[
    Paths | None,
    Flag("VERSION|WHEEL|URL", "fail unless each torch's pin is met, and each wheel meets one", several=True),
]
Select = Annotated[Texts, Flag("ID", "only these checks, by id, prefix or glob", several=True)]
Ignore = Annotated[Texts, Flag("ID", "not these checks", several=True)]

_PATH_OR_URL = re.compile(r"\.whl|[/\\]")


class _Unstated(str):
    """A default that can be told from the same word as the caller's own choice."""


# An option that needs the proof raises the default level, but contradicts a "static" that was asked for.
# None would be plainer, but programs can read this default, and it was released as "static".
_STATIC_UNLESS_NEEDED = cast(Level, _Unstated("static"))


@public
def verify(
    *paths: Wheels,
    check: flags.Check = _STATIC_UNLESS_NEEDED,
    require_proof: flags.RequireProof = False,
    require_gpu: flags.RequireGpu = (),
    require_feature: flags.RequireFeature = (),
    max_driver: MaxDriver = None,
    machine: Fleet = (),
    kernels: flags.Kernels = (),
    interpreter: flags.ProofInterpreter = None,
    max_size: flags.MaxSize = None,
    timeout: flags.Timeout = None,
    triton: flags.Triton = None,
    torch: Torch = None,
    recipe: flags.Recipe = None,
    system: flags.System = None,
    cuda: flags.Cuda = (),
    python: flags.Python = (),
    arch: flags.Arch = (),
    core: flags.BaseKind = None,
    select: Select = (),
    ignore: Ignore = (),
    index_url: flags.IndexUrl = None,
    offline: flags.Offline = False,
    junit: flags.Junit = None,
    html: flags.Html = None,
    summary: flags.Summary = None,
) -> VerifyReport:
    """Judge wheels, folders, sites, URLs or requirements, as `tritonpack verify` does.

    `require_proof`, `kernels` and `interpreter` make `check` "full" unless it is given.
    So do `require_gpu`, `require_feature` and `machine`, for a wheel that has not been measured.
    A bad wheel is a report whose `ok` is false. TritonpackError is for bad arguments and missing programs.
    """
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UsageError(f"Cannot verify {paths!r}.", "Pass each wheel or folder as an argument of its own.")
    require_report_paths(junit, html, summary)
    may_prove = isinstance(check, _Unstated)
    if may_prove:
        check = _level_for(needs_proof=bool(require_proof or kernels or interpreter))
    checking = CheckOptions(
        check=check,
        may_prove=may_prove,
        requires_gpus=bool(texts(require_gpu)),
        max_size=max_size,
        timeout=timeout,
        require_proof=require_proof,
        interpreter=optional_text(interpreter),
        kernels=values.paths(kernels),
    )
    torches = _each_torch(torch)
    torch_wheels = [name for name in torches if _PATH_OR_URL.search(name)]
    torch_versions = [name for name in torches if name not in torch_wheels]
    asked = VerifyOptions(
        choice=recipe_choice(triton, torch_versions, recipe, system),
        torch_wheels=torch_wheels,
        targets=target_choice(cuda, python, arch),
        machine=MachineChoice(gpu=texts(require_gpu), driver=texts(max_driver), feature=texts(require_feature)),
        fleet=texts(machine),
        core=core,
        checking=checking,
        offline=offline,
        index_url=index_url,
        select=texts(select),
        ignore=texts(ignore),
    )
    report = pipeline.verify([os.fspath(path) for path in paths], asked, current_listener())
    if junit:
        write_atomically(Path(junit), reports.junit(report))
    if html:
        write_atomically(Path(html), reports.html(report))
    if summary:
        append_text(Path(summary), reports.markdown(report))
    return report


def _each_torch(torch: Paths | None) -> list[str]:
    names = []
    for text in texts(torch or None):
        if text.startswith(("http://", "https://")):
            names += re.split(r",(?=https?://)", text)  # A signed address may have commas of its own.
        else:
            names += values.names(text)
    return names


def _level_for(needs_proof: bool) -> Level:
    if needs_proof:
        return "full"
    return "static"

"""`verify`: its options, its public function and its output."""

import os
from typing import Annotated, Any

from .._errors import UsageError
from .._events import current_listener
from .._options import flags, values
from .._options.flag import Flag, public
from .._options.flags import recipe_choice, target_choice
from .._options.values import Paths, StrPath, Texts, texts
from .._report.console import Console
from .._report.files import ReportFiles
from .._report.results import LEVELS, Level
from .._report.writers import as_text
from . import reports
from .results import VerifyReport
from .run import VerifyOptions, verify_named
from .summary import job_annotations


@public
def verify(
    *paths: Annotated[
        StrPath, Flag("WHEEL|FOLDER|SITE|URL|REQUIREMENT", "what to check", positional=True, several=True)
    ],
    check: Annotated[
        Level | None,
        Flag("LEVEL", f"{flags.LEVELS_HELP} (default: static, unless another flag needs the proof)", choices=LEVELS),
    ] = None,
    require_proof: flags.RequireProof = False,
    require_gpu: flags.RequireGpu = (),
    require_feature: flags.RequireFeature = (),
    max_driver: Annotated[
        Texts | int | None, Flag("VERSION", "fail if it needs a newer driver than this", several=True)
    ] = None,
    machine: Annotated[Texts, Flag("GPU:DRIVER", "fail unless some wheel supports each of these", several=True)] = (),
    kernels: flags.Kernels = (),
    interpreter: flags.ProofInterpreter = None,
    max_size: flags.MaxSize = None,
    timeout: flags.Timeout = None,
    triton: flags.Triton = None,
    torch: Annotated[
        Paths | None,
        Flag("VERSION|WHEEL|URL", "fail unless each torch's pin is met, and each wheel meets one", several=True),
    ] = None,
    recipe: flags.Recipe = None,
    system: flags.System = None,
    cuda: flags.Cuda = (),
    python: flags.Python = (),
    arch: flags.Arch = (),
    core: flags.BaseKind = None,
    select: Annotated[Texts, Flag("ID", "only these checks, by id, prefix or glob", several=True)] = (),
    ignore: Annotated[Texts, Flag("ID", "not these checks", several=True)] = (),
    index_url: flags.IndexUrl = None,
    offline: flags.Offline = False,
    junit: flags.Junit = None,
    html: flags.Html = None,
    summary: flags.Summary = None,
) -> VerifyReport:
    """Check wheels, folders, sites, URLs or requirements, as `tritonpack verify` does.

    `require_proof`, `kernels` and `interpreter` make `check` "full" unless it is given.
    So do `require_gpu`, `require_feature` and `machine`, for a wheel that has not been measured.
    A bad wheel is a report whose `ok` is false. TritonpackError is for bad arguments and missing programs.
    """
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UsageError(f"Cannot verify {paths!r}.", "Pass each wheel or folder as an argument of its own.")
    files = ReportFiles(junit=junit, html=html, summary=summary)
    needs_proof = require_proof or kernels or interpreter
    torch_versions, torch_wheels = values.TorchNames.of(torch)
    asked = VerifyOptions(
        choice=recipe_choice(triton, torch_versions, recipe, system),
        torch_wheels=torch_wheels,
        targets=target_choice(cuda, python, arch),
        max_driver=texts(max_driver),
        fleet=texts(machine),
        base=core,
        check=check or ("full" if needs_proof else "static"),
        require_proof=require_proof,
        require_gpu=require_gpu,
        require_feature=require_feature,
        kernels=kernels,
        interpreter=interpreter,
        max_size=max_size,
        timeout=timeout,
        may_prove=check is None,
        offline=offline,
        index_url=index_url,
        select=texts(select),
        ignore=texts(ignore),
    )
    report = verify_named([os.fspath(path) for path in paths], asked, current_listener())
    files.write(report, junit=reports.junit, html=reports.html, summary=reports.markdown)
    return report


FUNCTION = verify


def run(
    console: Console,
    *,
    paths: list[str],
    verbose: Annotated[bool, Flag(None, "list passed and skipped checks too", spellings=("--verbose", "-v"))] = False,
    **options: Any,
) -> int:
    """Check wheels."""
    options["summary"] = options["summary"] or os.environ.get("GITHUB_STEP_SUMMARY")
    report = verify(*paths, **options)
    console.show(report, as_text(reports.document(report, verbose)))
    console.annotate(job_annotations(report.wheels, report.checks))
    return int(not report.ok)

"""`tritonpack.rehearse`."""

from pathlib import Path
from typing import Annotated

from ..._errors import UsageError
from ..._events import current_listener
from ..._options import flags
from ..._options.choices import interpreter_choice
from ..._options.flag import Flag, public
from ..._options.groups import split
from ..._options.report_paths import require_report_paths, require_separate_files
from ..._options.values import Paths, StrPath, Texts, names, optional_path, read_positive, texts
from ..._system.folders import append_text, write_atomically
from . import run as pipeline
from .report import files
from .schema import RehearsalReport

Gpus = Annotated[Texts, Flag("GPU", 'products or architectures, such as T4, "RTX 4090" or sm_90', several=True)]
Tritons = Annotated[
    Paths,
    Flag("VERSION|WHEEL", "rehearse with each of these (default: the Triton that is installed)", several=True),
]
Python = Annotated[
    StrPath | None,
    Flag("INTERPRETER", "the command's environment, by its Python or its folder (default: the active one)"),
]
Interpreter = Annotated[StrPath | None, Flag("INTERPRETER", "the same as --python")]
Baseline = Annotated[StrPath | None, Flag("FILE", "an earlier --json report: fail only on what is new")]
Timeout = Annotated[
    int | None,
    Flag("SECONDS", "how long the command may be silent before it counts as hung (default: 600)", read=read_positive),
]


@public
def rehearse(
    command: flags.Command,
    *,
    gpu: Gpus,
    triton: Tritons = (),
    python: Python = None,
    interpreter: Interpreter = None,
    baseline: Baseline = None,
    junit: flags.Junit = None,
    html: flags.Html = None,
    summary: flags.Summary = None,
    timeout: Timeout = None,
    index_url: flags.IndexUrl = None,
    offline: flags.Offline = False,
) -> RehearsalReport:
    """Run a command, given as a list of words, as each GPU would see it, as `tritonpack rehearse` does.

    This runs the command's code, once or more for each GPU.
    A kernel that would fail is a report whose `ok` is false. TritonpackError is for bad arguments and missing programs.
    """
    gpus = split(texts(gpu))
    if not gpus:
        raise UsageError("No GPU is named.", 'Name one or more, as in gpu=["T4", "H100"].')
    require_report_paths(junit, html, summary)
    require_separate_files(baseline, junit, html, summary)
    asked = pipeline.RehearseOptions(
        gpus=gpus,
        tritons=names(triton),
        interpreter=interpreter_choice(interpreter, python),
        baseline=optional_path(baseline),
        timeout=timeout,
        index_url=index_url,
        offline=offline,
    )
    report = pipeline.rehearse(texts(command), asked, current_listener())
    if junit:
        write_atomically(Path(junit), files.junit(report))
    if html:
        write_atomically(Path(html), files.html(report))
    if summary:
        append_text(Path(summary), files.markdown(report))
    return report

"""`tritonpack.diff`."""

import os
import re
from pathlib import Path
from typing import Annotated

from ..._events import current_listener
from ..._options import flags
from ..._options.flag import Flag, public
from ..._options.report_paths import require_report_paths
from ..._options.values import StrPath, Texts, texts
from ..._system.folders import append_text
from . import reports
from . import run as pipeline
from .policy import DEFAULT_MAX_GROWTH, REGRESSIONS, Policy, regression_ids
from .results import Difference, FailOn, SetDifference


def _read_percent(text: str) -> float:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?%?", text.strip(), re.ASCII)
    if not found:
        raise ValueError("Give a percentage, such as 10 or 2.5.")
    return float(found[1])


Old = Annotated[
    StrPath,
    Flag("OLD", "a wheel, a folder, a site, a URL, or a requirement such as triton==3.6.0", positional=True),
]
New = Annotated[
    StrPath, Flag("NEW", "what to compare with it: another wheel, or another folder or site", positional=True)
]
Failing = Annotated[
    FailOn,
    Flag(
        "WHAT",
        "exit 1 for any change, or only for one that hurts a user (default: %(default)s)",
        choices=("change", "regression"),
    ),
]
Accept = Annotated[
    Texts,
    Flag("ID", f"show these regressions, but do not fail for them: {', '.join(REGRESSIONS)}", several=True),
]
MaxGrowth = Annotated[
    float,
    Flag("PERCENT", "growth past this is a regression (default: %(default)s)", read=_read_percent),
]


@public
def diff(
    old: Old,
    new: New,
    *,
    fail_on: Failing = "change",
    accept: Accept = (),
    max_growth: MaxGrowth = DEFAULT_MAX_GROWTH,
    index_url: flags.IndexUrl = None,
    offline: flags.Offline = False,
    summary: flags.Summary = None,
) -> Difference | SetDifference:
    """Compare as `tritonpack diff` does. Test the result's `ok`.

    Two wheels give a Difference, and two folders or sites a SetDifference.
    """
    require_report_paths(summary)
    policy = Policy(fail_on, max_growth, regression_ids(texts(accept)))
    found = pipeline.diff(os.fspath(old), os.fspath(new), policy, current_listener(), index_url, offline)
    if summary:
        append_text(Path(summary), reports.markdown(found))
    return found

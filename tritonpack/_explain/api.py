"""`tritonpack.explain`."""

from typing import Annotated

from .._errors import UsageError
from .._options import flags
from .._options.flag import Flag, public
from .._options.values import StrPath, optional_text
from . import Explanation
from .run import explain_file, explain_text

Log = Annotated[StrPath | None, Flag("FILE|-", "default: standard input, if that is not a terminal", positional=True)]


@public
def explain(log: Log = None, *, text: str | None = None, shell: flags.Shell = None) -> Explanation:
    """Find the known causes in a log, the root one first, as `tritonpack explain` does.

    `log` is the log's file. A program that has the log itself passes it as `text`.
    """
    if text is None:
        return explain_file(optional_text(log), shell)
    if log is not None:
        raise UsageError("There are two logs to explain.", "Pass a file as `log`, or its content as `text`.")
    if not isinstance(text, str):
        raise UsageError("`text` must be a string.", "Decode it, or pass the log's file as `log`.")
    return explain_text(text, shell)

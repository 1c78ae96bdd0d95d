"""An error as a report holds it."""

from .._errors import SourceBuildError, TritonpackError
from .._model.report import Failure


def as_failure(error: TritonpackError, target: str | None = None) -> Failure:
    """Describe an error. For a failed compile, add what `explain` finds in its log."""
    failure = Failure(
        target=target,
        message=error.message,
        hint=error.hint,
        exit_code=error.exit_code,
    )
    if isinstance(error, SourceBuildError) and error.log is not None:
        # Deferred: it is slow to import, and only a failed compile needs it.
        from .._repair.explain import explain

        with open(error.log, "rb") as log:
            failure.findings = explain(log).findings
    return failure

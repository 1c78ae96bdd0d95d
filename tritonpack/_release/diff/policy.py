"""The kinds of regression, and what makes a comparison fail."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..._errors import UsageError
from ..._text import suggestion
from .results import FailOn, Regression

DEFAULT_MAX_GROWTH = 10

# People accept a regression by its id, so an id never changes.
REGRESSIONS = {
    "wheel.lost": "no new wheel is for that project, CUDA version, Python and platform",
    "gpu.lost": "a GPU is no longer supported",
    "feature.lost": "a GPU lost a feature, or a pack its autotuners' choices or its torch.compile cache",
    "kernel.lost": "a pack no longer holds a kernel",
    "file.lost": "an installed file is gone, or a program is no longer executable",
    "driver.newer": "a GPU needs a newer driver",
    "glibc.newer": "the wheel needs a newer glibc",
    "compiler.needed": "a standalone wheel is no longer one",
    "requirement.new": "installing the wheel brings another package",
    "requirement.narrower": "a version of a package, or of the wheel's Python, is no longer allowed",
    "size.grown": "the wheel, zipped or unpacked, grew by more than --max-growth",
}


def regression_ids(values: Iterable[str]) -> tuple[str, ...]:
    """The ids in what a person typed. A workflow passes that as one value, which may be empty."""
    return tuple(" ".join(values).replace(",", " ").split())


@dataclass(frozen=True)
class Policy:
    """What fails. `max_growth` is in percent, and `accepted` holds ids of REGRESSIONS."""

    fail_on: FailOn = "change"
    max_growth: float = DEFAULT_MAX_GROWTH
    accepted: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in self.accepted:
            if name not in REGRESSIONS:
                message = f"--accept: there is no regression called {name!r}."
                raise UsageError(message, suggestion(name, REGRESSIONS))
        if self.accepted and self.fail_on != "regression":
            message = "--accept does nothing while every change fails."
            raise UsageError(message, "Add --fail-on regression.")

    def regression(self, kind: str, wheel: str, message: str, estimated: bool = False) -> Regression:
        """A regression, marked if its kind was accepted."""
        accepted = kind in self.accepted
        return Regression(id=kind, wheel=wheel, message=message, estimated=estimated, accepted=accepted)

    def passes(self, identical: bool, regressions: Iterable[Regression]) -> bool:
        """Whether a comparison with this outcome passes."""
        if self.fail_on == "change":
            return identical
        return all(regression.accepted for regression in regressions)

"""What `tritonpack measure` saw of one release, as its recipe keeps it. `gpus` are compute capabilities."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import msgspec

from .._table import Table
from .features import FEATURES
from .nvidia.versions import Cuda
from .platform import Gpu, parse_gpus

T = TypeVar("T")


def _of(features: Sequence[str], lacks: Mapping[str, T]) -> dict[str, T]:
    return {name: gpus for name, gpus in lacks.items() if name in features}


class Support(Table, frozen=True):
    """The result of the proof with one CUDA line. `header` and `libdevice` name another line whose file it needs.

    `lacks` gives, for each of the release's features, those of `gpus` for which it does not compile.
    """

    gpus: tuple[int, ...] = ()
    error: str = ""
    header: str | None = None
    libdevice: str | None = None
    lacks: dict[str, tuple[int, ...]] = {}

    def __post_init__(self) -> None:
        if bool(self.gpus) == bool(self.error):
            raise ValueError("give either gpus (the line works) or error (it does not)")

    def about(self, features: Sequence[str]) -> "Support":
        """The result had only these features been tried."""
        return msgspec.structs.replace(self, lacks=_of(features, self.lacks))


class Upstream(Table, frozen=True):
    """The published wheel that was measured, what its code asks for, and the result of the proof on it.

    `tried` is given where only some of the features were.
    """

    name: str | None = None
    platform: str | None = None
    assemblers: dict[str, str] = {}
    second_ptxas_from: int | None = None
    gpus: tuple[int, ...] = ()
    ptx_rule: str = ""
    launch_ex: bool = False
    launch_fallback: bool = False
    tried: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    lacks: dict[str, tuple[int, ...]] = {}
    amd: tuple[str, ...] = ()
    amd_lacks: dict[str, tuple[str, ...]] = {}

    def about(self, features: Sequence[str]) -> "Upstream":
        """The result had only these features been tried."""
        return msgspec.structs.replace(
            self,
            tried=() if set(features) == set(FEATURES) else tuple(features),
            features=tuple(name for name in self.features if name in features),
            lacks=_of(features, self.lacks),
            amd_lacks=_of(features, self.amd_lacks),
        )

    def seen(self, support: Support | None = None) -> "Abilities":
        """What was seen with one line's result, or else of the published wheel. No CUDA line matters to AMD."""
        nvidia = support or self
        gpus = frozenset(map(Gpu.sm, nvidia.gpus)) | parse_gpus(self.amd)
        lacking = {
            feature: frozenset(map(Gpu.sm, nvidia.lacks.get(feature, ()))) | parse_gpus(self.amd_lacks.get(feature, ()))
            for feature in self.features
        }
        tried = self.tried or (FEATURES if self.features else ())
        return Abilities(gpus, {feature: gpus - lacking.get(feature, gpus) for feature in tried})


class Abilities(NamedTuple):
    """What a proof saw: the GPUs that it passed for, and for each feature that it tried, those of them that have it."""

    gpus: frozenset[Gpu]
    features: Mapping[str, frozenset[Gpu]]

    def only(self, gpus: Iterable[Gpu]) -> "Abilities":
        """The part of it that is about these GPUs."""
        kept = self.gpus.intersection(gpus)
        return Abilities(kept, {feature: having & kept for feature, having in self.features.items()})


class Measurements(NamedTuple):
    """Everything measured of one release. They are `borrowed` if that was done on another's wheel."""

    name: str
    version: str
    upstream: Upstream
    lines: Mapping[Cuda, Support]
    borrowed: bool = False

    def around(self, cuda: Cuda) -> list[Support]:
        """The result for this line if there is one, else the nearest on each side within its major version."""
        same_major = sorted(line for line in self.lines if line.major == cuda.major)
        below = [line for line in same_major if line <= cuda][-1:]
        above = [line for line in same_major if line >= cuda][:1]
        return [self.lines[line] for line in sorted({*below, *above})]

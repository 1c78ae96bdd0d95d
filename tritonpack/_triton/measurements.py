"""What `tritonpack measure` saw of one release, as its recipe keeps it.

A recipe writes NVIDIA's GPUs as compute capabilities, such as 90.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import msgspec

from .._schema import Schema
from .code import Needs
from .nvidia.tables import NvidiaTables
from .payload import AMD_GPUS
from .platform import FEATURES, Gpu, Vendor, parse_gpus
from .versions import Cuda

T = TypeVar("T")


def _only_about(features: Sequence[str], lacks: Mapping[str, T]) -> dict[str, T]:
    return {name: gpus for name, gpus in lacks.items() if name in features}


class Support(Schema, frozen=True):
    """The result of the proof with one CUDA version.

    `header` and `libdevice` name another CUDA version whose file it needs. `lacks` gives, for each of the
    release's features, those of `gpus` for which it does not compile.
    """

    gpus: tuple[int, ...] = ()
    error: str = ""
    header: str | None = None
    libdevice: str | None = None
    lacks: dict[str, tuple[int, ...]] = {}

    def __post_init__(self) -> None:
        if bool(self.gpus) == bool(self.error):
            raise ValueError("give either gpus (the CUDA version works) or error (it does not)")

    def about(self, features: Sequence[str]) -> "Support":
        """The result as it would be if only these features had been tried."""
        return msgspec.structs.replace(self, lacks=_only_about(features, self.lacks))


class Upstream(Schema, frozen=True):
    """The published wheel that was measured, what its code asks for, and what its proof saw.

    `features` are those that some GPU has. `tried` is given only if some features were not tried.
    `release` is a digest of the recipe's version and published wheels, by which a copy of this table is known.
    """

    name: str | None = None
    release: str | None = None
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
        """The result as it would be if only these features had been tried."""
        tried = tuple(features)
        if set(features) == set(FEATURES):
            tried = ()
        return msgspec.structs.replace(
            self,
            tried=tried,
            features=tuple(name for name in self.features if name in features),
            lacks=_only_about(features, self.lacks),
            amd_lacks=_only_about(features, self.amd_lacks),
        )

    def seen(self, support: Support | None = None) -> "Abilities":
        """What was seen with one CUDA version's result, or else of the published wheel."""
        # No CUDA version matters to AMD's GPUs, so those always come from the published wheel.
        nvidia = self if support is None else support
        gpus = _both_vendors(nvidia.gpus, self.amd)
        features: dict[str, frozenset[Gpu]] = {}
        for feature in self._tried_features():
            if feature in self.features:
                lacking = _both_vendors(nvidia.lacks.get(feature, ()), self.amd_lacks.get(feature, ()))
                features[feature] = gpus - lacking
            else:
                features[feature] = frozenset()
        return Abilities(gpus, features)

    def _tried_features(self) -> tuple[str, ...]:
        if self.tried:
            return self.tried
        # If the recipe names no feature at all, none was measured.
        if not self.features:
            return ()
        return FEATURES


def _both_vendors(capabilities: Iterable[int], amd_targets: Iterable[str]) -> frozenset[Gpu]:
    return frozenset(map(Gpu.sm, capabilities)) | parse_gpus(amd_targets)


class Abilities(NamedTuple):
    """The GPUs that a Triton supports, and for each feature that was tried, those that have it."""

    gpus: frozenset[Gpu]
    features: Mapping[str, frozenset[Gpu]]

    def only(self, gpus: Iterable[Gpu]) -> "Abilities":
        """The abilities on these GPUs alone."""
        kept = self.gpus.intersection(gpus)
        features = {feature: having & kept for feature, having in self.features.items()}
        return Abilities(kept, features)


class Measurements(NamedTuple):
    """Everything measured of one release. `borrowed` is true if another release's wheel was measured."""

    name: str
    version: str
    upstream: Upstream
    cuda_versions: Mapping[Cuda, Support]
    borrowed: bool = False

    def around(self, cuda: Cuda) -> list[Support]:
        """The result for this CUDA version, or else the nearest on each side within its major version."""
        same_major = sorted(cuda_version for cuda_version in self.cuda_versions if cuda_version.major == cuda.major)
        below = [cuda_version for cuda_version in same_major if cuda_version <= cuda][-1:]
        above = [cuda_version for cuda_version in same_major if cuda_version >= cuda][:1]
        return [self.cuda_versions[cuda_version] for cuda_version in sorted({*below, *above})]


@dataclass(frozen=True)
class Expectations:
    """The abilities to expect of a Triton whose code has these needs."""

    needs: Needs
    measurements: Measurements
    tables: NvidiaTables

    def as_published(self) -> Abilities:
        """The abilities of upstream's wheel, less AMD's GPUs if this Triton cannot compile for them."""
        upstream = self.measurements.upstream.seen()
        if self.needs.amd:
            return upstream
        return upstream.only(gpu for gpu in upstream.gpus if gpu.vendor is Vendor.NVIDIA)

    def with_assemblers(self, assemblers: Mapping[str, Cuda]) -> Abilities:
        """Each NVIDIA GPU goes by the CUDA version of its assembler. No CUDA version matters to AMD's."""
        expected = self.as_published().only(AMD_GPUS)
        for name, cuda_version in assemblers.items():
            of_version = self._with_cuda(cuda_version)
            nvidia = [gpu for gpu in of_version.gpus if gpu.vendor is Vendor.NVIDIA]
            sent_here = [gpu for gpu in nvidia if self.needs.assembler_for(gpu) == name]
            expected = _combined([expected, of_version.only(sent_here)], frozenset.union)
        return expected

    def _with_cuda(self, cuda_version: Cuda) -> Abilities:
        """What was measured with this CUDA version, or else an estimate from the other CUDA versions."""
        measurements = self.measurements
        upstream = measurements.upstream
        nearby = [upstream.seen(support) for support in measurements.around(cuda_version) if support.gpus]
        if nearby and cuda_version in measurements.cuda_versions:
            return nearby[0]
        if nearby:
            estimate = _combined(nearby, frozenset.intersection)
        elif measurements.cuda_versions:
            results = [upstream.seen(support) for support in measurements.cuda_versions.values()]
            estimate = _combined(results, frozenset.union)
        else:
            return self.as_published().only(())
        return estimate.only(self.tables.targets(cuda_version))


def _combined(results: list[Abilities], operation: Callable[..., frozenset[Gpu]]) -> Abilities:
    """The union or the intersection of results that have tried the same features."""
    gpus = operation(*(result.gpus for result in results))
    features = {}
    for name in results[0].features:
        features[name] = operation(*(result.features[name] for result in results))
    return Abilities(gpus, features)

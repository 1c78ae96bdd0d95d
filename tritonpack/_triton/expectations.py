"""What the measurements of one release lead one to expect of a Triton, before any proof."""

from collections.abc import Mapping
from dataclasses import dataclass

from . import amd
from .code import Needs
from .measurements import Abilities, Measurements
from .nvidia.tables import NvidiaTables
from .nvidia.versions import Cuda
from .platform import Vendor


@dataclass(frozen=True)
class Expectations:
    """The abilities to expect of a Triton whose code has these needs."""

    needs: Needs
    measurements: Measurements
    tables: NvidiaTables

    def as_published(self) -> Abilities:
        """Those of upstream's wheel, less AMD's GPUs if this Triton cannot compile for them."""
        upstream = self.measurements.upstream.seen()
        if self.needs.amd:
            return upstream
        return upstream.only(gpu for gpu in upstream.gpus if gpu.vendor is Vendor.NVIDIA)

    def with_assemblers(self, assemblers: Mapping[str, Cuda]) -> Abilities:
        """Each NVIDIA GPU goes by the line of its assembler. No line matters to AMD's."""
        expected = self.as_published().only(amd.GPUS)
        for name, line in assemblers.items():
            of_line = self._with_line(line)
            nvidia = [gpu for gpu in of_line.gpus if gpu.vendor is Vendor.NVIDIA]
            sent_here = [gpu for gpu in nvidia if self.needs.assembler_for(gpu) == name]
            expected = _in_any([expected, of_line.only(sent_here)])
        return expected

    def _with_line(self, line: Cuda) -> Abilities:
        """What was measured with this line, or else an estimate from the other lines."""
        measurements = self.measurements
        upstream = measurements.upstream
        nearby = [upstream.seen(support) for support in measurements.around(line) if support.gpus]
        if nearby and line in measurements.lines:
            return nearby[0]
        if nearby:
            estimate = _in_all(nearby)
        elif measurements.lines:
            estimate = _in_any([upstream.seen(support) for support in measurements.lines.values()])
        else:
            return self.as_published().only(())
        return estimate.only(self.tables.targets(line))


def _in_all(results: list[Abilities]) -> Abilities:
    """What every one of these results has. They must have tried the same features."""
    gpus = frozenset.intersection(*(result.gpus for result in results))
    features = {}
    for name in results[0].features:
        features[name] = frozenset.intersection(*(result.features[name] for result in results))
    return Abilities(gpus, features)


def _in_any(results: list[Abilities]) -> Abilities:
    """What at least one of these results has. They must have tried the same features."""
    gpus = frozenset.union(*(result.gpus for result in results))
    features = {}
    for name in results[0].features:
        features[name] = frozenset.union(*(result.features[name] for result in results))
    return Abilities(gpus, features)

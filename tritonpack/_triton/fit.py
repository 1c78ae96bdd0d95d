"""Whether a Triton fits its assemblers and a machine: the one verdict that every command uses."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from . import amd
from .code import Needs
from .features import feature_list
from .measurements import Abilities, Measurements
from .nvidia.tables import NvidiaTables
from .nvidia.versions import Cuda, driver_meets
from .payload import PTXAS, Part
from .platform import LINUX, Gpu, Machine, Platform, Vendor, gpu_list
from .verdict import Objection, Obstacle, Verdict, gpus_in_question
from .versions import numbers, series, without_cuda_label

# Tried when nothing else is known to work: every release compiles for it.
COMMON_GPU = Gpu.sm(80)
# Stands for the published wheel's ptxas where a recipe does not say. Every release has shipped CUDA 12's.
_USUAL_UPSTREAM_LINE = Cuda(12, 0)
_FIRST_MAJOR_WITH_TENSOR_MAP = 12
_NO_ASSEMBLER = ""


class Triton(NamedTuple):
    """The Triton to judge. `needs` is None while its code has not been read: the measurements then answer for it."""

    name: str
    version: str
    platform: Platform
    needs: Needs | None = None


@dataclass(frozen=True)
class Judge:
    """Judges one Triton by the measurements of the nearest release."""

    triton: Triton
    measurements: Measurements
    tables: NvidiaTables

    def verdict(
        self, assemblers: Mapping[str, Cuda], machine: Machine = Machine(), seen: Abilities | None = None
    ) -> Verdict:
        """Judge it with these assemblers. `seen` is what a proof saw of this very wheel, which outranks all else."""
        is_published = self._is_measured_release and bool(assemblers) and assemblers == self._upstream_assemblers
        expected = self._published() if is_published else self._expected(assemblers)
        measured = is_published or (
            self._is_measured_release and set(assemblers.values()) <= {*self.measurements.lines}
        )
        refusals = {name: found for name, line in assemblers.items() if (found := self._refusal(name, line))}
        if seen is not None and seen.gpus:
            known = expected.only(seen.gpus).features if measured else {}
            expected, measured = Abilities(seen.gpus, {**known, **seen.features}), True
        if is_published or (seen is not None and seen.gpus):
            proven = {self._assembler_for(gpu) for gpu in expected.gpus}
            refusals = {name: refusal for name, refusal in refusals.items() if name not in proven}
        used = {gpu: self._assembler_for(gpu) for gpu in (*expected.gpus, *machine.gpus)}
        abilities = expected.only(gpu for gpu in expected.gpus if used[gpu] not in refusals)
        lines = {gpu: assemblers[name] for gpu, name in sorted(used.items()) if name in assemblers}
        unserved = [gpu for gpu in machine.gpus if gpu not in abilities.gpus and used[gpu] not in refusals]
        ruled_out = {name for name, refusal in refusals.items() if refusal.certain}
        return Verdict(
            measured=measured,
            abilities=abilities,
            worth_proving=frozenset(gpu for gpu in expected.gpus if used[gpu] not in ruled_out),
            drivers={g: d for g, line in lines.items() if g in abilities.gpus and (d := self.oldest_driver(line))},
            losses=self._losses(abilities),
            substitutes=self._substitutes(assemblers[PTXAS]) if PTXAS in assemblers else {},
            objections=(
                *refusals.values(),
                *(self._unserved(gpu, lines.get(gpu), measured) for gpu in unserved),
                *self._driver_objections(machine, lines, abilities),
                *self._feature_objections(machine, abilities, measured),
            ),
        )

    def with_line(self, line: Cuda, machine: Machine = Machine()) -> Verdict:
        """Judge the wheel that `build` would make of it, whose every assembler is this line's."""
        return self.as_built(line).verdict(dict.fromkeys(self.needs.assemblers, line), machine)

    def as_built(self, line: Cuda) -> "Judge":
        """The judge of this Triton once `build` has edited it for a line."""
        return self._needing(launch_ex=False) if self.gets_launch_fallback(line) else self

    def as_published(self, machine: Machine = Machine()) -> Verdict:
        """Judge upstream's own wheel."""
        seen = self._published() if self._is_measured_release else None
        return self.verdict(self._upstream_assemblers or {PTXAS: _USUAL_UPSTREAM_LINE}, machine, seen)

    def gets_launch_fallback(self, line: Cuda) -> bool:
        """Whether a driver that loads this line's kernels may lack its launch call, and our edit can mend that."""
        loading = self.tables.oldest_driver(line, self.triton.platform)
        return self.needs.launch_fallback and self.oldest_driver(line) != loading

    def without_launch_fallback(self) -> "Judge":
        """The judge of a build that leaves the launcher as it is."""
        return self._needing(launch_fallback=False)

    def _needing(self, **changes: Any) -> "Judge":
        return replace(self, triton=self.triton._replace(needs=self.needs._replace(**changes)))

    def oldest_driver(self, line: Cuda) -> str | None:
        """The oldest driver that loads this line's kernels and has the call that this Triton launches them with."""
        loading = self.tables.oldest_driver(line, self.triton.platform)
        return max(loading, self.tables.launch_ex_driver, key=numbers) if loading and self.needs.launch_ex else loading

    @cached_property
    def needs(self) -> Needs:
        """What its code asks for, or else what that of the measured wheel did."""
        upstream = self.measurements.upstream
        return self.triton.needs or Needs(
            ptx_rule=upstream.ptx_rule,
            second_ptxas_from=upstream.second_ptxas_from,
            launch_ex=upstream.launch_ex,
            launch_fallback=upstream.launch_fallback,
            amd=bool(upstream.amd),
        )

    def _assembler_for(self, gpu: Gpu) -> str:
        return self.needs.assembler_for(gpu) if gpu.vendor is Vendor.NVIDIA else _NO_ASSEMBLER

    @property
    def _upstream_assemblers(self) -> dict[str, Cuda]:
        return {name: Cuda.parse(line) for name, line in self.measurements.upstream.assemblers.items()}

    @cached_property
    def _is_same_compiler(self) -> bool:
        """Whether it is of the measured series and chooses its PTX version alike, so that it accepts the same ptxas."""
        same_rule = self.measurements.upstream.ptx_rule in ("", self.needs.ptx_rule)
        return same_rule and series(self.triton.version) == series(self.measurements.version)

    @cached_property
    def _is_same_code(self) -> bool:
        """Whether it is the measured release itself, as against a fork, a nightly or another patch release."""
        triton, measurements = self.triton, self.measurements
        names = {re.sub(r"[-_.]+", "-", name.lower()) for name in (triton.name, measurements.name)}
        same_version = without_cuda_label(triton.version) == measurements.version
        return self._is_same_compiler and len(names) == 1 and same_version

    @property
    def _is_measured_release(self) -> bool:
        """Whether the measurements were made on this very release, for this platform."""
        platform, measured_on = self.triton.platform, self.measurements.upstream.platform
        same_platform = str(platform) == measured_on if measured_on else platform.system == LINUX
        return self._is_same_code and same_platform and not self.measurements.borrowed

    def _refusal(self, assembler: str, line: Cuda) -> Objection | None:
        """Why it cannot work with this line's ptxas at all, if it cannot."""
        newest, nearby = self.needs.newest_cuda_major, self.measurements.around(line)
        if newest is not None and line.major > newest:
            reason = f"its code refuses any ptxas newer than CUDA {newest}"
            return Objection(Obstacle.ASSEMBLER, assembler, reason, certain=True)
        if not (self._is_same_compiler and nearby and all(support.error for support in nearby)):
            return None
        # Which ptxas it accepts is decided by its Python code, which is the same on every CPU.
        certain = self._is_same_code and line in self.measurements.lines
        basis = "" if certain else f" (an estimate, from Triton {self.measurements.version})"
        return Objection(Obstacle.ASSEMBLER, assembler, nearby[0].error.rstrip(".") + basis, certain)

    def _published(self) -> Abilities:
        seen = self.measurements.upstream.seen()
        return seen.only(gpu for gpu in seen.gpus if gpu.vendor is Vendor.NVIDIA or self.needs.amd)

    def _expected(self, assemblers: Mapping[str, Cuda]) -> Abilities:
        """What the measurements lead one to expect: each GPU as with the line of the assembler that it goes to."""
        parts = [self._published().only(amd.GPUS)]
        for name, line in assemblers.items():
            seen = self._expected_of(line)
            parts.append(seen.only(gpu for gpu in seen.gpus if self._assembler_for(gpu) == name))
        features = {name: frozenset().union(*(part.features[name] for part in parts)) for name in parts[0].features}
        return Abilities(frozenset().union(*(part.gpus for part in parts)), features)

    def _expected_of(self, line: Cuda) -> Abilities:
        """That of the line itself; else what the nearest lines agree on, or any line has, and this ptxas knows."""
        measurements = self.measurements
        nearby = [measurements.upstream.seen(support) for support in measurements.around(line) if support.gpus]
        if nearby and line in measurements.lines:
            return nearby[0]
        combine = frozenset.intersection if nearby else frozenset.union
        results = nearby or [measurements.upstream.seen(support) for support in measurements.lines.values()]
        if not results:
            return self._published().only(())
        features = {name: combine(*(seen.features[name] for seen in results)) for name in results[0].features}
        return Abilities(combine(*(seen.gpus for seen in results)), features).only(self.tables.targets(line))

    def _losses(self, abilities: Abilities) -> dict[str, list[Gpu]]:
        upstream = self.measurements.upstream.seen().only(abilities.gpus).features
        lost = {name: upstream[name] - having for name, having in abilities.features.items() if name in upstream}
        return {name: sorted(gpus) for name, gpus in lost.items() if gpus}

    def _substitutes(self, line: Cuda) -> dict[Part, Cuda]:
        """The parts that must come from another line than the assembler."""
        support = self.measurements.lines.get(line)
        if support is not None and support.gpus:
            named: dict[Part, str | None] = {"libdevice": support.libdevice, "header": support.header}
            return {part: Cuda.parse(other) for part, other in named.items() if other}
        if self.needs.tensor_map and line.major < _FIRST_MAJOR_WITH_TENSOR_MAP:
            newer = [other for other in self.measurements.lines if other.major >= _FIRST_MAJOR_WITH_TENSOR_MAP]
            return {"header": min(newer)} if newer else {}
        return {}

    def _unserved(self, gpu: Gpu, line: Cuda | None, measured: bool) -> Objection:
        """Say why a wanted GPU is not among those served. `line` is that of the assembler that it goes to."""
        assembler, shown, row = self._assembler_for(gpu), self.tables.describe(gpu), self.tables.row(gpu)
        if gpu.vendor is Vendor.AMD and not self.needs.amd:
            reason = f"it cannot compile for {gpu} by itself: it has no AMD backend, or needs ROCm's ld.lld"
            return Objection(Obstacle.GPU, assembler, reason, certain=True)
        if row is None:
            return Objection(Obstacle.GPU, assembler, f"it is not known to serve {gpu}", certain=False)
        if line is None:
            return Objection(Obstacle.GPU, assembler, f"{shown} needs {assembler}, which is unusable", certain=True)
        if not row.known_to(line):
            return Objection(Obstacle.GPU, assembler, f"CUDA {line}'s ptxas does not serve {shown}", certain=True)
        pair, basis = f"Triton {self.triton.version} with CUDA {line}", "" if measured else ", by estimate"
        if gpu < COMMON_GPU:
            reason = f"{pair} fails on tl.dot for {shown}{basis}; simpler kernels may work"
            return Objection(Obstacle.MATRIX_PRODUCT, assembler, reason, measured)
        return Objection(Obstacle.GPU, assembler, f"{pair} does not serve {shown}{basis}", measured)

    def _driver_objections(
        self, machine: Machine, lines: Mapping[Gpu, Cuda], abilities: Abilities
    ) -> Iterator[Objection]:
        """Hold the driver against the kernels for the machine's GPUs, or for every GPU served if it names none."""
        if machine.driver is None:
            return
        lines = {gpu: line for gpu, line in lines.items() if gpu in (machine.gpus or abilities.gpus)}
        for line in sorted(set(lines.values()), reverse=True):
            gpus, oldest = [gpu for gpu in lines if lines[gpu] == line], self.oldest_driver(line)
            if oldest is not None and driver_meets(machine.driver, oldest):
                continue
            if oldest == self.tables.oldest_driver(line, self.triton.platform):
                needed = f"driver {oldest}" if oldest else "a driver that is not on record"
                reason = f"kernels for {gpu_list(gpus)} come from CUDA {line}: they need {needed}, not {machine.driver}"
            else:
                reason = f"it launches only through cuLaunchKernelEx, which needs driver {oldest}, not {machine.driver}"
            yield Objection(Obstacle.DRIVER, self._assembler_for(gpus[0]), reason, oldest is not None)

    def _feature_objections(self, machine: Machine, abilities: Abilities, measured: bool) -> Iterator[Objection]:
        gpus = gpus_in_question(machine.gpus, abilities.gpus)
        for feature in machine.features:
            if feature not in abilities.features:
                yield Objection(Obstacle.FEATURE, PTXAS, f"{feature} has not been measured", certain=False)
            elif lacking := [gpu for gpu in gpus if gpu not in abilities.features[feature]]:
                reason = f"it lacks {feature_list({feature: lacking})}{'' if measured else ', by estimate'}"
                yield Objection(Obstacle.FEATURE, self._assembler_for(lacking[0]), reason, measured)

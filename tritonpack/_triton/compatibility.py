"""Whether a Triton is compatible with its assemblers and a machine: the one verdict that every command uses."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from packaging.utils import canonicalize_name

from .code import Needs
from .measurements import Abilities, Expectations, Measurements
from .nvidia.tables import NvidiaTables
from .payload import PTXAS, Part
from .platform import LINUX, Gpu, Machine, Platform, Vendor, feature_list, gpu_list
from .versions import Cuda, driver_meets, numbers, series, without_cuda_label

# Tried when nothing else is known to work: every release compiles for it.
COMMON_GPU = Gpu.sm(80)
# Taken for the published wheel's ptxas where a recipe does not say. Every release has CUDA 12's.
_USUAL_UPSTREAM_CUDA = Cuda(12, 0)
_FIRST_MAJOR_WITH_TENSOR_MAP = 12
_NO_ASSEMBLER = ""


class Cause(Enum):
    """Why a Triton cannot run a kernel."""

    ASSEMBLER = auto()  # Triton cannot work with that ptxas at all.
    GPU = auto()
    MATMUL = auto()  # A GPU before Ampere, on which simpler kernels may still compile.
    DRIVER = auto()  # The driver cannot load the kernels, or lacks the call that launches them.
    FEATURE = auto()


class Incompatibility(NamedTuple):
    """One reason why a Triton is incompatible. Unless `certain`, `reason` says that it is an estimate."""

    cause: Cause
    assembler: str
    reason: str
    certain: bool


@dataclass(frozen=True)
class Verdict:
    """What a Triton supports with its assemblers, and why it is incompatible with a machine.

    `abilities` are an estimate unless `measured`. `worth_proving` also holds the GPUs that only an
    estimated incompatibility rules out. `drivers` are the oldest that both load and launch each GPU's
    kernels. `losses` are the features that upstream's wheel has on a supported GPU and this one lacks.
    `substitutes` are the parts of the toolchain that must come from another CUDA version than ptxas.
    """

    measured: bool
    abilities: Abilities
    worth_proving: frozenset[Gpu]
    drivers: Mapping[Gpu, str]
    losses: Mapping[str, list[Gpu]]
    substitutes: Mapping[Part, Cuda]
    incompatibilities: tuple[Incompatibility, ...]

    @property
    def supported(self) -> list[Gpu]:
        """The GPUs of either vendor that are supported, in order."""
        return sorted(self.abilities.gpus)

    def losses_on(self, gpus: Collection[Gpu]) -> dict[str, list[Gpu]]:
        """Each feature that some of these GPUs have only with upstream's wheel, and those GPUs."""
        losses = {feature: [gpu for gpu in losing if gpu in gpus] for feature, losing in self.losses.items()}
        return {feature: affected for feature, affected in losses.items() if affected}

    def supported_of(self, vendor: Vendor) -> list[Gpu]:
        """One vendor's GPUs that are supported, in order."""
        return [gpu for gpu in self.supported if gpu.vendor is vendor]

    @property
    def oldest_driver(self) -> str | None:
        """The oldest driver that runs the Triton's kernels for any GPU."""
        return min(self.drivers.values(), key=numbers, default=None)

    @property
    def fits(self) -> bool:
        """Whether nothing is known, or estimated, to stop the Triton."""
        return not self.incompatibilities

    def incompatibility(self, *causes: Cause) -> Incompatibility | None:
        """The first incompatibility of these kinds."""
        for incompatibility in self.incompatibilities:
            if incompatibility.cause in causes:
                return incompatibility
        return None


def gpus_in_question(asked: tuple[Gpu, ...], supported: frozenset[Gpu]) -> list[Gpu]:
    """The GPUs that a requirement applies to.

    They are those asked for, or else NVIDIA's that are supported, or else AMD's.
    """
    if asked:
        return sorted(asked)
    nvidia = [gpu for gpu in supported if gpu.vendor is Vendor.NVIDIA]
    if nvidia:
        return sorted(nvidia)
    return sorted(supported)


class Triton(NamedTuple):
    """The Triton to check. Until its code is read `needs` is None, and the measurements answer."""

    name: str
    version: str
    platform: Platform
    needs: Needs | None = None


class _Evidence(NamedTuple):
    """What a Triton is expected to support, and on what grounds.

    `measured` is false for an estimate. `proven` is true if a proof ran with these very
    assemblers, in which case nothing else can rule out an assembler that the proof used.
    """

    abilities: Abilities
    measured: bool
    proven: bool


@dataclass(frozen=True)
class Compatibility:
    """Checks one Triton against the measurements of the nearest release."""

    triton: Triton
    measurements: Measurements
    tables: NvidiaTables

    def verdict(
        self,
        assemblers: Mapping[str, Cuda],
        machine: Machine = Machine(),
        seen: Abilities | None = None,
    ) -> Verdict:
        """Check the Triton with these assemblers, each given by its name and CUDA version.

        `seen` is what a proof saw of this very wheel, which outranks the measurements.
        """
        evidence = self._evidence(assemblers, seen)
        refusals = self._refusals(assemblers, evidence)
        expected = evidence.abilities
        supported = expected.only(self._gpus_not_using(refusals, expected.gpus))
        certainly_refused = [name for name, refusal in refusals.items() if refusal.certain]
        return Verdict(
            measured=evidence.measured,
            abilities=supported,
            worth_proving=frozenset(self._gpus_not_using(certainly_refused, expected.gpus)),
            drivers=self._oldest_drivers(assemblers, supported.gpus),
            losses=self._losses(supported),
            substitutes=self._substitutes(assemblers),
            incompatibilities=(
                *refusals.values(),
                *self._gpu_incompatibilities(assemblers, machine, evidence, refusals),
                *self._driver_incompatibilities(assemblers, machine, supported),
                *self._feature_incompatibilities(machine, supported, evidence.measured),
            ),
        )

    def with_cuda(self, cuda_version: Cuda, machine: Machine = Machine()) -> Verdict:
        """Check the wheel that `build` would make, whose every assembler is of this CUDA version."""
        assemblers = dict.fromkeys(self.needs.assemblers, cuda_version)
        return self.as_built(cuda_version).verdict(assemblers, machine)

    def as_published(self, machine: Machine = Machine()) -> Verdict:
        """Check upstream's own wheel."""
        assemblers = self._upstream_assemblers or {PTXAS: _USUAL_UPSTREAM_CUDA}
        if self._is_measured_release:
            return self.verdict(assemblers, machine, self._expectations.as_published())
        return self.verdict(assemblers, machine)

    def as_built(self, cuda_version: Cuda) -> "Compatibility":
        """The compatibility of this Triton once `build` has edited it for a CUDA version."""
        if self.gets_launch_fallback(cuda_version):
            return self._with_needs(self.needs._replace(launch_ex=False))
        return self

    def gets_launch_fallback(self, cuda_version: Cuda) -> bool:
        """Whether our edit would let the Triton launch on a driver that loads this CUDA version's kernels."""
        return self.needs.launch_fallback and self.oldest_driver(cuda_version) != self._loading_driver(cuda_version)

    def without_launch_fallback(self) -> "Compatibility":
        """The compatibility of a build that leaves the launcher as it is."""
        return self._with_needs(self.needs._replace(launch_fallback=False))

    def oldest_driver(self, cuda_version: Cuda) -> str | None:
        """The oldest driver that loads this CUDA version's kernels and has this Triton's launch call."""
        loading = self._loading_driver(cuda_version)
        if loading and self.needs.launch_ex:
            return max(loading, self.tables.launch_ex_driver, key=numbers)
        return loading

    @cached_property
    def needs(self) -> Needs:
        """What the Triton's code asks for, or else what that of the measured wheel did."""
        if self.triton.needs is not None:
            return self.triton.needs
        upstream = self.measurements.upstream
        return Needs(
            ptx_rule=upstream.ptx_rule,
            second_ptxas_from=upstream.second_ptxas_from,
            launch_ex=upstream.launch_ex,
            launch_fallback=upstream.launch_fallback,
            amd=bool(upstream.amd),
        )

    # The steps of a verdict, in order.

    def _evidence(self, assemblers: Mapping[str, Cuda], proof: Abilities | None) -> _Evidence:
        """The best that is known: a proof of this wheel, with the measurements for the rest."""
        earlier = self._evidence_of_measurements(assemblers)
        if proof is None or not proof.gpus:
            return earlier
        features = dict(proof.features)
        if earlier.measured:
            # The proof may not have tried every feature.
            features = {**earlier.abilities.only(proof.gpus).features, **features}
        return _Evidence(Abilities(proof.gpus, features), measured=True, proven=True)

    def _evidence_of_measurements(self, assemblers: Mapping[str, Cuda]) -> _Evidence:
        if self._is_measured_release and assemblers and assemblers == self._upstream_assemblers:
            return _Evidence(self._expectations.as_published(), measured=True, proven=True)
        versions_were_measured = all(
            cuda_version in self.measurements.cuda_versions for cuda_version in assemblers.values()
        )
        return _Evidence(
            self._expectations.with_assemblers(assemblers),
            measured=self._is_measured_release and versions_were_measured,
            proven=False,
        )

    def _refusals(self, assemblers: Mapping[str, Cuda], evidence: _Evidence) -> dict[str, Incompatibility]:
        """The assemblers that the Triton cannot work with at all, and why."""
        known_to_work = set()
        if evidence.proven:
            known_to_work = {self._assembler_for(gpu) for gpu in evidence.abilities.gpus}
        refusals = {}
        for name, cuda_version in assemblers.items():
            refusal = self._refusal(name, cuda_version)
            if refusal is not None and name not in known_to_work:
                refusals[name] = refusal
        return refusals

    def _refusal(self, assembler: str, cuda_version: Cuda) -> Incompatibility | None:
        newest = self.needs.newest_cuda_major
        if newest is not None and cuda_version.major > newest:
            reason = f"this Triton's code refuses any ptxas newer than CUDA {newest}"
            return Incompatibility(Cause.ASSEMBLER, assembler, reason, certain=True)
        nearby = self.measurements.around(cuda_version)
        if not (self._is_same_compiler and nearby and all(support.error for support in nearby)):
            return None
        # Which ptxas it accepts is decided by its Python code, which is the same on every CPU.
        certain = self._is_same_code and cuda_version in self.measurements.cuda_versions
        reason = nearby[0].error.rstrip(".")
        if not certain:
            reason += f" (an estimate, from Triton {self.measurements.version})"
        return Incompatibility(Cause.ASSEMBLER, assembler, reason, certain)

    def _oldest_drivers(self, assemblers: Mapping[str, Cuda], gpus: Iterable[Gpu]) -> dict[Gpu, str]:
        drivers = {}
        for gpu, cuda_version in self._cuda_by_gpu(assemblers, gpus).items():
            if driver := self.oldest_driver(cuda_version):
                drivers[gpu] = driver
        return drivers

    def _losses(self, supported: Abilities) -> dict[str, list[Gpu]]:
        """The features that upstream's wheel has on a supported GPU, and this one lacks."""
        upstream = self.measurements.upstream.seen().only(supported.gpus)
        losses = {}
        for feature, gpus in supported.features.items():
            if lost := upstream.features.get(feature, frozenset()) - gpus:
                losses[feature] = sorted(lost)
        return losses

    def _substitutes(self, assemblers: Mapping[str, Cuda]) -> dict[Part, Cuda]:
        """The parts that must come from another CUDA version than ptxas."""
        cuda_version = assemblers.get(PTXAS)
        if cuda_version is None:
            return {}
        substitutes: dict[Part, Cuda] = {}
        measured_versions = self.measurements.cuda_versions
        support = measured_versions.get(cuda_version)
        if support is not None and support.gpus:
            if support.libdevice:
                substitutes["libdevice"] = Cuda.parse(support.libdevice)
            if support.header:
                substitutes["header"] = Cuda.parse(support.header)
        elif self.needs.tensor_map and not _has_tensor_map(cuda_version):
            newer = [other for other in measured_versions if _has_tensor_map(other)]
            if newer:
                substitutes["header"] = min(newer)
        return substitutes

    def _gpu_incompatibilities(
        self,
        assemblers: Mapping[str, Cuda],
        machine: Machine,
        evidence: _Evidence,
        refused: Collection[str],
    ) -> Iterator[Incompatibility]:
        """An incompatibility for each wanted GPU that is not supported, unless a refused assembler explains that."""
        for gpu in self._gpus_not_using(refused, machine.gpus):
            if gpu not in evidence.abilities.gpus:
                cuda_version = assemblers.get(self._assembler_for(gpu))
                yield self._why_unsupported(gpu, cuda_version, evidence.measured)

    def _why_unsupported(self, gpu: Gpu, cuda_version: Cuda | None, measured: bool) -> Incompatibility:
        """Why a GPU is unsupported. `cuda_version` is its assembler's, or None if the wheel has no usable one."""
        assembler = self._assembler_for(gpu)
        shown = self.tables.describe(gpu)
        row = self.tables.row(gpu)
        if gpu.vendor is Vendor.AMD and not self.needs.amd:
            reason = f"this Triton cannot compile for {gpu} by itself: it has no AMD backend, or needs ROCm's ld.lld"
            return Incompatibility(Cause.GPU, assembler, reason, certain=True)
        if row is None:
            reason = f"this Triton is not known to support {gpu}"
            return Incompatibility(Cause.GPU, assembler, reason, certain=False)
        if cuda_version is None:
            reason = f"{shown} needs {assembler}, which is unusable"
            return Incompatibility(Cause.GPU, assembler, reason, certain=True)
        if not row.known_to(cuda_version):
            reason = f"CUDA {cuda_version}'s ptxas does not support {shown}"
            return Incompatibility(Cause.GPU, assembler, reason, certain=True)
        combination = f"Triton {self.triton.version} with CUDA {cuda_version}"
        if gpu < COMMON_GPU:
            failure = _mark_estimate(f"{combination} fails on tl.dot for {shown}", measured)
            reason = f"{failure}; simpler kernels may work"
            return Incompatibility(Cause.MATMUL, assembler, reason, certain=measured)
        reason = _mark_estimate(f"{combination} does not support {shown}", measured)
        return Incompatibility(Cause.GPU, assembler, reason, certain=measured)

    def _driver_incompatibilities(
        self, assemblers: Mapping[str, Cuda], machine: Machine, supported: Abilities
    ) -> Iterator[Incompatibility]:
        """An incompatibility for each CUDA version too new for the driver, on the GPUs wanted or else supported."""
        if machine.driver is None:
            return
        cuda_versions = self._cuda_by_gpu(assemblers, machine.gpus or supported.gpus)
        for cuda_version in sorted(set(cuda_versions.values()), reverse=True):
            oldest = self.oldest_driver(cuda_version)
            if oldest is None or not driver_meets(machine.driver, oldest):
                gpus = [gpu for gpu in cuda_versions if cuda_versions[gpu] == cuda_version]
                reason = f"{self._driver_requirement(cuda_version, gpus)}, not {machine.driver}"
                assembler = self._assembler_for(gpus[0])
                yield Incompatibility(Cause.DRIVER, assembler, reason, certain=oldest is not None)

    def _driver_requirement(self, cuda_version: Cuda, gpus: list[Gpu]) -> str:
        """Say which driver this CUDA version's kernels need, and why."""
        oldest = self.oldest_driver(cuda_version)
        if oldest != self._loading_driver(cuda_version):
            return f"this Triton launches only through cuLaunchKernelEx, which needs driver {oldest}"
        origin = f"kernels for {gpu_list(gpus)} come from CUDA {cuda_version}"
        if oldest:
            return f"{origin}: they need driver {oldest}"
        return f"{origin}: they need a driver that is not on record"

    def _feature_incompatibilities(
        self,
        machine: Machine,
        supported: Abilities,
        measured: bool,
    ) -> Iterator[Incompatibility]:
        """An incompatibility for each wanted feature that was not measured, or that a GPU in question lacks."""
        gpus = gpus_in_question(machine.gpus, supported.gpus)
        for feature in machine.features:
            if feature not in supported.features:
                reason = f"{feature} has not been measured"
                yield Incompatibility(Cause.FEATURE, PTXAS, reason, certain=False)
            elif lacking := [gpu for gpu in gpus if gpu not in supported.features[feature]]:
                reason = _mark_estimate(f"it lacks {feature_list({feature: lacking})}", measured)
                assembler = self._assembler_for(lacking[0])
                yield Incompatibility(Cause.FEATURE, assembler, reason, certain=measured)

    # What the steps share.

    def _assembler_for(self, gpu: Gpu) -> str:
        if gpu.vendor is Vendor.NVIDIA:
            return self.needs.assembler_for(gpu)
        return _NO_ASSEMBLER

    def _gpus_not_using(self, assemblers: Collection[str], gpus: Iterable[Gpu]) -> list[Gpu]:
        return [gpu for gpu in gpus if self._assembler_for(gpu) not in assemblers]

    def _cuda_by_gpu(self, assemblers: Mapping[str, Cuda], gpus: Iterable[Gpu]) -> dict[Gpu, Cuda]:
        """The CUDA version of each GPU's assembler, in order. GPUs that have no assembler are left out."""
        names = {gpu: self._assembler_for(gpu) for gpu in sorted(gpus)}
        return {gpu: assemblers[name] for gpu, name in names.items() if name in assemblers}

    def _loading_driver(self, cuda_version: Cuda) -> str | None:
        """The oldest driver that loads this CUDA version's kernels, whether or not it can launch them."""
        return self.tables.oldest_driver(cuda_version, self.triton.platform)

    def _with_needs(self, needs: Needs) -> "Compatibility":
        return replace(self, triton=self.triton._replace(needs=needs))

    @property
    def _expectations(self) -> Expectations:
        return Expectations(self.needs, self.measurements, self.tables)

    @property
    def _upstream_assemblers(self) -> dict[str, Cuda]:
        assemblers = self.measurements.upstream.assemblers
        return {name: Cuda.parse(cuda_version) for name, cuda_version in assemblers.items()}

    @cached_property
    def _is_same_compiler(self) -> bool:
        """Whether the Triton accepts the same ptxas: it is of the measured series, with its PTX rule."""
        same_rule = self.measurements.upstream.ptx_rule in ("", self.needs.ptx_rule)
        return same_rule and series(self.triton.version) == series(self.measurements.version)

    @cached_property
    def _is_same_code(self) -> bool:
        """Whether the Triton is the measured release, and not a fork, a nightly or another patch of it."""
        same_name = canonicalize_name(self.triton.name) == canonicalize_name(self.measurements.name)
        same_version = without_cuda_label(self.triton.version) == self.measurements.version
        return self._is_same_compiler and same_name and same_version

    @property
    def _is_measured_release(self) -> bool:
        """Whether the measurements were made on this very release, for this platform."""
        if self.measurements.borrowed or not self._is_same_code:
            return False
        if measured_on := self.measurements.upstream.platform:
            return str(self.triton.platform) == measured_on
        return self.triton.platform.system == LINUX


def _has_tensor_map(cuda_version: Cuda) -> bool:
    """Whether this CUDA version's cuda.h declares CUtensorMap."""
    return cuda_version.major >= _FIRST_MAJOR_WITH_TENSOR_MAP


def _mark_estimate(statement: str, measured: bool) -> str:
    if measured:
        return statement
    return f"{statement}, by estimate"

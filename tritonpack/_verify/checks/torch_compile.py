"""`torch.compile`: the real torch.compile over a wheel, beside upstream's wheel wherever it fails."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..._errors import TritonpackError
from ..._guest.torch_check import NAMES
from ..._kernels.rehearse.other_tritons import find_tritons, unpacked
from ..._kernels.rehearse.rehearsal import OtherTriton
from ..._report.results import Check
from ..._scan.contents import Contents
from ..._system import parallel
from ..._system.interpreters import Interpreter
from ..._system.store import Store
from ..._text import count
from ..._triton.payload import NEW_ROOT, PTXAS
from ..._triton.platform import LINUX, Gpu, Machine, Vendor, gpu_list
from ..._triton.torch_builds import OLDEST_FOR_INDUCTOR, TorchBuild
from ..._triton.versions import Cuda, numbers
from ..proof.sandbox import Sandbox, kept_variables
from ..proof.torch_environments import InstalledTorch
from ..proof.torch_programs import OLDEST_TORCH, Failure, TorchPrograms, describe_failures
from ..results import ProgramResult
from .criteria import Criteria
from .register import failed, passed, register, skipped, warned

_ID = "torch.compile"
_NAME_A_TORCH = "Name one with --torch, as a version or a wheel, or a Python that has one with --interpreter."
_ANOTHER_BUILD = "Name a build of torch that has that GPU, by its label. `tritonpack matrix --gpu` gives it."
_NOT_THE_WHEEL = "Nothing, unless you need that on this GPU. --require-gpu chooses the GPUs."


class TorchResult(NamedTuple):
    """The check, and the result of each program that it ran."""

    check: Check
    programs: Sequence[ProgramResult] = ()


@dataclass(frozen=True)
class TorchCheck:
    """Checks the wheel in a sandbox. It is `supported` on these GPUs, by the proof or else by an estimate."""

    wheel: Contents
    cuda: Cuda | None
    supported: Sequence[Gpu]
    sandbox: Sandbox
    interpreter: Interpreter
    criteria: Criteria

    def run(self) -> TorchResult:
        """Run each torch that goes with the wheel. Where none can be run, the check fails."""
        environments = self.criteria.torches
        assert environments is not None
        project, version = self.wheel.metadata.get("Name"), self.wheel.version
        if self.criteria.is_site and not environments.is_pinned(project, version, self.wheel.target):
            return TorchResult(skipped(_ID, "the site keeps this wheel for another torch"))
        if self.interpreter.emulator or self.interpreter.platform.system != LINUX:
            return TorchResult(failed(_ID, "torch can be run only natively, on Linux", "Use --check full here."))
        if self.wheel.code.import_name != "triton":
            message = f"torch imports `triton`, and this wheel's package is `{self.wheel.code.import_name}`"
            return TorchResult(failed(_ID, message, "Use --check full."))

        torches = []
        if self.criteria.interpreter is not None:
            torches = environments.of_interpreter(self.interpreter, self.sandbox.folder)
        torches = torches or environments.for_wheel(project, version, self.cuda, self.interpreter)
        if not torches:
            message = f"there is no torch, of 2.7 or later, for {project} {version} on Python {self.interpreter.python}"
            return TorchResult(failed(_ID, message, _NAME_A_TORCH))
        return _worst([self._with(installed) for installed in torches])

    def _with(self, installed: InstalledTorch) -> TorchResult:
        title = f"torch {installed.torch.version}"
        if installed.build is None or numbers(installed.torch.version) < OLDEST_TORCH:
            return TorchResult(failed(_ID, f"{title} is not a CUDA build of 2.7 or later", _NAME_A_TORCH))
        gpus, unusable = self._choose_gpus(installed.build)
        if not gpus:
            message = f"{title} can compile for none of {gpu_list(unusable or self.supported) or 'the GPUs'}"
            return TorchResult(failed(_ID, message, "Name a torch that is built for the same CUDA version."))

        assert self.criteria.torches is not None
        self.criteria.torches.listener.step(f"Running torch.compile of {title} for {gpu_list(gpus)}")
        failures = self._failures(installed, gpus)
        programs = [_result_of(name, installed, gpus, failures) for name in NAMES]
        if failures:
            return TorchResult(self._compared_with_upstream(installed, failures), programs)
        message = f"{title} compiled and launched {count(len(NAMES), 'program')} for {gpu_list(gpus)}"
        if unusable:
            message += f", but cannot compile for {gpu_list(unusable)} with any Triton"
            return TorchResult(warned(_ID, message, _ANOTHER_BUILD), programs)
        return TorchResult(passed(_ID, message), programs)

    def _choose_gpus(self, build: TorchBuild) -> tuple[list[Gpu], list[Gpu]]:
        """The GPUs to run on, and the required ones that this torch cannot use."""
        required = [gpu for gpu in self.criteria.machine.gpus if gpu.vendor is Vendor.NVIDIA]
        if required:
            lacking = build.unsupported_gpus(Machine(tuple(required)))
            usable = [gpu for gpu in required if gpu >= OLDEST_FOR_INDUCTOR and gpu not in lacking]
            return usable, [gpu for gpu in required if gpu not in usable]
        shared = [gpu for gpu in self.supported if gpu >= OLDEST_FOR_INDUCTOR and gpu.number in build.gpus]
        return sorted({*shared[:1], *shared[-1:]}), []

    def _failures(self, installed: InstalledTorch, gpus: Sequence[Gpu]) -> list[Failure]:
        """Run every program with the wheel, and see that the wheel's own ptxas did the work."""
        sandbox = self.sandbox
        # Inductor would use the ptxas that comes with torch, and hide a broken one.
        ptxas = {"TRITON_PTXAS_PATH": str(sandbox.site / sandbox.triton.slots[PTXAS].path)}
        env = sandbox.variables(CC=str(sandbox.watcher.cc), **ptxas)
        programs = self._programs(installed, env, OtherTriton("of the wheel", sandbox.site, ()))
        sandbox.watcher.take_assembled_gpus()
        by_gpu = parallel.run_all(lambda gpu: programs.failures(NAMES, gpu), gpus)
        assembled = sandbox.watcher.take_assembled_gpus()
        failures = []
        for gpu, found in zip(gpus, by_gpu, strict=True):
            if not found and gpu not in assembled:
                found = [Failure(name, gpu, "its kernels were assembled by another ptxas") for name in NAMES]
            failures += found
        return failures

    def _programs(self, installed: InstalledTorch, env: dict[str, str], triton: OtherTriton) -> TorchPrograms:
        criteria = self.criteria
        env = {**env, **installed.variables}
        return TorchPrograms(installed.python, env, criteria.catalog, self.sandbox.folder, criteria.timeout, triton)

    def _compared_with_upstream(self, installed: InstalledTorch, failures: Sequence[Failure]) -> Check:
        """A failure that the release which torch pins has too is a warning, if it has run and some program works."""
        title = f"torch {installed.torch.version}"
        see_log = f"The log is {failures[0].log}." if failures[0].log else ""
        try:
            upstream, shared = self._failing_upstream_too(installed, failures)
        except TritonpackError as error:
            message = f"{title} fails {describe_failures(failures)}"
            return _failed(message, f"It was not compared with upstream's wheel. {error.message} {see_log}")
        if own := [failure for failure in failures if failure not in shared]:
            return _failed(
                f"{title} fails {describe_failures(own)}. With {upstream} it does not fail that way", see_log
            )
        message = f"as with {upstream}, {title} fails {describe_failures(failures)}"
        # A run that was killed or that hung shows nothing of the programs after that.
        if any(_all_fail(failure.gpu, failures) or not failure.has_run for failure in failures):
            return failed(_ID, message, f"The fault is in this torch, GPU or machine, and not in the wheel. {see_log}")
        return warned(_ID, message, _NOT_THE_WHEEL)

    def _failing_upstream_too(
        self, installed: InstalledTorch, failures: Sequence[Failure]
    ) -> tuple[str, list[Failure]]:
        """The published release that torch pins, and the failures that it has too."""
        catalog, fetcher = self.criteria.catalog.on(LINUX), self.criteria.fetcher
        versions = [entry.recipe.version for entry in catalog.published]
        pinned = [version for version in versions if installed.torch.accepts("triton", version, self.wheel.target)]
        if not pinned or fetcher is None:
            raise TritonpackError("This torch pins no published release that has a recipe.")
        [found] = find_tritons(pinned[-1:], self.interpreter, catalog, fetcher)
        with unpacked(found, catalog, Store()) as triton:
            env = {**kept_variables(), "TRITON_PTXAS_PATH": str(triton.site / NEW_ROOT / "bin/ptxas")}
            programs = self._programs(installed, env, triton)

            def shared_on(gpu: Gpu) -> list[Failure]:
                ours = {failure.program: failure for failure in failures if failure.gpu == gpu}
                # If nothing works, one program shows whose fault that is.
                names = NAMES[:1] if _all_fail(gpu, failures) else list(ours)
                alike = [each.program for each in programs.failures(names, gpu) if each.is_like(ours[each.program])]
                if _all_fail(gpu, failures) and alike:
                    return list(ours.values())
                return [ours[name] for name in alike]

            by_gpu = parallel.run_all(shared_on, sorted({failure.gpu for failure in failures}))
        return f"upstream's {found.version}", [failure for shared in by_gpu for failure in shared]


def _all_fail(gpu: Gpu, failures: Sequence[Failure]) -> bool:
    return sum(failure.gpu == gpu for failure in failures) == len(NAMES)


def _failed(message: str, more: str) -> Check:
    """A failure, with the register's fix and then more."""
    return failed(_ID, message, f"{register()[_ID].fix} {more}".strip())


def _result_of(name: str, installed: InstalledTorch, gpus: Sequence[Gpu], failures: Sequence[Failure]) -> ProgramResult:
    result = ProgramResult(name=name, torch=installed.torch.version)
    for failure in failures:
        if failure.program == name:
            result.errors[str(failure.gpu)] = ": ".join(filter(None, (failure.kernel, failure.cause)))
    result.gpus = [str(gpu) for gpu in gpus if str(gpu) not in result.errors]
    return result


def _worst(results: Sequence[TorchResult]) -> TorchResult:
    """One check for all torches, with the messages of those that did worst."""
    programs = [program for result in results for program in result.programs]
    checks = [result.check for result in results]
    worst = min(checks, key=lambda check: ("fail", "warn", "pass").index(check.status))
    message = "; ".join(check.message for check in checks if check.status == worst.status)
    return TorchResult(Check(_ID, worst.status, message, worst.hint, worst.symptom), programs)

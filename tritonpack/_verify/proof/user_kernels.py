"""Rehearsing the user's own kernels with a wheel, for each GPU."""

import os
import shlex
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..._catalog.catalog import Catalog
from ..._errors import UsageError
from ..._guest.common.job import Job
from ..._kernels.rehearse.results import variants_of
from ..._kernels.rehearse.rounds import ExitStatus, Rounds, Setting
from ..._kernels.rehearse.schema import Variant
from ..._kernels.rehearse.secrets import Secrets
from ..._simulator.gpu_models import ROOMY_GPU, GpuDescription, describe_gpu
from ..._system import parallel
from ..._system.isolation import Isolation
from ..._system.probes import Outcome
from ..._system.store import Store
from ..._triton.platform import Gpu, Vendor
from ..results import KernelResult
from .sandbox import Sandbox, users_package_variables

MAX_CACHED_KERNELS = 10_000
_MAX_PROCESSES = 4


class Script(NamedTuple):
    """A Python script that launches kernels."""

    path: Path
    arguments: Sequence[str] = ()


class CacheFolder(NamedTuple):
    """A Triton cache, and the IR file of each kernel in it."""

    path: Path
    kernels: Sequence[Path]


KernelSource = Script | CacheFolder


class CompiledSource(NamedTuple):
    """The results for one script or cache folder. `stopped` gives, by GPU, why the run ended early."""

    source: KernelSource
    kernels: list[KernelResult]
    stopped: dict[Gpu, str]


class _GpuRun(NamedTuple):
    """Each kernel's error for one GPU, empty if it has none, and why the run stopped early, if it did."""

    errors: dict[str, str]
    stopped: str


def find_kernels(path: Path) -> KernelSource:
    """Tell a script from a cache folder, and list a cache folder's kernels."""
    if path.is_file():
        return Script(path)
    if not path.is_dir():
        return _script_with_arguments(path)
    ir_files = sorted(path.resolve().rglob("*.ttir"))
    kernels = [file for file in ir_files if file.with_suffix(".json").is_file()]
    if len(kernels) > MAX_CACHED_KERNELS:
        message = f"{path} holds more than {MAX_CACHED_KERNELS:,} kernels."
        raise UsageError(message, "Name the cache of one run.")
    return CacheFolder(path, kernels)


def _script_with_arguments(text: Path) -> Script:
    with suppress(ValueError):  # A quote is not closed, or there is no word.
        script, *arguments = shlex.split(str(text))
        if Path(script).is_file():
            return Script(Path(script), arguments)
    raise UsageError(f"--kernels: {text} does not exist.", "Name a Python script or a Triton cache folder.")


class UserKernels(NamedTuple):
    """Rehearses with the wheel in a sandbox. Each wheel has its own kernel cache, named by its content `digest`."""

    sandbox: Sandbox
    digest: str
    catalog: Catalog

    def rehearse(self, source: KernelSource, gpus: Sequence[Gpu]) -> CompiledSource:
        """Rehearse all of a source for each GPU."""
        workers = min(parallel.cpu_count(), _MAX_PROCESSES)
        runs = parallel.run_all(lambda gpu: self._rehearse_on(source, gpu), gpus, workers)
        results: dict[str, KernelResult] = {}
        stopped = {}
        for gpu, run in dict(zip(gpus, runs, strict=True)).items():
            if run.stopped:
                stopped[gpu] = run.stopped
            for name, error in run.errors.items():
                result = results.setdefault(name, KernelResult(name=name, source=str(source.path)))
                if error:
                    result.errors[str(gpu)] = error
                else:
                    result.gpus.append(str(gpu))
        return CompiledSource(source, list(results.values()), stopped)

    def _rehearse_on(self, source: KernelSource, gpu: Gpu) -> _GpuRun:
        is_cache = isinstance(source, CacheFolder)
        description = self._description(gpu)
        # A script imports the interpreter's own packages, so its probe is not isolated.
        probe = self.sandbox.simulated_probe("proof.user_kernels", is_cache, **users_package_variables())
        setting = Setting(
            driver={**self.sandbox.simulator.job, "gpu": description._asdict()},
            folder=self.sandbox.folder,
            store=Store(),
            timeout=probe.timeout,
            cache_name=self.digest[:16],
            package=self.sandbox.triton.package,
            site=self.sandbox.site,
            stub_packages=self.sandbox.triton.stub_packages,
            compile_only=is_cache or gpu.vendor is Vendor.AMD,
            raises_errors=not is_cache,
        )
        rounds = Rounds(setting)
        probe = probe._replace(env={**probe.env, **rounds.variables})
        copies = Path(tempfile.mkdtemp(dir=self.sandbox.folder))
        isolation = None
        if not is_cache and "windows" not in probe.job:
            isolation = Isolation(copies, self.sandbox.folder, [setting.store.folder("kernels")])

        def run_probe() -> ExitStatus:
            home = tempfile.mkdtemp(dir=copies)
            job: Job = {"journal": str(rounds.events.path), **_job(source)}
            own = probe._replace(env={**probe.env, "HOME": home, "TMPDIR": home})
            if isolation is None:
                job["cwd"] = home  # Nothing can divert the writes of a program for Windows.
            else:
                own = own._replace(launcher=isolation.launcher())
            return self._exit_status(own.run([str(gpu)], **job)[str(gpu)])

        exit_status = rounds.play(run_probe)
        if isolation is not None:
            isolation.require_started(str(source.path))
        limit = None
        if gpu.vendor is Vendor.NVIDIA:
            limit = description.shared_memory_limit
        variants = list(variants_of(rounds.findings, str(gpu), "", limit))
        broken = [f"{test.name}: {test.reason}" for test in rounds.findings.tests.values() if test.outcome == "broken"]
        secrets = Secrets(["python", *getattr(source, "arguments", ())], os.environ)
        secrets.add_variables(rounds.findings.variables)
        clean = secrets.removed_from_text
        errors = {kernel: clean(error) for kernel, error in self._errors(variants, is_cache).items()}
        return _GpuRun(errors, clean(exit_status.cause or next(iter(broken), "")))

    def _description(self, gpu: Gpu) -> GpuDescription:
        """A typical GPU model of this architecture, if one is known."""
        if gpu.vendor is Vendor.AMD:
            return ROOMY_GPU
        try:
            return describe_gpu(str(gpu), self.catalog).description
        except UsageError:
            return ROOMY_GPU._replace(capability=gpu.number)

    def _exit_status(self, outcome: Outcome) -> ExitStatus:
        cause = self.sandbox.error_of(outcome)
        if outcome.hung:
            return ExitStatus(None, cause)
        return ExitStatus(int(not outcome.ok), cause, crashed=outcome.died)

    def _errors(self, variants: Sequence[Variant], is_cache: bool) -> dict[str, str]:
        """Each kernel's first failure.

        A cache does not say which variants an autotuner could drop, so there one that fits is enough.
        """
        errors = dict.fromkeys((variant.kernel for variant in variants), "")
        fitting = {variant.kernel for variant in variants if variant.status == "ok"}
        for variant in variants:
            has_none_that_fits = is_cache and variant.kernel not in fitting
            if not errors[variant.kernel] and (variant.status == "fail" or has_none_that_fits):
                errors[variant.kernel] = self._error_of(variant)
        return errors

    def _error_of(self, variant: Variant) -> str:
        assert variant.problem is not None
        text = self.sandbox.error_of(Outcome(ok=False, error=variant.problem.error))
        settings = [f"{name}={value}" for name, value in variant.constants.items()]
        if variant.num_stages is not None:
            settings += [f"num_warps={variant.num_warps}", f"num_stages={variant.num_stages}"]
        if settings:
            text += f" ({' '.join(settings)})"
        if variant.fits_with is not None:
            text += f"; it fits with {variant.fits_with}"
        return text


def _job(source: KernelSource) -> Job:
    if isinstance(source, Script):
        return {"script": [str(source.path.resolve()), *source.arguments]}
    return {"cached": [str(file) for file in source.kernels]}

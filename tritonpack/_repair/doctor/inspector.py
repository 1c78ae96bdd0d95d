"""Running every check on an environment, and reporting what they found."""

import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ..._catalog.catalog import Catalog
from ..._errors import UsageError
from ..._explain.remedies.shells import Terminal, users_shell
from ..._options.flags import EnvironmentChoice, interpreter_choice
from ..._options.groups import split
from ..._report.results import all_passed
from ..._simulator.gpu_models import models_named
from ..._system import interpreters, parallel
from ..._system.folders import scratch_folder
from ..._system.machine import LocalGpus, find_gpus
from ..._system.store import Store
from ..._triton.platform import LINUX, WINDOWS, Gpu, Machine, Platform, gpu_names
from . import install_checks
from .cache_checks import check_caches
from .conda_remedies import adapt_to_conda
from .environment import Environment
from .pack_checks import check_packs
from .plan import fixable, unify_triton_installs
from .python_path import adapt_to_python_path
from .results import CheckResult, Diagnosis, InstalledPack
from .system_checks import check_system, check_user
from .toolchain_checks import check_toolchain
from .torch_checks import check_launch, check_torch, check_torch_compile
from .torch_compile import Effort, check_programs
from .windows_checks import check_windows

_SCRATCH_BYTES = 20 << 20


@dataclass
class Inspector:
    """An environment and its machine, which can be examined more than once.

    `here` are the GPUs that a kernel can be run on, and `machine` is the one to check against.
    """

    catalog: Catalog
    chosen: interpreters.Chosen
    here: LocalGpus
    machine: Machine
    options: EnvironmentChoice
    fixing: bool = False

    @classmethod
    def find(cls, options: EnvironmentChoice, fixing: bool = False) -> "Inspector":
        """Take the environment and machine that the flags name, or the active one and this one."""
        if Platform.running().system not in (LINUX, WINDOWS):
            hint = "Run this on the machine that has the GPU."
            raise UsageError("There is no Triton for this system.", hint)
        catalog = Catalog()
        chosen = interpreters.choose(interpreter_choice(options.interpreter, options.python))
        asked = options.described.parse(catalog)
        here = _gpus_to_run_on(catalog, asked)
        machine = Machine(asked.gpus or here.machine.gpus, asked.driver or here.machine.driver)
        return cls(catalog, chosen, here, machine, options, fixing)

    @contextmanager
    def environment(self) -> Iterator[Environment]:
        """The environment as it is now."""
        with scratch_folder(Store().home, _SCRATCH_BYTES) as scratch:
            yield Environment(self.catalog, scratch, self.chosen.path, self.machine)

    def examine(self, env: Environment, effort: Effort = "none") -> list[CheckResult]:
        """Run every check, and adapt the remedies to each other and to the environment."""
        found = self._run_checks(env)
        on_gpu = check_torch_compile(env, self.here, found)
        found.append(check_programs(env, on_gpu, found, effort))
        found = unify_triton_installs(found)
        found = adapt_to_python_path(env, found)
        return adapt_to_conda(env, found)

    def _run_checks(self, env: Environment) -> list[CheckResult]:
        # Most checks wait for another process, so each group has a thread of its own.
        groups: list[Callable[[], Iterable[CheckResult]]] = [
            lambda: [install_checks.check_owner(env), install_checks.check_files(env)],
            lambda: [install_checks.check_leftovers(env), install_checks.check_shadowing(env)],
            lambda: [install_checks.check_import(env), install_checks.check_pin(env)],
            lambda: [install_checks.check_requirements(env), install_checks.check_numpy(env)],
            lambda: [install_checks.check_tensorflow(env)],
            lambda: check_torch(env),
            lambda: check_toolchain(env),
            lambda: _check_system_and_caches(env),
            lambda: check_packs(env, self._gpu_models()),
            lambda: [check_launch(env, self.here)],
        ]
        found = []
        for results in parallel.run_all(lambda group: list(group()), groups, workers=len(groups)):
            found += results
        return found

    def _gpu_models(self) -> Sequence[str]:
        """The driver's names for the machine's GPUs. A flag that says only `sm_90` names none."""
        asked = self.options.described
        names = split(asked.gpu)
        if asked.gpu_and_driver is not None:
            names.append(asked.gpu_and_driver.rpartition(":")[0])
        if not names:
            return self.here.models
        if any(Gpu.of_target(name) for name in names):
            return []
        return models_named(names, self.catalog)

    def terminal(self, env: Environment) -> Terminal:
        """Where this environment's user will paste commands."""
        asked = self.options.described.parse(self.catalog)
        flags = ["--interpreter", env.executable]
        if asked.gpus:
            flags += ["--gpu", *gpu_names(asked.gpus)]
        if asked.driver:
            flags += ["--driver", asked.driver]
        return Terminal(
            shell=users_shell(self.options.shell),
            tritonpack=_own_command(),
            python=env.executable,
            has_pip="pip" in env.imported,
            flags=flags,
            fixing=self.fixing,
        )

    def report(self, env: Environment, found: Sequence[CheckResult]) -> Diagnosis:
        """What was found, with each remedy written for the user's shell."""
        terminal = self.terminal(env)
        checks = [result.written_for(terminal) for result in found]
        driver_note = ""
        if self.machine.driver == self.here.machine.driver:
            driver_note = self.here.driver_note
        return Diagnosis(
            ok=all_passed(checks),
            python=env.executable,
            chosen_because=self.chosen.because,
            triton=env.version or None,
            torch=env.torch_version,
            gpus=gpu_names(self.machine.gpus),
            driver=self.machine.driver,
            driver_note=driver_note,
            checks=checks,
            fixable=fixable(found),
            packs=[InstalledPack(str(pack.folder), pack.record) for pack in env.packs],
        )


def _gpus_to_run_on(catalog: Catalog, asked: Machine) -> LocalGpus:
    if asked.gpus:
        return LocalGpus(why_none="another machine was described")
    return find_gpus(catalog.toolkit)


def _own_command() -> list[str]:
    if shutil.which("tritonpack"):
        return ["tritonpack"]
    return [sys.executable, "-m", "tritonpack"]


def _check_system(env: Environment) -> list[CheckResult]:
    if env.platform.system == WINDOWS:
        return list(check_windows(env))
    return [check_user(env), *check_system(env)]


def _check_system_and_caches(env: Environment) -> list[CheckResult]:
    system = _check_system(env)
    failed = [check.id for check in system if check.status == "fail"]
    driver_is_broken = "system.libcuda" in failed
    return [*system, *check_caches(env, driver_is_broken)]

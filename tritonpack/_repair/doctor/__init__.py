"""`doctor`: inspect an environment, change nothing, and report everything at once."""

import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import msgspec

from ..._errors import UsageError
from ..._model.catalog import Catalog
from ..._model.options import EnvironmentChoice
from ..._model.report import Check, all_passed
from ..._system import environments, parallel
from ..._system.folders import scratch_folder
from ..._system.machine import LocalGpus, find_gpus
from ..._system.store import Store
from ..._triton.platform import LINUX, WINDOWS, Machine, Platform, Vendor, gpu_names
from ..cures.actions import cure_for_all, is_automatic, replaces_torch, wheel_of
from ..cures.shells import Terminal, users_shell
from . import cures, install_checks, neighbour_checks, run_checks
from .cache_checks import check_caches
from .conda_cures import in_condas_terms
from .environment import Environment
from .observation import Observation, problem, skip
from .plan import plan_for
from .python_path import only_what_is_imported
from .system_checks import check_system, check_user
from .toolchain_checks import check_toolchain
from .torch_checks import check_torch
from .windows_checks import check_windows

_SCRATCH_BYTES = 20 << 20


class Diagnosis(msgspec.Struct, kw_only=True):
    """The result of `doctor`. Each problem's `hint` can be pasted into the user's shell.

    `fixable` are the ids of the failures that `fix` can mend by itself.
    """

    schema: Literal[1] = 1
    ok: bool
    python: str
    chosen_because: str = ""
    triton: str | None
    torch: str | None = None
    gpus: list[str]
    driver: str | None
    driver_note: str = ""
    checks: list[Check]
    fixable: list[str] = []


@dataclass
class Inspector:
    """An environment and its machine, which can be examined more than once."""

    catalog: Catalog
    chosen: environments.Chosen
    here: LocalGpus
    machine: Machine
    options: EnvironmentChoice
    fixing: bool = False

    @classmethod
    def find(cls, options: EnvironmentChoice, fixing: bool = False) -> "Inspector":
        """Take the environment and the machine that the flags name, or else the active one and this one."""
        if Platform.running().system not in (LINUX, WINDOWS):
            raise UsageError("There is no Triton for this system.", "Run this on the machine that has the GPU.")
        catalog, chosen = Catalog(), environments.choose(options.interpreter)
        asked = options.machine.parse(catalog)
        here = LocalGpus(why_none="--gpu describes another machine") if asked.gpus else find_gpus(catalog.toolkit)
        machine = Machine(asked.gpus or here.machine.gpus, asked.driver or here.machine.driver)
        return cls(catalog, chosen, here, machine, options, fixing)

    @contextmanager
    def environment(self) -> Iterator[Environment]:
        """The environment as it is now."""
        with scratch_folder(Store().home, _SCRATCH_BYTES) as scratch:
            yield Environment(self.catalog, scratch, self.chosen.path, self.machine)

    def examine(self, env: Environment) -> list[Observation]:
        """Run every check."""
        groups: list[Callable[[], Iterable[Observation]]] = [
            lambda: [install_checks.check_owner(env), install_checks.check_files(env)],
            lambda: [install_checks.check_leftovers(env), install_checks.check_shadowing(env)],
            lambda: [install_checks.check_import(env), install_checks.check_pin(env)],
            lambda: [neighbour_checks.check_requirements(env), neighbour_checks.check_numpy(env)],
            lambda: [neighbour_checks.check_tensorflow(env)],
            lambda: check_torch(env),
            lambda: check_toolchain(env) if env.slots and env.torch_is_for_nvidia else [_no_backend(env)],
            lambda: _check_system_and_caches(env),
            lambda: [run_checks.check_launch(env, self.here)],
        ]
        found = [one for group in parallel.run_all(lambda group: list(group()), groups, len(groups)) for one in group]
        found = _agreeing([*found, run_checks.check_torch_compile(env, self.here, found)])
        return in_condas_terms(env, only_what_is_imported(env, found))

    def terminal(self, env: Environment) -> Terminal:
        """Where this environment's user will paste commands."""
        own = ["tritonpack"] if shutil.which("tritonpack") else [sys.executable, "-m", "tritonpack"]
        asked = self.options.machine.parse(self.catalog)
        flags = ["--python", env.executable, *(["--gpu", *gpu_names(asked.gpus)] if asked.gpus else [])]
        flags += ["--driver", asked.driver] if asked.driver else []
        return Terminal(users_shell(self.options.shell), own, env.executable, "pip" in env.imported, flags, self.fixing)

    def report(self, env: Environment, found: Sequence[Observation]) -> Diagnosis:
        """What was found, with each remedy written for the user's shell."""
        terminal = self.terminal(env)
        checks = [Check(one.id, one.status, one.message, terminal.write(*one.cures)) for one in found]
        planned = {check_id for ids in plan_for(found).values() for check_id in ids}
        return Diagnosis(
            ok=all_passed(checks),
            python=env.executable,
            chosen_because=self.chosen.because,
            triton=env.version or None,
            torch=env.torch_version,
            gpus=gpu_names(self.machine.gpus),
            driver=self.machine.driver,
            driver_note=self.here.driver_note if self.machine.driver == self.here.machine.driver else "",
            checks=checks,
            fixable=[
                one.id
                for one in found
                if one.status == "fail" and one.id in planned and any(map(is_automatic, one.cures))
            ],
        )


def doctor(options: EnvironmentChoice) -> Diagnosis:
    """Inspect an environment, for this machine or for one that the flags describe."""
    inspector = Inspector.find(options)
    with inspector.environment() as env:
        return inspector.report(env, [install_checks.check_journal(env), *inspector.examine(env)])


def _check_system(env: Environment) -> list[Observation]:
    if env.platform.system == WINDOWS:
        return list(check_windows(env))
    return [check_user(env), *check_system(env)]


def _check_system_and_caches(env: Environment) -> list[Observation]:
    system = _check_system(env)
    driver_is_broken = any(one.id == "system.libcuda" and one.status == "fail" for one in system)
    return [*system, *check_caches(env, driver_is_broken)]


def _no_backend(env: Environment) -> Observation:
    if env.triton is None:
        return skip("ptxas.used", "it needs Triton")
    for_nvidia = any(gpu.vendor is Vendor.NVIDIA for gpu in env.machine.gpus)
    if not env.torch_is_for_nvidia or (env.code.amd_backend and env.machine.gpus and not for_nvidia):
        return skip("ptxas.used", "this environment is for another vendor's GPUs")
    return problem("ptxas.used", f"the Triton in {env.triton} has no NVIDIA backend", cures.restore(env))


def _agreeing(found: Sequence[Observation]) -> list[Observation]:
    """Have every remedy that installs a Triton install the same one, so that they can be pasted in any order."""
    best = cure_for_all(one.cures[0] for one in found if one.status == "fail" and one.cures)
    if best is None:
        return list(found)
    wheel = wheel_of(best)

    def agreed(one: Observation) -> Observation:
        if replaces_torch(best) and any(map(wheel_of, one.cures)):
            return one._replace(cures=tuple(dict.fromkeys(best if wheel_of(way) else way for way in one.cures)))
        if not one.cures or (own := wheel_of(one.cures[0])) is None or wheel is None:
            return one
        return one._replace(cures=(tuple(wheel if step is own else step for step in one.cures[0]), *one.cures[1:]))

    return list(map(agreed, found))

"""Remedies for a conda environment.

No wheel may go over a package that conda owns, so each of these is a step for the user.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..._catalog.choice import best_cuda, choose_stack, compatible_cuda_versions
from ..._explain.remedies import conda_commands
from ..._explain.remedies.actions import (
    RUN_DOCTOR,
    Action,
    InstallBuilt,
    InstallCondaTorch,
    InstallPackage,
    InstallTriton,
    Note,
    Pip,
    Remedy,
    Run,
    SetAside,
    replaces_torch,
    wheel_of,
)
from ..._system.conda import CondaPackage, CondaPrefix
from ..._triton.platform import LINUX
from ..._triton.versions import Cuda
from .environment import Environment
from .installed import conda_owner
from .reinstall import situation_of
from .results import CheckResult

# Before this CUDA version, conda-forge has no package with a ptxas.
_FIRST_MAJOR_WITH_PTXAS = 12
# These checks need another Triton or ptxas. Reinstalling the same package fixes any other.
_VERSION_CHECKS = ("fit.", "install.torch", "install.requirements")


def adapt_to_conda(env: Environment, found: Sequence[CheckResult]) -> list[CheckResult]:
    """Rewrite as conda commands each remedy that would install a wheel over a conda package."""
    if env.conda is None:
        return list(found)
    rewritten = []
    for result in found:
        remedies = _Rewriter(env, env.conda, result.id).rewrite(result.remedies)
        rewritten.append(result.with_remedies(remedies))
    return rewritten


def reinstall_package(prefix: CondaPrefix, package: CondaPackage, damaged: Sequence[Path] = ()) -> Remedy:
    """Install a package again.

    A file that was changed in place is also damaged in conda's cache, to which it is hard-linked.
    """
    again = conda_commands.reinstall(prefix, package)
    for file in damaged:
        if unpacked := prefix.cached_original(package, file):
            why = Note("conda's cache shares the damaged file, and would link it in again.")
            return (why, Run(("rm", "-r", str(unpacked))), *again)
    return again


def install_file(prefix: CondaPrefix, file: Path, package_name: str) -> Remedy:
    """Get one file: again from the package that installed it, or else from the named one."""
    if owner := prefix.owner_of(file):
        return reinstall_package(prefix, owner, [file])
    return (conda_commands.install(prefix, [package_name]),)


class _Rewriter:
    """Rewrites the remedies of one check."""

    def __init__(self, env: Environment, prefix: CondaPrefix, check_id: str) -> None:
        self._env = env
        self._prefix = prefix
        self._check_id = check_id
        self._condas_triton = env.conda_package("triton")
        self._condas_torch = env.conda_package("torch")

    def rewrite(self, remedies: Sequence[Remedy]) -> tuple[Remedy, ...]:
        """The check's remedies, rewritten so that `fix` overwrites nothing of conda's."""
        rewritten = []
        for remedy in remedies:
            rewritten += self._replacements(self._reinstalling_recorded_packages(remedy))
        return tuple(self._noting_who_may_write(remedy) for remedy in rewritten if remedy)

    def _noting_who_may_write(self, remedy: Remedy) -> Remedy:
        programs = [step.argv[0] for step in remedy if isinstance(step, Run)]
        if self._prefix.is_writable or self._prefix.tool not in programs:
            return remedy
        why = f"{self._prefix.folder} is not yours to write to."
        return (Note(f"{why} Have its owner do this, or do it in a clone of yours."), *remedy)

    def _reinstalling_recorded_packages(self, remedy: Remedy) -> Remedy:
        """Leave to conda a missing package that it has on record."""
        steps: list[Action] = []
        for step in remedy:
            recorded = None
            if isinstance(step, InstallPackage):
                recorded = self._prefix.owner_of(self._env.sites[0] / step.name / "__init__.py")
            if recorded is None:
                steps.append(step)
            else:
                steps += conda_commands.reinstall(self._prefix, recorded)
        return tuple(steps)

    def _replacements(self, remedy: Remedy) -> list[Remedy]:
        """The remedies to offer in place of one, which may be that one itself, or none."""
        if replaces_torch(remedy):
            return [self._other_torch(remedy)]
        wheel = wheel_of(remedy)
        if wheel is None:
            return [tuple(self._package_by_conda(step) for step in remedy)]
        if self._condas_triton is not None:
            return self._instead_of_wheel(remedy, wheel, self._condas_triton)
        if conda_owner(self._env.sites[0], "triton") is not None:
            return [self._uncover_condas_triton()]
        if self._env.triton is None and self._condas_torch is not None:
            return [self._suitable_triton(wheel), remedy]
        return [remedy]

    def _package_by_conda(self, step: Action) -> Action:
        """Have conda install a package that its own Triton imports."""
        if isinstance(step, InstallPackage) and self._condas_triton is not None:
            return conda_commands.install(self._prefix, [step.name])
        return step

    def _uncover_condas_triton(self) -> Remedy:
        """Remove a Triton that is imported in place of conda's, as one in ~/.local is."""
        why = Note(f"{self._env.triton} hides the Triton that conda installed, which may be sound.")
        return (why, *self._without_other_owners(), RUN_DOCTOR)

    def _instead_of_wheel(self, remedy: Remedy, wheel: InstallTriton, triton: CondaPackage) -> list[Remedy]:
        """The remedies for conda's own Triton: a conda package, or the wheel once conda's is removed."""
        if isinstance(wheel, InstallBuilt) and wheel.standalone:
            return []  # conda has a compiler, which is the smaller change.
        if not self._check_id.startswith(_VERSION_CHECKS):
            return [self._same_triton(triton)]
        by_wheel = (
            Note("A wheel, which brings its own ptxas, can take the place of conda's Triton once that is removed."),
            conda_commands.remove(self._prefix, triton),
            *remedy,
            # Ending with a manual step has the steps above printed as commands and not left to `fix`,
            # whose second run could not tell which version had been here.
            RUN_DOCTOR,
        )
        if not self._env.code.takes_ptxas_from_path:
            return [by_wheel]  # This Triton bundles its ptxas, which no other package changes.
        by_conda = self._suitable_triton(wheel)
        if not by_conda:
            return [by_wheel]
        stale_graphs = [step for step in remedy if isinstance(step, SetAside)]
        return [(*by_conda, *stale_graphs), by_wheel]

    def _same_triton(self, triton: CondaPackage) -> Remedy:
        distribution = self._env.conda_distribution("triton")
        assert distribution is not None
        damaged = [distribution.folder.parent / name for name in self._env.damage(distribution)]
        return (*self._without_other_owners(), *reinstall_package(self._prefix, triton, damaged))

    def _without_other_owners(self) -> Remedy:
        condas = self._env.conda_distribution("triton")
        others = tuple(owner.name for owner in self._env.owners if owner != condas)
        if not others:
            return ()
        return (Pip("uninstall", others),)

    def _suitable_triton(self, wheel: InstallTriton) -> Remedy:
        """Install conda-forge's build of a wheel's version; no step if no ptxas there suits."""
        env = self._env
        compatibility = env.catalog.release_compatibility(env.catalog.nearest(wheel.version), env.platform)
        best = best_cuda(env.catalog, compatibility, env.machine)
        if env.platform.system != LINUX or best is None or best.major < _FIRST_MAJOR_WITH_PTXAS:
            return ()
        fitting = compatible_cuda_versions(env.catalog, compatibility, env.machine)
        oldest = min(cuda for cuda in fitting if cuda.major == best.major)
        unfit = [cuda for cuda in compatibility.measurements.cuda_versions if cuda > best and cuda not in fitting]
        too_new = min([*unfit, Cuda(best.major + 1, 0)])
        specs = [f"triton={wheel.version}", f"cuda-version>={oldest},<{too_new}"]
        return (*self._without_other_owners(), conda_commands.install(self._prefix, specs))

    def _other_torch(self, remedy: Remedy) -> Remedy:
        if self._condas_torch is not None:
            return self._torch_by_conda()
        if self._condas_triton is None:
            return remedy
        why = Note("That torch brings a Triton of its own, so conda's has to go first.")
        return (why, conda_commands.remove(self._prefix, self._condas_triton), *remedy)

    def _torch_by_conda(self) -> Remedy:
        env = self._env
        stack = choose_stack(env.catalog, replace(situation_of(env), torch=env.torch_version))
        assert stack is not None
        cuda = stack.build.cuda_version
        specs = [f"pytorch={stack.torch}=cuda*", f"cuda-version>={cuda.major},<{cuda.major + 1}"]
        title = f"torch {stack.torch} for CUDA {cuda.major}"
        return (
            Note(f"{title} should suit this machine, going by PyTorch's own builds."),
            Note(f"Where no driver is installed, conda needs CONDA_OVERRIDE_CUDA={cuda} to take it."),
            InstallCondaTorch(conda_commands.install(self._prefix, specs).argv),
            RUN_DOCTOR,
        )

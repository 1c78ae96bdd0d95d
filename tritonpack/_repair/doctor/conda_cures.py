"""Remedies for a conda environment. No wheel may go over a package that conda owns, so each is the user's step."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..._model.choice import best_line, choose_stack, fitting_lines
from ..._system.conda import CondaPackage, CondaPrefix
from ..._triton.nvidia.versions import Cuda
from ..._triton.platform import LINUX
from ..cures import actions as a
from ..cures import conda_commands
from .conda_owners import conda_owner
from .environment import Environment
from .observation import Observation

# Before that, conda-forge has no package with a ptxas.
_FIRST_MAJOR_WITH_PTXAS = 12
# These checks fault the choice of a Triton or its ptxas. Any other is cured by putting the same files back.
_CHOICES = ("fit.", "install.torch", "install.requirements")


def in_condas_terms(env: Environment, found: Sequence[Observation]) -> list[Observation]:
    """Turn each remedy that would put a wheel over a package of conda's into conda's own."""
    if env.conda is None:
        return list(found)
    return [one._replace(cures=_Rewriter(env, env.conda, one.id).rewrite(one.cures)) for one in found]


def put_back(prefix: CondaPrefix, package: CondaPackage, damaged: Sequence[Path] = ()) -> a.Cure:
    """Install a package again. A file that was changed in place is as damaged in conda's cache, which it links to."""
    again = conda_commands.reinstall(prefix, package)
    for file in damaged:
        if unpacked := prefix.cached_original(package, file):
            why = a.Note("conda's cache shares the damaged file, and would link it in again.")
            return (why, a.Run(("rm", "-r", str(unpacked))), *again)
    return again


def bring(prefix: CondaPrefix, file: Path, package_name: str) -> a.Cure:
    """Get one file: again from the package that installed it, or else from the one that conda-forge has it in."""
    if owner := prefix.owner_of(file):
        return put_back(prefix, owner, [file])
    return (conda_commands.install(prefix, [package_name]),)


class _Rewriter:
    """Rewrites the remedies of one check."""

    def __init__(self, env: Environment, prefix: CondaPrefix, check_id: str) -> None:
        self._env = env
        self._prefix = prefix
        self._check_id = check_id
        self._triton = env.conda_package("triton")
        self._torch = env.conda_package("torch")

    def rewrite(self, ways: Sequence[a.Cure]) -> tuple[a.Cure, ...]:
        """Its ways, with none left that `fix` would take against conda."""
        return tuple(self._with_rights(new) for way in ways for new in self._ways_for(way) if new)

    def _with_rights(self, way: a.Cure) -> a.Cure:
        runs_conda = any(isinstance(step, a.Run) and step.words[0] == self._prefix.tool for step in way)
        if self._prefix.is_writable or not runs_conda:
            return way
        whose = f"{self._prefix.folder} is not yours to write to. Have its owner do this, or do it in a clone of yours."
        return (a.Note(whose), *way)

    def _ways_for(self, way: a.Cure) -> list[a.Cure]:
        way = tuple(new for step in way for new in self._recorded_package(step))
        if a.replaces_torch(way):
            return [self._other_torch(way)]
        wheel = a.wheel_of(way)
        if wheel is None:
            return [tuple(map(self._package_for_condas_triton, way))]
        is_standalone = isinstance(wheel, a.InstallBuilt) and wheel.standalone
        if self._triton is not None and is_standalone:
            return []  # conda has a compiler, which is the smaller change.
        if self._triton is not None:
            return self._instead_of(way, wheel, self._triton)
        if conda_owner(self._env.sites[0], "triton") is not None:
            return [self._uncover_condas_triton()]
        if self._env.triton is None and self._torch is not None:
            return [self._suitable_triton(wheel), way]
        return [way]

    def _uncover_condas_triton(self) -> a.Cure:
        """Remove a Triton that is imported in place of conda's, as one in ~/.local is."""
        why = a.Note(f"{self._env.triton} hides the Triton that conda installed, which may be sound.")
        return (why, *self._without_other_owners(), a.RunTritonpack(("doctor",)))

    def _recorded_package(self, step: a.Action) -> a.Cure:
        """Leave to conda a missing package that it has on record."""
        if not isinstance(step, a.InstallPackage):
            return (step,)
        if recorded := self._prefix.owner_of(self._env.sites[0] / step.name / "__init__.py"):
            return conda_commands.reinstall(self._prefix, recorded)
        return (step,)

    def _package_for_condas_triton(self, step: a.Action) -> a.Action:
        if isinstance(step, a.InstallPackage) and self._triton is not None:
            return conda_commands.install(self._prefix, [step.name])
        return step

    def _instead_of(self, way: a.Cure, wheel: a.InstallTriton, package: CondaPackage) -> list[a.Cure]:
        """The remedies for conda's own Triton: conda's, and a wheel once conda has let go of it."""
        if not self._check_id.startswith(_CHOICES):
            return [self._same_triton(package)]
        by_wheel = (
            a.Note("A wheel, which brings its own ptxas, can take the place of conda's Triton once that is removed."),
            conda_commands.remove(self._prefix, package),
            *way,
            # With this last, the steps are written out. A second `fix` could not tell which version had been here.
            a.RunTritonpack(("doctor",)),
        )
        if not self._env.code.takes_ptxas_from_path:
            return [by_wheel]  # It has its own ptxas, which no other package changes.
        by_conda = self._suitable_triton(wheel)
        if not by_conda:
            return [by_wheel]
        stale_graphs = [step for step in way if isinstance(step, a.SetAside)]
        return [(*by_conda, *stale_graphs), by_wheel]

    def _same_triton(self, package: CondaPackage) -> a.Cure:
        env = self._env
        own = env.conda_distribution("triton")
        assert own is not None
        damaged = [own.folder.parent / name for name in env.damage(own)]
        return (*self._without_other_owners(), *put_back(self._prefix, package, damaged))

    def _without_other_owners(self) -> a.Cure:
        own = self._env.conda_distribution("triton")
        others = tuple(owner.name for owner in self._env.owners if owner != own)
        if not others:
            return ()
        return (a.Pip("uninstall", others),)

    def _suitable_triton(self, wheel: a.InstallTriton) -> a.Cure:
        """conda-forge's build of a wheel's version, with a ptxas that suits; no step if it can have none."""
        env = self._env
        judge = env.catalog.judge_release(env.catalog.nearest(wheel.version), env.platform)
        fitting = fitting_lines(env.catalog, judge, env.machine)
        line = best_line(env.catalog, judge, env.machine)
        if env.platform.system != LINUX or line is None or line.major < _FIRST_MAJOR_WITH_PTXAS:
            return ()
        suitable = [other for other in fitting if other.major == line.major]
        unsuitable = [other for other in judge.measurements.lines if other > line and other not in fitting]
        too_new = min([*unsuitable, Cuda(line.major + 1, 0)])
        specs = [f"triton={wheel.version}", f"cuda-version>={min(suitable)},<{too_new}"]
        return (*self._without_other_owners(), conda_commands.install(self._prefix, specs))

    def _other_torch(self, way: a.Cure) -> a.Cure:
        if self._torch is not None:
            return self._condas_torch()
        if self._triton is None:
            return way
        why = a.Note("That torch brings a Triton of its own, so conda's has to go first.")
        return (why, conda_commands.remove(self._prefix, self._triton), *way)

    def _condas_torch(self) -> a.Cure:
        env = self._env
        stack = choose_stack(env.catalog, replace(env.situation, torch=env.torch_version))
        assert stack is not None
        major = stack.build.line.major
        specs = [f"pytorch={stack.torch}=cuda*", f"cuda-version>={major},<{major + 1}"]
        return (
            a.Note(f"torch {stack.torch} for CUDA {major} should suit this machine, judging by PyTorch's own builds."),
            a.Note(f"Where no driver is installed, conda needs CONDA_OVERRIDE_CUDA={stack.build.line} to take it."),
            a.InstallCondaTorch(conda_commands.install(self._prefix, specs).words),
            a.RunTritonpack(("doctor",)),
        )

"""Which Triton an environment should have, given what is in it."""

from collections.abc import Sequence

from ..._catalog.catalog import Catalog
from ..._catalog.choice import Demand, Situation, releases_meeting, unmet
from ..._triton.versions import meets, numbers, series
from ..._wheels.installed import Distribution
from .environment import Environment


def required_version(env: Environment) -> str | None:
    """The version nearest the installed one that meets other packages' constraints, if there are any."""
    return version_meeting(env.catalog, env.constraints, env.own_version)


def meets_pin(env: Environment, owner: Distribution) -> bool:
    """Whether an owner has the version that torch, or else another package, asks for.

    Its name does not count, since a fork of that release works as well.
    """
    if env.pinned_version is None and required_version(env) is not None:
        return not unmet(env.constraints, owner.version)
    if env.torch_pin is not None:
        return meets(owner.version, str(env.torch_pin.specifier))
    return env.pinned_version is None or series(owner.version) == series(env.pinned_version)


def situation_of(env: Environment) -> Situation:
    """What a new wheel has to suit."""
    # What torch pins comes first, and check_requirements names any conflict with that.
    if env.pinned_version:
        version = env.pinned_version
        torch = env.torch_version
        constraints: tuple[Demand, ...] = ()
    else:
        version = required_version(env) or env.own_version
        torch = None
        constraints = env.constraints
    return Situation(
        triton=version if numbers(version) else None,
        machine=env.machine,
        python=env.python,
        platform=env.platform,
        torch=torch,
        cuda_version=env.own_cuda_version,
        outside_line=env.named_ptxas_cuda_version,
        demands=constraints,
    )


def version_meeting(catalog: Catalog, constraints: Sequence[Demand], installed: str) -> str | None:
    """The version that meets the constraints: the installed one, the next, or the last before it."""
    if not constraints:
        return None
    releases = [entry.recipe.version for entry in releases_meeting(catalog, constraints)]
    newer = []
    if installed:
        newer = [version for version in releases if numbers(version) > numbers(installed)]
    # A package may pin a release that has no recipe.
    pinned = [constraint.specifier.removeprefix("==") for constraint in constraints]
    for version in [installed, *newer, *reversed(releases), *pinned]:
        if numbers(version) and not unmet(constraints, version):
            return version
    return None

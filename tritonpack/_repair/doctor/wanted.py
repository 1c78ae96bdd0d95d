"""Which Triton an environment should have, given what is in it."""

from ..._catalog.choice import Demand, Situation, unmet
from ..._triton.versions import meets, numbers, series
from ..._wheels.installed import Distribution
from .demands import version_meeting
from .environment import Environment


def demanded_version(env: Environment) -> str | None:
    """The version nearest the installed one that meets the demands, if there are any."""
    return version_meeting(env.catalog, env.demands, env.own_version)


def meets_pin(env: Environment, owner: Distribution) -> bool:
    """Whether an owner has the version that torch, or else another package, asks for.

    Its name does not count, since a fork of that release works as well.
    """
    if env.pinned_version is None and demanded_version(env) is not None:
        return not unmet(env.demands, owner.version)
    if env.torch_pin is not None:
        return meets(owner.version, str(env.torch_pin.specifier))
    return env.pinned_version is None or series(owner.version) == series(env.pinned_version)


def situation_of(env: Environment) -> Situation:
    """What a new wheel has to suit."""
    # What torch pins comes first, and check_requirements names any conflict with that.
    if env.pinned_version:
        wanted = env.pinned_version
        torch = env.torch_version
        demands: tuple[Demand, ...] = ()
    else:
        wanted = demanded_version(env) or env.own_version
        torch = None
        demands = env.demands
    return Situation(
        triton=wanted if numbers(wanted) else None,
        machine=env.machine,
        python=env.python,
        platform=env.platform,
        torch=torch,
        cuda_version=env.own_line,
        outside_line=env.named_ptxas_line,
        demands=demands,
    )

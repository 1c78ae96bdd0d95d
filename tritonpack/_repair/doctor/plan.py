"""From what doctor found to the steps that `fix` takes."""

from collections.abc import Sequence

from ..cures import actions as a
from .observation import Observation

# Without these a Triton that compiles its own modules cannot be proven.
_NEEDED_BY_PROOF = ("system.compiler", "system.python-h")


def plan_for(found: Sequence[Observation]) -> dict[a.Automatic, list[str]]:
    """Each step to take, with the checks that ask for it. There is none while the user has to replace a package."""
    failures = [one for one in found if one.status == "fail" and one.cures]
    if any(_user_replaces_a_package(one.cures[0]) for one in failures):
        return {}
    chosen = {one.id: _own_part(one) for one in failures}
    # `fix` takes a warning's cure too, where doctor prints one that needs nothing of the user.
    warned = (one for one in found if one.status == "warn" and one.cures)
    chosen |= {one.id: one.cures[0] for one in warned if a.is_automatic(one.cures[0])}
    wheel = a.wheel_of(a.cure_for_all(chosen.values()) or ())
    if any(chosen.get(check_id) == () for check_id in _NEEDED_BY_PROOF):
        wheel = None
    plan: dict[a.Automatic, list[str]] = {}
    for check_id, way in chosen.items():
        for step in way:
            action = wheel if isinstance(step, a.InstallTriton) else step
            if isinstance(action, a.Automatic):
                plan.setdefault(action, []).append(check_id)
    return dict(sorted(plan.items(), key=lambda item: item[0] != wheel))


def _user_replaces_a_package(way: a.Cure) -> bool:
    return a.replaces_torch(way) or any(isinstance(step, a.Pip) and step.verb == "uninstall" for step in way)


def _own_part(one: Observation) -> a.Cure:
    """The first way that needs nothing of the user; else the steps of the first that come before any of theirs."""
    if way := next(filter(a.is_automatic, one.cures), None):
        return way
    first = one.cures[0]
    own = first[: next((at for at, step in enumerate(first) if isinstance(step, a.Manual)), len(first))]
    return own if a.is_automatic(own) else ()

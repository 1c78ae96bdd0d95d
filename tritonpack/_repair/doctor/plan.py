"""Combining the remedies of all checks: the one Triton that they install, and the steps for `fix`."""

from collections.abc import Sequence
from itertools import takewhile

from ..._explain.remedies.actions import (
    Automatic,
    InstallTriton,
    Manual,
    Pip,
    Remedy,
    is_automatic,
    remedy_for_all,
    replaces_torch,
    wheel_of,
    with_wheel,
)
from .results import CheckResult

# Unless these checks pass, a Triton that compiles its own C modules cannot be proven.
_NEEDED_BY_PROOF = ("system.compiler", "system.python-h")


def unify_triton_installs(found: Sequence[CheckResult]) -> list[CheckResult]:
    """Have every remedy that installs a Triton install the same one, so that any order will do."""
    best = remedy_for_all(failure.remedies[0] for failure in _failures_with_remedies(found))
    if best is None:
        return list(found)
    return [_using_wheel_of(best, result) for result in found]


def _using_wheel_of(best: Remedy, result: CheckResult) -> CheckResult:
    remedies = result.remedies
    if replaces_torch(best) and any(wheel_of(remedy) for remedy in remedies):
        return result.with_remedies(best if wheel_of(remedy) else remedy for remedy in remedies)
    wheel = wheel_of(best)
    if wheel is None or not remedies:
        return result
    return result.with_remedies([with_wheel(remedies[0], wheel), *remedies[1:]])


def plan_for(found: Sequence[CheckResult]) -> dict[Automatic, list[str]]:
    """Each step for `fix` to take, with the checks that ask for it. The wheel comes first.

    There is no step while the user has to replace a package.
    """
    if any(_user_replaces_a_package(failure.remedies[0]) for failure in _failures_with_remedies(found)):
        return {}
    remedies = _remedies_to_apply(found)
    wheel = _wheel_to_install(remedies)
    plan: dict[Automatic, list[str]] = {}
    if wheel is not None:
        plan[wheel] = []
    for check_id, remedy in remedies.items():
        for step in remedy:
            if isinstance(step, InstallTriton):
                if wheel is not None:
                    plan[wheel].append(check_id)
            elif isinstance(step, Automatic):
                plan.setdefault(step, []).append(check_id)
    return plan


def fixable(found: Sequence[CheckResult]) -> list[str]:
    """The ids of the failures that `fix` can repair with no step of the user's."""
    planned = set()
    for check_ids in plan_for(found).values():
        planned.update(check_ids)
    return [
        failure.id
        for failure in _failures_with_remedies(found)
        if failure.id in planned and any(is_automatic(remedy) for remedy in failure.remedies)
    ]


def _failures_with_remedies(found: Sequence[CheckResult]) -> list[CheckResult]:
    return [check for check in found if check.status == "fail" and check.remedies]


def _user_replaces_a_package(remedy: Remedy) -> bool:
    uninstalls = any(isinstance(step, Pip) and step.verb == "uninstall" for step in remedy)
    return uninstalls or replaces_torch(remedy)


def _remedies_to_apply(found: Sequence[CheckResult]) -> dict[str, Remedy]:
    """What `fix` would do for each check. A failure that it can do nothing for has no step."""
    remedies = {failure.id: _automatic_part(failure.remedies) for failure in _failures_with_remedies(found)}
    # `fix` takes a warning's remedy too, where doctor prints one that needs nothing of the user.
    for check in found:
        if check.status == "warn" and check.remedies and is_automatic(check.remedies[0]):
            remedies[check.id] = check.remedies[0]
    return remedies


def _automatic_part(remedies: Sequence[Remedy]) -> Remedy:
    """The first fully automatic remedy; else the first remedy, up to its first manual step."""
    for remedy in remedies:
        if is_automatic(remedy):
            return remedy
    start = tuple(takewhile(lambda step: not isinstance(step, Manual), remedies[0]))
    if is_automatic(start):
        return start
    return ()


def _wheel_to_install(remedies: dict[str, Remedy]) -> InstallTriton | None:
    """The one wheel that satisfies all these remedies, unless it could not be proven here."""
    if any(remedies.get(check_id) == () for check_id in _NEEDED_BY_PROOF):
        return None
    best = remedy_for_all(remedies.values())
    if best is None:
        return None
    return wheel_of(best)

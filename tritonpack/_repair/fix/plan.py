"""The plan of `fix` in words, and its report."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import msgspec
from packaging.utils import canonicalize_name

from ..._catalog.pack_record import requires
from ..._explain.remedies import actions
from ..._report.results import Check
from ..._text import listing
from ..._triton.versions import without_cuda_label
from ..doctor.environment import Environment
from ..doctor.results import Diagnosis
from .destination import Destination, who_shares_user_site

# What can be done about a `fix` that was cut short.
TAKE_BACK = "take-back"
ABANDON = "abandon"


class PlannedStep(msgspec.Struct):
    """One step in words, and the ids of the checks that it fixes."""

    action: str
    description: str
    checks: list[str]

    @property
    def can_be_undone(self) -> bool:
        """Whether `fix --undo` reverses this step."""
        return self.action not in (TAKE_BACK, ABANDON)


Confirm = Callable[[Diagnosis, Sequence[PlannedStep]], bool]


class FixReport(msgspec.Struct, kw_only=True):
    """The result of `fix`.

    `checks` are doctor's, from after the last change. Any failure there is left to the user.
    The steps of `plan` were taken if `changed`. `declined` are the steps of a later plan that the user refused.
    `not_cured` are the checks that failed or asked for a step, and were not seen to work after.
    `backup` is the folder that `--undo` restores from.
    """

    schema: Literal[1] = 1
    ok: bool
    python: str
    changed: bool = False
    plan: list[PlannedStep] = []
    declined: list[PlannedStep] = []
    not_cured: list[str] = []
    undone: list[str] = []
    backup: str | None = None
    notes: list[str] = []
    checks: list[Check] = []


def checks_fixed_by(steps: Iterable[PlannedStep]) -> set[str]:
    """The ids of the checks that any of these steps fixes."""
    check_ids: set[str] = set()
    for step in steps:
        check_ids.update(step.checks)
    return check_ids


def describe(
    plan: Mapping[actions.Automatic, list[str]], env: Environment, destination: Destination
) -> list[PlannedStep]:
    """Describe each step of a plan for the user."""
    return [_step(action, checks, env, destination) for action, checks in plan.items()]


def _step(action: actions.Automatic, checks: list[str], env: Environment, destination: Destination) -> PlannedStep:
    installing = f"prove it, and install it{_where_triton_goes(env, destination)}"
    if isinstance(action, actions.InstallTriton):
        installing += _effect_on_packs(action, env)
    match action:
        case actions.InstallBuilt():
            return PlannedStep("build", f"build {_built(action)}, {installing}", checks)
        case actions.InstallTriton():
            text = f"fetch upstream's {action.name} {action.version}, {installing}"
            return PlannedStep("install", text, checks)
        case actions.InstallPackage(name):
            text = f"install {name}, which Triton imports"
            if destination.is_user_site:
                text += f", in the user site {destination.site}"
            return PlannedStep("install", text, checks)
        case actions.MakeExecutable(path):
            return PlannedStep("chmod", f"make {path} executable", checks)
        case actions.SetAside(paths, cached=True):
            return PlannedStep("set-aside", _cache_entries(paths), checks)
        case actions.SetAside(paths):
            return PlannedStep("set-aside", f"set aside {', '.join(paths)}", checks)
    raise AssertionError(action)


def _effect_on_packs(action: actions.InstallTriton, env: Environment) -> str:
    """What becomes of the packs. Whether another build of a release can use them shows only once it is installed."""
    text = ""
    for record in (pack.record for pack in env.packs if pack.record is not None):
        if not any(requires(record, owner.name, owner.version) for owner in env.owners):
            continue  # `pack.triton` already warns of this pack.
        needed = record.triton
        is_same_name = canonicalize_name(action.name) == canonicalize_name(needed.distribution)
        is_same_release = is_same_name and without_cuda_label(action.version) == without_cuda_label(needed.version)
        pack = f"the pack {record.name}, made with {needed.distribution} {needed.version}"
        if not is_same_release:
            text += f"; {pack}, will no longer be used"
        elif isinstance(action, actions.InstallBuilt) or action.version != needed.version:
            text += f"; {pack}, will no longer be used unless the new build has the same code and ptxas"
    return text


def _built(action: actions.InstallBuilt) -> str:
    text = f"{action.name} {action.version} for CUDA {action.cuda}"
    if action.base == "installed":
        text += " from its installed files"
    else:
        text += " from upstream's wheel"
    if action.trimming:
        text += f", {action.trimming} as before"
    if action.standalone:
        text += ", standalone so that it needs no C compiler"
    return text


def _where_triton_goes(env: Environment, destination: Destination) -> str:
    folder = destination.site / "triton"
    is_elsewhere = env.triton is not None and not destination.holds_triton(env)
    text = ""
    if destination.is_user_site:
        text += f" in the user site {destination.site} ({who_shares_user_site(env)})"
    elif is_elsewhere:
        text += f" in {destination.site}"
    if destination.holds_triton(env):
        text += f" in place of {listing(env.owners) or folder}"
    elif folder.exists():
        text += f" in place of the leftover {folder}"
    if is_elsewhere:
        text += f", where it hides {env.triton}, which stays as it is"
    return text


def _cache_entries(entries: Iterable[str]) -> str:
    """Describe entries by cache. Each cache is named, since it is outside the environment and may be shared."""
    by_cache: dict[Path, list[str]] = {}
    for entry in map(Path, entries):
        by_cache.setdefault(entry.parent, []).append(entry.name)
    parts = [f"{listing(names, 3)} in the cache {cache}" for cache, names in by_cache.items()]
    return f"set aside {' and '.join(parts)}, which other environments may share"

"""Choosing the wheel, and the torch, that suit a machine. `doctor`, `explain` and `build --cuda auto` all ask here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from .._errors import UsageError
from .._text import listing
from .._triton.fit import Judge, Triton
from .._triton.nvidia.versions import Cuda
from .._triton.platform import Machine, Platform, gpu_list
from .._triton.torch_builds import TorchBuild
from .._triton.verdict import Verdict
from .._triton.versions import Python, meets, numbers, series
from .catalog import Catalog, CatalogEntry
from .pinned import has_core, python_choices


class Demand(NamedTuple):
    """The versions of Triton that an installed package accepts."""

    package: str
    specifier: str

    def __str__(self) -> str:
        return f"{self.package} requires triton{self.specifier}"


def unmet(demands: Iterable[Demand], version: str) -> list[Demand]:
    """The demands that a version of Triton does not meet."""
    return [demand for demand in demands if not meets(version, demand.specifier)]


@dataclass(frozen=True)
class Situation:
    """Whatever is known of a user's machine. `triton` is the version wanted: torch's pin, if there is one.

    `line` is one that the user has chosen before, which is kept if it suits. `outside_line` is that of a ptxas
    that their variables name, which another Triton had better accept too. Another Triton must meet the `demands`.
    """

    triton: str | None = None
    machine: Machine = Machine()
    python: Python | None = None
    platform: Platform = field(default_factory=Platform.default)
    torch: str | None = None
    line: Cuda | None = None
    outside_line: Cuda | None = None
    demands: tuple[Demand, ...] = ()


class Choice(NamedTuple):
    """A wheel to build. It is known to suit the machine only if `measured`."""

    entry: CatalogEntry
    line: Cuda
    measured: bool


def choose(catalog: Catalog, situation: Situation) -> Choice | None:
    """The wanted Triton if any line makes it work; otherwise the nearest that works, if possible with no loss."""
    catalog = catalog.on(situation.platform.system)
    wanted = catalog.of_series(situation.triton) if situation.triton else None
    version = numbers(situation.triton or "")
    allowed = releases_meeting(catalog, situation.demands)
    newer = [entry for entry in allowed if version and numbers(entry.recipe.version) > version]
    others = newer + [entry for entry in reversed(allowed) if entry not in newer]
    with_a_loss = None
    for entry in filter(None, [wanted, *others]):
        if situation.python is not None and not has_core(entry, "release", situation.python, situation.platform):
            continue
        judge = catalog.judge_release(entry, situation.platform)
        if line := best_line(catalog, judge, situation.machine, situation.line):
            verdict = judge.with_line(line, situation.machine)
            outside = situation.outside_line
            takes_outside = outside is None or judge.with_line(outside, situation.machine).fits
            if entry is wanted or (takes_outside and not losses_on(verdict, situation.machine)):
                return Choice(entry, line, verdict.measured)
            with_a_loss = with_a_loss or Choice(entry, line, verdict.measured)
    return with_a_loss


def releases_meeting(catalog: Catalog, demands: Sequence[Demand]) -> list[CatalogEntry]:
    """Of each series, the last published release that meets these demands, oldest first."""
    published = (entry for entry in catalog.entries if entry.recipe.release)
    allowed = (entry for entry in published if not unmet(demands, entry.recipe.version))
    return list({series(entry.recipe.version): entry for entry in allowed}.values())


def upstream_suits(catalog: Catalog, situation: Situation) -> bool:
    """Whether the published wheel would do."""
    judge = catalog.judge(Triton(situation.platform.distribution, situation.triton or "", situation.platform))
    return judge.as_published(situation.machine).fits


def fitting_lines(catalog: Catalog, judge: Judge, machine: Machine) -> dict[Cuda, Verdict]:
    """Every line that can be had for a Triton's platform and makes it fit the machine.

    A feature that was not measured on that platform rules nothing out: the proof will try it.
    """
    tried = judge.measurements.upstream.seen().features
    machine = machine._replace(features=tuple(feature for feature in machine.features if feature in tried))
    verdicts = {line: judge.with_line(line, machine) for line in judge.measurements.lines}
    return {
        line: verdict
        for line, verdict in verdicts.items()
        if verdict.fits and catalog.cuda_manifest(line).toolchain(judge.triton.platform)
    }


def best_line(catalog: Catalog, judge: Judge, machine: Machine, preferred: Cuda | None = None) -> Cuda | None:
    """The newest line with which a Triton fits the machine, of those that lose the fewest features there.

    With the driver unknown, CUDA 12 is the safest guess: upstream ships it, and newer drivers load it.
    """
    fitting = fitting_lines(catalog, judge, machine)
    if preferred in fitting:
        return preferred
    losses = {line: len(losses_on(verdict, machine)) for line, verdict in fitting.items()}
    lines = [line for line in losses if losses[line] == min(losses.values())]
    if machine.driver is None:
        modern = [line for line in lines if line.major >= 12] or lines
        lines = [line for line in modern if line.major == modern[0].major]
    return max(lines, default=None)


def losses_on(verdict: Verdict, machine: Machine) -> list[str]:
    """The features that are lost on the machine's GPUs."""
    return [name for name, gpus in verdict.losses.items() if set(gpus) & set(machine.gpus)]


def why_nothing(catalog: Catalog, situation: Situation) -> str:
    """Say what would have to change for some wheel to suit."""
    machine = situation.machine
    gpus = gpu_list(machine.gpus) if machine.gpus else "any GPU"
    gpus += f" with {', '.join(machine.features)}" if machine.features else ""
    if situation.demands and (choice := choose(catalog, replace(situation, demands=()))):
        version = choice.entry.recipe.version
        in_the_way = listing(unmet(situation.demands, version))
        return f"Triton {version} would serve {gpus}, but {in_the_way}. Change that package first."
    if machine.driver is not None and (
        choice := choose(catalog, replace(situation, machine=machine._replace(driver=None)))
    ):
        needed = catalog.toolkit.oldest_driver(choice.line, situation.platform)
        return f"No wheel serves {gpus} on driver {machine.driver}: the driver must be {needed} or newer."
    if choice := choose(catalog, replace(situation, python=None)):
        pythons, title = listing(python_choices(choice.entry, "release"), 12), choice.entry.title
        return f"No wheel for Python {situation.python} serves {gpus}. {title} does, with Python {pythons}."
    return f"No Triton release that tritonpack has measured serves {gpus} on {situation.platform.arch}."


class Stack(NamedTuple):
    """A torch release, its build, and the Triton wheel that it pins."""

    torch: str
    build: TorchBuild
    wheel: Choice


def choose_stack(catalog: Catalog, situation: Situation) -> Stack | None:
    """The torch nearest to the user's that works on the machine, together with the Triton that it pins."""
    catalog = catalog.on(situation.platform.system)
    releases, have = sorted(catalog.torch_pins, key=numbers), numbers(situation.torch or "")
    last_patches = list({series(release): release for release in releases}.values())
    newer = [release for release in last_patches if have and numbers(release) > have]
    older = [release for release in reversed(last_patches) if release not in newer]
    machine, platform = situation.machine, situation.platform
    for release in [*(release for release in releases if numbers(release) == have), *newer, *older]:
        build = catalog.torch_builds.best(release, machine, catalog.toolkit, platform)
        if build is None or not all(map(build.has_code_for, machine.gpus)):
            continue
        entry = catalog.torch_pin(release)[0]
        wheel = choose(catalog, replace(situation, triton=entry.recipe.version))
        if wheel is not None and wheel.entry == entry:
            return Stack(release, build, wheel)
    return None


def pinned_triton(catalog: Catalog, torch: str | None) -> str | None:
    """The Triton version that this torch release is for, if the recipes know it."""
    if not torch or "dev" in torch:
        return None
    try:
        entry, pin = catalog.torch_pin(torch)
    except UsageError:
        return None
    return pin.removeprefix("==") if pin.startswith("==") else entry.recipe.version

"""Turning the lines of a rule's `fix` into actions, for the machine that the log came from.

Guessing a version could break torch's pin, so where the log names too little, the advice is to run `fix`.
"""

import re
import shlex
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from .._catalog.catalog import Catalog, CatalogEntry
from .._catalog.choice import Situation, choose, pinned_triton
from .._catalog.pinned import published_wheels
from .._errors import UsageError
from .._triton.platform import LINUX, MACOS, WINDOWS, Gpu, Machine, Platform
from .._triton.versions import parse_driver
from .._wheels.tags import WheelTarget
from .remedies import actions, wheels
from .remedies.actions import RUN_DOCTOR, RUN_FIX, InstallTorch, Note, Remedy, replaces_torch, wheel_of
from .rules import Rule
from .scan import LogScan

_LINES_THAT_INSTALL = {"{wheel}", "{pinned}", "{torch}", "tritonpack fix"}
_IF_TRITONS = Note("The whole log would show whether this is Triton's. If it is:")
_LEFT_TO_VENDOR = Note("Ask the vendor of this Triton. tritonpack would replace it with one for NVIDIA and AMD.")
_NONE_FOR_MACOS = Note("No Triton is published for macOS. Leave it out there, or run this on Linux or Windows.")
_REINSTALL_FOR_ROCM = Note("Install torch and its Triton again, together, from PyTorch's index for your ROCm.")


class GpuModel(NamedTuple):
    """A GPU, and the name that a log gives it, such as `NVIDIA A100`."""

    name: str
    gpu: Gpu


class Adviser:
    """Gives each rule's remedy for one log."""

    def __init__(self, scan: LogScan) -> None:
        self._scan = scan
        self._machine = scan.machine
        self._catalog = Catalog()
        self.system = scan.machine.system

    @cached_property
    def gpu_model(self) -> GpuModel | None:
        """The first GPU that the log names by its model."""
        for text in self._machine.gpu_mentions:
            if gpu := self._catalog.toolkit.find_gpu(text):
                return GpuModel(self._shortest_name(gpu, text), gpu)
        return None

    def _shortest_name(self, gpu: Gpu, text: str) -> str:
        """The fewest words from the start of a text that still name this GPU."""
        words = text.split()
        for count in range(1, len(words)):
            name = " ".join(words[:count])
            if self._catalog.toolkit.find_gpu(name) == gpu:
                return name
        return " ".join(words)

    def filled(self, rule: Rule, text: str) -> str:
        """One of a rule's texts, with the words that were taken from the log filled in."""
        words = self._scan.matches[rule].words
        return re.sub(r"\{(\w+)\}", lambda placeholder: words.get(placeholder[1], placeholder[0]), text)

    def for_this_system(self, lines: Iterable[str]) -> Iterator[str]:
        """The lines that name no system, and those that name the log's, less that prefix."""
        # Rules know only these two.
        system = self.system or (WINDOWS if Platform.running().system == WINDOWS else LINUX)
        for line in lines:
            only_for, _, rest = line.partition(": ")
            if only_for == system:
                yield rest
            elif line and only_for not in (LINUX, WINDOWS):
                yield line

    def remedy(self, rule: Rule) -> Remedy:
        """The steps that fix a rule's fault."""
        lines = list(self.for_this_system(rule.fix.splitlines()))
        if self.system == MACOS and (not lines or _LINES_THAT_INSTALL.intersection(lines)):
            return (_NONE_FOR_MACOS,)
        is_vendors = any(cause.id == "install.other-vendor" for cause in self._scan.causes)
        if is_vendors and {*_LINES_THAT_INSTALL, "tritonpack doctor"}.intersection(lines):
            return (_LEFT_TO_VENDOR,)
        remedy: Remedy = (_IF_TRITONS,) if self._scan.is_conjecture(rule) else ()
        for line in lines:
            remedy += self._steps(rule, self.filled(rule, line))
        return remedy

    def _steps(self, rule: Rule, line: str) -> Remedy:
        if line.startswith("# "):
            return (Note(line.removeprefix("# ")),)
        match shlex.split(line):
            case ["unset", *names]:
                return tuple(actions.UnsetVariable(name) for name in names)
            case ["set", name, value]:
                return (actions.SetVariable(name, value),)
            case ["install", *argv]:
                return (actions.Pip("install", tuple(argv)),)
            case ["tritonpack", *argv]:
                return (actions.RunTritonpack(tuple(argv)),)
            case ["run", *argv]:
                return (actions.Run(tuple(argv)),)
            case ["{caches}"]:
                return (actions.MoveCaches(),)
            case [("{wheel}" | "{pinned}" | "{torch}") as placeholder]:
                return self._install_steps(rule, placeholder)
        raise AssertionError(line)

    def _install_steps(self, rule: Rule, placeholder: str) -> Remedy:
        if "rocm" in self._machine.signs:
            return (_REINSTALL_FOR_ROCM,)
        situation = self._situation(rule)
        if placeholder == "{torch}":
            return _suitable_torch(self._catalog, situation, with_triton=self._scan.concerns_triton(rule))
        torch = self._machine.facts.get("torch")
        if situation.torch is None and pinned_triton(self._catalog.on(LINUX), torch):
            # This torch's Triton is on record for Linux, and not for the log's system.
            missing = f"No {_triton_name(situation.platform)} on record is for torch {torch}."
            return (Note(missing + _range_of_releases(self._catalog, situation.platform)),)
        if placeholder == "{wheel}":
            return _suitable_wheel(self._catalog, situation)
        return _pinned_wheel(self._catalog, situation)

    def _situation(self, rule: Rule) -> Situation:
        facts = self._machine.facts
        machine = Machine(self._gpus(rule), self._driver(rule))
        platform = self._platform()
        if pinned := pinned_triton(self._catalog.on(platform.system), facts.get("torch")):
            return Situation(pinned, machine, None, platform, facts["torch"])
        return Situation(facts.get("triton"), machine, None, platform)

    def _driver(self, rule: Rule) -> str | None:
        try:
            return parse_driver(self._machine.facts.get("driver", ""))
        except UsageError:
            return rule.assume_driver

    def _gpus(self, rule: Rule) -> tuple[Gpu, ...]:
        words = self._scan.matches[rule].words
        target = words.get("target") or self._machine.facts.get("gpu", "")
        named = self.gpu_model.gpu if self.gpu_model else None
        gpu = Gpu.of_target(target) or named or Gpu.of_target(rule.assume_gpu or "")
        return (gpu,) if gpu else ()

    def _platform(self) -> Platform:
        platform = Platform.default(self.system)
        for arch in ("aarch64", "x86_64"):
            if arch in self._machine.signs and platform.system == LINUX:
                return Platform(LINUX, arch)
        return platform


def _suitable_wheel(catalog: Catalog, situation: Situation) -> Remedy:
    """Build the wheel that suits."""
    choice = choose(catalog, situation)
    if situation.triton is not None or choice is None:
        return _if_published(catalog, situation.platform, wheels.new_wheel(catalog, situation))
    if situation.machine.gpus or situation.machine.driver:
        return _left_to_fix(situation.platform, f", most likely for CUDA {choice.cuda_version}")
    return _left_to_fix(situation.platform)


def _pinned_wheel(catalog: Catalog, situation: Situation) -> Remedy:
    """Install the Triton that the log's torch is for."""
    if situation.torch is None:
        return _left_to_fix(situation.platform)
    pinned = Note(f"torch {situation.torch} is for Triton {situation.triton}.")
    remedy = wheels.published_wheel(catalog, situation)
    return (pinned, *_if_published(catalog, situation.platform, remedy))


def _suitable_torch(catalog: Catalog, situation: Situation, with_triton: bool) -> Remedy:
    """Install the torch that suits, and its Triton if the log has to do with Triton."""
    if not situation.machine.gpus or situation.torch is None:
        note = Note("This prints the command for the torch that suits this machine:")
        return (note, RUN_FIX if with_triton else RUN_DOCTOR)
    remedy = wheels.new_torch(catalog, situation)
    if with_triton:
        return _if_published(catalog, situation.platform, remedy)
    return _up_to_torch(remedy)


def _up_to_torch(remedy: Remedy) -> Remedy:
    """The steps up to and including the one that installs torch."""
    for count, step in enumerate(remedy, start=1):
        if isinstance(step, InstallTorch):
            return remedy[:count]
    return remedy


def _left_to_fix(platform: Platform, guess: str = "") -> Remedy:
    name = _triton_name(platform)
    note = Note(f"In the environment at fault, this installs the {name} that suits it{guess}:")
    return (note, RUN_FIX)


def _triton_name(platform: Platform) -> str:
    return "Triton" if platform.system == LINUX else platform.distribution


def _if_published(catalog: Catalog, platform: Platform, remedy: Remedy) -> Remedy:
    """The remedy as it is, unless it starts from a release that has no wheel for the platform."""
    wheel = wheel_of(remedy)
    if wheel is None:
        return remedy
    entry = catalog.on(platform.system).of_series(wheel.version)
    if entry is not None and _has_wheel(entry, platform):
        return remedy
    name = _triton_name(platform)
    missing = f"The Python package index has no {name} {wheel.version} for {platform}."
    note = Note(missing + _range_of_releases(catalog, platform))
    if replaces_torch(remedy):
        return (*_up_to_torch(remedy), note)
    return (note,)


def _has_wheel(entry: CatalogEntry, platform: Platform) -> bool:
    targets = (WheelTarget.of(wheel.filename) for wheel in published_wheels(entry))
    return any(target.platform == platform for target in targets)


def _range_of_releases(catalog: Catalog, platform: Platform) -> str:
    """An extra line of advice that gives the range of torch releases whose Triton is available."""
    torches: list[str] = []
    for entry in catalog.on(platform.system).entries:
        if _has_wheel(entry, platform):
            torches += entry.recipe.torch_versions
    if not torches:
        return ""
    name = _triton_name(platform)
    return f"\nMove to a torch from {torches[0]} to {torches[-1]}: each has a {name} for {platform}."

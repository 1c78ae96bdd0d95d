"""Turning the lines of a rule's `fix` into actions, for the machine that the log came from."""

import shlex
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from .._catalog.catalog import Catalog
from .._catalog.choice import Situation, pinned_triton
from .._errors import UsageError
from .._triton.nvidia.versions import parse_driver
from .._triton.platform import LINUX, MACOS, WINDOWS, Gpu, Machine, Platform
from . import installs
from .remedies import actions
from .remedies.actions import Note, Remedy
from .rules import Rule
from .scan import Reading

_LINES_THAT_INSTALL = {"{wheel}", "{pinned}", "{torch}", "tritonpack fix"}
_ASK_FOR_MORE = Note("Give `explain` the whole log. Or, if you use Triton, this checks it:")
_NONE_FOR_MACOS = Note("No Triton is published for macOS. Leave it out there, or run this on Linux or Windows.")
_REINSTALL_FOR_ROCM = Note("Install torch and its Triton again, together, from PyTorch's index for your ROCm.")


class Product(NamedTuple):
    """A GPU, and the name that a log gives it, such as `NVIDIA A100`."""

    name: str
    gpu: Gpu


class Adviser:
    """Gives each rule's cure for one log."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._machine = reading.machine
        self._catalog = Catalog()
        self.system = reading.machine.system

    @cached_property
    def product(self) -> Product | None:
        """The first GPU that the log names as a product."""
        for text in self._machine.products:
            if gpu := self._catalog.toolkit.find_gpu(text):
                return Product(self._shortest_name(gpu, text), gpu)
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
        for name, word in self._reading.sightings[rule].words.items():
            text = text.replace(f"{{{name}}}", word)
        return text

    def for_this_system(self, lines: Iterable[str]) -> Iterator[str]:
        """The lines that name no system, and those that name the log's, less that prefix."""
        system = self.system or _running_system()
        for line in lines:
            only_for, _, rest = line.partition(": ")
            if only_for == system:
                yield rest
            elif line and only_for not in (LINUX, WINDOWS):
                yield line

    def remedy(self, rule: Rule) -> Remedy:
        """The steps that mend a rule's fault."""
        if self._reading.is_conjecture(rule):
            return (_ASK_FOR_MORE, installs.DOCTOR)
        lines = list(self.for_this_system(rule.fix.splitlines()))
        if self.system == MACOS and (not lines or _LINES_THAT_INSTALL.intersection(lines)):
            return (_NONE_FOR_MACOS,)
        remedy: Remedy = ()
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
            case ["install", *words]:
                return (actions.Pip("install", tuple(words)),)
            case ["tritonpack", *words]:
                return (actions.RunTritonpack(tuple(words)),)
            case ["run", *words]:
                return (actions.Run(tuple(words)),)
            case ["{caches}"]:
                return (actions.MoveCaches(),)
            case [("{wheel}" | "{pinned}" | "{torch}") as placeholder]:
                return self._install_steps(rule, placeholder)
        raise AssertionError(line)

    def _install_steps(self, rule: Rule, placeholder: str) -> Remedy:
        if "rocm" in self._machine.signs:
            return (_REINSTALL_FOR_ROCM,)
        situation = self._situation(rule)
        torch = self._machine.facts.get("torch")
        if placeholder == "{wheel}":
            return installs.suiting_wheel(self._catalog, situation, torch)
        if placeholder == "{pinned}":
            return installs.pinned_wheel(self._catalog, situation, torch)
        with_triton = self._reading.concerns_triton(rule)
        return installs.suiting_torch(self._catalog, situation, with_triton)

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
        words = self._reading.sightings[rule].words
        target = words.get("target") or self._machine.facts.get("gpu", "")
        if gpu := Gpu.of_target(target):
            return (gpu,)
        if self.product:
            return (self.product.gpu,)
        if gpu := Gpu.of_target(rule.assume_gpu or ""):
            return (gpu,)
        return ()

    def _platform(self) -> Platform:
        platform = Platform.default(self.system)
        for arch in ("aarch64", "x86_64"):
            if arch in self._machine.signs and platform.system == LINUX:
                return Platform(LINUX, arch)
        return platform


def _running_system() -> str:
    """The system to advise for when a log shows none. Rules know only these two."""
    if Platform.running().system == WINDOWS:
        return WINDOWS
    return LINUX

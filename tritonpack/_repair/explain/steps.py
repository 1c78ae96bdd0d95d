"""Turning the lines of a rule's `fix` into actions, for the machine that the log came from."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import accumulate

from ..._errors import UsageError
from ..._model.catalog import Catalog
from ..._model.choice import Situation, pinned_triton
from ..._triton.nvidia.versions import parse_driver
from ..._triton.platform import LINUX, MACOS, WINDOWS, Gpu, Machine, Platform
from ..cures import actions as a
from . import installs
from .rules import Rule
from .scan import Reading

_INSTALLS = {"{wheel}", "{pinned}", "{torch}", "tritonpack fix"}
_ASK_FOR_MORE = (a.Note("Give `explain` the whole log. Or, if you use Triton, this checks it:"), installs.DOCTOR)
_NONE_FOR_MACOS = (a.Note("No Triton is published for macOS. Leave it out there, or run this on Linux or Windows."),)


class Adviser:
    """Gives each rule's remedy for one log."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._machine = reading.machine
        self._catalog = Catalog()
        self.system = reading.machine.system

    @cached_property
    def product(self) -> tuple[str, Gpu] | None:
        """The first GPU that the log names as a product."""
        find = self._catalog.toolkit.find_gpu
        for text in self._machine.products:
            if gpu := find(text):
                names = accumulate(text.split(), "{} {}".format)
                return next(name for name in names if find(name) == gpu), gpu
        return None

    def filled(self, rule: Rule, text: str) -> str:
        """One of a rule's texts, with the words that its line gave."""
        for name, word in self._reading.seen[rule].words.items():
            text = text.replace(f"{{{name}}}", word)
        return text

    def for_this_system(self, lines: list[str] | tuple[str, ...]) -> Iterator[str]:
        """The lines that are for every system, or for the log's; if it shows none, for the running one."""
        system = self.system or (WINDOWS if Platform.running().system == WINDOWS else LINUX)
        for line in lines:
            only_for, _, rest = line.partition(": ")
            if only_for in (system, LINUX, WINDOWS):
                yield from [rest] if only_for == system else []
            elif line:
                yield line

    def remedy(self, rule: Rule) -> a.Cure:
        """The steps that mend a rule's fault."""
        if self._reading.is_conjecture(rule):
            return _ASK_FOR_MORE
        lines = list(self.for_this_system(rule.fix.splitlines()))
        if self.system == MACOS and (not lines or _INSTALLS.intersection(lines)):
            return _NONE_FOR_MACOS
        return tuple(step for line in lines for step in self._steps(rule, self.filled(rule, line)))

    def _steps(self, rule: Rule, line: str) -> a.Cure:
        if line.startswith("# "):
            return (a.Note(line[2:]),)
        match shlex.split(line):
            case ["unset", *names]:
                return tuple(map(a.UnsetVariable, names))
            case ["set", name, value]:
                return (a.SetVariable(name, value),)
            case ["install", *words]:
                return (a.Pip("install", tuple(words)),)
            case ["tritonpack", *words]:
                return (a.RunTritonpack(tuple(words)),)
            case ["run", *words]:
                return (a.Run(tuple(words)),)
            case ["{caches}"]:
                return (a.MoveCaches(),)
            case [("{wheel}" | "{pinned}" | "{torch}")] if "rocm" in self._machine.signs:
                return (a.Note("Install torch and its Triton again, together, from PyTorch's index for your ROCm."),)
            case ["{wheel}"]:
                return installs.suiting_wheel(self._catalog, self._situation(rule), self._machine.facts.get("torch"))
            case ["{pinned}"]:
                return installs.pinned_wheel(self._catalog, self._situation(rule), self._machine.facts.get("torch"))
            case ["{torch}"]:
                return installs.suiting_torch(self._catalog, self._situation(rule), self._reading.concerns_triton(rule))
        raise AssertionError(line)

    def _situation(self, rule: Rule) -> Situation:
        facts = self._machine.facts
        driver = rule.assume_driver
        with suppress(UsageError):
            driver = parse_driver(facts.get("driver", ""))
        machine = Machine(self._gpus(rule), driver)
        platform = self._platform()
        if pinned := pinned_triton(self._catalog.on(platform.system), facts.get("torch")):
            return Situation(pinned, machine, None, platform, facts["torch"])
        return Situation(facts.get("triton"), machine, None, platform)

    def _gpus(self, rule: Rule) -> tuple[Gpu, ...]:
        target = self._reading.seen[rule].words.get("target") or self._machine.facts.get("gpu", "")
        if gpu := Gpu.of_target(target):
            return (gpu,)
        if self.product:
            return (self.product[1],)
        if gpu := Gpu.of_target(rule.assume_gpu or ""):
            return (gpu,)
        return ()

    def _platform(self) -> Platform:
        platform = Platform.default(self.system)
        for arch in ("aarch64", "x86_64"):
            if arch in self._machine.signs and platform.system == LINUX:
                return Platform(LINUX, arch)
        return platform

"""What all the runs of one command on one GPU add up to."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from ..._report.results import SourceLocation
from . import events
from .schema import Problem, Variant

# A variant that was launched in several ways is reported by the last of these outcomes that it had.
_BY_PRECEDENCE = ("compiled", "raised", "launched", "unhandled", "failed")
# Tests with these outcomes have to be run again.
_CUT_SHORT = ("kernel", "ahead")
_TESTS_BY_PRECEDENCE = ("whole", "skipped", "stopped", "broken", *_CUT_SHORT)
# What a launcher raises once one of its processes has failed, such as torchrun's ChildFailedError.
_OF_A_LAUNCHER = re.compile(r"ChildFailedError|CalledProcessError|Process(Raised|Exited)Exception")


@dataclass
class Round:
    """What one run of the command has shown, beside what the findings keep."""

    went_ahead: bool = False
    # These happened in a process that any of the tests may have started.
    child_went_ahead: bool = False
    child_failed: bool = False
    uncaught: str = ""
    last_busy: events.Busy | None = None
    last_launch: events.Launch | None = None
    compiling: set[str] = field(default_factory=set)
    raised: dict[tuple[str, str], Variant] = field(default_factory=dict)
    unhandled: set[tuple[str, str]] = field(default_factory=set)
    tests: dict[str, events.Test] = field(default_factory=dict)


class Findings:
    """Variants by their keys, tests by their names, and the sites at which errors were raised."""

    def __init__(self, scratch: Path | None = None) -> None:
        self.scratch = scratch
        self.round = Round()
        self.has_python = False
        self.triton: events.Triton | None = None
        self.triton_folders: set[str] = set()
        self.packages: dict[str, list[str]] = {}
        self.unsuitable_torch: events.UnsuitableTorch | None = None
        self.origins: dict[str, SourceLocation | None] = {}
        self.variants: dict[str, Variant] = {}
        self.tests: dict[str, events.Test] = {}
        self.notes: list[str] = []
        self.missed_graph = ""
        self.variables: set[tuple[str, str]] = set()
        self.for_pack: list[events.ForPack] = []
        self.compiled: set[str] = set()
        self.crashing: list[str] = []
        self.handled_sites: set[str] = set()
        self._unhandled: set[tuple[str, str]] = set()
        self._outcomes: dict[str, str] = {}

    def add(self, event: events.Event) -> None:
        """Take in one event of the current round."""
        match event:
            case events.Origin():
                self.origins[event.file] = event.at
            case events.Compiling():
                self.round.compiling.add(event.key)
            case events.Compiled():
                self.round.compiling.discard(event.key)
                self.compiled.add(event.key)
            case events.Launch():
                self._add_launch(event)
            case events.Unhandled():
                self.round.unhandled.add((event.site, event.key))
                self.round.child_failed |= not event.in_test
            case events.Test():
                self._add_test(event)
            case _ if isinstance(event, events.ForPack):
                self.for_pack.append(event)
            case _:
                self._add_of_process(event)

    def _add_of_process(self, event: events.OfProcess) -> None:
        match event:
            case events.UnsuitableTorch():
                self.unsuitable_torch = event
            case events.Busy():
                self.round.last_busy = event
            case events.Python():
                self.has_python = True
            case events.Environment():
                self.variables.update(event.variables.items())
            case events.Triton():
                self.triton = event
                self.triton_folders.add(event.folder)
            case events.Note() if event.text not in self.notes:
                self.notes.append(event.text)
            case events.Ahead():
                self.round.went_ahead = True
                self.round.child_went_ahead |= not event.in_test
            case events.Package():
                self.packages[event.name] = event.folders
            case events.Uncaught() if not (self.round.uncaught and _OF_A_LAUNCHER.match(event.reason)):
                self.round.uncaught = event.reason
            case events.Missed():
                self.missed_graph = self.missed_graph or event.text

    def _add_launch(self, launch: events.Launch) -> None:
        self.round.last_launch = launch
        if launch.outcome == "raised":
            self.round.raised[launch.site, launch.variant.key] = launch.variant
        if launch.outcome != "began":
            self._keep(launch.variant, launch.outcome)

    def _add_test(self, test: events.Test) -> None:
        # A command may run one test twice, or on several ranks.
        earlier = self.round.tests.get(test.name, test)
        worse = max(test, earlier, key=lambda each: _TESTS_BY_PRECEDENCE.index(each.outcome))
        merged = replace(worse, kernels=sorted({*earlier.kernels, *test.kernels}))
        self.round.tests[test.name] = merged
        self.tests[test.name] = merged

    def _keep(self, variant: Variant, outcome: str) -> None:
        earlier = self.variants.get(variant.key)
        if earlier is None or _weight(variant, outcome) > _weight(earlier, self._outcomes[variant.key]):
            self._outcomes[variant.key] = outcome
            self.variants[variant.key] = variant

    def was_loaded(self, key: str) -> bool:
        """Whether the program did more with a variant than to have it compiled."""
        return self._outcomes[key] != "compiled"

    def blame_raised_error(self) -> None:
        """Attribute a failure of the command to an error that was not seen to go unhandled.

        An error from a pool's worker is known only by its message. An error that the program logs
        before it exits is the last thing that happened.
        """
        last = self.round.last_launch
        if self.round.uncaught:
            for site_and_key, variant in self.round.raised.items():
                if variant.problem is not None and variant.problem.error.startswith(self.round.uncaught):
                    self.round.unhandled.add(site_and_key)
        elif last is not None and last.outcome == "raised":
            self.round.unhandled.add((last.site, last.variant.key))

    def blame_compile(self, crash: str) -> bool:
        """Attribute a crash of the command to the compile that it was in. Returns whether there was one."""
        last = self.round.last_launch
        if last is None or last.outcome != "began":
            return False
        self.crashing.append(last.variant.key)
        self._keep(replace(last.variant, problem=Problem(kind="crash", error=crash)), "failed")
        return True

    def settle_errors(self) -> bool:
        """Tell the round's handled errors from the others. Returns whether any unhandled error is new."""
        for (site, key), variant in self.round.raised.items():
            if (site, key) in self.round.unhandled:
                self._keep(replace(variant, status="fail"), "unhandled")
            else:
                self.handled_sites.add(site)
        is_new = not self.round.unhandled <= self._unhandled
        self._unhandled |= self.round.unhandled
        self._reopen_tests(child_failed=bool(self.round.compiling) or (is_new and self.round.child_failed))
        return is_new

    def _reopen_tests(self, child_failed: bool) -> None:
        """Mark tests to run again: all if a child process went ahead, or those that stopped early if one failed."""
        for name, test in self.round.tests.items():
            if self.round.child_went_ahead:
                self.tests[name] = replace(test, outcome="ahead")
            elif child_failed and test.outcome not in ("whole", "skipped"):
                self.tests[name] = replace(test, outcome="kernel")

    @property
    def unhandled_sites(self) -> list[str]:
        """Call sites whose errors are suppressed. Where some are handled, as in a loop over sizes, each has its key."""
        sites = set()
        for site, key in self._unhandled:
            if site in self.handled_sites:
                sites.add(site + key)
            else:
                sites.add(site)
        return sorted(sites)

    @property
    def seen_tests(self) -> list[str]:
        """The tests that have been seen as the GPU would run them."""
        return [name for name, test in self.tests.items() if test.outcome not in _CUT_SHORT]


def _weight(variant: Variant, outcome: str) -> tuple[int, int]:
    return _BY_PRECEDENCE.index(outcome), variant.needs

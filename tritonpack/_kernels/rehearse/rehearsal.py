"""Rehearsing the user's command on one GPU with one Triton."""

import os
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..._catalog.catalog import Catalog
from ..._events import Listener
from ..._guest.common.job import DriverJob
from ..._simulator.gpu_models import NamedGpu
from ..._simulator.machine import Simulator, newest_driver
from ..._system.folders import held
from ..._system.isolation import Isolation
from ..._system.store import Store, key_of
from ..._triton.platform import Platform
from . import results
from .findings import Findings
from .rounds import INTERRUPTED, ExitStatus, Rounds, Setting
from .schema import Run, Variant
from .user_command import Command

_SECONDS_BETWEEN_REPORTS = 10
# A long loop is far slower in a rehearsal than on the GPU, and one that waits for a result never ends.
_SECONDS_FOR_A_NEW_KERNEL = 60
_REAL_GPU = "this machine's GPU"


class OtherTriton(NamedTuple):
    """A Triton that is unpacked in `site`. It imports `stub_packages`, which the command's Python may lack."""

    version: str
    site: Path
    stub_packages: Sequence[str]


class Rehearsed(NamedTuple):
    """One GPU's results, and the `findings` that they were made from."""

    run: Run
    variants: list[Variant]
    findings: Findings


class CutShort(KeyboardInterrupt):
    """An interrupt, with what had been `rehearsed` until then."""

    def __init__(self, rehearsed: Rehearsed) -> None:
        self.rehearsed = rehearsed


class Rehearsal(NamedTuple):
    """A command, and all that its rehearsals share. `folder` is scratch space.

    One that `only_fills_cache` is sooner stopped if it shows nothing new.
    A rehearsal that `tests_triton` compiles every kernel anew, and uses no pack. Its command is
    tritonpack's own, so its writes are not redirected.
    """

    command: Command
    catalog: Catalog
    store: Store
    folder: Path
    timeout: float
    listener: Listener
    packing: bool = False
    gpu_count: int = 1
    only_fills_cache: bool = False
    tests_triton: bool = False
    packages_to_locate: Sequence[str] = ()

    def on(self, gpu: NamedGpu, triton: OtherTriton | None = None) -> Rehearsed:
        """Rehearse the command on one GPU, with the Triton that is installed unless another is given."""
        driver_folder = Path(tempfile.mkdtemp(dir=self.folder))
        driver = newest_driver(self.catalog)
        simulator = Simulator(driver_folder, Platform.running(), driver, gpu.description, self.gpu_count)
        simulator.allow_linking()
        setting = self._setting(simulator.job)
        title = gpu.name
        if triton is not None:
            setting = replace(setting, site=triton.site, stub_packages=triton.stub_packages)
            title += f" with Triton {triton.version}"
        log = self._new_log("Rehearsing", title)
        rounds = Rounds(setting)
        try:
            if self.tests_triton:
                return _rehearsed(rounds.findings, self._play(rounds, title, log, launcher=list), gpu, triton, log)
            exempt = [log, self.store.folder("kernels"), *filter(None, [setting.site])]
            with self.store.workspace() as copies:
                isolation = Isolation(copies, self.folder, exempt)
                exit_status = self._play(rounds, title, log, isolation.launcher)
                isolation.require_started(self.command.argv[0])
                aside = self._folder_aside(title)
                with held(aside.parent):
                    written = isolation.keep_aside(aside)
        except KeyboardInterrupt:
            raise CutShort(_rehearsed(rounds.findings, INTERRUPTED, gpu, triton, log)) from None
        rehearsed = _rehearsed(rounds.findings, exit_status, gpu, triton, log)
        return rehearsed._replace(run=results.with_writes(rehearsed.run, aside, written, isolation.refused_writes()))

    def on_real_gpu(self) -> Rehearsed:
        """Run the command for real, to see what it compiles and chooses. Its writes are not redirected."""
        log = self._new_log("Running", _REAL_GPU)
        rounds = Rounds(self._setting({}))
        exit_status = self._play(rounds, _REAL_GPU, log, launcher=list)
        findings = rounds.findings
        run = results.run_of(findings, exit_status, _REAL_GPU, _version(findings, None), log)
        if exit_status.code != 0:
            run.hint = "The command must run to its end, and exit 0. If it is only slow, raise --timeout."
        return Rehearsed(run, [], findings)

    def _setting(self, driver: DriverJob) -> Setting:
        setting = Setting(driver=driver, folder=self.folder, store=self.store, timeout=self.timeout)
        if self.tests_triton:
            return replace(setting, cache_name=None)
        if self.packing:
            return replace(setting, packing=True, only_fills_cache=self.only_fills_cache)
        # Installed packs are ignored, unless the user is asking whether they would be used.
        packs = self.command.env.get("TRITONPACK_PACKS") or "off"
        return replace(setting, packs=packs, packages_to_locate=self.packages_to_locate)

    def _play(self, rounds: Rounds, title: str, log: Path, launcher: Callable[[], list[str]]) -> ExitStatus:
        env = self.command.environment(rounds.variables, rounds.first_on_paths, Path(tempfile.mkdtemp(dir=self.folder)))
        progress = _Progress(title, rounds, self.listener)
        patience = min(self.timeout, _SECONDS_FOR_A_NEW_KERNEL) if self.only_fills_cache else self.timeout

        def run_command() -> ExitStatus:
            progress.begin_round()
            exit_status = self.command.run(launcher(), env, log, patience, progress.has_news)
            if exit_status.code is None and rounds.is_busy():
                return results.stopped_while_busy(rounds.findings, self.timeout)
            return exit_status

        return rounds.play(run_command)

    def _new_log(self, verb: str, title: str) -> Path:
        folder = self.store.folder("logs")
        with self.store.writing():
            descriptor, log = tempfile.mkstemp(prefix=f"rehearse-{_file_name(title)}-", suffix=".log", dir=folder)
        os.close(descriptor)
        self.listener.step(f"{verb} on {title}. The command's output goes to {log}")
        return Path(log)

    def _folder_aside(self, title: str) -> Path:
        """The folder for the command's redirected writes. A rerun reuses it, so that checkpoints do not pile up."""
        folder = self.store.folder("written")
        folder.chmod(0o700)
        digest = key_of(ascii([os.getcwd(), title, self.command.secrets.command]))
        return folder / f"{_file_name(title)}-{digest[:8]}"


def _rehearsed(
    findings: Findings, exit_status: ExitStatus, gpu: NamedGpu, triton: OtherTriton | None, log: Path
) -> Rehearsed:
    version = _version(findings, triton)
    limit = gpu.description.shared_memory_limit
    variants = list(results.variants_of(findings, gpu.name, version, limit))
    return Rehearsed(results.run_of(findings, exit_status, gpu.name, version, log), variants, findings)


def _file_name(title: str) -> str:
    return re.sub(r"[^\w.+]+", "-", title)[:60]


def _version(findings: Findings, triton: OtherTriton | None) -> str:
    if triton is not None:
        return triton.version
    if findings.triton is not None:
        return findings.triton.version
    return ""


class _Progress:
    """Says now and then how far a rehearsal has got."""

    def __init__(self, title: str, rounds: Rounds, listener: Listener) -> None:
        self._title = title
        self._rounds = rounds
        self._listener = listener
        self._said = ""
        self._said_at = time.monotonic()
        self._round = 0

    def begin_round(self) -> None:
        self._round += 1
        if self._round > 1:
            self._listener.step(f"  {self._title}: running it again, {self._rounds.why_again}")

    def has_news(self, has_output: bool) -> bool:
        # A loop that waits for a kernel's result may print as it goes.
        has_news = self._rounds.catch_up() or (has_output and not self._rounds.is_busy())
        if time.monotonic() - self._said_at >= _SECONDS_BETWEEN_REPORTS:
            self._say()
        return has_news

    def _say(self) -> None:
        findings = self._rounds.findings
        counts = {"variants seen": findings.variants, "compiled": findings.compiled, "tests run": findings.tests}
        text = ", ".join(f"{what}: {len(found):,}" for what, found in counts.items() if found)
        if text != self._said:
            self._listener.step(f"  {self._title} so far, {text}")
        self._said = text
        self._said_at = time.monotonic()

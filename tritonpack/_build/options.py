"""What `build` was asked, and the refusal of options that make no sense, alone or together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .._catalog.build_record import BaseKind
from .._catalog.recipe import DISTRIBUTION_NAME
from .._errors import UsageError
from .._options.groups import CheckOptions, MachineChoice, RecipeChoice, SourceOptions, TargetChoice


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """What `build` was asked.

    `base` is `--from`, and the GPUs and driver of `machine` are for `--cuda auto`.
    Unless `labelled`, the wheel keeps its base wheel's version, and is for one environment alone.
    `wheel_version` is the exact version, and overrides both the base wheel's version and the CUDA label.
    """

    choice: RecipeChoice = RecipeChoice()
    targets: TargetChoice = TargetChoice()
    machine: MachineChoice = MachineChoice()
    fleet: Sequence[str] = ()
    base: str | None = None
    source: SourceOptions = SourceOptions()
    everything: bool = False
    name: str | None = None
    wheel_version: str | None = None
    build_number: int | None = None
    slim: bool = False
    minimal: bool = False
    standalone: bool = False
    debug_symbols: bool = False
    launch_fallback: bool = True
    labelled: bool = True
    require_gpu: Sequence[str] = ()
    checking: CheckOptions = CheckOptions()
    out: Path = Path("dist")
    offline: bool = False
    index_url: str | None = None

    @property
    def strips(self) -> bool:
        """Whether the base wheel loses its debug information."""
        return self.slim or self.minimal


def check_output(options: BuildOptions) -> None:
    """Raise if the files that were asked for cannot be written."""
    if options.name is not None and not re.fullmatch(DISTRIBUTION_NAME, options.name):
        raise UsageError(
            f"{options.name!r} is not a distribution name.",
            "Write it like pytorch-triton.",
        )
    if options.debug_symbols and not options.strips:
        raise UsageError("Without --slim the debug symbols stay in the wheel.", "Add --slim.")
    if options.out.exists() and not options.out.is_dir():
        raise UsageError(f"{options.out} is a file.", "--out takes a folder.")


def check_for_windows(options: BuildOptions, kind: BaseKind | None) -> None:
    """Refuse the options that apply only to Linux wheels."""
    if options.standalone:
        reason = "triton-windows carries its own C compiler, so the machine needs none"
        raise UsageError(f"--standalone is for Linux: {reason}.", "Leave it out.")
    if options.strips:
        flag = "--minimal" if options.minimal else "--slim"
        reason = "triton-windows is published without debug information, CUPTI or disassemblers"
        raise UsageError(f"{flag} is for Linux: {reason}.", "Leave it out.")
    if kind == "source":
        reason = "the compile runs in a manylinux container, which has no MSVC"
        raise UsageError(
            f"A source build is for Linux: {reason}.",
            "Compile it yourself, and pass that to --from.",
        )


def check_machine_is_used(options: BuildOptions, is_auto: bool) -> None:
    """Raise if --gpu or --driver would have no effect."""
    if not (options.machine.gpu or options.machine.driver):
        return
    message = "--gpu and --driver describe the machine for --cuda auto."
    if options.fleet:
        raise UsageError(message, "Leave them out beside --machine.")
    if not is_auto:
        raise UsageError(message, "Add --cuda auto, or leave them out.")


def check_for_fleet(options: BuildOptions, system: str) -> None:
    """Raise for flags that would choose what a fleet's machines decide."""
    if options.everything or len(options.targets.platforms(system)) > 1:
        raise UsageError(
            "A fleet has one CPU, and its own CUDA versions.",
            "Leave out --all, and give one --arch.",
        )


def check_torches(options: BuildOptions) -> None:
    """Refuse a torch wheel, which only `verify` reads."""
    if any(".whl" in torch for torch in options.choice.torch):
        raise UsageError(
            "build's --torch takes a version such as 2.7.1, not a wheel.",
            "Build the Triton that its METADATA requires with --triton, --name and --wheel-version. "
            "`verify --torch WHEEL` then checks it.",
        )

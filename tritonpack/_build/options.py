"""What `build` was asked, and the refusal of options that make no sense, alone or together."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from .._catalog.build_record import BaseKind
from .._catalog.recipe import DISTRIBUTION_NAME
from .._catalog.torch import Torch
from .._errors import UsageError
from .._options import flags
from .._options.flag import Flag
from .._options.flags import CheckOptions, SourceOptions, recipe_choice, target_choice
from .._options.groups import RecipeChoice, TargetChoice
from .._options.values import (
    Paths,
    StrPath,
    Texts,
    TorchNames,
    optional_text,
    out_folder,
    read_count,
    read_version,
    texts,
)


@dataclass(frozen=True)
class _WheelOptions:
    """Which wheels to make. As the last base of `BuildOptions`, it has the first flags of `--help`."""

    cuda: Annotated[
        Texts,
        Flag(
            "VERSION", "such as 11.8 or cu118; auto, for a machine; or torch, for each build of --torch", several=True
        ),
    ] = ()
    _: KW_ONLY
    python: flags.Python = ()
    arch: flags.Arch = ()
    all: Annotated[bool, Flag(None, "every CUDA version, Python and CPU, unless its own flag names some")] = False
    triton: flags.Triton = None
    torch: Annotated[
        Paths | None,
        Flag("VERSION|WHEEL", "the Triton that this torch pins: 2.7.1, 2.7.1+cu118, a path or a URL", several=True),
    ] = None
    recipe: flags.Recipe = None
    system: flags.System = None
    core: Annotated[
        StrPath | None,
        Flag(
            "release|source|WHEEL",
            "where Triton's own code comes from (default: release); a wheel is a path, a URL or triton==VERSION",
            spellings=("--from",),
        ),
    ] = None
    gpu: flags.Gpu = ()
    driver: flags.Driver = ()
    machine: Annotated[
        Texts, Flag("GPU:DRIVER", "build the fewest wheels for these, such as V100:470", several=True)
    ] = ()
    slim: Annotated[bool, Flag(None, "drop debug information and static archives")] = False
    minimal: Annotated[bool, Flag(None, "--slim, and drop all that NVIDIA's kernels never use")] = False
    standalone: Annotated[bool, Flag(None, "make a wheel that needs no C compiler, only a driver")] = False
    debug_symbols: Annotated[bool, Flag(None, "with --slim, write the symbols to a separate file")] = False
    no_launch_fallback: Annotated[bool, Flag(None, "do not edit Triton 3.4 to 3.6 to launch on CUDA 11 drivers")] = (
        False
    )
    name: Annotated[str | None, Flag("NAME", "the distribution name, such as pytorch-triton")] = None
    wheel_version: Annotated[
        str | None,
        Flag("VERSION", "exactly this version, such as 3.6.0+git1a2b3c4d, for one CUDA version", read=read_version),
    ] = None
    build_number: Annotated[int | None, Flag("N", "a build tag, to republish a version", read=read_count)] = None


@dataclass(frozen=True, kw_only=True)
class BuildOptions(SourceOptions, CheckOptions, _WheelOptions):
    """What `build` was asked.

    The last three fields are no flags, and two are for `fix`. Unless `labelled`, the wheel keeps its base wheel's
    version. It must support the `environment_gpus`, for which an estimate will do. `torch_wheel` is what was read
    from a wheel that --torch names.
    """

    out: flags.Out = "dist"
    index_url: flags.IndexUrl = None
    offline: flags.Offline = False
    dry_run: flags.DryRun = False
    labelled: bool = True
    environment_gpus: Sequence[str] = ()
    torch_wheel: Torch | None = None

    @property
    def choice(self) -> RecipeChoice:
        """Which Triton is meant."""
        return recipe_choice(self.triton, TorchNames.of(self.torch).versions, self.recipe, self.system)

    @property
    def targets(self) -> TargetChoice:
        """Which of its wheels are meant."""
        return target_choice(self.cuda, self.python, self.arch)

    @property
    def base(self) -> str | None:
        """What `--from` names."""
        return optional_text(self.core)

    @property
    def folder(self) -> Path:
        """Where the wheels go."""
        return out_folder(self.out)

    @property
    def fleet(self) -> list[str]:
        """The machines that --machine names."""
        return texts(self.machine)

    @property
    def describes_machine(self) -> bool:
        """Whether --gpu or --driver was given."""
        return bool(texts(self.gpu) or texts(self.driver))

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
    if options.folder.exists() and not options.folder.is_dir():
        raise UsageError(f"{options.folder} is a file.", "--out takes a folder.")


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
    if not options.describes_machine:
        return
    message = "--gpu and --driver describe the machine for --cuda auto."
    if options.fleet:
        raise UsageError(message, "Leave them out beside --machine.")
    if not is_auto:
        raise UsageError(message, "Add --cuda auto, or leave them out.")


def check_for_fleet(options: BuildOptions, system: str) -> None:
    """Raise for flags that would choose what a fleet's machines decide."""
    if options.all or len(options.targets.platforms(system)) > 1:
        raise UsageError(
            "A fleet has one CPU, and its own CUDA versions.",
            "Leave out --all, and give one --arch.",
        )

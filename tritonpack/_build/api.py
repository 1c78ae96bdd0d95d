"""`tritonpack.build`."""

from typing import Annotated

from .._events import current_listener
from .._options import flags
from .._options.choices import recipe_choice, target_choice
from .._options.flag import Flag, public
from .._options.groups import BuildOptions, CheckOptions, MachineChoice, SourceOptions
from .._options.values import (
    StrPath,
    Texts,
    optional_path,
    optional_text,
    out_folder,
    paths,
    read_count,
    read_positive,
    read_version,
    texts,
)
from . import run as pipeline
from .plan.dry_run import dry_run as describe_plans
from .results import BuildReport

_CONTAINER = "the container of a source build"

All = Annotated[bool, Flag(None, "every CUDA line, Python and CPU that those three flags leave open")]
Core = Annotated[
    StrPath | None,
    Flag("release|source|WHEEL", "where Triton's own code comes from (default: release)", spellings=("--from",)),
]
Fleet = Annotated[Texts, Flag("GPU:DRIVER", "build the fewest wheels for these, such as V100:470", several=True)]
Slim = Annotated[bool, Flag(None, "drop debug information and static archives")]
Minimal = Annotated[bool, Flag(None, "--slim, and drop all that NVIDIA's kernels never use")]
Standalone = Annotated[bool, Flag(None, "make a wheel that needs no C compiler, only a driver")]
DebugSymbols = Annotated[bool, Flag(None, "with --slim, write the symbols to a separate file")]
NoLaunchFallback = Annotated[bool, Flag(None, "do not edit Triton 3.4 to 3.6 to launch on CUDA 11 drivers")]
Name = Annotated[str | None, Flag("NAME", "the distribution name, such as pytorch-triton")]
WheelVersion = Annotated[
    str | None,
    Flag("VERSION", "exactly this version, such as 3.6.0+git1a2b3c4d, for one CUDA line", read=read_version),
]
BuildNumber = Annotated[int | None, Flag("N", "a build tag, to republish a version", read=read_count)]
Out = Annotated[StrPath, Flag("FOLDER", "default: %(default)s", spellings=("--out", "-o"))]
Image = Annotated[str | None, Flag("IMAGE", "another image than the recipe's", heading=_CONTAINER)]
Engine = Annotated[
    str | None,
    Flag("ENGINE", "default: the first that answers", choices=("docker", "podman"), heading=_CONTAINER),
]
Preflight = Annotated[bool, Flag(None, "enter the image, configure, compile one file, and stop", heading=_CONTAINER)]
Jobs = Annotated[
    int | None,
    Flag("N", "compile jobs (default: as many as memory allows)", read=read_positive, heading=_CONTAINER),
]


@public
def build(
    cuda: flags.Cuda = (),
    *,
    python: flags.Python = (),
    arch: flags.Arch = (),
    all: All = False,
    triton: flags.Triton = None,
    torch: flags.Torch = None,
    recipe: flags.Recipe = None,
    system: flags.System = None,
    core: Core = None,
    gpu: flags.Gpu = (),
    driver: flags.Driver = (),
    machine: Fleet = (),
    slim: Slim = False,
    minimal: Minimal = False,
    standalone: Standalone = False,
    debug_symbols: DebugSymbols = False,
    no_launch_fallback: NoLaunchFallback = False,
    name: Name = None,
    wheel_version: WheelVersion = None,
    build_number: BuildNumber = None,
    check: flags.Check = "full",
    require_proof: flags.RequireProof = False,
    require_gpu: flags.RequireGpu = (),
    require_feature: flags.RequireFeature = (),
    kernels: flags.Kernels = (),
    interpreter: flags.ProofInterpreter = None,
    max_size: flags.MaxSize = None,
    timeout: flags.Timeout = None,
    out: Out = "dist",
    index_url: flags.IndexUrl = None,
    offline: flags.Offline = False,
    dry_run: flags.DryRun = False,
    commit: flags.Commit = None,
    ref: flags.Ref = None,
    repository: flags.Repository = None,
    checkout: flags.Checkout = None,
    image: Image = None,
    engine: Engine = None,
    preflight: Preflight = False,
    jobs: Jobs = None,
) -> BuildReport:
    """Build wheels as `tritonpack build` does; `core` is its `--from`, and `system` its `--os`.

    Raises TritonpackError if nothing can be attempted. Otherwise test the report's `ok`: a wheel that
    failed a check has no `path`, and one that never reached its checks is in `errors`.
    """
    source = SourceOptions(
        repository=optional_text(repository),
        commit=commit,
        ref=ref,
        checkout=optional_path(checkout),
        image=image,
        engine=engine,
        jobs=jobs,
        preflight=preflight,
    )
    checking = CheckOptions(
        check=check,
        requires_gpus=bool(texts(require_gpu)),
        max_size=max_size,
        timeout=timeout,
        require_proof=require_proof,
        interpreter=optional_text(interpreter),
        kernels=paths(kernels),
    )
    asked = BuildOptions(
        choice=recipe_choice(triton, torch, recipe, system),
        targets=target_choice(cuda, python, arch),
        machine=MachineChoice(gpu=texts(gpu), driver=texts(driver), feature=texts(require_feature)),
        fleet=texts(machine),
        core=optional_text(core),
        source=source,
        everything=all,
        name=name,
        wheel_version=wheel_version,
        build_number=build_number,
        slim=slim,
        minimal=minimal,
        standalone=standalone,
        debug_symbols=debug_symbols,
        launch_fallback=not no_launch_fallback,
        require_gpu=texts(require_gpu),
        checking=checking,
        out=out_folder(out),
        offline=offline,
        index_url=index_url,
    )
    if dry_run:
        return describe_plans(asked, current_listener())
    return pipeline.build(asked, current_listener())

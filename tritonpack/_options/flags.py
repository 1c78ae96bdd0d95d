"""The flags that several commands share, and their conversion to the groups that the commands work with."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Annotated

from .._errors import UsageError
from .._report.results import LEVELS, Level
from .flag import Flag
from .groups import MachineChoice, RecipeChoice, TargetChoice
from .values import Paths, StrPath, Texts, optional_path, optional_text, read_positive, read_size, texts

# Which Triton.
Triton = Annotated[str | None, Flag("VERSION", "a built-in recipe, such as 3.3.1")]
Torch = Annotated[Texts | None, Flag("VERSION", "the Triton that this torch pins", several=True)]
Recipe = Annotated[StrPath | None, Flag("FILE", "a recipe of your own")]
System = Annotated[str | None, Flag("linux|windows", "default: the running system", spellings=("--os",))]

# Which wheels of that Triton.
Cuda = Annotated[Texts, Flag("VERSION", "CUDA versions, such as 11.8 or cu118", several=True)]
Python = Annotated[Texts, Flag("VERSION", "Python versions, such as 3.11 or 3.13t", several=True)]
Arch = Annotated[Texts, Flag("CPU", "x86_64 or aarch64", several=True)]
BaseKind = Annotated[
    str | None,
    Flag(
        "release|source",
        "which of a recipe's wheels are meant",
        spellings=("--from",),
        choices=("release", "source"),
    ),
]

# For which machine.
Gpu = Annotated[Texts, Flag("GPU", "the machine's GPUs, such as sm_90 or H100", several=True)]
Driver = Annotated[
    Texts | int,
    Flag("VERSION", "the machine's driver, such as 470; of several, the oldest counts", several=True),
]
RequireGpu = Annotated[
    Texts,
    Flag("GPU", "fail unless these are supported; also the GPUs for --require-feature and --kernels", several=True),
]
RequireFeature = Annotated[
    Texts,
    Flag("NAME", "require these features on each GPU, such as fp8 or tma", several=True),
]

# How hard to look at a wheel.
_WITHOUT_TORCH_HELP = (
    "static runs nothing from the wheel, full also calls kernels over a simulated driver, gpu on a real one"
)
LEVELS_HELP = f"{_WITHOUT_TORCH_HELP}; torch is full, and also runs torch.compile with no GPU"
Check = Annotated[
    Level,
    Flag("LEVEL", f"{_WITHOUT_TORCH_HELP} (default: %(default)s)", choices=("static", "full", "gpu")),
]
Kernels = Annotated[
    Paths,
    Flag(
        "PATH",
        "run the proof on your own kernels too: a script that launches them, or a Triton cache folder",
        several=True,
        takes_arguments=True,
    ),
]
ProofInterpreter = Annotated[
    StrPath | None,
    Flag(
        "PYTHON",
        "run the proof under this Python, with its torch: native, for Windows (under Wine) or for aarch64 (QEMU)",
    ),
]
MaxSize = Annotated[int | None, Flag("SIZE", "the size budget, such as 100MB (default: 1GB)", read=read_size)]
RequireProof = Annotated[bool, Flag(None, "run the proof, and fail if the wheel cannot run here")]
Timeout = Annotated[int | None, Flag("SECONDS", "when a compile counts as hung (default: 300)", read=read_positive)]

# Where files come from.
IndexUrl = Annotated[str | None, Flag("URL", "the package index (default: pip's)")]
Offline = Annotated[bool, Flag(None, "fail on a cache miss instead of downloading")]

# Another source than the recipe's.
SOURCE_HEADING = "another source than the recipe's"
Commit = Annotated[str | None, Flag("SHA", "another commit, as a nightly", heading=SOURCE_HEADING)]
Ref = Annotated[
    str | None,
    Flag("BRANCH", "a branch or tag; with --commit it is only recorded", heading=SOURCE_HEADING),
]
Repository = Annotated[StrPath | None, Flag("URL", "another git repository", heading=SOURCE_HEADING)]
Checkout = Annotated[StrPath | None, Flag("FOLDER", "a local working tree, as it is", heading=SOURCE_HEADING)]
_CONTAINER = "the container of a source build"

# Which environment.
Interpreter = Annotated[
    StrPath | None,
    Flag("PYTHON", "the environment, by its Python or its folder (default: the active one)"),
]
InterpreterAsPython = Annotated[StrPath | None, Flag("PYTHON", "the same as --interpreter")]
Shell = Annotated[
    str | None,
    Flag("SHELL", "write commands for this one", choices=("sh", "fish", "csh", "powershell")),
]

# The user's own program.
Command = Annotated[
    Sequence[StrPath],
    Flag(
        "COMMAND",
        "your program and its arguments, after `--`. This runs your code, once or more for each GPU",
        trailing=True,
    ),
]

# Reports as files.
Junit = Annotated[StrPath | None, Flag("FILE", "write a JUnit report")]
Html = Annotated[StrPath | None, Flag("FILE", "write a self-contained page for sign-off")]
Summary = Annotated[StrPath | None, Flag("FILE", "append Markdown (default: $GITHUB_STEP_SUMMARY)")]

Out = Annotated[StrPath, Flag("FOLDER", "default: %(default)s", spellings=("--out", "-o"))]
DryRun = Annotated[bool, Flag(None, "show the plan and stop")]


def recipe_choice(triton: Triton, torch: Torch, recipe: Recipe, system: System) -> RecipeChoice:
    """Which Triton is meant."""
    return RecipeChoice(triton=triton, torch=texts(torch or None), recipe=optional_path(recipe), system=system)


def target_choice(cuda: Cuda, python: Python, arch: Arch) -> TargetChoice:
    """The CUDA versions, Pythons and CPUs that the flags select."""
    for version in texts(python):
        if "/" in version or "\\" in version:
            raise UsageError(f"--python takes a version, not {version}.", "Name an interpreter with --interpreter.")
    return TargetChoice(cuda=texts(cuda), python=texts(python), arch=texts(arch))


def interpreter_choice(interpreter: Interpreter, python: InterpreterAsPython) -> str | None:
    """The interpreter, by whichever of its two flags it was named."""
    if interpreter is None:
        return optional_text(python)
    if python is not None:
        raise UsageError("--python is another name for --interpreter.", "Give one of them.")
    return optional_text(interpreter)


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """The flags that override a recipe's source build."""

    commit: Commit = None
    ref: Ref = None
    repository: Repository = None
    checkout: Checkout = None
    image: Annotated[str | None, Flag("IMAGE", "another image than the recipe's", heading=_CONTAINER)] = None
    engine: Annotated[
        str | None, Flag("ENGINE", "default: the first that answers", choices=("docker", "podman"), heading=_CONTAINER)
    ] = None
    preflight: Annotated[
        bool, Flag(None, "enter the image, configure, compile one file, and stop", heading=_CONTAINER)
    ] = False
    jobs: Annotated[
        int | None,
        Flag("N", "compile jobs (default: as many as memory allows)", read=read_positive, heading=_CONTAINER),
    ] = None

    def __post_init__(self) -> None:
        if self.checkout is not None and (self.repository or self.commit or self.ref):
            hint = "Leave out --repository, --commit and --ref."
            raise UsageError("--checkout builds a folder as it is.", hint)

    @property
    def source_flags(self) -> list[str]:
        """The names of those that were given."""
        names = [field.name for field in fields(SourceOptions)]
        return [name for name in names if getattr(self, name) not in (None, False)]

    @property
    def nightly(self) -> bool:
        """Whether another commit than the recipe's is wanted."""
        return bool(self.commit or self.ref)


@dataclass(frozen=True, kw_only=True)
class CheckOptions:
    """How thoroughly `build` and `verify` check a wheel."""

    check: Annotated[Level, Flag("LEVEL", f"{LEVELS_HELP} (default: %(default)s)", choices=LEVELS)] = "full"
    require_proof: RequireProof = False
    require_gpu: RequireGpu = ()
    require_feature: RequireFeature = ()
    kernels: Kernels = ()
    interpreter: ProofInterpreter = None
    max_size: MaxSize = None
    timeout: Timeout = None


@dataclass(frozen=True)
class EnvironmentChoice:
    """The environment for `doctor` or `fix`, its machine, and the shell to write commands for."""

    interpreter: Interpreter = None
    _: KW_ONLY
    python: InterpreterAsPython = None
    gpu: Gpu = ()
    driver: Driver = ()
    machine: Annotated[str | None, Flag("GPU:DRIVER", "another machine than this one, such as V100:470")] = None
    shell: Shell = None

    @property
    def described(self) -> MachineChoice:
        """The machine that the flags describe."""
        return MachineChoice(gpu=texts(self.gpu), driver=texts(self.driver), gpu_and_driver=self.machine)

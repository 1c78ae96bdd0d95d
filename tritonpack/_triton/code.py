"""Reading from a Triton's source files what it will look for at run time. Nothing is executed."""

import ast
import hashlib
import re
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from .nvidia import launch_fallback, standalone
from .payload import (
    AMD_BACKEND,
    AMD_CODE_GENERATOR_FILE,
    AMD_LINKER,
    ASSEMBLERS,
    NEW_FOLDER,
    OLD_AMD_BACKEND,
    OLD_FOLDER,
    PTXAS,
    SECOND_PTXAS,
    SHARED_PTXAS,
    Layout,
)
from .platform import Gpu, Vendor

_MAX_FUNCTION_BYTES = 20_000
_DOCSTRING = re.compile(r'""".*?"""|\'\'\'.*?\'\'\'', re.DOTALL)
# Python 3.11 keeps one recursion count for all the threads that build syntax trees, and fails if
# they overlap.
_PARSING = threading.Lock()

MAX_SOURCE_BYTES = 4 << 20

_NVIDIA_FACING = re.compile(
    r"knobs\.py|compiler\.py|backends/(__init__\.py|nvidia/[^/]+)|language/(math|libdevice)\.py"
    r"|(common|compiler|runtime)/(?!.*hip).+"
)
_PACKAGE = re.compile(r"((?:[^/]+\.data/(?:plat|pure)lib/)?\w+)/(?=__init__\.py$|_C/libtriton)")
_DRIVER_FILES = (launch_fallback.FILE, standalone.DRIVER_SOURCE)


class _Comparison(NamedTuple):
    """A test such as `major == 12`. `number` is None if the right side is not a whole number."""

    operator: ast.cmpop
    number: int | None


def function_text(source: str, name: str) -> str:
    """The text of a top-level function, which is empty if the source has none of that name."""
    found = re.search(rf"\n(def {name}\(.*\n(?:[ \t].*\n|\n)+)", source)
    if not found:
        return ""
    return found[1][:_MAX_FUNCTION_BYTES]


def function_fingerprint(function: str) -> str:
    """Identify a function by its body, less comments, docstrings and spaces.

    Released recipes hold these, so the same function must always give the same one.
    """
    body = function.partition("\n")[2]
    code = re.sub(r"#.*|\s", "", _DOCSTRING.sub("", body))
    if not code:
        return ""
    return hashlib.sha256(code.encode()).hexdigest()[:12]


def newest_cuda_major(ptx_get_version: str) -> int | None:
    """The last major version that the function accepts, if it lists each one and raises for the rest."""
    statements = _statements(ptx_get_version)
    if not statements or not isinstance(statements[-1], ast.Raise):
        return None
    majors = []
    for operator, number in _comparisons(statements, "major"):
        if not isinstance(operator, ast.Eq) or number is None:
            return None
        majors.append(number)
    return max(majors, default=None)


def second_ptxas_from(get_ptxas: str, windows: bool) -> int | None:
    """The lowest compute capability that the function sends to ptxas-blackwell, if it sends any."""
    if "blackwell" not in get_ptxas:
        return None
    statements = _statements(get_ptxas)
    if windows:
        statements = _as_on_windows(statements)
    for operator, number in _comparisons(statements, "arch", "capability"):
        if number is None:
            continue
        if isinstance(operator, ast.Gt | ast.LtE):
            return number + 1
        return number
    return None


class Behaviour(Enum):
    """Something that a Triton does, known by a few words in its vendor-specific code."""

    JOINS_OLD_ROOT = '"third_party", "cuda"'
    NAMES_OLD_ROOT = "third_party/cuda"
    COMPILES_DRIVER_C = '"driver.c"'
    COMPILES_CUDA_C = '"cuda.c"'
    USES_TENSOR_MAP = "CUtensorMap"
    CALLS_PLAIN_LAUNCH = "cuLaunchKernel("
    CALLS_LAUNCH_EX = "cuLaunchKernelEx"
    CALLS_CUOBJDUMP = "cuobjdump"
    READS_HOME = "TRITON_HOME"
    READS_LIBCUDA_PATH = "TRITON_LIBCUDA_PATH"
    READS_LIBDEVICE_PATH = "TRITON_LIBDEVICE_PATH"
    NAMES_VERSIONED_LIBCUDA = "libcuda.so.1"
    LINKS_VERSIONED_LIBCUDA = "['libcuda.so.1']"
    ASKS_WHEREIS = '"whereis"'
    CUTS_PATH_AT_SPACE = '.split(" ")[0]'
    SEARCHES_PATH = "shutil.which(binary)"
    REPLACES_HYPHEN = ".upper().replace('-', '_')"
    SEARCHES_PATH_BY_KNOB = "shutil.which(self.binary)"
    INCLUDES_CONDAS_HEADERS = "targets/x86_64-linux/include"
    NAMES_VARIABLE_WITH_EXE = 'binary += sysconfig.get_config_var("EXE")\n        self.binary'
    FINDS_BACKENDS_BY_ENTRY_POINT = "entry_points("
    CALLS_ROCM_LINKER = "path_to_rocm_lld"
    LOADS_AMD_CODE_GENERATOR = AMD_CODE_GENERATOR_FILE
    SHARES_ONE_PTXAS = SHARED_PTXAS
    LOADS_PREBUILT_DRIVER = standalone.DRIVER_CALL
    LOADS_PREBUILT_LAUNCHER = standalone.LAUNCHER_CALL


_AMD_BEHAVIOURS = (Behaviour.CALLS_ROCM_LINKER, Behaviour.LOADS_AMD_CODE_GENERATOR)


class Needs(NamedTuple):
    """What a Triton's code asks of an assembler, a header and a driver.

    `ptx_rule` is a fingerprint of how it maps a CUDA version to a PTX version, which forks often
    patch. `launch_ex` is true if every launch needs cuLaunchKernelEx, and `launch_fallback` if our
    edit can fix that. `amd` is true if it compiles for AMD's GPUs with no ROCm installed.
    """

    ptx_rule: str = ""
    newest_cuda_major: int | None = None
    second_ptxas_from: int | None = None
    tensor_map: bool = False
    launch_ex: bool = False
    launch_fallback: bool = False
    amd: bool = False

    @property
    def assemblers(self) -> tuple[str, ...]:
        """The names of the assemblers that the Triton calls."""
        if self.second_ptxas_from is None:
            return (PTXAS,)
        return ASSEMBLERS

    def assembler_for(self, gpu: Gpu) -> str:
        """The assembler that the Triton uses for this GPU's kernels."""
        if self.second_ptxas_from is not None and gpu.number >= self.second_ptxas_from:
            return SECOND_PTXAS
        return PTXAS


class SourceFile(NamedTuple):
    """What is kept of each file. `ptx_rule` and `ptxas_choice` are the text of two functions."""

    behaviours: frozenset[Behaviour]
    ptx_rule: str
    ptxas_choice: str
    version: str
    includes: tuple[str, ...]
    takes_launch_fallback: bool


def find_package(names: Collection[str]) -> str:
    """The folder of a wheel that holds Triton.

    That is `triton`, unless a fork has renamed it or it lies under `.data`.
    """
    # A folder is listed once for its `__init__.py`, and again for libtriton.
    folders = [found[1] for found in map(_PACKAGE.match, names) if found]
    with_libtriton = [folder for folder in folders if folders.count(folder) > 1]
    named_triton = [folder for folder in folders if folder.rpartition("/")[2] == "triton"]
    with_backends = [folder for folder in folders if f"{folder}/backends/__init__.py" in names]
    return min(with_libtriton or named_triton or with_backends, default="triton")


def paths_inside(package: str, names: Iterable[str]) -> frozenset[str]:
    """The wheel's members that are in the package, by their paths from its folder."""
    prefix = f"{package}/"
    return frozenset(name.removeprefix(prefix) for name in names if name.startswith(prefix))


def shows_needs(path: str) -> bool:
    """Whether a file inside the package is one of the few that show what a Triton needs."""
    if path in ("__init__.py", f"{AMD_BACKEND}/compiler.py"):
        return True
    return path.endswith((".py", ".c")) and bool(_NVIDIA_FACING.fullmatch(path))


def read_source(path: str, data: bytes) -> SourceFile:
    """Extract all that is needed later from a file that `shows_needs`."""
    text = "\n" + data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    behaviours = {behaviour for behaviour in _AMD_BEHAVIOURS if behaviour.value in text}
    ptx_rule = ""
    ptxas_choice = ""
    if _NVIDIA_FACING.fullmatch(path):
        behaviours = {behaviour for behaviour in Behaviour if behaviour.value in text}
        ptx_rule = function_text(text, "ptx_get_version")
        ptxas_choice = function_text(text, "get_ptxas")
    return SourceFile(
        behaviours=frozenset(behaviours),
        ptx_rule=ptx_rule,
        ptxas_choice=ptxas_choice,
        version=_declared_version(path, text),
        includes=_driver_includes(path, text),
        takes_launch_fallback=path == launch_fallback.FILE and launch_fallback.applies_to(text),
    )


@dataclass(frozen=True)
class TritonCode:
    """One Triton, in the folder `package`.

    Paths start inside that folder. `paths` has all of them, and `files` those that were read.
    """

    package: str
    paths: Collection[str]
    files: Mapping[str, SourceFile]

    @property
    def import_name(self) -> str:
        """What Python calls the package."""
        return self.package.rpartition("/")[2]

    @cached_property
    def amd_backend(self) -> str | None:
        """The folder of the Triton's AMD backend, if it has one."""
        if any(path.startswith(f"{AMD_BACKEND}/") for path in self.paths):
            return AMD_BACKEND
        if any(path.startswith(f"{OLD_AMD_BACKEND}/lib/bitcode/") for path in self.paths):
            return OLD_AMD_BACKEND
        return None

    @property
    def vendors(self) -> list[Vendor]:
        """The GPU vendors that the Triton has a backend for."""
        backends = {Vendor.NVIDIA: self.layout, Vendor.AMD: self.amd_backend}
        return [vendor for vendor, backend in backends.items() if backend]

    @cached_property
    def is_for_windows(self) -> bool:
        """Whether libtriton is a Windows library."""
        return any(path.startswith("_C/libtriton") and path.endswith(".pyd") for path in self.paths)

    def has(self, behaviour: Behaviour) -> bool:
        """Whether any of the Triton's files shows this behaviour."""
        return any(behaviour in file.behaviours for file in self.files.values())

    @property
    def version(self) -> str:
        """The `__version__` in the Triton's source."""
        for file in self.files.values():
            if file.version:
                return file.version
        return ""

    @cached_property
    def layout(self) -> Layout | None:
        """Where the Triton looks for NVIDIA's files; None if it has no NVIDIA backend."""
        if any(path.startswith(f"{NEW_FOLDER}/") for path in self.files):
            shared = self.has(Behaviour.SHARES_ONE_PTXAS)
            return Layout(f"{self.package}/{NEW_FOLDER}", self.needs.assemblers, shared)
        names_old_folder = self.has(Behaviour.JOINS_OLD_ROOT) or self.has(Behaviour.NAMES_OLD_ROOT)
        # Triton 2's code names NVIDIA's folder even when its libtriton was compiled for AMD alone.
        if names_old_folder and self.amd_backend != OLD_AMD_BACKEND:
            return Layout(f"{self.package}/{OLD_FOLDER}", self.needs.assemblers)
        return None

    @cached_property
    def needs(self) -> Needs:
        """What the Triton requires of an assembler, a header and a driver."""
        ptx_rule = self._ptx_rule()
        has_plain_launch = self.has(Behaviour.CALLS_PLAIN_LAUNCH)
        return Needs(
            ptx_rule=function_fingerprint(ptx_rule),
            newest_cuda_major=newest_cuda_major(ptx_rule),
            second_ptxas_from=self._second_ptxas_from(),
            tensor_map=self._driver_uses_tensor_map(),
            launch_ex=self.has(Behaviour.CALLS_LAUNCH_EX) and not has_plain_launch,
            launch_fallback=any(file.takes_launch_fallback for file in self.files.values()),
            amd=self._compiles_for_amd_without_rocm(),
        )

    def _ptx_rule(self) -> str:
        for _, file in sorted(self.files.items()):
            if file.ptx_rule:
                return file.ptx_rule
        return ""

    def _second_ptxas_from(self) -> int | None:
        for _, file in sorted(self.files.items()):
            if capability := second_ptxas_from(file.ptxas_choice, self.is_for_windows):
                return capability
        return None

    def _driver_uses_tensor_map(self) -> bool:
        path = self.driver_source
        if path is None or path not in self.files:
            return False
        return Behaviour.USES_TENSOR_MAP in self.files[path].behaviours

    def _compiles_for_amd_without_rocm(self) -> bool:
        linker = f"{AMD_BACKEND}/{AMD_LINKER}"
        if self.has(Behaviour.CALLS_ROCM_LINKER) and linker not in self.paths:
            return False
        generator = f"{AMD_BACKEND}/lib/{AMD_CODE_GENERATOR_FILE}"
        if self.has(Behaviour.LOADS_AMD_CODE_GENERATOR) and generator not in self.paths:
            return False
        return self.amd_backend == AMD_BACKEND

    @property
    def takes_ptxas_from_path(self) -> bool:
        """Whether the Triton looks on PATH for an assembler that it lacks, as conda-forge's builds do."""
        return self.has(Behaviour.SEARCHES_PATH) or self.has(Behaviour.SEARCHES_PATH_BY_KNOB)

    @property
    def prebuilt_modules(self) -> list[str]:
        """The C modules that the Triton loads prebuilt. If there are any, it needs no C compiler."""
        modules = {
            Behaviour.LOADS_PREBUILT_DRIVER: standalone.DRIVER_MODULE,
            Behaviour.LOADS_PREBUILT_LAUNCHER: standalone.LAUNCHER_MODULE,
        }
        return [name for behaviour, name in modules.items() if self.has(behaviour)]

    @property
    def driver_source(self) -> str | None:
        """The C file that the Triton compiles before its first launch, where that is a file of its own."""
        if self.has(Behaviour.COMPILES_DRIVER_C):
            return f"{NEW_FOLDER}/driver.c"
        if self.has(Behaviour.COMPILES_CUDA_C):
            return "runtime/backends/cuda.c"
        return None

    def ptxas_variable(self, assembler: str) -> str:
        """The environment variable that overrides one of the Triton's assemblers."""
        name = assembler.upper()
        if self.is_for_windows and self.has(Behaviour.NAMES_VARIABLE_WITH_EXE):
            name += ".EXE"
        # Triton 3.3 forgets to replace the hyphen.
        if self.has(Behaviour.REPLACES_HYPHEN):
            name = name.replace("-", "_")
        return f"TRITON_{name}_PATH"


def _statements(function: str) -> list[ast.stmt]:
    """A function's body. Code that cannot be parsed has none."""
    try:
        with _PARSING:
            definition = ast.parse(function).body[0]
    except (SyntaxError, ValueError, IndexError, RecursionError, MemoryError):
        return []
    if isinstance(definition, ast.FunctionDef):
        return definition.body
    return []


def _as_on_windows(statements: list[ast.stmt]) -> list[ast.stmt]:
    """The statements, with each `if os.name == "nt"` replaced by its body."""
    kept: list[ast.stmt] = []
    for statement in statements:
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == "os.name == 'nt'":
            kept += statement.body
        else:
            kept.append(statement)
    return kept


def _comparisons(statements: list[ast.stmt], *variables: str) -> Iterator[_Comparison]:
    """Each comparison that involves one of these variables."""
    for statement in statements:
        for node in ast.walk(statement):
            if isinstance(node, ast.Compare) and _involves(node, variables):
                yield _Comparison(node.ops[0], _whole_number(node.comparators[0]))


def _involves(comparison: ast.Compare, variables: tuple[str, ...]) -> bool:
    sides = (comparison.left, *comparison.comparators)
    return any(isinstance(side, ast.Name) and side.id in variables for side in sides)


def _whole_number(node: ast.expr) -> int | None:
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return node.value
    return None


def _declared_version(path: str, text: str) -> str:
    if path != "__init__.py":
        return ""
    found = re.search(r"\n__version__ = ['\"](.+?)['\"]", text)
    return found[1] if found else ""


def _driver_includes(path: str, text: str) -> tuple[str, ...]:
    if path not in _DRIVER_FILES:
        return ()
    return tuple(re.findall(r'\n#include \\?"([\w./-]+)\\?"', text))

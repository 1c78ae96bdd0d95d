"""Reading, from a Triton's own source files, what it will look for at run time. Nothing is executed."""

import ast
import hashlib
import re
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from . import amd
from .nvidia import launch_fallback, standalone
from .optional_parts import SHARED_PTXAS
from .payload import ASSEMBLERS, NEW_FOLDER, OLD_FOLDER, PTXAS, SECOND_PTXAS, Layout
from .platform import Gpu, Vendor

MAX_SOURCE_BYTES = 4 << 20
_MAX_FUNCTION_BYTES = 20_000
# Python 3.11 keeps one recursion count for all the threads that build syntax trees, and fails if they overlap.
_PARSING = threading.Lock()


class Behaviour(Enum):
    """Something that a Triton does, known by a few words in the code that faces a vendor."""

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
    LOADS_AMD_CODE_GENERATOR = amd.CODE_GENERATOR
    SHARES_ONE_PTXAS = SHARED_PTXAS
    LOADS_PREBUILT_DRIVER = standalone.DRIVER_CALL
    LOADS_PREBUILT_LAUNCHER = standalone.LAUNCHER_CALL


_NVIDIA_FACING = re.compile(
    r"knobs\.py|compiler\.py|backends/(__init__\.py|nvidia/[^/]+)|language/(math|libdevice)\.py"
    r"|(common|compiler|runtime)/(?!.*hip).+"
)
_AMD_BEHAVIOURS = (Behaviour.CALLS_ROCM_LINKER, Behaviour.LOADS_AMD_CODE_GENERATOR)
_PACKAGE = re.compile(r"((?:[^/]+\.data/(?:plat|pure)lib/)?\w+)/(?=__init__\.py$|_C/libtriton)")
_DOCSTRING = re.compile(r'""".*?"""|\'\'\'.*?\'\'\'', re.DOTALL)


class Needs(NamedTuple):
    """What a Triton's code asks of an assembler, a header and a driver.

    `ptx_rule` is a fingerprint of how it maps a CUDA version to a PTX version, which forks often patch.
    `launch_ex` is true if every launch needs cuLaunchKernelEx, and `launch_fallback` if our edit can mend that.
    `amd` is true if it compiles for AMD's GPUs with no ROCm installed.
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
        """The names of the assemblers that it calls."""
        return (PTXAS,) if self.second_ptxas_from is None else ASSEMBLERS

    def assembler_for(self, gpu: Gpu) -> str:
        """The assembler that it sends this GPU's kernels to."""
        second = self.second_ptxas_from
        return SECOND_PTXAS if second is not None and gpu.number >= second else PTXAS


class SourceFile(NamedTuple):
    """The little that is kept of each file. `ptx_rule` and `ptxas_choice` are the text of two functions."""

    behaviours: frozenset[Behaviour]
    ptx_rule: str
    ptxas_choice: str
    version: str
    includes: tuple[str, ...]
    takes_launch_fallback: bool


def find_package(names: Collection[str]) -> str:
    """The folder of a wheel that holds Triton: `triton`, unless a fork has renamed it or it lies under `.data`."""
    marks = [found[1] for name in names if (found := _PACKAGE.match(name))]
    named = [folder for folder in marks if folder.rpartition("/")[2] == "triton"]
    with_core = [folder for folder in marks if marks.count(folder) > 1]
    with_backends = [folder for folder in marks if f"{folder}/backends/__init__.py" in names]
    return min(with_core or named or with_backends or ["triton"])


def paths_inside(package: str, names: Iterable[str]) -> frozenset[str]:
    """The paths of a wheel's members from the package's folder, for those that are in it."""
    return frozenset(name.removeprefix(f"{package}/") for name in names if name.startswith(f"{package}/"))


def shows_needs(path: str) -> bool:
    """Whether a file, by its path inside the package, is one of the few that show what a Triton needs."""
    facing = bool(_NVIDIA_FACING.fullmatch(path)) or path in ("__init__.py", f"{amd.BACKEND}/compiler.py")
    return facing and path.endswith((".py", ".c"))


def read_source(path: str, data: bytes) -> SourceFile:
    """Take from one such file all that is asked of it later."""
    text = "\n" + data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    version = re.search(r"\n__version__ = ['\"](.+?)['\"]", text) if path == "__init__.py" else None
    facing = text if _NVIDIA_FACING.fullmatch(path) else ""
    is_driver = path in (launch_fallback.FILE, f"{NEW_FOLDER}/driver.c")
    return SourceFile(
        behaviours=frozenset(
            behaviour
            for behaviour in Behaviour
            if behaviour.value in (text if behaviour in _AMD_BEHAVIOURS else facing)
        ),
        ptx_rule=_function_text(facing, "ptx_get_version"),
        ptxas_choice=_function_text(facing, "get_ptxas"),
        version=version.group(1) if version else "",
        includes=tuple(re.findall(r'\n#include \\?"([\w./-]+)\\?"', text)) if is_driver else (),
        takes_launch_fallback=path == launch_fallback.FILE and launch_fallback.applies_to(text),
    )


def _function_text(text: str, name: str) -> str:
    found = re.search(rf"\n(def {name}\(.*\n(?:[ \t].*\n|\n)+)", text)
    return found.group(1)[:_MAX_FUNCTION_BYTES] if found else ""


def _fingerprint(function: str) -> str:
    """Identify a function by its body, less comments, docstrings and spaces. Released recipes hold these."""
    body = re.sub(r"#.*|\s", "", _DOCSTRING.sub("", function.partition("\n")[2]))
    return hashlib.sha256(body.encode()).hexdigest()[:12] if body else ""


def _statements(function: str) -> list[ast.stmt]:
    try:
        with _PARSING:
            definition = ast.parse(function).body[0]
    except (SyntaxError, ValueError, IndexError, RecursionError, MemoryError):
        return []
    return definition.body if isinstance(definition, ast.FunctionDef) else []


def _comparisons(statements: list[ast.stmt], *names: str) -> Iterator[tuple[ast.cmpop, int | None]]:
    """Each test of a variable of these names, with the number that it is held against."""
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Compare):
            left, right = node.left, node.comparators[0]
            if any(isinstance(side, ast.Name) and side.id in names for side in (left, *node.comparators)):
                number = right.value if isinstance(right, ast.Constant) else None
                yield node.ops[0], number if isinstance(number, int) else None


def _newest_cuda_major(function: str) -> int | None:
    """The last major version that it accepts, if it lists each and raises for the rest."""
    statements = _statements(function)
    tests = list(_comparisons(statements, "major"))
    listed = [number for operator, number in tests if isinstance(operator, ast.Eq) and number is not None]
    closed = bool(statements) and isinstance(statements[-1], ast.Raise) and len(listed) == len(tests)
    return max(listed, default=None) if closed else None


def _on_windows(statements: list[ast.stmt]) -> list[ast.stmt]:
    """The statements that run on Windows, of those that test `os.name == "nt"`."""
    kept: list[ast.stmt] = []
    for statement in statements:
        tests_windows = isinstance(statement, ast.If) and ast.unparse(statement.test) == "os.name == 'nt'"
        kept += statement.body if isinstance(statement, ast.If) and tests_windows else [statement]
    return kept


def _second_ptxas_from(function: str, windows: bool) -> int | None:
    """The lowest compute capability that goes to ptxas-blackwell."""
    if "blackwell" not in function:
        return None
    statements = _on_windows(_statements(function)) if windows else _statements(function)
    for operator, number in _comparisons(statements, "arch", "capability"):
        if number is not None:
            return number + 1 if isinstance(operator, ast.Gt | ast.LtE) else number
    return None


@dataclass(frozen=True)
class TritonCode:
    """One Triton, in the folder `package`. Paths start inside that: `paths` has all, and `files` those read."""

    package: str
    paths: Collection[str]
    files: Mapping[str, SourceFile]

    @property
    def import_name(self) -> str:
        """What Python calls the package."""
        return self.package.rpartition("/")[2]

    @cached_property
    def amd_backend(self) -> str | None:
        """The folder of its backend for AMD's GPUs, if it has one."""
        for folder, mark in ((amd.BACKEND, ""), (amd.OLD_BACKEND, "lib/bitcode/")):
            if any(path.startswith(f"{folder}/{mark}") for path in self.paths):
                return folder
        return None

    @property
    def vendors(self) -> list[Vendor]:
        """The makers of the GPUs that it has a backend for."""
        backends = {Vendor.NVIDIA: self.layout, Vendor.AMD: self.amd_backend}
        return [vendor for vendor, backend in backends.items() if backend]

    @cached_property
    def is_for_windows(self) -> bool:
        """Whether its core is a Windows library."""
        return any(path.startswith("_C/libtriton") and path.endswith(".pyd") for path in self.paths)

    def has(self, behaviour: Behaviour) -> bool:
        """Whether any of its files shows this behaviour."""
        return any(behaviour in file.behaviours for file in self.files.values())

    @property
    def version(self) -> str:
        """The `__version__` that it gives itself."""
        return next((file.version for file in self.files.values() if file.version), "")

    @cached_property
    def layout(self) -> Layout | None:
        """Where it looks for NVIDIA's files; None if it has no NVIDIA backend."""
        if any(path.startswith(f"{NEW_FOLDER}/") for path in self.files):
            return Layout(f"{self.package}/{NEW_FOLDER}", self.needs.assemblers, self.has(Behaviour.SHARES_ONE_PTXAS))
        # Triton 2's code names NVIDIA's folder even when its core was compiled for AMD alone.
        if (
            self.has(Behaviour.JOINS_OLD_ROOT) or self.has(Behaviour.NAMES_OLD_ROOT)
        ) and self.amd_backend != amd.OLD_BACKEND:
            return Layout(f"{self.package}/{OLD_FOLDER}", self.needs.assemblers)
        return None

    @cached_property
    def needs(self) -> Needs:
        """What it asks of an assembler, a header and a driver."""
        files = [self.files[name] for name in sorted(self.files)]
        ptx_rule = next((file.ptx_rule for file in files if file.ptx_rule), "")
        driver_source = self.files.get(self.driver_source or "")
        has_linker = not self.has(Behaviour.CALLS_ROCM_LINKER) or f"{amd.BACKEND}/{amd.LINKER}" in self.paths
        has_generator = f"{amd.BACKEND}/lib/{amd.CODE_GENERATOR}" in self.paths
        has_generator |= not self.has(Behaviour.LOADS_AMD_CODE_GENERATOR)
        return Needs(
            ptx_rule=_fingerprint(ptx_rule),
            newest_cuda_major=_newest_cuda_major(ptx_rule),
            second_ptxas_from=next(
                filter(None, (_second_ptxas_from(f.ptxas_choice, self.is_for_windows) for f in files)), None
            ),
            tensor_map=driver_source is not None and Behaviour.USES_TENSOR_MAP in driver_source.behaviours,
            launch_ex=self.has(Behaviour.CALLS_LAUNCH_EX) and not self.has(Behaviour.CALLS_PLAIN_LAUNCH),
            launch_fallback=any(file.takes_launch_fallback for file in files),
            amd=self.amd_backend == amd.BACKEND and has_linker and has_generator,
        )

    @property
    def takes_ptxas_from_path(self) -> bool:
        """Whether it looks on PATH for an assembler that it does not bundle, as conda-forge's builds do."""
        return self.has(Behaviour.SEARCHES_PATH) or self.has(Behaviour.SEARCHES_PATH_BY_KNOB)

    @property
    def prebuilt_modules(self) -> list[str]:
        """The C modules that it loads ready-made. If there are any, it needs no C compiler."""
        modules = {
            Behaviour.LOADS_PREBUILT_DRIVER: standalone.DRIVER_MODULE,
            Behaviour.LOADS_PREBUILT_LAUNCHER: standalone.LAUNCHER_MODULE,
        }
        return [name for behaviour, name in modules.items() if self.has(behaviour)]

    @property
    def driver_source(self) -> str | None:
        """The C file that it compiles before its first launch, where that is a file of its own."""
        if self.has(Behaviour.COMPILES_DRIVER_C):
            return f"{NEW_FOLDER}/driver.c"
        return "runtime/backends/cuda.c" if self.has(Behaviour.COMPILES_CUDA_C) else None

    def ptxas_variable(self, assembler: str) -> str:
        """The environment variable that overrides one of its assemblers."""
        name = assembler.upper()
        if self.is_for_windows and self.has(Behaviour.NAMES_VARIABLE_WITH_EXE):
            name += ".EXE"
        # Triton 3.3 forgets to replace the hyphen.
        return f"TRITON_{name.replace('-', '_') if self.has(Behaviour.REPLACES_HYPHEN) else name}_PATH"

"""Where a Triton's prebuilt C modules go, and the edit that makes it use them."""

import re
from typing import NamedTuple

from ..._errors import UsageError
from ..payload import NEW_FOLDER
from ..platform import Platform
from ..versions import Python
from . import launch_fallback, launcher_source

FILE = launch_fallback.FILE
FOLDER = f"{NEW_FOLDER}/prebuilt"
DRIVER_SOURCE = f"{NEW_FOLDER}/driver.c"
DRIVER_MODULE = "cuda_utils"
LAUNCHER_MODULE = "launcher"
DRIVER_CALL = "_prebuilt.driver_module("
LAUNCHER_CALL = "_prebuilt.launcher_module("

_HINT = "Leave out --standalone."
# The start of each statement in which driver.py compiles a module.
_ASSIGNMENT = "\n        mod = "
_UTILS_CLASS = "class CudaUtils("
# A comment or a string, which may say anything, or else an assertion.
_C_TEXT = re.compile(
    rb'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"?|(?P<assertion>\bassert\s*\()',
    re.DOTALL,
)
_TURNS_ASSERTIONS_OFF = re.compile(rb"#\s*define\s+NDEBUG\b")
# What a failed assertion calls, in glibc.
_ASSERTION_HANDLER = b"__assert_fail"


class Call(NamedTuple):
    """How a release calls its launcher. `_shipped/launcher.c` says what each field means."""

    flags: int
    scratch: int
    cluster_dims: bool
    plain: bool
    careful: bool
    large: bool = False
    hides_errors: bool = False


class _Convention(NamedTuple):
    """The arguments that `bind` in `_shipped/signatures.py` takes for one release."""

    call: Call
    letters: dict[str, str]
    drops_constants: bool = False
    padding: bool = False

    def as_source(self) -> str:
        """The arguments as Python code, less those that have their default."""
        source = f"call={tuple(self.call)!r}, letters={self.letters!r}"
        if self.drops_constants:
            source += ", drops_constants=True"
        if self.padding:
            source += ", padding=True"
        return source


_LETTERS_OF_3_0 = {"i1": "i", "u1": "I", "nvTmaDesc": "m", "fp16": "f", "bf16": "f"}
_LETTERS_OF_3_4 = {"i1": "i", "u1": "I", "nvTmaDesc": "m", "fp16": "e", "bf16": "g"}
_LETTERS_OF_3_5 = {"i1": "b", "u1": "B", "nvTmaDesc": "M", "fp16": "e", "bf16": "g"}
# By the fingerprint of Triton's own launcher, against which tests/real/test_launcher.py holds each.
_CONVENTIONS = {
    "37ead103b5bd": _Convention(  # 3.0 and 3.1
        Call(flags=0, scratch=0, cluster_dims=True, plain=True, careful=False),
        _LETTERS_OF_3_0,
        drops_constants=True,
    ),
    "d1a2d6040026": _Convention(  # 3.2
        Call(flags=0, scratch=0, cluster_dims=True, plain=True, careful=True),
        _LETTERS_OF_3_0,
        drops_constants=True,
    ),
    "4c85e337706b": _Convention(  # 3.3
        Call(flags=1, scratch=1, cluster_dims=True, plain=True, careful=True),
        _LETTERS_OF_3_0,
    ),
    "4526d79b276c": _Convention(  # 3.4
        Call(flags=2, scratch=1, cluster_dims=True, plain=False, careful=True),
        _LETTERS_OF_3_4,
    ),
    "fb9348f30597": _Convention(  # 3.5
        Call(flags=2, scratch=2, cluster_dims=True, plain=False, careful=True, hides_errors=True),
        _LETTERS_OF_3_5,
        padding=True,
    ),
    "26832eb6afa5": _Convention(  # 3.6
        Call(flags=2, scratch=2, cluster_dims=False, plain=False, careful=True, large=True, hides_errors=True),
        _LETTERS_OF_3_5,
        padding=True,
    ),
}


def module_path(name: str, python: Python, platform: Platform) -> str:
    """Where a prebuilt module lies in the package. Only that Python on that CPU will load it."""
    abi = python.tag.removeprefix("cp")
    return f"{FOLDER}/{name}.cpython-{abi}-{platform.arch}-linux-gnu.so"


def lost_assertions(driver_source: bytes, driver_module: bytes) -> int:
    """How many assertions of a driver.c are missing from the prebuilt module compiled from it.

    The module's bytes decide, since a wheel made from a standalone wheel does not record how it
    was compiled.
    """
    if _ASSERTION_HANDLER in driver_module or _TURNS_ASSERTIONS_OFF.search(driver_source):
        return 0
    return sum(1 for found in _C_TEXT.finditer(driver_source) if found["assertion"])


def replacements(driver: str, package: str) -> tuple[tuple[str, str], ...]:
    """The edit to a driver.py, as old and new texts.

    `mod = compile(...)` becomes `mod = prebuilt(...) or compile(...)`, so it can still compile.
    """
    _require_usual_flags(driver)
    import_line = f"from {package}.backends.nvidia import prebuilt as _prebuilt"
    utils_anchor = f"(self):{_ASSIGNMENT}"
    edits = [
        (_UTILS_CLASS, f"{import_line}\n\n\n{_UTILS_CLASS}"),
        (utils_anchor, f"{utils_anchor}{DRIVER_CALL}) or "),
    ]
    if fingerprint := launcher_source.fingerprint(driver, package):
        edits.append(_launcher_replacement(driver, fingerprint))
    return tuple(edits)


def _launcher_replacement(driver: str, fingerprint: str) -> tuple[str, str]:
    launcher_class = driver.partition("\nclass CudaLauncher")[2]
    found = re.search(rf"\w+\){_ASSIGNMENT}", launcher_class)
    if fingerprint not in _CONVENTIONS or found is None:
        raise UsageError(
            "This Triton's launcher is not that of any release from 3.0 to 3.6, so ours may not match it.",
            _HINT,
        )
    anchor = found[0]
    convention = _CONVENTIONS[fingerprint].as_source()
    return anchor, f"{anchor}{LAUNCHER_CALL}constants, signature, metadata, {convention}) or "


def _require_usual_flags(driver: str) -> None:
    """No release compiles driver.c with flags of its own. A fork's could change what it does."""
    utils_class = driver.partition(_UTILS_CLASS)[2].partition("\nclass ")[0]
    if "ccflags=" in utils_class:
        raise UsageError(
            "This Triton compiles its driver.c with flags of its own, which a prebuilt module would lack.",
            _HINT,
        )


def refuse_triton_2(version: str) -> UsageError:
    """The error for a Triton from before 3.0."""
    return UsageError(
        f"--standalone needs Triton 3.0 or newer. {version} has no NVIDIA backend to edit: "
        "its C is compiled from several places in its runtime, "
        "and its launchers follow other conventions.",
        "Leave out --standalone, or use a newer Triton.",
    )

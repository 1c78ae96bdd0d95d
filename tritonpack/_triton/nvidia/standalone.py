"""What lets a Triton do without a C compiler: where its prebuilt modules go, and the edit that makes it use them."""

import re
from typing import NamedTuple

from ..._errors import UsageError
from ..payload import NEW_FOLDER
from ..platform import Platform
from ..versions import Python
from . import launch_fallback, launcher_source

FILE, FOLDER = launch_fallback.FILE, f"{NEW_FOLDER}/prebuilt"
DRIVER_SOURCE = f"{NEW_FOLDER}/driver.c"
DRIVER_MODULE, LAUNCHER_MODULE = "cuda_utils", "launcher"
DRIVER_CALL, LAUNCHER_CALL = "_prebuilt.driver_module(", "_prebuilt.launcher_module("
_MODULE = "\n        mod = "
_UTILS_CLASS = "class CudaUtils("
# A comment or a string, which may say anything, or else an assertion.
_C_TEXT = re.compile(rb'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"?|(?P<assertion>\bassert\s*\()', re.DOTALL)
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


_WIDE_BOOLEANS = {"i1": "i", "u1": "I", "nvTmaDesc": "m"}
_AS_FLOATS, _AS_HALVES = {"fp16": "f", "bf16": "f"}, {"fp16": "e", "bf16": "g"}
_NEWEST = {"i1": "b", "u1": "B", "nvTmaDesc": "M", **_AS_HALVES}
_OLDEST = {"letters": _WIDE_BOOLEANS | _AS_FLOATS, "drops_constants": True}
_PADDED: dict[str, object] = {"letters": _NEWEST, "padding": True}
# The arguments of `_shipped/signatures.py`, by the fingerprint of Triton's own launcher.
# tests/real/test_launcher.py holds each against that launcher.
_CONVENTIONS: dict[str, tuple[Call, dict[str, object]]] = {
    "37ead103b5bd": (Call(0, 0, True, True, False), _OLDEST),  # 3.0 and 3.1
    "d1a2d6040026": (Call(0, 0, True, True, True), _OLDEST),  # 3.2
    "4c85e337706b": (Call(1, 1, True, True, True), {"letters": _WIDE_BOOLEANS | _AS_FLOATS}),  # 3.3
    "4526d79b276c": (Call(2, 1, True, False, True), {"letters": _WIDE_BOOLEANS | _AS_HALVES}),  # 3.4
    "fb9348f30597": (Call(2, 2, True, False, True, hides_errors=True), _PADDED),  # 3.5
    "26832eb6afa5": (Call(2, 2, False, False, True, large=True, hides_errors=True), _PADDED),  # 3.6
}


def module_path(name: str, python: Python, platform: Platform) -> str:
    """Where one prebuilt module lies in the package. Only that Python on that CPU looks for this name."""
    return f"{FOLDER}/{name}.cpython-{python.tag.removeprefix('cp')}-{platform.arch}-linux-gnu.so"


def lost_assertions(driver_source: bytes, driver_module: bytes) -> int:
    """How many assertions of a driver.c were left out of the prebuilt module that was compiled from it.

    The module's bytes decide, since a wheel made from a standalone wheel does not record how it was compiled.
    """
    if _ASSERTION_HANDLER in driver_module or _TURNS_ASSERTIONS_OFF.search(driver_source):
        return 0
    return sum(1 for found in _C_TEXT.finditer(driver_source) if found["assertion"])


def replacements(driver: str, package: str) -> tuple[tuple[str, str], ...]:
    """The edit to a driver.py. Each of its compiles is left in place, behind the module that makes it needless."""
    _require_usual_flags(driver)
    utils = f"(self):{_MODULE}"
    found = [
        (_UTILS_CLASS, f"from {package}.backends.nvidia import prebuilt as _prebuilt\n\n\n{_UTILS_CLASS}"),
        (utils, f"{utils}{DRIVER_CALL}) or "),
    ]
    if (fingerprint := launcher_source.fingerprint(driver, package)) is None:
        return tuple(found)
    anchor = re.search(rf"\w+\){_MODULE}", driver.partition("\nclass CudaLauncher")[2])
    if fingerprint not in _CONVENTIONS or anchor is None:
        raise UsageError(
            "This Triton's launcher is not that of any release from 3.0 to 3.6, so ours may not match it.",
            "Leave out --standalone.",
        )
    call, settings = _CONVENTIONS[fingerprint]
    arguments = ", ".join(f"{name}={value!r}" for name, value in {"call": tuple(call), **settings}.items())
    return (*found, (anchor[0], f"{anchor[0]}{LAUNCHER_CALL}constants, signature, metadata, {arguments}) or "))


def _require_usual_flags(driver: str) -> None:
    """No release gives the C compiler flags of its own for driver.c. A fork's could change what the module does."""
    utils_class = driver.partition(_UTILS_CLASS)[2].partition("\nclass ")[0]
    if "ccflags=" in utils_class:
        raise UsageError(
            "This Triton compiles its driver.c with flags of its own, which a prebuilt module would lack.",
            "Leave out --standalone.",
        )


def refuse_triton_2(version: str) -> UsageError:
    """The error for a Triton from before 3.0."""
    return UsageError(
        f"--standalone needs Triton 3.0 or newer. {version} has no NVIDIA backend to edit: its C is compiled from "
        "several places in its runtime, and its launchers follow other conventions.",
        "Leave out --standalone, or use a newer Triton.",
    )

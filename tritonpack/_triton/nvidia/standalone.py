"""Prebuilt C modules: their paths, which launchers ours can replace, and the edit that makes Triton load them."""

import hashlib
import re
import tokenize
from typing import NamedTuple

from ..._errors import UsageError
from ..payload import NEW_FOLDER
from ..platform import Platform
from ..versions import Python
from . import launch_fallback

_WRITER = "make_launcher"
_CALLER = "CudaLauncher"
# These only find libcuda and run the C compiler. Distributions often patch them, and our launcher
# needs neither.
_COMPILING = {"compile_module_from_src", "library_dirs", "include_dir", "include_dirs", "libraries"}
_DEFINITION = re.compile(r"(?:def|class) (\w+)|(\w+) *=")
_NOT_CODE = (tokenize.NL, tokenize.COMMENT, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)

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

_LETTERS_OF_3_0 = {"i1": "i", "u1": "I", "nvTmaDesc": "m", "fp16": "f", "bf16": "f"}
_LETTERS_OF_3_4 = {"i1": "i", "u1": "I", "nvTmaDesc": "m", "fp16": "e", "bf16": "g"}
_LETTERS_OF_3_5 = {"i1": "b", "u1": "B", "nvTmaDesc": "M", "fp16": "e", "bf16": "g"}


class _Statement(NamedTuple):
    """A top-level statement. Only a function, a class or a plain assignment `defines` a name."""

    text: str
    defines: str | None
    words: frozenset[str]


def launcher_fingerprint(driver: str, package: str = "triton") -> str | None:
    """Identify a launcher by the code that writes it, the code that calls it, and all they use.

    None if this Triton does not write a launcher for each kernel.
    """
    if f"def {_WRITER}(" not in driver:
        return None
    for old, new in launch_fallback.replacements():
        driver = driver.replace(new, old)
    driver = re.sub(rf"\b{re.escape(package)}\b", "triton", driver)
    text = "\n".join(statement.text for statement in _used_by_launcher(_statements(driver)))
    return hashlib.sha256(text.encode()).hexdigest()[:12]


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


# Keyed by the fingerprint of Triton's own launcher, against which tests/real/build/test_launcher.py checks each.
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
    if fingerprint := launcher_fingerprint(driver, package):
        edits.append(_launcher_replacement(driver, fingerprint))
    return tuple(edits)


def refuse_triton_2(version: str) -> UsageError:
    """The error for a Triton from before 3.0."""
    return UsageError(
        f"--standalone needs Triton 3.0 or newer. {version} has no NVIDIA backend to edit: "
        "its C is compiled from several places in its runtime, "
        "and its launchers follow other conventions.",
        "Leave out --standalone, or use a newer Triton.",
    )


def _used_by_launcher(statements: list[_Statement]) -> list[_Statement]:
    """The definitions that the launcher reaches, and any statement that may change one of them."""
    defined = {statement.defines for statement in statements} - _COMPILING
    names = {_WRITER, _CALLER}
    while True:
        used = [statement for statement in statements if _bears_on(statement, names)]
        reached = {word for statement in used for word in statement.words & defined}
        if reached <= names:
            return used
        names |= reached


def _bears_on(statement: _Statement, names: set[str]) -> bool:
    if statement.defines:
        return statement.defines in names
    return not names.isdisjoint(statement.words)


def _statements(source: str) -> list[_Statement]:
    """The top-level statements. Broken code has none."""
    # By tokens, since a syntax tree is not safe to build on several threads.
    try:
        lines = _logical_lines(source)
    except (tokenize.TokenError, SyntaxError):
        return []
    groups: list[list[str]] = []
    for line in lines:
        if groups and _continues(groups[-1][-1], line):
            groups[-1].append(line)
        else:
            groups.append([line])
    return [_statement(group) for group in groups]


def _logical_lines(source: str) -> list[str]:
    """Each line of code with its continuations, less the blank lines and comments between."""
    physical = source.split("\n")
    unread = (f"{line}\n" for line in physical)
    lines = []
    first_row = 0
    for token in tokenize.generate_tokens(unread.__next__):
        row = token.start[0]
        if token.type == tokenize.NEWLINE and first_row:
            lines.append("\n".join(physical[first_row - 1 : row]))
            first_row = 0
        elif token.type not in _NOT_CODE and not first_row:
            first_row = row
    return lines


def _continues(previous: str, line: str) -> bool:
    return previous.startswith("@") or bool(re.match(r"\s|(else|elif|except|finally)\b", line))


def _statement(lines: list[str]) -> _Statement:
    text = "\n".join(lines)
    return _Statement(text, _name_defined(lines), frozenset(re.findall(r"\w+", text)))


def _name_defined(lines: list[str]) -> str | None:
    undecorated = [line for line in lines if not line.startswith("@")]
    if not undecorated:
        return None
    definition = _DEFINITION.match(undecorated[0])
    if not definition:
        return None
    return definition[1] or definition[2]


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
    """Refuse a fork that compiles driver.c with flags of its own, which could change it. No release does."""
    utils_class = driver.partition(_UTILS_CLASS)[2].partition("\nclass ")[0]
    if "ccflags=" in utils_class:
        raise UsageError(
            "This Triton compiles its driver.c with flags of its own, which a prebuilt module would lack.",
            _HINT,
        )

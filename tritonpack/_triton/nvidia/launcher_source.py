"""Identifying Triton's own launcher in a driver.py, to tell whether ours can replace it."""

import hashlib
import re
import tokenize
from typing import NamedTuple

from . import launch_fallback

_WRITER = "make_launcher"
_CALLER = "CudaLauncher"
# These only find libcuda and run the C compiler. Distributions often patch them, and our launcher
# needs neither.
_COMPILING = {"compile_module_from_src", "library_dirs", "include_dir", "include_dirs", "libraries"}
_DEFINITION = re.compile(r"(?:def|class) (\w+)|(\w+) *=")
_NOT_CODE = (tokenize.NL, tokenize.COMMENT, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)


class _Statement(NamedTuple):
    """A top-level statement. Only a function, a class or a plain assignment `defines` a name."""

    text: str
    defines: str | None
    words: frozenset[str]


def fingerprint(driver: str, package: str = "triton") -> str | None:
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

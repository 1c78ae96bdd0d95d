"""Keeping secrets out of reports, which people commit and upload.

Nothing tells a password from another word. So of a command and its output, a report has only the parts that are known
to be harmless. The messages that it must quote lose whatever is known, or looks, to be secret.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from ..._resources import PACKAGE
from ..._text import redact

HIDDEN = "***"
_SECRET_WORD = r"token|secret|passw|passphrase|credential|auth(?!or)|authori[sz]ation|(?:api|access|private)[_-]?key"
_SECRET_NAME = rf"[\w.-]*?(?:{_SECRET_WORD})[\w.-]*"
# A count or a switch, as in `max_tokens=512` and `per_token=True`, is no secret.
_SETTING = r"""\d{1,5}\b|(?-i:True|False|None)(?=$|[\s"',;)\]}]|-[\w=.-]*\])"""
_SECRET_VARIABLE = re.compile(
    rf"{_SECRET_NAME}|\w*_(key|pass|pwd|pat|dsn)(_\w*)?|\w*(cookie|webhook)\w*", re.IGNORECASE
)
_LOOKS_SECRET = (
    # Python prints all of os.environ as the repr of one of its methods.
    re.compile(r"(environ\()\{.*"),
    re.compile(r"(\b(?:Bearer|Basic) +)[\w.~+/=-]{12,}"),
    re.compile(rf"""((?<![\w.-]){_SECRET_NAME}["']? ?[=:] ?["']?)(?!{_SETTING}|:)[^\s"',;]{{4,}}""", re.IGNORECASE),
    re.compile(
        r"()\b(?:hf_|gh[opsur]_|github_pat_|glpat-|sk-|xox[a-z]-|pypi-|nvapi-|AKIA|eyJ)(?=[\w-]*[A-Z\d])[\w.-]{16,}"
    ),
    # This comes last, since it may take the name by which a later secret on its line is known.
    re.compile(r"""(Authorization(?:["']?[:=](?!:)|["'],) ?(?:b?["'])?)[^\n"']+""", re.IGNORECASE),
)
_FLAG = re.compile(r"--[A-Za-z][\w-]*|-[A-Za-z]|--")
_HARMLESS_WORD = re.compile(r"\d{1,3}|-[a-z]{2,3}|python[\d.]*|pytest|torchrun|run|test|true|false|auto", re.IGNORECASE)
_SHORTEST_SECRET = 4
_FRAGMENT_LENGTH = 8
# A word of the command may be any setting, so only a long one is hidden wherever it turns up.
_SHORTEST_ARGUMENT = 6
_ERROR_LINE = re.compile(
    r'\s+File ".*", line \d+|.*\b(\w*(Error|Exception)|error|ERROR|fatal): |\S+: (can.t open file|No module named) '
)
# The other fields of a report are numbers, ids, or names from the source.
_QUOTING_FIELDS = ("error", "reason", "problem", "notes", "output_tail", "refused_writes")
_MAX_CHARACTERS = {"error": 2000, "reason": 300, "problem": 400}

T = TypeVar("T")


class Secrets:
    """The secrets of one command and its environment. `command` is its argv as a report may show them."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        self._secrets: set[str] = set()
        self._fragments: set[str] = set()
        self._arguments: set[str] = set()
        self.command = list(self._shown(argv))
        self.add_variables([*env.items(), *(("", word) for word in argv)])

    def add_variables(self, variables: Iterable[tuple[str, str]]) -> None:
        """Learn the secrets among these names and values."""
        for name, value in variables:
            if _SECRET_VARIABLE.fullmatch(name):
                self._add(value)
            for password in re.findall(r"://[^/\s:]*:([^/\s]+)@", value):
                self._add(password)

    def _add(self, secret: str) -> None:
        for line in filter(_may_be_secret, secret.splitlines()):
            for spelling in _spellings(line):
                self._secrets.add(spelling)
                self._fragments.update(_fragments(spelling))

    def _shown(self, argv: Sequence[str]) -> Iterator[str]:
        yield from argv[:1]
        for position, (before, word) in enumerate(pairwise(argv)):
            name, equals, value = word.partition("=")
            if _FLAG.fullmatch(word) or _chooses_code(before, argv[:position]):
                yield word
            elif equals and re.fullmatch(r"[\w.+-]+", name) and value.strip("="):
                yield f"{name}={self._shown_value(name, value)}"
            else:
                yield self._shown_value(before if before.startswith("-") else "", word)

    def _shown_value(self, name: str, value: str) -> str:
        if _SECRET_VARIABLE.fullmatch(name.lstrip("-").replace("-", "_")):
            self._add(value)
        elif _HARMLESS_WORD.fullmatch(value) or os.path.exists(value.partition("::")[0]):
            return value
        elif len(value) >= _SHORTEST_ARGUMENT:
            self._arguments.update(_spellings(value))
        return HIDDEN

    def removed_from(self, report: T) -> T:
        """A copy of a report, or of a part of one, in which every text is clean."""
        return msgspec.convert(self._clean(msgspec.to_builtins(report), ""), type(report))

    def _clean(self, value: Any, field: str) -> Any:
        if isinstance(value, dict) and field == "constants":
            return {name: self.removed_from_text(text, with_arguments=False) for name, text in value.items()}
        if isinstance(value, dict):
            return {name: self._clean(item, name) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._clean(item, field) for item in value]
        if isinstance(value, str) and field in _QUOTING_FIELDS:
            # Truncate only after redacting, or half of a secret would go unrecognised.
            return self.removed_from_text(value)[: _MAX_CHARACTERS.get(field)]
        if isinstance(value, str) and field in ("test", "written_files"):
            return self.removed_from_text(value, with_arguments=False)
        return value

    def removed_from_text(self, text: str, with_arguments: bool = True) -> str:
        """A message without the secrets, and unless told otherwise without the command's hidden arguments."""
        text = self._without_fragments(text)
        known = self._secrets
        if with_arguments:
            known = known | self._arguments
        for secret in sorted(known, key=len, reverse=True):
            text = text.replace(secret, HIDDEN)
        for pattern in _LOOKS_SECRET:
            text = pattern.sub(rf"\g<1>{HIDDEN}", text)
        return redact(text)

    def _without_fragments(self, text: str) -> str:
        """Hide each fragment of a secret: pytest and Python shorten a long value, and still show most of it."""
        hidden: set[int] = set()
        for start, fragment in enumerate(_fragments(text)):
            if fragment in self._fragments:
                hidden.update(range(start, start + _FRAGMENT_LENGTH))
        runs = groupby(range(len(text)), key=hidden.__contains__)
        return "".join(HIDDEN if is_hidden else "".join(text[at] for at in run) for is_hidden, run in runs)


def _chooses_code(flag: str, earlier: Sequence[str]) -> bool:
    """Whether a flag's value names a module or tests, which the report names anyway. Elsewhere, `-k` may be a key."""
    programs = [os.path.basename(word) for word in earlier]
    if "pytest" in programs:
        return flag in ("-m", "-k")
    return flag == "-m" and bool(programs) and programs[-1].startswith("python")


def _fragments(text: str) -> list[str]:
    return [text[start : start + _FRAGMENT_LENGTH] for start in range(len(text) - _FRAGMENT_LENGTH + 1)]


def _spellings(text: str) -> set[str]:
    """A text as it is, and as Python, JSON and a URL escape it."""
    data = os.fsencode(text)
    return {text, repr(text)[1:-1], ascii(text)[1:-1], repr(data)[2:-1], json.dumps(text)[1:-1], quote(data, safe="")}


def errors_in(output: str) -> str:
    """The lines of a command's output that name an error or a frame of its traceback, but for tritonpack's own."""
    lines = [line for line in output.splitlines() if _ERROR_LINE.match(line)]
    return "".join(f"{line}\n" for line in lines if f'File "{PACKAGE}' not in line)


def _may_be_secret(value: str) -> bool:
    """Whether a value may be a secret. Many variables named for one only say where it is, or whether to use it."""
    is_setting = _HARMLESS_WORD.fullmatch(value) or (value.startswith("/") and os.path.exists(value))
    return len(value) >= _SHORTEST_SECRET and not is_setting

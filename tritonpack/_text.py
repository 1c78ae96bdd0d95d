"""Decoding text files, and formatting text for messages."""

import json
import re
from collections.abc import Iterable
from difflib import get_close_matches, unified_diff

_URL_SECRETS = re.compile(r"(?<=://)[^/\s]*@")
_URL_QUERY = re.compile(r"(?<=[\w/])\?[\w.%-]+=[^\s'\")]*")
_URL_PATH = re.compile(r"(://[^/?#]*)[^?#]*?([^/?#]+\.whl)?([?#].*?)?(?=,\w+://|$)", re.DOTALL)
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def encoding_of(head: bytes) -> str:
    """The form of Unicode of a file that starts with these bytes. A legacy code page is taken for UTF-8."""
    # Rotating a log by truncation leaves NULs at its start, which would pass for UTF-32.
    if head.startswith(bytes(4)):
        return "utf-8"
    return json.detect_encoding(head)


def decode(data: bytes, errors: str = "replace") -> str:
    """Decode a file in UTF-8, UTF-16 or UTF-32. A legacy code page keeps its ASCII, and the rest becomes U+FFFD."""
    text = data.decode(encoding_of(data), errors)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def redact(text: str) -> str:
    """Remove credentials and signed queries from every URL in `text`."""
    return _URL_QUERY.sub("", _URL_SECRETS.sub("", text))


def without_url_paths(argument: str) -> str:
    """Cut each URL in an argument to its host and any wheel's name. Some indexes have their token in the path."""
    return _URL_PATH.sub(r"\1/***/\2", redact(argument))


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey or XML would reject."""
    return _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], text)


def shorten(text: str, limit: int = 300) -> str:
    """Cut a text that is too long for a message."""
    if len(text) <= limit:
        return text
    return text[: limit - 3] + "..."


def listing(items: Iterable[object], limit: int = 6) -> str:
    """Join `items`, counting those past `limit` instead of naming them."""
    names = [shorten(str(item), 200) for item in items]
    named = ", ".join(names[:limit])
    if len(names) <= limit:
        return named
    return f"{named} and {len(names) - limit} more"


def changed_lines(old: str, new: str) -> list[str]:
    """The lines that were removed or added, each after its sign."""
    diff = list(unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm=""))
    below_header = diff[2:]
    return [f"{line[0]} {line[1:].strip()}" for line in below_header if line[0] in "+-"]


def size_text(size: int) -> str:
    """A size in the unit that suits it."""
    for unit, factor in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= factor:
            return f"{size / factor:.1f} {unit}"
    return f"{size} B"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A hint that names the closest choice, or all of them."""
    known = list(choices)
    if close := get_close_matches(word, known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {listing(known, 30)}."


def count(number: int, noun: str) -> str:
    """A number with its noun, in the singular or the plural."""
    if number == 1:
        return f"{number} {noun}"
    return f"{number} {noun}s"


def qualified(text: str, estimated: bool) -> str:
    """Mark what has not been measured, so that it is never read as a fact."""
    if text and estimated:
        return f"{text} (an estimate)"
    return text

"""Text as people save it, and text as people read it."""

import codecs
import re
from collections.abc import Iterable

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_URL_SECRETS = re.compile(r"(?<=://)[^/\s]*@")
_URL_QUERY = re.compile(r"(?<=[\w/])\?[\w.%-]+=[^\s'\")]*")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def sniff_encoding(head: bytes) -> str:
    """Tell UTF-16 and UTF-32 from UTF-8 by the byte order mark or, failing that, by where the NULs are."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding
    sample = head[:4096]
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) // 4 and min(even, odd) < max(even, odd) // 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8-sig"


def decode(data: bytes) -> str:
    """Decode a small text file, whichever editor saved it."""
    try:
        text = data.decode(sniff_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def redact(text: str) -> str:
    """Remove credentials and signed queries from every URL in `text`."""
    return _URL_QUERY.sub("", _URL_SECRETS.sub("", text))


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey or XML would reject."""
    return _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], text)


def shorten(text: str, limit: int = 300) -> str:
    """Cut a text that is too long for a message."""
    return text if len(text) <= limit else text[: limit - 3] + "..."


def listing(items: Iterable[object], limit: int = 6) -> str:
    """Join `items`, counting those past `limit` instead of naming them."""
    names = [shorten(str(item), 200) for item in items]
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def changed_lines(old: str, new: str) -> list[str]:
    """The lines that were removed or added, each after its sign."""
    from difflib import unified_diff

    lines = list(unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm=""))[2:]
    return [f"{line[0]} {line[1:].strip()}" for line in lines if line[0] in "+-"]


def size_text(size: int) -> str:
    """A size in the unit that suits it."""
    for unit, factor in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= factor:
            return f"{size / factor:.1f} {unit}"
    return f"{size} B"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A hint that names the closest choice, or all of them."""
    from difflib import get_close_matches

    known = list(choices)
    close = get_close_matches(word, known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {listing(known, 30)}."


def count(number: int, noun: str) -> str:
    """A number with its noun, in the singular or the plural."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def qualified(text: str, estimated: bool) -> str:
    """Mark what has not been measured, so that it is never read as a fact."""
    return f"{text} (an estimate)" if text and estimated else text

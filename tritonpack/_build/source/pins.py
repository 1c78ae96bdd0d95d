"""What a source tree says of its own prebuilt inputs: which ones it wants, and their hashes."""

import json
import re
from collections.abc import Callable
from pathlib import Path

from ..._catalog.catalog import CatalogEntry
from ..._catalog.recipe import Input, Source
from ..._catalog.source_inputs import placeholder, source_of
from ..._errors import SourceBuildError

# Gives the text of a file of the source, or None if there is no such file.
Reader = Callable[[str], str | None]


def reader_of(tree: Path) -> Reader:
    """Read the files of a folder."""

    def read(name: str) -> str | None:
        path = tree / name
        if not path.is_file():
            return None
        return path.read_text(encoding="utf-8", errors="replace")

    return read


def read_pins(entry: CatalogEntry, read: Reader) -> dict[str, str]:
    """Read the pins from the source itself, since another commit may want another LLVM."""
    source = source_of(entry)
    pins = {}
    for name, pin in source.pins.items():
        text = read(pin.file) or ""
        if pin.key is not None:
            text = _json_value(text, pin.key)
        found = re.search(pin.pattern, text)
        if pin.optional and (found is None or _is_unpublished(name, source, read)):
            continue
        if found is None or not re.fullmatch(r"[\w.-]+", found.group(1) or ""):
            raise SourceBuildError(
                f"This source has no {name} pin in {pin.file}.",
                f"Use the recipe of the release nearest to it, or correct source.pins.{name} in {entry.path}.",
            )
        pins[name] = found.group(1)
    return pins


def read_checksum(item: Input, read: Reader) -> str | None:
    """The SHA-256 that the source gives for an input, if it gives one."""
    if item.checksum is None:
        return None
    text = _json_value(read(item.checksum.file) or "", item.checksum.key).lower()
    if not re.fullmatch("[0-9a-f]{64}", text):
        return None
    return text


def _is_unpublished(pin_name: str, source: Source, read: Reader) -> bool:
    """Whether the inputs that name a pin have yet to get their checksums, as before upstream has built them."""
    items = [item for item in source.inputs if placeholder(pin_name) in (item.url or "")]
    return bool(items) and all(item.checksum and not read_checksum(item, read) for item in items)


def _json_value(text: str, key: str) -> str:
    """The value at a dotted path of keys, as text. It is empty if there is none."""
    try:
        value = json.loads(text.removeprefix("\ufeff"))
        for part in key.split("."):
            value = value[part]
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""
    return str(value) if isinstance(value, str | int) else ""

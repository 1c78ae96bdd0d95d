"""The shared `[source]` tables that recipes name."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from .._errors import UsageError
from .._schema import Schema
from .._text import suggestion
from .documents import check_keys, read
from .recipe import Source


class _Profile(Schema, frozen=True):
    schema: Literal[1]
    source: Source


class Profiles:
    """The profiles in the `profiles` subfolder of each folder. The first to have a name wins."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = [folder / "profiles" for folder in folders]
        self._expanded: dict[Path, dict[str, Any]] = {}

    def expand(self, source: dict[str, Any], path: Path, within: tuple[Path, ...] = ()) -> dict[str, Any]:
        """The `[source]` of the file at `path`, laid over the profiles that it names, in order.

        `within` are the profiles that are being expanded already.
        """
        own = dict(source)
        names = own.pop("profiles", [])
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            message = f"{path}: source.profiles: expected a list of names."
            raise UsageError(message, 'Write it like ["triton-3.5"].')
        merged: dict[str, Any] = {}
        for name in names:
            profile = self._find(name, path)
            if profile in within:
                message = f"{path}: source.profiles: {name!r} includes itself."
                raise UsageError(message, "Remove it from that list.")
            if profile not in self._expanded:
                unexpanded = _read_source(profile)
                self._expanded[profile] = self.expand(unexpanded, profile, (*within, profile))
            merged = _merged(merged, self._expanded[profile])
        return _merged(merged, own)

    def _find(self, name: str, named_in: Path) -> Path:
        if re.fullmatch(r"[\w.+-]+", name):
            for folder in self._folders:
                path = folder / f"{name}.toml"
                if path.is_file():
                    return path
        known = {path.stem for folder in self._folders for path in folder.glob("*.toml")}
        message = f"{named_in}: source.profiles: there is no profile {name!r}."
        raise UsageError(message, suggestion(name, sorted(known)))


def _read_source(profile: Path) -> dict[str, Any]:
    """A profile's own `[source]`, with its keys checked."""
    data = read(profile)
    source = data.get("source")
    if "schema" not in data or not isinstance(source, dict):
        hint = "Give it `schema = 1` and a [source] table."
        raise UsageError(f"{profile} is not a profile.", hint)
    settings = {key: value for key, value in source.items() if key != "profiles"}
    check_keys(profile, data | {"source": settings}, _Profile)
    return source


def _merged(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    """Merge tables key by key, and `inputs` by name and CPU. Any other value is replaced."""
    merged = dict(base)
    for key, value in top.items():
        below = base.get(key)
        if isinstance(below, dict) and isinstance(value, dict):
            merged[key] = _merged(below, value)
        elif key == "inputs" and isinstance(below, list) and isinstance(value, list):
            by_identity = {_input_identity(item): item for item in (*below, *value)}
            merged[key] = list(by_identity.values())
        else:
            merged[key] = value
    return merged


def _input_identity(item: object) -> str:
    """What tells one input from another. It is text, since unchecked values may not be hashable."""
    if isinstance(item, dict):
        return repr((item.get("name"), item.get("arch")))
    return repr(item)

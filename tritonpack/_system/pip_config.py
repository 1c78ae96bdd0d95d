"""The network settings that pip would use here, read from the same files and variables."""

import configparser
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from .._errors import UsageError
from .._text import decode

_SECTIONS = ("global", "install", "download")
_FILE_NAME = "pip.ini" if os.name == "nt" else "pip.conf"


class Sources(NamedTuple):
    """Where pip looks for files. `main_index` is empty where that is PyPI."""

    main_index: str
    extra_indexes: Sequence[str] = ()
    find_links: Sequence[str] = ()
    no_index: bool = False


class PipConfig:
    """pip's settings, by the names of its flags."""

    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        files = [_read(path) for path in _config_files() if path.is_file()]
        for section in _SECTIONS:
            for file in files:
                if not file.has_section(section):
                    continue
                for key, value in file.items(section):
                    self._values[key.removeprefix("--").replace("_", "-")] = value
        for name, value in os.environ.items():
            if name.startswith("PIP_") and value:
                self._values[name.removeprefix("PIP_").lower().replace("_", "-")] = value

    def sources(self, index_url: str | None) -> Sources:
        """pip's own sources or, if `index_url` is given, that alone."""
        if index_url:
            return Sources(index_url)
        extra_indexes, find_links = self.as_list("extra-index-url"), self.as_list("find-links")
        return Sources(self.text("index-url"), extra_indexes, find_links, self.flag("no-index"))

    def text(self, key: str) -> str:
        """A setting, or an empty string."""
        return self._values.get(key, "").strip()

    def as_list(self, key: str) -> list[str]:
        """A setting that holds a list."""
        return self.text(key).split()

    def flag(self, key: str) -> bool:
        """A setting that is on or off."""
        return self.text(key).lower() in ("1", "true", "yes", "on")

    def number(self, key: str, default: float) -> float:
        """A setting that holds a number."""
        text = self.text(key)
        if not text:
            return float(default)
        try:
            return float(text)
        except ValueError:
            problem = f"pip's setting {key!r} is not a number."
            raise UsageError(problem, "See `pip config debug`.") from None


def _config_files() -> Iterator[Path]:
    """The files that pip reads, from the lowest precedence to the highest."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return
    yield from _system_files()
    # A file that the variable names takes the place of the user's.
    if not named or not Path(named).exists():
        yield from _user_files()
    yield Path(sys.prefix, _FILE_NAME)
    if named:
        yield Path(named)


def _system_files() -> Iterator[Path]:
    if os.name == "nt":
        folders = [os.environ.get("PROGRAMDATA", "C:/ProgramData")]
    else:
        folders = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    for folder in folders:
        yield Path(folder, "pip", _FILE_NAME)
    yield Path("/etc/pip.conf")


def _user_files() -> Iterator[Path]:
    home = Path(os.path.expanduser("~"))
    if os.name == "nt":
        yield home / "pip" / _FILE_NAME
        config_home = os.environ.get("APPDATA")
    else:
        yield home / ".pip" / _FILE_NAME
        config_home = os.environ.get("XDG_CONFIG_HOME")
    yield Path(config_home or str(home / ".config"), "pip", _FILE_NAME)
    yield home / "Library/Application Support/pip" / _FILE_NAME


def _read(path: Path) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(decode(path.read_bytes()))
    except (configparser.Error, OSError):
        # The parser's own message quotes the line, which may hold a password.
        problem = f"Cannot read pip's configuration in {path}."
        raise UsageError(problem, "`pip config debug` shows why.") from None
    return parser

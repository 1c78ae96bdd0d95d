"""A conda environment: the packages that its `conda-meta` records, and the tool behind it."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from .._wheels.dist_info import UNHASHED, Row, record_digest

_META = "conda-meta"
_TOOLS = ("conda", "mamba", "micromamba")
_LOGGED_COMMAND = re.compile(
    r"(?m)^# cmd: (?:.*?[/\\])??_?(conda|mamba|micromamba)(?:\.exe|/__main__\.py)?"
    r" (?:create|env|install|remove|uninstall|update|upgrade|-)"
)
_SHA256 = re.compile(r"[0-9a-f]{64}")
# A private channel's address may hold a token, and is in the user's configuration anyway.
_PUBLIC_CHANNEL = re.compile(r"(?:^|/)(conda-forge|pytorch|pytorch-nightly)(?:/[\w-]*)?$")


class _File(msgspec.Struct):
    path: str = msgspec.field(name="_path")
    path_type: str = ""
    sha256: str | None = None
    sha256_in_prefix: str | None = None
    size_in_bytes: int | None = None
    prefix_placeholder: str | None = None

    @property
    def row(self) -> Row:
        """What RECORD would say of the file, with the environment's path written into it."""
        digest = self.sha256_in_prefix
        if digest is None and not self.prefix_placeholder:
            digest = self.sha256
        # Python writes a .pyc again whenever it likes.
        may_change = self.path.endswith(".pyc") or self.path_type == "softlink"
        if may_change or digest is None or not _SHA256.fullmatch(digest):
            return UNHASHED
        return Row(record_digest(digest), str(self.size_in_bytes or ""))


class _Files(msgspec.Struct):
    paths: list[_File] = []


class CondaPackage(msgspec.Struct):
    """One record in `conda-meta`. `files` are by their paths from the environment's folder."""

    name: str
    version: str
    build: str
    channel: str | None = None
    files: list[str] = []
    paths_data: _Files = msgspec.field(default_factory=_Files)
    extracted_package_dir: str | None = None

    @property
    def public_channel(self) -> str | None:
        """The name of the package's channel, if that is a public one."""
        found = _PUBLIC_CHANNEL.search(self.channel or "")
        return found.group(1) if found else None

    def rows_under(self, folder: str) -> dict[str, Row]:
        """The hash of each of the package's files in a folder, by its path from there."""
        hashed = {file.path: file.row for file in self.paths_data.paths}
        start = f"{folder}/"
        inside = [path for path in self.files if path.startswith(start)]
        return {path.removeprefix(start): hashed.get(path, UNHASHED) for path in inside}


class PixiProject(msgspec.Struct):
    """The project that an environment of pixi's belongs to."""

    manifest_path: str
    environment_name: str


@dataclass(frozen=True)
class CondaPrefix:
    """The folder of a conda environment."""

    folder: Path

    @classmethod
    def around(cls, path: Path) -> "CondaPrefix | None":
        """The conda environment that is this folder or holds it, if one does."""
        for folder in (path, *path.parents):
            if os.path.isdir(folder / _META):
                return cls(folder)
        return None

    def relative_path(self, path: Path) -> str:
        """A path inside the environment, as its records write it."""
        return path.relative_to(self.folder).as_posix()

    def owner_of(self, path: Path) -> CondaPackage | None:
        """The package that installed a file, even if the file is gone or has been replaced."""
        if not path.is_relative_to(self.folder):
            return None
        relative = self.relative_path(path)
        for package in self._packages_mentioning(relative):
            if relative in package.files:
                return package
        return None

    def _packages_mentioning(self, text: str) -> Iterator[CondaPackage]:
        """The packages whose records hold a text. The other records are not even parsed."""
        for file in sorted((self.folder / _META).glob("*.json")):
            try:
                record = file.read_bytes()
                if text.encode(errors="replace") in record:
                    yield msgspec.json.decode(record, type=CondaPackage)
            except (OSError, msgspec.DecodeError):
                continue

    def cached_original(self, package: CondaPackage, file: Path) -> Path | None:
        """The folder in conda's cache that a file is a hard link into, if it is one."""
        unpacked = Path(package.extracted_package_dir or "")
        original = unpacked / self.relative_path(file)
        if unpacked.name != f"{package.name}-{package.version}-{package.build}":
            return None
        if os.path.isfile(original) and os.path.isfile(file) and original.samefile(file):
            return unpacked
        return None

    @property
    def is_writable(self) -> bool:
        """Whether this user can have conda change the environment."""
        return os.access(self.folder / _META, os.W_OK)

    @cached_property
    def pixi(self) -> PixiProject | None:
        """The environment's pixi project, if pixi made it."""
        try:
            record = (self.folder / _META / "pixi").read_bytes()
            return msgspec.json.decode(record, type=PixiProject)
        except (OSError, msgspec.DecodeError):
            return None

    @cached_property
    def tool(self) -> str:
        """The command for the tool that last changed the environment, or else for one that this user has."""
        used = self._tools_in_history()
        for name in (*used, *_TOOLS):
            if shutil.which(name):
                return name
            # A shell's hook defines a function, which no search of PATH finds.
            for variable in ("CONDA_EXE", "MAMBA_EXE"):
                if Path(os.environ.get(variable, "")).stem == name:
                    return os.environ[variable]
        return used[0] if used else "conda"

    def _tools_in_history(self) -> list[str]:
        """The tools that have changed the environment, each once, the latest first."""
        try:
            history = (self.folder / _META / "history").read_text("utf-8", errors="replace")
        except OSError:
            return []
        tools = []
        for tool in reversed(_LOGGED_COMMAND.findall(history)):
            if tool not in tools:
                tools.append(tool)
        return tools

"""Distributions as an installer has left them in site-packages.

These are read as a wheel's `.dist-info` is, because they may be damaged. `importlib.metadata`
raises on METADATA that is not UTF-8, and since Python 3.12 hides the files that have gone missing.
"""

import csv
import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .._errors import BadWheelError
from .dist_info import MetadataFields, Row, parse_record

_INSTALLERS_FILES = ("INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json")


class Distribution(NamedTuple):
    """An installed distribution. `files` are by their paths from site-packages."""

    name: str
    version: str
    requires: list[str]
    files: dict[str, Row]
    folder: Path

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def owns(self, package: str) -> bool:
        """Whether the distribution installed a package itself, as against a plug-in inside that package."""
        return f"{package}/__init__.py" in self.files


def installed_into(site: Path, package: str) -> Iterator[Distribution]:
    """The distributions whose RECORD lists a file in a package's folder."""
    for folder in _dist_info_folders(site):
        try:
            record = (folder / "RECORD").read_bytes()
            if not _lists_files_of(package, record):
                continue
            metadata = MetadataFields((folder / "METADATA").read_bytes())
            files = parse_record(record)
        except (OSError, BadWheelError):
            continue
        requires = metadata.all("Requires-Dist")
        yield Distribution(metadata.get("Name"), metadata.get("Version"), requires, files, folder)


def requiring(site: Path, name: str) -> Iterator[tuple[str, str]]:
    """The requirements in a folder that mention a name, as ("torch 2.7.0", "triton==3.3.0")."""
    for folder in _dist_info_folders(site):
        try:
            metadata = MetadataFields((folder / "METADATA").read_bytes())
        except OSError:
            continue
        for requirement in metadata.all("Requires-Dist"):
            if name in requirement.lower():
                yield f"{metadata.get('Name')} {metadata.get('Version')}", requirement


def _dist_info_folders(site: Path) -> list[Path]:
    # One that starts with ~ was left behind by an interrupted pip.
    return sorted(site.glob("[!~]*.dist-info"))


def _lists_files_of(package: str, record: bytes) -> bool:
    """Whether a line of RECORD starts with a package's folder. This is quicker than parsing it."""
    lines = b"\n" + record
    folder = f"{package}/".encode()
    return b"\n" + folder in lines or b'\n"' + folder in lines


def pack(installed: Distribution, rows: dict[str, Row], path: Path) -> None:
    """Write these files of a distribution back into a wheel, with the hashes that they had."""
    site = installed.folder.parent
    dist_info = installed.folder.name
    left_out = {f"{dist_info}/{name}" for name in _INSTALLERS_FILES}
    record = io.StringIO()
    record_writer = csv.writer(record, lineterminator="\n")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        for name, row in rows.items():
            if row.digest and name not in left_out and _is_inside_site(name):
                archive.write(site / name, name)
                record_writer.writerow((name, *row))
        archive.writestr(f"{dist_info}/RECORD", f"{record.getvalue()}{dist_info}/RECORD,,\n")


def _is_inside_site(name: str) -> bool:
    path = Path(name)
    return ".." not in path.parts and not path.is_absolute()

"""Distributions as an installer has left them in site-packages."""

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
    """An installed distribution, as its `.dist-info` describes it. `files` are by their paths from site-packages."""

    name: str
    version: str
    requires: list[str]
    files: dict[str, Row]
    folder: Path

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def owns(self, package: str) -> bool:
        """Whether it installed a package itself, as against a plug-in inside it."""
        return f"{package}/__init__.py" in self.files


def installed_into(site: Path, package: str) -> Iterator[Distribution]:
    """The distributions whose RECORD lists a file in a package's folder."""
    for folder in sorted(site.glob("[!~]*.dist-info")):
        try:
            record = (folder / "RECORD").read_bytes()
            if not any(start + package.encode() + b"/" in b"\n" + record for start in (b"\n", b'\n"')):
                continue
            metadata = MetadataFields((folder / "METADATA").read_bytes())
            files = parse_record(record)
        except (OSError, BadWheelError):
            continue
        yield Distribution(metadata.get("Name"), metadata.get("Version"), metadata.all("Requires-Dist"), files, folder)


def requiring(site: Path, name: str) -> Iterator[tuple[str, str]]:
    """Each requirement in a folder that mentions a name, after the title of the distribution that has it."""
    for file in sorted(site.glob("[!~]*.dist-info/METADATA")):
        try:
            metadata = MetadataFields(file.read_bytes())
        except (OSError, BadWheelError):
            continue
        for requirement in metadata.all("Requires-Dist"):
            if name in requirement.lower():
                yield f"{metadata.get('Name')} {metadata.get('Version')}", requirement


def pack(installed: Distribution, rows: dict[str, Row], path: Path) -> None:
    """Write these files of a distribution back into a wheel. Their hashes are carried over, not recomputed."""
    site, dist_info, record = installed.folder.parent, installed.folder.name, io.StringIO()
    left_out = {f"{dist_info}/{name}" for name in _INSTALLERS_FILES}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        for name, row in rows.items():
            if row.digest and name not in left_out and ".." not in Path(name).parts and not Path(name).is_absolute():
                archive.write(site / name, name)
                csv.writer(record, lineterminator="\n").writerow((name, *row))
        archive.writestr(f"{dist_info}/RECORD", f"{record.getvalue()}{dist_info}/RECORD,,\n")

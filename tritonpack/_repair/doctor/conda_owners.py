"""Which installed packages are conda's, and their true hashes."""

from pathlib import Path
from typing import NamedTuple

from ..._system.conda import CondaPackage, CondaPrefix
from ..._system.hashing import sha256_file
from ..._wheels.dist_info import Row, hex_digest
from ..._wheels.installed import Distribution, installed_into


class CondaOwner(NamedTuple):
    """A package of conda's. `distribution` has conda's hashes, since conda edits binaries after RECORD is written."""

    prefix: CondaPrefix
    package: CondaPackage
    distribution: Distribution


def conda_owner(site: Path, name: str) -> CondaOwner | None:
    """conda's package for a folder of site-packages, unless another installer has since replaced it."""
    prefix = CondaPrefix.around(site)
    if prefix is None:
        return None
    package = prefix.owner_of(site / name / "__init__.py")
    if package is None:
        return None
    rows = package.rows_under(prefix.place_of(site))
    installed = [distribution for distribution in installed_into(site, name) if distribution.owns(name)]
    own = next((distribution for distribution in installed if _is_condas(distribution, rows)), None)
    if own is not None:
        return CondaOwner(prefix, package, own._replace(version=package.version, files=rows))
    if installed and not _has_egg_info(site, rows):
        return None
    folder = site / f"{name}-{package.version}.dist-info"
    return CondaOwner(prefix, package, Distribution(name, package.version, [], rows, folder))


def _is_condas(distribution: Distribution, rows: dict[str, Row]) -> bool:
    """pip leaves conda's record behind when it replaces a package, even by one of the same version."""
    record = rows.get(f"{distribution.folder.name}/RECORD")
    if record is None:
        return False
    if sha256_file(distribution.folder / "RECORD") == hex_digest(record.digest):
        return True
    try:
        return (distribution.folder / "INSTALLER").read_bytes().strip() == b"conda"
    except OSError:
        return False


def _has_egg_info(site: Path, rows: dict[str, Row]) -> bool:
    return any(".egg-info" in path and (site / path).exists() for path in rows)

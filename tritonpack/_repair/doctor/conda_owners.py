"""Which installed packages are conda's, and their true hashes."""

from pathlib import Path
from typing import NamedTuple

from ..._system.conda import CondaPackage, CondaPrefix
from ..._system.hashing import sha256_file
from ..._wheels.dist_info import Row, hex_digest
from ..._wheels.installed import Distribution, installed_into


class CondaOwner(NamedTuple):
    """A package of conda's.

    `distribution` has conda's hashes, since conda edits binaries after RECORD is written.
    """

    prefix: CondaPrefix
    package: CondaPackage
    distribution: Distribution


def conda_owner(site: Path, name: str) -> CondaOwner | None:
    """conda's package for a folder of site-packages, unless another installer has replaced it."""
    prefix = CondaPrefix.around(site)
    if prefix is None:
        return None
    package = prefix.owner_of(site / name / "__init__.py")
    if package is None:
        return None
    rows = package.rows_under(prefix.place_of(site))
    owners = [claimant for claimant in installed_into(site, name) if claimant.owns(name)]
    for owner in owners:
        if _is_condas(owner, rows):
            return CondaOwner(prefix, package, owner._replace(version=package.version, files=rows))
    if owners and not _has_egg_info(site, rows):
        return None
    # conda's package has no `.dist-info` that can be read, so its own record stands in.
    folder = site / f"{name}-{package.version}.dist-info"
    return CondaOwner(prefix, package, Distribution(name, package.version, [], rows, folder))


def _is_condas(distribution: Distribution, rows: dict[str, Row]) -> bool:
    """Whether conda installed a distribution.

    conda's record does not tell: pip leaves that behind when it replaces a package.
    """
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

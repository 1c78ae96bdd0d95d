"""Reading installed packages from their files, without importing them.

This finds damaged files, the packages that conda owns, packs, torch's build, and constraints on Triton's version.
"""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ..._catalog.catalog import Catalog
from ..._catalog.choice import Demand
from ..._catalog.pack_record import (
    FOLDER_PREFIX,
    MAKE_IT_AGAIN,
    MAX_RECORD_BYTES,
    RECORD_FILE,
    PackRecord,
    parse_pack_record,
)
from ..._errors import BadWheelError
from ..._system import parallel
from ..._system.conda import CondaPackage, CondaPrefix
from ..._system.folders import sha256_file
from ..._triton.platform import WINDOWS, Platform
from ..._wheels.dist_info import Row, hex_digest
from ..._wheels.installed import Distribution, installed_into, requiring

# Such as `cuda: Optional[str] = '12.8'`, or `hip = None`.
_ASSIGNMENT = re.compile(r"(?m)^(\w+)(?::[^=\n]+)? *= *(?:None|['\"](.*)['\"])")


class CondaOwner(NamedTuple):
    """A package that conda installed.

    `distribution` has conda's hashes, since conda edits binaries after RECORD is written.
    """

    prefix: CondaPrefix
    package: CondaPackage
    distribution: Distribution


class FoundPack(NamedTuple):
    """A pack's folder, and the distribution that installed it. With no `record`, `error` says why."""

    folder: Path
    owner: Distribution | None
    record: PackRecord | None
    error: BadWheelError | None

    def __str__(self) -> str:
        if self.owner is not None:
            return str(self.owner)
        return self.folder.name


def damage_in_triton(catalog: Catalog, owner: Distribution) -> dict[str, str]:
    """The damaged files in `triton/`, but for those whose hash upstream recorded wrongly."""
    misrecorded = set()
    known = catalog.of_series(owner.version)
    if known is not None and known.recipe.version == owner.version:
        misrecorded = {f"triton/{name}" for name in known.recipe.misrecorded}
    return damaged_files(owner, "triton/", ignored=misrecorded)


def damaged_files(owner: Distribution, prefix: str, ignored: Collection[str] = ()) -> dict[str, str]:
    """Each file under a prefix that "differs" from RECORD or "is missing", in the order of their names."""
    hashed = [name for name, row in owner.files.items() if hex_digest(row.digest)]
    names = [name for name in hashed if name.startswith(prefix) and name not in ignored]
    # The largest go first, so that no thread starts on one when the others have finished.
    names.sort(key=lambda name: len(owner.files[name].size), reverse=True)
    faults = parallel.run_all(partial(_fault_of, owner), names)
    damage = {name: fault for name, fault in zip(names, faults, strict=True) if fault is not None}
    return dict(sorted(damage.items()))


def conda_owner(site: Path, name: str) -> CondaOwner | None:
    """conda's package for a folder of site-packages, unless another installer has replaced it."""
    prefix = CondaPrefix.around(site)
    if prefix is None:
        return None
    package = prefix.owner_of(site / name / "__init__.py")
    if package is None:
        return None
    rows = package.rows_under(prefix.relative_path(site))
    owners = [claimant for claimant in installed_into(site, name) if claimant.owns(name)]
    for owner in owners:
        if _is_condas(owner, rows):
            return CondaOwner(prefix, package, owner._replace(version=package.version, files=rows))
    if owners and not _has_egg_info(site, rows):
        return None
    # conda's package has no `.dist-info` that can be read, so conda's own record is used.
    folder = site / f"{name}-{package.version}.dist-info"
    return CondaOwner(prefix, package, Distribution(name, package.version, [], rows, folder))


def installer_is_conda(dist_info: Path) -> bool:
    """Whether a distribution's INSTALLER file names conda."""
    try:
        return (dist_info / "INSTALLER").read_bytes().strip() == b"conda"
    except OSError:
        return False


def find_packs(search_path: Iterable[Path]) -> list[FoundPack]:
    """Each pack on a search path, even one that has lost its folder or its `.pth` file."""
    folders: dict[str, Path] = {}
    for site in search_path:
        for path in sorted(site.glob(f"{FOLDER_PREFIX}*")):
            folders.setdefault(path.stem, site / path.stem)
    packs = map(_read_pack, folders.values())
    # An installer may leave a folder with nothing but bytecode in it.
    return [pack for pack in packs if pack.owner is not None or pack.record is not None]


def read_version_file(torch: Path) -> dict[str, str | None]:
    """What torch's version.py assigns, by name."""
    file = torch / "version.py"
    if not os.path.isfile(file):
        return {}
    assignments = _ASSIGNMENT.findall(file.read_text(errors="replace"))
    return {name: value or None for name, value in assignments}


def required_triton(torch: Distribution, platform: Platform) -> Requirement | None:
    """The Triton that torch's metadata requires on a platform."""
    for text in torch.requires:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue
        is_optional = "extra" in str(requirement.marker)
        is_for_another_system = platform.system == WINDOWS and "windows" not in requirement.name
        if "triton" in requirement.name and not is_optional and not is_for_another_system:
            return requirement
    return None


def constraints_in(folders: Iterable[Path], distribution: str, markers: Mapping[str, str]) -> tuple[Demand, ...]:
    """What every package but torch requires of Triton's version. `markers` describe the Python that they are for."""
    constraints = []
    for folder in folders:
        for package, requirement in requiring(folder, "triton"):
            constraint = Demand(package, _specifier(requirement, distribution, markers))
            if constraint.specifier and not package.startswith("torch ") and constraint not in constraints:
                constraints.append(constraint)
    return tuple(constraints)


def _fault_of(owner: Distribution, name: str) -> str | None:
    try:
        digest = sha256_file(owner.folder.parent / name)
    except OSError:
        return "is missing"
    if digest != hex_digest(owner.files[name].digest):
        return "differs"
    return None


def _is_condas(distribution: Distribution, rows: dict[str, Row]) -> bool:
    """Whether conda installed a distribution.

    conda's record does not tell: pip leaves that behind when it replaces a package.
    """
    record = rows.get(f"{distribution.folder.name}/RECORD")
    if record is None:
        return False
    if sha256_file(distribution.folder / "RECORD") == hex_digest(record.digest):
        return True
    return installer_is_conda(distribution.folder)


def _has_egg_info(site: Path, rows: dict[str, Row]) -> bool:
    return any(".egg-info" in path and (site / path).exists() for path in rows)


def _read_pack(folder: Path) -> FoundPack:
    owner = next(installed_into(folder.parent, folder.name), None)
    try:
        with (folder / RECORD_FILE).open("rb") as file:
            record = parse_pack_record(file.read(MAX_RECORD_BYTES))
    except OSError as error:
        unreadable = BadWheelError(f"{RECORD_FILE} cannot be read: {error.strerror}", MAKE_IT_AGAIN)
        return FoundPack(folder, owner, None, unreadable)
    except BadWheelError as error:
        return FoundPack(folder, owner, None, error)
    return FoundPack(folder, owner, record, None)


def _specifier(text: str, distribution: str, markers: Mapping[str, str]) -> str:
    """The versions that a requirement allows, or nothing if it does not apply."""
    try:
        requirement = Requirement(text)
        applies = requirement.marker is None or requirement.marker.evaluate({**markers, "extra": ""})
    except (ValueError, KeyError):
        return ""
    if applies and canonicalize_name(requirement.name) == distribution:
        return str(requirement.specifier)
    return ""

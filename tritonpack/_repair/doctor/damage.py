"""Which files of an installed Triton or pack are not as its owner's record says."""

from functools import partial

from ..._catalog.catalog import Catalog
from ..._system import parallel
from ..._system.hashing import sha256_file
from ..._wheels.dist_info import hex_digest
from ..._wheels.installed import Distribution


def find_damage(catalog: Catalog, owner: Distribution) -> dict[str, str]:
    """Each file in `triton/` that "differs" or "is missing", in the order of their names."""
    return _damage_among(owner, _files_to_compare(catalog, owner))


def damaged_files(owner: Distribution, prefix: str) -> dict[str, str]:
    """The same for the files whose paths start so."""
    hashed = [name for name, row in owner.files.items() if hex_digest(row.digest)]
    return _damage_among(owner, [name for name in hashed if name.startswith(prefix)])


def _damage_among(owner: Distribution, names: list[str]) -> dict[str, str]:
    # The largest go first, so that no thread starts on one when the others have finished.
    names.sort(key=lambda name: len(owner.files[name].size), reverse=True)
    faults = parallel.run_all(partial(_fault_of, owner), names)
    damage = {name: fault for name, fault in zip(names, faults, strict=True) if fault is not None}
    return dict(sorted(damage.items()))


def _files_to_compare(catalog: Catalog, owner: Distribution) -> list[str]:
    """The files that have a hash on record, but for those whose hash upstream got wrong."""
    misrecorded = set()
    known = catalog.of_series(owner.version)
    if known is not None and known.recipe.version == owner.version:
        misrecorded = {f"triton/{name}" for name in known.recipe.misrecorded}
    hashed = [name for name, row in owner.files.items() if hex_digest(row.digest)]
    return [name for name in hashed if name.startswith("triton/") and name not in misrecorded]


def _fault_of(owner: Distribution, name: str) -> str | None:
    try:
        digest = sha256_file(owner.folder.parent / name)
    except OSError:
        return "is missing"
    if digest != hex_digest(owner.files[name].digest):
        return "differs"
    return None

"""`build --from WHEEL`: the wheel decides the Python, the CPU and, by default, the recipe."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..._catalog.catalog import Catalog, CatalogEntry
from ..._errors import UsageError
from ..._options.groups import RecipeChoice, TargetChoice
from ..._text import suggestion
from ..._triton.compatibility import Triton
from ..._triton.versions import meets, series
from ..._wheels.base_wheel import open_base
from ..._wheels.tags import WheelTarget
from .earlier_wheels import hidden_version


class FollowedWheel(NamedTuple):
    """The Triton in a `--from` wheel, with the recipe and the targets that go with it."""

    triton: Triton
    entry: CatalogEntry
    targets: TargetChoice


def follow_wheel(
    catalog: Catalog,
    path: Path,
    choice: RecipeChoice,
    targets: TargetChoice,
) -> FollowedWheel:
    """Fill in the user's choices from a wheel, and raise for any that contradicts it."""
    _require_file(path)
    with open_base(path, str(path)) as base:
        made_for = base.target
        layout = base.layout.usual_root
        version = base.version
        triton = Triton(base.name, hidden_version(base) or version, made_for.platform, base.code.needs)
    _check_targets(path, made_for, targets, catalog.system)
    _check_torch_pins(catalog, path, version, choice)

    # --torch is only a pin for the wheel to meet here, so it does not choose the recipe.
    named_entry = replace(choice, torch=()).entry(catalog)
    entry = _entry_for_wheel(catalog, path, triton.version, named_entry)
    if layout != entry.recipe.layout:
        raise UsageError(
            f"{path.name} looks in {layout}, but {entry.title} in {entry.recipe.layout}.",
            "Use another recipe.",
        )
    pythons = targets.python or [str(made_for.python)]
    targets = replace(targets, python=pythons, arch=[made_for.platform.arch])
    return FollowedWheel(triton, entry, targets)


def _require_file(path: Path) -> None:
    if path.is_file():
        return
    message = f"--from takes release, source or a wheel, and {path} is not a file."
    if path.suffix or path.is_dir():
        raise UsageError(message, "Check the path.")
    raise UsageError(message, suggestion(str(path), ["release", "source"]))


def _check_targets(path: Path, made_for: WheelTarget, targets: TargetChoice, system: str) -> None:
    """Raise unless the wheel supports the system, and every Python and CPU that was named."""
    if made_for.python is None or made_for.platform.system != system:
        raise UsageError(
            f"{path.name} is not a CPython wheel for {system}.",
            "tritonpack builds for Linux and for Windows.",
        )
    supports_pythons = all(made_for.supports(python) for python in targets.pythons)
    if not supports_pythons or targets.platforms(system) not in ([], [made_for.platform]):
        raise UsageError(
            f"{path.name} is for Python {made_for.python} on {made_for.platform.arch}.",
            "Leave out --python and --arch.",
        )


def _check_torch_pins(catalog: Catalog, path: Path, version: str, choice: RecipeChoice) -> None:
    for torch in choice.torches(catalog):
        _, pin = catalog.torch_pin(torch)
        if not meets(version, pin):
            raise UsageError(
                f"{path.name} is Triton {version}, but torch {torch} needs triton{pin}.",
                "Leave out --torch.",
            )


def _entry_for_wheel(
    catalog: Catalog,
    path: Path,
    version: str,
    named: CatalogEntry | None,
) -> CatalogEntry:
    """The recipe of the wheel's own release or series.

    One that the user has `named` is taken if it is their own file, or if the series has none.
    """
    own = catalog.of_series(version)
    if named is not None:
        if own is None or named == catalog.named:
            return named
        if series(named.recipe.version) != series(version):
            raise UsageError(
                f"{path.name} is Triton {version}, not {named.recipe.version}.",
                "Leave out --triton and --torch.",
            )
    if own is None:
        nearest = catalog.nearest(version)
        raise UsageError(
            f"No recipe covers Triton {version}.",
            f"Add {nearest.selector} to use the nearest; the proof will show whether that holds.",
        )
    return own

"""What a build says of a wheel whose version is not the one that its recipe or its core has."""

from .._stages.assemble.metadata import own_labels
from .._triton.versions import numbers


def drops_label(version: str, original: str) -> bool:
    """Whether a wheel's version lacks some of the original's label. A CUDA line does not count."""
    return not _comparable_labels(original) <= _comparable_labels(version)


def _comparable_labels(version: str) -> set[str]:
    # A version's normal form has no zeros in front of a label that is all digits.
    return {label.lstrip("0") for label in own_labels(version)}


def version_notes(version: str, recipe_version: str, core_version: str) -> list[str]:
    """A note for each label that the wheel's version drops, and one if it has other numbers."""
    notes = []
    if drops_label(version, core_version):
        notes.append(_dropped(version, f"the core's {core_version}"))
    if recipe_version != core_version and drops_label(version, recipe_version):
        notes.append(_dropped(version, f"the recipe's {recipe_version}"))
    if numbers(version) != numbers(core_version):
        notes.append(f"Its version is {version}, but its code, and `triton.__version__`, are those of {core_version}.")
    return notes


def _dropped(version: str, original: str) -> str:
    return f"Its version, {version}, drops the label of {original}. To keep that, put it in --wheel-version."

"""Changes to a conda environment, as commands of the tool that manages it."""

from collections.abc import Sequence
from pathlib import PurePath

from ..._system.conda import CondaPackage, CondaPrefix
from .actions import Run

FORGE = "conda-forge"


def install(prefix: CondaPrefix, specs: Sequence[str], channel: str | None = FORGE) -> Run:
    """Add packages, or move them to other versions."""
    if prefix.pixi is not None:
        return Run(("pixi", "add", "--manifest-path", prefix.pixi.manifest_path, *specs))
    if channel is None:
        return _change(prefix, "install", *specs)
    return _change(prefix, "install", "--channel", channel, *specs)


def reinstall(prefix: CondaPrefix, package: CondaPackage) -> tuple[Run, ...]:
    """Put the files of an installed package back."""
    if prefix.pixi is not None:
        project = ("--manifest-path", prefix.pixi.manifest_path)
        environment = ("--environment", prefix.pixi.environment_name)
        return (Run(("pixi", "reinstall", *project, *environment, package.name)),)
    # With no build named, conda takes the one for the environment's CUDA, even if that has changed.
    spec = f"{package.name}={package.version}"
    if PurePath(prefix.tool).stem == "conda":
        return (install(prefix, ["--force-reinstall", spec], package.public_channel),)
    # mamba's --force-reinstall fetches nothing: it removes the package, and then fails unless
    # its cache has it.
    return (remove(prefix, package), install(prefix, [spec], package.public_channel))


def remove(prefix: CondaPrefix, package: CondaPackage) -> Run:
    """Take one package out. Without --force, torch would go with its Triton."""
    if prefix.pixi is not None:
        return Run(("pixi", "remove", "--manifest-path", prefix.pixi.manifest_path, package.name))
    return _change(prefix, "remove", "--force", package.name)


def _change(prefix: CondaPrefix, verb: str, *argv: str) -> Run:
    # Without --yes, a prompt would take the next pasted line for its answer.
    return Run((prefix.tool, verb, "--yes", "--prefix", str(prefix.folder), *argv))

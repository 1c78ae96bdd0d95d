"""The wheel that cures one environment, which keeps to what its torch pins."""

import shutil
from contextlib import suppress
from typing import Literal

import msgspec
from packaging.utils import canonicalize_name

from ..._errors import BadWheelError
from ..._model.build_record import BUILD_RECORD_FILE, parse_build_record
from ..._model.choice import best_line
from ..._triton.payload import NEW_ROOT, is_nvidia_file
from ..._triton.platform import LINUX
from ..._wheels.installed import Distribution
from ..cures import wheels as remedies
from ..cures.actions import Cure, InstallBuilt, InstallPackage, InstallTriton, Note, Pip, wheel_of
from .environment import SMALL_PACKAGES, Environment
from .python_path import is_from_python_path, take_off


def new_wheel(env: Environment, standalone: bool = False) -> Cure:
    """Build a wheel with the toolchain that the machine needs. One that was standalone stays so."""
    standalone = standalone or bool(env.code.prebuilt_modules)
    if _is_checkout(env) and env.triton is not None and is_from_python_path(env, env.triton):
        return (Note("If that is a checkout of yours, build it again."), *take_off(env.triton))
    if _is_checkout(env):
        return (Note(f"{env.triton} is not in this environment's packages. Build it again, or take it off the path."),)
    if env.torch_is_for_nvidia and (way := _from_installed_files(env, standalone)):
        return _in_place(env, way)
    return _from_torchs_index(env) or _in_place(env, remedies.new_wheel(env.catalog, env.situation, standalone))


def restore(env: Environment) -> Cure:
    """Make the install whole. Upstream's wheel will do where that is what the user had, or should have."""
    owner = env.upstream_owner
    was_built = owner is not None and "+" in owner.version
    if was_built or (owner is None and len(env.owners) == 1 and env.meets_pin(env.owners[0])) or _is_checkout(env):
        return new_wheel(env)
    if _from_torchs_index(env):
        return new_wheel(env)
    return _in_place(env, remedies.published_wheel(env.catalog, env.situation))


def standalone_wheel(env: Environment) -> Cure:
    """Build a Triton that needs no compiler; no step at all where that cannot be done."""
    way = new_wheel(env, standalone=True)
    wheel = wheel_of(way)
    if not isinstance(wheel, InstallBuilt) or wheel.system != LINUX:
        return ()
    return way if env.catalog.nearest(wheel.version).recipe.layout == NEW_ROOT else ()


def _is_checkout(env: Environment) -> bool:
    return env.triton is not None and not env.owners and env.triton.parent not in env.sites


def _owners_but(env: Environment, name: str) -> list[str]:
    return [owner.name for owner in env.owners if canonicalize_name(owner.name) != canonicalize_name(name)]


def _from_torchs_index(env: Environment) -> Cure:
    """Install again a Triton that only torch's own index has: a nightly, or another vendor's."""
    pin = env.torch_pin
    if env.torch_is_for_nvidia and (pin is None or env.is_release(pin.name, env.pinned_version or "0")):
        return ()
    if pin is None:
        return (Note("This torch is not for NVIDIA's GPUs. Install the Triton that comes with it, from its index."),)
    others = _owners_but(env, pin.name)
    return (
        Note("Add --index-url with the index that your torch came from: no other has this Triton."),
        *([Pip("uninstall", tuple(others))] if others else []),
        Pip("install", ("--force-reinstall", "--no-deps", f"{pin.name}{pin.specifier}")),
    )


def own_core(env: Environment) -> Distribution | None:
    """The fork or nightly that is installed, if it is the one to keep and only NVIDIA's files are amiss in it."""
    if env.code.layout is None or (env.upstream_owner is not None and env.meets_pin(env.upstream_owner)):
        return None
    if env.conda_distribution("triton") is not None:
        return None  # Its binaries are tied to conda's libraries, and would make no wheel.
    wanted = (owner for owner in env.owners if env.meets_pin(owner))
    return next((owner for owner in wanted if all(map(is_nvidia_file, env.damage(owner)))), None)


def _from_installed_files(env: Environment, standalone: bool) -> Cure:
    """Give a fork or a nightly a new toolchain. Upstream's release in its place would be other code."""
    owner = own_core(env)
    line = owner and best_line(env.catalog, env.judge, env.machine, env.situation.line)
    if owner is None or line is None:
        return ()
    wheel = InstallBuilt(
        name=owner.name,
        version=owner.version,
        recipe=env.catalog.nearest(owner.version).flag,
        cuda=str(line),
        system=env.platform.system,
        standalone=standalone,
        core="installed",
    )
    return (wheel,)


def _in_place(env: Environment, way: Cure) -> Cure:
    """Have a way's wheel replace every other owner, and bring the packages that it imports without declaring them."""
    wheel = wheel_of(way)
    if wheel is None:
        return way
    replaced = msgspec.structs.replace(wheel, replacing=tuple(dict.fromkeys(_owners_but(env, wheel.name))))
    if isinstance(replaced, InstallBuilt) and replaced.core != "installed":
        replaced = msgspec.structs.replace(replaced, trimming=_trimming_to_keep(env))
    needed = env.catalog.known_undeclared(wheel.version)
    missing = [InstallPackage(name) for name in SMALL_PACKAGES if name in needed and name not in env.imported]
    return (*(replaced if isinstance(step, InstallTriton) else step for step in way), *missing)


def _trimming_to_keep(env: Environment) -> Literal["slim", "minimal"] | None:
    """How the installed wheel was made smaller, if this machine can do that again."""
    if len(env.owners) == 1 and any(map(shutil.which, ("objcopy", "llvm-objcopy"))):
        with suppress(OSError, BadWheelError):
            return parse_build_record((env.owners[0].folder / BUILD_RECORD_FILE).read_bytes()).trimming
    return None

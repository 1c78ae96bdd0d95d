"""Which Triton an environment should have, and the remedies that install it.

`_explain/remedies/wheels.py` says which wheel suits a machine. This adds what only the environment can tell: what its
packages require, whether its Triton is a checkout, a fork or a nightly, who else owns the folder, and how it was built.
"""

import shutil
from collections.abc import Sequence
from typing import Literal

import msgspec
from packaging.utils import canonicalize_name

from ..._catalog.catalog import Catalog
from ..._catalog.choice import Demand, Situation, best_cuda, releases_meeting, unmet
from ..._explain.remedies import wheels
from ..._explain.remedies.actions import InstallBuilt, InstallPackage, Note, Pip, Remedy, wheel_of, with_wheel
from ..._triton.payload import NEW_ROOT, is_nvidia_file
from ..._triton.platform import LINUX
from ..._triton.versions import meets, numbers, series
from ..._wheels.installed import Distribution
from .environment import SMALL_PACKAGES, Environment, base_version_of, record_of
from .python_path import is_from_python_path, remove_from_python_path


def required_version(env: Environment) -> str | None:
    """The version nearest the installed one that meets other packages' constraints, if there are any."""
    return version_meeting(env.catalog, env.constraints, env.own_version)


def meets_pin(env: Environment, owner: Distribution) -> bool:
    """Whether an owner has the version that torch, or else another package, asks for.

    The distribution's name does not count, since a fork of that release works as well.
    """
    if env.pinned_version is None and required_version(env) is not None:
        return not unmet(env.constraints, owner.version)
    if env.torch_pin is not None:
        return meets(owner.version, str(env.torch_pin.specifier))
    return env.pinned_version is None or series(owner.version) == series(env.pinned_version)


def situation_of(env: Environment) -> Situation:
    """What a new wheel has to suit."""
    # What torch pins comes first, and check_requirements names any conflict with that.
    if env.pinned_version:
        version = env.pinned_version
        torch = env.torch_version
        constraints: tuple[Demand, ...] = ()
    else:
        version = required_version(env) or env.own_version
        torch = None
        constraints = env.constraints
    return Situation(
        triton=version if numbers(version) else None,
        machine=env.machine,
        python=env.python,
        platform=env.platform,
        torch=torch,
        cuda_version=env.own_cuda_version,
        outside_cuda=env.named_ptxas_cuda_version,
        demands=constraints,
    )


def version_meeting(catalog: Catalog, constraints: Sequence[Demand], installed: str) -> str | None:
    """The version that meets the constraints: the installed one, the next, or the last before it."""
    if not constraints:
        return None
    releases = [entry.recipe.version for entry in releases_meeting(catalog, constraints)]
    newer = []
    if installed:
        newer = [version for version in releases if numbers(version) > numbers(installed)]
    # A package may pin a release that has no recipe.
    pinned = [constraint.specifier.removeprefix("==") for constraint in constraints]
    for version in [installed, *newer, *reversed(releases), *pinned]:
        if numbers(version) and not unmet(constraints, version):
            return version
    return None


def restore(env: Environment) -> Remedy:
    """Reinstall Triton. Upstream's wheel will do if the user had that, or should have."""
    if _is_other_than_upstreams(env) or _from_torchs_index(env):
        return with_new_toolchain(env)
    return _replacing_installed(env, wheels.published_wheel(env.catalog, situation_of(env)))


def as_torch_pins(env: Environment) -> Remedy:
    """Install the very Triton that torch pins, in place of whatever has its version."""
    if _is_checkout(env):
        return _build_checkout_again(env)
    if from_torch := _from_torchs_index(env):
        return from_torch
    if env.code.prebuilt_modules:
        return _replacing_installed(env, wheels.new_wheel(env.catalog, situation_of(env), standalone=True))
    return _replacing_installed(env, wheels.published_wheel(env.catalog, situation_of(env)))


def with_new_toolchain(env: Environment, standalone: bool = False) -> Remedy:
    """Build a wheel with the toolchain that the machine needs. One that was standalone stays so."""
    standalone = standalone or bool(env.code.prebuilt_modules)
    if _is_checkout(env):
        return _build_checkout_again(env)
    if env.torch_is_for_nvidia:
        from_installed = _from_installed_files(env, standalone)
        if from_installed:
            return _replacing_installed(env, from_installed)
    from_torch = _from_torchs_index(env)
    if from_torch:
        return from_torch
    return _replacing_installed(env, wheels.new_wheel(env.catalog, situation_of(env), standalone))


def restore_file(env: Environment, slot: str) -> Remedy:
    """Get an intact copy of one of NVIDIA's files. The same wheel will do only if it had one."""
    path = env.slots[slot].path
    if any(path in env.damage(owner) for owner in env.owners):
        return restore(env)
    return with_new_toolchain(env)


def as_standalone(env: Environment) -> Remedy:
    """Build a Triton that needs no compiler; no step at all where that cannot be done."""
    remedy = with_new_toolchain(env, standalone=True)
    wheel = wheel_of(remedy)
    if not isinstance(wheel, InstallBuilt) or wheel.system != LINUX:
        return ()
    if env.catalog.nearest(wheel.version).recipe.layout != NEW_ROOT:
        return ()
    return remedy


def installed_base(env: Environment) -> Distribution | None:
    """The installed fork or nightly, if it is the one to keep and only NVIDIA's files are damaged."""
    if env.code.layout is None:
        return None
    if env.upstream_owner is not None and meets_pin(env, env.upstream_owner):
        return None
    if env.triton_is_from_conda:
        return None  # conda's binaries are tied to conda's libraries, and would make no wheel.
    for owner in env.owners:
        if meets_pin(env, owner) and all(is_nvidia_file(path) for path in env.damage(owner)):
            return owner
    return None


def _is_other_than_upstreams(env: Environment) -> bool:
    """Whether the user meant to have a wheel built for them, a fork, a nightly or a checkout."""
    if env.upstream_owner is not None:
        return "+" in env.upstream_owner.version or record_of(env.upstream_owner) is not None
    if len(env.owners) == 1:
        return meets_pin(env, env.owners[0])
    return _is_checkout(env)


def _is_checkout(env: Environment) -> bool:
    return env.triton is not None and not env.owners and env.triton.parent not in env.sites


def _build_checkout_again(env: Environment) -> Remedy:
    assert env.triton is not None
    if is_from_python_path(env, env.triton):
        return (Note("If that is a checkout of yours, build it again."), *remove_from_python_path(env.triton))
    why = f"{env.triton} is not in this environment's packages."
    return (Note(f"{why} Build it again, or take it off the path."),)


def _other_owners(env: Environment, name: str) -> tuple[str, ...]:
    kept = canonicalize_name(name)
    return tuple(owner.name for owner in env.owners if canonicalize_name(owner.name) != kept)


def _from_torchs_index(env: Environment) -> Remedy:
    """Install a Triton that only torch's own index has: a nightly, or another vendor's.

    There is no step if torch takes one of upstream's releases.
    """
    pin = env.torch_pin
    if pin is None:
        if env.torch_is_for_nvidia:
            return ()
        why = "This torch is not for NVIDIA's GPUs."
        return (Note(f"{why} Install the Triton that comes with it, from its index."),)
    if env.torch_is_for_nvidia and env.is_release(pin.name, env.pinned_version or "0"):
        return ()
    where = Note("Add --index-url with the index that your torch came from: no other has this Triton.")
    install = Pip("install", ("--force-reinstall", "--no-deps", f"{pin.name}{pin.specifier}"))
    others = _other_owners(env, pin.name)
    if others:
        return (where, Pip("uninstall", others), install)
    return (where, install)


def _from_installed_files(env: Environment, standalone: bool) -> Remedy:
    """Give a fork or a nightly a new toolchain, since upstream's release would be other code."""
    owner = installed_base(env)
    if owner is None:
        return ()
    cuda = best_cuda(env.catalog, env.compatibility, env.machine, env.own_cuda_version)
    if cuda is None:
        return ()
    wheel = InstallBuilt(
        name=owner.name,
        version=owner.version,
        recipe=env.catalog.nearest(base_version_of(owner)).flag,
        cuda=str(cuda),
        system=env.platform.system,
        standalone=standalone,
        base="installed",
    )
    return (wheel,)


def _replacing_installed(env: Environment, remedy: Remedy) -> Remedy:
    """Have a remedy's wheel replace every other owner, and bring what it imports undeclared."""
    wheel = wheel_of(remedy)
    if wheel is None:
        return remedy
    # Two versions of one distribution may both be on record, and its name is needed only once.
    others = tuple(dict.fromkeys(_other_owners(env, wheel.name)))
    wheel = msgspec.structs.replace(wheel, replacing=others)
    if isinstance(wheel, InstallBuilt) and wheel.base != "installed":
        wheel = msgspec.structs.replace(wheel, trimming=_trimming_to_keep(env))
    undeclared = env.catalog.known_undeclared(wheel.version)
    missing = [name for name in SMALL_PACKAGES if name in undeclared and name not in env.imported]
    return (*with_wheel(remedy, wheel), *map(InstallPackage, missing))


def _trimming_to_keep(env: Environment) -> Literal["slim", "minimal"] | None:
    """How the installed wheel was made smaller, if this machine can do that again."""
    if len(env.owners) != 1:
        return None
    if not shutil.which("objcopy") and not shutil.which("llvm-objcopy"):
        return None
    record = record_of(env.owners[0])
    if record is None:
        return None
    return record.trimming

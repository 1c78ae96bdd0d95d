"""`install.*`: who owns triton/, whether it is whole, and whether it is the one that gets imported."""

import os
from pathlib import Path

from ..._text import listing, shorten
from ..._triton.code import Behaviour
from .. import journal
from ..cures.actions import Cure, InstallPackage, Note, Pip, Run, RunTritonpack, SetAside
from ..explain import local_remedy
from . import cures
from .environment import SMALL_PACKAGES, Environment
from .observation import Observation, fine, problem, skip
from .python_path import is_from_python_path, take_off


def check_journal(env: Environment) -> Observation:
    """Check that no `fix` has left the environment half changed."""
    if any(map(journal.is_unfinished, env.sites)):
        return problem("install.journal", "a `fix` is running here, or was cut short", (RunTritonpack(("fix",)),))
    return fine("install.journal", "no `fix` is under way")


def check_owner(env: Environment) -> Observation:
    """Check that exactly one distribution, and no malicious one, installed Triton."""
    if env.triton is None:
        return problem("install.owner", f"Triton is not installed for {env.executable}", cures.restore(env))
    if env.is_compromised:
        warning = Note("Do not import it, and treat this machine's keys and tokens as stolen.")
        message = f"{env.triton / 'runtime' / 'triton'} is the mark of the malicious torchtriton of December 2022"
        return problem("install.owner", message, (warning, Pip("uninstall", ("torchtriton",))))
    if len(env.owners) > 1:
        return problem("install.owner", f"{listing(env.owners)} all installed into {_place(env)}", cures.restore(env))
    if not env.owners:
        advice = Note("Fine for a development checkout. Otherwise remove or rename that folder.")
        return problem("install.owner", f"no installed distribution owns {_place(env)}", (advice,), fatal=False)
    return fine("install.owner", f"{env.owners[0]} in {_place(env)}")


def _place(env: Environment) -> str:
    """Triton's folder, and how it came there if no wheel put it in the environment."""
    if is_from_python_path(env, env.triton):
        return f"{env.triton}, from PYTHONPATH"
    if env.conda_distribution("triton") is not None:
        return f"{env.triton}, from conda"
    return str(env.triton)


def check_files(env: Environment) -> Observation:
    """Hold the installed files against their owner's RECORD, or conda's record of them."""
    if len(env.owners) != 1:
        return skip("install.files", "it needs exactly one owner to compare with")
    if damage := env.damage(env.owners[0]):
        return problem("install.files", listing(f"{name} {how}" for name, how in damage.items()), cures.restore(env))
    files = {name: row for name, row in env.owners[0].files.items() if name.startswith("triton/")}
    if env.conda_distribution("triton") is None:
        return fine("install.files", f"{len(files)} files match RECORD")
    hashed = [name for name, row in files.items() if row.digest]
    if not hashed:
        return skip("install.files", "conda's record of it has no hashes")
    return fine("install.files", f"{len(hashed)} files match conda's record")


def leftover_backends(env: Environment) -> list[Path]:
    """The folders in `backends/` that no distribution owns. Installing Triton again leaves them where they are."""
    if env.triton is None or not env.owners:
        return []
    names = (name.split("/") for claimant in env.claimants for name in claimant.files)
    owned = {parts[2] for parts in names if parts[:2] == ["triton", "backends"] and len(parts) > 3}
    folders = (path for path in sorted(env.triton.glob("backends/*")) if path.is_dir())
    return [path for path in folders if path.name not in owned and not path.name.startswith("__")] if owned else []


def check_leftovers(env: Environment) -> Observation:
    """Look for what an earlier Triton, or an install that was cut short, left behind."""
    if env.triton is None or not env.owners:
        return skip("install.leftovers", "it needs an owner to compare with")
    backends = leftover_backends(env)
    found = [*backends, *sorted(env.triton.parent.glob("~riton*"))]  # pip's name for a folder that it is replacing.
    if not found:
        return fine("install.leftovers", "nothing is left over from another Triton")
    is_loaded = bool(backends) and not env.code.has(Behaviour.FINDS_BACKENDS_BY_ENTRY_POINT)
    message = f"no distribution owns {listing(found)}" + (", which Triton loads as a backend" if is_loaded else "")
    return problem("install.leftovers", message, (SetAside(tuple(map(str, found))),), fatal=is_loaded)


def check_shadowing(env: Environment) -> Observation:
    """Look for something of the user's own that an import would take for Triton or torch."""
    for name, real in (("triton", env.triton), ("torch", env.torch)):
        # A script's own folder comes first on its search path, and is most often the working folder.
        beside = [Path.cwd() / f"{name}.py", *(file.parent for file in Path.cwd().glob(f"{name}/__init__.py"))]
        for path in filter(None, [*beside, env.imported.get(name)]):
            is_module = os.path.isfile(path) or os.path.isfile(path / "__init__.py")
            if is_module and (real is None or path.resolve() != real.resolve()):
                advice = Note("It is yours, so choose its new name, and change what imports it.")
                rename = Run(("mv", str(path), str(path.with_name(f"my_{path.name}"))))
                return problem("install.shadowing", f"`import {name}` finds {path} first", (advice, rename))
    if (installed := _hidden_triton(env)) is not None:
        way: Cure = (Note("If that is not meant, take its folder off Python's search path."),)
        if env.triton is not None and is_from_python_path(env, env.triton):
            way = take_off(env.triton)
        return problem("install.shadowing", f"{_place(env)} hides the installed {installed}", way, fatal=False)
    return fine("install.shadowing", "nothing else is named triton or torch")


def _hidden_triton(env: Environment) -> Path | None:
    """An installed Triton that an import does not reach."""
    first = env.installed_package("triton")
    if first not in (None, env.triton):
        return first
    own = (site / "triton" for site in env.sites[:1] if (site / "triton" / "__init__.py").is_file())
    return next((folder for folder in own if env.triton and folder.resolve() != env.triton.resolve()), None)


def check_import(env: Environment) -> Observation:
    """Import Triton in another process."""
    if not env.can_import:
        return skip("install.import", "there is no Triton that is safe to import")
    outcome = env.run_probe("environment", "import")
    if outcome.ok:
        return fine("install.import", f"Triton {outcome.value} imports")
    if outcome.missing_module in SMALL_PACKAGES:
        needed = {outcome.missing_module, *env.catalog.known_undeclared(env.version)} - env.imported.keys()
        way: Cure = tuple(InstallPackage(name) for name in SMALL_PACKAGES if name in needed)
    elif outcome.missing_module == "torch":
        way = _torch_that_pins(env)
    elif (leftovers := check_leftovers(env)).status == "fail":
        way = leftovers.cures[0]
    else:
        way = local_remedy(outcome.log + outcome.error) or cures.restore(env)
    return problem("install.import", f"`import triton` fails: {shorten(outcome.error)}", way)


def _torch_that_pins(env: Environment) -> Cure:
    """Install the torch that Triton 2 imports. Any other would replace this Triton with its own."""
    entry = env.catalog.of_series(env.version)
    if entry is None or not entry.recipe.torch_versions:
        return (Note("Install the torch that this Triton came with. Another would replace it with its own."),)
    return (Pip("install", (f"torch=={entry.recipe.torch_versions[-1]}",)),)


def check_pin(env: Environment) -> Observation:
    """Check that the installed Triton is the one that torch is for."""
    if env.torch is None or env.pinned_version is None:
        return skip(
            "install.torch", f"torch {env.torch_version} pins no Triton" if env.torch else "torch is not installed"
        )
    pin = env.torch_pin
    wanted = f"requires {pin.name}{pin.specifier}" if pin else f"is for Triton {env.pinned_version}"
    if any(map(env.meets_pin, env.owners)):
        return fine("install.torch", f"torch {env.torch_version} {wanted}")
    if env.triton is not None and not env.owners:
        return skip("install.torch", "no distribution says which Triton this is")
    message = f"torch {env.torch_version} {wanted}, but has {listing(env.owners) or 'none'}"
    return problem("install.torch", message, cures.restore(env))

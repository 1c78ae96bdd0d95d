"""`install.*`: who owns triton/, whether it is whole, and whether an import reaches it."""

import os
from pathlib import Path

from ..._explain import local_remedy
from ..._explain.remedies.actions import InstallPackage, Note, Pip, Remedy, Run, RunTritonpack, SetAside
from ..._system.probes import Outcome
from ..._text import listing, shorten
from ..._triton.code import Behaviour
from .. import journal
from . import reinstall
from .environment import SMALL_PACKAGES, Environment
from .observation import Observation, fine, problem, skip
from .python_path import is_from_python_path, take_off
from .wanted import meets_pin


def check_journal(env: Environment) -> Observation:
    """Check that no `fix` has left the environment half changed."""
    if any(journal.is_unfinished(site) for site in env.sites):
        remedy = (RunTritonpack(("fix",)),)
        return problem("install.journal", "a `fix` is running here, or was cut short", remedy)
    return fine("install.journal", "no `fix` is under way")


def check_owner(env: Environment) -> Observation:
    """Check that exactly one distribution, and no malicious one, installed Triton."""
    if env.triton is None:
        message = f"Triton is not installed for {env.executable}"
        return problem("install.owner", message, reinstall.restore(env))
    if env.is_compromised:
        program = env.triton / "runtime" / "triton"
        message = f"{program} is the mark of the malicious torchtriton of December 2022"
        warning = Note("Do not import it, and treat this machine's keys and tokens as stolen.")
        return problem("install.owner", message, (warning, Pip("uninstall", ("torchtriton",))))
    if len(env.owners) > 1:
        message = f"{listing(env.owners)} all installed into {_place(env)}"
        return problem("install.owner", message, reinstall.restore(env))
    if not env.owners:
        message = f"no installed distribution owns {_place(env)}"
        advice = Note("Fine for a development checkout. Otherwise remove or rename that folder.")
        return problem("install.owner", message, (advice,), fatal=False)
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
    owner = env.owners[0]
    if damage := env.damage(owner):
        message = listing(f"{name} {how}" for name, how in damage.items())
        return problem("install.files", message, reinstall.restore(env))
    rows = [row for name, row in owner.files.items() if name.startswith("triton/")]
    if env.conda_distribution("triton") is None:
        return fine("install.files", f"{len(rows)} files match RECORD")
    hashed = [row for row in rows if row.digest]
    if not hashed:
        return skip("install.files", "conda's record of it has no hashes")
    return fine("install.files", f"{len(hashed)} files match conda's record")


def check_leftovers(env: Environment) -> Observation:
    """Look for what an earlier Triton, or an install that was cut short, left behind."""
    if env.triton is None or not env.owners:
        return skip("install.leftovers", "it needs an owner to compare with")
    backends = _leftover_backends(env, env.triton)
    # This is pip's name for a folder that it is replacing.
    half_replaced = sorted(env.triton.parent.glob("~riton*"))
    leftovers = tuple(str(folder) for folder in [*backends, *half_replaced])
    if not leftovers:
        return fine("install.leftovers", "nothing is left over from another Triton")
    message = f"no distribution owns {listing(leftovers)}"
    is_loaded = bool(backends) and not env.code.has(Behaviour.FINDS_BACKENDS_BY_ENTRY_POINT)
    if is_loaded:
        message += ", which Triton loads as a backend"
    return problem("install.leftovers", message, (SetAside(leftovers),), fatal=is_loaded)


def _leftover_backends(env: Environment, triton: Path) -> list[Path]:
    """The folders in `backends/` that no distribution owns, and that a new install would leave."""
    owned = set()
    for claimant in env.claimants:
        for name in claimant.files:
            match name.split("/"):
                case ["triton", "backends", backend, _, *_]:
                    owned.add(backend)
    if not owned:
        return []
    folders = [path for path in sorted(triton.glob("backends/*")) if path.is_dir()]
    return [path for path in folders if path.name not in owned and not path.name.startswith("__")]


def check_shadowing(env: Environment) -> Observation:
    """Look for something of the user's own that an import would take for Triton or torch."""
    for name, real in (("triton", env.triton), ("torch", env.torch)):
        namesake = _namesake(env, name, real)
        if namesake is not None:
            message = f"`import {name}` finds {namesake} first"
            advice = Note("It is yours, so choose its new name, and change what imports it.")
            rename = Run(("mv", str(namesake), str(namesake.with_name(f"my_{namesake.name}"))))
            return problem("install.shadowing", message, (advice, rename))
    hidden = _hidden_triton(env)
    if hidden is None:
        return fine("install.shadowing", "nothing else is named triton or torch")
    if env.triton is not None and is_from_python_path(env, env.triton):
        remedy = take_off(env.triton)
    else:
        remedy = (Note("If that is not meant, take its folder off Python's search path."),)
    message = f"{_place(env)} hides the installed {hidden}"
    return problem("install.shadowing", message, remedy, fatal=False)


def _namesake(env: Environment, name: str, real: Path | None) -> Path | None:
    """A module that an import would reach in place of the real package of that name."""
    # A script's own folder comes first on its search path, and is most often the working folder.
    candidates = [Path.cwd() / f"{name}.py"]
    if os.path.isfile(Path(name, "__init__.py")):
        candidates.append(Path.cwd() / name)
    if name in env.imported:
        candidates.append(env.imported[name])
    for path in candidates:
        is_module = os.path.isfile(path) or os.path.isfile(path / "__init__.py")
        if is_module and (real is None or path.resolve() != real.resolve()):
            return path
    return None


def _hidden_triton(env: Environment) -> Path | None:
    """An installed Triton that an import does not reach."""
    first = env.installed_package("triton")
    if first not in (None, env.triton):
        return first
    if env.triton is None or not env.sites:
        return None
    own = env.sites[0] / "triton"
    if (own / "__init__.py").is_file() and own.resolve() != env.triton.resolve():
        return own
    return None


def check_import(env: Environment) -> Observation:
    """Import Triton in another process."""
    if not env.can_import:
        return skip("install.import", "there is no Triton that is safe to import")
    outcome = env.run_probe("doctor.environment", "import")
    if outcome.ok:
        return fine("install.import", f"Triton {outcome.value} imports")
    message = f"`import triton` fails: {shorten(outcome.error)}"
    return problem("install.import", message, _cure_import(env, outcome))


def _cure_import(env: Environment, failure: Outcome) -> Remedy:
    if failure.missing_module in SMALL_PACKAGES:
        needed = {failure.missing_module, *env.catalog.known_undeclared(env.version)}
        missing = needed - env.imported.keys()
        return tuple(InstallPackage(name) for name in SMALL_PACKAGES if name in missing)
    if failure.missing_module == "torch":
        return _torch_that_pins(env)
    leftovers = check_leftovers(env)
    if leftovers.status == "fail":
        return leftovers.remedies[0]
    return local_remedy(failure.log + failure.error) or reinstall.restore(env)


def _torch_that_pins(env: Environment) -> Remedy:
    """Install the torch that Triton 2 imports. Any other would replace this Triton with its own."""
    entry = env.catalog.of_series(env.version)
    if entry is None or not entry.recipe.torch_versions:
        advice = "Install the torch that this Triton came with."
        return (Note(f"{advice} Another would replace it with its own."),)
    return (Pip("install", (f"torch=={entry.recipe.torch_versions[-1]}",)),)


def check_pin(env: Environment) -> Observation:
    """Check that the installed Triton is the one that torch is for."""
    if env.torch is None:
        return skip("install.torch", "torch is not installed")
    torch = f"torch {env.torch_version}"
    if env.pinned_version is None:
        return skip("install.torch", f"{torch} pins no Triton")
    if env.torch_pin is None:
        wanted = f"{torch} is for Triton {env.pinned_version}"
    else:
        wanted = f"{torch} requires {env.torch_pin.name}{env.torch_pin.specifier}"
    if any(meets_pin(env, owner) for owner in env.owners):
        return fine("install.torch", wanted)
    if env.triton is not None and not env.owners:
        return skip("install.torch", "no distribution says which Triton this is")
    message = f"{wanted}, but has {listing(env.owners) or 'none'}"
    return problem("install.torch", message, reinstall.restore(env))

"""`install.*`: who owns triton/, whether it is intact and importable, and whether it suits the other packages."""

import os
from pathlib import Path

from ..._catalog.choice import unmet
from ..._explain import local_remedy
from ..._explain.remedies import conda_commands
from ..._explain.remedies.actions import RUN_FIX, InstallPackage, Note, Pip, Remedy, Run, SetAside
from ..._system.probes import Outcome
from ..._text import listing, shorten
from ..._triton.code import Behaviour
from .. import journal
from . import reinstall
from .environment import SMALL_PACKAGES, Environment
from .python_path import is_from_python_path, remove_from_python_path
from .reinstall import meets_pin, required_version
from .results import NO_SAFE_TRITON, CheckResult, failure_text, passed, problem, skipped

# Triton's interpreter keeps a number as an array of one element, which NumPy 2.4 no longer converts.
_NUMPYS_REFUSAL = "only 0-dimensional arrays can be converted"
_OLDER_NUMPY = "numpy<2.4"


def check_journal(env: Environment) -> CheckResult:
    """Check that no `fix` has left the environment half changed."""
    if any(journal.is_unfinished(site) for site in env.sites):
        return problem("install.journal", "a `fix` is running here, or was cut short", (RUN_FIX,))
    return passed("install.journal", "no `fix` is under way")


def check_owner(env: Environment) -> CheckResult:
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
        message = f"{listing(env.owners)} all installed into {_location(env)}"
        return problem("install.owner", message, reinstall.restore(env))
    if not env.owners:
        message = f"no installed distribution owns {_location(env)}"
        advice = Note("Fine for a development checkout. Otherwise remove or rename that folder.")
        return problem("install.owner", message, (advice,), fatal=False)
    return passed("install.owner", f"{env.owners[0]} in {_location(env)}")


def _location(env: Environment) -> str:
    """Triton's folder, and how it came there if no wheel put it in the environment."""
    if is_from_python_path(env, env.triton):
        return f"{env.triton}, from PYTHONPATH"
    if env.triton_is_from_conda:
        return f"{env.triton}, from conda"
    return str(env.triton)


def check_files(env: Environment) -> CheckResult:
    """Compare the installed files with their owner's RECORD, or conda's record of them."""
    if len(env.owners) != 1:
        return skipped("install.files", "this check needs exactly one owner to compare with")
    owner = env.owners[0]
    if damage := env.damage(owner):
        message = listing(f"{name} {how}" for name, how in damage.items())
        return problem("install.files", message, reinstall.restore(env))
    rows = [row for name, row in owner.files.items() if name.startswith("triton/")]
    if not env.triton_is_from_conda:
        return passed("install.files", f"{len(rows)} files match RECORD")
    hashed = [row for row in rows if row.digest]
    if not hashed:
        return skipped("install.files", "conda's record of Triton has no hashes")
    return passed("install.files", f"{len(hashed)} files match conda's record")


def check_leftovers(env: Environment) -> CheckResult:
    """Look for what an earlier Triton, or an install that was cut short, left behind."""
    if env.triton is None or not env.owners:
        return skipped("install.leftovers", "this check needs an owner to compare with")
    backends = _leftover_backends(env, env.triton)
    # This is pip's name for a folder that it is replacing.
    half_replaced = sorted(env.triton.parent.glob("~riton*"))
    leftovers = tuple(str(folder) for folder in [*backends, *half_replaced])
    if not leftovers:
        return passed("install.leftovers", "nothing is left over from another Triton")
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


def check_shadowing(env: Environment) -> CheckResult:
    """Look for something of the user's own that an import would take for Triton or torch."""
    for name, real in (("triton", env.triton), ("torch", env.torch)):
        shadow = _shadowing_module(env, name, real)
        if shadow is not None:
            message = f"`import {name}` finds {shadow} first"
            advice = Note("That module is yours, so choose its new name, and change what imports it.")
            rename = Run(("mv", str(shadow), str(shadow.with_name(f"my_{shadow.name}"))))
            return problem("install.shadowing", message, (advice, rename))
    hidden = _hidden_triton(env)
    if hidden is None:
        return passed("install.shadowing", "nothing else is named triton or torch")
    if env.triton is not None and is_from_python_path(env, env.triton):
        remedy = remove_from_python_path(env.triton)
    else:
        remedy = (Note("If that is not meant, take its folder off Python's search path."),)
    message = f"{_location(env)} hides the installed {hidden}"
    return problem("install.shadowing", message, remedy, fatal=False)


def _shadowing_module(env: Environment, name: str, real: Path | None) -> Path | None:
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


def check_import(env: Environment) -> CheckResult:
    """Import Triton in another process."""
    if not env.can_import:
        return skipped("install.import", NO_SAFE_TRITON)
    outcome = env.run_probe("doctor.environment", "import")
    if outcome.ok:
        return passed("install.import", f"Triton {outcome.value} imports")
    message = f"`import triton` fails: {failure_text(outcome)}"
    return problem("install.import", message, _import_remedy(env, outcome))


def _import_remedy(env: Environment, failure: Outcome) -> Remedy:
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


def check_pin(env: Environment) -> CheckResult:
    """Check that the installed Triton is the one that torch is for."""
    if env.torch is None:
        return skipped("install.torch", "torch is not installed")
    torch = f"torch {env.torch_version}"
    if env.pinned_version is None:
        return skipped("install.torch", f"{torch} pins no Triton")
    if env.torch_pin is None:
        pin = f"{torch} is for Triton {env.pinned_version}"
    else:
        pin = f"{torch} requires {env.torch_pin.name}{env.torch_pin.specifier}"
    if any(meets_pin(env, owner) for owner in env.owners):
        return passed("install.torch", pin)
    if env.triton is not None and not env.owners:
        return skipped("install.torch", "no distribution says which Triton this is")
    message = f"{pin}, but has {listing(env.owners) or 'none'}"
    return problem("install.torch", message, reinstall.restore(env))


def check_requirements(env: Environment) -> CheckResult:
    """Compare the installed Triton with what other packages than torch require of it."""
    if not env.constraints:
        return skipped("install.requirements", "no other package requires a version of Triton")
    if len(env.owners) != 1:
        return skipped("install.requirements", "this check needs exactly one Triton to compare with")
    owner = env.owners[0]
    broken = unmet(env.constraints, owner.version)
    if not broken:
        return passed("install.requirements", listing(env.constraints))
    message = f"{listing(broken)}, but has {owner}"
    if env.pinned_version is None and required_version(env) is not None:
        return problem("install.requirements", message, reinstall.restore(env))
    if env.pinned_version is None:
        conflict = f"No Triton on record meets all of these: {listing(env.constraints)}."
    elif unmet(env.constraints, env.pinned_version):
        pin = f"torch {env.torch_version} is for Triton {env.pinned_version}"
        conflict = f"{pin}, so no Triton suits both."
    else:
        return problem("install.requirements", message, reinstall.restore(env), fatal=False)
    advice = Note(f"{conflict} Change the version of one of those packages.")
    return problem("install.requirements", message, (advice,), fatal=False)


def check_tensorflow(env: Environment) -> CheckResult:
    """Import Triton after TensorFlow, which has an LLVM of its own."""
    if "tensorflow" not in env.imported:
        return skipped("install.tensorflow", "TensorFlow is not installed")
    if not env.can_import:
        return skipped("install.tensorflow", NO_SAFE_TRITON)
    probe = env.probe("doctor.neighbours")
    tensorflow_first = probe.run(["tensorflow", "triton"])
    if not tensorflow_first["tensorflow"].ok:
        error = shorten(tensorflow_first["tensorflow"].error)
        return skipped("install.tensorflow", f"TensorFlow does not import: {error}")
    if tensorflow_first["triton"].ok:
        return passed("install.tensorflow", "Triton imports after TensorFlow")
    triton_first = probe.run(["triton", "tensorflow"])
    if not triton_first["triton"].ok:
        return skipped("install.tensorflow", "this check needs a Triton that imports by itself")
    if triton_first["tensorflow"].ok:
        advice = "The other order works: put `import triton` before anything that imports TensorFlow."
    else:
        advice = "The other order fails too: use the two in separate processes."
    error = failure_text(tensorflow_first["triton"])
    message = f"`import triton` fails after `import tensorflow`: {error}"
    return problem("install.tensorflow", message, (Note(advice),), fatal=False)


def check_numpy(env: Environment) -> CheckResult:
    """Run a loop in Triton's interpreter, which computes with NumPy."""
    if "numpy" not in env.imported:
        return skipped("install.numpy", "NumPy is not installed")
    if not env.can_import:
        return skipped("install.numpy", NO_SAFE_TRITON)
    outcome = env.run_probe("doctor.neighbours", "interpreter")
    if outcome.ok:
        return passed("install.numpy", f"Triton's interpreter runs with NumPy {outcome.value}")
    error = shorten(outcome.error)
    if _NUMPYS_REFUSAL not in outcome.error:
        return skipped("install.numpy", f"Triton's interpreter could not be tried: {error}")
    message = f"with this NumPy, a kernel's loop fails under TRITON_INTERPRET=1: {error}"
    is_in_use = os.environ.get("TRITON_INTERPRET") == "1"
    return problem("install.numpy", message, _older_numpy(env), fatal=is_in_use)


def _older_numpy(env: Environment) -> Remedy:
    scope = Note("Compiled kernels are not affected. Triton 3.7.1 takes this NumPy; an older Triton needs:")
    package = env.conda_package("numpy")
    if env.conda is not None and package is not None:
        return (scope, conda_commands.install(env.conda, [_OLDER_NUMPY], package.public_channel))
    return (scope, Pip("install", (_OLDER_NUMPY,)))

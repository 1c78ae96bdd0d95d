"""`install.*` for other packages: what they require of Triton, and whether it works beside them."""

import os

from ..._catalog.choice import unmet
from ..._explain.remedies import conda_commands
from ..._explain.remedies.actions import Note, Pip, Remedy
from ..._text import listing, shorten
from . import reinstall
from .environment import Environment
from .observation import Observation, fine, problem, skip
from .wanted import demanded_version

# The interpreter keeps a number as an array of one element, which NumPy 2.4 no longer converts.
_NUMPYS_REFUSAL = "only 0-dimensional arrays can be converted"
_OLDER_NUMPY = "numpy<2.4"


def check_requirements(env: Environment) -> Observation:
    """Hold the installed Triton against what other packages than torch require of it."""
    if not env.demands:
        return skip("install.requirements", "no other package requires a version of Triton")
    if len(env.owners) != 1:
        return skip("install.requirements", "it needs exactly one Triton to compare with")
    owner = env.owners[0]
    broken = unmet(env.demands, owner.version)
    if not broken:
        return fine("install.requirements", listing(env.demands))
    message = f"{listing(broken)}, but has {owner}"
    if env.pinned_version is None and demanded_version(env) is not None:
        return problem("install.requirements", message, reinstall.restore(env))
    if env.pinned_version is None:
        conflict = f"No Triton on record meets all of these: {listing(env.demands)}."
    elif unmet(env.demands, env.pinned_version):
        pin = f"torch {env.torch_version} is for Triton {env.pinned_version}"
        conflict = f"{pin}, so no Triton suits both."
    else:
        return problem("install.requirements", message, reinstall.restore(env), fatal=False)
    advice = Note(f"{conflict} Change the version of one of those packages.")
    return problem("install.requirements", message, (advice,), fatal=False)


def check_tensorflow(env: Environment) -> Observation:
    """Import Triton after TensorFlow, which has an LLVM of its own."""
    if "tensorflow" not in env.imported:
        return skip("install.tensorflow", "TensorFlow is not installed")
    if not env.can_import:
        return skip("install.tensorflow", "there is no Triton that is safe to import")
    probe = env.probe("doctor.neighbours")
    tensorflow_first = probe.run(["tensorflow", "triton"])
    if not tensorflow_first["tensorflow"].ok:
        error = shorten(tensorflow_first["tensorflow"].error)
        return skip("install.tensorflow", f"TensorFlow does not import: {error}")
    if tensorflow_first["triton"].ok:
        return fine("install.tensorflow", "Triton imports after TensorFlow")
    triton_first = probe.run(["triton", "tensorflow"])
    if not triton_first["triton"].ok:
        return skip("install.tensorflow", "it needs a Triton that imports by itself")
    if triton_first["tensorflow"].ok:
        advice = "The other order works: put `import triton` before anything that imports TensorFlow."
    else:
        advice = "The other order fails too: use the two in separate processes."
    error = shorten(tensorflow_first["triton"].error)
    message = f"`import triton` fails after `import tensorflow`: {error}"
    return problem("install.tensorflow", message, (Note(advice),), fatal=False)


def check_numpy(env: Environment) -> Observation:
    """Run a loop in Triton's interpreter, which computes with NumPy."""
    if "numpy" not in env.imported:
        return skip("install.numpy", "NumPy is not installed")
    if not env.can_import:
        return skip("install.numpy", "there is no Triton that is safe to import")
    outcome = env.run_probe("doctor.neighbours", "interpreter")
    if outcome.ok:
        return fine("install.numpy", f"Triton's interpreter runs with NumPy {outcome.value}")
    error = shorten(outcome.error)
    if _NUMPYS_REFUSAL not in outcome.error:
        return skip("install.numpy", f"Triton's interpreter could not be tried: {error}")
    message = f"with this NumPy, a kernel's loop fails under TRITON_INTERPRET=1: {error}"
    is_in_use = os.environ.get("TRITON_INTERPRET") == "1"
    return problem("install.numpy", message, _older_numpy(env), fatal=is_in_use)


def _older_numpy(env: Environment) -> Remedy:
    scope = Note("Compiled kernels are not affected. Triton 3.7.1 takes this NumPy; an older Triton needs:")
    package = env.conda_package("numpy")
    if env.conda is not None and package is not None:
        return (scope, conda_commands.install(env.conda, [_OLDER_NUMPY], package.public_channel))
    return (scope, Pip("install", (_OLDER_NUMPY,)))

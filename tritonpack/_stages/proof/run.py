"""The proof: import the wheel, call a kernel for each of NVIDIA's GPUs, and compile one for each of AMD's."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ..._system import parallel
from ..._system.probes import Outcome
from ..._text import listing
from ..._triton.measurements import Abilities
from ..._triton.platform import Gpu, Vendor
from . import extras
from .extras import Extra, Use
from .sandbox import Sandbox

_MAX_PROCESSES = 4  # Each one pays for importing Triton and hashing its core.
_FOREIGN_PTXAS = "a cubin came out, but the wheel's own ptxas was not asked for this GPU"


@dataclass
class Proof:
    """The error of each step of a proof. An empty string is a success; None or no entry, a step that did not run.

    `stood_in` are the packages that the import got stand-ins for, and `calls` what the driver was launched by.
    `uses` has what became of each extra that an earlier failure did not keep from running.
    """

    import_error: str = ""
    stood_in: Sequence[str] = ()
    kernel_errors: dict[Gpu, str] = field(default_factory=dict)
    launch_errors: dict[Gpu, str] = field(default_factory=dict)
    calls: set[str] = field(default_factory=set)
    header_error: str | None = None
    uses: dict[Extra, Use] = field(default_factory=dict)
    features: dict[str, frozenset[Gpu]] = field(default_factory=dict)

    @property
    def compiled(self) -> list[Gpu]:
        """The GPUs for which the kernel compiled."""
        return [gpu for gpu, error in self.kernel_errors.items() if not error]

    @property
    def seen(self) -> Abilities:
        """What the proof adds to a verdict."""
        return Abilities(frozenset(self.compiled), self.features)

    def error_of(self, extra: Extra) -> str:
        """What went wrong with an extra, if anything did."""
        use = self.uses.get(extra)
        if use is None or use.status != "fail":
            return ""
        return use.message


def prove(
    sandbox: Sandbox, gpus: Sequence[Gpu], features: Collection[str] = (), wanted: Collection[Extra] = ()
) -> Proof:
    """Run the proof for these GPUs, use the `wanted` extras once, and try these features on the GPUs that passed."""
    header = sandbox.subject.slots.get("header")
    first_steps = {gpu: f"{'call' if gpu.vendor is Vendor.NVIDIA else 'compile'}:{gpu}" for gpu in gpus}
    driver_steps = ["driver"] if header else []
    # The extras share these processes, so their GPU is chosen before it is known to work.
    extra_steps = extras.steps(wanted, gpus, sandbox.subject)
    done = _run(sandbox, [*driver_steps, *first_steps.values(), *extra_steps.values()] or ["import"])
    if not done["import"].ok:
        return Proof(import_error=sandbox.describe(done["import"]))
    # A call that failed may have compiled. Without the driver module in the way, that can be told.
    failed_calls = [gpu for gpu, step in first_steps.items() if gpu.vendor is Vendor.NVIDIA and not done[step].ok]
    done |= _run(sandbox, [f"compile:{gpu}" for gpu in failed_calls if not done[first_steps[gpu]].hung])
    errors = {step: "" if outcome.ok else sandbox.describe(outcome) for step, outcome in done.items()}

    proof = Proof(stood_in=done["import"].value)
    assembled = sandbox.take_assembled_gpus()
    for gpu, step in first_steps.items():
        own_tools = gpu in assembled or gpu.vendor is not Vendor.NVIDIA
        proof.kernel_errors[gpu] = errors.get(f"compile:{gpu}", errors[step]) or ("" if own_tools else _FOREIGN_PTXAS)
    if header:
        proof.header_error = _driver_module_error(sandbox, header.path, errors["driver"])
    if not proof.header_error and (launched := [gpu for gpu in proof.compiled if gpu.vendor is Vendor.NVIDIA]):
        proof.launch_errors = {gpu: errors[first_steps[gpu]] for gpu in launched}
        proof.calls = {done[first_steps[gpu]].value for gpu in launched} - {None}
    if proof.header_error or any(proof.launch_errors.values()):
        return proof
    proof.features = _try_features(sandbox, proof.compiled, features)
    if not any(done[step].hung for step in first_steps.values()):
        proof.uses = _uses(sandbox, wanted, proof.compiled, done)
    return proof


def _uses(
    sandbox: Sandbox, wanted: Collection[Extra], working: Sequence[Gpu], done: dict[str, Outcome]
) -> dict[Extra, Use]:
    """What became of each extra. If the GPU that it was given turned out not to work, it gets one that does."""
    steps = extras.steps(wanted, working, sandbox.subject)
    done = done | _run(sandbox, [step for step in steps.values() if step not in done])
    return {extra: extras.use_of(done[step], sandbox) for extra, step in steps.items()}


def _run(sandbox: Sandbox, steps: Sequence[str]) -> dict[str, Outcome]:
    """Share the steps among a few processes, each of which first imports the wheel."""
    count = min(parallel.cpu_count(), _MAX_PROCESSES, len(steps))
    probe = sandbox.stand_in_probe("compile")
    shares = [["import", *steps[start::count]] for start in range(count)]
    return {step: outcome for share in parallel.run_all(probe.run, shares, count) for step, outcome in share.items()}


def _try_features(sandbox: Sandbox, gpus: Sequence[Gpu], features: Collection[str]) -> dict[str, frozenset[Gpu]]:
    """For each feature, the GPUs for which its kernel compiles."""
    done = _run(sandbox, [f"{feature}:{gpu}" for feature in features for gpu in gpus])
    return {feature: frozenset(gpu for gpu in gpus if done[f"{feature}:{gpu}"].value) for feature in features}


def _driver_module_error(sandbox: Sandbox, header: str, step_error: str) -> str:
    """Why the driver module is unusable, if that is the wheel's fault and not this machine's compiler's."""
    if sandbox.subject.standalone:
        return step_error
    if error := _header_error(sandbox, header, step_error):
        sandbox.require_working_compiler()
    return error


def _header_error(sandbox: Sandbox, header: str, compile_error: str) -> str:
    """Why the driver module did not compile against the wheel's own cuda.h, if it did not."""
    bundled, included = (sandbox.site / header).resolve(), sandbox.included_cuda_headers()
    if outside := included - {bundled}:
        return f"the compiler took cuda.h from {listing(sorted(outside))}, not from {header}"
    # A compile that stops lists no headers, so only its own words can show that cuda.h was never found.
    not_found = not compile_error or re.search(r"(?<![\w/])cuda\.h'?(: No such file| file not found)", compile_error)
    if bundled.is_file() and not included and not_found:
        return f"{header} is shipped, but the wheel's code never passes it to the compiler"
    return compile_error

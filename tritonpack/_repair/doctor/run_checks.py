"""`gpu.launch` and `torch.compile`: real work on this machine's GPU."""

from collections.abc import Sequence

from ..._explain.remedies.actions import Note
from ..._system.machine import LocalGpus
from ..._text import shorten
from .environment import Environment
from .results import NO_SAFE_TRITON, CheckResult, passed, problem, skipped

_NEEDED_BY_TORCH_COMPILE = {"gpu.launch", "torch.import", "torch.cuda", "torch.gpu", "torch.inductor"}
_FIX_THE_REST = Note("Fix the problems above first; if there are none, pass your own error to tritonpack explain.")


def check_launch(env: Environment, here: LocalGpus) -> CheckResult:
    """Run the proof kernel."""
    if not here.machine.gpus:
        return skipped("gpu.launch", here.why_none)
    if not env.can_import:
        return skipped("gpu.launch", NO_SAFE_TRITON)
    outcome = env.run_probe("proof.launch", "launch", stub_packages=["torch"])
    if outcome.ok:
        device = outcome.value["device"]
        return passed("gpu.launch", f"a kernel ran on {device} and gave the right numbers")
    return _failure("gpu.launch", outcome.error)


def check_torch_compile(env: Environment, here: LocalGpus, found: Sequence[CheckResult]) -> CheckResult:
    """Compile a small function with torch, unless what was `found` already rules that out."""
    if not here.machine.gpus:
        return skipped("torch.compile", here.why_none)
    working = {check.id for check in found if check.status in ("pass", "warn")}
    if not working.issuperset(_NEEDED_BY_TORCH_COMPILE):
        return skipped("torch.compile", "this check needs a torch and a Triton that both work on this GPU")
    outcome = env.run_probe("proof.launch", "torch-function")
    if outcome.ok:
        return passed("torch.compile", f"a compiled function is within {outcome.value:.1e} of eager")
    return _failure("torch.compile", outcome.error)


def _failure(check_id: str, error: str) -> CheckResult:
    on_one_line = " ".join(error.split())
    return problem(check_id, shorten(on_one_line), (_FIX_THE_REST,))

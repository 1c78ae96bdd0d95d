"""`gpu.launch` and `torch.compile`: real work on this machine's GPU."""

from collections.abc import Sequence

from ..._system.machine import LocalGpus
from ..._text import shorten
from ..cures.actions import Note
from .environment import Environment
from .observation import Observation, fine, problem, skip

_MEND_THE_REST = (Note("Mend the problems above first; if there are none, pass your own error to tritonpack explain."),)


def check_launch(env: Environment, here: LocalGpus) -> Observation:
    """Run the proof kernel."""
    if not here.machine.gpus:
        return skip("gpu.launch", here.why_none)
    if not env.can_import:
        return skip("gpu.launch", "there is no Triton that is safe to import")
    outcome = env.run_probe("launch", "launch", stand_ins=["torch"])
    if outcome.ok:
        return fine("gpu.launch", f"a kernel ran on {outcome.value['device']} and gave the right numbers")
    return problem("gpu.launch", shorten(" ".join(outcome.error.split())), _MEND_THE_REST)


def check_torch_compile(env: Environment, here: LocalGpus, found: Sequence[Observation]) -> Observation:
    """Compile a small function with torch, where nothing that was `found` already rules that out."""
    if not here.machine.gpus:
        return skip("torch.compile", here.why_none)
    passed = {one.id for one in found if one.status in ("pass", "warn")}
    if not {"gpu.launch", "torch.import", "torch.cuda", "torch.gpu", "torch.inductor"} <= passed:
        return skip("torch.compile", "it needs a torch and a Triton that both work on this GPU")
    outcome = env.run_probe("launch", "torch-function")
    if outcome.ok:
        return fine("torch.compile", f"a compiled function is within {outcome.value:.1e} of eager")
    return problem("torch.compile", shorten(" ".join(outcome.error.split())), _MEND_THE_REST)

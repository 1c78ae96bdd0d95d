"""Judging a repair by the checks from before and after it: what it cured, and whether it broke anything."""

from collections.abc import Collection, Sequence

from ..._errors import BadWheelError
from ..doctor.observation import Observation

# These only show the effect of the other checks.
EFFECTS = ("gpu.launch", "torch.compile")
_MUST_NOT_BREAK = ("install.import", "torch.import", *EFFECTS)


def require_no_harm(before: Sequence[Observation], after: Sequence[Observation]) -> None:
    """Refuse a change after which something that worked fails, or cannot even be tried."""
    worked = {one.id for one in before if one.status == "pass" and one.id in _MUST_NOT_BREAK}
    for one in after:
        if one.id in worked and one.status in ("fail", "skip"):
            raise BadWheelError(
                f"{one.id} passed before the changes and not after them: {one.message}",
                "`tritonpack doctor` gives the steps to take by hand.",
            )


def not_cured(failed: Collection[str], warned: Collection[str], after: Sequence[Observation]) -> list[str]:
    """Of the checks that failed, or whose warning asked for a step, those that were not seen to work afterwards."""
    status = {one.id: one.status for one in after}
    compiles = not any(one.id.startswith("system.") and one.status == "fail" for one in after)

    def is_cured(check_id: str) -> bool:
        now = status.get(check_id)
        if check_id == "cache.contents" and now != "fail":
            # An empty cache is the aim. But Triton fills it again, and with the same fault if its compiler has one.
            return compiles and (now != "warn" or check_id in failed)
        if now is None and check_id.endswith(".used"):
            # The new Triton has no such second assembler, and uses its first.
            return status.get("ptxas.used") == "pass"
        return now == "pass" or (now == "warn" and check_id in failed)

    return sorted(check_id for check_id in {*failed, *warned} if not is_cured(check_id))

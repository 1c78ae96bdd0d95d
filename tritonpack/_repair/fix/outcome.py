"""What a repair cured, and whether it broke anything, by the checks from before and after it."""

from collections.abc import Collection, Sequence

from ..._errors import BadWheelError
from ..doctor.observation import Observation

# These only show the effect of the other checks.
EFFECTS = ("gpu.launch", "torch.compile")
_MUST_NOT_BREAK = ("install.import", "torch.import", *EFFECTS)


def require_no_harm(before: Sequence[Observation], after: Sequence[Observation]) -> None:
    """Refuse a change after which something that worked fails, or cannot even be tried."""
    passed = {check.id for check in before if check.status == "pass"}
    must_pass = passed.intersection(_MUST_NOT_BREAK)
    for check in after:
        if check.id in must_pass and check.status in ("fail", "skip"):
            raise BadWheelError(
                f"{check.id} passed before the changes and not after them: {check.message}",
                "`tritonpack doctor` gives the steps to take by hand.",
            )


def not_cured(failed: Collection[str], warned: Collection[str], after: Sequence[Observation]) -> list[str]:
    """The checks that failed, or warned and asked for a step, and were not seen to work after."""
    status = {check.id: check.status for check in after}
    still_failing = [check.id for check in after if check.status == "fail"]
    compiler_works = not any(check_id.startswith("system.") for check_id in still_failing)

    def is_cured(check_id: str) -> bool:
        now = status.get(check_id)
        if check_id == "cache.contents" and now != "fail":
            # An empty cache is the aim. But Triton fills it again, and with the same fault if
            # its compiler has one.
            return compiler_works and (now != "warn" or check_id in failed)
        if now is None and check_id.endswith(".used"):
            # The new Triton has no such second assembler, and uses its first.
            return status.get("ptxas.used") == "pass"
        return now == "pass" or (now == "warn" and check_id in failed)

    return sorted(check_id for check_id in {*failed, *warned} if not is_cured(check_id))

"""The features that are measured for each GPU. `_guest/proof/features.py` has the kernel of each."""

import re
from collections.abc import Iterable, Mapping

from .._errors import UsageError
from .._text import suggestion

# `_guest/proof/features.py` has the kernel that measures each.
FEATURES = ("fp8", "bf16", "tf32", "int8", "atomics", "pipelining", "tma", "warp-specialization")
_FEATURE_ALIASES = {
    "float8": "fp8",
    "bfloat16": "bf16",
    "atomic": "atomics",
    "pipeline": "pipelining",
    "warp-specialisation": "warp-specialization",
    "warp-specialize": "warp-specialization",
}


def parse_feature(text: str) -> str:
    """Read a feature's name in any case, and with either spelling."""
    name = re.sub(r"[ _]", "-", text.strip().lower())
    name = _FEATURE_ALIASES.get(name, name)
    if name not in FEATURES:
        hint = suggestion(name, FEATURES)
        raise UsageError(f"{text!r} is not a feature that tritonpack measures.", hint)
    return name


def feature_list(gpus_by_feature: Mapping[str, Iterable[object]]) -> str:
    """Say which features are meant on which GPUs: `fp8 on sm_89; tma on sm_90, sm_100`."""
    phrases = []
    for feature, gpus in gpus_by_feature.items():
        names = ", ".join(str(gpu) for gpu in gpus)
        phrases.append(f"{feature} on {names}")
    return "; ".join(phrases)

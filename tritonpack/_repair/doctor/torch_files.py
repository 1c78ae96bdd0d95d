"""What an installed torch says of itself, read from its files so that it need not import."""

import os
import re
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from ..._triton.platform import WINDOWS, Platform
from ..._wheels.installed import Distribution

# Such as `cuda: Optional[str] = '12.8'`, or `hip = None`.
_ASSIGNMENT = re.compile(r"(?m)^(\w+)(?::[^=\n]+)? *= *(?:None|['\"](.*)['\"])")


def read_version_file(torch: Path) -> dict[str, str | None]:
    """What torch's version.py assigns, by name."""
    file = torch / "version.py"
    if not os.path.isfile(file):
        return {}
    assignments = _ASSIGNMENT.findall(file.read_text(errors="replace"))
    return {name: value or None for name, value in assignments}


def required_triton(torch: Distribution, platform: Platform) -> Requirement | None:
    """The Triton that torch's metadata requires on a platform."""
    for text in torch.requires:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue
        is_optional = "extra" in str(requirement.marker)
        is_for_another_system = platform.system == WINDOWS and "windows" not in requirement.name
        if "triton" in requirement.name and not is_optional and not is_for_another_system:
            return requirement
    return None

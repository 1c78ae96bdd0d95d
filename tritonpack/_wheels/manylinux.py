"""Which manylinux tags a set of binaries can bear, by auditwheel's policy file.

The file is read directly: auditwheel's API is unstable, and its command unpacks the whole wheel.
"""

import importlib.util
import json
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from .binaries import Binary

_LOADER = re.compile(r"ld-linux|ld64\.so")


@cache
def _policies() -> list[dict[str, Any]]:
    """auditwheel's policies, from the oldest glibc to the newest."""
    package = importlib.util.find_spec("auditwheel")
    assert package is not None and package.origin is not None
    file = Path(package.origin).parent / "policy" / "manylinux-policy.json"
    policies = [policy for policy in json.loads(file.read_bytes()) if policy["name"] != "linux"]
    return sorted(policies, key=lambda policy: policy["priority"], reverse=True)


def policy_of(platform: str, arch: str) -> str | None:
    """The policy that a platform tag names: `manylinux_2_17` for `manylinux2014_x86_64`."""
    name = platform.removesuffix(f"_{arch}")
    for policy in _policies():
        if name == policy["name"] or name in policy["aliases"]:
            return str(policy["name"])
    return None


def violations(policy_name: str, arch: str, binaries: Mapping[str, Binary]) -> list[str]:
    """The symbol versions that the binaries need and the policy does not promise."""
    policy = next(policy for policy in _policies() if policy["name"] == policy_name)
    allowed = policy["symbol_versions"].get(arch)
    if allowed is None:
        return [f"{policy_name} does not exist for {arch}"]
    found = []
    for name, binary in binaries.items():
        for library, symbol in sorted(binary.symbol_versions):
            family, _, version = symbol.partition("_")
            if family in allowed and version not in allowed[family] and not _LOADER.match(library):
                found.append(f"{name} needs {symbol}")
    return found


def oldest_policy(arch: str, binaries: Mapping[str, Binary]) -> str | None:
    """The oldest policy that the binaries meet."""
    for policy in _policies():
        if not violations(policy["name"], arch, binaries):
            return str(policy["name"])
    return None


def outside_libraries(binary: Binary, bundled: set[str]) -> list[str]:
    """Needed libraries that are neither in the wheel nor on every manylinux system."""
    everywhere = _policies()[-1]["lib_whitelist"]
    return [
        library
        for library in binary.libraries
        if library not in everywhere and library not in bundled and not _LOADER.match(library)
    ]

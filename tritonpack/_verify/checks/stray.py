"""The checks for files that a build left behind, which the proof cannot see or would not mind.

They need no list of a release's files, so they hold for a fork or a nightly as for a release.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from ..._report.results import Check
from ..._scan.contents import Contents
from ..._wheels.dist_info import installed_path
from .register import unless_any

# `.data/data` is installed at the environment's root, from where a path can lead into site-packages.
_INTO_SITE_PACKAGES = re.compile(r"^[^/]+\.data/data/(.+/)?(site|dist)-packages/")
_RUNS_AT_START = re.compile(r"[^/]+\.(pth|start|egg-link)|(site|user)customize[./].*")
_MODULE = re.compile(r"(?P<name>(.+/)?\w+)(\.py|\.pyc|(\.[\w-]+)?\.(so|pyd))")
_PRIVATE = re.compile(
    r"(^|/)("
    r"\.(git|hg|svn|ssh|aws|azure|gnupg|docker|kube)/"
    r"|(\.(pypirc|netrc|npmrc|git-credentials|env(\.\w+)?|\w+_history)|_netrc|pip\.(conf|ini)|id_(rsa|dsa|ecdsa|ed25519))$"
    r")"
)
# The flags in a .pyc file's header that tell Python never to compare it with its source (PEP 552).
_FLAGS = slice(4, 8)
_UNCHECKED = b"\1\0\0\0"


def check_strays(wheel: Contents) -> Iterator[Check]:
    """Every check for files that have no place in a Triton wheel."""
    paths = {member: _INTO_SITE_PACKAGES.sub("", installed_path(member)) for member in wheel.files}
    at_start = [member for member, path in paths.items() if _RUNS_AT_START.fullmatch(path)]
    yield unless_any("payload.startup", at_start, "read whenever Python starts")
    yield unless_any("payload.shadowing", [*_rival_modules(paths), *_unchecked_bytecode(wheel)])
    yield unless_any("payload.private", [member for member in paths if _PRIVATE.search(member)])


def _rival_modules(paths: dict[str, str]) -> Iterator[str]:
    """Python imports one of the files that have the same module's name, and ignores the others."""
    by_module = defaultdict(list)
    for member, path in paths.items():
        found = _MODULE.fullmatch(path)
        if found and "__pycache__/" not in path:
            by_module[found["name"].removesuffix("/__init__")].append(member)
    for members in by_module.values():
        if len(members) > 1:
            yield f"{' and '.join(members)} are the same module"


def _unchecked_bytecode(wheel: Contents) -> Iterator[str]:
    for member in wheel.files:
        if member.endswith(".pyc") and posixpath.dirname(member).endswith("__pycache__"):
            head = next(wheel.archive.chunks(wheel.archive.files[member]), b"")
            if head[_FLAGS] == _UNCHECKED:
                yield f"{member} is run in place of its source, whatever that says"

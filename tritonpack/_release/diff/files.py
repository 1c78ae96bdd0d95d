"""Which files a user would miss. Many names change with every build, and no one misses those."""

import re
from collections.abc import Mapping

from ..._catalog.pack_record import FOLDER_PREFIX
from ..._wheels.dist_info import installed_path
from .sides import File

_NEVER_MISSED = re.compile(
    r"^\*\.dist-info/(?!entry_points\.txt$)"
    r"|(^|/)__pycache__/"
    rf"|^{FOLDER_PREFIX}"  # Named by hashes. A pack's record says what it holds.
)
# Each takes out of a name what may change while the file still does the same job.
_HARMLESS = (
    (r"^[^/]+\.libs/", "*.libs/"),  # auditwheel's folder, which is named for the project
    (r"(-[0-9a-f]{8,64})+(?=(\.\d+)*\.(so|dll|dylib)\b)", ""),  # its hashes, and delvewheel's
    (r"\.so(\.\d\w*)+$", ".so"),  # a library's version
    (r"\.(cpython-[\w-]+|cp3\d+t?-\w+|abi3)(?=\.(so|pyd)$)", ""),  # an extension module's ABI
    (r"/__init__\.py$", ".py"),  # a module that became a package
)


def files_lost(old: Mapping[str, File], new: Mapping[str, File]) -> list[str]:
    """The old files that have no successor, with the largest first."""
    kept = {_lasting_name(name) for name in new}
    lost = [name for name in old if _lasting_name(name) not in kept and not _NEVER_MISSED.search(name)]
    return sorted(lost, key=lambda name: -old[name].size)


def programs_disabled(old: Mapping[str, File], new: Mapping[str, File]) -> list[str]:
    """The programs that lost their executable bit. A library needs none."""
    programs = [name for name in old if "/bin/" in name and old[name].mode == "executable"]
    return [name for name in programs if name in new and new[name].mode != "executable"]


def _lasting_name(name: str) -> str:
    name = installed_path(name)
    for pattern, replacement in _HARMLESS:
        name = re.sub(pattern, replacement, name)
    return name

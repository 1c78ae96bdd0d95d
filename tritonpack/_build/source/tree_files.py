"""Comparing a compiled wheel with the files of the tree that it was built from."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from ..._errors import SourceBuildError
from ..._events import Listener
from ..._system.hashing import sha256_file
from ..._text import listing
from ..._wheels.dist_info import DistInfo, hex_digest, installed_path
from ..._wheels.zip_reader import ZipReader

# Where Triton's setup.py puts the folders of its tree. The first pattern that matches decides.
_PLACES = (
    (r"python/triton/(?P<rest>.+)", r"triton/\g<rest>"),
    (r"third_party/proton/proton/(?P<rest>.+)", r"triton/profiler/\g<rest>"),
    (r"third_party/(?P<vendor>\w+)/backend/(?P<rest>.+)", r"triton/backends/\g<vendor>/\g<rest>"),
    (r"third_party/(nvidia|amd)/(?P<kind>language|tools)/(?P<rest>.+)", r"triton/\g<kind>/extra/\g<rest>"),
)


def check_against_tree(wheel: Path, tree: Path, published: Collection[str], listener: Listener) -> None:
    """Raise if the wheel lacks a file of the tree that it needs, and warn of what else differs.

    A tree also holds what no wheel should, so a loss is certain only for the paths that a
    `published` wheel has.
    """
    shipped = _shipped_files(wheel)
    lost = []
    unshipped_code = []
    altered = []
    for file, path in _files_for_wheel(tree):
        if path not in shipped:
            if _is_switched_off(path, shipped):
                continue
            if path in published:
                lost.append(path)
            elif path.endswith(".py"):
                unshipped_code.append(path)
        elif shipped[path].size == 0 and file.stat().st_size > 0:
            lost.append(f"{path} (emptied)")
        elif path.endswith((".py", ".c", ".h")) and shipped[path].sha256 != sha256_file(file):
            altered.append(path)
    if lost:
        raise SourceBuildError(
            f"In the source tree, but lost from the wheel: {listing(lost, 10)}.",
            "Check `packages` and `package_data` in setup.py, and MANIFEST.in.",
        )
    if unshipped_code:
        listener.warn(f"in the source tree, but not in the wheel: {listing(unshipped_code, 10)}")
    if altered:
        listener.warn(f"the build changed these files of the source tree: {listing(altered, 10)}")


class _Shipped(NamedTuple):
    size: int
    sha256: str | None


def _shipped_files(wheel: Path) -> dict[str, _Shipped]:
    with ZipReader(wheel) as archive:
        files = DistInfo(archive).copies()
    shipped = {}
    for name, file in files.items():
        shipped[installed_path(name)] = _Shipped(file.content.size, hex_digest(file.digest))
    return shipped


def _files_for_wheel(tree: Path) -> Iterator[tuple[Path, str]]:
    """Each file that could belong in the wheel, with its path there."""
    for file in sorted(tree.rglob("*")):
        name = file.relative_to(tree).as_posix()
        for pattern, place in _PLACES:
            found = re.fullmatch(pattern, name)
            if found and file.is_file():
                yield file, found.expand(place)
                break


def _is_switched_off(path: str, shipped: Collection[str]) -> bool:
    """Whether it belongs to the profiler in a build that has none, which upstream allows."""
    if not path.startswith("triton/profiler/"):
        return False
    return not any(name.startswith(("triton/profiler/", "triton/_C/libproton")) for name in shipped)

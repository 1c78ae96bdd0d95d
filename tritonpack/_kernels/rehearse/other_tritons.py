"""The Tritons that `rehearse --triton` names, which are unpacked beside the user's environment."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ..._catalog.catalog import Catalog
from ..._catalog.fetch import Fetcher
from ..._catalog.pinned import published_wheels
from ..._catalog.requirements import best_link, parse_requirement
from ..._errors import BadWheelError, UsageError
from ..._scan.contents import scan
from ..._scan.shared import SharedScans
from ..._system.folders import scratch_folder, storage_errors
from ..._system.interpreters import Interpreter
from ..._system.store import Store
from ..._wheels.tags import WheelTarget
from ..._wheels.zip_reader import ZipReader
from ..._wheels.zip_rules import require_safe
from .rehearsal import OtherTriton

_VERSION = re.compile(r"(?i)(?:triton ?(?:==|-)?)?v?(\d+\.\d+[\w.+]*)")


class FoundWheel(NamedTuple):
    """A wheel on this machine, whose `path` need not end in its `filename`."""

    filename: str
    path: Path

    @property
    def version(self) -> str:
        """The wheel's version, by which the report names this Triton."""
        return self.filename.split("-")[1]


def find_tritons(names: Sequence[str], python: Interpreter, catalog: Catalog, fetcher: Fetcher) -> list[FoundWheel]:
    """The wheel of each version or path, for the command's Python."""
    wheels: dict[str, FoundWheel] = {}
    for name in names:
        wheel = _find(name, python, catalog, fetcher)
        if wheels.setdefault(wheel.version, wheel).path != wheel.path:
            message = f"--triton names two wheels of {wheel.version}, which a report could not tell apart."
            raise UsageError(message, "Rehearse with one, and give its report to the other's run as --baseline.")
    return list(wheels.values())


def _find(name: str, python: Interpreter, catalog: Catalog, fetcher: Fetcher) -> FoundWheel:
    if os.path.isfile(name):
        wheel = FoundWheel(Path(name).name, Path(name))
        if not _is_compatible(wheel.filename, python):
            message = f"{wheel.filename} is not a wheel for the command's Python, {python.python} on {python.platform}."
            raise UsageError(message, "Name a wheel for that Python, or another environment with --python.")
        return wheel
    version = _VERSION.fullmatch(name)
    if version is None or name.endswith(".whl"):
        raise UsageError(
            f"--triton: {name} is neither a version nor a file.", "Write it like 3.6.0, or check the path."
        )
    return _published(version[1], python, catalog, fetcher)


def _published(version: str, python: Interpreter, catalog: Catalog, fetcher: Fetcher) -> FoundWheel:
    """The wheel that a recipe pins, or the index's for a release that has no recipe."""
    try:
        entry = catalog.find(version)
    except UsageError:
        links = fetcher.offered("triton")
        link = best_link(links, parse_requirement(f"triton=={version}"), python.python, python.platform)
        return FoundWheel(link.filename, fetcher.get_from(link.url, link.filename, link.sha256))
    for artifact in published_wheels(entry):
        if _is_compatible(artifact.filename, python):
            return FoundWheel(artifact.filename, fetcher.get(artifact, entry.path.parent))
    message = f"{entry.title} has no published wheel for the command's Python, {python.python} on {python.platform}."
    raise UsageError(message, "Name another environment with --python, or a wheel.")


def _is_compatible(filename: str, python: Interpreter) -> bool:
    target = WheelTarget.of(filename)
    return target.supports(python.python) and target.platform == python.platform


@contextmanager
def unpacked(wheel: FoundWheel, catalog: Catalog, store: Store) -> Iterator[OtherTriton]:
    """A wheel's Triton, in a folder that lasts as long as the block."""
    with ZipReader(wheel.path) as archive:
        require_safe(archive)
        with scratch_folder(store.home, sum(member.file_size for member in archive.members)) as folder:
            with storage_errors(f"work in {folder.parent}", "Set TMPDIR to a folder with more room."):
                contents = scan(archive, wheel.filename, folder, SharedScans(several=False))
            problems = list(contents.damage.values())
            if not contents.slots or contents.code.import_name != "triton":
                problems.append("it holds no `triton` with an NVIDIA backend")
            if problems:
                message = f"Cannot rehearse with {wheel.filename}: {problems[0]}."
                raise BadWheelError(message, "`tritonpack verify` says more.")
            yield OtherTriton(wheel.version, folder, contents.packages_to_stub(catalog))

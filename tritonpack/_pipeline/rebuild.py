"""`rebuild`: repeat a wheel's assembly from the record inside it, and compare the bytes."""

from pathlib import Path
from typing import Literal

import msgspec

from .._errors import BadWheelError, FetchError, UsageError
from .._events import Listener
from .._model.build_record import BUILD_RECORD_FILE, BuildRecord, Slim, Standalone, Transform, parse_build_record
from .._model.catalog import Catalog
from .._stages.assemble.wheel import assemble
from .._stages.diff import compare
from .._stages.fetch import Fetcher
from .._stages.transforms import transformed
from .._stages.transforms.c_compiler import CCompiler
from .._system.folders import scratch_folder, storage_errors
from .._system.hashing import sha256_file
from .._system.store import Store
from .._wheels.core import open_core
from .._wheels.dist_info import DistInfo
from .._wheels.zip_reader import ZipReader


class Rebuilt(msgspec.Struct, kw_only=True):
    """The result of `rebuild`. `differences` names the members that differ; it is empty if only the packing does."""

    schema: Literal[1] = 1
    identical: bool
    file: str
    sha256: str
    rebuilt_sha256: str
    differences: list[str]
    notes: list[str]


def rebuild(wheel: Path, core_wheel: Path | None, index_url: str | None, offline: bool, listener: Listener) -> Rebuilt:
    """Make a wheel again from its record, in a scratch folder, and compare the two."""
    record = _read_record(wheel)
    _require_known_compiler(wheel, record)
    store, artifact = Store(), record.core.artifact
    fetcher = Fetcher(store, listener, index_url, offline)
    compiler = CCompiler(record.toolchain["header"], fetcher, store, listener)
    with (
        open_core(_find_core(record, core_wheel, fetcher, store), artifact.filename) as untouched,
        transformed(untouched, artifact.sha256, record.transforms, compiler, store, listener) as (core, done),
        scratch_folder(store.home, 2 * wheel.stat().st_size) as folder,
    ):
        with storage_errors(f"write to {folder.parent}", "Set TMPDIR to a folder with more room."):
            assemble(record, core, fetcher.get, folder / wheel.name)
        before, after = sha256_file(wheel), sha256_file(folder / wheel.name)
        differences = []
        if before != after:
            found = compare(wheel, folder / wheel.name, Catalog())
            differences = sorted({c.name for c in (*found.added, *found.removed, *found.changed, *found.modes)})
    return Rebuilt(
        identical=before == after,
        file=wheel.name,
        sha256=before,
        rebuilt_sha256=after,
        differences=differences,
        notes=[note for pair in zip(record.transforms, done, strict=True) if (note := _why_it_differs(*pair))],
    )


def _require_known_compiler(wheel: Path, record: BuildRecord) -> None:
    """A record must not choose the program that is run."""
    for step in record.transforms:
        if isinstance(step, Standalone) and step.compiler not in Catalog().c_compilers.values():
            message = f"Cannot rebuild {wheel}: its record names a C compiler that tritonpack does not pin."
            raise BadWheelError(message, "If a newer tritonpack built it, upgrade.")


def _why_it_differs(then: Transform, now: Transform) -> str | None:
    if isinstance(then, Slim) and isinstance(now, Slim) and then.sha256 != now.sha256:
        return f"It was slimmed with {then.tools}; this machine has {now.tools}."
    if isinstance(then, Standalone) and then != now:
        return f"Its C modules came out differently: this machine may have other headers for Python {then.python}."
    return None


def _read_record(wheel: Path) -> BuildRecord:
    if not wheel.is_file():
        raise UsageError(f"{wheel} is not a file.", "Check the path.")
    try:
        with ZipReader(wheel) as archive:
            dist_info = DistInfo(archive)
            if dist_info.has(BUILD_RECORD_FILE):
                return parse_build_record(dist_info.read(BUILD_RECORD_FILE))
    except BadWheelError as error:
        raise BadWheelError(f"Cannot rebuild {wheel}: {error.message}.", error.hint) from None
    raise UsageError(
        f"{wheel.name} has no {BUILD_RECORD_FILE}: tritonpack did not build it.", "`tritonpack verify` can judge it."
    )


def _find_core(record: BuildRecord, named: Path | None, fetcher: Fetcher, store: Store) -> Path:
    """The core that a record names: the user's file, the cache's copy or the published one."""
    artifact = record.core.artifact
    if named is not None:
        if not named.is_file() or sha256_file(named) != artifact.sha256:
            raise UsageError(
                f"{named} is not this wheel's core.", f"That is {artifact.filename}, SHA-256 {artifact.sha256}."
            )
        return named
    if record.core.origin != "release" and not store.has(artifact.sha256):
        hint = (
            "Pass it with --from." if record.core.origin == "wheel" else "Rebuild where it was compiled, or use --from."
        )
        raise FetchError(f"Its core, {artifact.filename}, was never published and is not in the cache.", hint)
    return fetcher.get(artifact)

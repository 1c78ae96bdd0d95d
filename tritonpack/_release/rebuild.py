"""`tritonpack rebuild`: repeat a wheel's assembly from the record inside it, and compare the bytes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from .._build.assemble.wheel import assemble
from .._build.transforms import transformed
from .._build.transforms.standalone import CCompiler
from .._catalog.build_record import BUILD_RECORD_FILE, BuildRecord, Slim, Standalone, Transform, parse_build_record
from .._catalog.catalog import Catalog
from .._catalog.fetch import Fetcher
from .._catalog.pack_record import is_pack
from .._errors import BadWheelError, FetchError, UsageError
from .._events import Listener
from .._options import flags
from .._options.flag import Flag
from .._options.values import optional_path
from .._report.console import Console, fields
from .._system.folders import scratch_folder, sha256_file, storage_errors
from .._system.store import Store
from .._text import listing
from .._wheels.base_wheel import open_base
from .._wheels.dist_info import DistInfo
from .._wheels.zip_reader import ZipReader
from .diff.comparison import compare

_FILES_SHOWN = 15


class Rebuilt(msgspec.Struct, kw_only=True):
    """The result of `rebuild`.

    `differences` names the members that differ. It is empty if only the ZIP encoding differs.
    """

    schema: Literal[1] = 1
    identical: bool
    file: str
    sha256: str
    rebuilt_sha256: str
    differences: list[str]
    notes: list[str]


def rebuild(
    wheel: Path,
    base_wheel: Path | None,
    index_url: str | None,
    offline: bool,
    listener: Listener,
) -> Rebuilt:
    """Make a wheel again from its record, in a scratch folder, and compare the two."""
    record = _read_record(wheel)
    _require_known_compiler(wheel, record)
    store = Store()
    fetcher = Fetcher(store, listener, index_url, offline)
    compiler = CCompiler(record.toolchain["header"], fetcher, store, listener)
    artifact = record.core.artifact
    base_path = _find_base_wheel(record, base_wheel, fetcher, store)
    with (
        open_base(base_path, artifact.filename) as base,
        transformed(base, artifact.sha256, record.transforms, compiler, store, listener) as result,
        scratch_folder(store.home, 2 * wheel.stat().st_size) as folder,
    ):
        rebuilt = folder / wheel.name
        with storage_errors(f"write to {folder.parent}", "Set TMPDIR to a folder with more room."):
            assemble(record, result.base, fetcher.get, rebuilt)
        sha256 = sha256_file(wheel)
        rebuilt_sha256 = sha256_file(rebuilt)
        differences = []
        if sha256 != rebuilt_sha256:
            differences = _differing_members(wheel, rebuilt)
    return Rebuilt(
        identical=sha256 == rebuilt_sha256,
        file=wheel.name,
        sha256=sha256,
        rebuilt_sha256=rebuilt_sha256,
        differences=differences,
        notes=_why_transforms_differ(record.transforms, result.done),
    )


def run(
    console: Console,
    *,
    wheel: Annotated[str, Flag("WHEEL", "a wheel that tritonpack built", positional=True)],
    base: Annotated[
        str | None, Flag("WHEEL", "the wheel that it was made from, if unpublished", spellings=("--from",))
    ] = None,
    index_url: flags.IndexUrl = None,
    offline: flags.Offline = False,
) -> int:
    """Assemble a wheel again and compare it."""
    result = rebuild(Path(wheel), optional_path(base), index_url, offline, console)
    console.show(result, _show(result))
    return int(not result.identical)


def _read_record(wheel: Path) -> BuildRecord:
    if not wheel.is_file():
        raise UsageError(f"{wheel} is not a file.", "Check the path.")
    try:
        with ZipReader(wheel) as archive:
            if is_pack(archive.files):
                hint = "Run the same `tritonpack pack` again, and compare the two with `tritonpack diff`."
                raise UsageError(f"{wheel.name} is a pack, which only its command can make.", hint)
            dist_info = DistInfo(archive)
            if dist_info.has(BUILD_RECORD_FILE):
                return parse_build_record(dist_info.read(BUILD_RECORD_FILE))
    except BadWheelError as error:
        raise BadWheelError(f"Cannot rebuild {wheel}: {error.message}.", error.hint) from None
    raise UsageError(
        f"{wheel.name} has no {BUILD_RECORD_FILE}: tritonpack did not build it.",
        "`tritonpack verify` can check it.",
    )


def _require_known_compiler(wheel: Path, record: BuildRecord) -> None:
    """Refuse a C compiler that tritonpack does not pin: a record must not choose what is run."""
    for step in record.transforms:
        if isinstance(step, Standalone) and step.compiler not in Catalog().c_compilers.values():
            reason = "its record names a C compiler that tritonpack does not pin"
            raise BadWheelError(
                f"Cannot rebuild {wheel}: {reason}.",
                "If a newer tritonpack built it, upgrade.",
            )


def _find_base_wheel(record: BuildRecord, named: Path | None, fetcher: Fetcher, store: Store) -> Path:
    """The base wheel that a record names: the user's file, the cache's copy or the published one."""
    artifact = record.core.artifact
    if named is not None:
        if not named.is_file() or sha256_file(named) != artifact.sha256:
            raise UsageError(
                f"{named} is not this wheel's base wheel.",
                f"That is {artifact.filename}, SHA-256 {artifact.sha256}.",
            )
        return named
    if record.core.origin == "release" or store.has(artifact.sha256):
        return fetcher.get(artifact)
    message = f"The base wheel, {artifact.filename}, was never published and is not in the cache."
    if record.core.origin == "wheel":
        raise FetchError(message, "Pass it with --from.")
    raise FetchError(message, "Rebuild where it was compiled, or use --from.")


def _differing_members(wheel: Path, rebuilt: Path) -> list[str]:
    difference = compare(wheel, rebuilt, Catalog())
    changes = [*difference.added, *difference.removed, *difference.changed, *difference.modes]
    return sorted({change.name for change in changes})


def _why_transforms_differ(recorded: Sequence[Transform], repeated: Sequence[Transform]) -> list[str]:
    """A note for each transform that came out otherwise on this machine."""
    notes = []
    for then, now in zip(recorded, repeated, strict=True):
        if isinstance(then, Slim) and isinstance(now, Slim) and then.sha256 != now.sha256:
            notes.append(f"The wheel was slimmed with {then.tools}; this machine has {now.tools}.")
        elif isinstance(then, Standalone) and then != now:
            reason = f"this machine may have other headers for Python {then.python}"
            notes.append(f"The C modules came out differently: {reason}.")
    return notes


def _show(result: Rebuilt) -> Iterator[str]:
    facts = [("sha256", result.sha256)]
    if result.identical:
        yield f"ok {result.file} rebuilds to the same bytes"
    else:
        yield f"FAIL {result.file} rebuilds to other bytes"
        facts.append(("rebuilt", result.rebuilt_sha256))
        facts.append(("differs", listing(result.differences, _FILES_SHOWN) or "only in how it is zipped"))
    facts += [("note", note) for note in result.notes]
    yield from fields(facts)

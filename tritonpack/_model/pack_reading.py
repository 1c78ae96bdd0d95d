"""Reading a pack's record, which anyone may have written."""

from collections.abc import Iterable, Iterator

import msgspec
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from .._errors import BadWheelError
from .._text import shorten
from .._triton.platform import Gpu, Vendor, parse_gpus
from .._triton.versions import meets
from .pack import FOLDER_PREFIX, RECORD_FILE, SCHEMA, PackRecord

MAX_RECORD_BYTES = 16 << 20
MAKE_IT_AGAIN = "Make it again with `tritonpack pack`."
_MAX_VERSION_LENGTH = 200


class _AnySchema(msgspec.Struct):
    schema: int


def is_pack(members: Iterable[str]) -> bool:
    """Whether a wheel with these files calls itself a pack."""
    return any(name.startswith(FOLDER_PREFIX) for name in members)


def parse_pack_record(data: bytes) -> PackRecord:
    """Read a record whose names, versions and targets are all valid, or raise BadWheelError."""
    try:
        schema = msgspec.json.decode(data, type=_AnySchema).schema
        if schema > SCHEMA:
            message = f"{RECORD_FILE} has schema {schema}; this tritonpack reads up to schema {SCHEMA}"
            raise BadWheelError(message, "Upgrade tritonpack.")
        record = msgspec.json.decode(data, type=PackRecord)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadWheelError(f"{RECORD_FILE} cannot be read: {shorten(str(error))}", MAKE_IT_AGAIN) from None
    if problem := next(_invalid_values(record), None):
        raise BadWheelError(f"in {RECORD_FILE}, {problem}", MAKE_IT_AGAIN)
    return record


def requirement_of(record: PackRecord) -> str:
    """What a pack requires, such as `triton==3.6.0`."""
    return f"{record.triton.distribution}=={record.triton.version}"


def why_stale(record: PackRecord) -> str:
    """What is wrong with a pack that `may_be_stale`."""
    maker = f"tritonpack {shorten(record.made_by, 20)}"
    return f"{record.name} has the loader of {maker}, which can serve a kernel that computes with an old value"


def requires(record: PackRecord, name: str, version: str) -> bool:
    """Whether an installer would take this distribution for the pack's Triton."""
    is_named = canonicalize_name(name) == canonicalize_name(record.triton.distribution)
    return is_named and meets(version, f"=={record.triton.version}")


def gpus_of(record: PackRecord) -> frozenset[Gpu]:
    """The GPUs that it serves. A variant's key names its target, so no later GPU finds it."""
    return parse_gpus(gpu.target for gpu in record.gpus)


def _invalid_values(record: PackRecord) -> Iterator[str]:
    for name in (record.name, record.triton.distribution):
        if not _is_name(name):
            yield f"{shorten(name, 80)!r} is not a project's name"
    for version in (record.version, record.triton.version):
        if not _is_version(version):
            yield f"{shorten(version, 80)!r} is not a version"
    for packed in record.gpus:
        gpu = Gpu.of_target(packed.target)
        if gpu is None or gpu.vendor is not Vendor.NVIDIA or str(gpu) != packed.target:
            yield f"{shorten(packed.target, 80)!r} is not a target such as sm_90"


def _is_name(text: str) -> bool:
    try:
        canonicalize_name(text, validate=True)
    except InvalidName:
        return False
    return text == text.strip()


def _is_version(text: str) -> bool:
    try:
        return str(Version(text[:_MAX_VERSION_LENGTH])) == text
    except InvalidVersion:
        return False

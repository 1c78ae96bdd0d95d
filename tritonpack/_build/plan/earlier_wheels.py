"""Reading the build records of wheels that tritonpack built earlier, and whether one may be overwritten."""

from pathlib import Path

from ..._catalog.build_record import (
    BUILD_RECORD_FILE,
    BuildRecord,
    Stamp,
    parse_build_record,
)
from ..._errors import BadWheelError, UsageError
from ..._wheels.base_wheel import BaseWheel
from ..._wheels.dist_info import DistInfo
from ..._wheels.zip_reader import ZipReader


def record_of_file(path: Path) -> BuildRecord | None:
    """A wheel's build record, if it has one that can be read."""
    try:
        with ZipReader(path) as archive:
            return parse_build_record(DistInfo(archive).read(BUILD_RECORD_FILE))
    except (BadWheelError, OSError):
        return None


def hidden_version(base: BaseWheel) -> str | None:
    """The version that a base wheel had before `--wheel-version` gave it another, if that was done."""
    try:
        return parse_build_record(base.dist_info.read(BUILD_RECORD_FILE)).core_version
    except BadWheelError:
        return None


def require_same_wheel(path: Path, record: BuildRecord) -> None:
    """Raise if a file exists at `path`, unless it was built from the same inputs as `record`."""
    if not path.is_file():
        return
    earlier = record_of_file(path)
    if earlier is None:
        raise name_is_taken(path, "tritonpack did not build it, or it is damaged")
    if earlier.cuda != record.cuda:
        raise name_is_taken(path, f"it is for CUDA {earlier.cuda}")
    if earlier.commit and earlier.commit != record.commit:
        raise name_is_taken(path, f"it is of commit {earlier.commit}")
    if earlier.core.artifact.sha256 != record.core.artifact.sha256:
        raise name_is_taken(path, "it was made from another base wheel")
    if _steps_of(earlier) != _steps_of(record):
        raise name_is_taken(path, f"its base wheel was {_steps_of(earlier)}")


def name_is_taken(path: Path, reason: str) -> UsageError:
    """The error for a wheel whose file name another one has."""
    return UsageError(
        f"{path} is another wheel of that name and version: {reason}.",
        "Remove it, or choose another --out, --wheel-version or --build-number.",
    )


def _steps_of(record: BuildRecord) -> str:
    """A record's transforms, in words. The toolchain stamp is left out, since it follows from the CUDA version."""
    steps = [str(step) for step in record.transforms if not isinstance(step, Stamp)]
    if not steps:
        return "not altered"
    return f"altered by: {', '.join(steps)}"

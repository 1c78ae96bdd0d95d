"""Which of one site's wheels go to another."""

from collections.abc import Iterator, Sequence

from packaging.version import InvalidVersion, Version

from ..._catalog.site_listing import Published, newest_first
from ..._errors import UsageError
from ..._text import listing, shorten
from ..._triton.versions import without_cuda_label

NEWEST = "newest"


def read_version(text: str) -> str:
    """Check a value of --wheel-version."""
    if text == NEWEST:
        return text
    try:
        return str(Version(text))
    except InvalidVersion:
        raise ValueError(f"Write it like 3.6.0+git1a2b3c4d, or say {NEWEST}.") from None


def of_version(wheels: Sequence[Published], version: str | None, site: str) -> list[Published]:
    """The wheels that --wheel-version chooses, yanked or not. It may leave out the CUDA label."""
    if version is None:
        return list(wheels)
    if version == NEWEST:
        return _newest(wheels)
    chosen = [wheel for wheel in wheels if Version(version) in (Version(wheel.version), _release(wheel))]
    if not chosen:
        versions = dict.fromkeys(_release(wheel) for wheel in newest_first(wheels))
        raise UsageError(
            f"{site} has no wheel of version {version}.",
            f"Choose {NEWEST}, or one of {listing(versions)}.",
        )
    return chosen


def _newest(wheels: Sequence[Published]) -> list[Published]:
    """Each project's newest release that is not wholly yanked, and the yanked ones that are newer."""
    releases = set()
    settled = set()
    for wheel in newest_first(wheels):
        if wheel.project not in settled:
            releases.add((wheel.project, _release(wheel)))
        if wheel.yanked is None:
            settled.add(wheel.project)
    return [wheel for wheel in wheels if (wheel.project, _release(wheel)) in releases]


def left_behind(wheels: Sequence[Published], chosen: Sequence[Published]) -> Iterator[Published]:
    """The newest good wheel of each project and CUDA version from which no good wheel was chosen."""
    seen = {wheel.folder for wheel in chosen if wheel.yanked is None}
    for wheel in newest_first(wheels):
        if wheel.yanked is None and wheel.folder not in seen:
            seen.add(wheel.folder)
            yield wheel


def _release(wheel: Published) -> Version:
    return Version(without_cuda_label(wheel.version))


def why_yanked(wheel: Published) -> str:
    """A yanked wheel and its reason, for a message."""
    return f"{wheel.filename} is yanked from {wheel.index} ({shorten(wheel.yanked or 'no reason given')})"

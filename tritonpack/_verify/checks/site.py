"""The `release.*` checks that only a site has."""

from collections.abc import Sequence
from typing import NamedTuple

from ..._report.results import Check
from ..._text import count, listing
from ..results import WheelReport
from .register import failed, passed, unless_any


class Listed(NamedTuple):
    """A wheel as a site lists it. Its `title` tells it from a wheel of that name for another CUDA version."""

    filename: str
    sha256: str
    title: str


def check_published(listed: Sequence[Listed], reports: Sequence[WheelReport]) -> Check:
    """Check a site's wheels against the names and hashes that it lists. Two CUDA versions may share a name."""
    found = {(report.file, report.sha256) for report in reports}
    expected = {(wheel.filename, wheel.sha256) for wheel in listed}
    altered = {name for name, _ in found - expected}
    problems = []
    for wheel in listed:
        if (wheel.filename, wheel.sha256) in found:
            continue
        if wheel.filename in altered:
            problems.append(f"{wheel.title} has another hash")
        else:
            problems.append(f"{wheel.title} is listed but absent")
    if problems:
        hint = "Run `tritonpack index` again with the original wheels, or name them with its --remove."
        return failed("release.checksums", listing(problems), hint)
    return passed("release.checksums", "every wheel that the site lists is there, with its hash")


def check_pages(problems: Sequence[str], yanked: Sequence[str]) -> Check:
    """Fail for any problem with the pages. A pass names the yanked wheels, which were not checked."""
    if problems:
        return unless_any("release.pages", problems)
    message = "the pages match the listing"
    if yanked:
        wheels = count(len(yanked), "yanked wheel")
        message += f"; {wheels} served, marked and not checked: {listing(yanked, 3)}"
    return passed("release.pages", message)

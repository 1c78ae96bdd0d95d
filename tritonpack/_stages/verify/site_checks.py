"""The `release.*` checks that only a site has."""

from collections.abc import Sequence

from ..._model.checks import failed, passed, unless_any
from ..._model.report import Check, WheelReport
from ..._text import count, listing


def check_published(listed: Sequence[tuple[str, str]], reports: Sequence[WheelReport]) -> Check:
    """Check a site's wheels against the names and hashes that it lists. Two lines may share a name."""
    found = {(report.file, report.sha256) for report in reports}
    altered = {name for name, _ in found.difference(listed)}
    problems = []
    for name, sha256 in listed:
        if (name, sha256) in found:
            continue
        if name in altered:
            problems.append(f"{name} has another hash")
        else:
            problems.append(f"{name} is listed but absent")
    if problems:
        hint = "Run `tritonpack index` again with the original wheels, or name them with its --remove."
        return failed("release.checksums", listing(problems), hint)
    return passed("release.checksums", "every wheel that the site lists is there, with its hash")


def check_pages(problems: Sequence[str], yanked: Sequence[str]) -> Check:
    """Fail for any problem with the pages. A pass names the yanked wheels, which were not judged."""
    if problems:
        return unless_any("release.pages", problems)
    message = "the pages match the listing"
    if yanked:
        wheels = count(len(yanked), "yanked wheel")
        message += f"; {wheels} served, marked and not judged: {listing(yanked, 3)}"
    return passed("release.pages", message)

"""`tritonpack index`."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from ..._catalog.catalog import Catalog
from ..._options import flags
from ..._options.flag import Flag
from ..._options.groups import TargetChoice, split
from ..._options.values import out_folder, read_positive
from ..._report.console import Console, table
from ..._text import count, listing
from ..._verify.results import title_among
from ..._verify.terminal import notable_checks, show_wheel, what_it_is, where_it_runs
from .run import IndexOptions, IndexReport, index
from .sources import read_version
from .withdrawal import Withdrawal

_PROMOTING = "which of another site's wheels to add (default: all that are not yanked)"
_WITHDRAWING = "withdrawing wheels (write cu128/FILENAME if several indexes have the name)"


def run(
    console: Console,
    *,
    wheels: Annotated[
        Sequence[str],
        Flag("WHEEL|FOLDER|SITE", "the wheels to add; a wheel or a site may be a URL", several=True, positional=True),
    ] = (),
    out: Annotated[str, Flag("SITE", "the site's folder, which may be new", spellings=("--out", "-o"))],
    check: flags.Check = "static",
    keep: Annotated[
        int | None, Flag("N", "keep only the last N nightlies of each CUDA version", read=read_positive)
    ] = None,
    site_url: Annotated[str | None, Flag("URL", "the site's address, for the landing page's commands")] = None,
    base_url: Annotated[str | None, Flag("URL", "link to the wheels there instead of copying them")] = None,
    sidecars: Annotated[bool, Flag(None, "with --base-url, write .metadata files to upload too")] = False,
    wheel_version: Annotated[
        str | None, Flag("VERSION", "only this version, or `newest`", read=read_version, heading=_PROMOTING)
    ] = None,
    cuda: Annotated[Sequence[str], Flag("VERSION", "only these CUDA versions", several=True, heading=_PROMOTING)] = (),
    python: Annotated[Sequence[str], Flag("VERSION", "only these Pythons", several=True, heading=_PROMOTING)] = (),
    arch: Annotated[Sequence[str], Flag("CPU", "only these CPUs", several=True, heading=_PROMOTING)] = (),
    yank: Annotated[
        Sequence[str],
        Flag("FILENAME", "have installers pass over these, unless pinned", several=True, heading=_WITHDRAWING),
    ] = (),
    reason: Annotated[str | None, Flag("TEXT", "why they are yanked", heading=_WITHDRAWING)] = None,
    unyank: Annotated[Sequence[str], Flag("FILENAME", "undo --yank", several=True, heading=_WITHDRAWING)] = (),
    remove: Annotated[
        Sequence[str],
        Flag("FILENAME", "delete these, which breaks every pin on them", several=True, heading=_WITHDRAWING),
    ] = (),
    restore: Annotated[
        bool, Flag(None, "add the wheels even if they were removed or pruned", heading=_WITHDRAWING)
    ] = False,
) -> int:
    """Add wheels to a site, or withdraw them."""
    asked = IndexOptions(
        check=check,
        keep=keep,
        site_url=site_url,
        base_url=base_url,
        sidecars=sidecars,
        restore=restore,
        version=wheel_version,
        targets=TargetChoice(cuda=cuda, python=python, arch=arch),
        withdrawal=Withdrawal(yank=split(yank), reason=reason, unyank=split(unyank), remove=split(remove)),
    )
    report = index(wheels, out_folder(out), asked, console)
    console.show(report, _show(report))
    return int(not report.ok)


def _show(report: IndexReport) -> Iterator[str]:
    if report.rejected:
        toolkit = Catalog().toolkit
        for wheel in report.rejected:
            facts = [*where_it_runs(wheel, toolkit), *what_it_is(wheel)]
            yield from show_wheel(wheel, title_among(wheel, report.rejected), facts, notable_checks(wheel, "static"))
        yield f"{count(len(report.rejected), 'wheel')} failed, so {report.site} was left as it was."
        return
    yield from table([(change.action, change.wheel) for change in report.changes])
    if not report.indexes:
        yield f"{report.site} has no wheel left."
        return
    yield f"{report.site} has an index for {listing(report.indexes, 20)}; its landing page is index.html."

"""The options of `index`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from ..._errors import UsageError
from ..._options import flags
from ..._options.flag import Flag
from ..._options.values import read_positive
from ..._text import redact
from ..._verify.named_wheels import is_url
from .sources import read_version

_PROMOTING = "which of another site's wheels to add (default: all that are not yanked), or which to list"
_WITHDRAWING = "withdrawing wheels (cu128/FILENAME or cu128/VERSION chooses one index)"
_WITHDRAWN = "FILENAME|VERSION"


@dataclass(frozen=True, kw_only=True)
class IndexOptions:
    """What `index` was asked."""

    wheels: Annotated[
        Sequence[str],
        Flag("WHEEL|FOLDER|SITE", "the wheels to add; a wheel or a site may be a URL", several=True, positional=True),
    ] = ()
    out: Annotated[
        str,
        Flag("SITE", "the site's folder, which may be new; or a folder or URL to list", spellings=("--out", "-o")),
    ]
    check: flags.Check = "static"
    keep: Annotated[
        int | None,
        Flag("N", "keep only the last N nightlies of each CUDA version", read=read_positive, for_adding=True),
    ] = None
    site_url: Annotated[
        str | None, Flag("URL", "the site's address, for the landing page's commands", for_adding=True)
    ] = None
    base_url: Annotated[str | None, Flag("URL", "link to the wheels there instead of copying them")] = None
    sidecars: Annotated[bool, Flag(None, "with --base-url, write .metadata files to upload too")] = False
    wheel_version: Annotated[
        str | None, Flag("VERSION", "only this version, or `newest`", read=read_version, heading=_PROMOTING)
    ] = None
    cuda: Annotated[Sequence[str], Flag("VERSION", "only these CUDA versions", several=True, heading=_PROMOTING)] = ()
    python: Annotated[Sequence[str], Flag("VERSION", "only these Pythons", several=True, heading=_PROMOTING)] = ()
    arch: Annotated[Sequence[str], Flag("CPU", "only these CPUs", several=True, heading=_PROMOTING)] = ()
    yank: Annotated[
        Sequence[str],
        Flag(_WITHDRAWN, "have installers pass over these", several=True, heading=_WITHDRAWING),
    ] = ()
    reason: Annotated[str | None, Flag("TEXT", "why they are yanked", heading=_WITHDRAWING)] = None
    unyank: Annotated[Sequence[str], Flag(_WITHDRAWN, "undo --yank", several=True, heading=_WITHDRAWING)] = ()
    remove: Annotated[
        Sequence[str],
        Flag(_WITHDRAWN, "delete these, which breaks every pin on them", several=True, heading=_WITHDRAWING),
    ] = ()
    restore: Annotated[bool, Flag(None, "add the wheels even if they were removed or pruned", heading=_WITHDRAWING)] = (
        False
    )

    def __post_init__(self) -> None:
        for url in (self.site_url, self.base_url):
            if url and not _is_plain_url(url):
                raise UsageError(
                    f"{redact(url)} will be published, so it must be a plain http(s) URL.",
                    "Start it with https://, and drop any password or query.",
                )
        if self.sidecars and self.base_url is None:
            raise UsageError("--sidecars is for wheels that are hosted elsewhere.", "Add --base-url.")


def _is_plain_url(url: str) -> bool:
    """Whether `url` is an http(s) URL with nothing in it that may be a secret."""
    return is_url(url) and redact(url) == url

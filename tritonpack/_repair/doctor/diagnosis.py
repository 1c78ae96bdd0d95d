"""The result of `doctor`, which is also the JSON that `--json` prints."""

from typing import Literal

import msgspec

from ..._catalog.pack_record import PackRecord
from ..._report.results import Check


class InstalledPack(msgspec.Struct):
    """A pack's folder, and its record if that can be read."""

    folder: str
    pack: PackRecord | None


class Diagnosis(msgspec.Struct, kw_only=True):
    """The result of `doctor`. Each problem's `hint` can be pasted into the user's shell.

    `fixable` are the ids of the failures that `fix` can mend by itself.
    """

    schema: Literal[1] = 1
    ok: bool
    python: str
    chosen_because: str = ""
    triton: str | None
    torch: str | None = None
    gpus: list[str]
    driver: str | None
    driver_note: str = ""
    checks: list[Check]
    fixable: list[str] = []
    packs: list[InstalledPack] = []

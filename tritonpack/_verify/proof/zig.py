"""The pinned C compiler, which makes modules for Linux on either CPU."""

import re
from pathlib import Path

from ..._catalog.manifest import Artifact
from ..._errors import MissingProgramError
from ..._triton.platform import Platform
from ..._wheels.tags import WheelTarget
from ..._wheels.zip_reader import ZipReader
from ..._wheels.zip_rules import require_safe

PROGRAM = "ziglang/zig"
# The program, the file by which it finds its folder, and the headers for Linux.
_NEEDED = re.compile(
    r"ziglang/(zig|lib/std/std\.zig|lib/include/.+"
    r"|lib/libc/include/(generic-glibc|(any|x86|aarch64)-linux-(any|gnu))/.+)"
)


def for_this_machine(compiler: tuple[Artifact, ...]) -> Artifact:
    """The file of the pinned compiler that runs here."""
    for artifact in compiler:
        if WheelTarget.of(artifact.filename).platform == Platform.running():
            return artifact
    message = f"No C compiler is pinned for {Platform.running()}."
    raise MissingProgramError(message, "Build on Linux.")


def unpack(wheel: Path, folder: Path) -> None:
    """Unpack the compiler into `folder`, with its executable at `PROGRAM`."""
    with ZipReader(wheel) as archive:
        require_safe(archive)
        for name in filter(_NEEDED.fullmatch, archive.files):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("wb") as file:
                file.writelines(archive.chunks(archive.files[name]))
    (folder / PROGRAM).chmod(0o755)

"""Keeping a command from changing any file, and keeping what it wrote instead."""

import json
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from .._errors import MissingProgramError
from .overlay import Job

_START = "import sys; sys.path.append({!r}); from overlay.launch import main; main()"
_UNTRACEABLE_HINT = (
    "A rehearsal keeps your files safe with ptrace and seccomp, which Docker and podman allow by default. "
    "Run it outside any debugger or CPU emulator, and where kernel.yama.ptrace_scope is 0 or 1."
)


class Isolation:
    """The runs of one command, each of which starts from the real files.

    Their writes go under `folder`, but for the `exempt` paths. `scratch` must be exempt, and a short path.
    """

    def __init__(self, folder: Path, scratch: Path, exempt: Sequence[Path]) -> None:
        self._folder = folder
        self._sockets = tempfile.mkdtemp(dir=scratch, prefix="")
        self._exempt = [os.path.realpath(path) for path in (scratch, *exempt)]
        self._journal = Path(self._sockets, "journal").resolve()
        self._journal.touch()
        self._uppers: list[Path] = []

    def launcher(self) -> list[str]:
        """The arguments to put before the command, for one more run."""
        self._uppers.append(Path(tempfile.mkdtemp(dir=self._folder, prefix="")).resolve())
        sockets = os.path.join(self._sockets, str(len(self._uppers)))  # An earlier run may have left its own.
        os.mkdir(sockets)
        job = Job(str(self._uppers[-1]), sockets, str(self._journal), self._exempt)
        return [sys.executable, "-I", "-S", "-c", _START.format(os.path.dirname(__file__)), json.dumps(job)]

    def require_started(self, program: str) -> None:
        """Raise if the command never ran."""
        for event, _, reason in self._events():
            if event == "untraceable":
                raise MissingProgramError(f"Cannot trace {program} on this machine: {reason}.", _UNTRACEABLE_HINT)
            if event == "unstartable":
                hint = "If it is a script, check its first line, or name what runs it."
                raise MissingProgramError(f"Cannot start {program}: {reason}.", hint)

    def refused_writes(self) -> list[str]:
        """Each file whose change could not be diverted, with the reason."""
        refused = [f"{path} ({reason})" for event, path, reason in self._events() if event == "refused"]
        return list(dict.fromkeys(refused))

    def _events(self) -> list[tuple[str, str, str]]:
        return [tuple(json.loads(line).values()) for line in self._journal.read_text().splitlines()]

    def keep_aside(self, destination: Path) -> list[str]:
        """Move what the runs wrote to a folder, a later run's over an earlier's. Returns the files' own paths."""
        shutil.rmtree(destination, ignore_errors=True)
        written: set[str] = set()
        for upper in reversed(self._uppers):
            for file in _files_in(upper):
                path = f"/{file.relative_to(upper)}"
                if path not in written and _move(file, Path(f"{destination}{path}")):
                    written.add(path)
        return sorted(written)


def _files_in(folder: Path) -> Iterator[Path]:
    """A folder's regular files, but for Python's bytecode. The command may have left a folder read-only."""
    folder.chmod(stat.S_IRWXU)
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False) and entry.name != "__pycache__":
            yield from _files_in(Path(entry))
        elif entry.is_file(follow_symlinks=False):
            yield Path(entry)


def _move(file: Path, destination: Path) -> bool:
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        file.rename(destination)
    except (FileExistsError, IsADirectoryError, NotADirectoryError):  # A later run made a file of a folder.
        return False
    return True

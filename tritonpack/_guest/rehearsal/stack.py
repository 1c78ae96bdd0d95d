"""Where in the program a launch was made."""

import hashlib
import inspect
import os
import sys
from types import FrameType
from typing import Any, Dict, Iterator, List, Optional

Location = Dict[str, Any]

_GUEST = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_FOLDERS_OF_PACKAGES = ("site-packages", "dist-packages")


def location(file: str, line: int) -> Location:
    """A line of source, as events name it."""
    return {"file": os.path.abspath(file), "line": line}


def package_of(frame: FrameType) -> str:
    """The top-level package whose code a frame runs."""
    return str(frame.f_globals.get("__name__")).partition(".")[0]


class Stack:
    """The calls that this thread is in, innermost first, without the rehearsal's own."""

    def __init__(self) -> None:
        self._frames = [frame for frame in _frames() if not _file(frame).startswith(_GUEST)]

    def site(self, kernel: str, error: BaseException) -> str:
        """A hash of the kernel, the error's type and the call stack, by which the next run recognises the error."""
        lines = [(_file(frame), frame.f_lineno) for frame in self._frames]
        return hashlib.sha256(ascii((kernel, type(error).__name__, lines)).encode()).hexdigest()[:16]

    def autotuner_methods(self) -> List[str]:
        """The names of the methods of Triton's autotuners that are under way."""
        return [frame.f_code.co_name for frame in self._autotuner_frames()]

    def configurations(self) -> int:
        """How many configurations the autotuner that is under way is trying. With none, 1."""
        return max([1, *(len(frame.f_locals.get("pruned_configs", ())) for frame in self._autotuner_frames())])

    def _autotuner_frames(self) -> List[FrameType]:
        frames = [frame for frame in self._frames if _file(frame).endswith("autotuner.py")]
        return [frame for frame in frames if hasattr(frame.f_locals.get("self"), "configs")]

    def launched_from(self, triton: str, test_file: Optional[str]) -> Optional[Location]:
        """The line that tells a user most: one of the test's, or of their own code, or of a library."""
        outside = [frame for frame in self._frames if package_of(frame) != triton]
        in_test = [frame for frame in outside if _file(frame) == test_file]
        own = [frame for frame in outside if not _is_installed(_file(frame))]
        for frame in in_test + own + outside:
            return location(_file(frame), frame.f_lineno)
        return None


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _file(frame: FrameType) -> str:
    return frame.f_code.co_filename


def _is_installed(file: str) -> bool:
    if file.startswith((_STANDARD_LIBRARY, os.path.join(sys.prefix, "bin"), "<")):
        return True
    return any(folder in _FOLDERS_OF_PACKAGES for folder in file.split(os.sep))

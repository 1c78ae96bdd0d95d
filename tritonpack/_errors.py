"""Every failure that a user can act on. The exit code lives on the class."""

from collections.abc import Iterator
from contextlib import contextmanager


class TritonpackError(Exception):
    """A failure with a cause (`message`) and a fix (`hint`)."""

    exit_code = 2

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class BadWheelError(TritonpackError):
    """A wheel that a command has to read is damaged, or is not a Triton wheel."""

    exit_code = 1


class UsageError(TritonpackError):
    """Bad arguments, a bad recipe, or a combination known not to work."""


class StorageError(TritonpackError):
    """A folder is full, read-only or otherwise unusable."""


class FullDiskError(StorageError):
    """A folder's disk, or the user's quota on it, is full."""


class FetchError(TritonpackError):
    """A download failed or did not match its hash, or `--offline` met a cache miss."""

    exit_code = 3


class SourceBuildError(TritonpackError):
    """The source could not be patched, compiled or packaged whole."""

    exit_code = 4

    def __init__(self, message: str, hint: str = "", log: str | None = None) -> None:
        super().__init__(message, hint)
        self.log = log


class MissingProgramError(TritonpackError):
    """A container engine, C compiler, GPU or other needed program is absent."""

    exit_code = 5


@contextmanager
def system_errors_explained() -> Iterator[None]:
    """Turn an OSError that nothing else has handled into an error with a hint."""
    try:
        yield
    except BrokenPipeError:
        raise  # The pipe's reader has gone, and wants no message.
    except OSError as error:
        message = f"{error.strerror or error}."
        if error.filename:
            message = f"{error.filename}: {message}"
        raise StorageError(message, "Check that path, its permissions and its disk.") from None

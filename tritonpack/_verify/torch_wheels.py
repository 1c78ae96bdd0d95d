"""Reading a torch wheel that --torch names by its path or URL."""

import os
from pathlib import Path

from .._catalog.fetch import Fetcher
from .._catalog.torch import Torch
from .._errors import BadWheelError, UsageError
from .._text import redact
from .._wheels.dist_info import read_metadata
from .named_wheels import is_url, split_wheel_url

_HINT = "--torch takes a version, or the path or URL of a torch wheel."


def read_torch_wheel(name: str, fetcher: Fetcher) -> Torch:
    """Read the METADATA of the wheel at a path or URL."""
    try:
        if is_url(name):
            return _at_url(name, fetcher)
        return _at_path(Path(name))
    except BadWheelError as error:
        message = f"{redact(name)} is not a usable torch wheel: {error.message}."
        raise UsageError(message, _HINT) from None


def _at_path(path: Path) -> Torch:
    if not os.path.isfile(path):
        raise UsageError(f"{redact(str(path))} is not a file.", _HINT)
    with path.open("rb") as file:
        return Torch.of_wheel(path.name, read_metadata(file))


def _at_url(url: str, fetcher: Fetcher) -> Torch:
    try:
        address, filename, sha256 = split_wheel_url(url)
    except ValueError:
        raise UsageError(f"{redact(url)} is not a URL.", _HINT) from None
    if not filename.endswith(".whl"):
        raise UsageError(f"{redact(url)} is not the address of a wheel.", _HINT)
    metadata = fetcher.look_into_url(address, filename, sha256, read_metadata)
    return Torch.of_wheel(filename, metadata)

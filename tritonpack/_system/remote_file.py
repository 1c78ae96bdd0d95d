"""A file on a web server, read in ranges, to look into a large ZIP without fetching it."""

import io
import os
from typing import IO, Any

import requests

from .http import MAX_UNPINNED_BYTES, Http, size_of_whole, starts_at

_READ_AHEAD_BYTES = 1 << 17
# A server that keeps sending less than was asked for could make one read take a million requests.
_MAX_SHORT_PARTS = 64


class RangesRefusedError(Exception):
    """The server sends whole files only."""


def remote_size(http: Http, url: str) -> int:
    """The size of a file, from the answer to a range. Raises RangesRefusedError if it gives none."""

    def attempt() -> int:
        headers = {"Accept-Encoding": "identity", "Range": "bytes=0-0"}
        with http.session.get(url, headers=headers, stream=True) as response:
            response.raise_for_status()
            size = size_of_whole(response)
        # The download of a larger one is refused, with the reason.
        if not 0 < size <= MAX_UNPINNED_BYTES:
            raise RangesRefusedError
        return size

    return http.retrying(url, attempt)


def open_remote(http: Http, url: str, size: int) -> IO[bytes]:
    """Open a file of a known size. Reading raises RangesRefusedError if no part can be had."""
    return io.BufferedReader(_RemoteFile(http, url, size), _READ_AHEAD_BYTES)


class _RemoteFile(io.RawIOBase):
    def __init__(self, http: Http, url: str, size: int) -> None:
        self._http = http
        self._url = url
        self._size = size
        self._position = 0
        self._short_parts = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._size - self._position)
        if count <= 0:
            return 0
        data = self._http.retrying(self._url, lambda: self._get(self._position, count))
        if len(data) < count:
            self._short_parts += 1
        if self._short_parts > _MAX_SHORT_PARTS:
            raise RangesRefusedError
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _get(self, start: int, count: int) -> bytes:
        headers = {"Accept-Encoding": "identity", "Range": f"bytes={start}-{start + count - 1}"}
        with self._http.session.get(self._url, headers=headers, stream=True) as response:
            response.raise_for_status()
            if not starts_at(response, start):
                raise RangesRefusedError
            data = bytearray()
            for chunk in self._http.body(response, MAX_UNPINNED_BYTES):
                data += chunk
                if len(data) >= count:
                    break
        if not data:
            raise requests.ConnectionError("the server sent an empty part")
        return bytes(data[:count])

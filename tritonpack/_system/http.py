"""HTTP with pip's proxy and certificate settings: retries, resumed downloads, and reading a file in ranges."""

import io
import os
import re
import ssl
import time
import warnings
from collections.abc import Callable, Iterator
from http import HTTPStatus
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import urlsplit

import requests
import truststore
import urllib3

from .._errors import FetchError
from .._events import Listener
from .._text import redact, shorten, size_text
from .._version import __version__
from .pip_config import PipConfig

MAX_PAGE_BYTES = 64 << 20
MAX_UNPINNED_BYTES = 8 * 10**9
# A server that sends less than this in the time of one timeout is as good as silent.
_LEAST_BYTES = 4096
_RETRIED_STATUSES = (408, 429, 500, 502, 503, 504)
_RETRIED_ERRORS = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
)
_FIRST_DELAY = 0.25
_LONGEST_DELAY = 60.0
_STATUS_HINTS = {
    401: "Put your credentials in ~/.netrc, or in the index URL as for pip.",
    403: "Check your credentials in ~/.netrc or in the index URL, and the proxy.",
    404: "Check the address, or name a mirror that has the file with --index-url.",
}
_GENERAL_HINT = "Check the network, proxy and index settings, then run again: downloads resume."
_CERTIFICATE_HINT = "Add its authority to the system's certificates, or name that file in PIP_CERT or SSL_CERT_FILE."

T = TypeVar("T")

_READ_AHEAD_BYTES = 1 << 17
# A server that keeps sending less than was asked for could make one read take a million requests.
_MAX_SHORT_PARTS = 64


class _ShortRangeError(requests.ConnectionError):
    """A server sent a valid but short range of a file, and may send the next when asked."""


class _SystemTrust(requests.adapters.HTTPAdapter):
    """Trusts the system's certificates beside certifi's, or those of pip's `cert`, as pip does."""

    def __init__(self) -> None:
        self._context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        super().__init__()

    def init_poolmanager(self, *args: Any, **kwargs: Any) -> None:
        super().init_poolmanager(*args, ssl_context=self._context, **kwargs)

    def proxy_manager_for(self, proxy: str, **kwargs: Any) -> Any:
        return super().proxy_manager_for(proxy, ssl_context=self._context, **kwargs)


class _NoTrustNeeded(requests.adapters.HTTPAdapter):
    """For pip's `trusted-host`. As an adapter, it does not follow a redirect to another host."""

    def send(self, request: requests.PreparedRequest, *args: Any, **kwargs: Any) -> requests.Response:
        warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
        kwargs["verify"] = False
        return super().send(request, *args, **kwargs)


class _Session(requests.Session):
    """A session that takes its proxy, certificates and credentials as pip does."""

    def __init__(self, config: PipConfig) -> None:
        super().__init__()
        self._config = config
        self.timeout = config.number("timeout", config.number("default-timeout", 30))
        # A user and password, by scheme and host.
        self._credentials: dict[tuple[str, str], tuple[str, str]] = {}
        self.headers["User-Agent"] = f"tritonpack/{__version__}"
        self._unverified = _NoTrustNeeded()
        self.mount("https://", _SystemTrust())

    def get_adapter(self, url: str) -> requests.adapters.BaseAdapter:
        parts = urlsplit(url)
        host_and_port = parts.netloc.rpartition("@")[2]
        trusted = self._config.as_list("trusted-host")
        if host_and_port in trusted or parts.hostname in trusted:
            return self._unverified
        return super().get_adapter(url)

    def request(self, method: Any, url: Any, *args: Any, **kwargs: Any) -> requests.Response:
        config = self._config
        parts = urlsplit(url)
        host = parts.netloc.rpartition("@")[2]
        if parts.username is not None:
            self._credentials[parts.scheme, host] = requests.utils.get_auth_from_url(url)
        # As in pip, an index's credentials also apply to the files on its own host, and no other.
        kwargs["auth"] = self._credentials.get((parts.scheme, host))
        kwargs["timeout"] = self.timeout
        kwargs["cert"] = None
        kwargs["verify"] = True
        if client_certificate := config.text("client-cert"):
            kwargs["cert"] = client_certificate
        if authorities := config.text("cert"):
            kwargs["verify"] = authorities
        if proxy := config.text("proxy"):
            kwargs["proxies"] = {"http": proxy, "https": proxy}
        try:
            return super().request(method, url, *args, **kwargs)
        except requests.RequestException:
            raise
        except (OSError, ValueError) as error:
            # A certificate file is missing, or a proxy's address is unusable.
            raise requests.exceptions.InvalidURL(error) from None


class Http:
    """Makes requests, and tries again when a failure is transient."""

    def __init__(self, config: PipConfig, listener: Listener) -> None:
        self.session = _Session(config)
        self._retries = max(0, int(config.number("retries", 5)))
        self._listener = listener

    def retrying(self, url: str, attempt: Callable[[], T], progress: Callable[[], int] = lambda: 0) -> T:
        """Run `attempt` until it works. A failure after new progress does not use up a retry."""
        failures = 0
        furthest = progress()
        while True:
            try:
                return attempt()
            except requests.RequestException as error:
                if progress() > furthest:
                    furthest = progress()
                    failures = 0
                    if isinstance(error, _ShortRangeError):
                        continue
                if failures >= self._retries or not _is_transient(error):
                    message = f"Cannot download {redact(url)}: {_reason(error)}."
                    raise FetchError(message, _hint(error)) from None
                self._back_off(url, error, failures)
                failures += 1

    def _back_off(self, url: str, error: requests.RequestException, failures: int) -> None:
        """Wait twice as long after each failure, or as long as the server asks."""
        delay = max(_FIRST_DELAY * 2**failures, _retry_after(error))
        delay = min(delay, _LONGEST_DELAY)
        self._listener.warn(f"{redact(url)}: {_reason(error)}; trying again in {delay:g} s")
        time.sleep(delay)

    def body(self, response: requests.Response, limit: int) -> Iterator[bytes]:
        """A streamed response as it arrives. It is refused if it trickles or passes the limit."""
        url = redact(response.url)
        declared = response.headers.get("Content-Length", "")
        if declared.isdecimal() and int(declared[:30]) > limit:
            raise _too_large(url, limit)
        total = 0
        recent_bytes = 0
        recent_start = time.monotonic()
        try:
            while chunk := response.raw.read1(1 << 16, decode_content=True):
                total += len(chunk)
                if total > limit:
                    raise _too_large(url, limit)
                yield chunk

                recent_bytes += len(chunk)
                waited = time.monotonic() - recent_start
                if recent_bytes >= _LEAST_BYTES:
                    recent_bytes = 0
                    recent_start = time.monotonic()
                elif waited > self.session.timeout:
                    message = f"{url} sent only {size_text(recent_bytes)} in {waited:.0f} s."
                    raise FetchError(message, _GENERAL_HINT)
        except urllib3.exceptions.HTTPError as error:
            raise requests.ConnectionError(error) from error

    def download(self, url: str, file: Path, name: str, size: int | None) -> None:
        """Complete `file`, going on from whatever it already holds."""
        file.touch()
        try:
            self.retrying(
                url,
                attempt=lambda: self._continue(url, file, name, size),
                progress=lambda: file.stat().st_size,
            )
        finally:
            self._listener.transfer_ended(name)

    def _continue(self, url: str, file: Path, name: str, size: int | None) -> None:
        """Fetch the rest of a file in one request, or all of it if the server cannot resume."""
        done = file.stat().st_size
        if size is not None and done >= size:
            return
        headers = {"Accept-Encoding": "identity"}
        if done:
            headers["Range"] = f"bytes={done}-"
        with self.session.get(url, headers=headers, stream=True) as response:
            if done and _refuses_range(response, done):
                file.write_bytes(b"")
                raise requests.ConnectionError("the server cannot resume this download")
            response.raise_for_status()
            if not starts_at(response, done):  # The server sends the whole file.
                file.write_bytes(b"")
                done = 0
            with file.open("ab") as output:
                for chunk in self.body(response, max(size or 0, MAX_UNPINNED_BYTES)):
                    done += output.write(chunk)
                    self._listener.transfer(name, done, size)
                    if size is not None and done > size:
                        return  # The file cannot match its hash; do not let it fill the disk.
            _require_complete(response, done, size)


def starts_at(response: requests.Response, offset: int) -> bool:
    """Whether a response holds a range of a file that starts at this byte."""
    return response.headers.get("Content-Range", "").startswith(f"bytes {offset}-")


def size_of_whole(response: requests.Response) -> int:
    """The size of the file that a range is a part of, or 0 if the server does not say."""
    found = re.search(r"/(\d{1,20})$", response.headers.get("Content-Range", ""))
    return int(found[1]) if found else 0


class RangesRefusedError(Exception):
    """The server sends whole files only."""


def remote_size(http: Http, url: str) -> int:
    """The size of a file, from the answer to a range. Raises RangesRefusedError if it gives none."""

    def attempt() -> int:
        headers = {"Accept-Encoding": "identity", "Range": "bytes=0-0"}
        with http.session.get(url, headers=headers, stream=True) as response:
            response.raise_for_status()
            size = size_of_whole(response)
        # A larger file is left to the download, which refuses it with the reason.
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


def _refuses_range(response: requests.Response, offset: int) -> bool:
    if response.status_code == HTTPStatus.PARTIAL_CONTENT:
        return not starts_at(response, offset)
    return response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE


def _require_complete(response: requests.Response, done: int, size: int | None) -> None:
    """Raise an error that is worth a retry if a response ended before the file did."""
    # A proxy may answer a range with less than the rest.
    is_part = response.status_code == HTTPStatus.PARTIAL_CONTENT
    if is_part and done < (size or size_of_whole(response)):
        raise _ShortRangeError("the server sent only a part")
    if size is not None and done < size and "Content-Length" not in response.headers:
        raise requests.ConnectionError("the connection closed early")


def _too_large(url: str, limit: int) -> FetchError:
    message = f"{url} is larger than the limit of {size_text(limit)}."
    return FetchError(message, "Check the address.")


def _is_transient(error: requests.RequestException) -> bool:
    """Whether the same request may work a moment later."""
    if error.response is not None:
        return error.response.status_code in _RETRIED_STATUSES
    return isinstance(error, _RETRIED_ERRORS) and not _is_untrusted(error)


def _reason(error: requests.RequestException) -> str:
    if error.response is not None:
        return f"HTTP {error.response.status_code}"
    if isinstance(error, ValueError):
        # The error's text quotes a malformed URL, which redact() may not recognise.
        return "the address, or pip's proxy or certificate setting, is not usable"
    root_cause = _with_causes(error)[-1]
    return shorten(redact(str(root_cause)), 200)


def _hint(error: requests.RequestException) -> str:
    if _is_untrusted(error):
        return _CERTIFICATE_HINT
    if error.response is None:
        return _GENERAL_HINT
    return _STATUS_HINTS.get(error.response.status_code, _GENERAL_HINT)


def _is_untrusted(error: BaseException) -> bool:
    return any(isinstance(cause, ssl.SSLCertVerificationError) for cause in _with_causes(error))


def _retry_after(error: requests.RequestException) -> float:
    """The seconds that the server asks us to wait."""
    if error.response is None:
        return 0
    text = error.response.headers.get("Retry-After", "")
    try:
        return float(urllib3.Retry().parse_retry_after(text))
    except urllib3.exceptions.InvalidHeader:
        return 0


def _with_causes(error: BaseException | None) -> list[BaseException]:
    """An error, then what caused it, and so on."""
    chain = []
    while error is not None:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain

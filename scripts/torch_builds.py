"""Print the `measured` rows of recipes/tables/torch-builds.toml, from the wheels on pip's index.

    python scripts/torch_builds.py [VERSION ...]

With no VERSION it reads every torch release that a recipe names. Only two members of each wheel are fetched, by
range requests. Each row names its full version: write the series instead where all its patch releases agree.
"""

import io
import re
import sys
import zipfile
from collections.abc import Iterator
from typing import TYPE_CHECKING

from packaging.utils import parse_wheel_filename

from tritonpack._catalog.catalog import Catalog
from tritonpack._events import Listener
from tritonpack._system.http import Http
from tritonpack._system.package_index import Link, PackageIndex
from tritonpack._system.pip_config import PipConfig
from tritonpack._triton.versions import numbers

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# Each platform's wheel tag, and the library that holds the text of torch.cuda.get_arch_list().
PLATFORMS = {
    "linux x86_64": ("manylinux.*_x86_64", "torch/lib/libtorch_python.so"),
    "linux aarch64": ("manylinux.*_aarch64", "torch/lib/libtorch_python.so"),
    "windows x86_64": ("win_amd64", "torch/lib/torch_python.dll"),
}
ARCH_FLAGS = re.compile(rb"sm_\d+[af]?(?: (?:sm|compute)_\d+[af]?)+(?=\0)")


class RemoteFile(io.RawIOBase):
    """A file on the index, read by range requests."""

    def __init__(self, http: Http, link: Link) -> None:
        self._http, self._link, self._at = http, link, 0
        self._size = link.size or self._get(0, 0)[1]

    def _get(self, first: int, last: int) -> tuple[bytes, int]:
        """These bytes, and the size of the whole file."""

        def attempt() -> tuple[bytes, int]:
            headers = {"Range": f"bytes={first}-{last}", "Accept-Encoding": "identity"}
            with self._http.session.get(self._link.url, headers=headers, stream=True) as response:
                response.raise_for_status()
                if response.status_code != 206:
                    sys.exit(f"The index does not serve ranges of {self._link.filename}.")
                return response.content, int(response.headers["Content-Range"].rpartition("/")[2])

        return self._http.retrying(self._link.url, attempt)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._at, io.SEEK_END: self._size}[whence]
        return self._at

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        end = min(self._at + len(view), self._size)
        data = self._get(self._at, end - 1)[0] if end > self._at else b""
        view[: len(data)] = data
        self._at += len(data)
        return len(data)


def open_wheel(http: Http, link: Link) -> zipfile.ZipFile:
    """Open a wheel where it lies."""
    return zipfile.ZipFile(io.BufferedReader(RemoteFile(http, link), 1 << 16))


def wheels_of(version: str, links: list[Link]) -> Iterator[tuple[str, Link]]:
    """One wheel of a release for each platform, with the highest build number, which pip prefers."""
    wheels = [(parse_wheel_filename(link.filename), link) for link in links if link.filename.endswith(".whl")]
    for platform, (tag, _) in PLATFORMS.items():
        found = [
            (build, link)
            for (_, release, build, _), link in wheels
            if str(release) == version and re.search(rf"{tag}\.whl$", link.filename)
        ]
        if found:
            yield platform, max(found, key=lambda pair: pair[0])[1]


def row(version: str, platform: str, wheel: zipfile.ZipFile) -> str | None:
    """The table's row for a wheel, unless it was built without CUDA."""
    cuda = re.search(r"^cuda\b.*= '([\d.]+)'", wheel.read("torch/version.py").decode(), re.MULTILINE)
    if not cuda:
        return None
    found = set(ARCH_FLAGS.findall(wheel.read(PLATFORMS[platform][1])))
    if len(found) != 1:
        sys.exit(f"torch {version} for {platform} holds {len(found)} lists of architectures, where one was expected.")
    flags = found.pop().decode()
    gpus, ptx = (sorted(set(map(int, re.findall(rf"{kind}_(\d+)", flags)))) for kind in ("sm", "compute"))
    targets = f"gpus = {gpus}, ptx = {ptx}" if ptx else f"gpus = {gpus}"
    build = f'torch = "{version}", platform = "{platform}", cuda = "{cuda[1]}"'
    return f"  {{ {build}, default = true, {targets}, measured = true }},"


def main(versions: list[str]) -> int:
    """Print a row for each release and platform whose wheel has CUDA."""
    config = PipConfig()
    http = Http(config, Listener())
    links = PackageIndex(http, config, None).files("torch")
    for version in versions or sorted({v for entry in Catalog().entries for v in entry.recipe.torch}, key=numbers):
        wheels = list(wheels_of(version, links))
        if not wheels:
            sys.exit(f"The index has no wheel of torch {version}.")
        for platform, link in wheels:
            with open_wheel(http, link) as wheel:
                if line := row(version, platform, wheel):
                    print(line, flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

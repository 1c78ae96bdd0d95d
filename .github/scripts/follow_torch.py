"""A step of nightly.yml: plan the Triton wheels that the newest torch on the index in TORCH_INDEX pins.

Outputs the pin's `name`, `version` and `commit`, the recipe as `triton`, a `matrix` with a job for each base wheel,
and `gates` with a job for each of the `wheels`.
"""

import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version
from step import Failure, annotate, run, set_output

from tritonpack._build.source.revision import repository_of
from tritonpack._catalog.catalog import Catalog, CatalogEntry
from tritonpack._catalog.fetch import Fetcher
from tritonpack._catalog.pinned import base_target
from tritonpack._catalog.torch import pin_text
from tritonpack._errors import TritonpackError
from tritonpack._events import Listener
from tritonpack._options.flags import SourceOptions
from tritonpack._options.targets import BuildTarget, possible_targets
from tritonpack._system.package_index import Link
from tritonpack._system.store import Store
from tritonpack._text import listing
from tritonpack._triton.platform import LINUX
from tritonpack._triton.versions import Cuda
from tritonpack._verify.torch_wheels import read_torch_wheel
from tritonpack._wheels.tags import WheelTarget

PIN_ON_A_COMMIT = re.compile(r"(?P<name>[\w.-]+)==(?P<version>[\w.]+\+git(?P<commit>[0-9a-f]{7,40}))")


class TorchWheel(NamedTuple):
    """A CUDA build of torch for Linux. `version` has no label."""

    version: Version
    target: BuildTarget
    link: Link


def cuda_builds(links: list[Link]) -> Iterator[TorchWheel]:
    """The CUDA builds for Linux among an index's files."""
    for link in links:
        try:
            _, version, _, _ = parse_wheel_filename(link.filename)
        except InvalidWheelFilename:
            continue
        cuda = Cuda.of_wheel(str(version))
        python, _, platform = WheelTarget.of(link.filename)
        if cuda and python and platform.system == LINUX and not link.yanked:
            yield TorchWheel(Version(version.public), BuildTarget(cuda, python, platform), link)


def newest_torch(fetcher: Fetcher) -> list[TorchWheel]:
    """Every CUDA build of the newest version that has any."""
    wheels = list(cuda_builds(fetcher.index.files("torch")))
    if not wheels:
        raise Failure("TORCH_INDEX has no torch for Linux with a label such as +cu128. Name an index of nightlies.")
    newest = max(wheel.version for wheel in wheels)
    return [wheel for wheel in wheels if wheel.version == newest]


def pin_of(wheel: TorchWheel, fetcher: Fetcher) -> str | None:
    """The Triton that a torch wheel requires for its own Python and CPU."""
    torch = read_torch_wheel(wheel.link.url, fetcher)
    pins = torch.pins("triton", WheelTarget.of(wheel.link.filename))
    return pin_text(pins[0]) if pins else None


def full_commit(entry: CatalogEntry, abbreviated: str) -> str:
    """torch abbreviates the commit, and only a whole one can be fetched. So search a clone that has no files."""
    with tempfile.TemporaryDirectory() as clone:
        run("git", "clone", "--quiet", "--bare", "--filter=tree:0", "--", repository_of(entry, SourceOptions()), clone)
        try:
            return run("git", "--git-dir", clone, "rev-parse", "--verify", f"{abbreviated}^{{commit}}")
        except Failure as failure:
            raise Failure(f"The repository of {entry.title} has no one commit {abbreviated}. {failure}") from None


def buildable(wheels: list[TorchWheel], catalog: Catalog, entry: CatalogEntry) -> list[TorchWheel]:
    """A torch wheel for each wheel that the recipe can build. One of the stable ABI serves later Pythons too."""
    by_target = {wheel.target: wheel for wheel in wheels}
    built = [target for target in possible_targets(catalog, entry, "source", [], [], []) if target in by_target]
    unserved = []
    for wheel in wheels:
        base = base_target(entry, "source", wheel.target.python, wheel.target.platform)
        if base is None or (wheel.target.cuda, base.python, base.platform) not in built:
            unserved.append(wheel.link.filename)
    if unserved:
        reason = f"The recipe of {entry.title} lacks the CUDA version, Python or CPU of {listing(unserved)}"
        annotate("warning", f"{reason}, or torch lacks an abi3 wheel's oldest Python, so no wheel is built for them.")
    if not built:
        raise Failure(f"The recipe of {entry.title} can build no wheel for torch {wheels[0].version}.")
    return [by_target[target] for target in built]


def build_jobs(wheels: list[TorchWheel], entry: CatalogEntry) -> list[dict[str, str]]:
    """A job for each base wheel, which is compiled with one `cuda` and then given each `other_cuda`."""
    cuda_versions: dict[tuple[str, str], list[str]] = {}
    for cuda, python, platform in (wheel.target for wheel in wheels):
        cuda_versions.setdefault((str(python), platform.arch), []).append(str(cuda))
    return [
        {"triton": entry.recipe.version, "python": python, "arch": arch, "cuda": first, "other_cuda": " ".join(others)}
        for (python, arch), (first, *others) in cuda_versions.items()
    ]


def gate_job(wheel: TorchWheel) -> dict[str, str]:
    """The job that runs one torch wheel over its Triton."""
    cuda, python, platform = wheel.target
    url = wheel.link.url
    if wheel.link.sha256:
        url += f"#sha256={wheel.link.sha256}"
    return {"label": cuda.label, "python": str(python), "arch": platform.arch, "torch": url}


def plan() -> None:
    """Set the step's outputs."""
    fetcher = Fetcher(Store(), Listener(), os.environ["TORCH_INDEX"])
    torches = newest_torch(fetcher)
    pins = {wheel: text for wheel in torches if (text := pin_of(wheel, fetcher))}
    distinct = sorted(set(pins.values()))
    said = f"torch {torches[0].version} pins {listing(distinct) or 'no Triton'}"
    pin = PIN_ON_A_COMMIT.fullmatch(distinct[0]) if len(distinct) == 1 else None
    if pin is None:
        raise Failure(f"{said}, and not one commit. For a released torch, start release.yml.")
    annotate("notice", f"{said}.")

    catalog = Catalog()
    entry = catalog.nearest(pin["version"])
    wheels = buildable(list(pins), catalog, entry)
    set_output("name", pin["name"])
    set_output("version", pin["version"])
    set_output("commit", full_commit(entry, pin["commit"]))
    set_output("triton", entry.recipe.version)
    set_output("wheels", len(wheels))
    set_output("matrix", json.dumps({"include": build_jobs(wheels, entry)}))
    set_output("gates", json.dumps({"include": list(map(gate_job, wheels))}))


def main() -> int:
    """Run the step."""
    try:
        plan()
    except Failure as failure:
        annotate("error", failure)
    except TritonpackError as error:
        annotate("error", f"{error.message} {error.hint}")
    else:
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main())

"""The torches that `--check torch` runs: that of --interpreter, or else those that are installed into the cache."""

import os
import re
import shutil
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec
from packaging.requirements import InvalidRequirement, Requirement

from ..._catalog.catalog import Catalog, bare_torch_version
from ..._catalog.fetch import Fetcher
from ..._catalog.torch import Torch, torches_pinning
from ..._errors import FetchError, MissingProgramError, UsageError
from ..._events import Listener
from ..._options.values import TorchNames
from ..._system import uv
from ..._system.folders import sha256_file, write_atomically
from ..._system.interpreters import Interpreter
from ..._system.pip_config import PipConfig
from ..._system.probes import Probe
from ..._system.store import Store, key_of
from ..._text import redact, shorten
from ..._triton.platform import LINUX, Platform
from ..._triton.torch_builds import TorchBuild
from ..._triton.versions import Cuda, Python, numbers, without_label
from ..._wheels.tags import WheelTarget
from ..named_wheels import is_url, split_wheel_url
from ..torch_wheels import read_torch_wheel
from .sandbox import kept_variables, users_package_variables
from .torch_programs import OLDEST_TORCH

_RELEASE = re.compile(r"[\d.]+(\+cu\d+)?")
_INSTALL_HINT = (
    "Name an index that has this torch and its dependencies with --index-url, its wheel with --torch, "
    "or a Python that has it with --interpreter."
)


class _Description(msgspec.Struct):
    """What `_guest/torch_check/describe.py` answers."""

    version: str
    cuda: str | None
    architectures: str | None
    requirements: list[str]


class InstalledTorch(NamedTuple):
    """A torch, its Python, and the `variables` with which that finds it. Only one for CUDA has a `build`."""

    torch: Torch
    build: TorchBuild | None
    python: str
    variables: Mapping[str, str]


class _NamedTorch(NamedTuple):
    """A release, or the torch in the wheel at a path or URL."""

    torch: Torch
    wheel: str | None = None


class TorchEnvironments:
    """Finds the torches for each wheel, among those that --torch names."""

    def __init__(self, names: TorchNames, catalog: Catalog, fetcher: Fetcher, listener: Listener) -> None:
        self.listener = listener
        self._catalog = catalog.on(LINUX)
        self._fetcher = fetcher
        self._store = Store()
        self._hashes: dict[str, str] = {}
        self._hashing = threading.Lock()
        self._named = [_NamedTorch(_as_typed(version, catalog)) for version in names.versions]
        self._named += [_NamedTorch(read_torch_wheel(wheel, fetcher), wheel) for wheel in names.wheels]
        for named in self._named:
            if numbers(named.torch.version) < OLDEST_TORCH:
                message = f"--check torch needs torch 2.7 or later, and --torch names {named.torch.version}."
                raise UsageError(message, "Use --check full, or --check gpu on a machine that has a GPU.")

    def is_pinned(self, project: str, version: str, target: WheelTarget) -> bool:
        """Whether no torch was named, or one that was accepts such a wheel."""
        return not self._named or any(named.torch.accepts(project, version, target) for named in self._named)

    def pythons_for(self, project: str, version: str, target: WheelTarget) -> list[Python]:
        """The Pythons of the named torch wheels that go best with such a wheel."""
        targets = [named.torch.target for named in _going_with(self._named, project, version, target)]
        return sorted({each.python for each in targets if each and each.python})

    def of_interpreter(self, interpreter: Interpreter, scratch: Path) -> list[InstalledTorch]:
        """The torch that the user's own Python has, if any."""
        variables = users_package_variables()
        if found := _describe(interpreter.path, variables, scratch):
            return [_installed(found, interpreter.path, variables)]
        return []

    def for_wheel(
        self,
        project: str,
        version: str,
        cuda: Cuda | None,
        interpreter: Interpreter,
    ) -> list[InstalledTorch]:
        """The named torches that go best with a wheel. If none was named, the newest release that pins it."""
        target = WheelTarget(interpreter.python, False, interpreter.platform)
        pinning = [release for release in torches_pinning(self._catalog, version) if numbers(release) >= OLDEST_TORCH]
        newest = [_NamedTorch(Torch.released(release, self._catalog, LINUX)) for release in pinning[-1:]]
        found = _going_with(self._named or newest, project, version, target)
        # Of one release's builds, that for the wheel's CUDA version will do.
        suited = [named for named in found if Cuda.of_wheel(named.torch.version) in (cuda, None)]
        served = {without_label(named.torch.version) for named in suited}
        found = [named for named in found if named in suited or without_label(named.torch.version) not in served]
        return [self._install(named, interpreter) for named in found]

    def _install(self, named: _NamedTorch, interpreter: Interpreter) -> InstalledTorch:
        key = key_of("torch", self._origin(named), os.path.realpath(interpreter.path), str(interpreter.python))
        version = re.sub(r"[^\w.+]", "_", named.torch.version)
        with self._store.lock(key):
            folder = self._store.folder("torches", f"torch-{version}-{key[:12]}")
            python = str(folder / "bin" / "python")
            # This is written last, so an install that was cut short is made again.
            description = folder / "description.json"
            if not description.is_file():
                self._make_environment(named, interpreter, folder)
                with self._store.workspace() as scratch:
                    found = _describe(python, {}, scratch)
                write_atomically(description, msgspec.json.encode(_require_as_named(found, named)))
        return _installed(msgspec.json.decode(description.read_bytes(), type=_Description), python, {})

    def _origin(self, named: _NamedTorch) -> str:
        """What decides which torch is installed: a wheel's bytes, or a version and the indexes that are asked."""
        if named.wheel is None:
            return f"{named.torch.version} {redact(repr(PipConfig().sources(self._fetcher.index_url)))}"
        return self._sha256_of(named.wheel)

    def _sha256_of(self, wheel: str) -> str:
        """A torch wheel's hash. It is read or fetched for that once, however many wheels it is to check."""
        with self._hashing:
            if wheel in self._hashes:
                return self._hashes[wheel]
            if is_url(wheel):
                address, filename, sha256 = split_wheel_url(wheel)
                self._hashes[wheel] = sha256 or sha256_file(self._fetcher.get_from(address, filename, None))
            else:
                self._hashes[wheel] = sha256_file(Path(wheel))
            return self._hashes[wheel]

    def _requirement(self, torch: Torch, interpreter: Interpreter) -> str:
        """The Python package index has a release's default build, and gives it no label."""
        release = without_label(torch.version)
        for build in self._catalog.torch_builds.of(release, interpreter.platform):
            if build.default and build.cuda_version == Cuda.of_wheel(torch.version):
                return f"torch=={release}"
        return f"torch=={torch.version}"

    def _make_environment(self, named: _NamedTorch, interpreter: Interpreter, folder: Path) -> None:
        title = f"torch {named.torch.version} for Python {interpreter.python}"
        self.listener.step(f"Installing {title} into the cache. It takes about 5 GB")
        # The Triton that a nightly pins may be on no index yet.
        tritons = [pin.name for pin in named.torch.requirements if "triton" in pin.name.lower()]
        with self._store.workspace() as scratch:
            shutil.rmtree(folder)
            wanted = self._requirement(named.torch, interpreter)
            if named.wheel:
                wanted = str(self._wheel_file(named.wheel, scratch))
            result = uv.make_environment(
                folder,
                interpreter.path,
                [wanted, "setuptools"],  # Older Tritons import it.
                tritons,
                self._store.folder("torches", "downloads"),
                self._fetcher.index_url,
                self._fetcher.offline,
            )
        if not result.ok:
            raise FetchError(f"Cannot install {title}: {shorten(redact(result.complaint), 500)}", _INSTALL_HINT)

    def _wheel_file(self, name: str, scratch: Path) -> Path:
        """A torch wheel under its own file name, which an installer needs."""
        if not is_url(name):
            return Path(name).absolute()
        address, filename, _ = split_wheel_url(name)
        link = scratch / Path(filename).name
        link.symlink_to(self._fetcher.get_from(address, filename, self._sha256_of(name)))
        return link


def _going_with(torches: list[_NamedTorch], project: str, version: str, target: WheelTarget) -> list[_NamedTorch]:
    """The torches that pin such a wheel, or else all that can be installed beside it."""
    beside = [named for named in torches if named.torch.installs_beside(target)]
    return [named for named in beside if named.torch.accepts(project, version, target)] or beside


def _as_typed(typed: str, catalog: Catalog) -> Torch:
    """A torch with its release's pin. A nightly, a candidate or a build for the CPU keeps its own version."""
    torch = Torch.released(typed, catalog, LINUX)
    version = bare_torch_version(typed)
    if _RELEASE.fullmatch(version):
        return torch
    return replace(torch, version=version)


def _require_as_named(found: _Description | None, named: _NamedTorch) -> _Description:
    """A requirement with no label takes any build that an index has."""
    if found is None:
        raise FetchError(f"Installing torch {named.torch.version} gave no package `torch`.", _INSTALL_HINT)
    wanted = None if named.wheel else Cuda.of_wheel(named.torch.version)
    if wanted is not None and (found.cuda is None or Cuda.parse(found.cuda) != wanted):
        raise FetchError(f"The indexes gave torch {found.version} for {named.torch.version}.", _INSTALL_HINT)
    return found


def _describe(python: str, variables: Mapping[str, str], scratch: Path) -> _Description | None:
    env = {**kept_variables(), **variables}
    outcome = Probe("torch_check.describe", python, env, scratch, job={"cwd": str(scratch)}).run(["torch"])["torch"]
    if not outcome.ok:
        hint = f"`tritonpack doctor --interpreter {python}` says more."
        raise MissingProgramError(f"`import torch` fails under {python}: {shorten(outcome.error)}", hint)
    return msgspec.convert(outcome.value, _Description | None)


def _installed(description: _Description, python: str, variables: Mapping[str, str]) -> InstalledTorch:
    requirements = []
    for text in description.requirements:
        with suppress(InvalidRequirement):
            requirements.append(Requirement(text))
    build = None
    if description.cuda and description.architectures:
        build = TorchBuild.installed(
            description.version, Platform.running(), description.cuda, description.architectures
        )
    return InstalledTorch(Torch(description.version, tuple(requirements)), build, python, variables)

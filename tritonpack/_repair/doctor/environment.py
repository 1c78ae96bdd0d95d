"""The environment under inspection: what is installed in it, and the machine that it runs on."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..._catalog.build_record import BUILD_RECORD_FILE, BuildRecord, parse_build_record
from ..._catalog.catalog import Catalog
from ..._catalog.choice import Demand, pinned_triton
from ..._errors import BadWheelError, UsageError
from ..._guest.common.job import Job
from ..._system import process
from ..._system.conda import CondaPackage, CondaPrefix
from ..._system.probes import Outcome, Probe
from ..._text import shorten
from ..._triton.code import TritonCode, read_source, shows_needs
from ..._triton.compatibility import Compatibility, Triton
from ..._triton.payload import Slot, needed_files
from ..._triton.platform import Gpu, Machine, Platform, Vendor
from ..._triton.versions import Cuda, Python, numbers, series, without_cuda_label
from ..._wheels.installed import Distribution, installed_into
from .installed import (
    CondaOwner,
    FoundPack,
    conda_owner,
    constraints_in,
    damage_in_triton,
    find_packs,
    read_version_file,
    required_triton,
)

# Packages that some Triton imports, and that need nothing else themselves.
SMALL_PACKAGES = ("setuptools", "numpy", "filelock")
_PROBE_TIMEOUT = 300


class Environment:
    """One interpreter and its packages, with the machine that they are checked against.

    `imported` gives the path that an import of each package would reach. `triton` and `torch`
    are the folders of the real packages, which something else of that name may hide.
    """

    def __init__(self, catalog: Catalog, scratch: Path, interpreter: str, machine: Machine) -> None:
        self.catalog = catalog
        self.scratch = scratch
        self.interpreter = interpreter
        self.machine = machine
        self.platform = Platform.running()
        self._conda_owners: dict[Path, CondaOwner | None] = {}
        self._damage: dict[Path, dict[str, str]] = {}

        facts = self._describe_interpreter()
        self.executable: str = facts["executable"]
        self.python = Python(facts["minor"], facts["free_threaded"])
        self.include = Path(facts["include"])
        self.prefix = Path(facts["prefix"])
        self.externally_managed: bool = facts["externally_managed"]
        self.user: str | None = facts["user"]
        self.markers: dict[str, str] = facts["markers"]

        schemes = (facts["scheme"], facts["user_scheme"])
        self.schemes: list[dict[str, str]] = [scheme for scheme in schemes if scheme]
        self.sites = [Path(scheme["platlib"]) for scheme in self.schemes if "platlib" in scheme]
        self.search_path = [Path(folder) for folder in facts["path"]]
        self.imported = {name: Path(path) for name, path in facts["packages"].items() if path}
        self.triton = self._real_package("triton", holding="language")
        self.torch = self._real_package("torch", holding="version.py")

    # Running the interpreter

    def probe(self, name: str) -> Probe:
        """A probe with the user's variables, but not the user's caches: doctor changes nothing."""
        variables = {
            **os.environ,
            "TRITON_CACHE_DIR": str(self.scratch / "cache"),
            "TORCHINDUCTOR_CACHE_DIR": str(self.scratch / "inductor"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        return Probe(name, self.interpreter, variables, self.scratch, timeout=_PROBE_TIMEOUT)

    def run_probe(self, name: str, step: str, **job: Unpack[Job]) -> Outcome:
        """Run one step of a probe."""
        return self.probe(name).run([step], **job)[step]

    def _describe_interpreter(self) -> Any:
        packages = ["triton", "torch", "tensorflow", "pip", *SMALL_PACKAGES]
        outcome = self.run_probe("doctor.environment", "describe", packages=packages)
        if not outcome.ok:
            said = shorten(" ".join(outcome.log.split()) or outcome.error, 200)
            message = f"{self.interpreter} is not a working Python 3.8+: {said}"
            raise UsageError(message, "Name an interpreter with --interpreter.")
        return outcome.value

    # Packages, and who installed them

    def _real_package(self, name: str, holding: str) -> Path | None:
        """A package's folder: the one that is imported, unless that only has the same name."""
        imported = self.imported.get(name)
        if imported is not None and (imported / holding).exists():
            return imported
        return self.installed_package(name)

    def installed_package(self, name: str) -> Path | None:
        """The first folder on the search path that a distribution owns, even if it is gone."""
        for site in self.search_path:
            if any(claimant.owns(name) for claimant in self._claiming(site / name)):
                return site / name
        return None

    def _claiming(self, package: Path | None) -> list[Distribution]:
        """The distributions that put any file in a package's folder."""
        if package is None:
            return []
        installed = list(installed_into(package.parent, package.name))
        owner = self._conda_owner(package)
        if owner is None:
            return installed
        condas = owner.distribution
        return [condas, *(other for other in installed if other.folder != condas.folder)]

    @cached_property
    def conda(self) -> CondaPrefix | None:
        """The conda environment, if this is one. A venv made from conda's Python is not."""
        found = CondaPrefix.around(self.prefix)
        if found is None or found.folder != self.prefix:
            return None
        return found

    def conda_package(self, name: str) -> CondaPackage | None:
        """The package behind an import, if conda manages that in this very environment."""
        owner = self._conda_owner_of_import(name)
        if owner is None or owner.prefix != self.conda:
            return None
        return owner.package

    def conda_distribution(self, name: str) -> Distribution | None:
        """The distribution behind an import, if conda installed it, here or under this venv."""
        owner = self._conda_owner_of_import(name)
        if owner is None:
            return None
        return owner.distribution

    def _conda_owner_of_import(self, name: str) -> CondaOwner | None:
        real_packages = {"triton": self.triton, "torch": self.torch}
        package = real_packages.get(name) or self.imported.get(name)
        if package is None:
            return None
        return self._conda_owner(package)

    def _conda_owner(self, package: Path) -> CondaOwner | None:
        if package not in self._conda_owners:
            self._conda_owners[package] = conda_owner(package.parent, package.name)
        return self._conda_owners[package]

    # The installed Triton

    @cached_property
    def claimants(self) -> list[Distribution]:
        """The distributions that put any file in `triton/`."""
        return self._claiming(self.triton)

    @cached_property
    def owners(self) -> list[Distribution]:
        """The distributions that installed a whole Triton in `triton/`, and not only a plug-in."""
        return [claimant for claimant in self.claimants if claimant.owns("triton")]

    @property
    def triton_is_from_conda(self) -> bool:
        """Whether conda installed this Triton."""
        return self.conda_distribution("triton") is not None

    @cached_property
    def upstream_owner(self) -> Distribution | None:
        """The owner that is one of upstream's releases, perhaps with another toolchain."""
        releases = [owner for owner in self.owners if self._holds_release(owner)]
        if not releases:
            return None
        for release in releases:
            if numbers(release.version) == numbers(self.code.version):
                return release
        return releases[0]

    def _holds_release(self, owner: Distribution) -> bool:
        versions = (owner.version, base_version_of(owner))
        return all(self.is_release(owner.name, version) for version in versions)

    def is_release(self, name: str, version: str) -> bool:
        """Whether a name and version are those of a release on the index, as against a fork or a nightly."""
        is_plain = re.fullmatch(r"[\d.]+(post\d+)?", without_cuda_label(version)) is not None
        return is_plain and canonicalize_name(name) == self.platform.distribution

    def damage(self, owner: Distribution) -> dict[str, str]:
        """Each file in `triton/` that is not as an owner's record says, and how."""
        if owner.folder not in self._damage:
            self._damage[owner.folder] = damage_in_triton(self.catalog, owner)
        return self._damage[owner.folder]

    @cached_property
    def code(self) -> TritonCode:
        """The installed Triton's source, read and not run."""
        folder = self.triton
        if folder is None:
            return TritonCode("triton", set(), {})
        files = (path for path in folder.rglob("*") if path.is_file())
        paths = {file.relative_to(folder).as_posix() for file in files}
        sources = {}
        for path in paths:
            if shows_needs(path) and os.access(folder / path, os.R_OK):
                sources[path] = read_source(path, (folder / path).read_bytes())
        return TritonCode("triton", paths, sources)

    @property
    def version(self) -> str:
        """The version of the code that is really there, whoever claims it; empty if unknown."""
        if not self.code.version and self.owners:
            return self.owners[0].version
        return self.code.version

    @property
    def is_compromised(self) -> bool:
        """Whether the malicious torchtriton of December 2022 has left its program here."""
        return self.triton is not None and (self.triton / "runtime" / "triton").is_file()

    @property
    def can_import(self) -> bool:
        """Whether there is a Triton that is safe to import, and that an import would reach."""
        if self.triton is None or self.is_compromised:
            return False
        return self.imported.get("triton") in (self.triton, None)

    @cached_property
    def windows_choices(self) -> dict[str, str | None]:
        """What triton-windows would pick: a `toolkit`, a `compiler`, and the C++ `runtime`."""
        job: Job = {"triton": str(self.triton), "safe": self.can_import}
        return self.run_probe("doctor.windows_choices", "choices", **job).value or {}

    @cached_property
    def slots(self) -> dict[str, Slot]:
        """Where the installed Triton looks for NVIDIA's files; empty without that backend."""
        if self.code.layout is None:
            return {}
        return needed_files(self.code.layout, self.platform)

    def payload(self, name: str) -> Path:
        """The path of one of `slots` on this machine."""
        assert self.triton is not None
        return self.triton.parent / self.slots[name].path

    @cached_property
    def compatibility(self) -> Compatibility:
        """The installed Triton's compatibility. Only its owner tells a nightly from the release."""
        name = ""
        version = self.version
        if len(self.owners) == 1 and series(base_version_of(self.owners[0])) == series(version):
            name = self.owners[0].name
            version = base_version_of(self.owners[0])
        if self.triton_is_from_conda:
            # conda compiles and patches its own, so the wheel's measurements are only an estimate.
            name = ""
        return self.catalog.compatibility(Triton(name, version, self.platform, self.code.needs))

    # The installed torch

    @cached_property
    def torch_distribution(self) -> Distribution | None:
        """The distribution that installed torch."""
        for claimant in self._claiming(self.torch):
            if claimant.owns("torch"):
                return claimant
        return None

    @cached_property
    def torch_facts(self) -> dict[str, str | None]:
        """torch's `__version__`, `cuda`, `hip` and `xpu`, as far as it has them."""
        if self.torch is None:
            return {}
        return read_version_file(self.torch)

    @property
    def torch_version(self) -> str | None:
        """The version of torch, with the label of its build if it gives one."""
        version = self.torch_facts.get("__version__")
        if version is None and self.torch_distribution is not None:
            return self.torch_distribution.version
        return version

    @property
    def torch_is_for_nvidia(self) -> bool:
        """Whether torch, if there is one, was not built for another vendor's GPUs."""
        return not (self.torch_facts.get("hip") or self.torch_facts.get("xpu"))

    @cached_property
    def torch_pin(self) -> Requirement | None:
        """The Triton that torch's metadata requires. Builds for conda and Windows name none."""
        if self.torch_distribution is None:
            return None
        return required_triton(self.torch_distribution, self.platform)

    # The installed packs

    @cached_property
    def packs(self) -> list[FoundPack]:
        """The wheels of compiled kernels."""
        return find_packs(self.search_path)

    # What a Triton here has to suit

    @property
    def nvidia_gpus(self) -> list[Gpu]:
        """The machine's NVIDIA GPUs."""
        return [gpu for gpu in self.machine.gpus if gpu.vendor is Vendor.NVIDIA]

    @cached_property
    def pinned_version(self) -> str | None:
        """The version of Triton that torch is for, by its metadata or else by the recipes."""
        if self.torch_pin is not None:
            for clause in self.torch_pin.specifier:
                if clause.operator in ("==", "~="):
                    return clause.version
        return pinned_triton(self.catalog, self.torch_version)

    @cached_property
    def constraints(self) -> tuple[Demand, ...]:
        """What the installed packages, but for torch and packs, require of Triton's version."""
        constraints = constraints_in(self.search_path, self.platform.distribution, self.markers)
        # A program works without its pack, so a pack must not block a remedy.
        packs = {str(pack) for pack in self.packs}
        return tuple(constraint for constraint in constraints if constraint.package not in packs)

    @cached_property
    def own_cuda_version(self) -> Cuda | None:
        """The CUDA version that the installed wheel was built for, by its record or else its label."""
        if len(self.owners) == 1 and (record := record_of(self.owners[0])):
            return record.cuda_version
        return Cuda.of_wheel(self.own_version)

    @property
    def own_version(self) -> str:
        """The version of the installed release, with its label; or else that of the code."""
        if self.upstream_owner is not None:
            return self.upstream_owner.version
        return self.compatibility.triton.version

    @cached_property
    def named_ptxas_cuda_version(self) -> Cuda | None:
        """The CUDA version of the ptxas that TRITON_PTXAS_PATH names, if it names one."""
        named = os.environ.get("TRITON_PTXAS_PATH", "")
        if not os.path.isfile(named):
            return None
        return cuda_version_of_ptxas(Path(named))


def record_of(owner: Distribution) -> BuildRecord | None:
    """The build record of an installed wheel, if it has one that can be read."""
    try:
        return parse_build_record((owner.folder / BUILD_RECORD_FILE).read_bytes())
    except (OSError, BadWheelError):
        return None


def base_version_of(owner: Distribution) -> str:
    """The version of an owner's Triton, whatever `build --wheel-version` called the wheel."""
    record = record_of(owner)
    if record is None or record.core_version is None:
        return owner.version
    return record.core_version


def cuda_version_of_ptxas(path: Path) -> Cuda | None:
    """Ask a ptxas for its CUDA version."""
    # A bare name would be looked for on PATH.
    answer = process.run([path.absolute(), "--version"], timeout=30).output
    found = re.search(r"release (\d{1,2}\.\d{1,2})", answer)
    if found is None:
        return None
    return Cuda.parse(found.group(1))

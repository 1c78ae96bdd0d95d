"""The environment under inspection: what is installed in it, and the machine that it runs on."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ..._errors import UsageError
from ..._model.catalog import Catalog
from ..._model.choice import Demand, Situation, pinned_triton, unmet
from ..._system import parallel, process
from ..._system.conda import CondaPackage, CondaPrefix
from ..._system.hashing import sha256_file
from ..._system.probes import Outcome, Probe
from ..._text import shorten
from ..._triton.code import TritonCode, read_source, shows_needs
from ..._triton.fit import Judge, Triton
from ..._triton.nvidia.versions import Cuda
from ..._triton.payload import Slot, needed_files
from ..._triton.platform import WINDOWS, Machine, Platform
from ..._triton.versions import Python, meets, numbers, series, without_cuda_label
from ..._wheels.dist_info import hex_digest
from ..._wheels.installed import Distribution, installed_into
from .conda_owners import CondaOwner, conda_owner
from .demands import demands_in, version_meeting

# Those that some Triton imports, and that need nothing else themselves.
SMALL_PACKAGES = ("setuptools", "numpy", "filelock")
_PROBE_TIMEOUT = 300


@dataclass
class Environment:
    """One interpreter and its packages, with the machine that they are judged for."""

    catalog: Catalog
    scratch: Path
    interpreter: str
    machine: Machine

    def __post_init__(self) -> None:
        packages = ["triton", "torch", "tensorflow", "pip", *SMALL_PACKAGES]
        described = self.run_probe("environment", "describe", packages=packages)
        if not described.ok:
            said = shorten(" ".join(described.log.split()) or described.error, 200)
            raise UsageError(
                f"{self.interpreter} is not a working Python 3.8+: {said}", "Name an interpreter with --python."
            )
        facts = described.value
        self.executable: str = facts["executable"]
        self.python = Python(facts["minor"], facts["free_threaded"])
        self.platform = Platform.running()
        self.include, self.prefix = Path(facts["include"]), Path(facts["prefix"])
        self.schemes: list[dict[str, str]] = list(filter(None, [facts["scheme"], facts["user_scheme"]]))
        self.sites = [Path(scheme["platlib"]) for scheme in self.schemes if "platlib" in scheme]
        self.externally_managed: bool = facts["externally_managed"]
        self.user: str | None = facts["user"]
        self.search_path = [Path(folder) for folder in facts["path"]]
        self.imported = {name: Path(place) for name, place in facts["packages"].items() if place}
        self.markers: dict[str, str] = facts["markers"]
        self._conda_owners: dict[Path, CondaOwner | None] = {}
        self.triton, self.torch = self._real_package("triton", "language"), self._real_package("torch", "version.py")
        self._damage: dict[Path, dict[str, str]] = {}

    def _real_package(self, name: str, mark: str) -> Path | None:
        """The folder of a package: the one that is imported, unless that is only something of the same name."""
        imported = self.imported.get(name)
        if imported is not None and (imported / mark).exists():
            return imported
        return self.installed_package(name)

    def installed_package(self, name: str) -> Path | None:
        """The first folder on the search path that a distribution claims for a package, even if it is gone."""
        claimed = (site for site in self.search_path if any(d.owns(name) for d in self._claiming(site / name)))
        return next((site / name for site in claimed), None)

    def _claiming(self, package: Path) -> list[Distribution]:
        """The distributions that put any file in a package's folder."""
        installed = list(installed_into(package.parent, package.name))
        owner = self._conda_owner(package)
        if owner is None:
            return installed
        own = owner.distribution
        return [own, *(other for other in installed if other.folder != own.folder)]

    def _conda_owner(self, package: Path) -> CondaOwner | None:
        if package not in self._conda_owners:
            self._conda_owners[package] = conda_owner(package.parent, package.name)
        return self._conda_owners[package]

    @cached_property
    def conda(self) -> CondaPrefix | None:
        """The environment as conda's, if it is one. A venv that was made from conda's Python is not."""
        found = CondaPrefix.around(self.prefix)
        if found is None or found.folder != self.prefix:
            return None
        return found

    def _conda_owner_of_import(self, name: str) -> CondaOwner | None:
        package = {"triton": self.triton, "torch": self.torch}.get(name) or self.imported.get(name)
        if package is None:
            return None
        return self._conda_owner(package)

    def conda_package(self, name: str) -> CondaPackage | None:
        """The package behind an import, if conda manages that in this very environment."""
        owner = self._conda_owner_of_import(name)
        if owner is None or owner.prefix != self.conda:
            return None
        return owner.package

    def conda_distribution(self, name: str) -> Distribution | None:
        """The distribution behind an import, if conda installed it, here or in the environment that a venv rests on."""
        owner = self._conda_owner_of_import(name)
        if owner is None:
            return None
        return owner.distribution

    def probe(self, name: str) -> Probe:
        """A probe with the user's own variables, but never the user's caches: doctor changes nothing."""
        caches = {"TRITON_CACHE_DIR": self.scratch / "cache", "TORCHINDUCTOR_CACHE_DIR": self.scratch / "inductor"}
        env = {**os.environ, **{name: str(folder) for name, folder in caches.items()}}
        env |= {"TORCHINDUCTOR_COMPILE_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
        return Probe(name, self.interpreter, env, self.scratch, timeout=_PROBE_TIMEOUT)

    def run_probe(self, name: str, step: str, **job: object) -> Outcome:
        """Run one step of a probe."""
        return self.probe(name).run([step], **job)[step]

    @cached_property
    def claimants(self) -> list[Distribution]:
        """The distributions that put any file in `triton/`."""
        return self._claiming(self.triton) if self.triton else []

    @cached_property
    def owners(self) -> list[Distribution]:
        """Those of them that are a whole Triton."""
        return [claimant for claimant in self.claimants if claimant.owns("triton")]

    @cached_property
    def upstream_owner(self) -> Distribution | None:
        """The owner that is one of upstream's releases, perhaps with another toolchain."""
        releases = [owner for owner in self.owners if self.is_release(owner.name, owner.version)]
        return max(releases, key=lambda owner: numbers(owner.version) == numbers(self.code.version), default=None)

    def is_release(self, name: str, version: str) -> bool:
        """Whether a name and a version are of a release on the index, as against a fork or a nightly."""
        plain = re.fullmatch(r"[\d.]+(post\d+)?", without_cuda_label(version))
        return canonicalize_name(name) == self.platform.distribution and bool(plain)

    def damage(self, owner: Distribution) -> dict[str, str]:
        """Each file in `triton/` that is not as an owner's record says, and how."""

        def fault(name: str) -> str:
            try:
                return (
                    "" if sha256_file(owner.folder.parent / name) == hex_digest(owner.files[name].digest) else "differs"
                )
            except OSError:
                return "is missing"

        if owner.folder not in self._damage:
            names = [name for name, row in owner.files.items() if name.startswith("triton/") and hex_digest(row.digest)]
            known = self.catalog.of_series(owner.version)
            if known is not None and known.recipe.version == owner.version:
                names = [name for name in names if name.removeprefix("triton/") not in known.recipe.misrecorded]
            names.sort(key=lambda name: -len(owner.files[name].size))
            faults = zip(names, parallel.run_all(fault, names), strict=True)
            self._damage[owner.folder] = {name: how for name, how in sorted(faults) if how}
        return self._damage[owner.folder]

    @cached_property
    def torch_distribution(self) -> Distribution | None:
        """The distribution that installed torch."""
        found = self._claiming(self.torch) if self.torch else []
        return next((distribution for distribution in found if distribution.owns("torch")), None)

    @cached_property
    def torch_facts(self) -> dict[str, str | None]:
        """What torch's version.py assigns: `__version__`, `cuda`, `hip` and `xpu`, as far as it has them."""
        file = (self.torch or Path(os.devnull)) / "version.py"
        text = file.read_text(errors="replace") if os.path.isfile(file) else ""
        found = re.findall(r"(?m)^(\w+)(?::[^=\n]+)? *= *(?:None|['\"](.*)['\"])", text)
        return {name: value or None for name, value in found}

    @property
    def torch_version(self) -> str | None:
        """The version of torch, with the label of its build if it gives one."""
        return self.torch_facts.get("__version__") or (self.torch_distribution and self.torch_distribution.version)

    @property
    def torch_is_for_nvidia(self) -> bool:
        """Whether torch, if there is one, was not built for another vendor's GPUs."""
        return not (self.torch_facts.get("hip") or self.torch_facts.get("xpu"))

    @cached_property
    def torch_pin(self) -> Requirement | None:
        """The Triton that torch requires, by its own metadata. Builds for conda and Windows leave that out."""
        for text in self.torch_distribution.requires if self.torch_distribution else ():
            try:
                requirement = Requirement(text)
            except InvalidRequirement:
                continue
            is_for_linux = self.platform.system == WINDOWS and "windows" not in requirement.name
            if "triton" in requirement.name and "extra" not in str(requirement.marker) and not is_for_linux:
                return requirement
        return None

    @cached_property
    def pinned_version(self) -> str | None:
        """The version of Triton that torch is for, by its metadata or else by the recipes."""
        pins = [s.version for s in self.torch_pin.specifier if s.operator in ("==", "~=")] if self.torch_pin else []
        return next(iter(pins), None) or pinned_triton(self.catalog, self.torch_version)

    @cached_property
    def demands(self) -> tuple[Demand, ...]:
        """What the installed packages, but for torch, require of Triton's version."""
        return demands_in(self.search_path, self.platform.distribution, self.markers)

    @property
    def _own_version(self) -> str:
        return self.upstream_owner.version if self.upstream_owner else self.judge.triton.version

    @cached_property
    def demanded_version(self) -> str | None:
        """The version nearest to the installed one that meets the demands, if there are any and one does."""
        return version_meeting(self.catalog, self.demands, self._own_version)

    def meets_pin(self, owner: Distribution) -> bool:
        """Whether an owner is the Triton that torch is for, by version alone: a fork of that release works as well."""
        if self.pinned_version is None and self.demanded_version is not None:
            return not unmet(self.demands, owner.version)
        if self.torch_pin is None:
            return self.pinned_version is None or series(owner.version) == series(self.pinned_version)
        return meets(owner.version, str(self.torch_pin.specifier))

    @cached_property
    def code(self) -> TritonCode:
        """The installed Triton's source, read and not run."""
        folder = self.triton or Path(os.devnull)
        paths = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
        readable = (path for path in paths if shows_needs(path) and os.access(folder / path, os.R_OK))
        return TritonCode("triton", paths, {path: read_source(path, (folder / path).read_bytes()) for path in readable})

    @property
    def version(self) -> str:
        """The version of the code that is really there, whoever claims it."""
        return self.code.version or next((owner.version for owner in self.owners), "")

    @property
    def is_compromised(self) -> bool:
        """Whether the malicious torchtriton of December 2022 has left its program here."""
        return self.triton is not None and (self.triton / "runtime" / "triton").is_file()

    @property
    def can_import(self) -> bool:
        """Whether there is a Triton that is safe to import, and that an import would reach."""
        return (
            self.triton is not None and self.imported.get("triton") in (self.triton, None) and not self.is_compromised
        )

    @cached_property
    def windows_choices(self) -> dict[str, str | None]:
        """What the installed triton-windows would pick: a `toolkit`'s programs, a `compiler`, and the C++ `runtime`."""
        return self.run_probe("windows_choices", "choices", triton=str(self.triton), safe=self.can_import).value or {}

    @cached_property
    def slots(self) -> dict[str, Slot]:
        """The places where the installed Triton looks for NVIDIA's files; none if it has no NVIDIA backend."""
        return needed_files(self.code.layout, self.platform) if self.code.layout else {}

    def payload(self, name: str) -> Path:
        """The path of one of `slots` on this machine."""
        return Path(str(self.triton)).parent / self.slots[name].path

    @cached_property
    def judge(self) -> Judge:
        """The judge of the installed Triton. Its owner's version tells a nightly or a fork from the release."""
        owner = self.owners[0] if len(self.owners) == 1 else None
        believable = owner is not None and series(owner.version) == series(self.version)
        name, version = (owner.name, owner.version) if owner and believable else ("", self.version)
        if self.conda_distribution("triton") is not None:
            name = ""  # conda compiles and patches its own, so what was measured on the wheel is only an estimate.
        return self.catalog.judge(Triton(name, version, self.platform, self.code.needs))

    @cached_property
    def situation(self) -> Situation:
        """What a new wheel has to suit."""
        wanted = self.pinned_version or self.demanded_version or self._own_version
        line = Cuda.of_wheel(self._own_version)
        torch = self.torch_version if self.pinned_version else None
        return Situation(
            wanted if numbers(wanted) else None,
            self.machine,
            self.python,
            self.platform,
            torch,
            line,
            self._outside_line,
            # What torch pins comes first, and check_requirements names any conflict with that.
            () if self.pinned_version else self.demands,
        )

    @property
    def _outside_line(self) -> Cuda | None:
        named = os.environ.get("TRITON_PTXAS_PATH", "")
        return line_of_ptxas(Path(named)) if os.path.isfile(named) else None


def line_of_ptxas(path: Path) -> Cuda | None:
    """Ask a ptxas for its CUDA line."""
    # A bare name would be looked for on PATH.
    answer = process.run([path.absolute(), "--version"], timeout=30).output
    found = re.search(r"release (\d{1,2}\.\d{1,2})", answer)
    return Cuda.parse(found.group(1)) if found else None

"""Measuring a release: the proof on its published wheel, as it is and with each CUDA version's files."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from ..._build.transforms.edit import edited_text
from ..._catalog.build_record import launch_fallback_edit
from ..._catalog.catalog import Catalog
from ..._catalog.fetch import Fetcher
from ..._catalog.pinned import cuda_files
from ..._errors import BadWheelError
from ..._scan.contents import scan
from ..._scan.shared import SharedScans
from ..._system import archives
from ..._system.folders import private_folder
from ..._system.interpreters import Interpreter
from ..._text import shorten
from ..._triton.compatibility import COMMON_GPU
from ..._triton.measurements import Abilities, Support, Upstream
from ..._triton.payload import AMD_GPUS, Part
from ..._triton.platform import Gpu, Vendor, gpu_names
from ..._triton.versions import Cuda
from ..._verify.checks.criteria import DEFAULT_TIMEOUT
from ..._verify.checks.fit import triton_in
from ..._verify.checks.running import cross_compiler, oldest_driver, unpacked_triton
from ..._verify.proof.run import Proof, prove
from ..._verify.proof.sandbox import Sandbox
from ..._wheels.dist_info import installed_path
from ..._wheels.zip_reader import ZipReader
from ..._wheels.zip_rules import require_safe

_ERROR_LENGTH = 160

T = TypeVar("T")


class UnpackedRelease:
    """One published wheel, unpacked once in `folder`, to be proven with any of NVIDIA's files."""

    def __init__(
        self,
        wheel: Path,
        filename: str,
        interpreter: Interpreter,
        folder: Path,
        catalog: Catalog,
        fetcher: Fetcher,
    ) -> None:
        self._interpreter = interpreter
        self._folder = folder
        self._published = folder / "published"
        self._catalog = catalog
        self._fetcher = fetcher
        with ZipReader(wheel) as archive:
            require_safe(archive)
            self._wheel = scan(archive, filename, self._published, SharedScans(several=False))
        problems = list(self._wheel.damage.values())
        if not self._wheel.slots:
            problems.append("it holds no Triton with an NVIDIA backend")
        if problems:
            message = f"Cannot measure {filename}: {problems[0]}."
            raise BadWheelError(message, "`tritonpack verify` says more.")

    def measure_as_published(self, features: Sequence[str]) -> Upstream:
        """Measure the wheel with the files that it came with, and try these features."""
        wheel = self._wheel
        needs = wheel.code.needs
        gpus = [row.gpu for row in self._catalog.toolkit.gpus]
        if needs.amd:
            gpus += AMD_GPUS
        proof = self._prove(gpus, {}, features)
        if proof.first_launch_error:
            problem = f"a kernel compiles, but its call fails: {proof.first_launch_error}"
            hint = "`tritonpack verify --check full` says more."
            raise BadWheelError(f"Cannot measure {wheel.filename}: {problem}", hint)
        abilities = proof.abilities
        offered = tuple(name for name, having in abilities.features.items() if having)
        upstream = Upstream(
            name=wheel.metadata.get("Name"),
            platform=str(wheel.target.platform),
            assemblers={name: str(cuda_version) for name, cuda_version in wheel.cuda_versions.items()},
            second_ptxas_from=needs.second_ptxas_from,
            gpus=_capabilities(abilities.gpus),
            ptx_rule=needs.ptx_rule,
            launch_ex=needs.launch_ex,
            launch_fallback=needs.launch_ex and needs.launch_fallback,
            features=offered,
            lacks=_lacks(abilities, offered, _capabilities),
            amd=_amd_names(abilities.gpus),
            amd_lacks=_lacks(abilities, offered, _amd_names),
        )
        return upstream.about(features)

    def measure_with(self, cuda_version: Cuda, cuda_versions: Sequence[Cuda], features: Sequence[str]) -> Support:
        """Measure the wheel with this CUDA version's toolchain.

        If the CUDA version's header or libdevice does not work, the nearest in `cuda_versions` that does is used.
        """
        gpus = sorted(self._catalog.toolkit.targets(cuda_version))

        def prove_with(header: Cuda, libdevice: Cuda) -> Proof:
            parts: dict[Part, Cuda] = {"ptxas": cuda_version, "libdevice": libdevice, "header": header}
            return self._prove(gpus, parts, features)

        libdevice = cuda_version
        for header in [other for other in cuda_versions if other >= cuda_version]:
            proof = prove_with(header, libdevice)
            if not proof.header_error:
                break
        if not proof.compiled and self._compiles_with_own_libdevice(cuda_version, header):
            for libdevice in _nearest_others(cuda_version, cuda_versions):
                proof = prove_with(header, libdevice)
                if proof.compiled:
                    break
        if error := _why_unusable(proof):
            return Support(error=shorten(error, _ERROR_LENGTH))
        return Support(
            gpus=_capabilities(proof.compiled),
            lacks=_lacks(proof.abilities, features, _capabilities),
            header=_name_if_borrowed(header, cuda_version),
            libdevice=_name_if_borrowed(libdevice, cuda_version),
        )

    def _compiles_with_own_libdevice(self, ptxas: Cuda, header: Cuda) -> bool:
        return bool(self._prove([COMMON_GPU], {"ptxas": ptxas, "header": header}).compiled)

    def _prove(
        self,
        gpus: Sequence[Gpu],
        parts: Mapping[Part, Cuda],
        features: Sequence[str] = (),
    ) -> Proof:
        """Prove a copy of the wheel, made as `build` would make it with these CUDA versions' parts."""
        wheel = self._wheel
        catalog = self._catalog
        compatibility = catalog.compatibility(triton_in(wheel, None))
        assemblers = [parts["ptxas"]] if parts else list(wheel.cuda_versions.values())
        with private_folder(self._folder) as scratch:
            site = shutil.copytree(self._published, scratch / "site", copy_function=os.link)
            self._put_nvidia_files(site, parts)
            if parts and compatibility.gets_launch_fallback(parts["ptxas"]):
                self._add_launch_fallback(site)
                compatibility = compatibility.as_built(parts["ptxas"])
            sandbox = Sandbox(
                scratch,
                unpacked_triton(wheel, catalog),
                oldest_driver(compatibility, assemblers, catalog),
                self._interpreter,
                DEFAULT_TIMEOUT,
                partial(cross_compiler, catalog, self._fetcher),
            )
            return prove(sandbox, gpus, features)

    def _put_nvidia_files(self, site: Path, parts: Mapping[Part, Cuda]) -> None:
        for slot in self._wheel.slots.values():
            if slot.part in parts:
                data = self._nvidia_file(parts[slot.part], slot.part)
                _replace_file(site / installed_path(slot.path), data)

    def _nvidia_file(self, cuda_version: Cuda, part: Part) -> bytes:
        file = cuda_files(self._catalog, cuda_version, self._wheel.target.platform)[part]
        archive = self._fetcher.get(file.archive, self._catalog.cuda_toml_folder(cuda_version))
        return archives.read(archive, file.archive.filename, file.path)

    def _add_launch_fallback(self, site: Path) -> None:
        edit = launch_fallback_edit(self._wheel.target.platform)
        launcher = site / self._wheel.code.import_name / edit.file
        _replace_file(launcher, edited_text(launcher.read_bytes(), edit))


def _replace_file(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # The file is a hard link to the published one, which must not change.
    path.write_bytes(data)
    path.chmod(0o755)


def _nearest_others(cuda_version: Cuda, cuda_versions: Sequence[Cuda]) -> list[Cuda]:
    others = [other for other in cuda_versions if other != cuda_version]
    return sorted(others, key=lambda other: abs(cuda_versions.index(other) - cuda_versions.index(cuda_version)))


def _why_unusable(proof: Proof) -> str:
    """The error that keeps a CUDA version from supporting any GPU, if there is one."""
    error = proof.import_error or proof.header_error or proof.first_launch_error
    if error or proof.compiled:
        return error
    return proof.kernel_errors[COMMON_GPU]


def _name_if_borrowed(used: Cuda, own: Cuda) -> str | None:
    if used == own:
        return None
    return str(used)


def _capabilities(gpus: Iterable[Gpu]) -> tuple[int, ...]:
    return tuple(gpu.number for gpu in sorted(gpus) if gpu.vendor is Vendor.NVIDIA)


def _amd_names(gpus: Iterable[Gpu]) -> tuple[str, ...]:
    return tuple(gpu_names(gpu for gpu in gpus if gpu.vendor is Vendor.AMD))


def _lacks(
    abilities: Abilities,
    features: Sequence[str],
    as_written: Callable[[Iterable[Gpu]], T],
) -> dict[str, T]:
    """For each feature that some supported GPU lacks, those GPUs as a recipe writes them."""
    lacks = {}
    for name in features:
        lacking = as_written(abilities.gpus - abilities.features[name])
        if lacking:
            lacks[name] = lacking
    return lacks

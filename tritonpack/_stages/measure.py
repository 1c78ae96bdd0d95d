"""Measuring a release: the proof, run on its published wheel as it is, and then with each CUDA line's files."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from .._errors import BadWheelError
from .._model.build_record import launch_fallback_edit
from .._model.catalog import Catalog
from .._model.pinned import line_files
from .._system import archives
from .._system.folders import private_folder
from .._system.interpreters import Interpreter
from .._text import shorten
from .._triton import amd
from .._triton.fit import COMMON_GPU
from .._triton.measurements import Abilities, Support, Upstream
from .._triton.nvidia.versions import Cuda
from .._triton.payload import Part
from .._triton.platform import Gpu, Vendor, gpu_names
from .._wheels.dist_info import installed_path
from .._wheels.zip_reader import ZipReader
from .._wheels.zip_rules import require_safe
from .fetch import Fetcher
from .proof.run import Proof, prove
from .proof.sandbox import Sandbox
from .transforms.edit import edited_text
from .verify.compile_checks import subject_of
from .verify.contents import scan
from .verify.criteria import DEFAULT_TIMEOUT
from .verify.fit_checks import triton_in
from .verify.running import cross_compiler
from .verify.scans import SharedScans

_ERROR_LENGTH = 160

T = TypeVar("T")


class Bench:
    """One published wheel, unpacked once in `folder`, into which any mix of NVIDIA's files can be put."""

    def __init__(
        self, wheel: Path, filename: str, interpreter: Interpreter, folder: Path, catalog: Catalog, fetcher: Fetcher
    ) -> None:
        self._interpreter, self._folder, self._catalog, self._fetcher = interpreter, folder, catalog, fetcher
        with ZipReader(wheel) as archive:
            require_safe(archive)
            self.wheel = scan(archive, filename, folder / "published", SharedScans(several=False))
        if self.wheel.damage or not self.wheel.slots:
            problem = next(iter(self.wheel.damage.values()), "it holds no Triton with an NVIDIA backend")
            raise BadWheelError(f"Cannot measure {filename}: {problem}.", "`tritonpack verify` says more.")

    def upstream(self, tried: Sequence[str]) -> Upstream:
        """Measure the wheel with the files that it came with, and try these features."""
        wheel, needs = self.wheel, self.wheel.code.needs
        gpus = [*(row.gpu for row in self._catalog.toolkit.gpus), *(amd.GPUS if needs.amd else ())]
        proof = self._prove(gpus, {}, tried)
        if error := next(filter(None, proof.launch_errors.values()), ""):
            message = f"Cannot measure {wheel.filename}: a kernel compiles, but its call fails: {error}"
            raise BadWheelError(message, "`tritonpack verify --check full` says more.")
        seen = proof.seen
        features = tuple(name for name, having in seen.features.items() if having)
        return Upstream(
            name=wheel.metadata.get("Name"),
            platform=str(wheel.target.platform),
            assemblers={name: str(line) for name, line in wheel.lines.items()},
            second_ptxas_from=needs.second_ptxas_from,
            gpus=_capabilities(seen.gpus),
            ptx_rule=needs.ptx_rule,
            launch_ex=needs.launch_ex,
            launch_fallback=needs.launch_ex and needs.launch_fallback,
            features=features,
            lacks=_lacks(seen, features, _capabilities),
            amd=_amd_names(seen.gpus),
            amd_lacks=_lacks(seen, features, _amd_names),
        ).about(tried)

    def support(self, line: Cuda, lines: Sequence[Cuda], features: Sequence[str]) -> Support:
        """Measure it with this line's own files if they work, else with the nearest header or libdevice that does."""
        gpus = sorted(self._catalog.toolkit.targets(line))
        for header in [other for other in lines if other >= line]:
            proof = self._prove(gpus, {"ptxas": line, "libdevice": line, "header": header}, features)
            if not proof.header_error:
                break
        libdevice = line
        if not proof.compiled and self._prove([COMMON_GPU], {"ptxas": line, "header": header}).compiled:
            # Upstream's own libdevice compiles, so this line's was the obstacle.
            for libdevice in sorted(lines, key=lambda other: abs(lines.index(other) - lines.index(line)))[1:]:
                proof = self._prove(gpus, {"ptxas": line, "libdevice": libdevice, "header": header}, features)
                if proof.compiled:
                    break
        launch_error = next(filter(None, proof.launch_errors.values()), "")
        if not proof.compiled or proof.header_error or launch_error:
            error = proof.import_error or proof.header_error or launch_error or proof.kernel_errors[COMMON_GPU]
            return Support(error=shorten(error, _ERROR_LENGTH))
        return Support(
            gpus=_capabilities(proof.compiled),
            lacks=_lacks(proof.seen, features, _capabilities),
            header=str(header) if header != line else None,
            libdevice=str(libdevice) if libdevice != line else None,
        )

    def _prove(self, gpus: Sequence[Gpu], lines: Mapping[Part, Cuda], features: Sequence[str] = ()) -> Proof:
        """Run the proof on a linked copy of the wheel, made as `build` would make it with parts from these lines."""
        wheel, judge = self.wheel, self._catalog.judge(triton_in(self.wheel, None))
        assemblers = [lines["ptxas"]] if lines else list(wheel.lines.values())
        with private_folder(self._folder) as scratch:
            site = shutil.copytree(self._folder / "published", scratch / "site", copy_function=os.link)
            slots = [slot for slot in wheel.slots.values() if slot.part in lines]
            files = {installed_path(slot.path): self._nvidia_file(lines[slot.part], slot.part) for slot in slots}
            if lines and judge.gets_launch_fallback(lines["ptxas"]):
                edit = launch_fallback_edit(wheel.target.platform)
                launcher = f"{wheel.code.import_name}/{edit.file}"
                files[launcher] = edited_text((site / launcher).read_bytes(), edit)
                judge = judge.as_built(lines["ptxas"])
            for name, data in files.items():
                (site / name).parent.mkdir(parents=True, exist_ok=True)
                (site / name).unlink(missing_ok=True)
                (site / name).write_bytes(data)
                (site / name).chmod(0o755)
            subject = subject_of(wheel, judge, assemblers, self._catalog)
            compiler = partial(cross_compiler, self._catalog, self._fetcher)
            return prove(Sandbox(scratch, subject, self._interpreter, DEFAULT_TIMEOUT, compiler), gpus, features)

    def _nvidia_file(self, line: Cuda, part: Part) -> bytes:
        file = line_files(self._catalog, line, self.wheel.target.platform)[part]
        archive = self._fetcher.get(file.archive, self._catalog.line_folder(line))
        return archives.read(archive, file.archive.filename, file.path)


def _capabilities(gpus: Iterable[Gpu]) -> tuple[int, ...]:
    return tuple(gpu.number for gpu in sorted(gpus) if gpu.vendor is Vendor.NVIDIA)


def _amd_names(gpus: Iterable[Gpu]) -> tuple[str, ...]:
    return tuple(gpu_names(gpu for gpu in gpus if gpu.vendor is Vendor.AMD))


def _lacks(seen: Abilities, features: Sequence[str], written: Callable[[Iterable[Gpu]], T]) -> dict[str, T]:
    """For each feature that some served GPU lacks, those GPUs as a recipe writes them."""
    return {name: lacking for name in features if (lacking := written(seen.gpus - seen.features[name]))}

"""The facts of a wheel that a report shows beside its checks."""

import re
from collections import Counter

from .._catalog.build_record import BuildRecord
from .._catalog.catalog import Catalog
from .._catalog.pack_record import PackRecord, gpus_of
from .._errors import UsageError
from .._scan.contents import Contents
from .._triton.compatibility import Verdict
from .._triton.platform import Vendor, gpu_names
from .._triton.versions import Cuda
from .results import Space, WheelReport

# A file is of the first kind whose pattern is in its path.
_KINDS = {
    "static archives": re.compile(r"\.a$"),
    "compiled core": re.compile(r"_C/libtriton"),
    "assemblers": re.compile(r"/bin/ptxas"),
    "disassemblers": re.compile(r"/bin/(nvdisasm|cuobjdump)"),
    "profiler and CUPTI": re.compile(r"libproton|/cupti"),
    "other libraries": re.compile(r"\.(so|dll|pyd|bc)\b"),
    "headers": re.compile(r"\.(h|hpp|inc)$"),
}
_KINDS_IN_A_PACK = {
    "cubins": re.compile(r"\.cubin$"),
    "variants' metadata": re.compile(r"^[^/]+/variants/"),
    "autotuners' choices": re.compile(r"^[^/]+/choices/"),
    "torch.compile's cache": re.compile(r"^[^/]+/torch/"),
}


def describe(wheel: Contents, verdict: Verdict, catalog: Catalog, record: BuildRecord | None) -> WheelReport:
    """A wheel's report, as yet without its checks."""
    commit = None
    left_out = []
    if record is not None:
        commit = record.commit
        left_out = [str(part) for part in record.left_out]
    return WheelReport(
        file=wheel.filename,
        name=wheel.metadata.get("Name") or None,
        version=wheel.version or None,
        commit=commit,
        size=wheel.archive.size,
        unpacked_size=sum(member.file_size for member in wheel.archive.members),
        sha256=wheel.sha256,
        tools=_tools(wheel, catalog, record),
        gpus=gpu_names(verdict.supported_of(Vendor.NVIDIA)),
        amd_gpus=gpu_names(verdict.supported_of(Vendor.AMD)),
        backends=[vendor.name.lower() for vendor in wheel.code.vendors],
        features={name: gpu_names(gpus) for name, gpus in verdict.abilities.features.items()},
        losses={name: gpu_names(gpus) for name, gpus in verdict.losses.items()},
        standalone=bool(wheel.code.prebuilt_modules),
        left_out=left_out,
        estimated=not verdict.measured,
        oldest_driver=verdict.oldest_driver,
        drivers={str(gpu): driver for gpu, driver in verdict.drivers.items()},
        space=_space(wheel, _KINDS),
    )


def describe_pack(wheel: Contents, record: PackRecord | None) -> WheelReport:
    """A pack's report, as yet without its checks."""
    gpus = []
    if record is not None:
        gpus = gpu_names(gpus_of(record))
    return WheelReport(
        file=wheel.filename,
        name=wheel.metadata.get("Name") or None,
        version=wheel.metadata.get("Version") or None,
        size=wheel.archive.size,
        unpacked_size=sum(member.file_size for member in wheel.archive.members),
        sha256=wheel.sha256,
        gpus=gpus,
        space=_space(wheel, _KINDS_IN_A_PACK),
        pack=record,
    )


def filed_under(report: WheelReport, record: BuildRecord | None) -> Cuda | None:
    """The CUDA version under which a release files a wheel: its record's, or else its ptxas's.

    A pack follows its Triton's label, if that has one, since pip identifies that Triton by nothing else.
    """
    if report.pack is not None:
        return Cuda.of_wheel(report.pack.triton.version)
    if record is not None:
        return Cuda.parse(record.cuda)
    if "ptxas" in report.tools:
        return Cuda.parse(report.tools["ptxas"])
    return None


def _tools(wheel: Contents, catalog: Catalog, record: BuildRecord | None) -> dict[str, str]:
    tools = dict(wheel.assemblers)
    if libdevice := wheel.in_slot("libdevice"):
        tools["libdevice"] = _libdevice_version(libdevice.sha256, catalog, record)
    facts = wheel.in_slot("header")
    if facts and facts.header and facts.header.version:
        tools["cuda.h"] = facts.header.version
    return tools


def _libdevice_version(sha256: str, catalog: Catalog, record: BuildRecord | None) -> str:
    """Identify libdevice's version by its hash, since the bitcode names no CUDA version."""
    if record is not None and record.toolchain["libdevice"].sha256 == sha256:
        return record.toolchain["libdevice"].version
    for cuda_version in catalog.toolkit.cuda_versions:
        try:
            toolchains = catalog.cuda_manifest(cuda_version).arches.values()
        except UsageError:
            continue
        for toolchain in toolchains:
            if toolchain["libdevice"].sha256 == sha256:
                return toolchain["libdevice"].version
    return f"sha256:{sha256[:12]}"


def _space(wheel: Contents, kinds: dict[str, re.Pattern[str]]) -> list[Space]:
    """The bytes that each kind of file takes, the largest first."""
    compressed: Counter[str] = Counter()
    unpacked: Counter[str] = Counter()
    for name, member in wheel.archive.files.items():
        kind = _kind_of(name, kinds)
        compressed[kind] += member.compress_size
        unpacked[kind] += member.file_size
    return [Space(kind, size, unpacked[kind]) for kind, size in compressed.most_common()]


def _kind_of(name: str, kinds: dict[str, re.Pattern[str]]) -> str:
    for kind, pattern in kinds.items():
        if pattern.search(name):
            return kind
    return "Python and the rest"

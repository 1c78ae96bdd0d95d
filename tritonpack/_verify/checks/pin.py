"""The checks that a wheel's NVIDIA files are those that a manifest, or its own record, pins."""

from collections.abc import Mapping

from ..._catalog.build_record import BUILD_RECORD_FILE, BuildRecord, parse_build_record
from ..._catalog.catalog import Catalog, CatalogEntry
from ..._catalog.manifest import ToolchainFile
from ..._catalog.pinned import toolchain_for
from ..._errors import BadWheelError, UsageError
from ..._report.results import Check
from ..._scan.contents import Contents
from ..._triton.fit import Triton
from ..._triton.nvidia.versions import Cuda
from ..._triton.payload import Part
from .register import failed, passed, skipped, unless_any

# Smaller programs often have one size by chance.
_SMALLEST_PTXAS = 1 << 20


def check_provenance(wheel: Contents) -> tuple[Check, BuildRecord | None]:
    """Check that a wheel is as its build record says. The record is also returned."""
    data = wheel.metadata_file(BUILD_RECORD_FILE)
    if data is None:
        return skipped("wheel.provenance", "tritonpack did not build this wheel"), None
    try:
        record = parse_build_record(data)
    except BadWheelError as error:
        return failed("wheel.provenance", error.message, error.hint), None
    problems = _mismatches(wheel, record.toolchain)
    if (record.name, record.version) != (wheel.metadata.get("Name"), wheel.version):
        problems.append(f"the record is of {record.name} {record.version}")
    has_changed = record.contents is not None and record.contents != wheel.contents_digest
    if has_changed and not problems and not wheel.damage:
        problems.append("files were changed, added or removed after the record was written")
    return unless_any("wheel.provenance", problems), record


def check_manifest(
    wheel: Contents, catalog: Catalog, entry: CatalogEntry | None, triton: Triton, record: BuildRecord | None
) -> Check:
    """Check NVIDIA's files against the manifest. The label or the record only chooses the line."""
    if entry is None:
        return skipped("payload.manifest", "needs --recipe or --triton")
    cuda = Cuda.of_wheel(wheel.version)
    if cuda is None and record is not None:
        cuda = record.cuda_version
    if cuda is None:
        return _check_is_published(wheel, entry)
    try:
        verdict = catalog.compatibility(triton, entry).with_line(cuda)
        toolchain = toolchain_for(catalog, cuda, triton.platform, verdict)
    except UsageError as error:
        return failed("payload.manifest", error.message, error.hint)
    return unless_any("payload.manifest", _mismatches(wheel, toolchain))


def assembler_damage(wheel: Contents, name: str, catalog: Catalog) -> str | None:
    """What shows, without running it, that one of a wheel's assemblers is damaged."""
    facts = wheel.in_slot(name)
    if facts is None or facts.tool_version is None:
        return None
    if facts.has_hole:
        return "a large block of it is all zeros"
    if facts.size < _SMALLEST_PTXAS:
        return None
    try:
        toolchain = catalog.cuda_manifest(Cuda.parse(facts.tool_version)).toolchain(wheel.target.platform)
    except UsageError:  # Its CUDA is not pinned.
        return None
    if toolchain is None:
        return None
    # NVIDIA's other packages of one version hold builds of other sizes.
    pinned = toolchain["ptxas"]
    if (pinned.version, pinned.size) == (facts.tool_version, facts.size) and pinned.sha256 != facts.sha256:
        return f"it has the size of NVIDIA's ptxas {pinned.version}, and other bytes"
    return None


def _check_is_published(wheel: Contents, entry: CatalogEntry) -> Check:
    for origin in entry.recipe.release:
        pinned = entry.manifest.inputs.get(origin.key, ())
        if any(file.sha256 == wheel.sha256 for file in pinned):
            return passed("payload.manifest", "it is the published wheel that the manifest pins")
    message = "it has no +cuXYZ label, and is not a published wheel that the manifest pins"
    return failed("payload.manifest", message)


def _mismatches(wheel: Contents, toolchain: Mapping[Part, ToolchainFile]) -> list[str]:
    problems = []
    for slot in wheel.slots.values():
        pinned = toolchain[slot.part]
        facts = wheel.files.get(slot.path)
        if facts is None or facts.sha256 != pinned.sha256:
            problems.append(f"{slot.path} is not the file pinned for CUDA {pinned.cuda}")
    return problems

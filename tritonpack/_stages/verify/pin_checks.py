"""Holding a wheel's NVIDIA files against a manifest, and against the wheel's own record."""

from collections.abc import Mapping

from ..._errors import BadWheelError, UsageError
from ..._model.build_record import BUILD_RECORD_FILE, BuildRecord, parse_build_record
from ..._model.catalog import Catalog, CatalogEntry
from ..._model.checks import failed, passed, skipped, unless_any
from ..._model.manifest import ToolchainFile
from ..._model.pinned import toolchain_for
from ..._model.report import Check
from ..._triton.fit import Triton
from ..._triton.nvidia.versions import Cuda
from ..._triton.payload import Part
from .contents import Contents


def check_provenance(wheel: Contents) -> tuple[Check, BuildRecord | None]:
    """Hold a wheel against the record in it, which is also returned."""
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
    if not (problems or wheel.damage) and record.contents not in (None, wheel.contents_digest):
        problems.append("files were changed, added or removed after the record was written")
    return unless_any("wheel.provenance", problems), record


def check_manifest(
    wheel: Contents, catalog: Catalog, entry: CatalogEntry | None, triton: Triton, record: BuildRecord | None
) -> Check:
    """Hold NVIDIA's files against the manifest. The wheel's label, or its record, only chooses the line."""
    if entry is None:
        return skipped("payload.manifest", "needs --recipe or --triton")
    cuda = Cuda.of_wheel(wheel.version) or (Cuda.parse(record.cuda) if record else None)
    if cuda is None:
        published = (file for origin in entry.recipe.release for file in entry.manifest.inputs.get(origin.key, ()))
        if any(file.sha256 == wheel.sha256 for file in published):
            return passed("payload.manifest", "it is the published wheel that the manifest pins")
        return failed("payload.manifest", "it has no +cuXYZ label, and is not a published wheel that the manifest pins")
    try:
        toolchain = toolchain_for(catalog, cuda, triton.platform, catalog.judge(triton, entry).with_line(cuda))
    except UsageError as error:
        return failed("payload.manifest", error.message, error.hint)
    return unless_any("payload.manifest", _mismatches(wheel, toolchain))


def _mismatches(wheel: Contents, toolchain: Mapping[Part, ToolchainFile]) -> list[str]:
    return [
        f"{slot.path} is not the file pinned for CUDA {toolchain[slot.part].cuda}"
        for slot in wheel.slots.values()
        if slot.path not in wheel.files or wheel.files[slot.path].sha256 != toolchain[slot.part].sha256
    ]

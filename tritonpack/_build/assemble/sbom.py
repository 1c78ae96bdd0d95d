"""The CycloneDX bill of materials inside each wheel. It holds no time and no random serial."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from ..._catalog.build_record import BuildRecord, Minimal, Transform
from ..._catalog.documents import dump_json
from ..._catalog.manifest import ToolchainFile
from .metadata import NVIDIA_LICENSE

SBOM_FILE = "sboms/tritonpack.cdx.json"


def render_sbom(
    record: BuildRecord,
    core_version: str,
    placed: Mapping[str, ToolchainFile],
    kept: Mapping[str, str],
) -> bytes:
    """Write the SBOM.

    `placed` are the NVIDIA files that assembly put in, and `kept` has the hashes of those that
    came with the core. Both are by path.
    """
    components = [_core(record, core_version)]
    for path, file in sorted(placed.items()):
        components.append(_nvidia_file(path, file.sha256) | _origin(file))
    for path, sha256 in sorted(kept.items()):
        components.append(_nvidia_file(path, sha256))

    purl = f"pkg:pypi/{record.name.lower()}@{quote(record.version)}"
    builder, _, builder_version = record.builder.partition(" ")
    tool = {"type": "application", "name": builder, "version": builder_version}
    references = [component["bom-ref"] for component in components]
    return dump_json(
        {
            "bomFormat": "CycloneDX",
            "specVersion": "1.6",
            "version": 1,
            "metadata": {
                "tools": {"components": [tool]},
                "component": {
                    "type": "library",
                    "bom-ref": purl,
                    "name": record.name,
                    "version": record.version,
                    "purl": purl,
                },
            },
            "components": components,
            "dependencies": [{"ref": purl, "dependsOn": references}],
        }
    )


def _core(record: BuildRecord, version: str) -> dict[str, Any]:
    core = record.core
    component: dict[str, Any] = {
        "type": "library",
        "bom-ref": "core",
        "name": "triton",
        "version": version,
        "hashes": _hashes(core.artifact.sha256),
        "licenses": [{"expression": record.license}],
        "properties": _properties(origin=core.origin, file=core.artifact.filename),
    }
    if pedigree := _pedigree(record):
        component["pedigree"] = pedigree
    return component


def _pedigree(record: BuildRecord) -> dict[str, Any]:
    """The commit that the core came from, and what was done to it since."""
    pedigree: dict[str, Any] = {}
    if record.commit is not None:
        pedigree["commits"] = [{"uid": record.commit}]
    # Wheels of schema 1 had no such note, and must rebuild to the bytes that they had.
    if record.transforms and record.schema > 1:
        changes = "; ".join(_describe(step, record) for step in record.transforms)
        pedigree["notes"] = f"Altered after it was built: {changes}."
    return pedigree


def _describe(step: Transform, record: BuildRecord) -> str:
    """Parts are named as the record stores them, so that rewording one changes no wheel's bytes."""
    if isinstance(step, Minimal) and not step.files:
        keys = sorted(record.key_for(part) for part in step.left_out)
        return f"without {', '.join(keys)}"
    return str(step)


def _nvidia_file(path: str, sha256: str) -> dict[str, Any]:
    return {
        "type": "file",
        "bom-ref": path,
        "name": path,
        "supplier": {"name": "NVIDIA"},
        "hashes": _hashes(sha256),
        "licenses": [{"expression": NVIDIA_LICENSE}],
    }


def _origin(file: ToolchainFile) -> dict[str, Any]:
    archive = file.archive
    return {
        "version": file.version,
        "properties": _properties(archive=archive.filename, archive_sha256=archive.sha256),
    }


def _hashes(sha256: str) -> list[dict[str, str]]:
    return [{"alg": "SHA-256", "content": sha256}]


def _properties(**values: str) -> list[dict[str, str]]:
    return [{"name": f"tritonpack:{name}", "value": value} for name, value in values.items()]

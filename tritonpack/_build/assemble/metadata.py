"""The new wheel's name, version, METADATA, WHEEL and CycloneDX bill of materials."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from packaging.utils import canonicalize_name

from ..._catalog.build_record import BuildRecord, Minimal, Transform
from ..._catalog.documents import dump_json
from ..._catalog.manifest import ToolchainFile
from ..._triton.versions import Cuda, numbers
from ..._wheels.dist_info import MetadataFields

NVIDIA_LICENSE = "LicenseRef-NVIDIA-CUDA-EULA"

SBOM_FILE = "sboms/tritonpack.cdx.json"


def labelled_version(base_version: str, cuda: Cuda) -> str:
    """Add a CUDA label to a version, as in `3.6.0+cu118`.

    Any label of the base wheel's own follows it, less an earlier CUDA label.
    """
    public, _, _ = base_version.partition("+")
    labels = [cuda.label, *own_labels(base_version)]
    return f"{public}+{'.'.join(labels)}"


def own_labels(version: str) -> list[str]:
    """The parts of a version's local label, less any CUDA label."""
    _, _, local = version.partition("+")
    labels = []
    for label in re.split(r"[._-]", local.lower()):
        if label and not re.fullmatch(r"cu\d{3}", label):
            labels.append(label)
    return labels


def distribution_stem(name: str, version: str) -> str:
    """The start of a wheel's file name and of its `.dist-info` folder."""
    escaped = canonicalize_name(name).replace("-", "_")
    return f"{escaped}-{version}"


def wheel_filename(name: str, version: str, build_number: int | None, tags: Iterable[str]) -> str:
    """Name a wheel. `tags` may be single (`cp311-cp311-linux_x86_64`) or already compressed."""
    fields = [distribution_stem(name, version)]
    if build_number is not None:
        fields.append(str(build_number))
    fields.append(_compressed_tag(tags))
    return "-".join(fields) + ".whl"


def rewrite_metadata(
    metadata: MetadataFields,
    record: BuildRecord,
    license_files: Sequence[str],
) -> bytes:
    """The base wheel's METADATA with the new name, version, licences and requirements."""
    if numbers(metadata.get("Metadata-Version")) < (2, 4):
        metadata.set("Metadata-Version", "2.4")  # The first with License-Expression.
    metadata.set("Name", record.name)
    metadata.set("Version", record.version)

    _drop_old_license_fields(metadata)
    metadata.set("License-Expression", f"{_own_license(metadata, record)} AND {NVIDIA_LICENSE}")
    metadata.set("License-File", *license_files)

    required = metadata.all("Requires-Dist")
    added = [requirement for requirement in record.extra_requires if requirement not in required]
    metadata.set("Requires-Dist", *added, *required)
    return metadata.encode()


def rewrite_wheel_file(wheel: MetadataFields, record: BuildRecord, tags: Sequence[str]) -> bytes:
    """The base wheel's WHEEL with the new generator, build number and tags."""
    if wheel.all("Tag") != list(tags):
        wheel.set("Tag", *tags)
    wheel.body = ""  # Upstream's 2.0.0 has its Build line in the body, below the headers.
    wheel.set("Generator", record.builder)
    if record.build_number is None:
        wheel.set("Build")
    else:
        wheel.set("Build", str(record.build_number))
    return wheel.encode()


def render_sbom(
    record: BuildRecord,
    base_version: str,
    placed: Mapping[str, ToolchainFile],
    kept: Mapping[str, str],
) -> bytes:
    """Write the SBOM, which holds no time and no random serial.

    `placed` are the NVIDIA files that assembly put in, and `kept` has the hashes of those that
    came with the base wheel. Both are by path.
    """
    components = [_base_component(record, base_version)]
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


def _compressed_tag(tags: Iterable[str]) -> str:
    """One compressed tag set: the tags' Pythons, ABIs and platforms, each joined by dots."""
    rows = [tag.split("-") for tag in tags]
    fields = []
    for column in zip(*rows, strict=True):
        values = ".".join(column).split(".")
        fields.append(".".join(sorted(set(values))))
    return "-".join(fields)


def _drop_old_license_fields(metadata: MetadataFields) -> None:
    """Drop the old licence fields, which name only MIT and are not allowed beside License-Expression."""
    metadata.set("License")
    classifiers = [text for text in metadata.all("Classifier") if not text.startswith("License ::")]
    metadata.set("Classifier", *classifiers)
    dynamic = [field for field in metadata.all("Dynamic") if field.lower() != "license"]
    metadata.set("Dynamic", *dynamic)


def _own_license(metadata: MetadataFields, record: BuildRecord) -> str:
    """The base wheel's licence without NVIDIA's, in a form that AND can follow."""
    declared = metadata.get("License-Expression").removesuffix(f" AND {NVIDIA_LICENSE}")
    expression = declared or record.license
    if " OR " in expression and not expression.startswith("("):
        return f"({expression})"
    return expression


def _base_component(record: BuildRecord, version: str) -> dict[str, Any]:
    base = record.core
    component: dict[str, Any] = {
        "type": "library",
        "bom-ref": "core",
        "name": "triton",
        "version": version,
        "hashes": _hashes(base.artifact.sha256),
        "licenses": [{"expression": record.license}],
        "properties": _properties(origin=base.origin, file=base.artifact.filename),
    }
    if pedigree := _pedigree(record):
        component["pedigree"] = pedigree
    return component


def _pedigree(record: BuildRecord) -> dict[str, Any]:
    """The commit that the base wheel came from, and what was done to it since."""
    pedigree: dict[str, Any] = {}
    if record.commit is not None:
        pedigree["commits"] = [{"uid": record.commit}]
    # Wheels of schema 1 had no such note, and must rebuild to the bytes that they had.
    if record.transforms and record.schema > 1:
        changes = "; ".join(_describe(step, record) for step in record.transforms)
        pedigree["notes"] = f"Altered after it was built: {changes}."
    return pedigree


def _describe(step: Transform, record: BuildRecord) -> str:
    """Describe a transform. Parts go by their keys in the record, so that rewording one changes no wheel's bytes."""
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

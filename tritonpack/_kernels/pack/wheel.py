"""Gathering a pack's contents from a command's runs, and writing its wheel. The same contents give the same bytes."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeVar

import msgspec
from packaging.utils import canonicalize_name

from ..._catalog.pack_record import (
    FOLDER_PREFIX,
    RECORD_FILE,
    SUMS_FILE,
    PackedGpu,
    PackedTriton,
    PackRecord,
    VariantSums,
)
from ..._errors import StorageError, UsageError
from ..._guest.pack_runtime.pack import folder_name
from ..._resources import PACKAGE
from ..._system import parallel
from ..._triton.versions import numbers
from ..._version import __version__
from ..._wheels.dist_info import MetadataFields, WheelFile, write_wheel
from ..._wheels.installed import Distribution, installed_into
from ..._wheels.zip_writer import ZipWriter
from ..rehearse import events
from ..rehearse.findings import Findings

_OLDEST_TRITON = (3, 1)
# All that a launch needs.
_PACKED_SUFFIXES = (".json", ".cubin")

T = TypeVar("T")

_LOADER = PACKAGE / "_guest" / "pack_runtime"


class GpuRun(NamedTuple):
    """What a command did on one simulated GPU model. For a real GPU the model is empty, since events name it."""

    gpu_model: str
    findings: Findings


class PackContents(NamedTuple):
    """A pack's record, its Triton's tags, and its files by their paths in its folder."""

    record: PackRecord
    tags: list[str]
    files: dict[str, bytes]


def require_packable(findings: Findings) -> Distribution:
    """The distribution of the Triton that a command used. Raises if no pack can be made for it."""
    assert findings.triton is not None
    if numbers(findings.triton.version) < _OLDEST_TRITON:
        message = f"Packs need Triton 3.1 or newer, and the command has {findings.triton.version}."
        raise UsageError(message, "Upgrade it, or name another environment with --python.")
    folder = Path(findings.triton.folder)
    owners = [found for found in installed_into(folder.parent, "triton") if found.owns("triton")]
    if len(owners) != 1:
        message = f"{len(owners)} distributions own the Triton in {folder}, so a pack cannot say which it requires."
        raise UsageError(message, "Install one Triton, from a wheel. `tritonpack doctor` says more.")
    return owners[0]


def gather(name: str, version: str, runs: Sequence[GpuRun]) -> PackContents:
    """The pack of every variant that these runs asked for."""
    distribution = require_packable(runs[0].findings)
    requests = _of_kind(events.Request, runs)
    if not requests:
        notes = " ".join(dict.fromkeys(note for run in runs for note in run.findings.notes))
        raise UsageError(
            f"There is no kernel to pack. {notes}", "Run the command in the way that it will run in production."
        )
    files = _variants(requests)
    compiled = {PurePosixPath(path).parent.name for path in files if path.endswith(".cubin")}

    # Where two processes measured the same choice, the first stands.
    choices = {choice.tuning: choice.text for choice in reversed(_of_kind(events.Choice, runs))}
    files.update({f"choices/{tuning}": text.encode() for tuning, text in choices.items()})
    timings = {timing.digest: timing.text for timing in reversed(_of_kind(events.Timing, runs))}
    files.update({f"timings/{digest}": text.encode() for digest, text in timings.items()})
    graphs = _graphs(runs)
    files.update(_graph_files(graphs))
    for text in sorted({own.text.encode() for own in _of_kind(events.OwnHash, runs)}):
        files[f"hashes/{hashlib.sha256(text).hexdigest()}"] = text

    digest = _the_only("Triton", (request.triton for request in requests))
    measured_on = _the_only("kind of GPU", (model.name for model in _of_kind(events.GpuModel, runs)))
    record = PackRecord(
        name=name,
        version=version,
        made_by=__version__,
        triton=PackedTriton(distribution=distribution.name, version=distribution.version, digest=digest),
        gpus=_gpus(runs, compiled, measured_on),
        variants=len(compiled),
        kernels=_sorted_groups((request.kernel, request.source) for request in requests),
        measured_on=measured_on or None,
        choices=len(choices),
        timings=len(timings),
        torch=_the_only("torch", (graph.torch for graph in graphs)) or None,
        left_out=_sorted_groups((graph.left_out, graph.name) for graph in graphs if graph.left_out),
    )
    tags = MetadataFields((distribution.folder / "WHEEL").read_bytes()).all("Tag")
    return PackContents(record, tags, files)


def filename_of(contents: PackContents) -> str:
    """The wheel's name, with its Triton's tags."""
    columns = zip(*(tag.split("-") for tag in contents.tags), strict=True)
    tags = "-".join(".".join(sorted(set(column))) for column in columns)
    return f"{_stem(contents.record)}-{tags}.whl"


def write_pack(contents: PackContents, output: Path) -> None:
    """Write the wheel."""
    record = contents.record
    folder = FOLDER_PREFIX + _project(record)
    dist_info = f"{_stem(record)}.dist-info"
    members = {f"{folder}/{name}": data for name, data in contents.files.items()}
    members |= {f"{folder}/{module.name}": module.read_bytes() for module in _LOADER.glob("*.py")}
    members[f"{folder}/{RECORD_FILE}"] = msgspec.json.format(msgspec.json.encode(record)) + b"\n"
    members[f"{folder}.pth"] = f"import {folder}; {folder}.wait()\n".encode()
    members[f"{folder}.start"] = f"{folder}:wait\n".encode()  # From Python 3.15, by PEP 829.
    members[f"{dist_info}/METADATA"] = _metadata(record)
    members[f"{dist_info}/WHEEL"] = _wheel_file(contents)
    files = parallel.run_all(WheelFile.compressed, list(members.values()))
    with output.open("wb") as file:
        write_wheel(ZipWriter(file), dict(zip(members, files, strict=True)), dist_info)


def _of_kind(kind: type[T], runs: Iterable[GpuRun]) -> list[T]:
    return [event for run in runs for event in run.findings.for_pack if isinstance(event, kind)]


def _the_only(what: str, values: Iterable[str]) -> str:
    distinct = set(values)
    if len(distinct) > 1:
        raise UsageError(f"The command used more than one {what}.", "Make a pack for each.")
    return next(iter(distinct), "")


def _gpus(runs: Sequence[GpuRun], compiled: set[str], measured_on: str) -> list[PackedGpu]:
    gpus = set()
    for run in runs:
        requests = [request for request in _of_kind(events.Request, [run]) if request.key in compiled]
        for target in {request.target for request in requests}:
            own = [request for request in requests if request.target == target]
            model = run.gpu_model or measured_on or target
            count = len({request.key for request in own})
            graphs = sum(not graph.is_trace and not graph.left_out for graph in _graphs([run]))
            gpus.add(PackedGpu(product=model, target=target, assembler=own[0].assembler, variants=count, graphs=graphs))
    return sorted(gpus, key=lambda gpu: (numbers(gpu.target.removeprefix("sm_")), gpu.product))


def _graphs(runs: Sequence[GpuRun]) -> list[events.Graph]:
    """Each graph once, though several rounds or processes may have saved it. One that was packed stands."""
    graphs = sorted(_of_kind(events.Graph, runs), key=lambda graph: not graph.left_out)
    saved = {graph.key for graph in graphs if graph.key and graph.guards is not None}
    graphs = [graph for graph in graphs if graph.guards is not None or graph.key not in saved]
    return list({(graph.key or graph.name, graph.guards): graph for graph in graphs}.values())


def _graph_files(graphs: Iterable[events.Graph]) -> dict[str, bytes]:
    files = {}
    for graph in graphs:
        listed = {"key": graph.key, "name": graph.name, "parts": graph.parts, "left_out": graph.left_out}
        text = msgspec.json.encode(listed)
        files[f"torch/index/{hashlib.sha256(text).hexdigest()}"] = text
        if graph.path:
            files[f"torch/{graph.key}/{Path(graph.path).name}"] = Path(graph.path).read_bytes()
    return dict(sorted(files.items()))


def _sorted_groups(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """The distinct values of each key, in an order that does not depend on that of the events."""
    values = defaultdict(set)
    for key, value in pairs:
        values[key].add(value)
    return {key: sorted(values[key]) for key in sorted(values)}


def _variants(requests: Iterable[events.Request]) -> dict[str, bytes]:
    """The files of every variant, by their paths in the pack."""
    by_key: dict[str, dict[str, dict[str, bytes]]] = defaultdict(dict)
    for key, folder in {(request.key, request.folder) for request in requests}:
        by_key[key][folder] = _variant_files(key, Path(folder))
    files = {}
    for key, by_folder in by_key.items():
        # The loader takes the first that fits, and one that cannot be compiled fits every call.
        variants = sorted(by_folder.values(), key=lambda variant: (-len(variant), variant[SUMS_FILE]))
        for number, variant in enumerate(variants, 1):
            files.update({f"variants/{folder_name(key, number)}/{name}": data for name, data in variant.items()})
    return dict(sorted(files.items()))


def _variant_files(key: str, folder: Path) -> dict[str, bytes]:
    """One variant's files, from its folder in the cache. A failed compile leaves no `__grp__` file."""
    if not folder.is_dir():
        raise StorageError(f"{folder} has gone from the cache.", "Run this again.")
    files = {}
    inputs = {}
    for group in folder.glob("__grp__*"):
        names = [name for name in json.loads(group.read_bytes()) if name.endswith(_PACKED_SUFFIXES)]
        files.update({name: _without_folders(name, (folder / name).read_bytes()) for name in sorted(names)})
        inputs = json.loads((folder / "inputs").read_bytes())
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    return files | {SUMS_FILE: msgspec.json.encode(VariantSums(key, hashes, **inputs))}


def _without_folders(name: str, data: bytes) -> bytes:
    """Strip the folders from libdevice's path in a kernel's metadata: only the compile needed them."""
    if not name.endswith(".json"):
        return data
    metadata = json.loads(data)
    if metadata.get("extern_libs"):
        metadata["extern_libs"] = [[library, Path(path).name] for library, path in metadata["extern_libs"]]
    return json.dumps(metadata, sort_keys=True).encode()


def _project(record: PackRecord) -> str:
    return canonicalize_name(record.name).replace("-", "_")


def _stem(record: PackRecord) -> str:
    return f"{_project(record)}-{record.version}"


def _metadata(record: PackRecord) -> bytes:
    models = re.sub(r"\s+", " ", ", ".join(gpu.product for gpu in record.gpus))
    lines = [
        "Metadata-Version: 2.4",
        f"Name: {record.name}",
        f"Version: {record.version}",
        f"Summary: Triton kernels, ready compiled for {models}",
        f"Requires-Dist: {record.triton.distribution}=={record.triton.version}",
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def _wheel_file(contents: PackContents) -> bytes:
    lines = ["Wheel-Version: 1.0", f"Generator: tritonpack {contents.record.made_by}", "Root-Is-Purelib: false"]
    lines += [f"Tag: {tag}" for tag in sorted(contents.tags)]
    return "".join(f"{line}\n" for line in lines).encode()

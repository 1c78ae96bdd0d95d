"""`pack`: from the runs of a command to a wheel of its kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from ..._catalog.pack_record import PackRecord
from ..._errors import MissingProgramError, UsageError
from ..._events import Listener
from ..._simulator.gpu_models import NamedGpu
from ..._system.folders import private_folder, storage_errors
from ..._system.hashing import sha256_file
from ..._system.machine import find_gpus
from ..._system.store import Store, save_before_replacing
from ..rehearse.rehearsal import Rehearsal, Rehearsed
from ..rehearse.run import named_gpus, rehearsal_of, report_of
from ..rehearse.schema import RehearsalReport
from .contents import PackContents, ProductRun, gather, require_packable
from .wheel import filename_of, write_pack

_DEFAULT_VERSION = "0.1.0"
_OUT_HINT = "Give --out a folder that you can write to."


@dataclass(frozen=True, kw_only=True)
class PackOptions:
    """What `pack` was asked for."""

    name: str
    version: str | None = None
    gpus: Sequence[str] = ()
    on_gpu: bool = False
    interpreter: str | None = None
    out: Path
    timeout: float | None = None


class PackReport(msgspec.Struct, kw_only=True):
    """The result of `pack`. If the `rehearsal` failed, there is no wheel. With `--on-gpu`, that has one run only."""

    schema: Literal[1] = 1
    ok: bool
    path: str | None = None
    size: int | None = None
    sha256: str | None = None
    pack: PackRecord | None = None
    rehearsal: RehearsalReport


def pack(words: Sequence[str], options: PackOptions, listener: Listener) -> PackReport:
    """Run a command, and write the pack of its kernels unless it fails."""
    _require_name(options.name)
    version = _version(options.version or _DEFAULT_VERSION)
    _require_one_way(options)
    gpus = named_gpus(options.gpus)
    with rehearsal_of(words, options.interpreter, options.timeout, listener, packing=True) as rehearsal:
        with storage_errors(f"write to {options.out}", _OUT_HINT), private_folder(options.out):
            pass  # Better now than after the command has run.
        results = _run(rehearsal, gpus)
        report = PackReport(ok=False, rehearsal=report_of(rehearsal.command, gpus, results))
        if not report.rehearsal.ok:
            return report
        products = [gpu.description.name for gpu in gpus] or [""]
        runs = [ProductRun(product, result.findings) for product, result in zip(products, results, strict=True)]
        contents = gather(options.name, version, runs)
    path = _write(contents, options.out, rehearsal.store, listener)
    return PackReport(
        ok=True,
        path=str(path),
        size=path.stat().st_size,
        sha256=sha256_file(path),
        pack=contents.record,
        rehearsal=report.rehearsal,
    )


def _run(rehearsal: Rehearsal, gpus: Sequence[NamedGpu]) -> list[Rehearsed]:
    if not gpus:
        return [_packable(rehearsal.on_real_gpu())]
    return [_packable(rehearsal.on(gpu)) for gpu in gpus]


def _packable(result: Rehearsed) -> Rehearsed:
    if result.findings.triton is not None:
        require_packable(result.findings)
    return result


def _write(contents: PackContents, out: Path, store: Store, listener: Listener) -> Path:
    path = out / filename_of(contents)
    with storage_errors(f"write to {out}", _OUT_HINT), private_folder(out) as folder:
        write_pack(contents, folder / "draft")
        save_before_replacing(path, sha256_file(folder / "draft"), store, listener)
        (folder / "draft").replace(path)
    return path


def _require_name(name: str) -> None:
    try:
        normal = canonicalize_name(name, validate=True)
    except InvalidName:
        hint = "Use letters, digits and hyphens, as in myapp-kernels."
        raise UsageError(f"--name: {name!r} is not a project's name.", hint) from None
    if normal in ("triton", "torch", "pytorch-triton"):
        raise UsageError(f"Installing a pack named {name} would remove {name}.", "Name it like myapp-kernels.")


def _version(text: str) -> str:
    try:
        return str(Version(text))
    except InvalidVersion:
        raise UsageError(f"--wheel-version: {text!r} is not a version.", "Write it like 1.2.0.") from None


def _require_one_way(options: PackOptions) -> None:
    if bool(options.gpus) == options.on_gpu:
        hint = "--gpu names the GPUs to rehearse for, and needs none. --on-gpu runs the command on this machine's."
        raise UsageError("Give either --gpu or --on-gpu.", hint)
    if not options.on_gpu:
        return
    local = find_gpus()
    if not local.machine.gpus:
        hint = "Run it on the GPU that the pack is for, or name that with --gpu."
        raise MissingProgramError(f"--on-gpu needs a GPU, but {local.why_none}.", hint)

"""A pack: a wheel of compiled kernels. Its layout, its record, and what `pack` reports.

FOLDER.pth                      starts the loader
FOLDER/*.py                     the loader, from `_probes/in_pack`
FOLDER/pack.json                the record
FOLDER/variants/KEY/sums        the key, and the SHA-256 of each file beside it. If the variant cannot be
FOLDER/variants/KEY/NAME.json   compiled, there is no other file
FOLDER/variants/KEY/NAME.cubin
FOLDER/variants/KEY-2/          another variant with that key, which was compiled from other outside values
FOLDER/choices/DIGEST           the configuration that an autotuner measured to be best
FOLDER/torch/SHA256             what torch.compiler.save_cache_artifacts gave
"""

from typing import Final, Literal

import msgspec

from .rehearsal import RehearsalReport

FOLDER_PREFIX = "_triton_pack_"
RECORD_FILE = "pack.json"
SUMS_FILE = "sums"
SCHEMA: Final = 2


class PackedTriton(msgspec.Struct, kw_only=True, frozen=True):
    """The Triton that a pack serves. `digest` stands for its build, as in `_probes/in_pack/identity.py`."""

    distribution: str
    version: str
    digest: str


class PackedGpu(msgspec.Struct, kw_only=True, frozen=True):
    """A GPU that the command ran on. Its variants serve every product of its `target`.

    `assembler` is a digest of the target and its ptxas's version.
    """

    product: str
    target: str
    assembler: str
    variants: int


class PackRecord(msgspec.Struct, kw_only=True):
    """What a pack holds, and for whom.

    `kernels` gives the digests of each kernel's source.
    The `choices`, and the cache for that `torch`, serve only the product that they were `measured_on`.
    That cache also needs the `torch_settings`, a digest of Triton's variables.
    """

    schema: Literal[1, 2] = SCHEMA
    name: str
    version: str
    made_by: str
    triton: PackedTriton
    gpus: list[PackedGpu]
    variants: int
    kernels: dict[str, list[str]]
    measured_on: str | None = None
    choices: int = 0
    torch: str | None = None
    torch_settings: str | None = None

    @property
    def may_be_stale(self) -> bool:
        """Whether its loader is one that can serve a kernel after a value that it reads has changed."""
        return self.schema < SCHEMA


class VariantSums(msgspec.Struct):
    """The file that vouches for a variant's other files.

    The last three are digests of what the key leaves out, as in `_probes/in_pack/inputs.py`.
    """

    key: str
    files: dict[str, str]
    settings: str = ""
    values: str = ""
    ir: str = ""


class PackReport(msgspec.Struct, kw_only=True):
    """The result of `pack`. If the `rehearsal` failed, there is no wheel. With `--on-gpu`, that has one run only."""

    schema: Literal[1] = 1
    ok: bool
    path: str | None = None
    size: int | None = None
    sha256: str | None = None
    pack: PackRecord | None = None
    rehearsal: RehearsalReport

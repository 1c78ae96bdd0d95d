"""The criteria that wheels are checked against."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ..._catalog.catalog import Catalog, CatalogEntry
from ..._catalog.fetch import Fetcher
from ..._errors import UsageError
from ..._events import Listener
from ..._options.flags import CheckOptions
from ..._options.groups import split
from ..._options.values import TorchNames, paths, texts
from ..._report.results import Level
from ..._scan.shared import SharedScans
from ..._system import interpreters
from ..._system.interpreters import Interpreter
from ..._triton.platform import Gpu, Machine
from ..proof.user_kernels import KernelSource, find_kernels
from .register import Selection

if TYPE_CHECKING:
    from ..proof.torch_environments import TorchEnvironments

DEFAULT_MAX_SIZE = 10**9
DEFAULT_TIMEOUT = 300.0


@dataclass(frozen=True, kw_only=True)
class Criteria:
    """The requirements that a wheel must meet.

    `machine` is what the user requires, and the `promised` GPUs are those that its recipe names.
    `required_gpus` are those that the user named, as typed. An estimate does not meet them.
    `entry` is the recipe whose manifest it must match. `interpreter` is the Python that the user
    named for the proof, and `fetcher` gets a cross compiler if that Python needs one.
    `torches` are those for `--check torch`. Wheels that are on a site (`is_site`) need not suit them.
    """

    catalog: Catalog
    level: Level = "static"
    entry: CatalogEntry | None = None
    machine: Machine = Machine()
    promised: Sequence[Gpu] = ()
    max_size: int = DEFAULT_MAX_SIZE
    timeout: float = DEFAULT_TIMEOUT
    selection: Selection = field(default_factory=Selection)
    shared: SharedScans = field(default_factory=lambda: SharedScans(several=False))
    require_proof: bool = False
    required_gpus: Sequence[str] = ()
    interpreter: Interpreter | None = None
    kernels: Sequence[KernelSource] = ()
    fetcher: Fetcher | None = None
    torches: "TorchEnvironments | None" = None
    is_site: bool = False

    @classmethod
    def of(cls, options: CheckOptions, catalog: Catalog, fetcher: Fetcher) -> "Criteria":
        """Read the flags that `build` and `verify` share."""
        if options.check == "static":
            _refuse_flags_for_the_proof(options)
        interpreter = None
        if options.interpreter:
            interpreter = interpreters.named(os.fspath(options.interpreter))
        return cls(
            catalog=catalog,
            level=options.check,
            max_size=options.max_size or DEFAULT_MAX_SIZE,
            timeout=options.timeout or DEFAULT_TIMEOUT,
            require_proof=options.require_proof,
            required_gpus=tuple(split(texts(options.require_gpu))),
            interpreter=interpreter,
            kernels=[find_kernels(path) for path in paths(options.kernels)],
            fetcher=fetcher,
        )

    def with_torches(self, named: TorchNames, listener: Listener) -> "Criteria":
        """The same criteria, with the torches that --torch names if they are to be run."""
        if self.level != "torch":
            return self
        from ..proof.torch_environments import TorchEnvironments  # It is slow to import.

        assert self.fetcher is not None
        return replace(self, torches=TorchEnvironments(named, self.catalog, self.fetcher, listener))

    @property
    def strictness(self) -> object:
        """The settings that an earlier pass must share with these criteria for its result to be reused."""
        return (
            self.level,
            self.require_proof,
            bool(self.required_gpus),
            self.max_size,
            self.machine,
            self.promised,
            self.interpreter,
        )


def _refuse_flags_for_the_proof(options: CheckOptions) -> None:
    flags = {
        "--require-proof": options.require_proof,
        "--kernels": options.kernels,
        "--interpreter": options.interpreter,
    }
    for flag, value in flags.items():
        if value:
            message = f"--check static runs no proof, which {flag} is for."
            raise UsageError(message, "Add --check full.")

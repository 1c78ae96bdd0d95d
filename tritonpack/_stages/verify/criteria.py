"""What wheels are held to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..._errors import UsageError
from ..._model.catalog import Catalog, CatalogEntry
from ..._model.checks import Selection
from ..._model.options import CheckOptions, parse_level
from ..._model.report import Level
from ..._triton.platform import Gpu, Machine
from ..fetch import Fetcher
from .scans import SharedScans

if TYPE_CHECKING:
    from ..._system.interpreters import Interpreter
    from ..proof.user_kernels import KernelSource

DEFAULT_MAX_SIZE = 10**9
DEFAULT_TIMEOUT = 300.0


@dataclass(frozen=True, kw_only=True)
class Criteria:
    """The demands on a wheel. `machine` is the user's, and the `promised` GPUs are its recipe's.

    `entry` names the manifest to match, and `interpreter` is the user's choice, for which `fetcher` may be
    asked for a cross compiler.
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
    interpreter: "Interpreter | None" = None
    kernels: "Sequence[KernelSource]" = ()
    fetcher: Fetcher | None = None

    @classmethod
    def of(cls, options: CheckOptions, default_level: Level, catalog: Catalog, fetcher: Fetcher) -> "Criteria":
        """Read the flags that `build` and `verify` share. Those that need a proof imply one."""
        running = {
            "--require-proof": options.require_proof,
            "--kernels": options.kernels,
            "--interpreter": options.interpreter,
        }
        needing = [flag for flag, value in running.items() if value]
        implied = "full" if options.kernels or options.interpreter else default_level
        level = parse_level(options.check or implied)
        if needing and level == "static":
            raise UsageError(f"--check static runs no proof, which {needing[0]} is for.", "Add --check full.")
        interpreter, kernels = None, []
        if level != "static":
            from ..._system import interpreters
            from ..proof.user_kernels import find_kernels

            interpreter = interpreters.named(options.interpreter) if options.interpreter else None
            kernels = [find_kernels(path) for path in options.kernels]
        return cls(
            catalog=catalog,
            level=level,
            max_size=options.max_size or DEFAULT_MAX_SIZE,
            timeout=options.timeout or DEFAULT_TIMEOUT,
            require_proof=options.require_proof,
            interpreter=interpreter,
            kernels=kernels,
            fetcher=fetcher,
        )

    @property
    def strictness(self) -> object:
        """What an earlier pass must share with these criteria to stand in for a new one."""
        return self.level, self.require_proof, self.max_size, self.machine, self.promised, self.interpreter

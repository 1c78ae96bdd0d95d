"""Changing a core before it gets its toolchain, which `build` and `rebuild` do alike."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from ..._catalog.build_record import Edit, Minimal, Rehash, Slim, Stamp, Standalone, Transform
from ..._events import Listener
from ..._system.store import Store
from ..._wheels.base_wheel import BaseWheel, open_base
from .edit import edit_base, rehashed_base
from .minimal import minimal_base
from .slim import slim_base
from .standalone import CCompiler, standalone_base


class Transformed(NamedTuple):
    """The changed core, and its transforms as the wheel's record will list them."""

    core: BaseWheel
    done: tuple[Transform, ...]


@contextmanager
def transformed(
    core: BaseWheel,
    sha256: str,
    transforms: Sequence[Transform],
    compiler: CCompiler,
    store: Store,
    listener: Listener,
) -> Iterator[Transformed]:
    """Run the transforms in order on the core whose file has this hash."""
    done: list[Transform] = []
    with ExitStack() as stack:
        for transform in transforms:
            match transform:
                case Slim():  # It starts from the core's file, so it comes first in any list.
                    transform, path = slim_base(core, sha256, transform, store, listener)
                    core = stack.enter_context(open_base(path, "the slim core"))
                case Edit():
                    core = edit_base(core, transform)
                case Rehash():
                    core = rehashed_base(core, transform)
                case Minimal():
                    core = minimal_base(core, transform)
                case Standalone():
                    transform, core = standalone_base(core, transform, compiler)
                case Stamp():
                    core = core.with_files({f"{core.code.package}/{transform.file}": transform.text.encode()})
            done.append(transform)
        yield Transformed(core, tuple(done))

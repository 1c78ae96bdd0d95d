"""Changing a base wheel before it gets its toolchain, which `build` and `rebuild` do alike."""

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
    """The changed base wheel, and its transforms as the wheel's record will list them."""

    base: BaseWheel
    done: tuple[Transform, ...]


@contextmanager
def transformed(
    base: BaseWheel,
    sha256: str,
    transforms: Sequence[Transform],
    compiler: CCompiler,
    store: Store,
    listener: Listener,
) -> Iterator[Transformed]:
    """Run the transforms in order on the base wheel whose file has this hash."""
    done: list[Transform] = []
    with ExitStack() as stack:
        for transform in transforms:
            match transform:
                case Slim():  # Slim starts from the base wheel's file, so it comes first in any list.
                    transform, path = slim_base(base, sha256, transform, store, listener)
                    base = stack.enter_context(open_base(path, "the slim base wheel"))
                case Edit():
                    base = edit_base(base, transform)
                case Rehash():
                    base = rehashed_base(base, transform)
                case Minimal():
                    base = minimal_base(base, transform)
                case Standalone():
                    transform, base = standalone_base(base, transform, compiler)
                case Stamp():
                    base = base.with_files({f"{base.code.package}/{transform.file}": transform.text.encode()})
            done.append(transform)
        yield Transformed(base, tuple(done))

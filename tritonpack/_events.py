"""How the library reports progress without printing, and knows which command it is running."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Listener:
    """Receives progress events, and ignores them. The command line subclasses it; any thread may call it."""

    def step(self, message: str) -> None:
        """A stage has started."""

    def warn(self, message: str) -> None:
        """Something went wrong and the run goes on."""

    def transfer(self, name: str, done: int, total: int | None) -> None:
        """`done` bytes of a download have arrived."""

    def transfer_ended(self, name: str) -> None:
        """A download has finished or been given up."""


_NOBODY = Listener()
_current = ContextVar("listener", default=_NOBODY)
# The command line that would repeat the running call of a public function. It holds no secret.
current_command = ContextVar("command", default="")


def current_listener() -> Listener:
    """The listener for a public function's progress: a silent one, unless the command line is the caller."""
    return _current.get()


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the progress of the public functions that the block calls to a listener."""
    token = _current.set(listener)
    try:
        yield
    finally:
        _current.reset(token)

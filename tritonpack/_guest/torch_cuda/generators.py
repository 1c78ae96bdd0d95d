"""Generators of random numbers. One for the GPU is the CPU's under another name.

What the GPU draws must not move the host's generator: sizes and counts drawn there decide variants.
"""

import functools
import re
import threading
from typing import Any, Callable

from .device import FIRST_GPU, names_the_gpu
from .patching import torch
from .places import HOST, put

_Real = torch.Generator
_DRAWS = re.compile(
    "rand|normal_?$|uniform|bernoulli|dropout|multinomial|poisson|exponential|geometric|cauchy"
    "|_gamma|dirichlet|binomial|rrelu|gumbel|attention|lstm|gru|rnn|orthogonal"
)

_lending = threading.RLock()


class _AnyGenerator(type(_Real)):  # type: ignore[misc]
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, _Real)


class Generator(_Real, metaclass=_AnyGenerator):  # type: ignore[misc,valid-type]
    """Takes the place of torch.Generator."""

    def __new__(cls, device: Any = "cpu") -> Any:
        if not names_the_gpu(device):
            return _Real(device)
        generator = _Real.__new__(cls)
        generator._offset = 0
        return generator

    def __init__(self, device: Any = "cpu") -> None:
        pass

    @property
    def device(self) -> Any:
        """Always the GPU."""
        return FIRST_GPU

    def get_state(self) -> Any:
        """Its state, which is on the host."""
        return put(super().get_state(), HOST)

    def get_offset(self) -> int:
        """How far the program has moved it on."""
        return self._offset

    def set_offset(self, offset: int) -> Any:
        """Kernels that draw their own numbers move the generator on by this."""
        self._offset = offset
        return self

    def __reduce__(self) -> Any:
        return _restored, (self.get_state(),)

    def clone_state(self) -> Any:
        """Another generator in the same state."""
        return _restored(self.get_state())

    def graphsafe_get_state(self) -> Any:
        """Its state, as a generator."""
        return self.clone_state()

    def graphsafe_set_state(self, other: Any) -> Any:
        """Take another generator's state."""
        return self.set_state(other.get_state())


def _restored(state: Any) -> Any:
    return Generator(FIRST_GPU).set_state(state)


_default = Generator(FIRST_GPU)


@functools.lru_cache(maxsize=None)
def may_draw(name: str) -> bool:
    """Whether torch's function of this name may draw random numbers."""
    return _DRAWS.search(name) is not None


def drawing_on_gpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, with the GPU's state lent to the CPU's default generator while it runs."""

    def call(*arguments: Any, **options: Any) -> Any:
        with _lending:
            _swap_states()
            try:
                return function(*arguments, **options)
            finally:
                _swap_states()

    return call


def _swap_states() -> None:
    hosts = torch.default_generator.get_state()
    torch.default_generator.set_state(_Real.get_state(_default))
    _default.set_state(hosts)


def install() -> None:
    """Let torch.Generator take the GPU, and give that its default generator."""
    torch.Generator = Generator
    torch.cuda.default_generators = (_default,)

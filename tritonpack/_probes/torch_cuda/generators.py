"""Generators of random numbers. One for the GPU is the CPU's under another name."""

from typing import Any

from .device import FIRST_GPU, names_the_gpu
from .patching import torch
from .places import HOST, put

_Real = torch.Generator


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

    def clone_state(self) -> Any:
        """Another generator in the same state."""
        return Generator(FIRST_GPU).set_state(self.get_state())

    def graphsafe_get_state(self) -> Any:
        """Its state, as a generator."""
        return self.clone_state()

    def graphsafe_set_state(self, other: Any) -> Any:
        """Take another generator's state."""
        return self.set_state(other.get_state())


class _DefaultGenerator(Generator):
    """Tensors on the GPU draw from the CPU's default generator, so this one seeds and saves that."""

    def manual_seed(self, seed: int) -> Any:
        torch.default_generator.manual_seed(seed)
        return super().manual_seed(seed)

    def get_state(self) -> Any:
        return put(torch.default_generator.get_state(), HOST)

    def set_state(self, state: Any) -> Any:
        torch.default_generator.set_state(state)
        return super().set_state(state)


def install() -> None:
    """Let torch.Generator take the GPU, and give that its default generator."""
    torch.Generator = Generator
    torch.cuda.default_generators = (_DefaultGenerator(FIRST_GPU),)

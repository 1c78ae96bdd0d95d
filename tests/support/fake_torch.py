"""A fake torch whose every model gives 1.0 when eager, and what the test says when compiled."""

_SOURCE = """
from unittest.mock import MagicMock

__version__ = "9.0.0"


class Output(float):
    def __sub__(self, other):
        return Output(float(self) - other)

    def abs(self):
        return Output(abs(self))

    def max(self):
        return self


def compile(model, **options):
    from triton.backends.nvidia.compiler import assemble

    assemble(80)
    return lambda images: Output({compiled_output})


cuda, backends, nn, manual_seed, randn, no_grad = (MagicMock() for _ in range(6))
nn.Sequential().cuda().eval.return_value = lambda images: Output(1.0)
"""


def install(folder, compiled_output):
    folder.mkdir()
    (folder / "torch.py").write_text(_SOURCE.format(compiled_output=compiled_output))
    return folder

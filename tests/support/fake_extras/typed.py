"""In place of the plain `jit`: it goes by annotations, declares its parameters in PTX, and can interpret."""

import inspect
import os
import struct
from types import SimpleNamespace

from . import language, runtime

FORMATS = {
    "int8": "b",
    "int16": "h",
    "int32": "i",
    "int64": "q",
    "uint8": "B",
    "uint16": "H",
    "uint32": "I",
    "uint64": "Q",
    "fp16": "e",
    "fp32": "f",
    "float64": "d",
}
vars(language).update({name: name for name in [*FORMATS, "bfloat16", "constexpr", "tuple"]})


def parameters(value, annotation=None):
    if hasattr(value, "parameters"):
        return value.parameters()
    if isinstance(value, tuple):
        return [parameter for item in value for parameter in parameters(item)]
    if isinstance(value, bool):
        return [struct.pack("?", value)]
    if value in (None, 1) or annotation == "constexpr":
        return []
    if annotation == "bfloat16":
        return [struct.pack("f", value)[2:]]
    if annotation:
        return [struct.pack(FORMATS[annotation], value)]
    if hasattr(value, "data_ptr"):
        return [struct.pack("Q", value.data_ptr())]
    if isinstance(value, float):
        return [struct.pack("f", value)]
    if abs(value) < 1 << 31:
        return [struct.pack("i", value)]
    return [struct.pack("q", value)]


class Typed(runtime.JITFunction):
    def run(self, *arguments, grid, warmup=False, num_warps=4, **options):
        compiled = super().run(*arguments, grid=grid, warmup=True)
        packed = []
        for name, value in zip(inspect.signature(self.fn).parameters, arguments, strict=True):
            packed += parameters(value, self.fn.__annotations__.get(name))
        declarations = ", ".join(f".param .b8 parameter[{len(value)}]" for value in packed)
        if warmup:
            return SimpleNamespace(asm=compiled.asm | {"ptx": f".entry kernel({declarations})"})
        return runtime.driver.active.launch(compiled.asm["cubin"], self.fn.__name__, grid, num_warps, packed)


def jit(function, do_not_specialize=()):
    if os.environ.get("TRITON_INTERPRET") == "1":
        from .runtime.interpreter import Interpreted

        return Interpreted(function)
    return Typed(function)

"""The proof's kernel in Gluon."""

from ..common import loading

gluon = loading.import_module("experimental.gluon")
gl = loading.import_module("experimental.gluon.language")

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# Triton reads a kernel's annotations as the types of its arguments.


@gluon.jit
def through_shared_memory(values):
    """Double 32 values, on their way through shared memory."""
    at = gl.arange(0, 32, layout=gl.BlockedLayout([1], [32], [1], [0]))
    shared = gl.allocate_shared_memory(gl.float32, [32], gl.SwizzledSharedLayout(1, 1, 1, [0]), gl.load(values + at))
    gl.store(values + at, shared.load(gl.BlockedLayout([1], [32], [1], [0])) * 2)

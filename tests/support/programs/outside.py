"""A kernel for each way of reading a value from outside. `launch_all` launches those that this Triton compiles."""

import settings
import triton
import triton.language as tl
from library import X

RELEASE = tuple(map(int, triton.__version__.split(".")[:2]))


@triton.jit
def three():
    return 3.0


@triton.jit
def five():
    return 5.0


@triton.jit
def read_plain():
    return tl.full((), settings.PLAIN, tl.float32)


@triton.jit
def read_default(value: tl.constexpr = settings.PLAIN):
    return value


settings.helper = three if settings.PLAIN == 3 else five
settings.function = tl.exp if settings.PLAIN == 3 else tl.log
three.scale = settings.PLAIN


@triton.jit
def plain(x):
    tl.store(x, read_plain())


@triton.jit
def helper(x):
    tl.store(x, settings.helper())


@triton.jit
def function(x):
    tl.store(x, settings.function(tl.load(x).to(tl.float32)))


@triton.jit
def default(x):
    tl.store(x, read_default())


@triton.jit
def inherited(x):
    tl.store(x, settings.instance.scale)


@triton.jit
def slots(x):
    tl.store(x, settings.slots.scale)


@triton.jit
def computed(x):
    tl.store(x, settings.computed.scale)


@triton.jit
def enumerated(x):
    tl.store(x, settings.Mode.FAST.value)


@triton.jit
def named(x):
    tl.store(x, settings.named.scale)


@triton.jit
def lazy(x):
    tl.store(x, settings.lazy.SCALE)


@triton.jit
def by_name(x):
    tl.store(x, getattr(settings, "PLAIN"))  # noqa: B009


@triton.jit
def attribute_of(x, thing: tl.constexpr):
    tl.store(x, thing.scale)


@triton.jit
def in_a_tuple(x, functions: tl.constexpr):
    tl.store(x, functions[0]())


def from_a_table():
    return settings.TABLE["scale"]


if RELEASE >= (3, 5):
    from_a_table = triton.constexpr_function(from_a_table)


@triton.jit
def table(x):
    tl.store(x, from_a_table())


@tl.core.builtin
def own_builtin(_builder=None, _semantic=None):
    return tl.constexpr(settings.PLAIN)


@triton.jit
def builtin(x):
    tl.store(x, own_builtin())


QUICK = {plain: (), helper: (), function: (), default: ()}
SLOW = dict.fromkeys((inherited, slots, computed, enumerated, named, lazy), ())
if RELEASE >= (3, 5):
    SLOW |= {builtin: (), by_name: (), table: (), attribute_of: (settings.computed,)}
    QUICK |= {in_a_tuple: ((read_plain,),)}


def launch_all():
    for kernel, arguments in (QUICK | SLOW).items():
        kernel[(1,)](X, *arguments)
    if RELEASE >= (3, 5):
        attribute_of[(1,)](X, three)

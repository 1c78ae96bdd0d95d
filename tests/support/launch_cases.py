"""Calls of a real Triton's launcher with generated signatures and values. The same seed gives the same calls.

It runs in a process of its own, once on upstream's wheel and once on ours.
"""

import ctypes
import os
import random
import re
import resource
import signal
from types import SimpleNamespace

from tritonpack._guest.common.stubs import Tensor
from tritonpack._guest.cuda.recording import RecordingDriver

INTEGERS = ("i1", "i8", "i16", "i32", "i64", "u1", "u8", "u16", "u32", "u64")
FLOATS = ("fp16", "bf16", "fp32", "f32", "fp64")
SIZES = {"CUdeviceptr": 8, "CUtensorMap": 128, "float": 4, "double": 8}
HOST_MEMORY = 0x1110
LOST_MEMORY = 0x2220
BROKEN_FUNCTION = 0xBAD
CLUSTER_SHAPE = 4
ODD_NUMBERS = (-1, 255, 256, 2**15, 2**31, -(2**31) - 1, 2**63, 2**64, 1.5, 1e39, 70000.0, float("nan"), "1", None)
ODD_POINTERS = (Tensor(HOST_MEMORY, None), Tensor(LOST_MEMORY, None), Tensor("text", None), 1.5, "text")
# Upstream goes on to the driver with these, its OverflowError pending, which a driver written in Python cannot bear.
OVERFLOWS = (("*i8", -1), ("*i8", 2**64), ("fp16", 70000.0))


class Driver(RecordingDriver):
    """It can also fail, and it notes what is asked of it besides launches."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.notes = []
        self.context = 1

    def cuCtxGetCurrent(self, context):
        ctypes.c_size_t.from_address(context).value = self.context

    def cuCtxSetCurrent(self):
        self.notes.append("context")
        self.context = 1

    def cuFuncSetAttribute(self, function, attribute, value):
        self.notes.append([function, attribute & 0xFFFFFFFF, value & 0xFFFFFFFF])

    def cuPointerGetAttribute(self, value, attribute, pointer):
        ctypes.c_size_t.from_address(value).value = pointer + 0x100  # Mapped memory has another address on the GPU.
        return {HOST_MEMORY: 1, LOST_MEMORY: 700}.get(pointer, 0)

    def cuTensorMapEncodeTiled(self, tensor_map, kind, rank, address, shape, strides):
        if rank & 0xFF > 1 and ctypes.c_uint64.from_address(strides).value % 16:
            return 1  # The real driver takes only rows that are a multiple of 16 bytes apart.
        ctypes.memmove(tensor_map, address.to_bytes(8, "little") * 16, 128)
        return 0

    def cuLaunchKernelEx(self, address, function, arguments):
        return 700 if function == BROKEN_FUNCTION else super().cuLaunchKernelEx(address, function, arguments)

    def cuLaunchKernel(self, function, x, y, z, tx, ty, tz, shared, stream, arguments):
        if function == BROKEN_FUNCTION:
            return 700
        return super().cuLaunchKernel(function, x, y, z, tx, ty, tz, shared, stream, arguments)


class HostMap:
    """A tensor map as Triton 3.2 to 3.4 take it."""

    def __init__(self, misaligned=0):
        self.memory = ctypes.create_string_buffer(256)
        self.address = -ctypes.addressof(self.memory) % 64 + ctypes.addressof(self.memory) + misaligned
        ctypes.memmove(self.address, bytes(range(128)), 128)

    def tma_desc_cpu_ptr(self):
        return self.address


class Faulty:
    """A tensor or a tensor map whose method raises, or returns what it is given."""

    def __init__(self, answer):
        self.answer = answer

    def data_ptr(self):
        if isinstance(self.answer, BaseException):
            raise self.answer
        return self.answer

    tma_desc_cpu_ptr = data_ptr


class Unreadable:
    """Merely looking a method up raises."""

    def __getattr__(self, name):
        raise LookupError(name)


class Cases:
    def __init__(self, job, seed):
        import triton
        from triton.backends.nvidia import driver

        self.minor = int(triton.__version__.split(".")[1])
        self.module = driver
        self.driver = Driver(job)
        self.random = random.Random(seed)
        self.exports = job["exports"]
        self.utils = triton.runtime.driver.active.utils
        driver.TmaDescKernelParam = HostMap  # 3.4's own needs a real torch.
        if self.minor >= 3:
            triton.set_allocator(lambda size, *_: Tensor(0x9000 + size, None))
        if self.minor >= 5:
            triton.runtime._allocation.set_profile_allocator(lambda size, *_: Tensor(0xA000 + size, None))

    def signatures(self, count):
        kinds = (
            [*INTEGERS, *FLOATS, *["*fp32", "*i8"] * 3]
            + ["nvTmaDesc"] * (self.minor >= 2)
            + ["constexpr"] * (self.minor >= 3)
        )
        yield from ([], kinds, ["i64"] * 600 + ["*fp32"])
        if self.minor >= 4:
            yield from [["i32", "tensordesc<fp16[16, 64]>", "*i8", "tensordesc<fp32[8]>"]] * 2
        for _ in range(count):
            yield [self._kind(kinds, 2 if self.minor >= 3 else 0) for _ in range(self.random.randint(1, 7))]

    def _kind(self, kinds, depth):
        if depth and self.random.random() < 0.3:
            return tuple(self._kind(kinds, depth - 1) for _ in range(self.random.randint(0, 3)))
        return self.random.choice(kinds)

    def _sizes(self, kind, in_hardware):
        if isinstance(kind, tuple):
            return [size for part in kind for size in self._sizes(part, in_hardware)]
        if kind.startswith("tensordesc"):
            rank = kind.count(",") + 1
            first = [128] if in_hardware else [8] * (1 + 2 * rank) + [1] * (self.minor >= 5)
            return first + [4] * rank + [8] * rank
        if kind == "constexpr":
            return []
        name = getattr(self.module, "FLOAT_STORAGE_TYPE", {}).get(kind) or self.module.ty_to_cpp(kind)
        return [SIZES.get(name) or int(name.strip("uint_")) // 8]

    def _value(self, kind, odds):
        odd, choose = self.random.random() < odds, self.random.choice
        if isinstance(kind, tuple):
            parts = [self._value(part, odds) for part in kind]
            return choose([(*parts, 1), 7, parts]) if odd else tuple(parts)
        if kind.startswith("*"):
            return choose(ODD_POINTERS if odd else [None, 0x7000, Tensor(0, None), Tensor(2**47 + 16, None)])
        if kind.startswith("tensordesc"):
            return self._descriptor(kind.count(",") + 1)
        if kind == "nvTmaDesc":
            if odd or self.minor < 5:
                return choose([HostMap(8), 5]) if odd else HostMap()
            return self.utils.fill_tma_descriptor(0x4000, 0, 2, 6, [16], [64], [1], 0)
        if odd:
            return choose([None, "1", float("nan"), 65504] if kind == "fp16" else ODD_NUMBERS)
        if kind in FLOATS:
            return choose([self.random.uniform(-999, 999), 3, -0.0, float("inf"), 1e-7])
        return choose([True, self.random.getrandbits(max(1, int(kind[1:]) - 1))]) if kind in INTEGERS else "anything"

    def _descriptor(self, rank):
        from triton.tools.tensor_descriptor import TensorDescriptor

        made = object.__new__(TensorDescriptor)
        shape, strides, padding = [96, 64][-rank:], [64, 1][-rank:], self.random.choice(["zero", "nan"])
        vars(made).update(base=Tensor(0x5000, None), shape=shape, strides=strides, padding=padding)
        return made

    def _launcher(self, kinds, in_hardware):
        """A launcher for one kernel, and the sizes of that kernel's arguments."""
        choose = self.random.choice
        constants = {n: 1 for n in range(len(kinds)) if self.minor < 3 and self.random.random() < 0.2}
        layout = {"swizzle": 0, "elem_size": 2, "elem_type": 6, "fp4_padded": False}
        metadata = SimpleNamespace(
            cluster_dims=(1, 1, 1),
            global_scratch_align=16,
            profile_scratch_align=16,
            tensordesc_meta=[
                layout | {"block_size": [16] * (k.count(",") + 1)} for k in kinds if in_hardware and k[:1] == "t"
            ],
            **{name: choose([0, 32]) for name in ("global_scratch_size", "profile_scratch_size")},
            launch_cooperative_grid=False,
            launch_pdl=False,
        )
        source = SimpleNamespace(signature=dict(enumerate(kinds)), constants=constants)
        sizes = [s for n, kind in enumerate(kinds) if n not in constants for s in self._sizes(kind, in_hardware)]
        return self.module.CudaLauncher(source, metadata), sizes + [8] * ((self.minor >= 3) + (self.minor >= 5))

    def outcomes(self, signatures, calls):
        for number, kinds in enumerate(self.signatures(signatures)):
            launcher, self.driver.argument_sizes = self._launcher(kinds, in_hardware=number % 2)
            for call in range(calls):
                values = [self._value(kind, 1 / (len(kinds) + 1) if call % 2 else 0) for kind in kinds]
                yield {"signature": str(kinds)[:300], "call": call, **self._call(launcher, values)}

    def _call(self, launcher, values):
        choose, driver = self.random.choice, self.driver
        cluster = choose([(1, 1, 1)] * 4 + [(2, 1, 1), (2, 2, 1), (16, 1, 1)])
        metadata = (choose([1, 4, 8]), cluster[0] * cluster[1], choose([0, 4096]), *cluster[: 3 * (self.minor < 6)])
        launcher.launch_cooperative_grid, launcher.launch_pdl = (choose([False, False, True]) for _ in range(2))
        grid = choose([(1, 1, 1)] * 6 + [(7, 5, 3)] * 9 + [(0, 4, 1), (-1, 1, 1), (2**31, 1, 1), (2**16, 2**15, 1)])
        hooks = [choose([None] * 9 + [self._hook(name)] * 9 + [lambda _: 1 / 0]) for name in ("enter", "exit")]
        function, metadata = choose([0xF000] * 15 + [BROKEN_FUNCTION]), choose([metadata] * 30 + [None])
        driver.launches, driver.notes, driver.context = [], [], choose([0, 1, 1])
        settings = [grid, metadata, launcher.launch_cooperative_grid, launcher.launch_pdl]
        try:
            launcher(*grid, 0x5000, function, metadata, "about", *hooks, *values)
        except Exception as error:
            return {"settings": settings, "refused": type(error).__name__, "said": str(error)}
        return {"settings": settings, "notes": driver.notes, "launches": list(map(_plain, driver.launches))}

    def _hook(self, name):
        return lambda about: self.driver.notes.append([name, about, len(self.driver.launches)])

    def faulty_arguments(self):
        """How each call ends when an argument's own code goes wrong."""
        errors = [Faulty(ZeroDivisionError("mine")), Faulty(AttributeError("mine")), Faulty(KeyboardInterrupt())]
        pointers = [Unreadable(), *errors]
        maps = [*pointers, Faulty(-1), Faulty(2**64), Faulty(0), Faulty("text")]
        endings = {"maps": []}
        launcher, _ = self._launcher(["*i8"], False)
        endings["pointers"] = [ending(self._call_plainly, launcher, value) for value in pointers]
        if self.minor >= 2:
            launcher, _ = self._launcher(["nvTmaDesc"], False)
            endings["maps"] = [ending(self._call_plainly, launcher, value) for value in maps]
        return endings

    def descriptors(self):
        """How filling a TMA descriptor ends, when it is good and when Triton or the driver refuses it."""
        endings = {
            "good": ending(self._fill, row=128, block=64),
            "odd stride": ending(self._fill, row=100, block=64),
        }
        if self.minor < 4:
            endings["small block"] = ending(self._fill, row=128, block=4)
        return endings

    def _fill(self, row, block):
        """Describe 64 rows of halves."""
        memory = HostMap()
        sizes = (0, 2, 6, [16, block], [64, row], [row, 1])
        if self.minor >= 5:
            self.utils.fill_tma_descriptor(0x4000, *sizes, 0)
        elif self.minor == 4:
            self.utils.fill_tma_descriptor(memory.address, 0x4000, *sizes)
        elif self.minor >= 2:
            self.utils.fill_2d_tma_descriptor(0x4000, 64, row, 16, block, 2, memory.address)
        else:
            self.utils.fill_2d_tma_descriptor(0x4000, 64, row, 16, block, 2, memory.memory)

    def overflows(self):
        for kind, value in OVERFLOWS[: 3 if self.minor >= 4 else 2]:
            launcher, self.driver.launches = self._launcher([kind], False)[0], []
            try:
                self._call_plainly(launcher, value)
            except OverflowError:
                yield not self.driver.launches
            else:
                yield False

    def _call_plainly(self, launcher, *values):
        return launcher(1, 1, 1, 0, 1, (4, 1, 0, 1, 1, 1)[: 6 if self.minor < 6 else 3], None, None, None, *values)

    def releases_the_gil(self):
        """With PyGILState_Check in place of the launch call, a launch that holds the GIL fails with its 1."""
        launcher, _ = self._launcher([], False)
        table = (ctypes.c_void_p * len(self.exports)).in_dll(ctypes.CDLL("libcuda.so.1"), "tritonpack_calls")
        for name in ("cuLaunchKernel", "cuLaunchKernelEx"):
            table[self.exports.index(name)] = ctypes.cast(ctypes.pythonapi.PyGILState_Check, ctypes.c_void_p)
        return self._call_plainly(launcher) is None


def ending(function, *arguments, **options):
    """Make a call in a child process, which it may kill. Returns its exception, or its signal and last words."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.dup2(writing, 2)  # For a failed assertion.
        try:
            function(*arguments, **options)
            os.write(writing, b"returned")
        except BaseException as error:
            os.write(writing, f"{type(error).__name__}: {error}".encode())
        os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        said = pipe.read().strip()
    if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        # How an assertion names its file and function depends on the C compiler.
        said = re.sub(r".*\.c:(\d+):.*: Assertion", r"line \1: Assertion", said)
        return f"{signal.Signals(-code).name} {said}".strip()
    return said


def _plain(launch):
    """Upstream leaves the unused bytes of an attribute as it found them."""
    attributes = {name: value if name == CLUSTER_SHAPE else value[0] for name, value in launch.attributes.items()}
    return launch._replace(arguments=b"|".join(launch.arguments).hex(), attributes=attributes)._asdict()

"""Questions for a CUDA driver, put in the same way to a real one and to the simulator.

    python tests/support/driver_questions.py PTXAS [SECTION ...] > tests/real/data/h100_answers.jsonl

records a real H100's answers. Every kernel returns at once, since its pointer is null.
"""

import ctypes
import json
import subprocess
import sys
import tempfile
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import partial
from itertools import product
from pathlib import Path

# For each kernel: how many values it holds at once, and what its PTX declares.
KERNELS = {
    "plain": {},
    **{f"registers {most}": {"values": 300, "limits": f".maxnreg {most}"} for most in (40, 64, 65, 100, 168, 255)},
    "at most 128 threads": {"limits": ".maxntid 128"},
    "exactly 128 threads": {"limits": ".reqntid 128"},
    "exactly 2048 threads": {"limits": ".reqntid 2048"},
    "static shared memory": {"shared": 16384},
    "clusters of 2": {"limits": ".explicitcluster .reqnctapercluster 2"},
    "dynamic shared memory": {"shared": ""},
    "a stack": {"stack": 200},
    "for sm_90a": {"target": "sm_90a"},
    "for sm_80": {"target": "sm_80"},
    "for sm_100": {"target": "sm_100"},
}
ERROR_CODES = (0, 1, 2, 3, 100, 101, 200, 201, 209, 400, 500, 700, 701, 720, 801, 912, 999, 12345)
DYNAMIC_SHARED_MEMORY = 8
LARGE_CLUSTERS = 14
COOPERATIVE = 2
CLUSTER = 4
GOOD_MAP = {
    "kind": 6,
    "offset": 0,
    "shape": [128, 64],
    "strides": [256],
    "box": [64, 8],
    "steps": [1, 1],
    "interleave": 0,
    "swizzle": 0,
    "promotion": 2,
    "fill": 0,
    "misplaced": 0,
}


def ptx(values=1, limits="", shared=None, stack=0, target="sm_90"):
    loads = [f"ld.volatile.global.u32 %r{n}, [%a+{4 * n}];" for n in range(values)]
    stores = [f"st.volatile.global.u32 [%a+{4 * n}], %r{n};" for n in range(values)]
    lines = [".version 8.7", f".target {target}", ".address_size 64"]
    if shared == "":
        lines += [".extern .shared .align 16 .b8 kept[];"]
    lines += [f".visible .entry kernel(.param .u64 pointer) {limits} {{"]
    lines += [f".reg .b32 %r<{values}>; .reg .b64 %a; .reg .pred %p;"]
    lines += ["ld.param.u64 %a, [pointer]; setp.eq.u64 %p, %a, 0; @%p ret;", *loads, *stores]
    if shared:
        lines += [f".shared .align 4 .b8 kept[{shared}];"]
    if shared is not None:
        lines += ["st.volatile.shared.u32 [kept], %r0;"]
    if stack:
        lines += [f".local .align 4 .b8 frame[{stack}]; .reg .b64 %f;"]
        lines += ["mov.u64 %f, frame; cvta.local.u64 %f, %f; st.volatile.global.u64 [%a], %f;"]
    return "\n".join([*lines, "ret; }"])


def assemble(ptxas, name):
    options = KERNELS[name]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx(**options))
        target = options.get("target", "sm_90")
        subprocess.run([ptxas, f"--gpu-name={target}", "kernel.ptx", "-o", "cubin"], cwd=folder, check=True)
        return Path(folder, "cubin").read_bytes()


def launch_questions():
    yield from size_questions()
    yield from grouping_questions()
    yield from odd_questions()


def size_questions():
    for length, axis in product((0, 65535, 65536, 2**31), range(3)):
        yield "plain", {"grid": [length if other == axis else 1 for other in range(3)]}
    for block in ([0, 1, 1], [1024, 1, 1], [1025, 1, 1], [1, 1024, 1], [1, 1, 64], [1, 1, 65], [32, 33, 1]):
        yield "plain", {"block": block}
    for shared, allowed in product((49152, 49153, 232448, 232449), (None, 1000, 232448)):
        yield "plain", {"shared": shared, "allowed": allowed}
    for shared, allowed in product((32768, 32769, 216064, 216065), (None, 216064, 216065)):
        yield "static shared memory", {"shared": shared, "allowed": allowed}
    for most, threads in product((64, 65, 100, 168, 255), (256, 257, 384, 385, 512, 513, 896, 897, 1024, 1025)):
        yield f"registers {most}", {"block": [threads, 1, 1]}
    for name, block in product(
        ("at most 128 threads", "exactly 128 threads"), ([64, 1, 1], [128, 1, 1], [64, 2, 1], [256, 1, 1])
    ):
        yield name, {"block": block}
    yield "exactly 2048 threads", {"block": [2048, 1, 1]}


def grouping_questions():
    for size, large in product((0, 1, 2, 3, 5, 8, 9, 16, 17, 32), (False, True)):
        yield "plain", {"grid": [max(size, 1), 1, 1], "cluster": [size, 1, 1], "large": large}
    for grid, cluster in product(([3, 2, 2], [4, 3, 2], [4, 4, 4]), ([2, 1, 1], [2, 2, 2], [4, 4, 1])):
        yield "plain", {"grid": grid, "cluster": cluster}
    for size in (8, 16):
        settings = {"shared": 232448, "allowed": 232448, "large": True}
        yield "plain", {"grid": [size, 1, 1], "cluster": [size, 1, 1], **settings}
    for length, cluster in product((3, 4), (None, [1, 1, 1], [2, 1, 1], [4, 1, 1])):
        yield "clusters of 2", {"grid": [length, 1, 1], "cluster": cluster}
    for extra in (0, 1):
        for threads, blocks in ((32, 32), (96, 21), (128, 16), (1024, 2)):
            yield "plain", {"grid": [132 * blocks + extra, 1, 1], "block": [threads, 1, 1], "together": True}
        for most, blocks in ((40, 12), (65, 7), (255, 2)):
            yield f"registers {most}", {"grid": [132 * blocks + extra, 1, 1], "together": True}
        yield "plain", {"grid": [132 * 4 + extra, 1, 1], "shared": 49152, "together": True}
    for length in (2, 1056, 1058, 2112, 2114):
        yield "plain", {"grid": [length, 1, 1], "cluster": [2, 1, 1], "together": True}


def odd_questions():
    for shared in (49152, 49153):
        yield "dynamic shared memory", {"shared": shared}
    yield "plain", {"shared": 1001, "allowed": 1000}
    yield "plain", {"allowed": 232449}
    yield "plain", {"allowed": -1}
    yield "exactly 128 threads", {"block": [1, 1, 1]}
    # Which fault the driver names, of two.
    yield "plain", {"grid": [1, 65536, 1], "together": True}
    yield "plain", {"grid": [3, 65536, 1], "cluster": [2, 1, 1]}
    yield "plain", {"grid": [3, 1, 1], "cluster": [2, 1, 1], "shared": 49153}
    yield "registers 255", {"block": [512, 1, 1], "shared": 49153}
    yield "registers 255", {"block": [512, 1, 1], "grid": [1, 65536, 1]}


def occupancy_questions():
    for name, threads in product(
        ("plain", "registers 40", "registers 65", "registers 100", "registers 255"), (32, 96, 128, 512, 1024)
    ):
        yield name, {"threads": threads, "shared": 0}
    for name, shared in product(("plain", "static shared memory"), (6272, 6273, 32768, 49153)):
        yield name, {"threads": 32, "shared": shared}
    for shared in (76800, 76801, 115712, 115713, 232448):
        yield "plain", {"threads": 32, "shared": shared, "allowed": 232448}


def cluster_questions():
    for size, shared in product((1, 2, 3, 4, 8, 16, 32), (0, 49152, 100000, 232448)):
        yield "plain", {"size": size, "shared": shared}


def tensor_map_questions():
    yield {}
    yield from ({"kind": kind} for kind in (0, 7, 8, 12, 13, 14, 15, 16))
    yield from ({"offset": offset} for offset in (8, 16))
    yield from ({"misplaced": bytes_off} for bytes_off in (8, 32, 64))
    yield from ({"shape": [128, rows]} for rows in (0, 2**32, 2**32 + 1))
    yield from ({"shape": [columns, 64]} for columns in (0, 1, 4096))
    yield from ({"strides": [stride]} for stride in (0, 16, 264, 2**40 - 16, 2**40))
    yield from (
        {"box": box} for box in ([0, 8], [4, 8], [8, 8], [12, 8], [256, 8], [264, 8], [64, 0], [64, 256], [64, 257])
    )
    yield from ({"kind": 7, "box": [256, rows]} for rows in (128, 227, 228, 229, 256))
    yield from ({"steps": steps} for steps in ([0, 1], [9, 1], [1, 0], [1, 8], [1, 9]))
    yield from ({"swizzle": swizzle, "box": [columns, 8]} for swizzle, columns in product((1, 2, 3), (16, 32, 64, 128)))
    yield from ({"swizzle": swizzle} for swizzle in (4, 5, 6, 7))
    yield from ({"promotion": promotion} for promotion in (3, 4))
    yield from ({"fill": fill, "kind": kind} for fill, kind in product((1, 2), (1, 6, 9)))
    for rank in (0, 1, 3, 5, 6):
        yield {"shape": [16] * rank, "strides": [256] * (rank - 1), "box": [8] * rank, "steps": [1] * rank}
    cube = {"shape": [16] * 3, "strides": [256, 4096], "box": [16] * 3, "steps": [1] * 3}
    yield {"interleave": 1}
    for interleave, swizzle, offset in product((1, 2, 3), (0, 1), (0, 16)):
        yield {**cube, "interleave": interleave, "swizzle": swizzle, "offset": offset}
    yield {**cube, "interleave": 2, "swizzle": 1, "strides": [48, 4096]}


class LaunchAttribute(ctypes.Structure):
    _fields_ = [("kind", c_uint64), ("values", c_uint * 16)]


class LaunchConfig(ctypes.Structure):
    _fields_ = [("sizes", c_uint * 7), ("stream", c_void_p), ("attributes", c_void_p), ("count", c_uint)]


def launch_config(sizes, attributes):
    array = (LaunchAttribute * len(attributes))(*((kind, tuple(values)) for kind, values in attributes.items()))
    config = LaunchConfig(tuple(sizes), None, ctypes.addressof(array), len(attributes))
    config.kept = array
    return config


class Asker:
    """Asks a library that is already loaded. `cubins` are those of KERNELS, by name."""

    def __init__(self, cuda, cubins):
        self.cuda = cuda
        self.cubins = cubins
        context = c_void_p()
        assert cuda.cuInit(0) == 0
        assert cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
        assert cuda.cuCtxSetCurrent(context) == 0

    def value(self, call, *arguments, kind=c_int):
        """What a call writes through its first argument, or else its error."""
        value = kind()
        if code := getattr(self.cuda, call)(byref(value), *arguments):
            return f"error {code}"
        return value.value

    def load(self, name, entry=b"kernel"):
        module = self.value("cuModuleLoadData", self.cubins[name], kind=c_void_p)
        if isinstance(module, str):
            return module
        function = self.value("cuModuleGetFunction", c_void_p(module), entry, kind=c_void_p)
        if isinstance(function, str):
            return function
        return c_void_p(function)

    def error(self, code):
        texts = [ctypes.c_char_p(), ctypes.c_char_p()]
        status = self.cuda.cuGetErrorName(code, byref(texts[0]))
        self.cuda.cuGetErrorString(code, byref(texts[1]))
        return [status, *(text.value and text.value.decode() for text in texts)]

    def device(self):
        name = ctypes.create_string_buffer(256)
        self.cuda.cuDeviceGetName(name, len(name), 0)
        return {
            "name": name.value.decode(),
            "memory": self.value("cuDeviceTotalMem_v2", 0, kind=c_size_t),
            "count": self.value("cuDeviceGetCount"),
            "a second one": self.value("cuDeviceGet", 1),
        }

    def function(self, name):
        function = self.load(name)
        if isinstance(function, str):
            return function
        return [self.value("cuFuncGetAttribute", attribute, function) for attribute in range(16)]

    def prepared(self, name, allowed, large):
        """A newly loaded function, and the errors of setting its attributes."""
        function = self.load(name)
        codes = []
        if allowed is not None:
            codes.append(self.cuda.cuFuncSetAttribute(function, DYNAMIC_SHARED_MEMORY, allowed))
        if large:
            codes.append(self.cuda.cuFuncSetAttribute(function, LARGE_CLUSTERS, 1))
        return function, codes

    def launch(
        self, name, grid=(1, 1, 1), block=(128, 1, 1), shared=0, allowed=None, cluster=None, large=False, together=False
    ):
        function, codes = self.prepared(name, allowed, large)
        if isinstance(function, str):
            return function
        attributes = {}
        if cluster:
            attributes[CLUSTER] = cluster
        if together:
            attributes[COOPERATIVE] = [1]
        pointer = c_void_p()
        arguments = (c_void_p * 1)(ctypes.addressof(pointer))
        config = launch_config([*grid, *block, shared], attributes)
        codes.append(self.cuda.cuLaunchKernelEx(byref(config), function, arguments, None))
        sizes = map(c_uint, config.sizes)
        if not attributes:
            codes.append(self.cuda.cuLaunchKernel(function, *sizes, None, arguments, None))
        elif not cluster:
            codes.append(self.cuda.cuLaunchCooperativeKernel(function, *sizes, None, arguments))
        assert self.cuda.cuCtxSynchronize() == 0
        return codes

    def occupancy(self, name, threads, shared, allowed=None):
        function, _ = self.prepared(name, allowed, large=False)
        return self.value("cuOccupancyMaxActiveBlocksPerMultiprocessor", function, threads, c_size_t(shared))

    def clusters(self, name, size, shared):
        function, _ = self.prepared(name, shared, large=True)
        config = launch_config([size, 1, 1, 128, 1, 1, shared], {CLUSTER: [size, 1, 1]})
        return self.value("cuOccupancyMaxActiveClusters", function, byref(config))

    def tensor_map(self, kind, offset, shape, strides, box, steps, interleave, swizzle, promotion, fill, misplaced):
        memory = ctypes.create_string_buffer(512)
        out = ctypes.addressof(memory) // 128 * 128 + 128 + misplaced
        arrays = [(c_uint64 * 8)(*shape), (c_uint64 * 8)(*strides), (c_uint * 8)(*box), (c_uint * 8)(*steps)]
        address = c_void_p(0x7F0000000000 + offset)  # Nothing reads it.
        options = (interleave, swizzle, promotion, fill)
        return self.cuda.cuTensorMapEncodeTiled(c_void_p(out), kind, len(shape), address, *arrays, *options)

    def questions(self):
        """Each as its section, its wording, and a function that asks it."""
        yield "device", "itself", self.device
        for number in range(160):
            yield "attributes", str(number), partial(self.value, "cuDeviceGetAttribute", number, 0)
        for number in range(3):
            yield "limits", str(number), partial(self.value, "cuCtxGetLimit", number, kind=c_size_t)
        for code in ERROR_CODES:
            yield "errors", str(code), partial(self.error, code)
        for name in KERNELS:
            yield "functions", name, partial(self.function, name)
        yield "functions", "misnamed", partial(self.load, "plain", b"other")
        about_kernels = (
            ("launches", self.launch, launch_questions()),
            ("occupancy", self.occupancy, occupancy_questions()),
            ("clusters", self.clusters, cluster_questions()),
        )
        for section, ask, questions in about_kernels:
            for name, settings in questions:
                yield section, f"{name}: {describe(settings)}", partial(ask, name, **settings)
        for change in tensor_map_questions():
            yield "maps", describe(change), partial(self.tensor_map, **GOOD_MAP | change)


def describe(settings):
    return " ".join(f"{key}={value}" for key, value in settings.items())


def print_answers(asker, sections=()):
    for section, question, ask in asker.questions():
        if section in sections or not sections:
            print(json.dumps([section, question, ask()]), flush=True)


if __name__ == "__main__":
    cubins = {name: assemble(sys.argv[1], name) for name in KERNELS}
    print_answers(Asker(ctypes.CDLL("libcuda.so.1"), cubins), sys.argv[2:])

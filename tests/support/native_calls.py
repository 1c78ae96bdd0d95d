"""Calls of the simulated runtime that machine code answers, in a process of its own. Prints what each gave.

Its arguments are the folder that holds `_guest`, a scratch folder, and a GPU's description.
"""

import ctypes
import importlib
import json
import sys
import threading
from ctypes import byref, c_int, c_size_t
from types import SimpleNamespace

sys.path.append(sys.argv[1])
simulated = importlib.import_module("_guest.cuda.runtime")
native = importlib.import_module("_guest.cuda.native")

gpu = json.loads(sys.argv[3])
runtime = simulated.SimulatedRuntime({"gpu": gpu, "gpu_count": 2}, SimpleNamespace(use_native=len), 13)
runtime.write_and_load(sys.argv[2], "libtest.so", [*runtime.native, "cudaGetDeviceCount", "cudaMemset"])
native.outlive_python([runtime])
cuda = ctypes.CDLL(None)


def device():
    ordinal = c_int(-1)
    cuda.cudaGetDevice(byref(ordinal))
    return ordinal.value


def used():
    free, total = c_size_t(), c_size_t()
    cuda.cudaMemGetInfo(byref(free), byref(total))
    return total.value - free.value


seen = {"devices": [device(), cuda.cudaSetDevice(2), cuda.cudaSetDevice(-1), cuda.cudaSetDevice(1), device()]}
thread = threading.Thread(target=lambda: seen["devices"].append(device()))
thread.start()
thread.join()

block, other = c_size_t(), c_size_t()
seen["allocations"] = [cuda.cudaMalloc(byref(block), c_size_t(1 << 30)), used()]
seen["allocations"] += [cuda.cudaMalloc(byref(other), c_size_t(gpu["memory"]))]
cuda.cudaMemset(block, 7, c_size_t(2))
seen["contents"] = list(ctypes.string_at(block.value, 3))
seen["owners"] = [
    runtime.calls.memory.owner_of(block.value + 5),
    runtime.calls.memory.owner_of(block.value + (1 << 30)),
]
seen["freed"] = [cuda.cudaFree(block), cuda.cudaFree(None), used(), runtime.calls.memory.owner_of(block.value)]

status, nodes = c_int(-1), c_size_t(9)
runtime.work.begin_capture(stream=64, graph=16)
cuda.cudaStreamGetCaptureInfo(c_size_t(64), byref(status), None, None, None, None, byref(nodes))
seen["capture"] = [status.value, nodes.value, *(cuda.cudaStreamSynchronize(c_size_t(one)) for one in (64, 80))]

# As a C++ destructor would, this calls into Python after Python has ended.
cuda["__cxa_atexit"](cuda.cudaGetDeviceCount, None, None)
print(json.dumps(seen))

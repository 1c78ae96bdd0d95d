"""Calls of a rehearsal's driver through its library, in a process of its own. Prints what each gave."""

import ctypes
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t, c_void_p

from tritonpack._guest.cuda.driver import SimulatedDriver

from .cubins import cubin
from .driver_questions import Asker

driver = SimulatedDriver(json.loads(sys.argv[1]))
unsupported = []
driver.on_unsupported = unsupported.append
images = {
    "ours": cubin(89, registers=168, stack=40),
    "for sm_90": cubin(90),
    "text": b"text",
    "damaged": cubin(89, own=b"\4\5\xff\0"),
    "PTX": b".version 8.7",
}
cuda = ctypes.CDLL("libcuda.so.1")
asker = Asker(cuda, images)


def launch(rows):
    return [asker.launch("ours", grid=(1, rows, 1)), driver.thread.last_refusal]


def pointer():
    return asker.value("cuPointerGetAttribute", 3, c_void_p(0x7000), kind=c_size_t)


def in_a_thread(function, *arguments):
    with ThreadPoolExecutor() as pool:
        return pool.submit(function, *arguments).result()


def in_a_fork():
    child = os.fork()
    if not child:
        os._exit(asker.launch("ours", block=(512, 1, 1))[0] - 700)
    return 700 + os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


seen = {"device": asker.device(), "function": asker.function("ours")[:5]}
seen["launches"] = [launch(1), in_a_thread(launch, 70000), launch(1), launch(100000), launch(1)]
seen["recorded"] = getattr(driver, "launches", [])
seen["forked"] = in_a_fork()
seen["architecture"] = [asker.load("for sm_90"), driver.thread.last_refusal]
seen["bad loads"] = [asker.load("text"), asker.load("damaged"), asker.load("ours", b"other")]
seen["bad handle"] = asker.value("cuFuncGetAttribute", 0, c_void_p(1))
seen["pointers"] = [pointer()]
driver.is_host_pointer = lambda address: address == 0x7000
seen["pointers"] += [pointer()]
address, status = c_void_p(1), ctypes.c_int()
seen["found"] = []
for name in (b"cuInit", b"cuNoSuchCall"):
    cuda.cuGetProcAddress_v2(name, byref(address), 12000, 0, byref(status))
    seen["found"].append([status.value, address.value and address.value == ctypes.cast(cuda.cuInit, c_void_p).value])
seen["unsupported"] = [cuda.cuGraphCreate(), asker.load("PTX"), asker.value("cuDeviceGetAttribute", 21, 0), unsupported]
print(json.dumps(seen))

import ctypes
from pathlib import Path

CUPTI = Path(__file__).parent.parent / "backends/nvidia/lib/cupti/libcupti.so"


def start(name):
    ctypes.CDLL(str(CUPTI))
    raise RuntimeError("Failed to execute cuptiSubscribe with error 15")

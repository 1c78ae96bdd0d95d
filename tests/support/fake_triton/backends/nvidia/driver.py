import os
import subprocess
import tempfile

HERE = os.path.dirname(__file__)


def libcuda_dirs():
    return [os.environ["TRITON_LIBCUDA_PATH"]]


class CudaUtils:
    def __init__(self):
        includes = [f"-I{HERE}/include"]
        with tempfile.TemporaryDirectory() as folder:
            command = [os.environ.get("CC", "gcc"), os.path.join(HERE, "driver.c"), "-shared", "-lcuda", *includes]
            subprocess.check_call([*command, f"-L{libcuda_dirs()[0]}", "-o", os.path.join(folder, "driver.so")])

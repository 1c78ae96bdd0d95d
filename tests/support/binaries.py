"""Tiny fakes of NVIDIA's files and of libtriton, compiled when a test first needs them."""

import struct
import subprocess
import tempfile
from functools import cache
from pathlib import Path

VERSIONS = {"11.8": "11.8.89", "12.1": "12.1.105", "12.8": "12.8.93", "13.0": "13.0.88"}
NEWEST_GPU = {"11": 89, "12": 120, "13": 120}

_PTXAS = r"""
#include <stdio.h>
#include <string.h>
int atoi(const char *);
int main(int argc, char **argv) {
    if (!strcmp(argv[1], "--version")) return !puts("%s\nCuda compilation tools, release %s, V%s\n");
    int gpu = atoi(argv[1] + strlen("--gpu-name=sm_"));
    if (argc > 2 && !strcmp(argv[2], "fp8") && gpu < %d) return !!fputs("ptxas error   : no fp8\n", stderr);
    if (gpu <= %d) return !puts("\177ELF cubin");
    fprintf(stderr, "ptxas fatal   : Value 'sm_%%d' is not defined for option 'gpu-name'\n", gpu);
    return 1;
}
"""
_LIBCUDA = r"""
#include <stdlib.h>
#include <string.h>
int runs_on_host;
int cuInit(int flags) { return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = 0; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Fake GPU"); return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = which == 75 ? %d : %d; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return 0; }
int cuCtxSetCurrent(void *context) { return 0; }
int cuCtxSynchronize(void) { return 0; }
int cuMemAlloc_v2(void **address, size_t size) { *address = malloc(size); return 0; }
int cuMemcpyHtoD_v2(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }
int cuMemcpyDtoH_v2(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }
int cuDriverGetVersion(int *version) { *version = %d; return 0; }
int nvmlInit_v2(void) { return 0; }
int nvmlSystemGetDriverVersion(char *text, int size) { strcpy(text, "%s"); return 0; }
"""


@cache
def compiled(source, *flags):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output")
        subprocess.run(["gcc", "-x", "c", "-", "-fPIC", *flags, "-o", output], input=source.encode(), check=True)
        return output.read_bytes()


def ptxas(line="12.8", title="Ptx optimizing assembler", flags=()):
    version, first_fp8 = VERSIONS.get(line, f"{line}.1"), 90 if line.startswith("11") else 89
    return compiled(_PTXAS % (title, line, version, first_fp8, NEWEST_GPU.get(line[:2], 120)), *flags)


def library(*flags, source="int triton_core(void) { return 1; }"):
    return compiled(source, "-shared", "-g", *flags)


def pybind_libtriton(python):
    return library(source=f'const char *marks[] = {{"Python version mismatch: module was compiled", "{python}"}};')


def for_aarch64(elf):
    return elf[:18] + struct.pack("<H", 183) + elf[20:]


def windows_program(line="12.8", library=False, toolset=40):
    text = f"Ptx optimizing assembler\0Cuda compilation tools, release {line}, V{VERSIONS[line]}\0".encode()
    header = struct.pack("<4sHH12xHH2xBB", b"PE\0\0", 0x8664, 1, 4, 0x2002 if library else 0x2, 14, toolset)
    section = struct.pack("<16xII16x", len(text), 64 + len(header) + 40)
    return b"MZ".ljust(0x3C, b"\0") + struct.pack("<I", 64) + header + section + text


def libdevice(line="12.8"):
    body = f"__nv_asinhf {line}".encode().ljust(64, b"\0")
    return b"BC\xc0\xde" + struct.pack("<II", 8 << 2 | 1, len(body) // 4) + body


def header(line="12.8"):
    major, minor = map(int, line.split("."))
    tensor_map = "typedef int CUtensorMap;\n" if major >= 12 else ""
    return f"#ifndef CUDA_H\n#define CUDA_VERSION {major * 1000 + minor * 10}\n{tensor_map}#endif\n".encode()


def install_driver(folder, capability, version, cuda=None, model="Fake GPU"):
    """A driver with one GPU, whose memory is the host's. Returns the folder for LD_LIBRARY_PATH.

    With no `version` it has no NVML, and with `cuda` its libcuda is another driver's.
    """
    folder.mkdir(exist_ok=True)
    cuda = cuda or next(cuda for oldest, cuda in (("580", 13000), ("525", 12020), ("", 11040)) if version >= oldest)
    for name in ("libcuda.so.1", "libnvidia-ml.so.1")[: 2 if version else 1]:
        source = _LIBCUDA.replace("Fake GPU", model) % (*divmod(capability, 10), cuda, version)
        (folder / name).write_bytes(library(f"-Wl,-soname,{name}", source=source))
    return folder

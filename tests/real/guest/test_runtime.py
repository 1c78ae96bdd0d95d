"""The simulated runtime on another CPU, and against NVIDIA's own headers."""

import struct
import subprocess
import zipfile
from pathlib import Path

import pytest

from tritonpack._catalog.catalog import Catalog
from tritonpack._guest.cuda import device
from tritonpack._simulator.gpu_models import describe_gpu

from ...support import foreign, native, published

# By cudaDeviceProp's names, and by the GPU table's.
FIELDS = {
    "totalGlobalMem": "memory",
    "sharedMemPerBlock": "shared_memory_per_block",
    "regsPerBlock": "registers_per_block",
    "maxThreadsPerBlock": "threads_per_block",
    "maxGridSize[1]": "grid_y",
    "multiProcessorCount": "multiprocessors",
    "memoryBusWidth": "memory_bus_bits",
    "l2CacheSize": "l2_cache",
    "maxThreadsPerMultiProcessor": "threads_per_multiprocessor",
    "sharedMemPerMultiprocessor": "shared_memory_per_multiprocessor",
    "regsPerMultiprocessor": "registers_per_multiprocessor",
    "sharedMemPerBlockOptin": "shared_memory_per_block_on_request",
    "maxBlocksPerMultiProcessor": "blocks_per_multiprocessor",
}
OF_AN_H100 = {"major": 9, "minor": 0, "pciBusID": 3, "clusterLaunch": 1, "reservedSharedMemPerBlock": 1024}
HEADERS = {
    12: {"nvidia-cuda-runtime-cu12": "12.8.90", "nvidia-cuda-nvcc-cu12": "12.8.93"},
    13: {"nvidia-cuda-runtime": "13.0.96", "nvidia-cuda-crt": "13.0.88"},
}


def test_the_machine_code_for_aarch64_answers_alike(tmp_path):
    python = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", foreign.python("linux-aarch64")]
    assert native.answers(python, tmp_path) == native.EXPECTED


@pytest.mark.parametrize("version", HEADERS)
def test_a_c_program_reads_each_property_where_it_was_put(version, tmp_path):
    for project, release in HEADERS[version].items():
        with zipfile.ZipFile(published.other(project, f"{project.replace('-', '_')}-{release}-", tmp_path)) as wheel:
            wheel.extractall(members=[name for name in wheel.namelist() if name.endswith(".h")])
    gpu = describe_gpu("H100", Catalog()).description._asdict()
    expected = {name: gpu[field] for name, field in FIELDS.items()} | OF_AN_H100
    Path("read.c").write_text(
        "#include <stdio.h>\n#include <driver_types.h>\n"
        "struct cudaDeviceProp p;\n"
        "int main() { fread(&p, 1, sizeof p, stdin);"
        f"long found[] = {{{', '.join('p.' + name for name in expected)}}};"
        "fwrite(found, 1, sizeof found, stdout); }"
    )
    subprocess.run(["gcc", "read.c", *(f"-I{folder}" for folder in Path().glob("nvidia/*/include"))], check=True)
    found = subprocess.check_output(["./a.out"], input=device.properties(gpu, 2, version))
    assert dict(zip(expected, struct.unpack(f"{len(expected)}q", found), strict=True)) == expected

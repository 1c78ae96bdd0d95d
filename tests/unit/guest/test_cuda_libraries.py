"""The simulated runtime, NVML and nvidia-smi. tests/real/kernels/test_torch.py has them beneath a real torch."""

import ctypes
import sys

import pytest

from tritonpack._catalog.catalog import Catalog
from tritonpack._guest.cuda import device, nvml, smi
from tritonpack._guest.cuda.library import exported_functions, linux_library
from tritonpack._simulator.gpu_models import describe_gpu

from ...support import native


@pytest.fixture
def job():
    gpu = describe_gpu("T4", Catalog()).description._asdict()
    return {"gpu": gpu, "gpu_count": 2, "driver_version": "580.65.06", "cuda_version": 13000}


def test_machine_code_answers_the_calls_that_python_cannot(tmp_path):
    assert native.answers([sys.executable], tmp_path) == native.EXPECTED


def test_a_librarys_functions_are_read_back(tmp_path):
    (tmp_path / "lib.so").write_bytes(linux_library("lib.so", ["first", "second"], "aarch64"))
    assert exported_functions(tmp_path / "lib.so") == ["first", "second"]


@pytest.mark.parametrize(
    ("listed", "visible"),
    [("2, 0", [2, 0]), ("1,7,0", [1]), ("1,1", [1]), ("", []), ("-1", []), (device.uuid_text(1)[:12], [1])],
)
def test_visible_devices_end_at_the_first_that_is_none(listed, visible):
    assert device.visible_gpus(3, {"CUDA_VISIBLE_DEVICES": listed}) == visible


def test_nvidia_smi_answers_queries_and_refuses_what_it_does_not_know(job):
    query = ["--query-gpu=index,compute_cap,memory.used", "--format=csv"]
    assert smi.output(job, query) == "index, compute_cap, memory.used [MiB]\n0, 7.5, 0 MiB\n1, 7.5, 0 MiB"
    assert smi.output(job, ["-i", "1", query[0], "--format=csv,noheader,nounits"]) == "1, 7.5, 0"
    assert "CUDA Version: 13.0" in smi.output(job, [])
    assert [smi.output(job, argv) for argv in (["topo", "-m"], ["--query-gpu=fan.speed"], ["-i", "2"])] == [None] * 3


def test_nvml_finds_a_gpu_by_its_uuid_and_no_other(job):
    library = nvml.SimulatedNvml(job)
    handle, index = ctypes.c_size_t(), ctypes.c_int()

    def find(uuid):
        name = ctypes.create_string_buffer(uuid.encode())
        return library.nvmlDeviceGetHandleByUUID(ctypes.addressof(name), ctypes.addressof(handle))

    assert (find(device.uuid_text(2)), find(device.uuid_text(1))) == (6, 0)
    library.nvmlDeviceGetIndex(handle.value, ctypes.addressof(index))
    assert index.value == 1
    assert library.answer(library.nvmlDeviceGetIndex, (3, ctypes.addressof(index))) == 2

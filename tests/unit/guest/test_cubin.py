"""Reading a cubin. tests/real/guest/test_rehearsal_driver.py holds it to real ones."""

import ctypes

import pytest

from tritonpack._guest.cuda.cubin import Cubin, CubinError, Kernel, image_at, read_cubin

from ...support.cubins import cubin, record


def test_it_reads_what_a_kernel_needs():
    own = record(0x05, 256, 1, 1) + record(0x10, 128, 1, 1) + b"\x01\x3e\0\0" + record(0x3D, 2, 1, 1)
    others = [(".nv.constant3", bytes(24), 0), (".text.callee", b"", 7)]
    image = cubin(flags=80, registers=168, stack=552, shared=2048, own=own, others=others)
    assert read_cubin(image).kernels == {
        "kernel": Kernel(
            registers=168,
            local_memory=552,
            static_shared_memory=2048,
            constant_memory=24,
            largest_block=(256, 1, 1),
            required_block=(128, 1, 1),
            required_cluster=(2, 1, 1),
            needs_cluster=True,
        )
    }


@pytest.mark.parametrize(("section", "own"), [(0, 0), (1024, 0), (1280, 256)])
def test_from_sm_90_the_drivers_shared_memory_is_not_the_kernels(section, own):
    assert read_cubin(cubin(shared=section)).kernels["kernel"].static_shared_memory == own


@pytest.mark.parametrize(
    ("image", "target"),
    [
        (cubin(0x500550), (80, False)),
        (cubin(0x5A0D5A), (90, True)),
        (cubin(0x6006402, 8), (100, False)),
        (cubin(0x600780A, 8), (120, True)),
        (cubin(0x6006402, 8, others=[(".nv.compat", b"\2\x09\1\0", 0)]), (100, True)),
        (cubin(0x6006402, 8, others=[(".nv.compat", b"\2\x09\0\0", 0)]), (100, False)),
    ],
    ids=["sm_80", "sm_90a", "sm_100", "sm_120a of CUDA 12", "sm_100a of CUDA 13", "sm_100f of CUDA 13"],
)
def test_it_reads_the_target_in_each_format(image, target):
    assert read_cubin(image)[:2] == target


def test_code_runs_on_later_gpus_of_its_major_number_unless_it_is_specific():
    gpus = (80, 86, 89, 90, 100, 103)
    assert [gpu for gpu in gpus if Cubin(86, False, {}).runs_on(gpu)] == [86, 89]
    assert [gpu for gpu in gpus if Cubin(100, True, {}).runs_on(gpu)] == [100]


@pytest.mark.parametrize(
    "image",
    [b"", b"text" * 20, cubin()[:-70], cubin()[:18] + b"\x3e" + cubin()[19:], cubin(own=b"\4\5\xff\0")],
    ids=["empty", "not ELF", "cut short", "for x86", "a record that overruns"],
)
def test_other_bytes_are_refused(image):
    with pytest.raises(CubinError):
        read_cubin(image)


def test_an_image_in_memory_ends_with_its_table_of_sections():
    memory = ctypes.create_string_buffer(cubin() + b"what follows")
    assert image_at(ctypes.addressof(memory)) == cubin()

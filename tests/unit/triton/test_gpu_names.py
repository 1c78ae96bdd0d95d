"""GPUs by model name: what is read, what is refused, and when the table is loaded."""

import re
from pathlib import Path

import pytest

from tritonpack._catalog.catalog import Catalog
from tritonpack._catalog.toolkit import Toolkit
from tritonpack._errors import UsageError
from tritonpack._triton.nvidia.tables import GpuRow

from ...support.cli import run

NAMES = {
    "sm_37": ["K80", "Tesla K80"],
    "sm_52": ["Tesla M60", "GTX 980", "980", "GeForce GTX TITAN X"],
    "sm_60": ["P100", "Tesla P100-PCIE-16GB", "Quadro GP100"],
    "sm_61": ["TITAN Xp", "NVIDIA TITAN X (Pascal)", "Quadro P1000", "NVIDIA P106-100", "1080 Ti", "GRID P40-1Q"],
    "sm_70": ["Tesla V100-SXM2-16GB", "Tesla V100S-PCIE-32GB", "NVIDIA TITAN V", "GRID V100DX-16Q"],
    "sm_75": [
        "NVIDIA GeForce GTX 1660 SUPER",
        "Quadro RTX 4000",
        "NVIDIA T400 4GB",
        "NVIDIA GeForce MX450",
        "GeForce RTX 2070 Super with Max-Q Design",
        "GRID RTX6000P-6Q",
    ],
    "sm_80": [
        "NVIDIA A100-SXM4-80GB",
        "NVIDIA A100 80GB PCIe MIG 1g.10gb",
        "NVIDIA A100-SXM4-40GB MIG 1c.3g.20gb",
        "NVIDIA A30",
        "NVIDIA A800",
        "GRID A100-4C",
        "GRID A100D-1-10C",
        "CMP 170HX",
    ],
    "sm_86": ["NVIDIA GeForce RTX 3050 Ti Laptop GPU", "NVIDIA RTX A4000", "A1000", "NVIDIA A10G", "NVIDIA A40-8Q"],
    "sm_87": ["Orin (nvgpu)", "Jetson Orin Nano"],
    "sm_89": [
        "NVIDIA L40S",
        "RTX 4070",
        "4090",
        "NVIDIA RTX 4000 Ada Generation",
        "Quadro RTX 4000 Ada",
        "NVIDIA GeForce RTX 3050 A Laptop GPU",
        "NVIDIA RTX6000-Ada-12Q",
    ],
    "sm_90": ["NVIDIA H20", "NVIDIA H20-3e", "NVIDIA H100 80GB HBM3", "NVIDIA GH200 480GB", "NVIDIA GH200 144G HBM3e"],
    "sm_100": ["NVIDIA GB200"],
    "sm_103": ["NVIDIA B300 SXM6 AC"],
    "sm_110": ["NVIDIA Thor"],
    "sm_120": [
        "RTX5090",
        "NVIDIA GeForce RTX 5090 D v2",
        "NVIDIA RTX PRO 4000 Blackwell",
        "NVIDIA RTX PRO 5000 72GB Blackwell",
        "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition",
    ],
    "sm_121": ["NVIDIA GB10"],
    "gfx90a": ["MI210", "AMD Instinct MI250X/MI250"],
    "gfx942": ["AMD Instinct MI300X VF"],
    "gfx1100": ["AMD Radeon RX 7900 XTX"],
}


@pytest.fixture
def toolkit():
    return Catalog().toolkit


@pytest.mark.parametrize(("target", "name"), [(target, name) for target, names in NAMES.items() for name in names])
def test_a_name_is_read_however_it_is_written(toolkit, target, name):
    listed = f"GPU 3: {name} (UUID: GPU-5d3f1a10-0a40-4090-8b1c-a100c0ffee00)"
    for text in (name, name.lower(), name.upper(), name.replace(" ", "-"), re.sub("[ -]", "", name), listed):
        assert str(toolkit.parse_gpu(text)) == str(toolkit.find_gpu(text)) == target, text


def test_every_name_in_the_table_leads_to_its_own_row_alone(toolkit):
    for row in toolkit.gpu_name_table().products:
        assert {str(toolkit.parse_gpu(name)) for name in row.names} <= {row.target}


def test_the_table_agrees_with_cuda_toml(toolkit):
    without_rows = Toolkit(schema=1).with_gpu_names(toolkit.gpu_name_table)
    for row in toolkit.gpus:
        assert {without_rows.parse_gpu(name) for name in row.names} <= {row.gpu}


@pytest.mark.parametrize(
    "text",
    [
        *("", "NVIDIA", "NVIDIA Graphics Device", "999", "RTX 6090", "B2000", "A25 8GB", "A10 0", "NVIDIA L20X"),
        *("RTX 4000", "RTX 6000", "TITAN X", "GTX 860M", "T4 A100", "RTX 3090 Blackwell", "NVIDIA A10..."),
        *("Tesla 2050", "AMD A10", "Apple M4", "NVIDIA MI300X", "A100" + " SXM48GB" * 1000 + "?x"),
    ],
    ids=lambda text: text[:25],
)
def test_an_unknown_or_ambiguous_name_is_refused(toolkit, text):
    with pytest.raises(UsageError) as caught:
        toolkit.parse_gpu(text)
    assert "nvidia-smi --query-gpu=compute_cap --format=csv" in caught.value.hint


def test_part_of_a_name_is_answered_with_the_whole_ones():
    shown = " ".join(run("matrix", "--gpu", "NVIDIA RTX 4000", expect=2).err.split())
    assert "Quadro RTX 4000, RTX 4000 Ada" in shown


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("NVIDIA GeForce RTX 5090 with CUDA capability sm_120 is not compatible", "sm_120"),
        ("NVIDIA GeForce RTX 3050 and its L2 cache", "sm_86"),
        ("Quadro RTX 4000 Ada Generation is busy", "sm_89"),
        ("NVIDIA A100-SXM4-80GB', major=8, minor=0", "sm_80"),
        ("NVIDIA A10, 0 %, 23028 MiB", "sm_86"),
        ("Tesla P100 0 MiB", "sm_60"),
        ("NVIDIA A100-SXM...  On   | 00000000:07:00.0 Off |", "sm_80"),
        ("NVIDIA A10...  On", None),
        ("NVIDIA GeForce RTX 3050 ...    Off", None),
        ("NVIDIA RTX PRO 6000 Rubin", None),
        ("NVIDIA L20X is busy", None),
        ("NVIDIA driver on your system is too old", None),
        ("2080 bytes", None),
        ("", None),
    ],
)
def test_a_name_is_found_at_the_start_of_a_logs_words(toolkit, text, target):
    gpu = toolkit.find_gpu(text)
    assert (gpu and str(gpu)) == target


def test_a_users_own_names_are_read_and_win(monkeypatch):
    Path("mine").mkdir()
    Path("mine/cuda.toml").write_text(
        'schema = 1\ngpus = [{ capability = 130, names = ["Z-1", "Tesla Z2", "A30"], since = "13.0" }]\n'
    )
    monkeypatch.setenv("TRITONPACK_RECIPES", "mine")
    toolkit = Catalog().toolkit
    for text in ("z1", "NVIDIA Z1-SXM9-512GB", "Z2", "Tesla Z2 PCIe", "A30", "NVIDIA A30 24GB"):
        assert str(toolkit.parse_gpu(text)) == "sm_130", text
    assert str(toolkit.parse_gpu("A800")) == "sm_80"


def test_a_name_in_two_rows_is_refused():
    toolkit = Toolkit(schema=1, gpus=(GpuRow(80, ("Z1",), "11.0"), GpuRow(90, ("Z1",), "11.8")))
    with pytest.raises(UsageError):
        toolkit.parse_gpu("Z1")


def test_targets_and_the_rows_own_names_need_no_table(toolkit):
    lazy = Toolkit(schema=1, gpus=toolkit.gpus).with_gpu_names(lambda: pytest.fail("The table was read."))
    for text in ("sm_90", "9.0", "120", "gfx942", "H100", "NVIDIA GeForce RTX 4090"):
        assert lazy.parse_gpu(text) == toolkit.parse_gpu(text)

"""From the name that a user types to the GPU that the simulator shows."""

import tomllib

import pytest

from tritonpack._catalog.catalog import BUILT_IN, Catalog
from tritonpack._errors import UsageError
from tritonpack._simulator.gpu_models import describe_gpu

CATALOG = Catalog()
PRODUCTS = tomllib.loads((BUILT_IN / "tables/gpu-limits.toml").read_text())["products"]
UNKNOWN_PRODUCT = ["multiprocessors", "memory", "L2 cache", "clocks"]


@pytest.mark.parametrize(
    ("typed", "name", "multiprocessors", "shared_memory"),
    [
        (["T4", "t4", "tesla t4"], "Tesla T4", 40, 65536),
        (["A100", "a100-80gb", " A100 "], "NVIDIA A100-SXM4-80GB", 108, 166912),
        (["RTX 4090", "rtx4090", "4090", "RTX_4090", "geforce rtx 4090"], "NVIDIA GeForce RTX 4090", 128, 101376),
        (["H100", "GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-1)"], "NVIDIA H100 80GB HBM3", 132, 232448),
        (["h100-pcie"], "NVIDIA H100 PCIe", 114, 232448),
        (["RTX 5090"], "NVIDIA GeForce RTX 5090", 170, 101376),
        (["B200"], "NVIDIA B200", 148, 232448),
    ],
)
def test_a_gpu_model_is_found_however_it_is_typed(typed, name, multiprocessors, shared_memory):
    for text in typed:
        named = describe_gpu(text, CATALOG)
        gpu = named.description
        assert (named.name, named.typical, gpu.name) == (text, False, name)
        assert (gpu.multiprocessors, gpu.shared_memory_per_block_on_request) == (multiprocessors, shared_memory)
        assert "multiprocessors" not in named.guessed


def test_each_name_in_the_table_finds_its_own_row():
    for row in PRODUCTS:
        for text in (row["name"], *row.get("also", ())):
            named = describe_gpu(text, CATALOG)
            assert (named.description.name, named.gpu.number) == (row["name"], row["capability"])
            assert named.guessed == row.get("guessed", [])


def test_each_row_has_a_source_or_is_all_guesses_and_its_groups_add_up():
    for row in PRODUCTS:
        assert row.get("source") or row["guessed"] == UNKNOWN_PRODUCT
        assert sum(row.get("cluster_groups", ())) in (0, row["multiprocessors"])


@pytest.mark.parametrize(
    ("typed", "name", "capability"),
    [
        ("sm_89", "NVIDIA GeForce RTX 4090", 89),
        ("8.9", "NVIDIA GeForce RTX 4090", 89),
        ("SM80", "NVIDIA A100-SXM4-80GB", 80),
        ("sm_90a", "NVIDIA H100 80GB HBM3", 90),
        ("sm_101", "NVIDIA Thor", 101),
    ],
)
def test_an_architecture_means_its_typical_model(typed, name, capability):
    named = describe_gpu(typed, CATALOG)
    assert (named.typical, named.description.name, named.description.capability) == (True, name, capability)


@pytest.mark.parametrize(
    ("typed", "name", "shared_memory"),
    [
        ("A10", "NVIDIA A10", 101376),
        ("h100 nvl", "NVIDIA H100 NVL", 232448),
        ("2080ti", "NVIDIA GeForce RTX 2080 Ti", 65536),
        ("rtx 4090 laptop gpu", "NVIDIA GeForce RTX 4090 Laptop GPU", 101376),
        ("NVIDIA GeForce RTX 3060", "NVIDIA GeForce RTX 3060", 101376),
        ("sm_88", "NVIDIA sm_88", 101376),
    ],
)
def test_a_gpu_model_with_no_row_has_its_architectures_limits_and_guesses_the_rest(typed, name, shared_memory):
    named = describe_gpu(typed, CATALOG)
    assert (named.description.name, named.description.shared_memory_per_block_on_request) == (name, shared_memory)
    assert named.guessed == UNKNOWN_PRODUCT


@pytest.mark.parametrize(("typed", "more"), [("sm_72", ["shared memory", "threads"]), ("sm_107", ["shared memory"])])
def test_an_architectures_limits_can_be_guesses_too(typed, more):
    assert describe_gpu(typed, CATALOG).guessed == UNKNOWN_PRODUCT + more


@pytest.mark.parametrize(
    ("typed", "message", "hint"),
    [
        ("H1000", "knows by name", "Did you mean H100? "),
        ("RTX 4091", "knows by name", "Did you mean RTX 4090? "),
        ("T4,A100", "knows by name", "Put spaces between GPUs"),
        ("hopper", "knows by name", "Write its compute capability"),
        ("", "knows by name", "Write its compute capability"),
        ("\x1b[31m", r"'\x1b[31m' is not", "Write its compute capability"),
        ("sm_99", "not an architecture", "Choose from: sm_60"),
        ("MI300X", "is an AMD GPU", "`tritonpack verify WHEEL --kernels SCRIPT --require-gpu gfx942`"),
    ],
)
def test_a_bad_name_is_refused_with_advice(typed, message, hint):
    with pytest.raises(UsageError) as caught:
        describe_gpu(typed, CATALOG)
    assert message in caught.value.message
    assert caught.value.hint.startswith(hint)

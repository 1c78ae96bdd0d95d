"""The compatibility verdict, on tables small enough to check by eye."""

import pytest

from tritonpack._triton.code import Needs, TritonCode, read_source
from tritonpack._triton.compatibility import Cause, Compatibility, Triton
from tritonpack._triton.measurements import Abilities, Measurements, Support, Upstream
from tritonpack._triton.nvidia.tables import GpuRow, NvidiaTables
from tritonpack._triton.payload import Layout, needed_files
from tritonpack._triton.platform import Gpu, Machine, Platform, gpu_list
from tritonpack._triton.versions import Cuda

LINUX, ARM, WINDOWS = Platform("linux", "x86_64"), Platform("linux", "aarch64"), Platform("windows", "x86_64")
TABLES = NvidiaTables(
    drivers={"11": "450.80.02", "12": "525", "13": "580"},
    windows_drivers={"11": "452.39", "12": "527.41"},
    launch_ex_driver="520",
    gpus=(GpuRow(70, (), "11.0", "13.0"), GpuRow(80, (), "11.0"), GpuRow(90, (), "12.0"), GpuRow(120, (), "12.8")),
)
NEEDS = Needs(ptx_rule="rule", second_ptxas_from=100, tensor_map=True)
MEASURED = Measurements(
    "triton",
    "3.3.1",
    Upstream(
        platform="linux x86_64",
        assemblers={"ptxas": "12.3", "ptxas-blackwell": "12.8"},
        second_ptxas_from=100,
        gpus=(80, 90, 120),
        ptx_rule="rule",
    ),
    {
        Cuda(11, 8): Support(gpus=(80,), header="12.1"),
        Cuda(12, 1): Support(gpus=(80, 90)),
        Cuda(12, 8): Support(gpus=(80, 90, 120)),
        Cuda(13, 0): Support(error="too new"),
    },
)


def compatibility(measurements=MEASURED, **changes):
    return Compatibility(Triton("triton", "3.3.1", LINUX, NEEDS)._replace(**changes), measurements, TABLES)


def machine(*capabilities, driver=None):
    return Machine(tuple(map(Gpu.sm, capabilities)), driver)


@pytest.mark.parametrize(
    ("changes", "measured"),
    [
        ({}, True),
        ({"needs": None}, True),
        ({"version": "3.3.1+cu128", "name": "Triton"}, True),
        ({"version": "3.3.0"}, False),
        ({"version": "3.3.1.dev1"}, False),
        ({"version": "3.3.1.post2"}, False),
        ({"version": "3.3.1+cu128.git1234"}, False),
        ({"name": "fbtriton"}, False),
        ({"needs": NEEDS._replace(ptx_rule="patched")}, False),
        ({"platform": ARM}, False),
        ({"platform": WINDOWS}, False),
        ({"measurements": MEASURED._replace(borrowed=True)}, False),
    ],
    ids=str,
)
def test_only_the_very_release_that_was_measured_gets_a_measured_verdict(changes, measured):
    verdict = compatibility(**changes).with_cuda(Cuda(12, 8))
    assert (verdict.measured, gpu_list(verdict.supported)) == (measured, "sm_80, sm_90, sm_120")


@pytest.mark.parametrize(
    ("first", "second", "measured", "gpus"),
    [
        ("12.3", "12.8", True, "sm_80, sm_90, sm_120"),
        ("12.1", "12.8", True, "sm_80, sm_90, sm_120"),
        ("11.8", "12.8", True, "sm_80, sm_120"),
        ("12.3", "12.3", False, "sm_80, sm_90"),
        ("12.9", "12.9", False, "sm_80, sm_90, sm_120"),
        ("12.8", "13.0", True, "sm_80, sm_90"),
    ],
)
def test_each_gpu_goes_by_its_own_assembler(first, second, measured, gpus):
    verdict = compatibility().verdict({"ptxas": Cuda.parse(first), "ptxas-blackwell": Cuda.parse(second)})
    assert (verdict.measured, gpu_list(verdict.supported)) == (measured, gpus)


@pytest.mark.parametrize(
    ("changes", "cuda_version", "certain"),
    [
        ({}, "13.0", True),
        ({"platform": ARM}, "13.0", True),
        ({}, "13.4", False),
        ({"version": "3.3.0"}, "13.0", False),
        ({"name": "fork"}, "13.0", False),
        ({"needs": NEEDS._replace(ptx_rule="patched")}, "13.0", None),
        ({"version": "3.4.0"}, "13.0", None),
        ({"version": "3.4.0", "needs": NEEDS._replace(newest_cuda_major=12)}, "13.0", True),
    ],
    ids=str,
)
def test_a_refusal_is_certain_only_for_the_code_that_was_measured_or_read(changes, cuda_version, certain):
    verdict = compatibility(**changes).with_cuda(Cuda.parse(cuda_version))
    refusal = verdict.incompatibility(Cause.ASSEMBLER)
    assert (refusal and refusal.certain) is certain
    assert refusal is None or ("estimate" in refusal.reason) != certain
    assert bool(verdict.supported) == (certain is None) and bool(verdict.worth_proving) == (not certain)


@pytest.mark.parametrize(
    ("changes", "cuda_version", "wanted", "incompatibilities"),
    [
        ({}, "12.1", machine(80, 90, driver="525"), []),
        ({}, "12.1", machine(120), [(Cause.GPU, True)]),
        ({}, "12.1", machine(70), [(Cause.MATMUL, True)]),
        ({}, "12.1", machine(61), [(Cause.GPU, False)]),
        ({"version": "3.3.0"}, "12.1", machine(120), [(Cause.GPU, True)]),
        ({"version": "3.3.0"}, "12.1", machine(70), [(Cause.MATMUL, False)]),
        ({}, "12.1", machine(80, driver="470"), [(Cause.DRIVER, True)]),
        ({}, "11.8", machine(80, driver="450"), []),
        ({}, "11.8", machine(80, driver="450.36"), [(Cause.DRIVER, True)]),
        ({}, "12.1", machine(80, driver="526"), []),
        ({"platform": WINDOWS}, "12.1", machine(80, driver="526"), [(Cause.DRIVER, True)]),
        ({"platform": WINDOWS}, "11.8", machine(80, driver="451"), [(Cause.DRIVER, True)]),
        ({"platform": WINDOWS}, "12.1", machine(80, driver="527.41"), []),
        ({"needs": NEEDS._replace(launch_ex=True)}, "11.8", machine(80, driver="470"), [(Cause.DRIVER, True)]),
        ({"needs": NEEDS._replace(launch_ex=True, launch_fallback=True)}, "11.8", machine(80, driver="470"), []),
        ({"needs": NEEDS._replace(launch_ex=True)}, "11.8", machine(80, driver="520"), []),
    ],
    ids=str,
)
def test_the_incompatibilities_with_a_machine(changes, cuda_version, wanted, incompatibilities):
    verdict = compatibility(**changes).with_cuda(Cuda.parse(cuda_version), wanted)
    assert [(found.cause, found.certain) for found in verdict.incompatibilities] == incompatibilities


def test_a_proof_outranks_every_expectation():
    verdict = compatibility(name="fork").verdict(
        {"ptxas": Cuda(13, 0)}, machine(80), Abilities(frozenset([Gpu.sm(80)]), {})
    )
    assert (verdict.measured, gpu_list(verdict.supported), verdict.incompatibilities) == (True, "sm_80", ())


def test_the_published_wheel_needs_the_driver_of_the_assembler_that_a_gpu_goes_to():
    upstream = Upstream(assemblers={"ptxas": "12.8", "ptxas-blackwell": "13.0"}, second_ptxas_from=90, gpus=(80, 90))
    published = compatibility(MEASURED._replace(upstream=upstream), needs=None)
    assert [published.as_published(machine(gpu, driver="550")).fits for gpu in (80, 90)] == [True, False]


@pytest.mark.parametrize("cuda_version", ["11.8", "11.7"])
def test_cuda_11_borrows_a_header_whether_or_not_the_cuda_version_was_measured(cuda_version):
    assert compatibility().with_cuda(Cuda.parse(cuda_version)).substitutes == {"header": Cuda(12, 1)}


@pytest.mark.parametrize(
    ("body", "newest"),
    [
        ("if major == 12: return 80\n    if major == 11: return 70\n    raise RuntimeError('no')", 12),
        ("if major == 12: return 80\n    raise RuntimeError('got ' + str(major))", 12),
        ("if major == 12: return 80\n    if major >= 13: return 90\n    raise RuntimeError('no')", None),
        ("if major == 12: return 80\n    if major in (13, 14): return 90\n    raise RuntimeError('no')", None),
        ("if major == 12: return 80\n    if 13 == major: return 90\n    raise RuntimeError('no')", None),
        ("if major == 12: return 80\n    return 90", None),
        ("if major ==", None),
    ],
)
def test_the_newest_cuda_that_a_triton_accepts_is_read_from_its_code(body, newest):
    assert needs_of(f"def ptx_get_version(major):\n    {body}\n").newest_cuda_major == newest


@pytest.mark.parametrize(
    ("body", "first"),
    [
        ("return 'ptxas-blackwell' if arch >= 100 else 'ptxas'", 100),
        ("if arch < 90:\n        return ptxas\n    return ptxas_blackwell", 90),
        ("return ptxas_blackwell if arch > 90 else ptxas", 91),
        ("return ptxas  # no longer ptxas-blackwell if arch >= 100", None),
    ],
)
def test_which_gpus_go_to_the_second_assembler_is_read_from_its_code(body, first):
    assert needs_of(f"def get_ptxas(arch):\n    {body}\n").second_ptxas_from == first


def needs_of(source):
    name = "backends/nvidia/compiler.py"
    return TritonCode("triton", [name], {name: read_source(name, source.encode())}).needs


@pytest.mark.parametrize(("platform", "ptxas"), [(LINUX, "root/bin/ptxas"), (WINDOWS, "root/bin/ptxas.exe")])
def test_the_slots_of_each_platform(platform, ptxas):
    assert list(needed_files(Layout("root", ("ptxas",)), platform).values()) == [
        ("ptxas", ptxas, True),
        ("libdevice", "root/lib/libdevice.10.bc", False),
        ("header", "root/include/cuda.h", False),
    ]


@pytest.mark.parametrize(
    ("text", "name"),
    [("sm90a", "sm_90"), ("12.0", "sm_120"), ("GFX90A", "gfx90a"), ("gfx942:xnack-", "gfx942"), ("H100", "None")],
)
def test_gpus_of_either_vendor(text, name):
    assert str(Gpu.of_target(text)) == name

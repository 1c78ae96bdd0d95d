"""What `verify` makes of each kind of Triton, assembler, GPU and driver."""

from pathlib import Path

import pytest

from tritonpack._wheels.file_facts import gather

from ...support import binaries
from ...support.cli import run
from ...support.wheels import HEADER, LIBDEVICE, LIBTRITON, PTXAS, ROOT, Wheel

HERE, RECIPE = Path(), Path("recipes/triton-9.1.0.toml")
COMPILER, DRIVER = f"{ROOT}/compiler.py", f"{ROOT}/driver.py"
OLD_ROOT = "triton/third_party/cuda"
NEW_ONLY = ("triton/backends/", "triton/runtime", f"{Wheel().dist_info}/entry_points")


def verify(wheel, *flags):
    return run("verify", wheel.write(HERE), *flags, "--json")


@pytest.mark.parametrize(
    ("version", "line", "status", "gpus"),
    [
        ("9.1.0", "11.8", "pass", [80, 89]),
        ("9.1.0", "12.8", "pass", [80, 89, 90, 120]),
        ("9.1.0", "13.0", "fail", []),
        ("9.1.0", "14.0", "fail", []),
        ("9.1.7", "12.8", "warn", [80, 89, 90, 120]),
        ("9.1.7", "13.0", "fail", []),
        ("9.1.0.dev1", "12.1", "warn", [80, 89, 90]),
        ("9.7.0", "12.1", "warn", [80, 89, 90]),
        ("9.7.0", "13.0", "warn", [80, 89, 90, 120]),
    ],
)
def test_a_combination_is_measured_estimated_or_refused(version, line, status, gpus):
    wheel = Wheel(version=version, cuda_version=line)
    wheel.files[HEADER] = binaries.header()
    result = verify(wheel)
    assert (result.checks["fit.ptxas"]["status"], result.wheel["gpus"]) == (status, [f"sm_{gpu}" for gpu in gpus])


def test_a_fork_that_chooses_its_ptx_differently_is_not_held_to_the_measurements():
    # The fingerprint of the fake Triton's own rule, as released recipes hold it.
    RECIPE.write_text(RECIPE.read_text().replace("[upstream]", '[upstream]\nptx_rule = "8bc7c4e1c3b5"'))
    assert [verify(Wheel(cuda_version=line)).checks["fit.ptxas"]["status"] for line in ("12.8", "13.0")] == [
        "pass",
        "fail",
    ]
    forks = [Wheel(cuda_version=line).edit(COMPILER, "return 80", "return 81") for line in ("12.8", "13.0")]
    assert [verify(fork).checks["fit.ptxas"]["status"] for fork in forks] == ["warn", "warn"]


@pytest.mark.parametrize(
    ("launcher", "driver", "status"),
    [
        ("cuLaunchKernel(", "470", "pass"),
        ("cuLaunchKernelEx(", "470", "fail"),
        ("cuLaunchKernelEx(", "520", "pass"),
        ("cuLaunchKernelEx( or cuLaunchKernel(", "470", "pass"),
        ("cuLaunchKernel(", "450.36", "fail"),
    ],
)
def test_a_driver_must_load_the_kernels_and_have_the_launch_call(launcher, driver, status):
    wheel = Wheel(cuda_version="11.8").edit(DRIVER, "cuLaunchKernel(function", "launch(function")
    wheel.edit(DRIVER, "HERE =", f"LAUNCHER = {launcher!r}\nHERE =")
    assert verify(wheel, "--max-driver", driver).checks["fit.driver"]["status"] == status


@pytest.mark.parametrize("spelling", ['os.path.join("third_party", "cuda")', '"third_party/cuda"'])
def test_the_layout_of_triton_2_is_read_from_the_code(spelling):
    wheel = Wheel()
    moved = {name.replace(ROOT, OLD_ROOT): wheel.files[name] for name in (PTXAS, LIBDEVICE, HEADER)}
    wheel.files = {name: data for name, data in wheel.files.items() if not name.startswith(NEW_ONLY)} | moved
    wheel.files["triton/__init__.py"] = b"from . import compiler\n"
    wheel.files["triton/compiler.py"] = f"import os\nTOOLS = {spelling}\n".encode()
    assert verify(wheel).checks["payload.ptxas.present"] == {
        "id": "payload.ptxas.present",
        "status": "pass",
        "message": f"{OLD_ROOT}/bin/ptxas",
        "hint": "",
        "symptom": "",
    }
    built = run("build", "--from", wheel.filename, "--triton", "9.1.0", "--cuda", "12.8", expect=2)
    assert f"looks in {OLD_ROOT}" in built.err


@pytest.mark.parametrize(
    ("later", "built_for"), [(b"", "3.11 or older"), (b"\0PyType_FromMetaclass\0", "3.12 or newer")]
)
def test_a_nanobind_libtriton_is_read_to_its_last_mark(later, built_for):
    chunks = [binaries.library(), b"_ZN8nanobind", bytes(999), later[:9], later[9:]]
    assert str(gather(LIBTRITON, lambda: chunks).built_for) == f"Python {built_for}"

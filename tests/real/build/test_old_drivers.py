"""Triton 3.4 to 3.6 on a driver without cuLaunchKernelEx, with and without our edit."""

from pathlib import Path

import pytest

from ...support import launches
from ...support.cli import run

BUILD = ("build", "--cuda", "11.8", "--json", "--check", "static", "--triton")
CALLS = """
@triton.jit
def store(out):
    tl.store(out, 1.0)

def launch(gpu, **options):
    machine.use(gpu)
    store[(4, 2)](Tensor(0x7000, tl.float32), **options)
    return machine.driver.launches.pop().call

yield attempt(launch, "sm_80")
yield attempt(launch, "sm_80", launch_cooperative_grid=True)
yield attempt(launch, "sm_80", launch_pdl=True)
yield attempt(launch, "sm_90", num_ctas=2)
yield machine.driver.launches
"""


@pytest.mark.parametrize("flags", [["3.4.0"], ["3.5.1"], ["3.6.0"], ["3.6.0", "--standalone"]], ids=" ".join)
def test_each_kind_of_launch_falls_back_or_says_why_it_cannot(flags):
    # No ptxas of CUDA 11 compiles a cluster, so the edited launcher is given a newer one.
    site = launches.unpack(Path(run(*BUILD, *flags, expect=0).wheel["path"]), ptxas_from="12.8")
    plain, cooperative, dependent, cluster, left = launches.run(site, CALLS, driver="470")
    assert [plain, cooperative, dependent] == ["cuLaunchKernel", "cuLaunchCooperativeKernel", "cuLaunchKernel"]
    assert "needs a cluster launch" in cluster and left == []
    assert launches.run(site, CALLS, driver="525")[:4] == ["cuLaunchKernelEx"] * 4


def test_without_the_edit_the_wheel_claims_a_newer_driver():
    wheel = run(*BUILD, "3.6.0", "--no-launch-fallback", expect=0).wheel
    assert (wheel["oldest_driver"], wheel["transforms"]) == ("520", ["toolchain stamp (language/_toolchain.py)"])
    result = run("verify", wheel["path"], "--max-driver", "470", "--json", expect=1)
    assert "cuLaunchKernelEx" in result.checks["fit.driver"]["message"]

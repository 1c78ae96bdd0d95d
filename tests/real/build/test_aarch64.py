"""A wheel for aarch64, proven under QEMU."""

from ...support import foreign
from ...support.cli import run


def test_a_standalone_wheel_passes_the_proof():
    python = foreign.python("linux-aarch64")
    result = run(
        "build", "--triton", "3.8.0", "--cuda", "13.0", "--standalone", "--interpreter", python, "--json", expect=0
    )
    assert result.wheel["file"].endswith("aarch64.whl") and result.wheel["emulator"] == "QEMU"
    assert {"compile.kernel", "compile.header", "compile.launch"} <= result.with_status("pass")
    assert "not tried under QEMU" in result.checks["compile.gluon"]["message"]
    assert {"sm_90", "sm_110", "sm_121"} <= set(result.wheel["gpus"]) and not result.wheel["estimated"]

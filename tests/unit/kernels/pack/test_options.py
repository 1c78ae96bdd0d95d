"""What `pack` refuses before it runs anything. tests/real/kernels/test_pack.py makes and uses packs."""

from pathlib import Path

import pytest

from ....support.cli import run


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        (("--name", "my kernels", "--gpu", "T4"), 2, "is not a project's name"),
        (("--name", "Triton", "--gpu", "T4"), 2, "would remove Triton"),
        (("--name", "k", "--gpu", "T4", "--wheel-version", "new"), 2, "'new' is not a version"),
        (("--name", "k"), 2, "either --gpu or --on-gpu"),
        (("--name", "k", "--gpu", "T4", "--on-gpu"), 2, "either --gpu or --on-gpu"),
        (("--name", "k", "--on-gpu"), 5, "--on-gpu needs a GPU"),
        (("--name", "k", "--gpu", "T4", "--out", "file/dist"), 2, "Cannot write to file/dist"),
        (("--gpu", "T4"), 2, "--name"),
    ],
)
def test_bad_options_run_nothing(flags, code, said, no_gpu):
    Path("file").touch()
    assert said in run("pack", *flags, "--", "touch", "ran", expect=code).err
    assert not Path("ran").exists()


def test_a_command_with_no_kernel_makes_no_wheel():
    assert "No wheel was made" in run("pack", "--name", "k", "--gpu", "T4", "--", "true", expect=1).out

"""`measure`, on the fake Triton. Its ptxas compiles up to sm_89 for CUDA 11, and up to sm_120 after that."""

import re
import tomllib
from pathlib import Path

import pytest

from tritonpack._catalog.toolkit import Toolkit
from tritonpack._triton.versions import Cuda

from ...support import binaries
from ...support.cli import run
from ...support.wheels import ARCH, ROOT, Wheel

pytestmark = pytest.mark.slow

FORK = Path("own/fork.toml")
HAND_WRITTEN = """\
# Our fork.
schema = 1
version = "9.1.0"  # as upstream
layout = "triton/backends/nvidia"
release = [{{ path = "{wheel}" }}]
"""


@pytest.fixture(autouse=True)
def only_the_fake_cuda_versions(monkeypatch):
    monkeypatch.setattr(Toolkit, "cuda_versions", property(lambda self: sorted(map(Cuda.parse, binaries.VERSIONS))))


def fork(text="", encoding="utf-8", newline="\n"):
    wheel = Wheel("fork", cuda_version="12.1").edit(
        f"{ROOT}/compiler.py", "    name = get", "    assert arch != 86\n    name = get"
    )
    written = HAND_WRITTEN.format(wheel=wheel.write(FORK.parent).name)
    FORK.write_text(written + text, encoding=encoding, newline=newline)
    run("lock", "--recipe", FORK, expect=0)
    return written


def test_a_fork_is_measured_and_then_checked_by_that():
    written = fork('measured_as = "3.6.0"\n')
    (recipe,) = run("measure", "--recipe", FORK, "--json", expect=0).json["recipes"]
    assert recipe["status"] == "written" and not any(pair["estimated"] for pair in recipe["pairs"])
    assert FORK.read_text().startswith(written)
    measured = tomllib.loads(FORK.read_text())
    assert "measured_as" not in measured
    assert (measured["upstream"]["name"], measured["upstream"]["platform"]) == ("fork", f"linux {ARCH}")
    assert measured["upstream"]["assemblers"] == {"ptxas": "12.1", "ptxas-blackwell": "12.1"}
    assert measured["cuda"]["11.8"]["gpus"][-4:] == [75, 80, 87, 89] and measured["cuda"]["11.8"]["header"] == "12.1"
    built = run("build", "--recipe", FORK, "--cuda", "11.8", "--check", "static", "--json", expect=0).wheel
    assert "sm_86" not in built["gpus"] and not built["estimated"]
    assert "unchanged" in run("measure", "--recipe", FORK, "--check", expect=0).out


def test_one_cuda_version_is_added_to_the_rest():
    fork()
    assert "no measurements of its own" in run("measure", "--recipe", FORK, "--cuda", "12.8", expect=2).err
    run("measure", "--recipe", FORK, expect=0)
    whole = FORK.read_text().replace('"12.1" = { gpus = [', '"12.1" = { gpus = [1, ')
    FORK.write_text(re.sub(r'"11.8" = .*\n', "", whole))
    assert "Leave out --feature" in run("measure", "--recipe", FORK, "--cuda", "11.8", "--feature", "fp8", expect=2).err
    run("measure", "--recipe", FORK, "--cuda", "cu118", expect=0)
    assert FORK.read_text() == whole


def test_a_recipe_measured_before_its_release_was_recorded_has_not_drifted():
    fork()
    run("measure", "--recipe", FORK, "--feature", "none", expect=0)
    text, removed = re.subn(r'release = "[0-9a-f]{12}"\n', "", FORK.read_text())
    FORK.write_text(text)
    assert removed and "unchanged" in run("measure", "--recipe", FORK, "--feature", "none", "--check", expect=0).out


def test_check_reports_a_difference_and_writes_nothing():
    before = Path("recipes/triton-9.1.0.toml").read_bytes()
    result = run("measure", "--triton", "9.1.0", "--check", expect=1)
    assert "drifted" in result.out and "- gpus = [80, 89, 90]" in result.out
    assert Path("recipes/triton-9.1.0.toml").read_bytes() == before


def test_check_of_one_feature_leaves_the_others_out_of_account():
    fork()
    run("measure", "--recipe", FORK, expect=0)
    run("measure", "--recipe", FORK, "--check", "--feature", "fp8", expect=0)
    FORK.write_text(FORK.read_text().replace("fp8 = [", "fp8 = [50, ", 1))
    run("measure", "--recipe", FORK, "--check", "--feature", "none", expect=0)
    result = run("measure", "--recipe", FORK, "--check", "--feature", "fp8", "--json", expect=1)
    assert len(result.json["recipes"][0]["changes"]) == 2


def test_an_earlier_section_is_replaced_in_a_file_as_windows_saves_it():
    earlier = (
        '\n# Measured by scripts/measure.py, which rewrites everything from here on.\n[cuda]\n"12.1" = { gpus = [1] }\n'
    )
    written = fork(earlier, "utf-16", "\r\n")
    run("measure", "--recipe", FORK, expect=0)
    text = FORK.read_bytes().decode()
    assert text.startswith(written.replace("\n", "\r\n")) and text.count("# Measured by") == 1 and "[1]" not in text


def test_what_cannot_be_measured_is_refused_before_any_download(index, monkeypatch):
    assert "no published wheel to measure" in run("measure", "--triton", "2.0.0+c8bfe3f548", expect=2).err
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "no-such-compiler" in run("measure", "--triton", "9.1.0", expect=5).err
    assert not index.downloads


def test_a_comment_in_a_legacy_code_page_is_kept():
    fork("# 编译失败\n", encoding="gbk")
    run("measure", "--recipe", FORK, expect=0)
    assert "# 编译失败\n" in FORK.read_text(encoding="gbk")

"""The published Triton's own files, built again in an image whose setuptools is 49.2.1."""

import json
import os
import subprocess
from pathlib import Path

from ..support import published, repositories
from ..support.cli import run
from ..support.wheels import LIBTRITON, read_all

BUILD = ("build", "--recipe", "recipe.toml", "--python", "3.11", "--json")


def prepare(version, image, layout, cuda_folder):
    files = read_all(published.triton(version, Path.cwd()))
    Path("core").write_bytes(files[LIBTRITON])
    subprocess.run(["strip", "--strip-unneeded", "core"], check=True)  # Less to copy and compress.
    files = {name: data for name, data in files.items() if "proton" not in name and "profiler" not in name}
    tree = repositories.tree_from(
        files | {LIBTRITON: Path("core").read_bytes()}, version=version, library="libextension.so"
    )
    commit = repositories.commit(Path("repository"), tree)
    Path("recipe.toml").write_text(
        f'schema = 1\nname = "pytorch-triton"\nversion = "{version}"\nmeasured_as = "{version}"\nlayout = "{layout}"\n'
        f'repository = "{Path("repository").absolute().as_uri()}"\ncommit = "{commit}"\n'
        + repositories.SOURCE_SECTION.format(image=image, cuda_folder=cuda_folder)
    )
    run("lock", "--recipe", "recipe.toml", expect=0)
    return commit


def check_both_ways(commit, layout, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "tritonpack._build.source.compile._PREPARE", "pip install --no-index /wheelhouse/cmake* /wheelhouse/ninja*"
        )
        (error,) = run(*BUILD, "--cuda", "11.8", expect=4).json["errors"]
    assert "dropped by setuptools 49.2.1" in error["message"] and "62.3" in error["hint"]
    assert all(
        f"{layout}/{name}" in error["message"] for name in ("bin/ptxas", "lib/libdevice.10.bc", "include/cuda.h")
    )
    assert os.listdir("dist") == []

    result = run(*BUILD, "--cuda", "11.8", expect=0)
    assert result.wheel["file"].startswith("pytorch_triton-") and "manylinux2014_x86_64" in result.wheel["file"]
    assert {"compile.kernel", "compile.header", "wheel.manylinux"} <= result.with_status("pass")
    files = read_all(result.wheel["path"])
    assert files[f"{layout}/bin/ptxas"] == published.nvidia_file("11.8", "ptxas")
    assert files["triton/_C/libextension.so"].startswith(b"\x7fELF")
    compilation = json.loads(next(data for name, data in files.items() if name.endswith("tritonpack.json")))["core"][
        "compilation"
    ]
    assert (compilation["commit"], compilation["tools"]["setuptools"], compilation["tools"]["wheel"]) == (
        commit,
        "80.9.0",
        "0.45.1",
    )


def test_the_incident_end_to_end(containers, image, monkeypatch):
    layout = "triton/third_party/cuda"
    check_both_ways(prepare("2.0.0", image, layout, f"python/{layout}"), layout, monkeypatch)


def test_the_3x_layout_and_a_second_cuda_version_without_a_container(containers, image, monkeypatch):
    layout = "triton/backends/nvidia"
    check_both_ways(prepare("3.1.0", image, layout, "third_party/nvidia/backend"), layout, monkeypatch)
    assert len(containers()) == 2
    assert run(*BUILD, "--cuda", "12.4", expect=0).wheel["tools"]["ptxas"] == "12.4.131"
    assert len(containers()) == 2

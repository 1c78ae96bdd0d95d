"""The container step, with a small tree."""

import hashlib
import json
import re
import signal
import subprocess
import tarfile
import time
import zipfile
from pathlib import Path

import pytest

from tritonpack._build.source import build_log

from ..support import repositories
from ..support.cli import COMMAND, run
from ..support.wheels import read_all

REPOSITORY = Path("repository")
INSPECT = """
facts = {
    "interfaces": [line.split(":")[0].strip() for line in open("/proc/net/dev").readlines()[2:]],
    "env": dict(os.environ),
    "writable": [folder for folder in ("/inputs", "/wheelhouse", "/tritonpack") if os.access(folder, os.W_OK)],
    "visible": [path for path in ("/host", "../.git", "/inputs/llvm/lib/marker") if os.path.exists(path)],
    "cache_hits": subprocess.getoutput("ccache --print-stats"),
    "patched": open("../extension.cc").read(),
}
json.dump(facts, open("triton/facts.json", "w"))
"""
PATCH = "--- a/extension.cc\n+++ b/extension.cc\n@@ -1,3 +1,3 @@\n #include <string>\n \n-{0}\n+{1}\n"
# The test image has Python 3.9 and 3.11, and only the second has `build`.
AS_UPSTREAM = """
profiles = ["clang-21", "plugins"]
pythons = ["3.9+"]
inputs = [{ name = "llvm", path = "llvm.zip", checksum = { file = "llvm-info.json", key = "sha256sum.x64" } }]
requires = [
    "build==1.3.0", "packaging==25.0", "pyproject_hooks==1.2.0", "tomli==2.2.1", "importlib_metadata==8.7.0",
    "zipp==3.23.0", """
# The limit ends this endless compile with SIGKILL, as the kernel's out-of-memory killer would.
KILL_CLANG = """
open("/tmp/endless.cc", "w").write("static_assert([] { int i = 0; while (!i) {} return i; }());")
os.system("ulimit -t 1; clang++ -c -fconstexpr-steps=2000000000 /tmp/endless.cc")
"""
LOAD_PLUGIN = "import libtriton; print(libtriton.load_plugin(b'./libplugin.so'))"


def build(recipe, *flags, expect=0):
    return run("build", "--recipe", recipe, "--python", "3.11", "--cuda", "12.8", "--json", *flags, expect=expect)


def at_commit(recipe, files):
    run("lock", "--recipe", recipe, expect=0)
    return "--commit", repositories.commit(REPOSITORY, files)


def test_the_build_is_cut_off_and_gets_only_what_the_recipe_lists(recipe, containers, monkeypatch):
    Path("bundle/lib").mkdir(parents=True)
    Path("bundle/lib/marker").touch()
    with tarfile.open("recipes/llvm.tar.gz", "w:gz") as tar:
        tar.add("bundle")
    line = (REPOSITORY / "extension.cc").read_text().splitlines()[-1]
    for name, old, new in (("1.patch", "hello", "first"), ("2.patch", "first", "second")):
        Path("recipes", name).write_text(PATCH.format(line.replace("hello", old), line.replace("hello", new)))
    recipe.write_text(
        recipe.read_text() + 'patches = ["1.patch", "2.patch"]\ninputs = [{ name = "llvm", path = "llvm.tar.gz" }]'
    )
    for name in ("DEBUG", "CIBW_ENVIRONMENT_PASS_LINUX", "TRITON_PTXAS_PATH"):
        monkeypatch.setenv(name, "DEBUG")

    wheel = build(recipe, *at_commit(recipe, repositories.settings(hook=INSPECT)), "--jobs", "3").wheel
    facts = json.loads(read_all(wheel["path"])["triton/facts.json"])
    assert (facts["interfaces"], facts["writable"], facts["visible"]) == (["lo"], [], ["/inputs/llvm/lib/marker"])
    assert not {"DEBUG", "TRITON_PTXAS_PATH", "TRITONPACK_CACHE_DIR"} & set(facts["env"])
    assert (facts["env"]["MAX_JOBS"], facts["env"]["QUOTED"]) == ("3", "a 'b' $(c)")
    assert "second" in facts["patched"]
    assert run("rebuild", wheel["path"], "--json", expect=0).json["identical"]


def test_a_ref_is_recorded_and_dated_and_the_compiler_cache_outlives_the_container(recipe, containers):
    run("lock", "--recipe", recipe, expect=0)
    first = build(recipe, "--ref", "main").wheel
    commit = repositories.commit(REPOSITORY, repositories.settings("9.1.1"), date="2026-12-02T09:00:00Z")
    second = build(recipe, "--ref", "main").wheel
    assert first["version"].startswith("9.1.0.dev20261201100000+cu128.git")
    assert (second["version"], second["commit"]) == (f"9.1.1.dev20261202090000+cu128.git{commit[:8]}", commit)
    assert b'"ref": "main"' in read_all(second["path"])[f"triton-{second['version']}.dist-info/tritonpack.json"]

    (REPOSITORY / "python/settings.json").write_bytes(repositories.settings(hook=INSPECT)["python/settings.json"])
    facts = json.loads(read_all(build(recipe, "--checkout", REPOSITORY).wheel["path"])["triton/facts.json"])
    assert re.search(r"(direct|preprocessed)_cache_hit\t[1-9]", facts["cache_hits"])
    assert len(containers()) == 3
    build(recipe, "--checkout", REPOSITORY, "--offline", "--out", "again")
    assert len(containers()) == 3


def test_an_archive_is_built_and_a_later_failure_costs_no_second_compile(recipe, containers):
    broken = {"third_party/nvidia/backend/driver.c": b'#include "cuda.h"\nUnknown map;'}
    repositories.commit(REPOSITORY, broken)
    repositories.git(REPOSITORY, "archive", "--prefix=triton/", "--output=../recipes/source.tar.gz", "HEAD")
    recipe.write_text(recipe.read_text() + 'archive = { path = "source.tar.gz" }')
    run("lock", "--recipe", recipe, expect=0)
    for _ in range(2):
        assert build(recipe, expect=1).with_status("fail") == {"compile.header"}
    assert len(containers()) == 1


def test_a_compile_error_shows_the_first_real_error_and_the_log(recipe):
    flags = at_commit(recipe, {"extension.cc": b"#include <Python.h>\n"})
    (error,) = build(recipe, *flags, expect=4).json["errors"]
    assert "extension.cc:1:10: fatal error: Python.h: No such file" in error["message"]
    assert "ninja: build stopped" in Path(error["hint"].partition(" in ")[2][:-1]).read_text()
    assert [finding["id"] for finding in error["findings"]] == ["compiler.python-h"]


def test_a_killed_compiler_is_called_out_of_memory(recipe):
    # The compiler proper dies of SIGKILL, as under the kernel's out-of-memory killer.
    hook = "open('/tmp/cc1plus', 'w').write('#!/bin/sh\\nkill -9 $$'); os.chmod('/tmp/cc1plus', 0o755)\n"
    hook += "subprocess.check_call(['c++', '-B/tmp', '-c', '../extension.cc'])"
    (error,) = build(recipe, *at_commit(recipe, repositories.settings(hook=hook)), expect=4).json["errors"]
    assert "ran out of memory" in error["message"] and "--jobs" in error["hint"]


def test_a_changed_nvidia_file_fails_the_build(recipe):
    hook = "open('triton/backends/nvidia/include/cuda.h', 'a').write('// downloaded over')"
    (error,) = build(recipe, *at_commit(recipe, repositories.settings(hook=hook)), expect=4).json["errors"]
    assert "changed NVIDIA's files: triton/backends/nvidia/include/cuda.h" in error["message"]


def test_a_pin_that_did_not_take_effect_fails_the_build(recipe, monkeypatch):
    monkeypatch.setattr("tritonpack._build.source.compile._PREPARE", "pip install --no-index /wheelhouse/[cns]*")
    (error,) = build(recipe, *at_commit(recipe, {}), expect=4).json["errors"]
    assert "used wheel 0.37.1, not the pinned 0.45.1" in error["message"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_container(recipe, containers, stop):
    hook = "open('/compiler-cache/started', 'w').close(); __import__('time').sleep(600)"
    flags = at_commit(recipe, repositories.settings(hook=hook))
    command = [*COMMAND, "build", "--recipe", recipe, "--python", "3.11", "--cuda", "12.8", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        while child.poll() is None and not list(Path("the cache/v1/compiler").glob("*/started")):
            time.sleep(0.1)
        name = re.search(r"--name=(\S+)", containers()[0])[1]
        assert subprocess.run(["podman", "container", "exists", name]).returncode == 0
        child.send_signal(stop)
        assert "Traceback" not in child.stderr.read()
    assert child.returncode == 130
    assert subprocess.run(["podman", "container", "exists", name]).returncode == 1
    assert not list(Path("the cache/v1/scratch").iterdir())


def test_a_preflight_compiles_one_file_and_a_warning_ends_no_build(recipe, containers):
    cmake = (REPOSITORY / "CMakeLists.txt").read_text()
    cmake += "target_compile_options(extension PRIVATE -Wall -Werror -Werror=unused-variable)\n"
    cmake += "target_sources(extension PRIVATE later.cc)\n"
    files = {"CMakeLists.txt": cmake.encode(), "later.cc": b"void warns() { int unused; }"}
    flags = at_commit(recipe, files)
    (tried,) = build(recipe, *flags, "--preflight").json["preflights"]
    assert tried["compiled"].endswith("extension.cc") and "later.cc.o" not in Path(tried["log"]).read_text()
    assert not Path("dist").exists() and not list(Path("the cache/v1").glob("cores/*"))
    assert build(recipe, *flags).wheel["ok"]
    assert all(re.search(r"[:,]z$", mount) for mount in re.findall(r"--volume=(.+?)(?= --)", containers()[0]))

    flags = (
        "--commit",
        repositories.commit(REPOSITORY, {"CMakeLists.txt": cmake.encode() + b"find_package(MLIR REQUIRED)"}),
    )
    assert "CMake Error" in build(recipe, *flags, "--preflight", expect=4).json["errors"][0]["message"]


def test_a_file_of_the_tree_that_packaging_loses_fails_the_build(recipe):
    hook = "open('triton/language/extra/libdevice.py', 'w').close()"
    (error,) = build(recipe, *at_commit(recipe, repositories.settings(hook=hook)), expect=4).json["errors"]
    assert "lost from the wheel: triton/language/extra/libdevice.py (emptied)" in error["message"]


def llvm_info(sha256):
    return {"llvm-info.json": json.dumps({"sha256sum": {"x64": sha256}}).encode()}


def test_one_compile_by_clang_serves_two_pythons_and_loads_a_plugin_in_both(recipe, containers, image):
    with zipfile.ZipFile("recipes/llvm.zip", "w") as llvm:
        llvm.writestr("lib/marker", "")
    recipe.write_text(recipe.read_text().replace('pythons = ["3.11"]\nrequires = [', AS_UPSTREAM))
    files = {file.name: file.read_bytes() for file in (repositories.SKELETON / "with_plugin").iterdir()}
    files |= repositories.settings(hook=KILL_CLANG)
    flags = at_commit(recipe, files | llvm_info(hashlib.sha256(Path("recipes/llvm.zip").read_bytes()).hexdigest()))

    wheel = build(recipe, *flags, "--python", "3.9,3.11,3.13").wheel
    assert "-cp39-abi3-" in wheel["file"] and len(containers()) == 1
    (log,) = Path("the cache/v1/logs").iterdir()
    assert "ran out of memory" in build_log.failure(log, jobs=1).message
    packaged = read_all(wheel["path"])
    record = packaged[f"triton-{wheel['version']}.dist-info/tritonpack.json"]
    for text in (b"clang version 21.1.0", b"LLD 21.1.0"):
        assert text in packaged["triton/_C/libtriton.so"] and text in record
    with zipfile.ZipFile(wheel["path"]) as archive:
        archive.extractall("installed")
    inside = ["podman", "run", "--rm", "--network=none", f"--volume={Path('installed/triton/_C').absolute()}:/c:z"]
    for python in ("cp39-cp39", "cp311-cp311"):
        command = [*inside, "--workdir=/c", image, f"/opt/python/{python}/bin/python", "-c", LOAD_PLUGIN]
        assert subprocess.check_output(command, text=True) == "a pass on tt\n"

    assert build(recipe, *flags, "--python", "3.12", "--out", "again").wheel["sha256"] == wheel["sha256"]
    other_llvm = repositories.commit(REPOSITORY, llvm_info("0" * 64))
    (error,) = build(recipe, "--commit", other_llvm, expect=3).json["errors"]
    assert f"the source says {'0' * 64}" in error["message"] and len(containers()) == 1


def test_an_option_that_the_source_ignores_fails_the_build(recipe):
    recipe.write_text(recipe.read_text() + 'profiles = ["plugins"]')
    (error,) = build(recipe, *at_commit(recipe, {}), expect=4).json["errors"]
    assert "TRITON_EXT_ENABLED had no effect" in error["message"]

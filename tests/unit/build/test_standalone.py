"""What `build --standalone` refuses, and how `verify` and `doctor` treat a wheel that needs no compiler.

Compiling takes the pinned compiler, so real builds are in tests/real/build/test_standalone.py.
"""

import json
import re
import subprocess
import venv
from pathlib import Path
from types import SimpleNamespace

import pytest

from tritonpack._build.transforms.standalone import _python_headers
from tritonpack._system import interpreters
from tritonpack._triton.nvidia import launch_fallback, standalone
from tritonpack._triton.nvidia.standalone import launcher_fingerprint
from tritonpack._triton.platform import Platform

from ...support import binaries
from ...support.cli import run
from ...support.wheels import PREBUILT, ROOT, Wheel, read_all, repack, standalone_wheel
from ..repair.doctor.test_doctor import install

HERE, DRIVER = Path(), f"{ROOT}/driver.py"


def test_triton_2_is_refused_before_any_download(index):
    assert "needs Triton 3.0" in run("build", "--triton", "2.3.1", "--cuda", "12.1", "--standalone", expect=2).err
    assert not index.downloads


def test_a_launcher_that_no_release_has_is_refused():
    fork = Wheel().edit(DRIVER, "class CudaUtils", "def make_launcher(src):\n    return src\n\nclass CudaUtils")
    said = run("build", "--cuda", "12.8", "--from", fork.write(HERE), "--standalone", expect=2).err
    assert "not that of any release" in said


LAUNCHER = '''
import re
SIZES = {"fp16": 2}
include_dirs = ["include"]

@cache
def ty_to_cpp(kind):
    return SIZES[kind]

def make_launcher(signature):
    return f"""
#include "cuda.h"
static void _launch({ty_to_cpp(signature)}) {{ call = getLaunchKernelExHandle(); }}
import("triton.backends")
"""

def descriptor_arguments(descriptor):
    return [descriptor.base]

class CudaLauncher:
    def __init__(self, signature):
        self.launch = build(make_launcher(signature), include_dirs, descriptor_arguments)

class CudaDriver:
    launcher = CudaLauncher
'''


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("return SIZES[kind]", "return 8", True),
        ('"fp16": 2', '"fp16": 4', True),
        ("@cache", "@widened", True),
        ('"cuda.h"', '"theirs.h"', True),
        ("[descriptor.base]", "[descriptor.base, 0]", True),
        ("make_launcher(signature), ", "make_launcher(signature[1:]), ", True),
        ("class CudaDriver", "SIZES.update(fp16=4)\nclass CudaDriver", True),
        ("class CudaDriver", "from theirs import ty_to_cpp\nclass CudaDriver", True),
        ("class CudaDriver", "if NEW:\n    pass\nelse:\n    ty_to_cpp = str\nclass CudaDriver", True),
        ("class CudaDriver:", "class CudaDriver(", True),
        ("import re", "import os, re\n\ndef unrelated():\n    pass", False),
        ('["include"]', '["/opt/include"]', False),
        ("    return SIZES", "    # Why.\n\n    return SIZES", False),
        ("launcher = CudaLauncher", "name = 'theirs'", False),
    ],
)
def test_the_fingerprint_covers_all_that_feeds_the_launcher_and_no_more(old, new, matters):
    assert LAUNCHER.count(old) == 1
    changed = LAUNCHER.replace(old, new)
    assert (launcher_fingerprint(changed) != launcher_fingerprint(LAUNCHER)) == matters


def test_the_fingerprint_survives_a_new_name_and_the_launch_fallback():
    edited = LAUNCHER.replace("triton.", "renamed.")
    for old, new in launch_fallback.replacements():
        assert old in edited
        edited = edited.replace(old, new)
    assert launcher_fingerprint(edited, "renamed") == launcher_fingerprint(LAUNCHER)


def test_a_driver_module_with_flags_of_its_own_is_refused():
    fork = Wheel().edit(DRIVER, "class CudaUtils:", "class CudaUtils(object):\n    how = dict(ccflags=['-DTHEIRS'])")
    said = run("build", "--cuda", "12.8", "--from", fork.write(HERE), "--standalone", expect=2).err
    assert "flags of its own" in said


@pytest.mark.parametrize(("flag", "status"), [("-DNDEBUG", "fail"), ("-UNDEBUG", "pass")])
def test_verify_fails_a_module_that_lost_its_assertions(flag, status):
    source = "#include <assert.h>\nvoid fill(int result) { assert(result == 0); }\n"
    wheel = standalone_wheel()
    wheel.files[f"{ROOT}/driver.c"] += source.encode()
    wheel.files[PREBUILT] = binaries.library(flag, source=source)
    checks = run("verify", wheel.write(HERE), "--json", expect=int(status == "fail")).checks
    assert checks["payload.assertions"]["status"] == status


@pytest.mark.parametrize(
    ("source", "lost"),
    [
        (b'assert(a); puts("//"); assert (b);', 2),
        (b"static_assert(a); gpuAssert(b);", 0),
        (b'// assert(a);\n/* assert(b);\n */ puts("assert(c)");', 0),
        (b"#define NDEBUG\nassert(a);", 0),
    ],
)
def test_only_assertions_that_triton_would_compile_count_as_lost(source, lost):
    assert standalone.lost_assertions(source, binaries.library()) == lost


def test_only_the_modules_own_line_numbers_reach_its_bytes():
    Path("Python.h").write_text("int in_header = __LINE__;\n")
    headers = _python_headers(SimpleNamespace(include=Path.cwd(), platform=Platform.running()))
    Path("Python.h").write_bytes(headers["Python.h"])
    source = '#include "Python.h"\nint in_module = __LINE__;\n'
    expanded = subprocess.check_output(["gcc", "-w", "-E", "-P", "-"], input=source, text=True)
    assert "in_header = 0;" in expanded and "in_module = 2;" in expanded


def test_missing_headers_say_how_to_get_them(monkeypatch):
    monkeypatch.setattr(interpreters.Interpreter, "has_headers", False)
    assert "uv python install 3." in run("build", "--cuda", "12.8", "--standalone", expect=5).err


def test_the_proof_needs_no_compiler_and_offers_none(monkeypatch):
    good = standalone_wheel().write(HERE)
    sneaky = standalone_wheel().edit(
        DRIVER,
        "        import torch\n\n        cuda,",
        "        subprocess.call('gcc')\n        import torch\n        cuda,",
    )
    searching = standalone_wheel().edit(
        DRIVER, "        _prebuilt.driver_module(", "        libcuda_dirs(); _prebuilt.driver_module("
    )
    for wheel, check in ((sneaky, "compile.launch"), (searching, "compile.header")):
        assert run("verify", wheel.write(Path("bad")), "--check", "full", "--json").with_status("fail") == {check}
    monkeypatch.setenv("CC", "no-such-compiler")
    result = run("verify", good, "--check", "full", "--json", expect=0)
    assert result.wheel["standalone"] and "with no C compiler" in result.checks["compile.launch"]["message"]


@pytest.mark.parametrize("damaged", [False, True])
def test_doctor_asks_for_no_compiler(damaged, monkeypatch, tmp_path, gpu):
    wheel = standalone_wheel()
    if damaged:
        del wheel.files[PREBUILT]
    gpu()
    monkeypatch.setenv("HOME", str(tmp_path))
    venv.create("env", symlinks=True)
    install(wheel)
    monkeypatch.setenv("CC", "no-such-compiler")
    shown = run("doctor", "--python", "env", "--gpu", "A100", expect=int(damaged)).out
    assert re.search("pass +system.compiler", shown)
    assert re.search(f"{'FAIL' if damaged else 'pass'} +system.libcuda", shown)


@pytest.mark.parametrize(("source", "status"), [(b"", "pass"), (b"void f(int ok) { assert(ok); }\n", "fail")])
def test_doctor_fails_a_module_that_lost_its_assertions(source, status, monkeypatch, tmp_path):
    wheel = standalone_wheel()
    wheel.files[f"{ROOT}/driver.c"] += source
    monkeypatch.setenv("HOME", str(tmp_path))
    venv.create("env", symlinks=True)
    install(wheel)
    result = run("doctor", "--python", "env", "--gpu", "A100", "--json", expect=int(status == "fail"))
    check = result.checks["payload.assertions"]
    assert check["status"] == status and bool(check["hint"]) == (status == "fail")


@pytest.mark.parametrize(
    ("flag", "said"), [("-UNDEBUG", "does not pin"), ("-fplugin=/tmp/theirs.so", "cannot be read")]
)
def test_rebuild_runs_no_program_of_a_records_choosing(flag, said, index):
    built = Path(run("build", "--cuda", "12.8", "--check", "static", "--json", expect=0).wheel["path"])
    name, text = next(item for item in read_all(built).items() if item[0].endswith("/tritonpack.json"))
    record, edit = json.loads(text), {"name": "standalone", "file": "__init__.py", "replacements": []}
    step = {"kind": "standalone", "python": "3.11", "edit": edit, "files": {}, "modules": {}, "flags": [flag]}
    record["transforms"] = [step | {"compiler": [record["core"]["artifact"]]}]
    assert said in run("rebuild", repack(built, HERE, {name: json.dumps(record).encode()}), expect=1).err

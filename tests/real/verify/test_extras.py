"""Upstream's 3.6.0 with one fault in each of the things that a kernel call does not use."""

import zipfile
from pathlib import Path

import pytest

from ...support import published
from ...support.cli import run
from ...support.wheels import ROOT, repack

EXTRAS = {"compile.aot", "compile.interpreter", "compile.gluon", "compile.descriptors", "compile.profiler"}
DRIVER = f"{ROOT}/driver.py"


class Damaged:
    def __init__(self):
        self.path = published.triton("3.6.0", Path())
        self.changes = {}

    def _read(self, name):
        with zipfile.ZipFile(self.path) as archive:
            return archive.read(name)

    def drop(self, folder):
        with zipfile.ZipFile(self.path) as archive:
            names = [name for name in archive.namelist() if name.startswith(folder)]
        assert names
        self.changes |= dict.fromkeys(names)

    def edit(self, name, old, new):
        text = self._read(name)
        assert old in text
        self.changes[name] = text.replace(old, new)

    def cut_before(self, name, text):
        kept, found, _ = self._read(name).partition(text)
        assert found
        self.changes[name] = kept

    def failures(self):
        """The messages of the running checks that fail."""
        wheel = repack(self.path, Path("damaged"), self.changes)
        result = run("verify", wheel, "--check", "full", "--json", expect=1)
        failed = [name for name in result.with_status("fail") if name.startswith("compile.")]
        return {name: result.checks[name]["message"] for name in failed}


@pytest.fixture
def wheel():
    return Damaged()


def test_each_fault_fails_its_own_check(wheel):
    wheel.drop("triton/tools/extra/")
    wheel.drop(f"{ROOT}/lib/cupti/")
    wheel.edit("triton/runtime/interpreter.py", b"rhs, np.multiply)", b"rhs, np.add)")
    wheel.cut_before("triton/experimental/gluon/language/_semantic.py", b"    def allocate_shared(")
    wheel.edit(DRIVER, b"[cu_tensor_map, *shape, *strides]", b"[cu_tensor_map, *strides, *shape]")
    wheel.cut_before("triton/language/extra/libdevice.py", b"def erf(")
    failures = wheel.failures()
    assert failures.keys() == EXTRAS | {"compile.kernel"}
    assert "wrote no .c file" in failures["compile.aot"]
    assert "cupti" in failures["compile.profiler"].lower()
    assert "wrong numbers" in failures["compile.interpreter"]
    assert "allocate_shared" in failures["compile.gluon"]
    assert "wrong shape" in failures["compile.descriptors"]
    assert "such as erf" in failures["compile.kernel"]


def test_an_empty_linker_and_a_launcher_that_packs_one_type_wrongly(wheel):
    wheel.changes["triton/tools/link.py"] = b""
    wheel.edit(DRIVER, b'"bf16": "pack_bf16"', b'"bf16": "pack_fp16"')
    failures = wheel.failures()
    assert failures.keys() == {"compile.aot", "compile.launch"}
    assert "triton.tools.link wrote no" in failures["compile.aot"]
    assert "wrong bfloat16" in failures["compile.launch"]


def test_the_compiler_of_another_release(wheel):
    name = "triton/tools/compile.py"
    with zipfile.ZipFile(published.triton("3.5.0", Path())) as older:
        wheel.changes[name] = older.read(name)
    assert wheel.failures().keys() == {"compile.aot"}

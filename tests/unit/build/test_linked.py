"""The check that a compiled wheel has the options of its recipe."""

import subprocess
import zipfile
from types import SimpleNamespace

import pytest

from tritonpack._build.source.linked import CLANG_LLD, PLUGINS, check_options
from tritonpack._errors import SourceBuildError
from tritonpack._triton.platform import Platform
from tritonpack._triton.versions import Python

CLANG, LLD = "clang version 21.1.0", "Linker: LLD 21.1.0"
DIALECT = "void _ZN4mlir6triton13TritonDialect10initializeEv(void) {}"


def check(folder, env, makers=(), visibility="default", tags="cp312-cp312", stable_abi=False):
    source = DIALECT + "".join(f'\n#ident "{maker}"' for maker in makers)
    command = ["gcc", "-shared", f"-fvisibility={visibility}", "-xc", "-", "-o", folder / "library"]
    subprocess.run(command, input=source, text=True, check=True)
    wheel = folder / f"triton-9.1.0-{tags}-manylinux_2_28_x86_64.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.write(folder / "library", "triton/_C/libtriton.so")
    plan = SimpleNamespace(
        python=Python(12),
        stable_abi=stable_abi,
        platform=Platform.linux("x86_64"),
        source=SimpleNamespace(env=env),
        entry=SimpleNamespace(path="own.toml"),
    )
    check_options(wheel, plan, {"clang": CLANG})


@pytest.mark.parametrize("makers", [[], [CLANG], [LLD], ["clang version 20.1.8", LLD]])
def test_both_the_builds_own_clang_and_lld_must_have_made_libtriton(makers, tmp_path):
    with pytest.raises(SourceBuildError, match=f"{CLANG_LLD} had no effect"):
        check(tmp_path, {CLANG_LLD: "true"}, makers)
    check(tmp_path, {CLANG_LLD: "true"}, [*makers, CLANG, LLD])


def test_hidden_symbols_fail_only_where_plugins_are_wanted(tmp_path):
    with pytest.raises(SourceBuildError, match="no plugin could load"):
        check(tmp_path, {PLUGINS: "ON"}, visibility="hidden")
    check(tmp_path, {PLUGINS: "0"}, visibility="hidden")
    check(tmp_path, {PLUGINS: "ON"})


@pytest.mark.parametrize("tags", ["cp312-cp312", "cp313-abi3"])
def test_a_stable_abi_wheel_must_serve_every_python_from_its_own(tags, tmp_path):
    with pytest.raises(SourceBuildError, match=r"not one wheel for Python 3\.12 and newer"):
        check(tmp_path, {}, tags=tags, stable_abi=True)
    check(tmp_path, {}, tags="cp312-abi3", stable_abi=True)

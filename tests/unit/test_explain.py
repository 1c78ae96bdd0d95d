import io
import re
import shlex
import tracemalloc
from pathlib import Path

import pytest

from tritonpack._diagnosis.explain import explain
from tritonpack._diagnosis.explain.rules import load_rules

from ..support.cli import run, spawn

LINES = {
    "libcuda.not-linkable": "/usr/bin/ld: cannot find -lcuda: No such file or directory",
    "libcuda.not-found": "FileNotFoundError: [Errno 2] No such file or directory: '/sbin/ldconfig'",
    "libcuda.wrong-library": "ImportError: /c/cuda_utils.so: undefined symbol: cuModuleGetFunction",
    "payload.ptxas-missing": "RuntimeError: Cannot find ptxas-blackwell",
    "payload.libdevice-missing": "Can't find libdevice at neither /a nor /b",
    "payload.header-missing": "/tmp/build/main.c:2:10: fatal error: cuda.h: No such file or directory",
    "payload.header-too-old": "main.c:9:3: error: unknown type name \u2018CUtensorMap\u2019",
    "payload.ptxas-not-executable": r"PermissionError: [Errno 13] Permission denied: 'C:\\Users\\José\\bin\\ptxas.exe'",
    "payload.ptxas-wrong-cpu": "OSError: [Errno 8] Exec format error: '/v/triton/backends/nvidia/bin/ptxas'",
    "metadata.setuptools": "ModuleNotFoundError: No module named 'setuptools'",
    "metadata.invalid": "ERROR: Invalid requirement: 'triton==3.0.0+git1+git1'",
    "metadata.hash-mismatch": "ERROR: THESE PACKAGES DO NOT MATCH THE HASHES FROM THE REQUIREMENTS FILE.",
    "compiler.missing": "RuntimeError: Failed to find C compiler. Please specify via CC environment variable.",
    "compiler.python-h": "C:/Temp/main.c:14: error: include file 'Python.h' not found",
    "compiler.incomplete": "/usr/bin/ld: cannot find crti.o: No such file or directory",
    "compiler.failed": "CalledProcessError: Command '['gcc', '-shared', '-fPIC']' returned non-zero exit status 1.",
    "ptxas.too-old": "ptxas fatal   : Value 'sm_121a' is not defined for option 'gpu-name'",
    "ptxas.too-old-for-triton": "ptxas fatal   : Unknown option '-regAllocOptLevel'",
    "ptxas.too-new": "ptxas x.ptx, line 5; fatal   : Unsupported .version 8.6; current version is '8.5'",
    "triton.too-old-for-gpu": 'Assertion `false && "computeCapability not supported"\' failed.',
    "torch.mismatch": "ImportError: cannot import name 'triton_key' from 'triton.compiler.compiler'",
    "torch.no-triton": "RuntimeError: Cannot find a working triton installation.",
    "cache.noexec": "ImportError: /tmp/c/launcher.so: failed to map segment from shared object",
    "cache.nfs": "OSError: [Errno 116] Stale file handle",
    "cache.unusable": "PermissionError: [Errno 13] Permission denied: '/.triton'",
    "cache.stale": "SystemError: PY_SSIZE_T_CLEAN macro must be defined for '#' formats",
    "source.llvm-download": "error: HTTP Error 409: Public access is not permitted on this storage account.",
    "source.no-network": "error: <urlopen error [Errno -3] Temporary failure in name resolution>",
    "source.out-of-memory": "c++: fatal error: Killed signal terminated program cc1plus",
    "install.no-wheel": "ERROR: No matching distribution found for triton==3.1.0",
    "install.two-owners": "ImportError: cannot import name 'Language' from 'triton.backends.compiler' (/v/compiler.py)",
    "install.no-backend": "RuntimeError: 0 compatible backends for target (cuda) ([]). There should only be one.",
    "install.torchtriton": "Collecting torchtriton",
    "driver.too-old": "RuntimeError: Triton Error [CUDA]: device kernel image is invalid",
    "launch.rejected": "RuntimeError: Triton Error [CUDA]: invalid argument",
    "runtime.too-old": "ImportError: /c/lib/libstdc++.so.6: version `GLIBCXX_3.4.30' not found",
    "runtime.glibc-too-old": "ImportError: /lib64/libc.so.6: version `GLIBC_2.34' not found",
    "not-triton.nvfuser": "RuntimeError: Merging IterDomains requires that their iteration types match. Outer: iS284",
}
HEALTHY = """\
Successfully installed setuptools-80.9.0 torch-2.8.0 triton-3.4.0
-- Found ptxas: /usr/local/cuda/bin/ptxas, libdevice.10.bc and cuda.h
ptxas info    : Compiling entry function 'add' for 'sm_90a'
gcc main.c -O3 -shared -fPIC -lcuda -I/usr/include/python3.11 -o cuda_utils.so
epoch 1: loss 0.31, 0 errors, invalid samples: 0
"""


@pytest.fixture(autouse=True)
def built_in(monkeypatch, index):
    monkeypatch.delenv("TRITONPACK_RECIPES")


def findings(text, encoding="utf-8"):
    Path("log").write_bytes(text.encode(encoding, "replace"))
    return run("explain", "log", "--json", expect=0).json["findings"]


def test_every_rule_has_a_sample():
    assert set(LINES) == {rule.id for rule in load_rules().rules}


@pytest.mark.parametrize("rule", LINES)
def test_each_kind_is_recognised_with_its_line(rule):
    (finding,) = findings(f"{HEALTHY}{LINES[rule]}\nmore\n")
    assert (finding["id"], finding["line"], finding["line_number"]) == (rule, LINES[rule], 6)
    assert not re.search(r"(?<!\$)\{\w+\}", finding["cause"] + finding["fix"])


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "gbk", "cp437"]
)
def test_colours_timestamps_ranks_and_encodings(encoding):
    prefix = "2026-12-01T03:04:05.678Z [rank3]: "
    log = f"{prefix}café\r\n{prefix}\x1b[1;31mRuntimeError\x1b[0m: Cannot \x1b[1mfind\x1b[0m ptxas\r\n"
    (finding,) = findings(log, encoding)
    assert (finding["line"], finding["line_number"]) == ("RuntimeError: Cannot find ptxas", 2)


def test_a_healthy_or_unknown_log_gives_no_findings():
    assert findings(HEALTHY) == findings("") == findings("Segmentation fault (core dumped)") == []
    assert "does not know" in run("explain", "log", expect=0).out


def test_it_sees_through_wrappers_and_merges_repeats():
    lines = [LINES["compiler.python-h"], '    raise RuntimeError("Cannot find ptxas")', LINES["compiler.failed"]]
    (finding,) = findings("\n".join([*lines, "BackendCompilerFailed: backend='inductor' raised:"] * 8))
    assert (finding["id"], finding["count"], finding["line_number"]) == ("compiler.python-h", 8, 1)


def test_the_earlier_cause_comes_first():
    assert [f["id"] for f in findings(f"{LINES['cache.nfs']}\n{LINES['compiler.missing']}")] == [
        "cache.nfs",
        "compiler.missing",
    ]


def test_it_is_honest():
    (launch,), (fuser,) = findings(LINES["launch.rejected"]), findings(LINES["not-triton.nvfuser"])
    assert launch["packaging"] is None and "nothing is missing" in launch["cause"] and "65,535" in launch["cause"]
    assert fuser["packaging"] is False and "not Triton" in fuser["cause"]


TOO_NEW = "RuntimeError: Triton only support CUDA 10.0 or higher, but got CUDA version: 13.4"


@pytest.mark.parametrize(
    ("log", "advice"),
    [
        (f"triton==3.1.0\n{TOO_NEW}", "--triton 3.1.0 --cuda 12.4"),
        (f"triton   3.1.0\nGPU 0: NVIDIA GeForce RTX 5090\n{TOO_NEW}", "--triton 3.3.1 --cuda 12.9"),
        (f"PyTorch version: 2.10.0+cu130\n{LINES['ptxas.too-old']}", "--triton 3.6.0 --cuda 12.9"),
        (f"torch==2.5.1+cu118\nDriver Version: 470.82.01\n{LINES['driver.too-old']}", "--triton 3.1.0 --cuda 11.8"),
    ],
)
def test_versions_in_the_log_make_the_fix_specific_and_buildable(log, advice):
    (finding,) = findings(log)
    command = next(line for line in finding["fix"].splitlines() if line.startswith("tritonpack build"))
    assert advice in command
    run(*shlex.split(command)[1:], "--python", "3.11", "--arch", "x86_64", "--dry-run", expect=0)


def test_a_mismatch_is_mended_with_torchs_own_pin():
    assert "triton==3.3.1" in findings(f"torch==2.7.1\ntriton==3.4.0\n{LINES['torch.mismatch']}")[0]["fix"]


def test_standard_input_and_a_missing_file():
    assert "Root cause: compiler.missing" in spawn("explain", "-", input=LINES["compiler.missing"], expect=0).out
    assert "Cannot read absent.log" in run("explain", "absent.log", expect=2).err


@pytest.mark.parametrize("filler", [b"step ok\n", b"no line break "])
def test_a_long_log_is_streamed_and_no_block_boundary_hides_a_line(filler):
    error = LINES["cache.nfs"].encode()
    log = io.BytesIO(b"".join((filler * (1 << 17))[: (1 << 20) - 40 + n] + error for n in range(40)))
    tracemalloc.start()
    (finding,) = explain(log).findings
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert finding.count == 40 and peak < 12 << 20

import gzip
import io
import lzma
import re
import shlex
import subprocess
import tracemalloc
from pathlib import Path

import pytest

from tritonpack._explain import explain
from tritonpack._explain.rules import load_rules

from ...support.cli import COMMAND, run, spawn
from ...support.logs import LINES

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


def in_triton(text):
    return findings(f'File "/v/site-packages/triton/runtime/build.py", line 5\n{text}')


def test_every_rule_has_a_sample():
    needing_a_traceback = {"compile.kernel-rejected", "system.locale", "triton.no-float32-dot"}
    assert set(LINES) | needing_a_traceback == {rule.id for rule in load_rules().rules}


@pytest.mark.parametrize("rule", LINES)
def test_each_kind_is_recognised_with_its_line(rule):
    above = "\n" * 5 if rule == "toolkit.header-missing" else HEALTHY
    (finding,) = findings(f"{above}{LINES[rule]}\nmore\n")
    assert (finding["id"], finding["line"], finding["line_number"]) == (rule, LINES[rule], 6)
    assert not re.search(r"(?<!\$)\{\w+\}", "".join([finding["cause"], finding["fix"], *finding["candidates"]]))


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
    assert [f["id"] for f in in_triton(f"{LINES['cache.nfs']}\n{LINES['compiler.missing']}")] == [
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
        (f"torch 2.7.0\nTesla V100-SXM2-16GB\nDriver Version: 470.82\n{LINES['driver.too-old']}", "3.1.0 --cuda 11.8"),
        (f"PyTorch version: 2.10.0+cu130\n{LINES['ptxas.too-old']}", "--triton 3.6.0 --cuda 12.9"),
        (f"torch==2.5.1+cu118\nDriver Version: 470.82.01\n{LINES['driver.too-old']}", "--triton 3.1.0 --cuda 11.8"),
    ],
)
def test_versions_in_the_log_make_the_fix_specific_and_buildable(log, advice):
    (finding,) = in_triton(log)
    command = next(line for line in finding["fix"].splitlines() if line.startswith("tritonpack build"))
    assert advice in command
    run(*shlex.split(command)[1:], "--python", "3.11", "--arch", "x86_64", "--dry-run", expect=0)


def test_a_mismatch_is_fixed_with_torchs_own_pin():
    assert "triton==3.3.1" in findings(f"torch==2.7.1\ntriton==3.4.0\n{LINES['torch.mismatch']}")[0]["fix"]


def test_a_library_that_is_for_another_triton_is_named_and_triton_is_left_alone():
    traceback = 'File "/v/site-packages/peft/a.py", line 1\nFile "/v/site-packages/bitsandbytes/b.py", line 2\n'
    (finding,) = findings(f"torch==2.6.0\n{traceback}{LINES['library.mismatch']}")
    assert "Move bitsandbytes" in finding["fix"] and "pip install" not in finding["fix"]


@pytest.mark.parametrize("module", ["triton.language", "triton.language.extra.cuda.libdevice"])
def test_a_name_that_the_language_lacks_may_be_misspelt(module):
    (finding,) = findings(f"AttributeError: module '{module}' has no attribute 'rsqr'. Did you mean: 'rsqrt'?")
    assert "nothing named rsqr." in finding["cause"] and "misspelt" in finding["candidates"][0]


def test_a_candidate_that_autotuning_ignored_hides_no_later_error():
    ignored = f"{LINES['gpu.out-of-resources']}\nIgnoring this choice.\n"
    found = findings(f"{ignored}RuntimeError: Triton Error [CUDA]: an illegal memory access was encountered")
    assert [finding["id"] for finding in found] == ["launch.failed", "inductor.choice-ignored"]
    assert findings(ignored + LINES["gpu.out-of-resources"])[0]["line_number"] == 3


@pytest.mark.parametrize(
    "error",
    [
        "TypeError: LoraConfig.__init__() got an unexpected keyword argument 'eva'",
        "TypeError: must be called with a dataclass type or instance",
        "OSError: [Errno 122] Disk quota exceeded",
    ],
)
def test_another_librarys_error_is_not_tritons_for_being_in_its_log(error):
    frame = '  File "/v/site-packages/transformers/a.py", line 5, in f'
    assert findings(f"Using Triton attention\nTraceback (most recent call last):\n{frame}\n{error}") == []


@pytest.mark.parametrize("rule", LINES)
def test_windows_gets_powershell_and_no_advice_for_linux(rule):
    for finding in findings(f'torch==2.7.1\nFile "C:\\py\\Lib\\site-packages\\triton\\a.py"\n{LINES[rule]}'):
        assert not re.search(r"\b(apt|dnf|export|mktemp|unset) |(?<![-\w])triton==", finding["fix"])


def test_where_a_line_cannot_decide_it_gives_candidates():
    for rule in ("driver.too-old", "toolkit.header-missing", "ptxas.older-than-ptx"):
        (finding,) = findings(LINES[rule])
        assert len(finding["candidates"]) > 1 and finding["packaging"] is None
    assert "  - The kernel comes from" in run("explain", "log").out.replace("PTX comes", "kernel comes")


def test_a_compiler_command_is_known_in_any_order():
    line = "Command '['cc', '-fPIC', 'k.c', '-shared', '-O2', '-o', 'k.so']' returned non-zero exit status 1."
    assert [finding["id"] for finding in findings(line)] == ["compiler.failed"]


def test_the_one_line_remedy_is_given_and_no_variable_is_set_by_guessing():
    assert "TRITON_PTXAS_PATH" in in_triton(LINES["ptxas.too-old"])[0]["fix"]
    assert "TRITON_LIBCUDA_PATH" not in findings(LINES["libcuda.not-found"])[0]["fix"]


def test_a_torch_that_lacks_the_gpu_gets_the_build_that_has_it():
    (finding,) = findings(f"torch 2.7.1\nGPU 0: NVIDIA GeForce RTX 5070 Ti\n{LINES['torch.lacks-gpu']}")
    assert "--torch-backend cu128 --reinstall-package torch torch==2.7.1" in finding["fix"]


def test_a_large_block_is_searched_like_a_small_one():
    lines = "\n".join(LINES.values()).encode() + b"\n"
    small, large = (explain(io.BytesIO(lines + filler)).findings for filler in (b"", b"step ok\n" * 100_000))
    assert small == large and len(small) > 50


def test_standard_input_and_a_missing_file():
    assert "Root cause: compiler.missing" in spawn("explain", "-", input=LINES["compiler.missing"], expect=0).out
    assert "Cannot read absent.log" in run("explain", "absent.log", expect=2).err


@pytest.mark.parametrize("filler", [b"step ok\n", b"no line break "])
def test_a_long_log_is_streamed_and_no_block_boundary_hides_a_line(filler):
    error = LINES["cache.nfs"].encode()
    log = io.BytesIO(b"".join((filler * (1 << 17))[: (1 << 20) - 40 + n] + error for n in range(40)) + b" triton")
    tracemalloc.start()
    (finding,) = explain(log).findings
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert finding.count == 40 and peak < 12 << 20


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_gzipped_log_reads_as_the_plain_one(encoding):
    expected = findings(HEALTHY + LINES["compiler.missing"], encoding)
    data = Path("log").read_bytes()
    Path("log.1").write_bytes(gzip.compress(data[:100]) + gzip.compress(data[100:]))
    assert expected and run("explain", "log.1", "--json", expect=0).json["findings"] == expected


def test_a_gzipped_log_can_be_piped_in():
    packed = gzip.compress(LINES["compiler.missing"].encode())
    assert b"Root cause: compiler.missing" in subprocess.check_output([*COMMAND, "explain"], input=packed)


def test_a_gzipped_log_is_read_up_to_the_limit_and_no_further(monkeypatch):
    monkeypatch.setattr("tritonpack._explain.command.MAX_INFLATED_BYTES", 5000)
    Path("log.gz").write_bytes(gzip.compress(b"\n" * 5000))
    run("explain", "log.gz", expect=0)
    Path("log.gz").write_bytes(gzip.compress(b"\n" * 5001))
    error = run("explain", "log.gz", expect=2).err
    assert "more than 5.0 kB" in error and "zcat" in error


PACKED = gzip.compress(HEALTHY.encode())


@pytest.mark.parametrize(
    ("data", "hint"),
    [
        (PACKED[:-20], "zcat"),
        (PACKED[:2], "zcat"),
        (PACKED[:10] + b"\xff" * 50, "zcat"),
        (PACKED[:-8] + bytes(8), "zcat"),
        (lzma.compress(HEALTHY.encode()), "xzcat"),
    ],
    ids=["cut short", "only its start", "not deflated", "wrong checksum", "xz"],
)
def test_an_archive_that_cannot_be_read_is_not_called_free_of_causes(data, hint):
    Path("log").write_bytes(data)
    assert f"`{hint} FILE" in run("explain", "log", expect=2).err

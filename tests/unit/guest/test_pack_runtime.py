"""What a pack's loader decides with no torch: whether guesses at padding stand, and whether files are the same."""

import shutil
import sys
import threading
from pathlib import Path
from unittest.mock import MagicMock

import pytest

from tritonpack._guest.pack_runtime import fingerprint, hashes, padding
from tritonpack._guest.pack_runtime.padding import lose_little

# In milliseconds, plain and padded, and whether the graph pads it.
SMALL_AND_WRONG = (0.020, 0.010, False)
LARGE_AND_RIGHT = (2.0, 0.6, True)


@pytest.mark.parametrize(
    ("timed", "kernels", "stands"),
    [
        ([(1.09, 1.0, False)], 1, True),  # Inductor would not pad for so little.
        ([(1.11, 1.0, False)], 1, False),
        ([(1.0, 1.01, True)], 1, True),
        ([(1.0, 1.03, True)], 1, False),
        ([SMALL_AND_WRONG], 600, False),
        ([SMALL_AND_WRONG], 700, True),
        ([SMALL_AND_WRONG] * 2, 700, False),
        ([SMALL_AND_WRONG, LARGE_AND_RIGHT], 2, True),
        ([LARGE_AND_RIGHT], 0, True),
    ],
)
def test_guesses_stand_if_they_lose_at_most_2_percent_of_a_step(timed, kernels, stands):
    assert lose_little(timed, kernels) is stands


@pytest.mark.parametrize(
    ("times", "stands"),
    [
        ([1.0, 1.2], True),
        ([3.0, 1.2, 1.0, 9.0], True),  # The first time of the plain matmul was disturbed.
        ([3.0, 1.2, 3.0, 9.0], False),  # The second time of the padded one was.
    ],
)
def test_a_guess_is_rejected_only_by_the_least_times_of_two_tries(times, stands, monkeypatch):
    torch = MagicMock(post_grad_fusion_options={}, **{"LocalCache.return_value.lookup.return_value": None})
    for name in ("torch", "torch._inductor.config", "torch._inductor.codecache"):
        monkeypatch.setitem(sys.modules, name, torch)
    left = iter(times)
    monkeypatch.setattr(padding, "_milliseconds", lambda calls, head_start: next(left))
    assert padding.are_good([(["plain"], ["padded"], False)], kernels=1) is stands
    assert list(left) == []


@pytest.fixture
def package():
    for name in ("__init__.py", "_C/libtriton.so", "codegen/script.ld", "test/__init__.py", "lib/libtorch.so"):
        Path("one", name).parent.mkdir(parents=True, exist_ok=True)
        Path("one", name).write_text("before")
    return fingerprint.of("one")


@pytest.mark.parametrize("name", ["__init__.py", "_C/libtriton.so", "codegen/script.ld", "test/__init__.py", "new.py"])
def test_any_file_that_may_be_hashed_changes_the_fingerprint(package, name):
    Path("one", name).write_text("BEFORE")
    assert fingerprint.of("one") != package


def test_a_new_name_changes_the_fingerprint(package):
    Path("one/codegen").rename("one/codegen2")
    assert fingerprint.of("one") != package


def test_the_place_the_bytecode_and_the_libraries_leave_the_fingerprint_alone(package):
    shutil.copytree("one", "elsewhere")
    Path("elsewhere/__pycache__").mkdir()
    Path("elsewhere/__pycache__/__init__.pyc").write_text("compiled")
    Path("elsewhere/lib/libtorch.so").write_text("stripped")
    assert fingerprint.of("elsewhere") == package


@pytest.mark.parametrize("place", [0, 4 << 20, (9 << 20) - 1])
def test_each_piece_of_a_large_file_counts(package, place):
    data = bytearray(9 << 20)
    Path("one/_C/libtriton.so").write_bytes(data)
    before = fingerprint.of("one")
    data[place] = 1
    Path("one/_C/libtriton.so").write_bytes(data)
    assert fingerprint.of("one") != before


@pytest.fixture
def torch_key(package, monkeypatch):
    """torch's hash of itself, where a pack has one for its files."""
    modules = MagicMock(__path__=["one"])
    for name in ("torch", "triton", "torch._inductor.codecache"):
        monkeypatch.setitem(sys.modules, name, modules)
    monkeypatch.setattr(hashes, "_packed_hash", {package: "abcd"}.get)
    monkeypatch.setattr(hashes, "_fingerprints", {})
    monkeypatch.setattr(hashes, "_elsewhere", threading.Thread(target=hashes._take_fingerprints))
    return modules.torch_key


def test_torch_is_given_its_hash_by_the_fingerprint_that_another_process_takes(torch_key):
    hashes.begin_fingerprints()
    hashes.begin_fingerprints()
    hashes.spare_torch()
    torch_key.set.assert_called_once_with(b"\xab\xcd")


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("python", "exit 1"),
        ("python", "exec sleep 60"),
        ("python", r"printf '\377 \376'"),
        ("python", None),
        ("uwsgi", "touch started"),
    ],
)
def test_torch_is_left_to_hash_itself_if_that_process_fails_or_is_no_python(name, script, torch_key, monkeypatch):
    if script is not None:
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(Path(name).absolute()))
    monkeypatch.setattr(hashes, "_MOST_SECONDS", 0.2)
    hashes.begin_fingerprints()
    hashes.spare_torch()
    assert not torch_key.set.called and not Path("started").exists()

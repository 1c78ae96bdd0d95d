"""The comparison that benchmarks/limits.py makes of two runs."""

import json
import runpy
from pathlib import Path

import pytest

from ...support.workflow import PROJECT

CASE = {"name": "a", "verdict": "ok", "error": None, "text": None, "shared": 0}
CASE |= {"n_regs": 8, "n_spills": 0, "n_max_threads": 1024}


@pytest.mark.parametrize(
    ("real", "rehearsed", "status", "said"),
    [
        ([CASE], [CASE], 0, "The verdict is the same in 1, and every message and number in 1."),
        ([CASE], [CASE | {"verdict": "fail"}], 1, "The verdict is the same in 0"),
        ([CASE], [CASE | {"n_regs": 9}], 1, "a: n_regs is 8, against 9"),
        ([CASE], [], 1, "a: in only one of the files"),
        ([], [], 1, "0 cases"),
    ],
)
def test_it_passes_only_if_every_case_is_the_same(real, rehearsed, status, said, capsys):
    Path("real").write_text("\n".join(map(json.dumps, real)))
    Path("rehearsed").write_text("\n".join(map(json.dumps, rehearsed)))
    compare = runpy.run_path(str(PROJECT / "benchmarks/limits.py"))["compare"]
    assert compare(Path("real"), Path("rehearsed")) == status
    assert said in capsys.readouterr().out

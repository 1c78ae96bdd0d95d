"""Which failures of a rehearsal an earlier report excuses."""

import json
from pathlib import Path

import msgspec
import pytest

from tritonpack import TritonpackError
from tritonpack._kernels.rehearse.baseline import apply_baseline, read_baseline
from tritonpack._kernels.rehearse.report.formats import show_rehearsal
from tritonpack._kernels.rehearse.schema import StoppedTest
from tritonpack._report.results import SourceLocation

from ....support.rehearsals import report, too_big, uncompiled, variant

FILE = Path("old.json")


def since(earlier, now):
    return apply_baseline(now, earlier, FILE)


def text_of(result):
    return "\n".join(show_rehearsal(result, verbose=False))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_baseline_is_read_as_shells_save_it(encoding):
    earlier = report(too_big(), command=["caf\udce9"])
    document = msgspec.to_builtins(earlier) | {"a later field": 1}
    FILE.write_text(json.dumps(document, indent=2), encoding=encoding, newline="\r\n")
    assert read_baseline(FILE) == earlier


def test_another_file_is_refused():
    with pytest.raises(TritonpackError, match="Cannot read the baseline"):
        read_baseline(FILE)
    for text, said in {
        "": "is empty",
        "kernel  T4": "is not JSON",
        "[]": "not a report of rehearse",
        '{"schema": 1, "ok": true, "wheels": []}': "not a report of rehearse",
        '{"schema": 1, "ok": false, "errors": []}': "holds an error",
        '{"schema": 2}': "has schema 2",
    }.items():
        FILE.write_text(text)
        with pytest.raises(TritonpackError, match=said):
            read_baseline(FILE)


def test_a_failure_stays_known_when_only_its_surroundings_change():
    earlier = report(too_big(key="a", source=SourceLocation("C:\\old\\kernels.py", 3)))
    for now in (too_big(key="b"), too_big(gpu="4090"), too_big(triton="3.7.0"), too_big(needs=140000)):
        result = since(earlier, report(now))
        assert result.ok and result.variants[0].in_baseline and not result.cured
    assert "matmul  known" in text_of(result) and "Passed: nothing new fails" in text_of(result)


def test_any_other_failure_is_new():
    for now in (
        too_big("other"),
        too_big(gpu="L4"),
        too_big(num_warps=4),
        too_big(constants={"BM": "64"}),
        too_big(arguments={"a": "*fp32"}),
        too_big(source=SourceLocation("other.py", 14)),
        too_big(source=SourceLocation("copy/kernels.py", 14)),
        uncompiled(),
    ):
        result = since(report(too_big()), report(too_big(), now))
        assert not result.ok and [one.in_baseline for one in result.variants] == [True, False], now
    grown = since(report(too_big()), report(too_big(needs=200000)))
    assert not grown.ok and "grown from the baseline's 147,456" in text_of(grown)


def test_tritons_are_told_apart_once_there_are_several():
    result = since(report(too_big()), report(too_big(), too_big(triton="3.7.0")))
    assert [one.in_baseline for one in result.variants] == [True, False]


def test_a_dropped_configuration_is_known_only_if_none_was_left_before():
    def tuned(first, second):
        return report(too_big(status=first, autotuned=True), too_big(status=second, autotuned=True, num_warps=4))

    moved = since(tuned("fail", "skipped"), tuned("skipped", "fail"))
    assert moved.ok and not moved.cured
    assert not since(tuned("ok", "skipped"), tuned("skipped", "fail")).ok


def test_only_a_failure_that_was_rehearsed_again_is_fixed():
    earlier = report(too_big(), too_big("unused"), too_big(gpu="T4"))
    result = since(earlier, report(variant(num_stages=3)))
    assert (result.cured, result.unseen) == ([too_big()], [too_big("unused")])
    assert "Fixed since the baseline, old.json:\n  matmul (kernels.py:14): 1 variant on RTX 4090" in text_of(result)
    assert not since(earlier, report(variant(num_stages=3), command=["pytest", "-k", "small"])).cured
    assert not since(earlier, report(too_big(num_stages=5))).cured


def test_broken_tests_are_known_but_a_runs_own_problem_never_is():
    def broken(test, reason):
        return report(variant(), broken_tests=[StoppedTest(test=test, reason=reason)])

    earlier = broken("tests/test_a.py::test_x", "KeyError: /old/path")
    assert since(earlier, broken("test_a.py::test_x", "KeyError: /new/path")).ok
    assert not since(earlier, broken("tests/test_a.py::test_x", "TypeError: no")).ok
    other = since(earlier, broken("tests/test_a.py::test_y", "KeyError: /old/path"))
    assert not other.ok and other.cured_tests == ["tests/test_a.py::test_x"]
    for troubled in (report(too_big(), problem="It hung."), report(problem="No kernel was launched.")):
        assert not since(troubled, troubled).ok

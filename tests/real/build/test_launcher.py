"""Our launcher against upstream's, release by release: the same launch and bytes, or the same refusal."""

import re
from pathlib import Path

import pytest

from ...support import launches, published
from ...support.cli import run

CALLS = """
from tests.support.launch_cases import Cases

cases = Cases(job, seed=1)
yield cases.descriptors()
yield cases.faulty_arguments()
yield from cases.outcomes(signatures=10, calls=60)
"""
OURS_ALONE = "yield all(cases.overflows()), cases.releases_the_gil()"
# These are Python's own words, which number the arguments of one particular call.
PYTHONS_WORDS = re.compile(r"argument .*|.*int too .*")


def comparable(outcome):
    return outcome | {"said": PYTHONS_WORDS.sub("", outcome.get("said", ""))}


@pytest.mark.parametrize("version", ["3.1.0", "3.2.0", "3.3.1", "3.4.0", "3.5.1", "3.6.0"])
def test_it_does_what_upstreams_does(version):
    flags = ("--triton", version, "--cuda", "12.4", "--python", "3.11", "--check", "static", "--json")
    wheel = Path(run("build", "--standalone", *flags, expect=0).wheel["path"])
    descriptors, faults, *ours, (refuses_overflows, releases_the_gil) = launches.run(
        launches.unpack(wheel), CALLS + OURS_ALONE, "525", CC="none"
    )
    their_descriptors, their_faults, *upstreams = launches.run(
        launches.unpack(published.triton(version, Path())), CALLS, "525"
    )
    assert descriptors == their_descriptors
    assert descriptors["good"] == "returned" and descriptors["odd stride"] != "returned"
    if version == "3.1.0":
        assert descriptors["odd stride"].startswith("SIGABRT line 385:")
    if their_faults["pointers"][1:] == ["SIGSEGV"] * 3:  # Through 3.4. Ours lets the exception out.
        their_faults["pointers"][1:] = ["ZeroDivisionError: mine", "AttributeError: mine", "KeyboardInterrupt:"]
    assert faults == their_faults
    for our, upstream in zip(ours, upstreams, strict=True):
        assert comparable(our) == comparable(upstream)
    assert refuses_overflows and releases_the_gil
    assert sum(bool(outcome.get("launches")) for outcome in ours) > len(ours) / 3
    assert {"TypeError", "ValueError", "OverflowError", "RuntimeError"} <= {outcome.get("refused") for outcome in ours}

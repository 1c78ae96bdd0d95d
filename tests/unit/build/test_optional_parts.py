"""Optional parts: records store their ids, and people read their phrases."""

import json
from pathlib import Path

import pytest

from tritonpack._build.assemble.metadata import render_sbom
from tritonpack._catalog.build_record import Minimal, dump_build_record, parse_build_record
from tritonpack._triton import payload
from tritonpack._triton.payload import AMD_CODE_GENERATOR, PROFILER, OptionalPart

from ...released.real_records import record_in
from ...support.cli import run
from ...support.wheels import read_all, repack
from .test_minimal import PARTS, build, whole_triton

IDS = ["amd-code-generator", "disassemblers", "profiler", "second-ptxas", "test-libraries"]
RELEASED = Path(__file__).parents[2] / "released/1cce141/real/3.6.0-standalone-minimal.json"


def reword_every_part(monkeypatch):
    """The new phrases also sort in another order than the old ones, and than the ids."""
    for number, part in enumerate(OptionalPart):
        monkeypatch.setitem(payload._PHRASES, part, f"part {number}")
    assert f"{PROFILER}" == "part 0"


def minimal_wheel(base, out):
    return Path(build(base, "--minimal", "--check", "static", "--out", out).wheel["path"])


def as_written(fields):
    return json.dumps(fields, indent=2).encode() + b"\n"


def with_record(wheel, fields):
    name = next(name for name in read_all(wheel) if name.endswith("/tritonpack.json"))
    return repack(wheel, Path(), {name: as_written(fields)})


def test_a_part_is_an_id_and_reads_as_a_phrase():
    assert sorted(part.value for part in OptionalPart) == IDS
    assert sorted(map(str, OptionalPart)) == PARTS
    assert f"{PROFILER}|{PROFILER:>23}" == "the profiler and CUPTI| the profiler and CUPTI"
    assert str(Minimal({AMD_CODE_GENERATOR: ()})) == "without AMD's code generator"


def test_a_new_record_stores_ids():
    record = record_in(minimal_wheel(whole_triton(), "dist"))
    assert record["schema"] == 4
    assert list(record["transforms"][-2]["left_out"]) == IDS


def test_rewording_changes_no_new_wheel(monkeypatch):
    base = whole_triton()
    minimal = minimal_wheel(base, "before")
    # A wheel made from a minimal one also names the parts in its SBOM.
    derived = minimal_wheel(minimal, "derived")
    reword_every_part(monkeypatch)
    assert minimal_wheel(base, "after").read_bytes() == minimal.read_bytes()
    assert run("rebuild", derived, "--from", minimal, "--json", expect=0).json["identical"]


def test_rewording_changes_no_released_record(monkeypatch):
    reword_every_part(monkeypatch)
    released = as_written(json.loads(RELEASED.read_text())["record"])
    record = parse_build_record(released)
    (minimal,) = (step for step in record.transforms if isinstance(step, Minimal))
    files = [path for paths in minimal.left_out.values() for path in paths]
    assert minimal.left_out == payload.optional_parts(files)
    assert set(record.left_out) == set(OptionalPart) - {AMD_CODE_GENERATOR}
    assert dump_build_record(record) == released


def test_the_sbom_of_an_old_record_keeps_the_old_phrases(monkeypatch):
    fields = json.loads(RELEASED.read_text())["record"]
    fields["transforms"] = [{"kind": "minimal", "left_out": {phrase: [] for phrase in PARTS}}]
    reword_every_part(monkeypatch)
    sbom = json.loads(render_sbom(parse_build_record(as_written(fields)), "9.1.0", {}, {}))
    assert sbom["components"][0]["pedigree"]["notes"].endswith(f"without {', '.join(PARTS)}.")


@pytest.mark.parametrize("schema", [2, 3])
def test_a_part_from_a_later_release_is_kept_and_shown_by_its_id(schema):
    fields = json.loads(RELEASED.read_text())["record"]
    fields["schema"] = schema
    fields["transforms"][1]["left_out"] = {"tutorials": ["tutorials/add.py"]}
    record = parse_build_record(as_written(fields))
    assert [str(part) for part in record.left_out] == ["tutorials"]
    assert dump_build_record(record) == as_written(fields)


def test_verify_passes_a_wheel_with_a_part_from_a_later_release():
    wheel = minimal_wheel(whole_triton(), "dist")
    fields = record_in(wheel)
    fields["transforms"][-2]["left_out"]["tutorials"] = []
    report = run("verify", with_record(wheel, fields), "--json", expect=0).wheel
    assert report["left_out"] == [*PARTS, "tutorials"]

"""Seeded properties of the ZIP reader and writer, with zipfile as the oracle."""

import io
import zipfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tritonpack
from tritonpack._wheels import zip_rules
from tritonpack._wheels.file_facts import gather
from tritonpack._wheels.zip_reader import ZipReader, installs_executable
from tritonpack._wheels.zip_writer import Content, ZipWriter

from ...support import binaries
from ...support.wheels import LIBTRITON, PTXAS, Wheel

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
names = st.text(st.characters(exclude_categories=["Cs", "Cc"], exclude_characters="/\\:."), min_size=1, max_size=20)
contents = st.builds(bytes.__mul__, st.binary(max_size=300), st.sampled_from([1, 1, 50, 9000]))
archives = st.dictionaries(names, st.tuples(contents, st.booleans(), st.booleans()), min_size=1, max_size=6)
changes = st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.integers(0, 255)), min_size=1, max_size=6)
STRUCTURE_RULES = (zip_rules.stray_bytes, zip_rules.disagreeing_headers, zip_rules.descriptors, zip_rules.unsafe_paths)


def write(path, members):
    with path.open("wb") as file:
        writer = ZipWriter(file)
        for name, content, executable in members:
            writer.add(name, content, executable)
        writer.finish()
    return path


@seeded
@given(archives)
def test_zipfile_reads_what_the_writer_wrote(files):
    kinds = {True: Content.deflated, False: Content.stored}
    path = write(Path("a.zip"), [(name, kinds[packed](data), mode) for name, (data, packed, mode) in files.items()])
    with zipfile.ZipFile(path) as oracle:
        read = {m.filename: (oracle.read(m), bool(m.compress_type), installs_executable(m)) for m in oracle.infolist()}
    assert read == files
    with ZipReader(path) as archive:
        assert not any(rule(archive) for rule in STRUCTURE_RULES)


@seeded
@given(archives, st.booleans())
def test_what_zipfile_wrote_is_read_and_copied_whole(files, zip64):
    with zipfile.ZipFile("a.zip", "w") as oracle:
        for name, (data, packed, _) in files.items():
            oracle.compression = zipfile.ZIP_DEFLATED if packed else zipfile.ZIP_STORED
            with oracle.open(name, "w", force_zip64=zip64) as member:
                member.write(data)
    expected = {name: data for name, (data, _, _) in files.items()}
    with ZipReader(Path("a.zip")) as archive:
        assert not any(rule(archive) for rule in STRUCTURE_RULES)
        assert {name: b"".join(archive.chunks(member)) for name, member in archive.files.items()} == expected
        write(Path("b.zip"), [(name, Content.copied(archive, member), False) for name, member in archive.files.items()])
    with zipfile.ZipFile("b.zip") as oracle:
        assert {name: oracle.read(name) for name in oracle.namelist()} == expected


def spoil(data, edits, start=0, length=None):
    spoilt = bytearray(data)
    for place, value in edits:
        spoilt[start + int(place * (length or len(data) - start))] = value
    return bytes(spoilt)


@pytest.mark.slow
@settings(seeded, max_examples=300)
@given(changes, st.booleans())
def test_a_spoilt_wheel_fails_or_still_holds_the_same_files(edits, in_directory):
    path = Wheel().write(Path())
    data = path.read_bytes()
    path.write_bytes(spoil(data, edits, data.index(b"PK\x01\x02") if in_directory else 0))
    if tritonpack.verify(path).ok:
        with zipfile.ZipFile(io.BytesIO(data)) as before, zipfile.ZipFile(path) as after:
            assert {n: after.read(n) for n in after.namelist()} == {n: before.read(n) for n in before.namelist()}


@pytest.mark.slow
@settings(seeded, max_examples=200)
@given(changes, st.sampled_from([LIBTRITON, PTXAS]), st.sampled_from([700, None]))
def test_a_spoilt_binary_always_gets_a_verdict(edits, name, length):
    wheel = Wheel()
    wheel.files[name] = spoil(wheel.files[name], edits, length=length)
    statuses = {check.id: check.status for check in tritonpack.verify(wheel.write(Path())).wheels[0].checks}
    assert {statuses["payload.core"], statuses["payload.ptxas.format"]} <= {"pass", "fail"}


def test_zip64_sizes_offsets_and_counts():
    class Sparse(io.FileIO):
        def write(self, data):
            return self.seek(len(data), 1) if data is hole else super().write(data)

    hole = bytes(1 << 20)
    with Sparse("big.zip", "w") as file:
        writer = ZipWriter(file)
        writer.add("big", Content(zipfile.ZIP_STORED, 0, 5 << 30, 5 << 30, lambda: [hole] * (5 << 10)))
        for number in range(66_000):
            writer.add(str(number), Content.stored(b"after"))
        writer.finish()
    with zipfile.ZipFile("big.zip") as oracle:
        assert (len(oracle.infolist()), oracle.getinfo("big").file_size) == (66_001, 5 << 30)
        assert oracle.read("65999") == b"after"
    with ZipReader(Path("big.zip")) as archive:
        assert not any(rule(archive) for rule in STRUCTURE_RULES)


def test_tables_beyond_the_kept_part_of_a_library_are_still_read(monkeypatch):
    monkeypatch.setattr("tritonpack._wheels.binaries._KEPT_BYTES", 1024)
    monkeypatch.setattr("tritonpack._wheels.zip_reader.CHUNK", 256)
    wheel = Wheel()
    wheel.files[LIBTRITON] = binaries.library("-Wl,--no-as-needed", "-lm").replace(b"libm.so.6", b"libq.so.6")
    checks = {check.id: check for check in tritonpack.verify(wheel.write(Path())).wheels[0].checks}
    assert "needs libq.so.6" in checks["wheel.libraries"].message


def test_a_library_is_known_however_it_is_cut_into_pieces():
    library = binaries.library()
    facts = gather(LIBTRITON, lambda: [library[:1], b"", library[1:3], library[3:]])
    assert facts.binary is not None and facts == gather(LIBTRITON, lambda: [library])

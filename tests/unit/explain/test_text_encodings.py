"""Files and logs are read alike, however they were saved."""

import io

import pytest

from tritonpack._explain import explain
from tritonpack._text import decode

from ...support.workflow import PROJECT

WIDE = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
BOM = "\ufeff"
LOST = "\ufffd"
UNICODE = pytest.mark.parametrize("encoding", ["utf-8", *WIDE])
WITH_AND_WITHOUT_BOM = pytest.mark.parametrize("mark", ["", BOM], ids=["no BOM", "BOM"])
ERROR = "RuntimeError: Cannot find ptxas"
QUOTED = "\u2018café\u2019"

TEXTS = [
    "",
    "\n",
    "triton",
    "triton==3.1.0\n",
    "[global]\nindex-url = http://localhost/simple\n",
    "0123456789abcdef" * 4 + "  triton-3.1.0-cp311-cp311-linux_x86_64.whl\n",
    "#" * 79 + "\n# café\nschema = 1\n",
    "# coding: latin-1\n# Müller\nschema = 1\n",
    f"# {QUOTED} \u2013 €\nschema = 1\n",
    "# 编译失败\nschema = 1\n",
    "# Łódź 🚀\nschema = 1\n",
]


@UNICODE
@WITH_AND_WITHOUT_BOM
def test_a_file_in_any_form_of_unicode_and_with_any_line_ending(encoding, mark):
    for text in TEXTS:
        for ending in ("\n", "\r\n", "\r"):
            assert decode((mark + text).replace("\n", ending).encode(encoding)) == text


@pytest.mark.parametrize(
    ("encoding", "comment"),
    [("utf-8", "编译失败"), ("utf-8-sig", "é"), *((wide, QUOTED) for wide in WIDE)],
)
def test_every_recipe_and_a_manifest_with_a_foreign_comment(encoding, comment):
    recipes = list(PROJECT.glob("recipes/**/*.toml"))
    assert recipes
    for path in [*recipes, min(PROJECT.glob("manifests/**/*.json"))]:
        text = f"{path.read_text(encoding='utf-8')}# {comment}\n"
        assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize(
    "data",
    [
        b"\x80 \x93x\x94\n",
        # Each of these is valid UTF-16 too.
        b"# \xe9\ntriton",
        b"\n# caf\xe9\n",
        b"# \xe9 \n" + b"." * 3001,
        "# Привет\nschema = 1\n".encode("cp1251"),
        "# 编译\nschema = 1\n".encode("gbk"),
        "# Müller\nschema = 1\n".encode("cp437"),
        b"schema = 1\n# caf\xc3",
    ],
    ids=["cp1252", "even length", "one line", "no prose", "cp1251", "gbk", "cp437", "cut"],
)
def test_a_file_that_is_not_unicode_keeps_its_ascii(data):
    assert decode(data).encode("ascii", "ignore") == bytes(byte for byte in data if byte < 128)


def sighting(log):
    (finding,) = explain(io.BytesIO(log)).findings
    return finding.line_number, finding.line


@UNICODE
@WITH_AND_WITHOUT_BOM
def test_a_log_in_any_form_of_unicode_whole_or_cut_in_a_character(encoding, mark):
    log = f"{mark}{ERROR} in {QUOTED}\r\n🚀".encode(encoding)
    for missing_bytes in range(4):
        assert sighting(log[: len(log) - missing_bytes]) == (1, f"{ERROR} in {QUOTED}")


@UNICODE
@pytest.mark.parametrize("start", ["." * 5000, "|\b/\b-\b" * 900, "." * 2047 + "🚀"], ids=["dots", "spinner", "pair"])
def test_a_log_that_does_not_start_with_prose(encoding, start):
    assert sighting(f"{start}\r{ERROR} in {QUOTED}\n".encode(encoding)) == (2, f"{ERROR} in {QUOTED}")


@pytest.mark.parametrize(
    ("log", "line"),
    [
        (f"start\n{ERROR} in {QUOTED}\n".encode("cp1252"), f"{ERROR} in {LOST}caf{LOST}"),
        (f"编译失败\n{ERROR}\n".encode("gbk"), ERROR),
        (b"stray \xff\x81\n" + f"{ERROR} in {QUOTED}\n".encode(), f"{ERROR} in {QUOTED}"),
        (f"{BOM}lone \ud83d\n{ERROR} in {QUOTED}\n".encode("utf-16-le", "surrogatepass"), f"{ERROR} in {QUOTED}"),
        (bytes(4000) + f"rotated\n{ERROR}\n".encode(), ERROR),
        (bytes(9001) + f"rotated\n{ERROR}\n".encode(), ERROR),
        (b"start " * 1000 + b"\n" + f"{BOM}{ERROR} \r\n".encode("utf-16-le"), f"{LOST * 2}{ERROR}"),
    ],
    ids=["cp1252", "gbk", "stray bytes", "half a pair", "some NULs first", "many NULs first", "UTF-16 appended"],
)
def test_a_log_that_is_damaged_or_mixed(log, line):
    assert sighting(log) == (2, line)

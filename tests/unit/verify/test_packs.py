"""`verify`, `diff`, `rebuild` and `build --from`, given packs."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tritonpack._catalog.pack_record import PackedGpu
from tritonpack._verify.checks.register import register

from ...support.cli import run
from ...support.cubins import cubin
from ...support.tiny_packs import FOLDER, KEY, Pack, edited, variant, with_sums
from ...support.wheels import Wheel

DIST = Path("dist")


def holding(files):
    return lambda: Pack(files=files).write()


def saying(**changes):
    return lambda: Pack(**changes).write()


def member(name, data):
    return lambda: edited(Pack().write(), name, lambda _: data)


def replacing(name, old, new):
    return lambda: edited(Pack().write(), name, lambda data: data.replace(old, new))


def recording(**values):
    return lambda: edited(Pack().write(), "pack.json", lambda data: json.dumps(json.loads(data) | values).encode())


def gpu(product="NVIDIA A100", target="sm_80", variants=1):
    return {"product": product, "target": target, "assembler": "", "variants": variants}


def with_damaged_torch_cache():
    pack = Pack.measured(torch="9.0.0")
    pack.files = {name: data.replace(b"torch saved", b"torch lost") for name, data in pack.files.items()}
    return pack.write()


FAULTS = [
    ("pack.record", member("pack.json", None), "is missing"),
    ("pack.record", member("pack.json", b"[]"), "cannot be read"),
    ("pack.record", member("pack.json", b'{"schema": 1, "name": "\xff"}'), "cannot be read"),
    ("pack.record", member("pack.json", b'{"x":' + b"[" * 100_000), "cannot be read"),
    ("pack.record", member("pack.json", b'{"schema": 4}'), "Upgrade tritonpack"),
    ("pack.record", recording(variants="2"), "$.variants"),
    ("pack.record", recording(name="../x"), "not a project's name"),
    ("pack.record", recording(version="9" * 5000), "not a version"),
    ("pack.record", recording(gpus=[gpu(target="sm_" + "9" * 5000)]), "not a target"),
    ("pack.record", recording(version="0.2.0"), "and METADATA app-kernels 0.1.0"),
    ("pack.record", recording(name="other"), f"its folder is {FOLDER}"),
    ("pack.record", recording(gpus=[gpu(variants=2), gpu(target="sm_90")]), "2 variants for sm_80"),
    ("pack.record", saying(name="triton"), "would remove its Triton"),
    ("pack.record", saying(variants=3), "counts 3 variants, and the pack holds 2"),
    ("pack.record", saying(choices=1), "counts 1 choice, and the pack holds 0"),
    ("pack.record", saying(torch="9.0.0"), "holds no cache"),
    ("pack.variants", member(f"{KEY}/fill.cubin", cubin(80, registers=9)), "fill.cubin does not match"),
    ("pack.variants", member(f"{KEY}/fill.json", None), "fill.json is missing"),
    ("pack.variants", member(f"{KEY}/sums", None), "missing or unreadable"),
    ("pack.variants", member(f"{KEY}/sums", b'{"key": 1}'), "missing or unreadable"),
    ("pack.variants", replacing(f"{KEY}/sums", KEY.encode(), b"d"), "another variant's"),
    ("pack.variants", holding({f"variants/{KEY}/more": b""}), "more does not match"),
    ("pack.variants", holding({"variants/loose": b""}), "missing or unreadable"),
    ("pack.variants", holding(with_sums("d", {"fill.json": b"{}"})), "not one cubin"),
    ("pack.variants", holding(variant(image=b"\x7fELF")), "cut short"),
    ("pack.variants", holding(variant(image=bytes(100))), "is no whole cubin"),
    ("pack.variants", holding(variant(image=cubin(80, name="fill")[:300])), "cut short"),
    ("pack.variants", holding(variant(image=cubin(80, name="other"))), "no kernel named fill"),
    ("pack.variants", holding(variant(shared=None)), "missing required field `shared`"),
    ("pack.variants", saying(triton="3.6.0"), "lacks global_scratch_align"),
    ("pack.current", saying(schema=1, made_by="0.2.0"), "the loader of tritonpack 0.2.0"),
    ("pack.variants", holding(variant(target=None)), "fill.json cannot be read"),
    ("pack.variants", with_damaged_torch_cache, "the hash that names it"),
    (
        "pack.targets",
        holding(variant(arch=90, image=cubin(80, name="fill"))),
        "its cubin is for sm_80 and its metadata is for sm_90",
    ),
    ("pack.targets", recording(gpus=[gpu()]), "sm_90, which the record does not name"),
    ("pack.loader", member(".pth", None), ".pth is missing"),
    ("pack.loader", replacing(".pth", b"\n", b"; import os\n"), "not the one line"),
    ("pack.loader", replacing(".start", b":wait", b":other"), ".start is not the one line"),
    ("pack.loader", member("/graphs.py", None), "graphs is missing"),
    ("pack.loader", member("/__init__.py", None), "__init__.py is missing"),
    ("pack.loader", member("/__init__.py", b""), "wait is missing"),
    ("pack.loader", member("/start.py", None), "start is missing"),
    ("pack.loader", member("/variants.py", None), "variants is missing"),
    ("pack.loader", member("/variants.py", b"def"), "variants.py"),
    ("pack.loader", member("triton/compiler.py", b""), "no part of a pack"),
    ("pack.requirement", replacing("METADATA", b"==", b">="), "requires triton>=9.1.0"),
    ("pack.requirement", replacing("METADATA", b"Requires-Dist", b"Keywords"), "requires nothing"),
    ("pack.paths", holding(variant(extern_libs=[["libdevice", "/home/me/x.bc"]])), "/home/me/x.bc in variant"),
    ("pack.paths", saying(made_by="C:\\src"), "in its record"),
    ("pack.paths", replacing("METADATA", b"Summary:", b"Summary: /srv/app"), "/srv/app in METADATA"),
    ("pack.measured", saying(files={"choices/x": b"0"}, choices=1), "holds: choices/"),
    ("pack.measured", saying(files={"timings/x": b"0.5"}, timings=1), "holds: timings/"),
    ("pack.variants", saying(files={"hashes/" + KEY: b"cut"}), "not have the hash that names it"),
    ("pack.record", saying(timings=1), "counts 1 timing, and the pack holds 0"),
    ("pack.variants", saying(files={"torch/fkey/" + KEY: b"cut"}, torch="9.0.0"), "not have the hash that names it"),
    ("wheel.tags", replacing("WHEEL", b"Tag: cp", b"Tag: pp"), "WHEEL has"),
]


@pytest.mark.parametrize(("check_id", "plant", "words"), FAULTS, ids=[f"{c}: {w}" for c, _, w in FAULTS])
def test_a_fault_is_caught_by_its_own_check(check_id, plant, words):
    result = run("verify", plant(), "--json", expect=1)
    assert result.with_status("fail") == {check_id}
    assert words in result.checks[check_id]["message"] + result.checks[check_id]["hint"]


def test_every_check_of_a_pack_has_a_planted_fault():
    assert {check_id for check_id, _, _ in FAULTS} >= {name for name in register() if name.startswith("pack.")}


def test_a_folder_of_packs_passes_and_gets_no_check_of_tritons():
    Pack().write()
    Pack.measured(name="other", torch="9.0.0").write()
    result = run("verify", DIST, "--json", expect=0)
    assert not result.with_status("warn")
    assert {"zip.integrity", "wheel.record", "pack.variants", "pack.measured"} <= result.with_status("pass")
    assert result.with_status("skip") == {"fit.gpu", "release.checksums"}
    first = result.json["wheels"][0]
    assert (first["gpus"], first["pack"]["variants"]) == (["sm_80", "sm_90"], 2)


def test_a_triton_gets_no_check_of_packs():
    result = run("verify", Wheel().write(DIST), "--json", expect=0)
    assert result.wheel["pack"] is None
    assert [check_id for check_id in result.checks if check_id.startswith("pack.")] == []


def test_a_triton_cannot_escape_its_checks_by_posing_as_a_pack():
    wheel = Wheel()
    wheel.files[f"{FOLDER}/x"] = b""
    run("verify", wheel.write(DIST), "--ignore", "pack", expect=1)


def test_a_packs_graphs_support_only_their_very_model():
    pack = Pack.measured(torch="9.0.0").write()
    run("verify", pack, "--require-gpu", "H100,sm_80", expect=0)
    assert "no graph for the NVIDIA H200" in run("verify", pack, "--require-gpu", "H100,H200", expect=1).out
    run("verify", Pack().write(), "--require-gpu", "H200", expect=0)


def test_a_pack_supports_only_its_very_targets():
    pack = Pack().write()
    assert "fit.gpu" in run("verify", pack, "--require-gpu", "A100", "H100", "--json", expect=0).with_status("pass")
    assert "no variant for sm_86" in run("verify", pack, "--require-gpu", "sm_86", expect=1).out


def test_what_only_its_triton_can_answer_is_skipped_aloud():
    pack = edited(Pack().write(), "/__init__.py", lambda data: b"open('ran', 'w')\n" + data)
    flags = ("--max-driver", "470", "--require-feature", "bf16", "--check", "full")
    out = run("verify", pack, Wheel(cuda_version="12.1").write(Path()), *flags).out
    for check_id in ("fit.driver", "fit.feature", "compile.kernel"):
        assert f"skip {check_id}: " in out
    for required in (("--require-proof",), ("--require-feature", "fp8"), ("--check", "torch")):
        assert "only packs" in run("verify", pack, *required, expect=2).err
    assert "release.complete" in run("verify", pack, "--triton", "9.1.0", "--json", expect=0).with_status("skip")
    assert not Path("ran").exists()


def test_each_machine_needs_a_pack():
    Pack().write()
    assert "release.packs.fleet" in run("verify", DIST, "--machine", "A100:535", "--json", expect=0).with_status("pass")
    assert "has variants for V100:470" in run("verify", DIST, "--machine", "A100:535", "V100:470", expect=1).out


@pytest.mark.parametrize(
    ("pack", "status"),
    [
        (Pack.measured(torch="9.0.0+cu128"), "pass"),
        (Pack.measured(torch="8.0.0"), "warn"),
        (Pack(triton="9.2.0"), "fail"),
    ],
)
def test_a_pack_is_held_to_torchs_pin(pack, status):
    result = run("verify", pack.write(), "--torch", "9.0.0", "--json")
    assert result.checks["release.packs.torch"]["status"] == status


def test_a_release_is_checked_without_its_packs():
    run("build", "--all", "--check", "static", expect=0)
    flags = ["--triton", "9.1.0", "--torch", "9.0.0", "--machine", "A100:535", "--json"]
    alone = run("verify", DIST, *flags, expect=0).json["checks"]
    Pack(triton="9.1.0+cu128").write()
    result = run("verify", DIST, *flags, expect=0)
    assert [check["id"] for check in alone if check not in result.json["checks"]] == ["release.checksums"]
    assert "release.packs.triton" in result.with_status("pass")


@pytest.mark.parametrize(
    ("pack", "words"),
    [
        (Pack(triton="9.1.0+cu118"), "no wheel here meets"),
        (Pack(triton="9.1.0+cu128", tag="cp399-cp399-manylinux_2_34_x86_64"), "no wheel here meets"),
        (Pack(triton="9.1.0"), "9.1.0+cu128 is another build"),
    ],
)
def test_verify_says_when_no_triton_beside_a_pack_is_its_own(pack, words):
    Wheel(version="9.1.0+cu128").write(DIST)
    pack.write()
    check = run("verify", DIST, "--json", expect=0).checks["release.packs.triton"]
    assert check["status"] == "warn" and words in check["message"]


def test_every_report_says_what_it_holds_and_its_text_stays_text():
    pack = Pack()
    pack.record.gpus[0] = PackedGpu(**gpu(product="<b>\x1b[2J"))
    out = run("verify", pack.write(), "--html", "r.html", "--junit", "r.xml", "--summary", "r.md", expect=0).out
    page = Path("r.html").read_text()
    summary = Path("r.md").read_text()
    for text in (out, page, summary, ElementTree.parse("r.xml").findtext(".//system-out")):
        assert "1 kernel in 2 variants, for triton 9.1.0" in text
        assert "NVIDIA H100 80GB HBM3 (sm_90): 1 variant" in text
        assert "\x1b" not in text
    assert "&lt;b&gt;" in page and "<b>" not in summary


def test_diff_compares_two_packs_but_not_a_pack_with_a_triton():
    old = Pack().write()
    new = Pack(version="0.2.0", files=variant("d" * 64, 89), variants=3)
    new.record.gpus.append(PackedGpu(**gpu(target="sm_89")))
    found = run("diff", old, new.write(), "--json", expect=1).json
    assert (found["gpus_gained"], found["estimated"], len(found["added"])) == (["sm_89"], False, 3)
    assert "is a pack" in run("diff", old, Wheel().write(DIST), expect=2).err


def test_rebuild_and_build_refuse_a_pack():
    pack = Pack().write()
    assert "is a pack" in run("rebuild", pack, expect=2).err
    assert "holds no Triton" in run("build", "--from", pack, "--cuda", "12.8", expect=1).err

import hashlib
import json
import os
import subprocess
import sys
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packaging.metadata import Metadata

from ...support import binaries, world
from ...support.cli import run
from ...support.wheels import (
    ARCH,
    HEADER,
    LIBDEVICE,
    LIBTRITON,
    PTXAS,
    ROOT,
    SECOND_PTXAS,
    TAG,
    Wheel,
    read_all,
    repack,
)

DIST_INFO = "triton-9.1.0+cu118.dist-info"
STATIC = ("--check", "static")


def build(*flags):
    return Path(run("build", *STATIC, "--json", *flags, expect=0).wheel["path"])


def test_the_wheel_carries_its_cuda_tools_and_the_summary_says_so():
    result = run("build", "--cuda", "11.8", expect=0)
    files = read_all(f"dist/triton-9.1.0+cu118-{TAG}.whl")
    assert files[PTXAS] == files[SECOND_PTXAS] == binaries.ptxas("11.8")
    assert (files[LIBDEVICE], files[HEADER]) == (binaries.libdevice("11.8"), binaries.header("12.1"))
    assert files[f"{DIST_INFO}/licenses/NVIDIA/License.txt"] == world.NVIDIA_LICENSE
    for text in ("ptxas 11.8.89", "sm_80, sm_89", "sm_90 (H100", "450.80.02", "cuda.h is CUDA 12.1's"):
        assert text in result.out
    assert subprocess.run(["sha256sum", "-c", "SHA256SUMS"], cwd="dist", capture_output=True).returncode == 0


def test_gained_gpus():
    assert run("build", "--cuda", "12.8", "--json", expect=0).wheel["gpus_gained"] == ["sm_120"]


def test_the_archive_follows_the_rules_for_a_written_wheel():
    with zipfile.ZipFile(build("--cuda", "11.8")) as archive:
        members = archive.infolist()
    names = [member.filename for member in members]
    assert names[-1] == f"{DIST_INFO}/RECORD"
    assert names[:-1] == sorted(names[:-1], key=lambda name: (name.startswith(DIST_INFO), name))
    assert {member.external_attr >> 16 for member in members} == {0o100644, 0o100755}
    assert {(member.date_time, member.create_system) for member in members} == {((1980, 1, 1, 0, 0, 0), 3)}


def test_unchanged_members_are_copied_not_recompressed(index):
    published = index.files[world.published_triton().filename]
    start = published.index(LIBTRITON.encode()) + len(LIBTRITON)
    assert published[start : start + 1000] in build("--cuda", "11.8").read_bytes()


def test_metadata_is_valid_and_admits_to_nvidias_files():
    wheel = build("--cuda", "11.8")
    metadata = Metadata.from_email(read_all(wheel)[f"{DIST_INFO}/METADATA"])
    assert metadata.license_expression == "MIT AND LicenseRef-NVIDIA-CUDA-EULA"
    assert (metadata.license, metadata.license_files) == (None, ["NVIDIA/License.txt"])
    assert [str(requirement) for requirement in metadata.requires_dist] == ["setuptools"]
    assert subprocess.run([sys.executable, "-m", "twine", "check", wheel], capture_output=True).returncode == 0


def test_the_sbom_is_valid_and_its_hashes_are_true():
    files = read_all(build("--cuda", "11.8"))
    text = files[f"{DIST_INFO}/sboms/tritonpack.cdx.json"].decode()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    base, *nvidia = json.loads(text)["components"]
    assert (base["name"], base["version"], "commits" in base["pedigree"]) == ("triton", "9.1.0", False)
    assert {PTXAS, SECOND_PTXAS, LIBDEVICE, HEADER, f"{ROOT}/bin/cuobjdump"} <= {file["name"] for file in nvidia}
    assert all(file["hashes"][0]["content"] == hashlib.sha256(files[file["name"]]).hexdigest() for file in nvidia)


def test_the_record_claims_no_commit_and_names_no_local_path(index, tmp_path):
    text = read_all(build("--cuda", "11.8"))[f"{DIST_INFO}/tritonpack.json"].decode()
    assert json.loads(text)["core"]["origin"] == "release"
    assert not any(secret in text for secret in ("commit", "127.0.0.1", str(tmp_path)))


def test_the_record_names_no_path_outside_the_recipes_folder(tmp_path):
    base, nvcc, runtime = (
        wheel.write(tmp_path / "private").absolute()
        for wheel in (Wheel(), world.nvidia_wheel("12.8", "nvcc"), world.nvidia_wheel("12.8", "runtime"))
    )
    Path("own").mkdir()
    Path("own/cuda.toml").write_text(
        f'schema = 1\n[lines."12.8"]\nptxas = [{{ path = "{nvcc}" }}]\nlibdevice = [{{ path = "{nvcc}" }}]\n'
        f'header = [{{ path = "../private/{runtime.name}" }}]'
    )
    Path("own/fork.toml").write_text(world.RECIPE.replace('project = "triton", version = "9.1.0"', f'path = "{base}"'))
    run("lock", "--recipe", "own/fork.toml", expect=0)
    wheel = build("--recipe", "own/fork.toml", "--cuda", "12.8")
    assert b"private" not in wheel.read_bytes()
    run("rebuild", wheel, expect=0)


def test_a_transform_is_in_the_record_the_sbom_and_the_summary():
    assert "upstream's published wheel, altered: slim" in run("build", "--cuda", "11.8", "--slim", expect=0).out
    files = read_all(build("--cuda", "11.8", "--slim"))
    record, sbom = (files[f"{DIST_INFO}/{name}"] for name in ("tritonpack.json", "sboms/tritonpack.cdx.json"))
    assert [transform["kind"] for transform in json.loads(record)["transforms"]] == ["slim", "stamp"]
    assert json.loads(sbom)["components"][0]["pedigree"] == {
        "notes": "Altered after it was built: slim; toolchain stamp (language/_toolchain.py)."
    }
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(sbom.decode()) is None


def test_the_same_inputs_give_the_same_bytes(monkeypatch):
    first = build("--cuda", "11.8").read_bytes()
    monkeypatch.setenv("TRITONPACK_CACHE_DIR", "another cache")
    for number, spelling in enumerate(("cu118", "118", "11.8.0", " CUDA 11.8")):
        assert build("--cuda", spelling, "--out", number).read_bytes() == first
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    with zipfile.ZipFile(build("--cuda", "11.8")) as archive:
        assert archive.infolist()[0].date_time == (2023, 11, 14, 22, 13, 20)


def test_name_and_build_number():
    wheel = build("--cuda", "11.8", "--name", "pytorch-triton", "--build-number", "2")
    assert wheel.name == f"pytorch_triton-9.1.0+cu118-2-{TAG}.whl"
    assert message_from_bytes(read_all(wheel)["pytorch_triton-9.1.0+cu118.dist-info/WHEEL"])["Build"] == "2"


def test_from_repairs_a_wheel_whose_payload_is_missing():
    broken = Wheel("pytorch-triton", "9.1.0+c8bfe3f548")
    for name in (PTXAS, SECOND_PTXAS, LIBDEVICE, HEADER):
        del broken.files[name]
    broken.filename = "nightly (1).whl"
    report = run("build", "--cuda", "12.8", "--from", broken.write(Path()), "--json", expect=0).wheel
    assert report["file"] == f"pytorch_triton-9.1.0+cu128.c8bfe3f548-{TAG}.whl"
    assert report["gpus"] == ["sm_80", "sm_89", "sm_90", "sm_120"]


def test_from_one_of_our_own_wheels_does_not_stack_labels_or_licences():
    files = read_all(build("--cuda", "11.8", "--from", build("--cuda", "12.8")))
    assert (
        files[f"{DIST_INFO}/METADATA"] == read_all(build("--cuda", "11.8", "--out", "direct"))[f"{DIST_INFO}/METADATA"]
    )


@pytest.mark.parametrize("flags", [(), ("--slim",)])
def test_an_altered_base_wheel_is_not_laundered(flags):
    altered = Wheel()
    altered.after_record[LIBTRITON] = binaries.library("-DOTHER", "-O2")
    result = run("build", "--cuda", "12.8", "--from", altered.write(Path()), *flags, expect=1)
    assert f"{LIBTRITON} does not match its" in result.out + result.err
    assert os.listdir("dist") == []


def test_a_sibling_release_is_not_held_to_the_recipes_gpus():
    sibling = Wheel(version="9.1.7").edit(
        f"{ROOT}/compiler.py", "    name = get", "    assert arch < 120\n    name = get"
    )
    flags = ("build", "--from", sibling.write(Path()), "--json")
    assert run(*flags, "--cuda", "12.8", *STATIC, expect=0).with_status("warn") == {"fit.ptxas"}
    assert run(*flags, "--cuda", "12.8", expect=0).wheel["gpus"] == ["sm_80", "sm_89", "sm_90"]
    assert "from an earlier run" in run(*flags, "--cuda", "auto", "--gpu", "sm_120", expect=1).wheel["notes"][0]


def test_a_recipe_that_contradicts_its_wheel_is_refused():
    recipe = Path("recipes/triton-9.1.0.toml")
    recipe.write_text(world.RECIPE.replace("backends/nvidia", "third_party/cuda"))
    assert "but its wheel is 9.1.0 with triton/backends/nvidia" in run("build", "--cuda", "12.8", expect=2).err


def test_files_that_the_base_wheels_record_does_not_account_for_are_pointed_out():
    base = Wheel()
    base.after_record["triton/added.py"] = b""
    assert (
        "after it was built: triton/added.py"
        in run("build", "--cuda", "12.8", "--from", base.write(Path()), expect=0).err
    )


def test_a_wheel_that_fails_the_proof_gets_no_name():
    base = Wheel().edit(f"{ROOT}/driver.c", "CUtensorMap map", "Unknown map").write(Path())
    result = run("build", "--cuda", "12.8", "--from", base, "--json", expect=1)
    assert result.wheel["path"] is None
    assert "unknown type name" in result.checks["compile.header"]["message"]
    assert os.listdir("dist") == []


def test_one_failure_does_not_stop_the_rest_and_a_rerun_does_only_what_is_missing(index):
    index.faults[world.nvidia_wheel("12.8", "nvcc").filename] = [404]
    flags = ("build", "--triton", "9.1.0", "--cuda", "11.8,12.8", "--cuda", "12.1", "--json")
    first = run(*flags, expect=3).json
    assert [wheel["cuda"] for wheel in first["wheels"]] == ["11.8", "12.1"]
    assert "CUDA 12.8" in first["errors"][0]["target"]
    assert [wheel["reused"] for wheel in run(*flags, expect=0).json["wheels"]] == [True, False, True]
    assert len(Path("dist/SHA256SUMS").read_text().splitlines()) == 3


def test_a_refused_combination_among_several_leaves_the_others_built():
    result = run("build", "--triton", "9.1.0", "--cuda", "13.0", "12.1", *STATIC, "--json", expect=2)
    assert result.wheel["ok"] and "too new" in result.json["errors"][0]["message"]


def test_a_rerun_trusts_neither_a_changed_file_nor_a_weaker_check():
    wheel = build("--cuda", "11.8")
    assert not run("build", "--cuda", "11.8", "--json", expect=0).wheel["reused"]
    wheel.write_bytes(b"spoilt")
    assert not run("build", "--cuda", "11.8", "--json", expect=0).wheel["reused"]
    assert zipfile.is_zipfile(wheel)


def test_an_earlier_pass_does_not_count_for_a_smaller_size_budget():
    build("--cuda", "11.8")
    assert run("build", "--cuda", "11.8", *STATIC, "--max-size", "1kB", "--json").with_status("fail") == {"wheel.size"}


def test_a_skipped_proof_does_not_count_for_a_required_one(monkeypatch):
    monkeypatch.setattr("os.uname", lambda: os.uname_result(("Linux", "", "", "", "riscv64")))
    monkeypatch.setattr("platform.machine", lambda: "riscv64")
    flags = ("build", "--cuda", "11.8", "--arch", ARCH, "--json")
    assert [run(*flags, expect=0).wheel["reused"] for _ in range(2)] == [False, True]
    assert run(*flags, "--require-proof", expect=1).with_status("fail") == {"compile.kernel"}


def test_slim_strips_only_tritons_own_and_is_done_once():
    first = run("build", "--cuda", "11.8", "--slim", "--debug-symbols", "--json", expect=0)
    files, symbols = read_all(first.wheel["path"]), read_all(first.wheel["debug_symbols"])
    assert b".debug_info" not in files[LIBTRITON] and b"libtriton.so.debug" in files[LIBTRITON]
    assert b".debug_info" in symbols[f"{LIBTRITON}.debug"]
    assert files[f"{ROOT}/lib/cupti/libcupti.so"] == binaries.library("-DCUPTI")
    assert not any(name.endswith(".a") for name in files)
    assert "Stripping" in first.err and "Stripping" not in run("build", "--cuda", "12.1", "--slim", expect=0).err


def test_slim_compresses_other_files_better_and_still_notices_an_altered_one():
    wheel, table = world.published_triton(), b"".join(b"%d, " % (n * n) for n in range(30_000))
    wheel.files["triton/table.txt"] = table
    base = wheel.write(Path("core"))
    with zipfile.ZipFile(base) as before, zipfile.ZipFile(build("--cuda", "11.8", "--slim", "--from", base)) as after:
        assert after.read("triton/table.txt") == table
        assert after.getinfo("triton/table.txt").compress_size < before.getinfo("triton/table.txt").compress_size
    altered = Path("altered.whl")
    with zipfile.ZipFile(base) as source, zipfile.ZipFile(altered, "w") as copy:
        for member in source.infolist():
            copy.writestr(member, table[::-1] if member.filename == "triton/table.txt" else source.read(member))
    result = run("build", *STATIC, "--cuda", "11.8", "--slim", "--from", altered.replace(base), "--json", expect=1)
    assert "wheel.record" in result.with_status("fail")


@pytest.mark.parametrize("flags", [(), ("--slim", "--build-number", "3")])
def test_rebuild_matches_from_an_empty_cache(flags, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    wheel = build("--cuda", "11.8", *flags)
    monkeypatch.delenv("SOURCE_DATE_EPOCH")
    monkeypatch.delenv("TRITONPACK_RECIPES")
    run("cache", "prune", "--all", expect=0)
    assert "same bytes" in run("rebuild", wheel, expect=0).out


def test_rebuild_names_what_differs():
    changed = repack(build("--cuda", "11.8"), Path(), {"triton/compiler.py": b"# replaced"})
    assert "triton/compiler.py" in run("rebuild", changed, "--json", expect=1).json["differences"]
    assert "did not build it" in run("rebuild", Wheel().write(Path()), expect=2).err


def test_rebuild_asks_for_an_unpublished_base_wheel():
    base = Wheel().write(Path())
    wheel = build("--cuda", "11.8", "--from", base)
    assert "--from" in run("rebuild", wheel, expect=3).err
    assert "not this wheel's base wheel" in run("rebuild", wheel, "--from", wheel, expect=2).err
    assert run("rebuild", wheel, "--from", base, "--json", expect=0).json["identical"]


def test_dry_run_touches_nothing(index):
    (plan,) = run("build", "--torch", "9.0.0+cu118", "--cuda", "11.8", "--dry-run", "--json", expect=0).json["plans"]
    assert not (index.downloads or Path("dist").exists() or Path("cache").exists())
    assert plan["file"] == build("--cuda", "11.8").name


def test_a_nightly_torchs_version_is_taken_for_its_release():
    flags = ("--cuda", "11.8", "--dry-run")
    assert "taken for release 9.0.0" in run("build", "--torch", "9.0.0.dev20261229+cu128", *flags, expect=0).err


def test_no_compiler_is_exit_5_before_any_download(index, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "--check static" in run("build", "--cuda", "11.8", expect=5).err
    assert not index.downloads


def test_a_dry_run_names_the_wheel_that_a_named_base_wheel_gives():
    flags = ("--from", world.published_triton().write(Path("core")), "--cuda", "11.8", "--build-number", "2")
    (plan,) = run("build", *flags, "--dry-run", "--json", expect=0).json["plans"]
    assert plan["file"] == build(*flags).name


def test_a_dry_run_refuses_the_flags_that_a_build_would():
    assert "runs no proof" in run("build", "--cuda", "11.8", *STATIC, "--require-proof", "--dry-run", expect=2).err


def test_a_pass_by_other_checks_than_todays_is_not_trusted(monkeypatch):
    def is_reused():
        return run("build", "--cuda", "12.8", "--check", "static", "--json", expect=0).wheel["reused"]

    assert [is_reused(), is_reused()] == [False, True]
    monkeypatch.setattr("tritonpack._build.maker.code_digest", lambda: "another commit of the same version")
    assert not is_reused()


def test_a_wheel_names_its_toolchain_where_tritons_key_covers_it():
    def stamp(*flags):
        built = run("build", *flags, "--check", "static", "--json", expect=0).wheel
        return built["path"], read_all(built["path"])["triton/language/_toolchain.py"]

    old_wheel, old = stamp("--cuda", "12.1")
    _, new = stamp("--cuda", "12.8")
    assert old != new
    assert stamp("--cuda", "12.8", "--from", old_wheel, "--out", "again")[1] == new


def test_a_misspelt_gpu_is_refused_while_planning():
    assert "H1000" in run("build", "--cuda", "12.8", "--require-gpu", "H1000", "--dry-run", expect=2).err

"""Packs, made with real Tritons, installed by real installers, and used by a program that knows nothing of them."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from tritonpack._resources import PACKAGE
from tritonpack._system.folders import sha256_file

from ...support import published
from ...support.cli import run
from ...support.simulators import job_of
from ...support.wheels import read_all
from ...support.workflow import PROJECT

PROGRAMS = PROJECT / "tests/support/programs"
PYTHON = "env/bin/python"
# On an RTX 4090 the first of these does not fit.
WORK = "done['stages'] = multiply_tuned(6, 3, 2).metadata.num_stages; fill[(1,)](X, 16)"


@pytest.fixture(autouse=True)
def environment(in_an_empty_folder, monkeypatch, installed_triton):
    monkeypatch.setenv("PYTHONPATH", str(installed_triton("3.6.0")))
    monkeypatch.setenv("PYTHONWARNINGS", "ignore")
    monkeypatch.setenv("PROBES_FOLDER", str(PACKAGE))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    venv.create("env")
    for program in PROGRAMS.glob("*.py"):
        shutil.copy(program, ".")


@pytest.fixture
def use_triton(installed_triton, monkeypatch):
    """Call it with a release. The older ones also import setuptools, which they get from the tests' own packages."""
    return lambda release: monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join([str(installed_triton(release)), *sys.path])
    )


def pack(code=WORK, name="kernels", flags=("--gpu", "RTX 4090"), expect=0):
    command = ("python", "-c", f"from library import *; done = {{}}; {code}")
    return run("pack", "--name", name, *flags, "--python", "env", "--json", "--", *command, expect=expect).json


def pack_on_gpu(code=WORK):
    command = ("python", "serve.py", job_of("RTX 4090"), code)
    return run("pack", "--name", "kernels", "--on-gpu", "--python", "env", "--json", "--", *command, expect=0).json


def install(report):
    published.module("pip", "--python", PYTHON, "install", "--no-deps", report["path"])
    return next(Path("env").glob(f"lib/*/site-packages/_triton_pack_{report['pack']['name']}"))


def attempt(code=WORK, gpu="RTX 4090", **variables):
    """Run code with an empty cache of kernels. The C modules are kept, which saves the tests' time."""
    for group in Path("cache").glob("*/__grp__*"):
        shutil.rmtree(group.parent)
    env = {**os.environ, "TRITON_CACHE_DIR": "cache", **variables}
    return subprocess.run([PYTHON, "serve.py", job_of(gpu), code], env=env, capture_output=True, text=True)


def serve(*arguments, **options):
    done = attempt(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1]) | {"said": done.stderr}


@pytest.mark.parametrize("release", ["3.1.0", "3.6.0", "3.9.0"])
def test_an_installed_pack_spares_every_compile_and_with_a_gpu_every_timing(
    release, installed_triton, monkeypatch, gpu
):
    monkeypatch.setenv("PYTHONPATH", str(installed_triton(release)))
    gpu(capability=89)
    report = pack_on_gpu()
    assert (report["pack"]["variants"], report["pack"]["choices"]) == (4, 1)
    folder = install(report)
    assert serve(TRITONPACK_PACKS="strict") == {"compiled": [], "timed": 0, "stages": 2, "said": ""}

    # Another GPU model of the same architecture takes the variants, and makes its own choice.
    elsewhere = serve(gpu="L40S", TRITONPACK_PACKS="log")
    assert (elsewhere["compiled"], elsewhere["timed"]) == ([], 2)
    assert "no choice for matmul" in elsewhere["said"]

    reading = serve("done['ptx'] = '.entry fill' in fill[(1,)](X, 16).asm['ptx']")
    assert (reading["ptx"], reading["compiled"]) == (True, ["fill"])

    # Triton takes its hash from the pack, so with another one there, its keys are others.
    (own_hash,) = folder.glob("hashes/*")
    other = json.dumps(dict.fromkeys(json.loads(own_hash.read_text()), "another")).encode()
    own_hash.rename(own_hash.with_name(hashlib.sha256(other).hexdigest())).write_bytes(other)
    assert "is another build" in attempt(TRITONPACK_PACKS="strict").stderr


def test_on_the_gpu_a_command_is_rehearsed_once_and_finds_every_kernel_compiled(gpu, monkeypatch):
    monkeypatch.setenv("TRITONPACK_CACHE_DIR", os.path.abspath("empty"))
    gpu(capability=89, name="NVIDIA GeForce RTX 4090")
    # Each worker calls this as it starts, so that the command ends long before its compiles.
    slow = "import gc, time; gc.disable = lambda: time.sleep(3)"
    command = ("python", "serve.py", job_of("RTX 4090"), f"{slow}; [fill[(1,)](X, n) for n in (2, 4, 8)]")
    result = run("pack", "--name", "kernels", "--on-gpu", "--python", "env", "--json", "--", *command, expect=0)
    (log,) = Path("empty").rglob("rehearse-*4090*.log")
    assert log.read_text().count("$ python") == 1
    assert (result.json["pack"]["variants"], result.json["rehearsal"]["runs"][0]["compiled"]) == (3, 0)


def test_a_pack_made_with_no_gpu_holds_no_timing_and_says_why_it_misses(installed_triton):
    report = pack(flags=("--gpu", "RTX 4090", "A100"))
    assert [(gpu["target"], gpu["variants"]) for gpu in report["pack"]["gpus"]] == [("sm_80", 4), ("sm_89", 4)]
    folder = install(report)
    assert not (folder / "choices").exists()
    assert serve(TRITONPACK_PACKS="strict") == {"compiled": [], "timed": 2, "stages": 2, "said": ""}
    assert not list(Path("cache").rglob("*.cubin"))

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITONPACK_PACKS", "strict")
        for size, code in ((16, 0), (32, 1)):
            command = ("python", "-c", f"from library import *; fill[(1,)](X, {size})")
            run("rehearse", "--gpu", "A100", "--python", "env", "--", *command, expect=code)

    def miss(code="fill[(1,)](X, 16)", **options):
        done = serve(code, TRITONPACK_PACKS="log", **options)
        assert len(done["compiled"]) == 1
        return done["said"]

    assert "other types, sizes, constants" in miss("fill[(1,)](X, 32)")
    assert "it is for sm_80, sm_89, and this GPU is sm_90" in miss(gpu="H100")
    assert "made with triton 3.6.0, and this Triton is another build" in miss(PYTHONPATH=str(installed_triton("3.9.0")))
    assert "need Triton 3.1" in miss(PYTHONPATH=str(installed_triton("3.0.0")))
    assert serve("fill[(1,)](X, 16)", TRITONPACK_PACKS="off")["compiled"] == ["fill"]
    assert (
        "strict, and no pack has this variant of fill" in attempt("fill[(1,)](X, 32)", TRITONPACK_PACKS="strict").stderr
    )
    for cubin in folder.rglob("fill.cubin"):
        cubin.write_bytes(cubin.read_bytes()[:-1] + b"!")
    assert "its files are damaged" in miss()
    Path("library.py").write_text(Path("library.py").read_text().replace("N), 1.0)", "N), 2.0)"))
    assert "the kernel's source has changed" in miss()
    (folder / "variants.py").write_text("(")
    assert "is damaged, and is not used" in miss()


MANAGER = """
from triton.runtime.cache import FileCacheManager
class Mine(FileCacheManager):
    def put_group(self, name, group):
        open("mine", "a").write(name)
        return super().put_group(name, group)
"""


def test_two_packs_and_a_cache_manager_live_together_and_leave_nothing():
    before = set(Path("env").rglob("*"))
    install(pack("fill[(1,)](X, 16)", name="first"))
    second = pack("multiply(2)", name="second")
    published.module("uv", "pip", "install", "--python", PYTHON, "--no-deps", "--no-cache", second["path"])
    Path("manager.py").write_text(MANAGER)
    both = "fill[(1,)](X, 16); multiply(2)"
    assert serve(both, TRITONPACK_PACKS="strict")["compiled"] == []
    done = serve(f"{both}; fill[(1,)](X, 32)", TRITONPACK_PACKS="log", TRITON_CACHE_MANAGER="manager:Mine")
    assert (done["compiled"], Path("mine").read_text()) == (["fill"], "fill.json")
    assert done["said"].count("no pack has") == 1
    assert "second: its command never launched this kernel" in done["said"]

    loaded = "import sys; print([name for name in sys.modules if 'triton' in name or name in ('torch', 'typing')])"
    assert (
        subprocess.check_output([PYTHON, "-c", loaded], text=True) == "['_triton_pack_first', '_triton_pack_second']\n"
    )
    published.module("pip", "--python", PYTHON, "uninstall", "--yes", "first")
    published.module("uv", "pip", "uninstall", "--python", PYTHON, "second")
    assert set(Path("env").rglob("*")) - before <= {Path("env/.lock")}


def test_the_same_variants_give_the_same_bytes_from_any_folder(monkeypatch):
    wheels = []
    for name in ("here", "elsewhere"):
        folder = Path(name).absolute()
        folder.mkdir()
        shutil.copy("library.py", folder)
        with monkeypatch.context() as patch:
            patch.setenv("TRITONPACK_CACHE_DIR", str(folder / "cache"))
            (folder / "env").symlink_to(Path("env").absolute())
            patch.chdir(folder)
            wheels.append(folder / pack("multiply(2)")["path"])
    assert wheels[0].read_bytes() == wheels[1].read_bytes()
    with zipfile.ZipFile(wheels[0]) as wheel:
        assert [name for name in wheel.namelist() if os.fsencode(Path.cwd().parent) in wheel.read(name)] == []
    assert wheels[0].name == "kernels-0.1.0-cp311-cp311-manylinux_2_27_x86_64.manylinux_2_28_x86_64.whl"
    published.module("pip", "--python", PYTHON, "install", "--no-index", wheels[0])  # Its requirement is met.
    run("verify", wheels[0], "--require-gpu", "RTX 4090", expect=0)


@pytest.mark.parametrize("release", ["3.1.0", "3.6.0", "3.9.0"])
def test_no_value_that_tritons_key_leaves_out_gives_a_stale_kernel(release, use_triton, monkeypatch):
    use_triton(release)
    monkeypatch.setenv("TRITONPACK_CACHE_DIR", str(Path("kept").absolute()))
    monkeypatch.setenv("SCALE", "3")
    code = "import outside; outside.launch_all(); done['quick'] = [kernel.__name__ for kernel in outside.QUICK]"
    first = pack(code)
    variants = first["pack"]["variants"]
    install(first)
    unchanged = serve(code, TRITONPACK_PACKS="strict")
    assert unchanged["compiled"] == []
    assert len(unchanged["checked"]) == variants - len(unchanged["quick"])

    monkeypatch.setenv("SCALE", "5")
    changed = serve(code, TRITONPACK_PACKS="log")
    assert len(changed["compiled"]) == variants
    assert "that the kernel reads has changed" in changed["said"]

    # Nor does a rehearsal keep any of them, though it keeps those that have not changed.
    assert [pack(code)["rehearsal"]["runs"][0]["compiled"] for _ in range(2)] == [variants, 0]


def test_a_pack_holds_each_variant_that_shares_a_key():
    code = "import library, outside; outside.plain[(1,)](library.X)"
    command = ("sh", "-c", 'for scale in 3 5; do SCALE=$scale python -c "$0"; done', code)
    report = run("pack", "--name", "both", "--gpu", "RTX 4090", "--python", "env", "--json", "--", *command).json
    run("verify", report["path"], expect=0)
    install(report)
    assert [serve(code, SCALE=scale)["compiled"] for scale in "357"] == [[], [], ["plain"]]


PRODUCT = "a = Tensor(tl.float32); matmul[(1,)](a, a, X, 64, 16, 16, 16)"


@pytest.mark.parametrize(
    ("release", "change", "said"),
    [
        ("3.1.0", "import os; os.environ['TRITON_F32_DEFAULT'] = 'ieee'", "a variable or a knob"),
        ("3.6.0", "triton.knobs.propagate_env = False; triton.knobs.language.fp32_default = 'ieee'", "a knob"),
        (
            "3.6.0",
            "semantic = semantic.TritonSemantic; semantic.add = lambda *given: semantic.sub(*given) "
            "if given[1].dtype.is_fp32() else add(*given)",
            "that the kernel reads has changed",
        ),
        (
            "3.6.0",
            "from triton.backends.nvidia.compiler import CUDABackend as B; make = B.make_cubin; "
            "B.make_cubin = lambda *given: make(*given)",
            "the program has replaced CUDABackend.make_cubin",
        ),
    ],
    ids=["variable", "knob", "front end", "back end"],
)
def test_a_change_to_the_compiler_gives_no_stale_kernel(release, change, said, use_triton):
    use_triton(release)
    install(pack(PRODUCT))
    keep_add = (
        "from triton.language import semantic; add = getattr(getattr(semantic, 'TritonSemantic', None), 'add', None)"
    )
    done = serve(f"{keep_add}; {change}; {PRODUCT}", TRITONPACK_PACKS="log")
    assert (done["compiled"], said in done["said"]) == (["matmul"], True)


def test_a_stale_entry_in_the_programs_own_cache_is_not_packed(gpu, monkeypatch):
    gpu(capability=89)
    code = "import os, outside; os.environ['TRITON_CACHE_DIR'] = 'own'; outside.plain[(1,)](X)"
    cubins = []
    for scale in ("3", "5"):
        monkeypatch.setenv("SCALE", scale)
        cubins += [data for name, data in read_all(pack_on_gpu(code)["path"]).items() if name.endswith(".cubin")]
    assert len(set(cubins)) == 2


def test_a_choice_that_does_not_fit_another_call_is_not_forced_on_it(gpu):
    gpu(capability=89)
    tuned = "triton.autotune([triton.Config({}, num_stages=n) for n in (2, 4)], key=[])(matmul)"
    code = f"done['stages'] = {tuned}[(1,)](X, X, X, 4096, 32, 32, WIDTH).metadata.num_stages"
    install(pack_on_gpu(code.replace("WIDTH", "128")))
    assert [serve(code.replace("WIDTH", width))["stages"] for width in ("128", "512")] == [4, 2]


def test_a_variant_that_cannot_compile_is_no_miss():
    code = "from contextlib import suppress\nwith suppress(Exception): bad_assembly[(1,)](X)\nfill[(1,)](X, 16)"
    install(pack(code))
    assert serve(code, TRITONPACK_PACKS="strict")["compiled"] == ["bad_assembly"]


def test_a_compile_that_was_packed_unfinished_is_a_miss():
    (sums,) = install(pack("fill[(1,)](X, 16)")).glob("variants/*/sums")
    sums.write_text(json.dumps({**json.loads(sums.read_text()), "files": {}}))
    assert "its compile had not ended" in attempt("fill[(1,)](X, 16)", TRITONPACK_PACKS="strict").stderr


def test_a_strict_rehearsal_fails_if_python_starts_no_pack(monkeypatch):
    install(pack("fill[(1,)](X, 16)")).with_suffix(".pth").unlink()
    monkeypatch.setenv("TRITONPACK_PACKS", "strict")
    command = ("python", "-c", "from library import *; fill[(1,)](X, 16)")
    assert "started no pack" in run("rehearse", "--gpu", "RTX 4090", "--python", "env", "--", *command, expect=1).out


def test_on_the_gpu_a_rehearsal_has_compiled_every_kernel_first(gpu, monkeypatch):
    monkeypatch.setenv("TRITONPACK_CACHE_DIR", str(Path("empty").absolute()))
    gpu(capability=89, name="NVIDIA GeForce RTX 4090")
    report = pack_on_gpu()
    assert (report["pack"]["variants"], report["rehearsal"]["runs"][0]["compiled"]) == (4, 0)


def test_a_failed_rehearsal_makes_no_wheel():
    report = pack("multiply(6)", expect=1)
    assert (report["path"], report["rehearsal"]["variants"][0]["status"]) == (None, "fail")
    assert not list(Path("dist").iterdir())


def test_an_older_triton_is_refused(use_triton):
    use_triton("3.0.0")
    assert "Packs need Triton 3.1" in pack("fill[(1,)](X, 16)", expect=2)["errors"][0]["message"]


def test_a_pack_that_is_replaced_is_kept():
    first = pack("fill[(1,)](X, 16)")
    command = ("python", "-c", "from library import *; fill[(1,)](X, 32)")
    said = run("pack", "--name", "kernels", "--gpu", "RTX 4090", "--python", "env", "--", *command, expect=0).err
    kept = Path(said.partition("which is kept as ")[2].splitlines()[0])
    assert sha256_file(kept) == first["sha256"] != sha256_file(Path(first["path"]))

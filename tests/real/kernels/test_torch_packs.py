"""Packs of torch.compile's graphs, made with real CUDA builds of torch, and used in another folder."""

import csv
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tritonpack._guest.pack_runtime.padding import WORTH_PADDING, lose_little
from tritonpack._resources import PACKAGE

from ...support.cli import run
from ...support.simulators import job_of
from ...support.torches import NEWEST, OLDEST, PROGRAMS, only_recorded, printed
from ...support.wheels import read_all
from ...support.workflow import PROJECT

LINES = (PROGRAMS / "graphs.py").read_text().splitlines()
LAYER = next(f"layer (graphs.py:{n})" for n, line in enumerate(LINES, 1) if line.startswith("def layer"))


def machine_with(gpu):
    """The variables with which a program runs outside any rehearsal."""
    folder = PROJECT / "tests/support/simulated_gpu"
    return {"PYTHONPATH": str(folder), "PROBES_FOLDER": str(PACKAGE), "SIMULATOR_JOB": str(job_of(gpu))}


def pack(torch, steps, flags=("--gpu", "H100")):
    command = (torch.python, torch.folder / "graphs.py", *steps.split())
    return run("pack", "--name", "graphs", *flags, "--json", "--", *command, expect=0).json


def left_out(report):
    """The reason for each function whose code, or whose tracing, was left out."""
    reasons = report["pack"]["left_out"]
    return {name.partition(" (")[0]: reason for reason, names in reasons.items() for name in names}


class Server:
    """The same packages under another path, with a pack."""

    def __init__(self, torch, report):
        self._torch = torch
        shutil.copytree(torch.python.parents[1], "server", symlinks=True, copy_function=os.link)
        self.python = Path("server/bin/python").absolute()
        torch.install("--no-deps", report["path"], python=self.python)
        self.folder = next(Path("server").glob("lib/*/site-packages/_triton_pack_graphs"))

    def attempt(self, steps, gpu="H100", packs="strict", is_warm=False, **variables):
        if not is_warm:
            shutil.rmtree("inductor", ignore_errors=True)
        variables |= {"TORCHINDUCTOR_CACHE_DIR": os.path.abspath("inductor"), "TORCHINDUCTOR_COMPILE_THREADS": "2"}
        command = [self.python, self._torch.folder / "graphs.py", *steps.split()]
        env = {**os.environ, **machine_with(gpu), "TRITONPACK_PACKS": packs, **variables}
        env.pop("TRITON_CACHE_DIR", None)
        return subprocess.run(command, env=env, capture_output=True, text=True)

    def run(self, *args, **options):
        done = self.attempt(*args, **options)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout.splitlines()[-1]) | {"timed": done.stdout.count("timed\n"), "said": done.stderr}

    def guesses(self):
        """For each entry that has any, whether each matmul is padded, and the number of kernels."""
        code = (
            "import json, pickle, sys; entries = [pickle.load(open(path, 'rb')) for path in sys.argv[1:]];"
            "print(json.dumps([[[g[2] for g in e['guesses']], e['kernels']] for e in entries if e['guesses']]))"
        )
        return json.loads(subprocess.check_output([self.python, "-c", code, *self.folder.glob("torch/[af]*/*")]))

    def miss(self, *args, **options):
        done = self.attempt(*args, **options)
        assert done.returncode == 1
        return next(line for line in reversed(done.stderr.splitlines()) if "no pack has the graph" in line)


@pytest.fixture(autouse=True)
def with_bytecode(monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


def test_a_pack_made_with_no_gpu_spares_every_graph_and_holds_no_choice(torch, monkeypatch):
    monkeypatch.setenv("TORCH_INDEX_NOTE", "Trade secret of the builder")
    report = pack(torch, "layer wave wave_again padded bfloat16 any_size")
    assert ([gpu["graphs"] for gpu in report["pack"]["gpus"]], left_out(report)) == ([7], {})
    assert not [name for name, data in read_all(report["path"]).items() if b"Trade secret" in data]
    assert (report["pack"]["measured_on"], report["pack"]["timings"]) == (None, 0)
    run("verify", report["path"], "--require-gpu", "H100", expect=0)

    # In the rehearsal, this graph came after one that had chosen a configuration for the kernel that they share.
    server = Server(torch, report)
    # A kernel of the program's own has Triton ask its ptxas for its version, before torch chooses another.
    done = server.run("eager wave_again", packs="log")
    assert done["timed"] == 2 and "no pack has the graph" not in done["said"]

    # The rehearsal has padded these two matmuls. The GPU times them both ways.
    assert server.guesses() == [[[True, True], 7]]
    assert server.run("padded bfloat16 any_size", ROWS="77")["autograd_cache_hit"] == 3
    said = server.run("padded float16", packs="log", SLOWING="1")["said"]
    assert "this GPU is faster with other matmuls padded" in said
    assert ("it differs in autocast's type" in said) == (torch.release != NEWEST)  # Only its own key covers that.

    done = server.run("layer", CXX="/usr/bin/g++")
    assert (done["autograd_cache_hit"], done["fxgraph_cache_hit"], done.get("fxgraph_cache_miss")) == (1, 2, None)
    assert not [path for path in Path("inductor").rglob("*") if path.name == "fxgraph" or path.suffix == ".ptx"]
    assert done["timed"] > 0 and done["hashed"] == ["hub.py"] * (torch.release == OLDEST)
    if torch.release != OLDEST:  # It starts its workers as it is imported, and has no launcher of its own.
        assert (done["pools"], done["triton_bundler_load_static_autotuner"]) == (0, 2)
        assert server.run("layer", is_warm=True)["timed"] == 0


@only_recorded
def test_a_miss_says_in_what_the_graph_differs(torch, monkeypatch):
    server = Server(torch, pack(torch, "layer", flags=("--gpu", "H100", "H200")))
    assert server.run("layer", gpu="H200")["autograd_cache_hit"] == 1
    assert f"the graph of {LAYER} (graphs: its nearest" in (missed := server.miss("layer", ROWS="512"))
    assert "an input that is float32[512, 64] here and float32[1024, 64] there" in missed
    assert "and this is the NVIDIA H100 PCIe" in server.miss("layer", gpu="H100 PCIe")
    assert "differs in Triton's settings" in server.miss("TRITON_F32_DEFAULT=ieee layer")
    assert "aten.exp.default gives another constant" in server.attempt("lie layer").stderr

    hub = server.folder.parent / "torch/hub.py"
    hub.rename("hub.py")
    hub.write_text(Path("hub.py").read_text().replace("the", "THE", 1))
    done = server.run("layer", packs="log")
    assert "differs in torch's files" in done["said"] and done["hashed"] == ["hub.py"]
    Path("hub.py").replace(hub)

    record = server.folder / "pack.json"
    made = record.read_text()
    record.write_text(made.replace('"torch": "2.11.0', '"torch": "2.10.0'))
    assert "it is for torch 2.10.0" in server.miss("wave")
    record.write_text(made)

    for entry in server.folder.glob("torch/f*/*"):
        entry.write_bytes(entry.read_bytes()[:-1])
    done = server.run("layer", packs="log")
    assert "is damaged" in done["said"] and "no pack has this variant" not in done["said"]
    assert (done["pools"], done["triton_bundler_save_static_autotuner"]) == (1, 2)
    # torch's own cache now has the graph, with the cubins that came from the pack.
    done = server.run("layer", packs="off", is_warm=True)
    assert (done["triton_bundler_load_static_autotuner"], done["hashed"]) == (2, ["hub.py", "libtriton.so"])

    monkeypatch.setenv("TRITONPACK_PACKS", "strict")
    command = (server.python, torch.folder / "graphs.py", "forgiving", "layer")
    said = run("rehearse", "--gpu", "H100", "--", *command, expect=1).out
    assert f"no pack has the graph of {LAYER}" in said and said.endswith("no pack has one of its graphs on H100.\n")


@only_recorded
def test_a_graph_that_anything_made_up_may_have_reached_is_left_out(torch):
    report = pack(torch, "tuned own_kernel on_cpu uncached descent overridden custom no_backward lie layer")
    reasons = left_out(report)
    assert "by timing" in reasons["tuned"]
    assert "quotes the program's source" in reasons["own_kernel"]
    assert "this machine's CPU" in reasons["on_cpu"]
    assert "does not cache it" in reasons["wave"]
    assert "cannot be checked" in reasons["folded"]
    for name in ("layer", "the tracing of layer", "the backward pass of layer"):
        assert reasons[name] == "the simulated aten.exp.default gave a constant that the CPU does not"
    assert reasons["the tracing of custom"].endswith("for the operator own.scaled")
    assert "did not save it" in reasons["the tracing of no_backward"]
    assert report["pack"]["gpus"][0]["graphs"] == 3
    server = Server(torch, report)
    assert "it was left out, since its code quotes" in server.miss("own_kernel")
    descent = server.attempt("descent")
    assert descent.returncode == 1 and "no pack has this variant" in descent.stderr


@only_recorded
def test_a_pack_made_on_the_gpu_times_nothing_and_passes_a_strict_rehearsal(torch, gpu, monkeypatch):
    gpu(capability=90)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in machine_with("H100").items():
            patch.setenv(name, value)
        report = pack(torch, "layer padded flex", flags=("--on-gpu",))
    assert left_out(report) == {} and report["pack"]["timings"] > 0
    server = Server(torch, report)
    done = server.run("layer padded flex")
    assert (done["autograd_cache_hit"], done["timed"]) == (3, 0)

    monkeypatch.setenv("TRITONPACK_PACKS", "strict")
    command = (server.python, torch.folder / "graphs.py", "flex")
    variants = run("rehearse", "--gpu", "H100", "--json", "--", *command, expect=0).json["variants"]
    assert any("flex_attention" in variant["kernel"] for variant in variants)


@only_recorded
def test_nine_in_ten_guesses_at_padding_are_as_good_as_the_gpus_own_choice(torch):
    answers = PROJECT / "tests/real/data/padding_on_h100.csv"
    report = torch.rehearse("guess_padding.py", PROJECT / "benchmarks/padding.py", answers, gpu="H100")
    rows = csv.DictReader(answers.read_text().splitlines())
    good = [
        lose_little([(float(row["plain_us"]), float(row["padded_us"]), plain > padded * WORTH_PADDING)], kernels=1)
        for row, (plain, padded) in zip(rows, printed(report)["times"], strict=True)
    ]
    assert sum(good) >= 0.9 * len(good), f"{sum(good)} of {len(good)}"


def test_the_gpu_is_held_while_the_runs_that_check_padding_are_queued(torch):
    env = {**os.environ, **machine_with("H100"), "UNSCRIPTED": "1"}
    steps = subprocess.check_output([torch.python, torch.folder / "time_padding.py"], env=env, text=True).split()
    assert " ".join(steps).split("wait") == ["", " ", " hold " + "event " * 10, " hold " + "event " * 30, ""]


@only_recorded
def test_each_graph_of_a_frame_has_its_own_guesses_and_a_program_keeps_its_own_key(torch):
    server = Server(torch, pack(torch, "salt pieces"))
    # Each has one matmul in its forward pass and one in its backward pass, with as many kernels around them.
    one, other = server.guesses()
    assert one == other and one[0] == [True, True]
    assert server.run("salt pieces")["autograd_cache_hit"] == 2
    assert "torch's files" in server.miss("pieces")

"""Compare rehearsals with a real GPU, on a machine that has one, and rehearse four libraries on six GPU models.

    python benchmarks/rehearsal.py fla --gpu H100 --out FOLDER
    python benchmarks/rehearsal.py liger --gpu H100 --out FOLDER --sdist UNPACKED_LIGER
    python benchmarks/rehearsal.py compiled --gpu H100 --out FOLDER --jobs 4
    python benchmarks/rehearsal.py libraries --out FOLDER

Each prints Markdown, and leaves its reports and logs in FOLDER. Every run starts from an empty cache.
"""

import argparse
import importlib
import json
import os
import queue
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
FIGURES = ("shared_memory", "registers", "spills")
GPUS = ("T4", "A100", "RTX 4090", "RTX 5090", "H100", "B200")
LIGER_TESTS = (
    *("rms_norm", "layer_norm", "group_norm", "poly_norm", "fused_add_rms_norm"),
    *("swiglu", "geglu", "rope", "softmax", "sparsemax"),
)
MODELS = ("resnet50", "gpt2", "mobilenet", "convnext", "t5", "vit", "bert", "qwen3", "llama", "flex")
STEPS = {
    "liger-kernel": (HERE / "library_steps.py", "liger"),
    "cut-cross-entropy": (HERE / "library_steps.py", "cut-cross-entropy"),
    "sageattention": (HERE / "library_steps.py", "sageattention"),
    "fla": (HERE / "fla_step.py",),
}


def timed(command: list[Any], output: Path, cwd: Path | None = None, **variables: str) -> float:
    """A command's seconds, with empty caches."""
    with tempfile.TemporaryDirectory() as cache, output.open("w") as out, output.with_suffix(".err").open("w") as err:
        caches = dict.fromkeys(("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITONPACK_CACHE_DIR"), cache)
        env = {**os.environ, **caches, **variables}
        began = time.perf_counter()
        subprocess.run(command, stdout=out, stderr=err, cwd=cwd, env=env)
        seconds = time.perf_counter() - began
        for log in Path(cache).glob("*/logs/*"):
            err.write(log.read_text(errors="replace"))
        return seconds


def rehearsed(command: list[Any], gpus: tuple[str, ...], report: Path, cwd: Path | None = None) -> tuple[Any, float]:
    rehearse = [sys.executable, "-m", "tritonpack", "rehearse", "--json", "--gpu", *gpus, "--"]
    seconds = timed([*rehearse, *command], report, cwd)
    return json.loads(report.read_text()), seconds


def compare(loaded: Path, report: Any) -> str:
    """How a rehearsal's variants differ from those that the GPU compiled."""
    real = {line["key"]: line for line in map(json.loads, loaded.read_text().splitlines())}
    found = {variant["key"]: variant for variant in report["variants"]}
    both = real.keys() & found.keys()
    unequal = [key for key in both if any(real[key][name] != found[key][name] for name in FIGURES)]
    missed = Counter(real[key]["kernel"] for key in real.keys() - both)
    return (
        f"{len(both)} of {len(real)} variants found; invented: {len(found) - len(both)}; "
        f"most missed: {dict(missed.most_common(3))}; "
        f"unequal in shared memory, registers or spills: {len(unequal)}"
    )


def fla(options: argparse.Namespace) -> None:
    script = HERE / "fla_step.py"
    loaded = options.out / "fla.jsonl"
    if options.only != "rehearsed":
        timed([sys.executable, HERE / "loaded_kernels.py", script], options.out / "fla.out", LOADED=str(loaded))
    if options.only != "real":
        cold = json.loads((options.out / "fla.out").read_text().splitlines()[-1])["first"]
        report, seconds = rehearsed([sys.executable, script], (options.gpu,), options.out / "fla.json")
        print(f"- fla: {compare(loaded, report)}")
        print(f"- its first step took {cold:.1f} s, and the whole rehearsal {seconds:.1f} s: {seconds / cold:.3f}")


def liger(options: argparse.Namespace) -> None:
    files = [f"test/transformers/test_{name}.py" for name in LIGER_TESTS]
    pytest = [sys.executable, "-m", "pytest", "-q", "-o", "addopts=", "-k", "not mixtral and not dtensor", *files]
    loaded = options.out / "liger.jsonl"
    if options.only != "rehearsed":
        variables = {"LOADED": str(loaded), "PYTHONPATH": os.pathsep.join([str(HERE), os.getenv("PYTHONPATH", "")])}
        timed([*pytest, "-n", "3", "-p", "loaded_kernels"], options.out / "liger.out", options.sdist, **variables)
    if options.only != "real":
        report, _ = rehearsed([*pytest, "-n", "auto"], (options.gpu,), options.out / "liger.json", options.sdist)
        (run,) = report["runs"]
        stopped = f"{len(run['stopped_tests'])} stopped and {len(run['broken_tests'])} broken"
        print(f"- Liger, {run['tests']} tests, {stopped}: {compare(loaded, report)}")


def compiled(options: argparse.Namespace) -> None:
    """Each model runs, and is then rehearsed, on one share of the cores. Both times are of the whole process."""
    # Inductor compiles with torch's ptxas. Unless that is named, a key depends on which process was ready first.
    (torch_folder,) = importlib.import_module("torch").__path__
    os.environ["TRITON_PTXAS_PATH"] = os.path.join(torch_folder, "bin", "ptxas")
    cores = sorted(os.sched_getaffinity(0))
    size = len(cores) // options.jobs
    shares: queue.Queue[list[int]] = queue.Queue()
    for job in range(options.jobs):
        shares.put(cores[job * size : (job + 1) * size])

    def measure(name: str) -> None:
        share = shares.get()
        os.sched_setaffinity(0, share)  # Of this thread, and so of what it starts.
        script = [HERE / "compiled_models.py", name]
        loaded = options.out / f"{name}.jsonl"
        cold = float("nan")
        if options.only != "rehearsed":
            command = [sys.executable, HERE / "loaded_kernels.py", *script]
            cold = timed(command, options.out / f"{name}.out", LOADED=str(loaded))
        if options.only != "real":
            report, seconds = rehearsed([sys.executable, *script], (options.gpu,), options.out / f"{name}.json")
            times = f"{cold:.1f} s on the GPU, {seconds:.1f} s rehearsed: {seconds / cold:.2f}"
            print(f"- {name}: {times}; {compare(loaded, report)}", flush=True)
        shares.put(share)

    with ThreadPoolExecutor(options.jobs) as threads:
        list(threads.map(measure, options.models))


def libraries(options: argparse.Namespace) -> None:
    def rehearse(name: str) -> None:
        for gpu in options.gpus:
            report, _ = rehearsed([sys.executable, *STEPS[name]], (gpu,), options.out / f"{name} on {gpu}.json")
            print(f"- {name} on {gpu}: {cell(report['runs'][0], report['variants'])}", flush=True)

    with ThreadPoolExecutor() as threads:
        list(threads.map(rehearse, options.libraries))


def cell(run: Any, variants: list[Any]) -> str:
    counts = Counter(variant["status"] for variant in variants)
    parts = [f"{counts[status]} {status}" for status in ("ok", "skipped", "fail") if counts[status]]
    return ", ".join(filter(None, [*parts, run["problem"]]))


if __name__ == "__main__":
    works = {"fla": fla, "liger": liger, "compiled": compiled, "libraries": libraries}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", choices=works)
    parser.add_argument("--gpu", help="the GPU that this machine has")
    parser.add_argument("--out", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--gpus", nargs="+", default=GPUS, help="for `libraries`")
    parser.add_argument("--libraries", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--jobs", type=int, default=1, help="how many models at a time")
    parser.add_argument("--sdist", type=Path)
    parser.add_argument("--only", choices=("real", "rehearsed"), help="one half; the real one comes first")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    works[arguments.work](arguments)

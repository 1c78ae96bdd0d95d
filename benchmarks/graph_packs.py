"""What a pack saves a compiled model, against a cold start and against torch's own cache.

    python benchmarks/graph_packs.py make --gpu H100 H200 --packs FOLDER                 # on any machine
    python benchmarks/graph_packs.py time --packs FOLDER --out FOLDER --jobs 4 --on-gpu  # on the GPU
    python benchmarks/graph_packs.py table --out FOLDER

`make` and `time` take `--standalone TRITON_WHEEL`, which the packs are then for. Each first step has empty caches in
new folders, and those of the run that made its cache are gone. `time` adds a line to runs.jsonl as each figure comes,
so the models can be spread over several commands, and `table` prints all that is there as Markdown.

Both machines need the same transformers and timm. Models share the cores and the GPU unless --jobs is 1.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from packs import CACHES, HERE, empty_caches, environment, pack_of

SCRIPT = HERE / "compiled_models.py"
MODELS = ("resnet50", "gpt2", "llama", "flex", "neox", "albert", "gemma2", "regnet", "gmlp", "pvt")
LATER_STEPS = 100
COLD, COLD_AGAIN, TORCHS, REHEARSED, MEASURED = "cold", "cold again", "torch's cache", "no GPU", "--on-gpu"
# The runs whose later steps are compared. Two cold ones show how far they differ by chance.
KEPT = (COLD, COLD_AGAIN, REHEARSED)


class Run:
    """A model's process, which waits after its first step."""

    def __init__(self, options: argparse.Namespace, model: str, kind: str, *wheels: Path, **variables: str) -> None:
        self._file = options.out / "runs.jsonl"
        self._name = {"model": model, "kind": kind}
        env = empty_caches("log") | variables
        command: list[Any] = [environment(*wheels), SCRIPT, model, "--wait"]
        with tempfile.TemporaryFile("a+") as log:
            pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log, "text": True}
            self._process = subprocess.Popen(command, env=env, **pipes)
            figures = self._answer()
            log.seek(0)
            said = log.read()
        if figures is None:
            raise RuntimeError(f"{model}, {kind}: {said[-3000:]}")
        # torch's cache brings its kernels' PTX along, so only a pack's count says what was compiled.
        kernels = sum(1 for name in CACHES for _ in Path(env[name]).rglob("*.ptx"))
        self.record(**figures, kernels=kernels, said=[line for line in said.splitlines() if "tritonpack" in line])
        if kind not in KEPT:
            self.end()
        for name in CACHES:
            shutil.rmtree(env[name], ignore_errors=True)

    def _answer(self) -> Any:
        assert self._process.stdout
        return next((json.loads(line) for line in self._process.stdout if line.startswith("{")), None)

    def later_step(self) -> float:
        for thread in os.listdir(f"/proc/{self._process.pid}/task"):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), {max(os.sched_getaffinity(0))})
        print(file=self._process.stdin, flush=True)
        return float(self._answer()["later"])

    def record(self, **figures: Any) -> None:
        with self._file.open("a") as file:
            file.write(json.dumps(self._name | figures) + "\n")

    def end(self) -> None:
        self._process.communicate()


def make_pack(options: argparse.Namespace, model: str, out: Path, *flags: str) -> Path:
    report = pack_of([SCRIPT, model], options.standalone, out, *flags)
    print(f"{model}: {report['size']:,} bytes, left out: {report['pack']['left_out']}", file=sys.stderr)
    return Path(report["path"])


def make(options: argparse.Namespace) -> None:
    environment(*options.standalone)
    flags = ("--gpu", *options.gpu)
    made = for_each(options, options.models, lambda model: make_pack(options, model, options.packs / model, *flags))
    sys.exit(len(made) < len(options.models))


def cold_starts(options: argparse.Namespace, model: str) -> list[Run]:
    return [Run(options, model, COLD, SAVE_CACHE=f"{options.scratch}/{model}"), Run(options, model, COLD_AGAIN)]


def warm_starts(options: argparse.Namespace, model: str) -> Run:
    Run(options, model, TORCHS, LOAD_CACHE=f"{options.scratch}/{model}")
    (rehearsed,) = (options.packs / model).glob("*.whl")
    return Run(options, model, REHEARSED, *options.standalone, rehearsed)


def later_steps(runs: list[Run]) -> None:
    """The runs take turns on one core, so that any load affects them alike."""
    rounds = [[run.later_step() for run in runs] for _ in range(LATER_STEPS)]
    for run, seconds in zip(runs, zip(*rounds, strict=True), strict=True):
        run.record(later=statistics.median(seconds))
        run.end()


def for_each(options: argparse.Namespace, models: Iterable[str], work: Callable[[str], Any]) -> dict[str, Any]:
    """The result for each model. One's failure must not cost the figures of the others."""
    with ThreadPoolExecutor(options.jobs) as threads:
        futures = {model: threads.submit(work, model) for model in models}
    for error in filter(None, (future.exception() for future in futures.values())):
        print(error, file=sys.stderr)
    return {model: future.result() for model, future in futures.items() if not future.exception()}


def time(options: argparse.Namespace) -> None:
    """Only work of one kind runs side by side, and later steps run alone."""
    options.out.mkdir(parents=True, exist_ok=True)
    options.scratch = Path(tempfile.mkdtemp())
    environment(*options.standalone)
    cold = for_each(options, options.models, lambda model: cold_starts(options, model))
    for model, packed in for_each(options, cold, lambda model: warm_starts(options, model)).items():
        later_steps([*cold[model], packed])
    if options.on_gpu:
        out = options.scratch / "packs"
        packs = for_each(options, cold, lambda model: make_pack(options, model, out / model, "--on-gpu"))
        for_each(options, packs, lambda model: Run(options, model, MEASURED, *options.standalone, packs[model]))
    table(options)


def times_faster(runs: dict[str, Any], kind: str, rival: str) -> float:
    """Of the two cold starts the faster counts, since the other may have had the machine's first reads."""
    rivals = (COLD, COLD_AGAIN) if rival == COLD else (rival,)
    return float(min(runs[each]["first"] for each in rivals) / runs[kind]["first"])


def row(model: str, kind: str, runs: dict[str, Any]) -> list[str]:
    run, cold = runs[kind], runs[COLD]
    cells = [model, kind, f"{run['first']:.2f}"]
    cells += [f"{times_faster(runs, kind, rival):.2f}" for rival in (COLD, TORCHS)]
    cells.append(f"{run['later'] / cold['later']:.3f}" if "later" in run else "")
    cells += [f"{abs(run[name] - cold[name]) / (abs(cold[name]) or 1):.0e}" for name in ("loss", "gradients")]
    return [*cells, str(run["graphs"]), "" if kind == TORCHS else str(run["kernels"]), str(run["timed"])]


def table(options: argparse.Namespace) -> None:
    found: dict[str, dict[str, Any]] = defaultdict(lambda: defaultdict(dict))
    for line in map(json.loads, (options.out / "runs.jsonl").read_text().splitlines()):
        found[line["model"]][line["kind"]].update(line)
    models = {model: runs for model, runs in found.items() if TORCHS in runs}
    titles = ["Model", "Run", "First step, s", "Times faster than cold", "Than torch's cache", "Later steps"]
    titles += ["Loss differs by", "Gradients", "Graphs compiled", "Kernels compiled", "Timed"]
    rows = [titles, ["---"] * len(titles), *(row(model, kind, runs) for model, runs in models.items() for kind in runs)]
    print("\n".join(f"| {' | '.join(cells)} |" for cells in rows), end="\n\n")
    for kind in (REHEARSED, MEASURED):
        for rival in (COLD, TORCHS):
            if ratios := [times_faster(runs, kind, rival) for runs in models.values() if kind in runs]:
                mean = statistics.geometric_mean(ratios)
                print(f"- {kind} against {rival}: {mean:.2f} times faster, as the geometric mean of {len(ratios)}")
    for runs in found.values():
        for run in runs.values():
            print("".join(f"- {run['model']}, {run['kind']}: {line}\n" for line in run["said"]), end="")


if __name__ == "__main__":
    works = {work.__name__: work for work in (make, time, table)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", choices=works)
    parser.add_argument("--packs", type=Path, help="for `make` and `time`")
    parser.add_argument("--out", type=Path, help="for `time` and `table`")
    parser.add_argument("--gpu", nargs="+", help="for `make`")
    parser.add_argument("--standalone", type=Path, nargs=1, default=[])
    parser.add_argument("--models", nargs="+", default=MODELS, help="any of compiled_models.py's")
    parser.add_argument("--jobs", type=int, default=1, help="how many models at a time")
    parser.add_argument("--on-gpu", action="store_true", help="also make and time a pack with `pack --on-gpu`")
    arguments = parser.parse_args()
    works[arguments.work](arguments)

"""What a pack saves a compiled model, against a cold start and against torch's own cache.

    python benchmarks/graph_packs.py make --gpu H100 H200 --packs FOLDER     # on any machine
    python benchmarks/graph_packs.py time --packs FOLDER --jobs 4            # on the GPU

Both take `--standalone TRITON_WHEEL`, which the packs are then for. Each timed run has empty caches in new folders,
and those of the run that made its cache are gone. `time` prints a row of Markdown for each model.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from packs import HERE, environment
from rehearsal import MODELS

SCRIPT = HERE / "compiled_models.py"
LATER_STEPS = "20"


def first_step(options: argparse.Namespace, model: str, *wheels: Path, **variables: str) -> Any:
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, "TORCHINDUCTOR_CACHE_DIR": cache, "TRITON_CACHE_DIR": f"{cache}/triton", **variables}
        command: list[Any] = [environment(*wheels), SCRIPT, model, LATER_STEPS]
        return json.loads(subprocess.check_output(command, env=env).splitlines()[-1])


def make_pack(options: argparse.Namespace, model: str, out: Path, *command: Any) -> Path:
    pack = [sys.executable, "-m", "tritonpack", "pack", "--json", "--name", "graphs", "--out", out]
    argv: list[Any] = [*pack, "--python", environment(*options.standalone), *command, SCRIPT, model]
    report = json.loads(subprocess.check_output(argv))
    print(f"{model}: {report['size']:,} bytes, left out: {report['pack']['left_out']}", file=sys.stderr)
    return Path(report["path"])


def make(options: argparse.Namespace, model: str) -> None:
    make_pack(options, model, options.packs / model, "--gpu", *options.gpu, "--", "python")


def time(options: argparse.Namespace, model: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        saved = f"{folder}/torch"
        runs = {"cold": first_step(options, model, SAVE_CACHE=saved)}
        runs["torch's cache"] = first_step(options, model, LOAD_CACHE=saved)
        (rehearsed,) = (options.packs / model).glob("*.whl")
        runs["no GPU"] = first_step(options, model, *options.standalone, rehearsed, TRITONPACK_PACKS="log")
        if options.on_gpu:
            measured = make_pack(options, model, Path(folder), "--on-gpu", "--", "python")
            runs["--on-gpu"] = first_step(options, model, *options.standalone, measured, TRITONPACK_PACKS="log")
    cells = [f"{name}: {cell(run, runs['cold'])}" for name, run in runs.items()]
    print(f"| {model} | {' | '.join(cells)} |", flush=True)


def cell(run: Any, cold: Any) -> str:
    errors = [abs(run[name] - cold[name]) / (abs(cold[name]) or 1) for name in ("loss", "gradients")]
    return (
        f"{run['first']:.1f} s, {cold['first'] / run['first']:.1f} times faster; "
        f"later steps {run['later'] / cold['later']:.3f}; loss and gradients within {max(errors):.0e}; "
        f"{run['compiled']} compiled, {run['timed']} timed"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", choices=("make", "time"))
    parser.add_argument("--packs", type=Path, required=True)
    parser.add_argument("--gpu", nargs="+", help="for `make`")
    parser.add_argument("--standalone", type=Path, nargs=1, default=[])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--jobs", type=int, default=1, help="how many models at a time")
    parser.add_argument("--on-gpu", action="store_true", help="also make and time a pack with `pack --on-gpu`")
    arguments = parser.parse_args()
    work = {"make": make, "time": time}[arguments.work]
    with ThreadPoolExecutor(arguments.jobs) as threads:
        list(threads.map(lambda model: work(arguments, model), arguments.models))

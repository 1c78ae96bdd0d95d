"""What packs save, on a machine with a GPU, torch, upstream's Triton and fla_step.py's libraries.

    python benchmarks/packs.py --standalone TRITON_WHEEL --rehearsed PACK --out FOLDER

PACK is fla_step.py's, made for TRITON_WHEEL with `--gpu`. Every timed run is in a fresh
environment, with empty caches and TRITONPACK_PACKS=strict, so a compile would end it. Prints a line for each.
"""

import argparse
import functools
import json
import os
import site
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
FLA = HERE / "fla_step.py"
CACHES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITONPACK_CACHE_DIR")
# Runs a script, and then says how often an autotuner timed something.
COUNTING = """
import runpy, sys, triton.testing
timed = []
do_bench = triton.testing.do_bench
triton.testing.do_bench = lambda *values, **options: timed.append(1) or do_bench(*values, **options)
runpy.run_path(sys.argv[1], run_name="__main__")
print(len(timed))
"""
# For each line that it reads, prints the microseconds of a warm, autotuned launch.
LAUNCHING = """
import sys, time, torch
from fla.modules.norm.l2norm import l2norm_fwd
x = torch.randn(2, 1024, 8, 128, device="cuda", dtype=torch.bfloat16)
l2norm_fwd(x)
for line in sys.stdin:
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(200):
        l2norm_fwd(x)
    print("took", (time.perf_counter() - began) / 200 * 1e6, flush=True)
"""


@functools.cache
def environment(*wheels: Path) -> Path:
    """The Python of an environment that has these wheels, the last one first, and after them this one's packages."""
    folder = Path(tempfile.mkdtemp())
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    if not wheels:
        (_site_packages(python) / "outer.pth").write_text("\n".join(site.getsitepackages()))
        return python
    # Installing Triton takes longer than most first steps, so the environments of its packs share one.
    outer = _site_packages(environment(*wheels[:-1]))
    (_site_packages(python) / "outer.pth").write_text(f"{outer}\n{(outer / 'outer.pth').read_text()}")
    subprocess.run([python, "-m", "pip", "install", "-q", "--no-deps", "-I", wheels[-1]], check=True)
    return python


def _site_packages(python: Path) -> Path:
    return next(python.parents[1].glob("lib/*/site-packages"))


def empty_caches(packs: str = "strict") -> dict[str, str]:
    folders = {name: tempfile.mkdtemp() for name in CACHES}
    return {**os.environ, **folders, "TRITONPACK_PACKS": packs}


def first_step(title: str, script: Path, *wheels: Path) -> None:
    env = empty_caches()
    done = subprocess.run([environment(*wheels), "-c", COUNTING, script], env=env, capture_output=True, text=True)
    if done.returncode:
        print(f"- {title} failed: {done.stderr[-1500:]}", flush=True)
        return
    result, timed = done.stdout.splitlines()[-2:]
    modules = len(list(Path(env["TRITON_CACHE_DIR"]).rglob("*.so")))
    print(f"- {title}: {result}, {timed} timed, {modules} C modules compiled", flush=True)


def tritonpack(python: Path, script: Path, *arguments: Any) -> Any:
    command = [sys.executable, "-m", "tritonpack", *arguments, "--json", "--python", python, "--", "python", script]
    report = json.loads(subprocess.run(command, env=empty_caches("off"), capture_output=True).stdout)
    if not report["ok"]:
        print(f"- {arguments[0]} of {script.name} failed: {json.dumps(report)[-3000:]}", flush=True)
    return report


def measured(title: str, script: Path, options: argparse.Namespace, *triton: Path) -> Path:
    """Make a pack on the GPU, and time a first step with it."""
    python = environment(*triton)
    out = options.out / title.replace(" ", "-").replace(",", "").replace("'", "")
    began = time.perf_counter()
    report = tritonpack(python, script, "pack", "--name", "kernels", "--on-gpu", "--out", out)
    held = {name: report["pack"][name] for name in ("variants", "choices")}
    print(f"- {title}: {report['size']:,} bytes in {time.perf_counter() - began:.1f} s, {held}", flush=True)
    first_step(title, script, *triton, report["path"])
    return Path(report["path"])


def warm_launch(pack: Path) -> None:
    """Two processes take turns on one core, so that the machine's load affects both."""
    core = max(os.sched_getaffinity(0))
    times: list[list[float]] = [[], []]
    children = []
    for python in (environment(), environment(pack)):
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        children.append(subprocess.Popen([python, "-c", LAUNCHING], env=empty_caches(), **pipes))
    for _ in range(100):
        for child, own in zip(children, times, strict=True):
            assert child.stdin and child.stdout
            print(file=child.stdin, flush=True)
            own.append(float(next(line for line in child.stdout if line.startswith("took")).split()[1]))
            os.sched_setaffinity(child.pid, {core})
    for child in children:
        child.communicate()
    without, with_pack = map(statistics.median, times)
    print(f"- a warm launch: {without:.2f} µs, and {with_pack:.2f} with a pack: {with_pack / without:.3f}", flush=True)


def with_upstream(options: argparse.Namespace) -> None:
    warm_launch(measured("fla, on the GPU, upstream's", FLA, options))


def with_standalone(options: argparse.Namespace) -> None:
    measured("fla, on the GPU, standalone", FLA, options, options.standalone)


def with_rehearsed(options: argparse.Namespace) -> None:
    first_step("fla, no GPU, standalone", FLA, options.standalone, options.rehearsed)


def with_nothing(options: argparse.Namespace) -> None:
    first_step("fla, no pack, upstream's", FLA)


if __name__ == "__main__":
    works = {work.__name__: work for work in (with_nothing, with_rehearsed, with_upstream, with_standalone)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for flag in ("--standalone", "--rehearsed", "--out"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=works, default=list(works))
    arguments = parser.parse_args()
    # A cold start keeps one core busy for minutes, and the GPU nearly idle. The others take turns beside it.
    with ThreadPoolExecutor(max_workers=1 + ("with_nothing" in arguments.only)) as threads:
        list(threads.map(lambda name: works[name](arguments), arguments.only))

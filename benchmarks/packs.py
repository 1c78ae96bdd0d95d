"""What packs save, on a machine with a GPU, torch, upstream's Triton and fla_step.py's libraries.

    python benchmarks/packs.py --standalone TRITON_WHEEL --rehearsed PACK [--earlier CHECKOUT PACK]

PACK is fla_step.py's, made for TRITON_WHEEL with `--gpu`. `--earlier` adds another release's packs, to compare with.
Every timed run is in a fresh environment, with empty caches and TRITONPACK_PACKS=strict, so a compile would end it.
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
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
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


def first_step(title: str, *wheels: Path) -> float:
    env = empty_caches()
    output = subprocess.check_output([environment(*wheels), "-c", COUNTING, FLA], env=env, text=True)
    result, timed = output.splitlines()[-2:]
    modules = len(list(Path(env["TRITON_CACHE_DIR"]).rglob("*.so")))
    print(f"- {title}: {result}, {timed} timed, {modules} C modules compiled", flush=True)
    return float(json.loads(result)["first"])


def pack_of(program: Sequence[Any], triton: Sequence[Path], out: Path, *flags: str, checkout: Path = ROOT) -> Any:
    """The report of `tritonpack pack` for a script and its arguments, from an empty cache."""
    pack = [sys.executable, "-m", "tritonpack", "pack", "--json", "--name", "kernels", "--out", out.absolute(), *flags]
    command: list[Any] = [*pack, "--python", environment(*triton), "--", "python", *program]
    report = json.loads(subprocess.run(command, env=empty_caches("off"), cwd=checkout, stdout=subprocess.PIPE).stdout)
    if not report["ok"]:
        raise RuntimeError(f"{program[-1]}: {json.dumps(report)[-3000:]}")
    return report


def pack_on_gpu(title: str, checkout: Path, *triton: Path) -> Path:
    environment(*triton)  # Making it is no part of the time.
    began = time.perf_counter()
    report = pack_of([FLA], triton, Path(tempfile.mkdtemp()), "--on-gpu", checkout=checkout)
    print(f"- making the pack {title}: {time.perf_counter() - began:.1f} s, {report['size']:,} bytes", flush=True)
    return Path(report["path"])


def compare(title: str, rounds: int, triton: list[Path], packs: list[Path]) -> None:
    """This release's pack and any earlier one's take turns."""
    titles = (title, f"{title}, earlier")
    times = [
        [first_step(name, *triton, pack) for name, pack in zip(titles, packs, strict=False)] for _ in range(rounds)
    ]
    now, *earlier = map(statistics.median, zip(*times, strict=True))
    print(f"- {title}: {now:.2f} s", *(f"and {then:.2f} earlier: {now / then:.2f}" for then in earlier), flush=True)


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


def main(options: argparse.Namespace) -> None:
    tritons = {"--on-gpu, standalone": [options.standalone], "--on-gpu, upstream's": []}
    environment(options.standalone)
    # A cold start keeps one core busy for minutes, and the GPU nearly idle. So may an earlier release's `pack`.
    with ThreadPoolExecutor() as threads:
        cold = threads.submit(first_step, "no pack, upstream's")
        earlier = {
            title: [threads.submit(pack_on_gpu, f"{title}, earlier", each, *triton) for each in options.earlier[:1]]
            for title, triton in tritons.items()
        }
        packs = {title: pack_on_gpu(title, ROOT, *triton) for title, triton in tritons.items()}
        warm_launch(packs["--on-gpu, upstream's"])
    cold.result()
    with ThreadPoolExecutor() as threads:
        rehearsed = [options.rehearsed, *options.earlier[1:]]
        timing = threads.submit(compare, "no GPU, standalone", 1, [options.standalone], rehearsed)
        for title in reversed(tritons):  # The shortest comes last, when the GPU is free again.
            compare(title, 3, tritons[title], [packs[title], *(each.result() for each in earlier[title])])
    timing.result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for flag in ("--standalone", "--rehearsed"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--earlier", type=Path, nargs=2, default=[])
    main(parser.parse_args())

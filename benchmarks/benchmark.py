"""Time tritonpack beside its peers: whole processes, a warm cache, rounds interleaved.

    python benchmarks/benchmark.py [--rounds N] [--triton VERSION ...] [--only speed|scale] [--before PYTHON]

Prints Markdown tables. Needs the dev extras, a C compiler and 10 GB of temporary space.
"""

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from inputs import copy_wheel, grown_wheel, log_of_size, published_wheel, unpack_for_peers

from tritonpack._system.store import Store

HERE = Path(__file__).resolve().parent
PYTHON = shlex.quote(sys.executable)
TRITONPACK = f"{PYTHON} -m tritonpack"
LINES = ("12.4", "12.6", "12.8", "12.9")
SLOW_SECONDS = 20  # What takes longer is run once.
HEADING = ("| Work | tritonpack | Peer | Result |", "| --- " * 4 + "|")


class Cost(NamedTuple):
    seconds: float
    mib: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mib:.0f} MiB"


def once(command: str, folder: Path) -> Cost:
    """Wall time, and the peak memory of the largest process. `folder/out` starts empty."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    os.sync()
    # A new, small parent: a child's peak memory starts from that of the process that forked it.
    measure = [sys.executable, "-S", str(HERE / "peak_memory.py"), command]
    done = subprocess.run(measure, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def medians(commands: Mapping[str, str], folder: Path, rounds: int) -> dict[str, Cost]:
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            if not any(cost.seconds > SLOW_SECONDS for cost in costs[name]):
                costs[name].append(once(command, folder))
    return {
        name: Cost(statistics.median(cost.seconds for cost in runs), max(cost.mib for cost in runs))
        for name, runs in costs.items()
    }


def row(work: str, ours: Cost, peer_name: str, peer: Cost) -> str:
    ratio = ours.seconds / peer.seconds
    result = f"{1 / ratio:.1f} times faster" if ratio < 1 else f"{ratio:.2f} times as long"
    return f"| {work} | {ours} | {peer_name}: {peer} | {result} |"


def speed(version: str, folder: Path, rounds: int) -> Iterator[str]:
    wheel = published_wheel(version, folder).name
    unpack_for_peers(folder / wheel, folder)
    build = f"{TRITONPACK} build --triton {version} --check static --out out --cuda"
    once(f"{build} {' '.join(LINES)}", folder)  # Fills the cache.
    # A cache that has the downloads, and remembers nothing.
    downloads = shlex.quote(str(Store().home / "downloads"))
    fresh = f"mkdir -p out/c/v1 && ln -s {downloads} out/c/v1 && TRITONPACK_CACHE_DIR=out/c"
    unpack = f"{PYTHON} -m wheel unpack -d out {wheel}"
    cost = medians(
        {
            "build": f"{build} 12.9",
            "first": f"{fresh} {build} 12.9",
            "slim": f"{fresh} {build} 12.9 --slim",
            "repack": f"{unpack} && cp ptxas out/*/triton/backends/nvidia/bin/ && {PYTHON} -m wheel pack -d out out/*",
            "verify": f"{TRITONPACK} verify {wheel}",
            "floor": f"{PYTHON} {shlex.quote(str(HERE / 'floor.py'))} {wheel}",
            "unpack": unpack,
            "auditwheel": f"{PYTHON} -m auditwheel show {wheel}",
            "four": f"{build} {' '.join(LINES)}",
            "separate": " && ".join(f"{build} {line}" for line in LINES),
            "full": f"{TRITONPACK} verify --check full {wheel}",
            "compile": f"TRITON_CACHE_DIR=out PYTHONPATH=site {PYTHON} {shlex.quote(str(HERE / 'one_compile.py'))}",
        },
        folder,
        rounds,
    )
    allowance = Cost(3 * cost["compile"].seconds + cost["unpack"].seconds, max(cost["compile"].mib, cost["unpack"].mib))
    yield from (f"\nTriton {version}:\n", *HEADING)
    repack = "`wheel unpack`, swap, `wheel pack`"
    yield row("`build --check static`, a cached base wheel", cost["build"], repack, cost["repack"])
    yield row("the same, its first build", cost["first"], repack, cost["repack"])
    yield row("the first with `--slim`", cost["slim"], "the first without", cost["first"])
    yield row("`verify`", cost["verify"], "the floor", cost["floor"])
    yield row("`verify`", cost["verify"], "`wheel unpack`", cost["unpack"])
    yield row("`verify`", cost["verify"], "`auditwheel show`", cost["auditwheel"])
    yield row("four CUDA versions", cost["four"], "four separate builds", cost["separate"])
    yield row("`verify --check full`", cost["full"], "3 compiles and 1 unpack", allowance)


def main_job(folder: Path, rounds: int, before: str) -> Iterator[str]:
    """Time the README's first command with this tritonpack, and with the one installed in another Python."""
    job = "-m tritonpack build --cuda 11.8 --triton 3.3.1 --out out"
    commands = {"now": f"{PYTHON} {job}", "before": f"{shlex.quote(before)} {job}"}
    medians(commands, folder, 1)  # Fills the cache.
    cost = medians(commands, folder, rounds)
    yield from ("\nThe main job:\n", *HEADING)
    yield row("`build --cuda 11.8`", cost["now"], "an earlier release", cost["before"])


def start_up(folder: Path, rounds: int) -> Iterator[str]:
    (folder / "error.log").write_text("triton==3.1.0\nRuntimeError: Triton only support CUDA 10.0 or higher\n")
    commands = {name: f"{TRITONPACK} {name}" for name in ("--help", "matrix", "explain error.log")}
    cost = medians(commands | {"pip": f"{PYTHON} -m pip --version"}, folder, 7 * rounds)
    yield from ("\nStart-up:\n", *HEADING)
    yield from (
        row(f"`{name.removesuffix(' error.log')}`", cost[name], "`pip --version`", cost["pip"]) for name in commands
    )


def scale(folder: Path) -> Iterator[str]:
    base = published_wheel("3.6.0", folder)
    small = grown_wheel(base, folder / "small", extra_members=0, extra_bytes=0)

    def sized(factor: int) -> dict[str, str]:
        at = folder / str(factor)
        large = grown_wheel(base, at / "large", 0, factor * 600_000_000)
        many = grown_wheel(base, at / "many", factor * 5000, 0)
        for number in range(factor * 10):
            copy_wheel(small, at / "set", build_number=number + 1)
        build = f"{TRITONPACK} build --cuda 12.8 --check static --max-size 9GB --out out --from"
        return {
            "`verify`, one member of 0.6 and 6 GB (ZIP64)": f"{TRITONPACK} verify --max-size 9GB {large}",
            "`build` from that wheel": f"{build} {large}",
            "`verify`, 5,000 and 50,000 members": f"{TRITONPACK} verify {many}",
            "`build` from that one": f"{build} {many}",
            "`verify`, 10 and 100 wheels": f"{TRITONPACK} verify {at / 'set'}",
            "`explain`, 0.1 and 1 GB of log": f"{TRITONPACK} explain {log_of_size(at, factor * 100_000_000)}",
        }

    usual, tenfold = (medians(sized(factor), folder, 1) for factor in (1, 10))
    yield from ("\nScale:\n", "| Work | Usual size | Ten times | Time grows |", "| --- " * 4 + "|")
    for work in usual:
        yield f"| {work} | {usual[work]} | {tenfold[work]} | {tenfold[work].seconds / usual[work].seconds:.1f} times |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--triton", nargs="*", default=["3.6.0", "3.9.0"])
    parser.add_argument("--only", choices=("speed", "scale"))
    parser.add_argument("--before", metavar="PYTHON", help="a Python with an earlier tritonpack, to compare with")
    arguments = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

    def report(measure: Callable[[Path], Iterator[str]]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            print("\n".join(measure(Path(folder))), flush=True)

    if arguments.before:
        report(partial(main_job, rounds=arguments.rounds, before=arguments.before))
    if arguments.only != "scale":
        for version in arguments.triton:
            report(partial(speed, version, rounds=arguments.rounds))
        report(partial(start_up, rounds=arguments.rounds))
    if arguments.only != "speed":
        report(scale)


if __name__ == "__main__":
    main()

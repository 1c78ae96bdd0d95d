"""What an installed pack costs: finding a variant among 1,000 and 10,000, and starting Python. Needs no GPU.

python benchmarks/pack_lookups.py PACK
"""

import hashlib
import importlib
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

ROUNDS = 15
LOOKUPS = 500
STARTING = "import os, time; began = time.perf_counter(); {}; print(time.perf_counter() - began)"
PACK_START = "import pack_10000; pack_10000.wait()"


def grown(source: Path, count: int) -> list[str]:
    """Copy a pack's folder, with one of its variants under so many keys. Returns some of those."""
    folder = source.with_name(f"pack_{count}")
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("variants"))
    model = min((path.parent for path in source.glob("variants/*/*.cubin")), key=str)
    sums = json.loads((model / "sums").read_text())
    keys = [hashlib.sha256(str(number).encode()).hexdigest() for number in range(count)]
    for key in keys:
        shutil.copytree(model, folder / "variants" / key, copy_function=lambda old, new: Path(new).hardlink_to(old))
        (folder / "variants" / key / "sums").unlink()
        (folder / "variants" / key / "sums").write_text(json.dumps(sums | {"key": key}))
    return keys[:: count // LOOKUPS]


def lookup_seconds(count: int, keys: list[str]) -> float:
    variant = importlib.import_module(f"pack_{count}.pack").variant
    began = time.perf_counter()
    assert all(variant(key, bool) for key in keys)
    return (time.perf_counter() - began) / len(keys)


def start_seconds(site: Path, statement: str, *flags: str) -> float:
    command = [sys.executable, "-E", "-S", *flags, "-c", STARTING.format(statement)]
    return statistics.median(float(subprocess.check_output(command, cwd=site)) for _ in range(ROUNDS))


def main(site: Path) -> None:
    with zipfile.ZipFile(sys.argv[1]) as wheel:
        wheel.extractall(site)
    source = next(site.glob("_triton_pack_*/"))
    keys = {count: grown(source, count) for count in (1000, 10_000)}
    # The first import that has no bytecode also starts Python's compiler, whatever the file holds.
    (site / "empty.py").touch()
    empty = start_seconds(site, "import empty", "-B")
    uncompiled = start_seconds(site, PACK_START, "-B")
    print(f"- start-up: {start_seconds(site, PACK_START) * 1e3:.2f} ms")
    print(f"- with no bytecode: {uncompiled * 1e3:.2f} ms, and {empty * 1e3:.2f} for an empty module")
    sys.path.insert(0, str(site))
    rounds = [[lookup_seconds(count, keys[count]) for count in keys] for _ in range(ROUNDS)]
    small, large = map(statistics.median, zip(*rounds, strict=True))
    print(f"- a look-up: {small * 1e6:.0f} µs among 1,000, and {large * 1e6:.0f} among 10,000: {large / small:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

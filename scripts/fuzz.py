"""Fuzz the readers of ZIPs, ELF and PE files, logs and Triton's code.

    pip install atheris
    python scripts/fuzz.py zip|binary|log|code [SECONDS]

An input that crashes or hangs is written to the working folder, named after its reader. Move it to
tests/unit/project/fuzz_finds, where the tests will run it from then on. The files there with `made-up` in
their names were written to be hostile, and were not found by fuzzing.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
with atheris.instrument_imports(include=["tritonpack", "zipfile"]):
    from tests.support.fuzzing import READERS, seeds


def main() -> None:
    parser = argparse.ArgumentParser(description="Fuzz one of the readers.")
    parser.add_argument("reader", choices=READERS)
    parser.add_argument("seconds", type=int, nargs="?", default=60)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds(arguments.reader)):
            Path(corpus, str(number)).write_bytes(seed)
        flags = [
            f"-artifact_prefix={arguments.reader}-",
            f"-max_total_time={arguments.seconds}",
            "-timeout=10",
            "-rss_limit_mb=1024",
        ]
        atheris.Setup([sys.argv[0], corpus, *flags], READERS[arguments.reader])
        atheris.Fuzz()


if __name__ == "__main__":
    main()

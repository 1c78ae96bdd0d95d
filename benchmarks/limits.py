"""Launch kernels on either side of an H100's limits, and write down how each launch ends.

    python benchmarks/limits.py run real.jsonl [--shard 0/4]
    tritonpack rehearse --gpu H100 -- python benchmarks/limits.py run rehearsed.jsonl
    python benchmarks/limits.py compare real.jsonl rehearsed.jsonl

`run` is an ordinary GPU program, for Triton 3.6, whose cases are in limit_cases.py.
`compare` exits 1 unless every case ended the same way, with the same numbers.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

MEASURES = ("n_regs", "n_spills", "n_max_threads")
COMPARED = ("verdict", "error", "text", "shared", *MEASURES)


def outcome(case: Any) -> dict[str, object]:
    """Launch one case, and say how that ended and what Triton knows of its kernel."""
    import torch

    result: dict[str, object] = {"name": case.name, "verdict": "ok", "error": None, "text": None}
    compiled = None
    try:
        arguments = case.arguments()
        # A launch that fails returns no kernel, so it is fetched first.
        compiled = case.kernel.warmup(*arguments, grid=case.grid, **case.options)
        case.kernel[case.grid](*arguments, **case.options)
        torch.cuda.synchronize()
    except Exception as error:
        result["verdict"] = "fail"
        result["error"] = type(error).__name__
        # Later lines hold addresses and the names of temporary files.
        result["text"] = str(error).strip().partition("\n")[0]

    result["shared"] = None
    if compiled is not None:
        result["shared"] = compiled.metadata.shared
    for measure in MEASURES:
        result[measure] = getattr(compiled, measure, None)
    return result


def run(path: Path, shard: int, shards: int) -> int:
    """Write one line for each case of a shard, as soon as it has ended."""
    from limit_cases import all_cases  # It imports torch and Triton, which `compare` does without.

    with path.open("w", encoding="utf-8") as file:
        for case in all_cases()[shard::shards]:
            print(json.dumps(outcome(case)), file=file, flush=True)
    return 0


def read_outcomes(path: Path) -> dict[str, dict[str, object]]:
    """Each case of a file that `run` wrote, by its name."""
    results = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return {result["name"]: result for result in results}


def compare(first_path: Path, second_path: Path) -> int:
    """Print every difference between two runs, and then the counts."""
    first = read_outcomes(first_path)
    second = read_outcomes(second_path)
    names = list(first | second)
    same_verdict = 0
    same_in_all = 0
    for name in names:
        if name not in first or name not in second:
            print(f"{name}: in only one of the files")
            continue
        different = [key for key in COMPARED if first[name][key] != second[name][key]]
        for key in different:
            print(f"{name}: {key} is {first[name][key]!r}, against {second[name][key]!r}")
        same_verdict += "verdict" not in different
        same_in_all += not different

    failed = sum(result["verdict"] == "fail" for result in first.values())
    print(f"{len(names)} cases, of which {failed} fail in {first_path.name}.")
    print(f"The verdict is the same in {same_verdict}, and every message and number in {same_in_all}.")
    return int(not names or same_in_all != len(names))


def read_shard(text: str) -> tuple[int, int]:
    """Read `i/n`."""
    shard, shards = map(int, text.split("/"))
    if not 0 <= shard < shards:
        raise argparse.ArgumentTypeError("shards are counted from 0, as in 0/4 to 3/4")
    return shard, shards


def main() -> int:
    """Run or compare."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    modes = parser.add_subparsers(dest="mode", required=True)
    running = modes.add_parser("run")
    running.add_argument("file", type=Path)
    running.add_argument("--shard", type=read_shard, default=(0, 1), metavar="I/N")
    comparing = modes.add_parser("compare")
    comparing.add_argument("files", type=Path, nargs=2)
    options = parser.parse_args()
    if options.mode == "compare":
        return compare(*options.files)
    return run(options.file, *options.shard)


if __name__ == "__main__":
    sys.exit(main())

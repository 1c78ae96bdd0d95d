"""Where a compiled model's first step goes, by sampling its stacks.

    python benchmarks/step_profile.py MODEL [STACKS_FILE]

It prints one line of JSON: the seconds of each part. STACKS_FILE gets every stack, as flame graphs read them.
"""

import json
import sys
import threading
import time
import traceback
from collections import defaultdict
from pathlib import Path

import compiled_models
import torch

# A sample counts for the innermost of these functions that is on its stack.
PARTS = {
    "cache.py:triton_key": "hashing Triton",
    "codecache.py:torch_key": "hashing torch",
    "hashes.py:_wait_for_fingerprints": "fingerprints",
    "fingerprint.py:of": "fingerprints",
    "build.py:_build": "gcc",
    "async_compile.py:warm_pool": "starting workers",
    "triton_heuristics.py:autotune_to_one_config": "timing configurations",
    "graphs.py:_why_unfit": "checking the pack",
    "autograd_cache.py:autograd_cache_key": "the rest of torch's key",
    "codecache.py:_lookup_graph": "loading graphs",
    "output_graph.py:call_user_compiler": "AOTAutograd",
    "convert_frame.py:_compile": "Dynamo",
}
SECONDS_APART = 0.002


def sample(stacks: dict[tuple[str, ...], float], done: threading.Event) -> None:
    last = time.perf_counter()
    while not done.wait(SECONDS_APART):
        frames = sys._current_frames()
        stack = [frame.f_code for frame, _ in traceback.walk_stack(frames.pop(threading.main_thread().ident or 0))]
        # The main thread waits while autograd's own runs the backward pass.
        for other in frames.values():
            codes = [frame.f_code for frame, _ in traceback.walk_stack(other)]
            if codes[-1].co_name == "apply":
                stack = codes + stack
        now = time.perf_counter()
        stacks[tuple(f"{Path(code.co_filename).name}:{code.co_name}" for code in stack)] += now - last
        last = now


def main(name: str, *files: str) -> None:
    loss_of, _ = compiled_models.MODELS[name]()
    torch.cuda.synchronize()
    stacks: dict[tuple[str, ...], float] = defaultdict(float)
    done = threading.Event()
    sampler = threading.Thread(target=sample, args=(stacks, done))
    sampler.start()
    compiled_models.load_cache()
    compiled_models.step(loss_of)
    done.set()
    sampler.join()
    parts: dict[str, float] = defaultdict(float)
    for stack, seconds in stacks.items():
        parts[next((PARTS[function] for function in stack if function in PARTS), "running")] += seconds
    print(json.dumps({"model": name, **{part: round(seconds, 2) for part, seconds in sorted(parts.items())}}))
    for file in files:
        Path(file).write_text("".join(f"{';'.join(stack[::-1])} {took * 1e6:.0f}\n" for stack, took in stacks.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])

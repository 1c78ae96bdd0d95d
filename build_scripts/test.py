"""Run the tests from a fresh clone. `--slow` runs them all; other arguments go to pytest."""

import compileall
import os
import sys

from _environment import ROOT, prepare, run_module

if __name__ == "__main__":
    prepare("[dev]")
    os.chdir(ROOT)
    # The tests start tritonpack hundreds of times. Under PYTHONDONTWRITEBYTECODE, each would compile it anew.
    compileall.compile_dir("tritonpack", quiet=1)
    # One worker more than there are cores, since many tests wait for the disk or for a timeout.
    count = min((os.cpu_count() or 1) + 1, 4)
    # In the folders' own order the longest files start first, and no worker is left alone with one at the end.
    workers = [f"--numprocesses={count}", "--dist=loadfile", "--no-loadscope-reorder"]
    run_module("pytest", [*workers, *sys.argv[1:]])

"""Run tritonpack from a fresh clone: `python build_scripts/run.py build --cuda 11.8`."""

import sys

from _environment import prepare, run_module

if __name__ == "__main__":
    prepare()
    run_module("tritonpack", sys.argv[1:])

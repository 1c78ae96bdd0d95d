"""Run the tests from a fresh clone. Arguments go to pytest: `python build_scripts/test.py tests/unit`."""

import os
import sys

from _environment import ROOT, prepare, run_module

if __name__ == "__main__":
    prepare("[dev]")
    os.chdir(ROOT)
    run_module("pytest", ["--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile", *sys.argv[1:]])

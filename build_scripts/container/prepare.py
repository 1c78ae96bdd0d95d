"""Runs in the container before the build: install the recipe's pins, whatever the image holds."""

import glob
import subprocess
import sys

WHEELHOUSE = "/wheelhouse"

if __name__ == "__main__":
    # The files themselves are named, so pip has nothing to resolve and nowhere else to look.
    wheels = sorted(glob.glob(WHEELHOUSE + "/*.whl"))
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-compile", "--force-reinstall"]
    sys.exit(subprocess.call([*pip, "--find-links", WHEELHOUSE, *wheels]))

"""Runs in the container before the build: install the recipe's pins, whatever the image holds."""

import glob
import os
import shlex
import shutil
import subprocess
import sys

WHEELHOUSE = "/wheelhouse"
ZIG = "/inputs/zig/ziglang"


def output(*command: str) -> str:
    return subprocess.check_output(command, text=True).strip()


def install_clang(folder: str) -> None:
    """Make commands of the clang and the LLD inside zig.

    They use the image's glibc and libstdc++, as a distribution's clang does, and none of zig's own libraries.
    """
    zig = ZIG + "/zig"
    clang = [
        "--start-no-unused-arguments",
        "--target=" + output("gcc", "-dumpmachine"),
        "--sysroot=" + (output("gcc", "-print-sysroot") or "/"),
        "--gcc-install-dir=" + os.path.dirname(output("gcc", "-print-libgcc-file-name")),
        "-resource-dir=" + ZIG + "/lib",
        "-B" + folder,  # This LLD comes before any that the image has.
        "-Wl,--build-id=sha1",  # The default of upstream's clang. Debuggers find symbols by it.
        "-fno-integrated-cc1",  # Otherwise a clang that is killed for its memory leaves no message.
        "--end-no-unused-arguments",
    ]
    commands = {
        "clang": [zig, "clang", *clang],
        "clang++": [zig, "clang", "--driver-mode=g++", *clang],
        "ld.lld": [zig, "ld.lld"],
    }
    version = output(zig, "version")  # ccache tells compilers apart by the text of these scripts.
    for name, command in commands.items():
        path = os.path.join(folder, name)
        with open(path, "w") as script:
            script.write(f'#!/bin/sh\n# zig {version}\nexec {shlex.join(command)} "$@"\n')
        os.chmod(path, 0o755)


if __name__ == "__main__":
    if os.environ.get("TRITONPACK_PREFLIGHT") and not shutil.which("auditwheel"):
        sys.exit("error: the image has no auditwheel, which the last step of a build needs")
    if os.path.isdir(ZIG):
        install_clang(os.path.dirname(sys.executable))  # cibuildwheel puts this folder first on PATH.
    # The files themselves are named, so pip has nothing to resolve and nowhere else to look.
    wheels = sorted(glob.glob(WHEELHOUSE + "/*.whl"))
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-compile", "--force-reinstall"]
    sys.exit(subprocess.call([*pip, "--find-links", WHEELHOUSE, *wheels]))

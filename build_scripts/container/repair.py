"""Runs in the container after the build: report what was used and packaged, then let auditwheel tag it."""

import json
import subprocess
import sys
import zipfile
from importlib import metadata

# auditwheel would graft a second libtriton.so for the plugins, and rewrite whatever needs NVIDIA's.
NEVER_GRAFTED = ("libtriton.so", "libcuda.so*", "libcupti.so*", "libnvperf_*")


def first_line(*command: str) -> str:
    try:
        return subprocess.check_output(command, text=True).partition("\n")[0]
    except (OSError, subprocess.CalledProcessError):
        return ""


def main(wheel: str, destination: str) -> int:
    tools = {dist.metadata["Name"].lower(): dist.version for dist in metadata.distributions()}
    tools["python"] = sys.version.split()[0]
    tools["auditwheel"] = first_line("auditwheel", "--version").partition(" installed")[0].split(" ")[-1]
    for program in ("c++", "clang", "ld.lld"):
        tools[program] = first_line(program, "--version")
    tools["ccache"] = first_line("sh", "/tritonpack/compile_cached.sh", "--version").split(" ")[-1]
    with zipfile.ZipFile(wheel) as archive:
        print("tritonpack-report:", json.dumps({"tools": tools, "packaged": archive.namelist()}), flush=True)
    excluded = [word for library in NEVER_GRAFTED for word in ("--exclude", library)]
    return subprocess.call(["auditwheel", "repair", *excluded, "--wheel-dir", destination, wheel])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

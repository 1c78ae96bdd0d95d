"""Replace gcc under QEMU: have the pinned compiler make Triton's C module for aarch64.

Arguments: the compiler, the simulated libcuda, a folder for lists of headers, and then Triton's arguments to gcc.
"""

import os
import subprocess
import sys

_OPTIONS = [
    "--target=aarch64-linux-gnu.2.17",
    "-O1",
    "-g0",
    "-fPIC",
    "-fno-stack-protector",
    "-fno-sanitize=all",
]


def main() -> int:
    """Compile, then link. The C library is left for Python's process to supply."""
    zig, libcuda, header_lists, *gcc_arguments = sys.argv[1:]
    output = gcc_arguments[gcc_arguments.index("-o") + 1]
    object_file = output + ".o"
    cache = os.path.join(os.path.dirname(output), "zig-cache")
    env = {"ZIG_GLOBAL_CACHE_DIR": cache, "ZIG_LOCAL_CACHE_DIR": cache}

    list_headers = ["-MD", "-MF", os.path.join(header_lists, str(os.getpid()))]
    kept = [argument for argument in gcc_arguments if _is_about_the_source(argument)]
    command = [zig, "cc", *_OPTIONS, *list_headers, *kept, "-c", "-o", object_file]
    status = subprocess.call(command, env=env)
    if status != 0:
        return status
    return subprocess.call([zig, "ld.lld", "-shared", object_file, libcuda, "-o", output], env=env)


def _is_about_the_source(argument: str) -> bool:
    return argument.startswith(("-I", "-D", "-std=")) or argument.endswith(".c")


if __name__ == "__main__":
    sys.exit(main())

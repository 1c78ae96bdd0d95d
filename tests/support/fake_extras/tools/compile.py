"""Write C that launches a kernel with a pointer and an integer."""

import argparse
from pathlib import Path

SOURCE = """\
int cuLaunchKernel(void *, int, int, int, int, int, int, int, void *, void **, void **);
unsigned char cubin[] = {0x7f, 0x45, 0x4c, 0x46};
int fill_0(void *stream, void *out, int value) {
    void *arguments[] = {&out, &value};
    return cuLaunchKernel(0, GRID, 32, 1, 1, 0, stream, arguments, 0);
}
"""

parser = argparse.ArgumentParser()
parser.add_argument("--grid")
parser.add_argument("--out-path", type=Path)
flags, _ = parser.parse_known_args()
flags.out_path.with_suffix(".c").write_text(SOURCE.replace("GRID", flags.grid))
flags.out_path.with_suffix(".h").write_text("int fill_0(void *stream, void *out, int value);\n")

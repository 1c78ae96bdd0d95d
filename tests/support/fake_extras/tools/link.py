import sys
from pathlib import Path

SOURCE = """\
void load_fill(void) {}
int fill_default(void *stream, void *out, int value) { return fill_0(stream, out, value); }
"""

out = Path(sys.argv[-1])
out.with_suffix(".c").write_text(Path(sys.argv[1]).read_text() + SOURCE)
out.with_suffix(".h").write_text("void load_fill(void);\n")

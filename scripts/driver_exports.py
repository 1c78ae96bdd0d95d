"""Write recipes/driver-exports.json: the calls that each driver offers, from NVIDIA's own files.

    python scripts/driver_exports.py DRIVER=LIBCUDA[,CUDA_H] ...

LIBCUDA is the real library of that driver's branch. Where only a later one can be had, add the cuda.h of the
toolkit that came with DRIVER: the names are then those that the library exports and that header declares.
docs/compatibility.md says which packages hold the files.
"""

import hashlib
import re
import sys
from pathlib import Path

from elftools.elf.elffile import ELFFile

from tritonpack._catalog.catalog import BUILT_IN, DRIVER_EXPORTS_FILE
from tritonpack._catalog.documents import dump_json
from tritonpack._triton.nvidia.tables import DriverExports, DriverStep
from tritonpack._triton.vendor_files import read_header
from tritonpack._triton.versions import numbers


def exported(library: Path) -> set[str]:
    """The driver calls that a library defines."""
    with library.open("rb") as file:
        (table,) = ELFFile(file).iter_sections("SHT_DYNSYM")
        symbols = table.iter_symbols()  # type: ignore[attr-defined]
        return {s.name for s in symbols if s["st_shndx"] != "SHN_UNDEF" and re.match("cu[A-Z]", s.name)}


def declared(names: set[str], header: Path) -> set[str]:
    """Those of `names` that a cuda.h knows. It forms those for per-thread streams by pasting a suffix."""
    words = set(re.findall(r"\bcu[A-Z]\w+", header.read_text(errors="replace")))
    return {name for name in names if re.sub("_pt(sz|ds)$", "", name) in words}


def describe(path: Path) -> str:
    """Name a file so that it can be found again and checked."""
    data = path.read_bytes()
    name = f"cuda.h {read_header(data).version}" if path.suffix == ".h" else path.resolve().name
    return f"{name} sha256:{hashlib.sha256(data).hexdigest()}"


def main(argv: list[str]) -> int:
    """Read each driver's files, oldest first, and keep what it adds to the one before."""
    if not argv or not all("=" in arg for arg in argv):
        print(__doc__, file=sys.stderr)
        return 2
    steps, known = [], set[str]()
    for arg in sorted(argv, key=numbers):
        driver, _, files = arg.partition("=")
        library, *headers = paths = [Path(name) for name in files.split(",")]
        names = declared(exported(library), headers[0]) if headers else exported(library)
        steps.append(DriverStep(driver, tuple(map(describe, paths)), tuple(sorted(names - known))))
        known |= names
    (BUILT_IN / DRIVER_EXPORTS_FILE).write_bytes(dump_json(DriverExports(1, tuple(steps))))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

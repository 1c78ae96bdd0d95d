"""A generated wheel that also has the extras: typed arguments, descriptors, Gluon, and the rest."""

from pathlib import Path

from .wheels import ROOT, Wheel

SOURCES = Path(__file__).with_name("fake_extras")
INTERPRETER = "triton/runtime/interpreter.py"
GENERAL_LIBDEVICE = "triton/language/extra/libdevice.py"
NVIDIAS_LIBDEVICE = "triton/language/extra/cuda/libdevice.py"
LAST_OF_LIBDEVICE = "\n\ndef isfinited(value): ...\n"


def wheel_with_extras(version="9.1.0"):
    wheel = Wheel(version=version)
    files = wheel.files
    for path in sorted(SOURCES.rglob("*.py")):
        files[f"triton/{path.relative_to(SOURCES).as_posix()}"] = path.read_bytes()
    files[INTERPRETER] = files.pop("triton/interpreter.py")
    files["triton/runtime/__init__.py"] = files.pop("triton/runtime.py").replace(b"from .", b"from ..")
    files[GENERAL_LIBDEVICE] += LAST_OF_LIBDEVICE.encode()
    files[NVIDIAS_LIBDEVICE] += LAST_OF_LIBDEVICE.encode()
    wheel.metadata += "Requires-Dist: numpy\n"
    wheel.edit("triton/__init__.py", "from .runtime import JITFunction as jit", "from .typed import jit")
    return wheel.edit(f"{ROOT}/driver.py", "packed(value).ljust(8)", "value.ljust(8)")

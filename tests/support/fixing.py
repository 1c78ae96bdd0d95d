"""Running `fix` on the environment named `env`."""

from .cli import run
from .environment import SITE

OLD_DRIVER = ("--gpu", "A100", "--driver", "470")


def fix(*flags, expect=0):
    return run("fix", "--python", "env", "--yes", "--json", *flags, expect=expect)


def installed():
    return sorted(path.name.removesuffix(".dist-info") for path in SITE.glob("*triton*.dist-info"))


def leftover():
    (SITE / "triton/backends/intel").mkdir()
    (SITE / "triton/backends/intel/compiler.py").touch()

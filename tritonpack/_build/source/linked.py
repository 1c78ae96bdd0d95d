"""Checking that a recipe's options took effect. setup.py ignores a variable that it does not know."""

import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from ..._catalog.source_inputs import SourcePlan
from ..._errors import SourceBuildError
from ..._wheels.tags import WheelTarget

CLANG_LLD = "TRITON_BUILD_WITH_CLANG_LLD"
PLUGINS = "TRITON_EXT_ENABLED"
# The start of every name in mlir::triton::TritonDialect, which libtriton exports only for plugins.
_DIALECT = b"\0_ZN4mlir6triton13TritonDialect"


class Linked(NamedTuple):
    """How a wheel's libtriton was made. `makers` names each compiler whose code is in it, and LLD if that linked it."""

    makers: list[str]
    loads_plugins: bool

    @classmethod
    def of(cls, wheel: Path) -> "Linked":
        """Read a wheel's libtriton."""
        with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory(dir=wheel.parent) as folder:
            for name in archive.namelist():
                if Path(name).match("_C/libtriton*.so"):
                    with suppress(ELFError), open(archive.extract(name, folder), "rb") as file:
                        library = ELFFile(file)
                        comment = _section(library, ".comment").decode(errors="replace")
                        return cls(comment.split("\0"), _DIALECT in _section(library, ".dynstr"))
        return cls([], loads_plugins=False)


def check_options(wheel: Path, plan: SourcePlan, tools: Mapping[str, str]) -> None:
    """Raise unless the wheel has the ABI, the compiler, the linker and the exports that its recipe asks for."""
    if plan.stable_abi and not WheelTarget.of(wheel.name).covers(WheelTarget(plan.python, True, plan.platform)):
        raise SourceBuildError(
            f"The build made {wheel.name}, which is not one wheel for Python {plan.python} and newer.",
            f"If this source does not have TRITON_STABLE_ABI, list each Python in source.pythons of {plan.entry.path}.",
        )
    env = plan.source.env
    if not (_is_on(env, CLANG_LLD) or _is_on(env, PLUGINS)):
        return
    linked = Linked.of(wheel)
    # LLVM's own archives bring the name of the clang that compiled them, so only this very version counts.
    by_clang = tools.get("clang") in linked.makers
    by_lld = any(maker.startswith("Linker:") and "LLD" in maker for maker in linked.makers)
    if _is_on(env, CLANG_LLD) and not (by_clang and by_lld):
        raise _ignored(CLANG_LLD, "libtriton was not made by the build's clang and LLD", plan)
    if _is_on(env, PLUGINS) and not linked.loads_plugins:
        raise _ignored(PLUGINS, "libtriton does not export Triton's dialect, so no plugin could load", plan)


def _is_on(env: Mapping[str, str], option: str) -> bool:
    """Read a switch as setup.py does."""
    return env.get(option, "").upper() in ("1", "ON", "TRUE", "Y", "YES")


def _section(library: ELFFile, name: str) -> bytes:
    section = library.get_section_by_name(name)
    return section.data() if section else b""


def _ignored(option: str, evidence: str, plan: SourcePlan) -> SourceBuildError:
    return SourceBuildError(
        f"{option} had no effect: {evidence}.",
        f'If this source does not have that option, set source.env.{option} = "0" in {plan.entry.path}.',
    )

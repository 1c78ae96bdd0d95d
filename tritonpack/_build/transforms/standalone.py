"""A core whose C modules are compiled ahead of time, so that it needs only the driver."""

import msgspec

from ..._catalog.build_record import Edit, Standalone
from ..._catalog.manifest import Artifact
from ..._resources import shipped_text
from ..._triton.code import MAX_SOURCE_BYTES
from ..._triton.nvidia import launcher_source, standalone
from ..._triton.versions import Python
from ..._wheels.base_wheel import BaseWheel
from .c_compiler import CCompiler
from .edit import edit_base

# No tag of Triton's is older than this glibc.
_OLDEST_GLIBC = "2.17"
# Zig's -O2 turns assertions off. Triton leaves them on, and checks some of the driver's answers
# with nothing else.
_FLAGS = ("-O2", "-w", "-g0", "-fPIC", "-UNDEBUG", "-fno-stack-protector", "-fno-strict-aliasing")


def plan_standalone(core: BaseWheel, python: Python, compiler: tuple[Artifact, ...]) -> Standalone:
    """Choose the modules that this core needs, and the edit that makes it load them."""
    code = core.code
    platform = core.target.platform
    if code.driver_source != standalone.DRIVER_SOURCE:
        raise standalone.refuse_triton_2(core.version)
    driver = _read(core, standalone.FILE).decode(errors="replace")

    files = {f"{standalone.FOLDER}/__init__.py": shipped_text("prebuilt.py")}
    sources = {standalone.DRIVER_MODULE: standalone.DRIVER_SOURCE}
    if launcher_source.fingerprint(driver, code.import_name):
        for name in ("signatures.py", "launcher.c"):
            files[f"{standalone.FOLDER}/{name}"] = shipped_text(name)
        sources[standalone.LAUNCHER_MODULE] = f"{standalone.FOLDER}/launcher.c"
    modules = {}
    for name, source in sources.items():
        modules[standalone.module_path(name, python, platform)] = source

    flags = [f"--target={platform.arch}-linux-gnu.{_OLDEST_GLIBC}", *_FLAGS]
    if python.free_threaded:
        flags.append("-DPy_GIL_DISABLED=1")
    return Standalone(
        python=str(python),
        edit=Edit("standalone", standalone.FILE, standalone.replacements(driver, code.import_name)),
        files=files,
        modules=modules,
        compiler=compiler,
        flags=tuple(flags),
    )


def standalone_base(
    core: BaseWheel,
    step: Standalone,
    compiler: CCompiler,
) -> tuple[Standalone, BaseWheel]:
    """The transform with its modules' hashes, and the core with those modules."""
    package = core.code.package
    added = {f"{package}/{path}": text.encode() for path, text in step.files.items()}
    core = edit_base(core.with_files(added), step.edit)
    core = core.only_for(Python.parse(step.python))

    sources = {path: _read(core, source) for path, source in step.modules.items()}
    built = compiler.modules(step, sources, core.target.platform)
    binaries = {f"{package}/{path}": module.path.read_bytes() for path, module in built.items()}
    hashes = {path: module.sha256 for path, module in built.items()}
    return msgspec.structs.replace(step, built=hashes), core.with_files(binaries)


def _read(core: BaseWheel, path: str) -> bytes:
    return core.read(f"{core.code.package}/{path}", MAX_SOURCE_BYTES)

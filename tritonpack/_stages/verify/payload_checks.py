"""The `payload.*` checks: each piece that the wheel's code needs is there, and is what its name says."""

from collections.abc import Collection, Iterator
from posixpath import basename

from ..._model.checks import failed, passed, skipped, unless_any, warned
from ..._model.report import Check
from ..._text import listing
from ..._triton import amd
from ..._triton.code import MAX_SOURCE_BYTES, Behaviour
from ..._triton.nvidia import standalone
from ..._triton.optional_parts import AMD_CODE_GENERATOR, DISASSEMBLERS
from ..._triton.payload import HEADER_FILE, NEW_FOLDER, PTXAS, SECOND_PTXAS, Layout, program_path
from ..._triton.platform import LINUX, WINDOWS
from ..._wheels.zip_reader import installs_executable
from .contents import Contents


def check_payload(wheel: Contents, left_out: Collection[str]) -> Iterator[Check]:
    """The checks of each vendor's files that need no recipe. `left_out` are the parts that its record removed."""
    if wheel.code.vendors:
        yield _check_amd(wheel, left_out)
    if wheel.code.layout is None:
        return
    yield _check_driver_source(wheel)
    yield _check_prebuilt(wheel)
    yield _check_assertions(wheel)
    yield from _check_assembler(wheel, PTXAS)
    if SECOND_PTXAS in wheel.slots:
        yield from _check_assembler(wheel, SECOND_PTXAS)
    else:
        for aspect in ("present", "format", "arch", "executable"):
            yield skipped(f"payload.{SECOND_PTXAS}.{aspect}", "this Triton has one assembler")
    yield from _check_libdevice(wheel)
    yield from _check_header(wheel)
    yield _check_disassembler(wheel, wheel.code.layout, left_out)


def _check_amd(wheel: Contents, left_out: Collection[str]) -> Check:
    """Check the device libraries, and what else this Triton's backend for AMD loads or compiles."""
    code, backend = wheel.code, wheel.code.amd_backend
    if backend is None:
        return skipped("payload.amd", "it has no AMD backend")
    is_linux = wheel.target.platform.system == LINUX  # triton-windows works without HIP's headers.
    folder, problems = f"{code.package}/{backend}", []
    for name in amd.DEVICE_LIBRARIES:
        path = f"{folder}/lib/{name}" if backend == amd.BACKEND else f"{folder}/lib/bitcode/{name}"
        if problem := wheel.files[path].bitcode_problem if path in wheel.files else "is missing":
            problems.append(f"{path} {problem}")
    needed = [f"{folder}/{name}" for name in amd.DRIVER_FILES if backend == amd.BACKEND and is_linux]
    problems += [f"{path} is missing" for path in needed if path not in wheel.archive.files]
    needs_generator = code.has(Behaviour.LOADS_AMD_CODE_GENERATOR) and AMD_CODE_GENERATOR not in left_out
    if needs_generator and is_linux:
        path = f"{folder}/lib/{amd.CODE_GENERATOR}"
        if problem := _library_problem(wheel, path):
            problems.append(f"{path} {problem}")
    linker = wheel.archive.files.get(f"{folder}/{amd.LINKER}")
    if linker is not None and not installs_executable(linker):
        problems.append(f"{linker.filename} installs as not executable")
    return unless_any("payload.amd", problems)


def _library_problem(wheel: Contents, path: str) -> str | None:
    return wheel.wrong_platform(wheel.binaries[path]) if path in wheel.binaries else "is missing or cut short"


def _check_prebuilt(wheel: Contents) -> Check:
    """Check the C modules that a standalone wheel loads in place of compiling them."""
    names, (python, stable_abi, platform) = wheel.code.prebuilt_modules, wheel.target
    if not names:
        return skipped("payload.prebuilt", "it compiles its C modules at the first launch")
    if python is None or stable_abi:
        return failed("payload.prebuilt", "its tag admits several Pythons, but its modules are compiled for one")
    paths = [f"{wheel.code.package}/{standalone.module_path(name, python, platform)}" for name in names]
    problems = [f"{path} {problem}" for path in paths if (problem := _library_problem(wheel, path))]
    planner = f"{standalone.FOLDER}/signatures.py"
    if standalone.LAUNCHER_MODULE in names and planner not in wheel.code.paths:
        problems.append(f"{wheel.code.package}/{planner} is missing")
    return unless_any("payload.prebuilt", problems)


def _check_assertions(wheel: Contents) -> Check:
    """Check that the prebuilt driver module stops where the one that Triton compiles for itself would."""
    check_id = "payload.assertions"
    code = wheel.code
    if standalone.DRIVER_MODULE not in code.prebuilt_modules:
        return skipped(check_id, "it compiles its C modules at the first launch")
    if wheel.target.python is None:
        return skipped(check_id, "its tag names no Python")
    module_path = standalone.module_path(standalone.DRIVER_MODULE, wheel.target.python, wheel.target.platform)
    module = _small_file(wheel, module_path)
    source = _small_file(wheel, standalone.DRIVER_SOURCE)
    if module is None or source is None:
        return skipped(check_id, "its driver module or that module's source cannot be read")
    if lost := standalone.lost_assertions(source, module):
        return warned(check_id, f"its driver module was compiled without assertions, of which driver.c has {lost}")
    return passed(check_id)


def _small_file(wheel: Contents, path: str) -> bytes | None:
    """The bytes of a file of the package, unless it is missing, damaged or larger than any source."""
    name = f"{wheel.code.package}/{path}"
    if name not in wheel.files or wheel.files[name].size > MAX_SOURCE_BYTES:
        return None
    return wheel.archive.read(name, MAX_SOURCE_BYTES)


def _check_present(wheel: Contents, check_id: str, path: str) -> Check:
    return passed(check_id, path) if path in wheel.archive.files else failed(check_id, f"{path} is missing")


def _check_driver_source(wheel: Contents) -> Check:
    if wheel.code.driver_source is None:
        return skipped("payload.driver-source", "this Triton keeps that source inside its Python code")
    code = wheel.code
    # By name alone, since a fork may paste a header in from wherever it keeps it.
    shipped = {HEADER_FILE, *(basename(path) for path in code.paths if path.startswith(f"{NEW_FOLDER}/"))}
    if absent := sorted(
        {name for file in code.files.values() for name in file.includes if basename(name) not in shipped}
    ):
        return failed("payload.driver-source", f"the C source includes {listing(absent)}, which is not shipped")
    return _check_present(wheel, "payload.driver-source", f"{code.package}/{code.driver_source}")


def _check_assembler(wheel: Contents, name: str) -> Iterator[Check]:
    path, prefix = wheel.slots[name].path, f"payload.{name}"
    yield _check_present(wheel, f"{prefix}.present", path)
    facts = wheel.files.get(path)
    if facts is None:
        return
    binary = facts.binary
    if binary is None or not (binary.whole and binary.is_program):
        yield failed(f"{prefix}.format", f"{path} ({facts.size} bytes) is not a whole program")
    elif not (facts.is_assembler and facts.tool_version):
        yield failed(f"{prefix}.format", f"{path} is a program, but not NVIDIA's PTX assembler")
    else:
        yield passed(f"{prefix}.format", f"ptxas {facts.tool_version}")
    if binary is not None and binary.whole:
        problem = wheel.wrong_platform(binary)
        yield (failed(f"{prefix}.arch", f"{path} {problem}") if problem else passed(f"{prefix}.arch", binary.arch))
    member = wheel.archive.files[path]
    if wheel.target.platform.system == WINDOWS:
        yield skipped(f"{prefix}.executable", "Windows has no executable bit")
    elif installs_executable(member):
        yield passed(f"{prefix}.executable")
    else:
        mode = oct(member.external_attr >> 16)
        yield failed(f"{prefix}.executable", f"{path} has mode {mode}, which pip installs as not executable")


def _check_libdevice(wheel: Contents) -> Iterator[Check]:
    path = wheel.slots["libdevice"].path
    yield _check_present(wheel, "payload.libdevice.present", path)
    if facts := wheel.files.get(path):
        check_id, problem = "payload.libdevice.format", facts.bitcode_problem
        yield failed(check_id, f"{path} {problem}") if problem else passed(check_id)


def _check_header(wheel: Contents) -> Iterator[Check]:
    path = wheel.slots["header"].path
    yield _check_present(wheel, "payload.header.present", path)
    if facts := wheel.files.get(path):
        if facts.header is None or facts.header.version is None:
            yield failed("payload.header.format", f"{path} is not CUDA's driver header: it has no CUDA_VERSION")
        elif not facts.header.whole:
            yield failed("payload.header.format", f"{path} is cut short")
        else:
            yield passed("payload.header.format", f"cuda.h {facts.header.version}")


def _check_disassembler(wheel: Contents, layout: Layout, left_out: Collection[str]) -> Check:
    if DISASSEMBLERS in left_out:
        return skipped("payload.disassembler", f"--minimal left out {DISASSEMBLERS}")
    if not wheel.code.has(Behaviour.CALLS_CUOBJDUMP):
        return skipped("payload.disassembler", "this Triton does not bundle one")
    platform = wheel.target.platform
    path, helper = (program_path(layout, name, platform) for name in ("cuobjdump", "nvdisasm"))
    if path not in wheel.archive.files:
        return warned("payload.disassembler", f"{path} is missing")
    members = [wheel.archive.files[name] for name in (path, helper) if name in wheel.archive.files]
    unusable = [m.filename for m in members if platform.system != WINDOWS and not installs_executable(m)]
    if unusable:
        return failed(
            "payload.disassembler", f"{listing(unusable)} installs as not executable", "Store it with mode 0o100755."
        )
    return passed("payload.disassembler", path)

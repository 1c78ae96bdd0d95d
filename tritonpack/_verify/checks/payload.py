"""The checks of the vendors' files: each is there, is what its name says, and is the one that was pinned."""

from collections.abc import Collection, Iterator, Mapping
from posixpath import basename

from ..._catalog.build_record import BUILD_RECORD_FILE, BuildRecord, parse_build_record
from ..._catalog.catalog import Catalog, CatalogEntry
from ..._catalog.manifest import ToolchainFile
from ..._catalog.pinned import toolchain_for
from ..._errors import BadWheelError, UsageError
from ..._report.results import Check
from ..._scan.contents import Contents
from ..._text import listing
from ..._triton.code import MAX_SOURCE_BYTES, Behaviour
from ..._triton.compatibility import Triton
from ..._triton.nvidia import standalone
from ..._triton.payload import (
    AMD_BACKEND,
    AMD_CODE_GENERATOR,
    AMD_CODE_GENERATOR_FILE,
    AMD_DEVICE_LIBRARIES,
    AMD_DRIVER_FILES,
    AMD_LINKER,
    DISASSEMBLERS,
    HEADER_FILE,
    NEW_FOLDER,
    PTXAS,
    SECOND_PTXAS,
    Layout,
    Part,
    program_path,
)
from ..._triton.platform import LINUX, WINDOWS
from ..._triton.versions import Cuda
from ..._wheels.file_facts import FileFacts
from ..._wheels.zip_reader import installs_executable
from .register import failed, passed, skipped, unless_any, warned

# Below this size, two different programs often have the same size by chance.
_SMALLEST_PTXAS = 1 << 20


def check_provenance(wheel: Contents) -> tuple[Check, BuildRecord | None]:
    """Check that a wheel is as its build record says. The record is also returned."""
    data = wheel.metadata_file(BUILD_RECORD_FILE)
    if data is None:
        return skipped("wheel.provenance", "tritonpack did not build this wheel"), None
    try:
        record = parse_build_record(data)
    except BadWheelError as error:
        return failed("wheel.provenance", error.message, error.hint), None
    problems = _mismatches(wheel, record.toolchain)
    if (record.name, record.version) != (wheel.metadata.get("Name"), wheel.version):
        problems.append(f"the record is of {record.name} {record.version}")
    has_changed = record.contents is not None and record.contents != wheel.contents_digest
    if has_changed and not problems and not wheel.damage:
        problems.append("files were changed, added or removed after the record was written")
    return unless_any("wheel.provenance", problems), record


def check_manifest(
    wheel: Contents, catalog: Catalog, entry: CatalogEntry | None, triton: Triton, record: BuildRecord | None
) -> Check:
    """Check NVIDIA's files against the manifest. The label or the record only chooses the CUDA version."""
    if entry is None:
        return skipped("payload.manifest", "needs --recipe or --triton")
    cuda = Cuda.of_wheel(wheel.version)
    if cuda is None and record is not None:
        cuda = record.cuda_version
    if cuda is None:
        return _check_is_published(wheel, entry)
    try:
        verdict = catalog.compatibility(triton, entry).with_cuda(cuda)
        toolchain = toolchain_for(catalog, cuda, triton.platform, verdict)
    except UsageError as error:
        return failed("payload.manifest", error.message, error.hint)
    return unless_any("payload.manifest", _mismatches(wheel, toolchain))


def assembler_damage(wheel: Contents, name: str, catalog: Catalog) -> str | None:
    """The evidence that one of a wheel's assemblers is damaged, if any. The assembler is not run."""
    facts = wheel.in_slot(name)
    if facts is None or facts.tool_version is None:
        return None
    if facts.has_hole:
        return "a large block of it is all zeros"
    if facts.size < _SMALLEST_PTXAS:
        return None
    try:
        toolchain = catalog.cuda_manifest(Cuda.parse(facts.tool_version)).toolchain(wheel.target.platform)
    except UsageError:  # The assembler's CUDA version is not pinned.
        return None
    if toolchain is None:
        return None
    # NVIDIA's other packages of one version hold builds of other sizes.
    pinned = toolchain["ptxas"]
    if (pinned.version, pinned.size) == (facts.tool_version, facts.size) and pinned.sha256 != facts.sha256:
        return f"it has the size of NVIDIA's ptxas {pinned.version}, and other bytes"
    return None


def check_payload(wheel: Contents, left_out: Collection[str], catalog: Catalog) -> Iterator[Check]:
    """The checks of each vendor's files that need no recipe.

    `left_out` are the optional parts that the wheel's record says were removed.
    """
    if wheel.code.vendors:
        yield _check_amd(wheel, left_out)
    if wheel.code.layout is None:
        return
    yield _check_driver_source(wheel)
    yield _check_prebuilt(wheel)
    yield _check_assertions(wheel)
    yield from _check_assembler(wheel, PTXAS, catalog)
    if SECOND_PTXAS in wheel.slots:
        yield from _check_assembler(wheel, SECOND_PTXAS, catalog)
    else:
        for aspect in ("present", "format", "arch", "executable"):
            yield skipped(f"payload.{SECOND_PTXAS}.{aspect}", "this Triton has one assembler")
    yield from _check_libdevice(wheel)
    yield from _check_header(wheel)
    yield _check_disassembler(wheel, wheel.code.layout, left_out)


def _check_is_published(wheel: Contents, entry: CatalogEntry) -> Check:
    for origin in entry.recipe.release:
        pinned = entry.manifest.inputs.get(origin.key, ())
        if any(file.sha256 == wheel.sha256 for file in pinned):
            return passed("payload.manifest", "this is the published wheel that the manifest pins")
    message = "the wheel has no +cuXYZ label, and is not a published wheel that the manifest pins"
    return failed("payload.manifest", message)


def _mismatches(wheel: Contents, toolchain: Mapping[Part, ToolchainFile]) -> list[str]:
    problems = []
    for slot in wheel.slots.values():
        pinned = toolchain[slot.part]
        facts = wheel.files.get(slot.path)
        if facts is None or facts.sha256 != pinned.sha256:
            problems.append(f"{slot.path} is not the file pinned for CUDA {pinned.cuda}")
    return problems


def _check_amd(wheel: Contents, left_out: Collection[str]) -> Check:
    """Check the device libraries, and what else this Triton's backend for AMD loads or compiles."""
    backend = wheel.code.amd_backend
    if backend is None:
        return skipped("payload.amd", "the wheel has no AMD backend")
    folder = f"{wheel.code.package}/{backend}"
    if backend == AMD_BACKEND:
        libraries = f"{folder}/lib"
        driver_files = [f"{folder}/{name}" for name in AMD_DRIVER_FILES]
    else:  # The older layout.
        libraries = f"{folder}/lib/bitcode"
        driver_files = []

    problems: list[str] = []
    for name in AMD_DEVICE_LIBRARIES:
        problems += _bitcode_problems(wheel, f"{libraries}/{name}")
    if wheel.target.platform.system == LINUX:  # triton-windows works without HIP's headers.
        absent = [path for path in driver_files if path not in wheel.archive.files]
        problems += [f"{path} is missing" for path in absent]
        loads_generator = wheel.code.has(Behaviour.LOADS_AMD_CODE_GENERATOR)
        if loads_generator and AMD_CODE_GENERATOR not in left_out:
            problems += _library_problems(wheel, f"{folder}/lib/{AMD_CODE_GENERATOR_FILE}")
    linker = wheel.archive.files.get(f"{folder}/{AMD_LINKER}")
    if linker is not None and not installs_executable(linker):
        problems.append(f"{linker.filename} installs as not executable")
    return unless_any("payload.amd", problems)


def _bitcode_problems(wheel: Contents, path: str) -> Iterator[str]:
    if path not in wheel.files:
        yield f"{path} is missing"
    elif problem := wheel.files[path].bitcode_problem:
        yield f"{path} {problem}"


def _library_problems(wheel: Contents, path: str) -> Iterator[str]:
    if path not in wheel.binaries:
        yield f"{path} is missing or cut short"
    elif problem := wheel.wrong_platform(wheel.binaries[path]):
        yield f"{path} {problem}"


def _check_prebuilt(wheel: Contents) -> Check:
    """Check the C modules that a standalone wheel loads in place of compiling them."""
    check_id = "payload.prebuilt"
    code = wheel.code
    target = wheel.target
    if not code.prebuilt_modules:
        return skipped(check_id, "this Triton compiles its C modules at the first launch")
    if target.python is None or target.stable_abi:
        message = "the wheel's tag admits several Pythons, but its modules are compiled for one"
        return failed(check_id, message)
    problems: list[str] = []
    for name in code.prebuilt_modules:
        module_path = standalone.module_path(name, target.python, target.platform)
        problems += _library_problems(wheel, f"{code.package}/{module_path}")
    signatures = f"{standalone.FOLDER}/signatures.py"
    if standalone.LAUNCHER_MODULE in code.prebuilt_modules and signatures not in code.paths:
        problems.append(f"{code.package}/{signatures} is missing")
    return unless_any(check_id, problems)


def _check_assertions(wheel: Contents) -> Check:
    """Check that the prebuilt driver module has the assertions that Triton's own build keeps."""
    check_id = "payload.assertions"
    target = wheel.target
    if standalone.DRIVER_MODULE not in wheel.code.prebuilt_modules:
        return skipped(check_id, "this Triton compiles its C modules at the first launch")
    if target.python is None:
        return skipped(check_id, "the wheel's tag names no Python")
    module_path = standalone.module_path(standalone.DRIVER_MODULE, target.python, target.platform)
    module = _small_file(wheel, module_path)
    source = _small_file(wheel, standalone.DRIVER_SOURCE)
    if module is None or source is None:
        return skipped(check_id, "the driver module or that module's source cannot be read")
    if lost := standalone.lost_assertions(source, module):
        message = f"the driver module was compiled without assertions, of which driver.c has {lost}"
        return failed(check_id, message)
    return passed(check_id)


def _small_file(wheel: Contents, path: str) -> bytes | None:
    """The bytes of a file of the package, unless it is missing, damaged or too large."""
    name = f"{wheel.code.package}/{path}"
    if name not in wheel.files or wheel.files[name].size > MAX_SOURCE_BYTES:
        return None
    return wheel.archive.read(name, MAX_SOURCE_BYTES)


def _check_present(wheel: Contents, check_id: str, path: str) -> Check:
    if path not in wheel.archive.files:
        return failed(check_id, f"{path} is missing")
    return passed(check_id, path)


def _check_driver_source(wheel: Contents) -> Check:
    check_id = "payload.driver-source"
    code = wheel.code
    if code.driver_source is None:
        return skipped(check_id, "this Triton keeps that source inside its Python code")
    # Headers are matched by base name alone, since a fork may inline one from any folder.
    shipped = {basename(path) for path in code.paths if path.startswith(f"{NEW_FOLDER}/")}
    shipped.add(HEADER_FILE)
    included = {name for file in code.files.values() for name in file.includes}
    absent = sorted(name for name in included if basename(name) not in shipped)
    if absent:
        return failed(check_id, f"the C source includes {listing(absent)}, which is not shipped")
    return _check_present(wheel, check_id, f"{code.package}/{code.driver_source}")


def _check_assembler(wheel: Contents, name: str, catalog: Catalog) -> Iterator[Check]:
    path = wheel.slots[name].path
    yield _check_present(wheel, f"payload.{name}.present", path)
    facts = wheel.files.get(path)
    if facts is None:
        return
    yield _check_is_ptxas(f"payload.{name}.format", path, facts, assembler_damage(wheel, name, catalog))
    if path in wheel.binaries:
        yield _check_platform(wheel, f"payload.{name}.arch", path)
    yield _check_executable(wheel, f"payload.{name}.executable", path)


def _check_is_ptxas(check_id: str, path: str, facts: FileFacts, damage: str | None) -> Check:
    binary = facts.binary
    if binary is None or not (binary.whole and binary.is_program):
        return failed(check_id, f"{path} ({facts.size} bytes) is not a whole program")
    if not (facts.is_assembler and facts.tool_version):
        return failed(check_id, f"{path} is a program, but not NVIDIA's PTX assembler")
    if damage:
        return failed(check_id, f"{path} is damaged: {damage}")
    return passed(check_id, f"ptxas {facts.tool_version}")


def _check_platform(wheel: Contents, check_id: str, path: str) -> Check:
    binary = wheel.binaries[path]
    if problem := wheel.wrong_platform(binary):
        return failed(check_id, f"{path} {problem}")
    return passed(check_id, binary.arch)


def _check_executable(wheel: Contents, check_id: str, path: str) -> Check:
    if wheel.target.platform.system == WINDOWS:
        return skipped(check_id, "Windows has no executable bit")
    member = wheel.archive.files[path]
    if not installs_executable(member):
        mode = oct(member.external_attr >> 16)
        return failed(check_id, f"{path} has mode {mode}, which pip installs as not executable")
    return passed(check_id)


def _check_libdevice(wheel: Contents) -> Iterator[Check]:
    path = wheel.slots["libdevice"].path
    yield _check_present(wheel, "payload.libdevice.present", path)
    facts = wheel.files.get(path)
    if facts is None:
        return
    if facts.bitcode_problem:
        yield failed("payload.libdevice.format", f"{path} {facts.bitcode_problem}")
    else:
        yield passed("payload.libdevice.format")


def _check_header(wheel: Contents) -> Iterator[Check]:
    path = wheel.slots["header"].path
    yield _check_present(wheel, "payload.header.present", path)
    facts = wheel.files.get(path)
    if facts is None:
        return
    check_id = "payload.header.format"
    if facts.header is None or facts.header.version is None:
        yield failed(check_id, f"{path} is not CUDA's driver header: it has no CUDA_VERSION")
    elif not facts.header.whole:
        yield failed(check_id, f"{path} is cut short")
    else:
        yield passed(check_id, f"cuda.h {facts.header.version}")


def _check_disassembler(wheel: Contents, layout: Layout, left_out: Collection[str]) -> Check:
    check_id = "payload.disassembler"
    if DISASSEMBLERS in left_out:
        return skipped(check_id, f"--minimal left out {DISASSEMBLERS}")
    if not wheel.code.has(Behaviour.CALLS_CUOBJDUMP):
        return skipped(check_id, "this Triton does not bundle one")
    platform = wheel.target.platform
    cuobjdump = program_path(layout, "cuobjdump", platform)
    nvdisasm = program_path(layout, "nvdisasm", platform)
    members = wheel.archive.files
    if cuobjdump not in members:
        return warned(check_id, f"{cuobjdump} is missing")
    present = [members[path] for path in (cuobjdump, nvdisasm) if path in members]
    not_executable = [member.filename for member in present if not installs_executable(member)]
    if not_executable and platform.system != WINDOWS:
        message = f"{listing(not_executable)} installs as not executable"
        return failed(check_id, message, "Store it with mode 0o100755.")
    return passed(check_id, cuobjdump)

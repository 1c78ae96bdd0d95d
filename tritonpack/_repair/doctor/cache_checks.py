"""`cache.*`: whether Triton and Inductor can write their caches, and load what is in them.

Nothing is written to the caches.
"""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..._explain.remedies.actions import Note, Remedy, SetAside, SetVariable
from ..._simulator.machine import Simulator, newest_driver
from ..._system.folders import allows_programs
from ..._text import listing, shorten
from ..._triton.code import Behaviour
from .environment import Environment
from .results import CheckResult, passed, problem, skipped

_ENOUGH_BYTES = 50 << 20
# An entry's name: a hash, in any release's encoding. Other things in a cache's folder are not checked.
_ENTRY = re.compile(r"[0-9a-f]{32}|[0-9a-f]{64}|[A-Z2-7]{52}|[\w-]{42}[AEIMQUYcgkosw048]")
# A cache may hold millions of entries, and be on NFS.
_NEWEST_ENTRIES = 2000
_NEVER_EMPTY = (".json", ".cubin", ".hsaco", ".so", ".pyd")
# Lists the files of a compiled kernel, which Triton then reads in place of compiling again.
_GROUP = "__grp__*.json"
_IS_GONE = ", which it lists, is gone"
_MOUNT = re.compile(r"(?m)^\S+ (\S+) (\S+)")  # The mount point, and the type of file system.


class _Modules(NamedTuple):
    """Where this Triton looks for its driver module, and why each C module that fails does so."""

    needed: list[Path]
    errors: dict[Path, str]


def triton_cache(env: Environment) -> Path:
    """Where this Triton keeps its cache."""
    home = os.path.expanduser("~")
    if env.code.has(Behaviour.READS_HOME):
        home = os.environ.get("TRITON_HOME") or home
    return _named_by("TRITON_CACHE_DIR", Path(home, ".triton", "cache"))


def inductor_cache(env: Environment) -> Path:
    """Where Inductor keeps its cache."""
    default = Path(tempfile.gettempdir(), f"torchinductor_{_user(env)}")
    return _named_by("TORCHINDUCTOR_CACHE_DIR", default)


def _named_by(variable: str, default: Path) -> Path:
    if named := os.environ.get(variable, "").strip():
        return Path(named).absolute()
    return default.absolute()


def _user(env: Environment) -> str:
    """The user's name, as Inductor writes it in the name of its cache folder."""
    if env.user:
        return re.sub(r'[\\/:*?"<>|]', "_", env.user)
    uid = os.getuid() if hasattr(os, "getuid") else 0
    return f"uid_{uid}"


def check_caches(env: Environment, driver_is_broken: bool = False) -> Iterator[CheckResult]:
    """Check Triton's cache and Inductor's, each where that program would put it."""
    yield _check_folder(env, "cache.triton", "TRITON_CACHE_DIR", triton_cache(env))
    yield _check_folder(env, "cache.inductor", "TORCHINDUCTOR_CACHE_DIR", inductor_cache(env))
    yield _check_contents(env, driver_is_broken)


def _check_folder(env: Environment, check_id: str, variable: str, folder: Path) -> CheckResult:
    """Check one cache, and suggest another folder if its own is unusable."""
    reason = _why_unusable(folder)
    if "~" in folder.parts:
        reason = "this user has no home folder"
    if reason is None and not is_on_nfs(folder):
        return passed(check_id, str(folder))
    program = check_id.removeprefix("cache.")
    remedy = _use_other_folder(variable, f"{program}-cache-{_user(env)}")
    if reason is None:
        message = f"{folder} is on NFS, where parallel jobs get `Stale file handle`"
        return problem(check_id, message, remedy, fatal=False)
    return problem(check_id, f"{folder} is unusable: {reason}", remedy)


def _use_other_folder(variable: str, name: str) -> Remedy:
    for parent in (os.path.expanduser("~/.cache"), "/var/tmp", "/tmp", tempfile.gettempdir()):
        folder = Path(parent, name)
        if os.path.isabs(parent) and _why_unusable(folder) is None and not is_on_nfs(folder):
            return (SetVariable(variable, str(folder)),)
    return (Note(f"Set {variable} to a local, writable folder."),)


def _why_unusable(folder: Path) -> str | None:
    """Why a cache could not be kept in a folder, which need not exist yet."""
    existing = _nearest_existing(folder)
    if not os.path.isdir(existing):
        return f"{existing} is not a folder"
    if not os.access(existing, os.W_OK | os.X_OK):
        return f"{existing} is not writable"
    if not allows_programs(existing):
        return "its file system is mounted noexec"
    if shutil.disk_usage(existing).free < _ENOUGH_BYTES:
        return "its file system is full"
    return None


def _nearest_existing(folder: Path) -> Path:
    for path in (folder, *folder.parents):
        if os.path.lexists(path):
            return path
    return Path(folder.anchor)


def is_on_nfs(folder: Path) -> bool:
    """Whether a folder is on NFS."""
    table = Path("/proc/self/mounts")
    if not table.exists():
        return False
    mounts: list[tuple[str, str]] = _MOUNT.findall(table.read_text(errors="replace"))
    real_folder = Path(os.path.realpath(folder))
    kinds = {point: kind for point, kind in mounts if real_folder.is_relative_to(point)}
    if not kinds:
        return False
    innermost = max(kinds, key=len)
    return kinds[innermost].startswith("nfs")


def _check_contents(env: Environment, driver_is_broken: bool) -> CheckResult:
    """Look in the real caches for damaged files, and for C modules that this Python cannot use."""
    # Under torch.compile, Triton's cache lies inside Inductor's unless TRITON_CACHE_DIR is set.
    caches = [triton_cache(env), *sorted(inductor_cache(env).glob("triton/[0-9]*"))]
    files = []
    for cache in caches:
        if _why_unusable(cache) is None:
            files += _newest_files(cache)
    if not files:
        return skipped("cache.contents", "nothing is cached")

    kernel_folders = {file.parent for file in files if file.match(_GROUP)}
    stale = {}
    for file in files:
        if damage := _damage(file, is_of_kernel=file.parent in kernel_folders):
            stale[file] = damage
    needed = [file for file in stale if file.parent in kernel_folders]
    if _recompiles_lost_files(env):
        needed = [file for file in needed if not stale[file].endswith(_IS_GONE)]
    if not driver_is_broken:
        modules = _try_modules(env, caches, [file for file in files if file not in stale])
        needed += modules.needed
        stale |= modules.errors
    elif not stale:
        # A module compiled against a broken driver does not load, however often it is set aside.
        return skipped("cache.contents", "the cached modules can be checked once system.libcuda is fixed")
    if not stale:
        return passed("cache.contents", f"nothing is stale among the {len(files)} newest files")
    return _stale_files_problem(stale, needed)


def _stale_files_problem(stale: dict[Path, str], needed: list[Path]) -> CheckResult:
    """Fail if a stale file is `needed` by this Triton, and otherwise warn: it may be another environment's."""
    blocking = [file for file in stale if file in needed]
    first = (blocking or list(stale))[0]
    message = f"{first} is stale: {shorten(stale[first])}"
    if others := {file.parent.name for file in stale} - {first.parent.name}:
        message += f"; so are {listing(sorted(others), 2)}"
    entries = tuple(sorted({str(file.parent) for file in stale}))
    remedy = (SetAside(entries, cached=True),)
    return problem("cache.contents", message, remedy, fatal=bool(blocking))


def _damage(file: Path, is_of_kernel: bool) -> str | None:
    """What a crash or a full disk has done to a cached file, if anything."""
    try:
        if file.suffix in _NEVER_EMPTY and file.is_file() and file.stat().st_size == 0:
            return "it is empty"
        if is_of_kernel and file.suffix == ".json":
            contents = json.loads(file.read_bytes())
            if file.match(_GROUP) and (lost := _lost_binary(contents)):
                return f"{lost}{_IS_GONE}"
    except OSError:
        return None  # A running job may be replacing it.
    except (ValueError, RecursionError):
        return "it is not whole"
    return None


def _recompiles_lost_files(env: Environment) -> bool:
    """Whether this Triton takes an entry that has lost a file for a miss, as 3.8 and 3.9 do."""
    with suppress(OSError):
        return b"if not os.path.exists(p):" in Path(env.triton or "", "runtime", "cache.py").read_bytes()
    return False


def _lost_binary(group: object) -> str | None:
    """The binary that a kernel's entry has lost. Without its metadata too, the entry is only a miss."""
    match group:
        case {"child_paths": dict(paths)}:
            lost = {Path(name).suffix: name for name, path in paths.items() if not os.path.exists(str(path))}
            if ".json" not in lost:
                return lost.get(".cubin") or lost.get(".hsaco")
    return None


def _newest_files(cache: Path) -> list[Path]:
    modified = {}
    with suppress(OSError), os.scandir(cache) as entries:
        for entry in entries:
            with suppress(OSError):  # A running job may be replacing it.
                if _ENTRY.fullmatch(entry.name) and entry.is_dir():
                    modified[Path(entry)] = entry.stat().st_mtime
    oldest_first = sorted(modified, key=lambda folder: modified[folder])
    return [file for folder in oldest_first[-_NEWEST_ENTRIES:] for file in folder.glob("*.*")]


def _try_modules(env: Environment, caches: list[Path], files: list[Path]) -> _Modules:
    """Load this Triton's driver module and each launcher of its kind, on the simulated driver."""
    if not env.can_import or env.code.layout is None or env.code.prebuilt_modules:
        return _Modules([], {})
    folder = Path(tempfile.mkdtemp(dir=env.scratch))
    simulator = Simulator(folder, env.platform, newest_driver(env.catalog))
    probe = simulator.host(env.probe("doctor.cached_modules"))
    driver_module = probe.run(["wanted"])["wanted"].value
    if driver_module is None:
        return _Modules([], {})
    # The driver module is compiled once, and so is often older than all the newest entries.
    needed = []
    for cache in caches:
        if os.path.isfile(cache / driver_module) and allows_programs(cache):
            needed.append(cache / driver_module)
    extension = Path(driver_module).name.partition(".")[2]
    launchers = [file for file in files if file.name == f"__triton_launcher.{extension}"]
    errors = {}
    for path, outcome in probe.run([str(module) for module in needed + launchers]).items():
        if not outcome.ok:
            errors[Path(path)] = outcome.error.replace(f"{path}: ", "")
    return _Modules(needed, errors)


def compiled_graphs(env: Environment) -> Remedy:
    """Set aside Inductor's compiled graphs. They hold cubins, and their keys omit the ptxas."""
    candidates = [inductor_cache(env) / name for name in ("fxgraph", "aotautograd")]
    folders = tuple(str(folder) for folder in candidates if os.path.isdir(folder))
    if folders and env.torch:
        return (SetAside(folders, cached=True),)
    return ()

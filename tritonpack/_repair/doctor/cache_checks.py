"""`cache.*`: whether Triton and Inductor can write their caches, and load what is in them. Nothing is written."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..._stand_in.library import stand_in_driver
from ..._system.folders import allows_programs
from ..._text import listing, shorten
from ..._triton.code import Behaviour
from ..._triton.versions import numbers
from ..cures.actions import Cure, Note, SetAside, SetVariable
from .environment import Environment
from .observation import Observation, fine, problem, skip

_ENOUGH_BYTES = 50 << 20
# A hash, as each release has spelt one. A cache's folder may hold other things, which are not ours to judge.
_ENTRY = re.compile(r"[0-9a-f]{32}|[0-9a-f]{64}|[A-Z2-7]{52}|[\w-]{42}[AEIMQUYcgkosw048]")
# A cache may hold millions, and lie on NFS.
_NEWEST_ENTRIES = 2000
_NEVER_EMPTY = (".json", ".cubin", ".hsaco", ".so", ".pyd")
# Lists the files of a compiled kernel. Triton reads it, and then them, in place of compiling again.
_GROUP = "__grp__*.json"


def triton_cache(env: Environment) -> Path:
    """Where this Triton keeps its cache."""
    home = os.environ.get("TRITON_HOME") if env.code.has(Behaviour.READS_HOME) else None
    return _named_by("TRITON_CACHE_DIR", Path(home or os.path.expanduser("~"), ".triton", "cache"))


def inductor_cache(env: Environment) -> Path:
    """Where Inductor keeps its cache."""
    return _named_by("TORCHINDUCTOR_CACHE_DIR", Path(tempfile.gettempdir(), f"torchinductor_{_user(env)}"))


def _named_by(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable, "").strip() or default).absolute()


def _user(env: Environment) -> str:
    return re.sub(r'[\\/:*?"<>|]', "_", env.user or f"uid_{getattr(os, 'getuid', int)()}")


def check_caches(env: Environment, driver_is_broken: bool = False) -> Iterator[Observation]:
    """Check Triton's cache and Inductor's, each where that program would put it."""
    yield _check_place(env, "cache.triton", "TRITON_CACHE_DIR", triton_cache(env))
    yield _check_place(env, "cache.inductor", "TORCHINDUCTOR_CACHE_DIR", inductor_cache(env))
    yield _check_contents(env, driver_is_broken)


def _check_place(env: Environment, check_id: str, variable: str, folder: Path) -> Observation:
    """Check one cache, and look for a better place if it will not do."""
    trouble = "this user has no home folder" if "~" in folder.parts else _trouble(folder)
    if trouble is None and not _on_nfs(folder):
        return fine(check_id, str(folder))
    name = f"{check_id.partition('.')[2]}-cache-{_user(env)}"
    parents = (os.path.expanduser("~/.cache"), "/var/tmp", "/tmp", tempfile.gettempdir())
    places = (Path(parent, name) for parent in parents if os.path.isabs(parent))
    usable = next((place for place in places if _trouble(place) is None and not _on_nfs(place)), None)
    way: Cure = (
        SetVariable(variable, str(usable)) if usable else Note(f"Set {variable} to a local, writable folder."),
    )
    if trouble is None:
        return problem(check_id, f"{folder} is on NFS, where parallel jobs get `Stale file handle`", way, fatal=False)
    return problem(check_id, f"{folder} is unusable: {trouble}", way)


def _trouble(folder: Path) -> str | None:
    existing = next((path for path in (folder, *folder.parents) if os.path.lexists(path)), Path(folder.anchor))
    if not os.path.isdir(existing):
        return f"{existing} is not a folder"
    if not os.access(existing, os.W_OK | os.X_OK):
        return f"{existing} is not writable"
    if not allows_programs(existing):
        return "its file system is mounted noexec"
    return "its file system is full" if shutil.disk_usage(existing).free < _ENOUGH_BYTES else None


def _on_nfs(folder: Path) -> bool:
    table = Path("/proc/self/mounts")
    mounts = re.findall(r"(?m)^\S+ (\S+) (\S+)", table.read_text(errors="replace") if table.exists() else "")
    kinds = {point: kind for point, kind in mounts if Path(os.path.realpath(folder)).is_relative_to(point)}
    return bool(kinds) and kinds[max(kinds, key=len)].startswith("nfs")


def _check_contents(env: Environment, driver_is_broken: bool) -> Observation:
    """Look in the real caches for damaged files, and for C modules that this Python cannot use."""
    # Under torch.compile, Triton's cache lies inside Inductor's unless a variable places it.
    caches = [triton_cache(env), *sorted(inductor_cache(env).glob("triton/[0-9]*"))]
    files = [file for cache in caches if _trouble(cache) is None for file in _newest_files(cache)]
    if not files:
        return skip("cache.contents", "nothing is cached")
    kernels = {file.parent for file in files if file.match(_GROUP)}
    stale = {file: damage for file in files if (damage := _damage(file, file.parent in kernels))}
    wanted = [file for file in stale if file.parent in kernels]
    if not driver_is_broken:
        modules, unloadable = _try_modules(env, caches, [file for file in files if file not in stale])
        wanted += modules
        stale |= unloadable
    elif not stale:
        # A module that is compiled against such a driver does not load, however often it is set aside.
        return skip("cache.contents", "its modules can be judged once system.libcuda is mended")
    if not stale:
        return fine("cache.contents", f"nothing is stale among the {len(files)} newest files")
    first = min(stale, key=lambda file: file not in wanted)
    others = listing(sorted({file.parent.name for file in stale} - {first.parent.name}), 2)
    message = f"{first} is stale: {shorten(stale[first])}" + (f"; so are {others}" if others else "")
    entries = tuple(sorted({str(file.parent) for file in stale}))
    # Any other entry may be another environment's, which this Triton never asks for.
    return problem("cache.contents", message, (SetAside(entries, cached=True),), fatal=first in wanted)


def _damage(file: Path, is_of_kernel: bool) -> str | None:
    """What a crash or a full disk has done to a cached file, if anything."""
    try:
        if file.suffix in _NEVER_EMPTY and file.is_file() and file.stat().st_size == 0:
            return "it is empty"
        if is_of_kernel and file.suffix == ".json":
            json.loads(file.read_bytes())
    except OSError:
        return None  # A running job may be replacing it.
    except (ValueError, RecursionError):
        return "it is not whole"
    return None


def _newest_files(cache: Path) -> list[Path]:
    ages = {}
    with suppress(OSError), os.scandir(cache) as entries:
        for entry in entries:
            with suppress(OSError):  # A running job may be replacing it.
                if _ENTRY.fullmatch(entry.name) and entry.is_dir():
                    ages[Path(entry)] = entry.stat().st_mtime
    newest = sorted(ages, key=ages.__getitem__)[-_NEWEST_ENTRIES:]
    return [file for folder in newest for file in folder.glob("*.*")]


def _try_modules(env: Environment, caches: list[Path], files: list[Path]) -> tuple[list[Path], dict[Path, str]]:
    """Where this Triton looks for its driver module, and the error of each module of its kind that does not load."""
    if not env.can_import or env.code.layout is None or env.code.prebuilt_modules:
        return [], {}
    newest_driver = max(env.catalog.toolkit.drivers.values(), key=numbers)
    filename, library = stand_in_driver(env.catalog.driver_exports.of(newest_driver), env.platform)
    libcuda = Path(tempfile.mkdtemp(dir=env.scratch), filename)
    libcuda.write_bytes(library)
    probe = env.probe("cached_modules")._replace(job={"libcuda": str(libcuda)})
    if (name := probe.run(["wanted"])["wanted"].value) is None:
        return [], {}
    # The driver module is compiled once, and so is often older than all the newest entries.
    wanted = [cache / name for cache in caches if os.path.isfile(cache / name) and allows_programs(cache)]
    launcher = "__triton_launcher." + Path(name).name.partition(".")[2]
    modules = [*wanted, *(file for file in files if file.name == launcher)]
    outcomes = probe.run([str(module) for module in modules])
    return wanted, {Path(path): o.error.replace(f"{path}: ", "") for path, o in outcomes.items() if not o.ok}


def compiled_graphs(env: Environment) -> Cure:
    """Set aside the graphs that Inductor has compiled. They hold cubins, and their keys leave the ptxas out."""
    folders = [str(path) for name in ("fxgraph", "aotautograd") if os.path.isdir(path := inductor_cache(env) / name)]
    return (SetAside(tuple(folders), cached=True),) if folders and env.torch else ()

"""Joining a rehearsal, and keeping child processes in it.

Nothing large is loaded until the program imports torch or Triton.
"""

import atexit
import functools
import json
import os
import sys
import time
from importlib.machinery import SourceFileLoader
from typing import Any, Dict, Mapping, NamedTuple, Optional

from ..common.job import RehearsalJob
from ..pack_runtime import imports
from . import events, unhandled_errors

JOB_VARIABLE = "TRITONPACK_REHEARSAL"
_PYTEST_PLUGIN = __name__.rpartition(".")[0] + ".pytest_plugin"


class Session(NamedTuple):
    """The rehearsal that this process is part of, and when the process joined."""

    job: RehearsalJob
    since: float


_session: Optional[Session] = None


def current() -> Session:
    """This process's session. The process must have joined."""
    assert _session is not None
    return _session


def join() -> None:
    """Join the rehearsal that the environment names, unless it is over."""
    path = os.environ.get(JOB_VARIABLE, "")
    if os.path.isfile(path):
        with open(path, encoding="utf-8") as file:
            _begin(json.load(file))


@functools.lru_cache(maxsize=None)
def runtime() -> Any:
    """This process's simulated GPU, which is set up when it is first asked for."""
    from .runtime import Runtime  # It loads the driver, which most processes never need.

    return Runtime(*current())


def child_environment(job: RehearsalJob, given: Mapping[Any, Any]) -> Dict[str, str]:
    """An environment, with what a process needs to join the rehearsal."""
    env = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
    env.update(job["variables"])
    for name, first in job["first_on_paths"].items():
        if not env.get(name):
            env[name] = first
        elif env[name].split(os.pathsep)[0] != first:
            env[name] = first + os.pathsep + env[name]
    return env


def _follow_children(job: RehearsalJob, subprocess: Any) -> None:
    """Make every program that `subprocess` starts find the rehearsal."""
    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def start_following(process: Any, *args: Any, **kwargs: Any) -> None:
        given = kwargs.get("env")
        if given is None:
            given = os.environ
        kwargs["env"] = child_environment(job, given)
        start(process, *args, **kwargs)

    subprocess.Popen.__init__ = start_following


def _follow_libraries(ctypes: Any) -> None:
    """Start the simulator for a program that loads the driver or NVML by itself, and name what NVML lacks."""
    load = ctypes.CDLL.__init__
    find = ctypes.CDLL.__getitem__

    @functools.wraps(load)
    def start_and_load(library: Any, name: Any, *args: Any, **kwargs: Any) -> None:
        if str(name).startswith(("libcuda.so", "libnvidia-ml.so")):
            runtime()
        load(library, name, *args, **kwargs)

    def find_or_note(library: Any, name: Any) -> Any:
        try:
            return find(library, name)
        except AttributeError:
            if str(name).startswith("nvml"):
                events.note_unsupported(name)
            raise

    ctypes.CDLL.__init__ = start_and_load
    ctypes.CDLL.__getitem__ = find_or_note


def answer_as_nvidia_smi() -> None:
    """Be the command's `nvidia-smi`."""
    from ..cuda import smi  # Only this process needs it.

    text = smi.output(current().job, sys.argv[1:])
    if text is None:
        events.note_unsupported(" ".join(["nvidia-smi", *sys.argv[1:]]))
        sys.exit("These arguments of nvidia-smi are not simulated.")
    sys.stdout.write(text + "\n")


def _name_pytest_plugin() -> None:
    """Have pytest load the plugin, in this process and in its workers."""
    plugins = os.environ.get("PYTEST_PLUGINS", "").split(",")
    others = [name for name in plugins if name and not name.endswith(".rehearsal.pytest_plugin")]
    os.environ["PYTEST_PLUGINS"] = ",".join([*others, _PYTEST_PLUGIN])


def _cache_bytecode(folder: str) -> None:
    """Cache the bytecode of installed packages in a folder.

    A rehearsal's other writes do not last, and compiling torch takes 20 s.
    """
    read = SourceFileLoader.get_data
    write = SourceFileLoader.set_data

    def is_cached(path: Any) -> bool:
        return isinstance(path, str) and path.endswith(".pyc") and "-packages/" in path

    def read_or_find_cached(loader: Any, path: str) -> bytes:
        try:
            return read(loader, path)
        except FileNotFoundError:
            if not is_cached(path):
                raise
            return read(loader, folder + os.path.abspath(path))

    def write_or_cache(loader: Any, path: str, *args: Any, **kwargs: Any) -> None:
        if is_cached(path):
            write(loader, folder + os.path.abspath(path), *args, **kwargs)
        elif not was_forbidden:
            write(loader, path, *args, **kwargs)

    os.makedirs(folder, exist_ok=True)
    os.utime(folder)  # For `cache prune`.
    was_forbidden = sys.dont_write_bytecode
    sys.dont_write_bytecode = False
    SourceFileLoader.get_data = read_or_find_cached  # type: ignore[method-assign, assignment]
    SourceFileLoader.set_data = write_or_cache  # type: ignore[method-assign, assignment]


def _begin(job: RehearsalJob) -> None:
    """Prepare this process for whatever it imports later."""
    global _session
    _session = Session(job, time.monotonic())
    events.send_to(job["events"])
    events.emit("python")
    events.watch_environment()
    if job.get("site"):  # Even if it is there: Inductor's workers may have torch's own folder before it.
        sys.path.insert(0, job["site"])

    imports.after("subprocess", functools.partial(_follow_children, job))
    unhandled_errors.watch_main_thread()
    if "libcuda" not in job:
        from . import on_gpu  # Only `pack --on-gpu` needs this module.

        on_gpu.begin(job)
        return

    atexit.register(_end_at_once_if_ahead)  # It is the first to be registered, and so runs last.
    _name_pytest_plugin()
    imports.after("threading", unhandled_errors.watch_threads)
    imports.after("multiprocessing.process", unhandled_errors.watch_processes)
    imports.after("unittest.runner", unhandled_errors.follow_unittest)
    if sys.platform == "linux":
        _cache_bytecode(job["bytecode"])
    imports.after("ctypes", _follow_libraries)
    for package in job["packages_to_locate"]:
        imports.after(package, _emit_package)
    imports.before("torch", lambda: runtime().before_torch())
    imports.before(job["package"], runtime)


def _emit_package(module: Any) -> None:
    folders = getattr(module, "__path__", None) or [getattr(module, "__file__", "")]
    events.emit("package", name=module.__name__, folders=[os.path.abspath(folder) for folder in folders if folder])


def _end_at_once_if_ahead() -> None:
    """Skip torch's slow teardown in a process that stopped waiting for the compiler: its exit status is ignored."""
    if events.is_ahead():
        os._exit(0)

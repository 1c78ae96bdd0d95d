"""How a probe talks to tritonpack: a JSON job in, one JSON line per step out.

Lines are written as they happen, so that a crash or a hang is pinned on the step that caused it.
"""

import json
import os
import sys
import traceback
from typing import Any, Callable, Dict

from .job import Job


def serve(run_step: Callable[[Job, str], Any]) -> None:
    """Run the steps of the job named on the command line, and then end the process."""
    with open(sys.argv[1], encoding="utf-8") as file:
        job = json.load(file)
    os.chdir(job["cwd"])
    for name in job.keys() & {"folder", "site", "libcuda"}:
        job[name] = os.path.abspath(job[name])  # Under Wine, this adds the drive.
    del sys.path[0]  # This entry only served to find this package.
    for number, step in enumerate(job["steps"]):
        _redirect_output(os.path.join(job["folder"], "%d.log" % number))
        try:
            result = {"ok": True, "value": run_step(job, step)}
        except BaseException as error:  # Triton calls sys.exit() on some errors.
            traceback.print_exc()
            result = _describe(error)
        sys.stdout.flush()
        sys.stderr.flush()
        with open(os.path.join(job["folder"], "results"), "a", encoding="utf-8") as file:
            file.write(json.dumps(result) + "\n")
    os._exit(0)  # Tearing LLVM down takes longer than a compile.


def _redirect_output(path: str) -> None:
    """Send all output to a file, by descriptor, since ptxas, LLVM and compilers bypass `sys.stdout`."""
    log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)
    if os.name == "nt":  # Python's streams may have been made for a console, or for no file at all.
        stream = open(2, "w", encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
        sys.stdout = stream
        sys.stderr = stream


def _describe(error: BaseException) -> Dict[str, Any]:
    """The result of a step that raised, from the exception at the root of its chain."""
    while error.__cause__ is not None:
        error = error.__cause__
    result: Dict[str, Any] = {"ok": False, "error": "%s: %s" % (type(error).__name__, error)}
    if isinstance(error, ModuleNotFoundError):
        result["missing_module"] = error.name
    return result

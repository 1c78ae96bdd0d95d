"""Keeping child processes in the rehearsal, even those that are given an environment of their own."""

import functools
import os
from typing import Any, Dict, Mapping

from ..common.protocol import Job

_PYTEST_PLUGIN = __name__.rpartition(".")[0] + ".pytest_plugin"


def follow(job: Job, subprocess: Any) -> None:
    """Make every program that `subprocess` starts find the rehearsal."""
    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def start_following(process: Any, *arguments: Any, **options: Any) -> None:
        given = options.get("env")
        if given is None:
            given = os.environ
        options["env"] = in_rehearsal(job, given)
        start(process, *arguments, **options)

    subprocess.Popen.__init__ = start_following


def name_pytest_plugin() -> None:
    """Have pytest load the plugin, in this process and in its workers."""
    plugins = os.environ.get("PYTEST_PLUGINS", "").split(",")
    others = [name for name in plugins if name and not name.endswith(".rehearsal.pytest_plugin")]
    os.environ["PYTEST_PLUGINS"] = ",".join([*others, _PYTEST_PLUGIN])


def in_rehearsal(job: Job, given: Mapping[Any, Any]) -> Dict[str, str]:
    """An environment, with what a process needs to join the rehearsal."""
    env = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
    env.update(job["variables"])
    for name, first in job["first_on_paths"].items():
        if not env.get(name):
            env[name] = first
        elif env[name].split(os.pathsep)[0] != first:
            env[name] = first + os.pathsep + env[name]
    return env

"""What a step of a workflow needs: programs, GitHub's API, waits, messages and outputs."""

import http.client
import json
import os
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any


class Failure(Exception):
    """Ends the step with a message."""


def run(*command: str | Path, stdin: str = "") -> str:
    """Run a program and return its output."""
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    if done.returncode != 0:
        raise Failure(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout.strip()


def api(path: str, body: dict[str, object] | None = None) -> Any:
    """Get a path under the repository's API, or post `body` to it."""
    post = () if body is None else ("--method", "POST", "--input", "-")
    return json.loads(run("gh", "api", f"repos/{os.environ['GH_REPO']}/{path}", *post, stdin=json.dumps(body)) or "{}")


def get(url: str, headers: dict[str, str] | None = None) -> str:
    """The text at a URL."""
    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers or {}), timeout=30) as response:
            return str(response.read().decode(errors="replace"))
    except (OSError, http.client.HTTPException) as error:
        raise Failure(f"Cannot read {url}: {error}") from None


def pause(seconds: float) -> None:
    """Wait. The tests shorten every wait with WAIT_SCALE."""
    time.sleep(seconds * float(os.environ.get("WAIT_SCALE", "1")))


def tries(count: int, seconds_apart: float) -> Iterator[int]:
    """Count up to a limit, with a pause between turns."""
    for turn in range(count):
        if turn:
            pause(seconds_apart)
        yield turn


def annotate(level: str, message: object) -> None:
    """Show a message on the run's page."""
    print(f"::{level}::" + str(message).replace("%", "%25").replace("\n", "%0A"), flush=True)


def set_output(name: str, value: object) -> None:
    """Hand a value to later steps."""
    print(f"{name}: {value}")
    with open(os.environ["GITHUB_OUTPUT"], "a") as outputs:
        outputs.write(f"{name}={value}\n")

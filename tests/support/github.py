"""A fake GitHub: a repository, its releases, Pages, artifacts and caches, in a folder that loopback serves."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from pypi_simple import ProjectPage

from . import github_cli, server
from .github_cli import REPOSITORY, WORKFLOW_COMMIT
from .wheels import TAG, Wheel


class StepFailed(Exception):
    pass


class Artifact(NamedTuple):
    name: str
    folder: Path


class GitHub:
    """`env` is what every step gets. Its PATH has the fake `gh`, and this checkout's `tritonpack` and `python`."""

    def __init__(self, root, url):
        self.root, self.url = root, url
        self.pages, self.releases = root / "pages", root / REPOSITORY / "releases/download"
        self.runs, self._caches, self.variables = 0, {}, {}
        python = shlex.quote(sys.executable)
        self.add_program("gh", f'exec {python} -ISB {shlex.quote(github_cli.__file__)} "$@"')
        self.add_program("tritonpack", f'exec {python} -m tritonpack "$@"')
        self.add_program("python", f'exec {python} "$@"')
        (root / "token").write_text('{"value": "identity"}')
        subprocess.run(["git", "init", "--quiet", "--bare", root / "repository.git"], check=True)
        self.env = {
            "PATH": f"{root / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "FAKE_GITHUB": str(root),
            "GITHUB_SERVER_URL": url,
            "GITHUB_SHA": WORKFLOW_COMMIT,
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{url}/token",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "none",
            "RUNNER_ENVIRONMENT": "self-hosted",  # Even when the tests run on GitHub: its disk is not theirs to clear.
            "WAIT_SCALE": "0",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": f"url.{(root / 'repository.git').as_uri()}.insteadOf",
            "GIT_CONFIG_VALUE_0": f"{url}/{REPOSITORY}",
        }

    def add_program(self, name, script):
        program = self.root / "bin" / name
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/bash\n{script}\n")
        program.chmod(0o755)

    def publish_torch(self, day, pin, labels=("cu128",), tag=TAG):
        """Put the metadata of a nightly torch, and no code, on the index that the repository follows."""
        self.variables["TORCH_INDEX"] = f"{self.url}/nightlies/"
        for label in labels:
            torch = Wheel("torch", f"2.11.0.dev2026120{day}+{label}", tag, {})
            if label != "cpu":
                torch.metadata += f'Requires-Dist: {pin}; platform_system == "Linux"\n'
            torch.write(self.root / "nightlies/torch")

    def installable(self, label="cu128", project="triton"):
        """The names and hashes on the live site, once each link has been seen to give those bytes."""
        page, found = self.pages / label / project / "index.html", {}
        for link in ProjectPage.from_html(project, page.read_bytes()).packages if page.exists() else []:
            for url, digests in ((link.url, link.digests), (link.metadata_url, link.metadata_digests)):
                with urllib.request.urlopen(url) as response:
                    assert hashlib.sha256(response.read()).hexdigest() == digests["sha256"]
            found[link.filename] = link.digests["sha256"]
        return found

    def fail(self, *calls):
        """Make the next call that matches each pattern fail."""
        for call in calls:
            github_cli.add_line(self.root / "faults", call)

    def record(self, name):
        """The `calls`, the `uploads`, the versions `deployed`, or the `faults` that are still to come."""
        return github_cli.lines(self.root / name)

    def new_artifact(self):
        folder = self.root / "artifacts" / str(len(list(self.root.glob("artifacts/*"))) + 1)
        folder.mkdir(parents=True)
        return folder

    def save_cache(self, key, paths):
        """A key is written once. Another save only warns, as does one of nothing."""
        if key not in self._caches and any(path.exists() for path in paths):
            self._caches[key] = self.root / "caches" / str(len(self._caches))
            for path in filter(Path.exists, paths):
                shutil.copytree(path, self._caches[key] / path.name)

    def restore_cache(self, keys, paths):
        """For each key in turn, its own cache or else the newest that starts with it. Returns the key found."""
        for wanted in keys:
            for key in [wanted] if wanted in self._caches else reversed(self._caches):
                if key.startswith(wanted):
                    for path in paths:
                        if (self._caches[key] / path.name).exists():
                            shutil.copytree(self._caches[key] / path.name, path, dirs_exist_ok=True)
                    return key
        return None


class Artifacts:
    """One run's artifacts, which outlive each attempt."""

    def __init__(self, github):
        self.github, self.all = github, []

    def upload(self, name, files, overwrite):
        """A name that is taken is refused. GitHub may instead keep both, which is no better."""
        if not overwrite and self.named(name):
            raise StepFailed(f"(409) Conflict: an artifact named {name} already exists on the workflow run")
        self.all = [artifact for artifact in self.all if artifact.name != name]
        self.all.append(Artifact(name, self.github.new_artifact()))
        for path, file in files.items():
            copy = self.all[-1].folder / path
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
        return self.all[-1].folder.name

    def named(self, pattern):
        return [artifact for artifact in self.all if fnmatch(artifact.name, pattern)]


@contextmanager
def fake_github(root):
    root.mkdir()
    with server.static_site(root) as url:
        yield GitHub(root, url)

"""Runs a GitHub workflow here against the fake GitHub, each job in a workspace and a home of its own."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from itertools import takewhile
from pathlib import Path

import yaml

from .github import Artifacts, StepFailed
from .github_cli import REPOSITORY, WORKFLOW_COMMIT, deploy_pages

PROJECT = Path(__file__).parents[2]
WORKFLOWS = PROJECT / ".github"
HANGS = 124  # A command that exits with this stands for one that runs until a time limit stops it.
_JOB_MINUTES = 360
_OPERATORS = {"&&": " and ", "||": " or ", "!=": "!=", "!": " not "}


def _look_up(value, path):
    for position, key in enumerate(path):
        if key == "*":
            return [_look_up(item, path[position + 1 :]) for item in value.values()]
        value = value.get(key, "") if isinstance(value, dict) else ""
    return value


def evaluate(expression, context):
    """The value of one of GitHub's expressions. `context` holds its functions too."""

    def as_python(found):
        word = found[0]
        if word.startswith("'") or callable(context.get(word)):
            return word
        return _OPERATORS.get(word) or repr(_look_up(context, word.split(".")))

    python = re.sub(r"'[^']*'|&&|\|\||!=|!|[a-zA-Z][\w.*-]*", as_python, expression)
    return eval(python.strip(), {"__builtins__": {}}, context)


def expand(text, context):
    text = str(text).lower() if isinstance(text, bool) else str(text)
    return re.sub(r"\$\{\{(.+?)\}\}", lambda found: str(evaluate(found[1], context)), text)


def holds(condition, context, succeeded, failed):
    """A condition that names no status also needs success."""
    status = {"success": lambda: succeeded, "failure": lambda: failed, "always": lambda: True, "cancelled": bool}
    condition = (condition or "success()").strip().removeprefix("${{").removesuffix("}}")
    if not any(f"{name}()" in condition for name in status):
        condition = f"success() && ({condition})"
    return evaluate(condition, context | status)


class Run:
    """One run of a workflow. `env` overrides the workflow's own variables."""

    def __init__(self, name, checkout, github, inputs=None, env=None):
        self.workflow = yaml.safe_load((WORKFLOWS / "workflows" / name).read_text())
        self.checkout, self.github, self.inputs, self.env = checkout, github, inputs or {}, env or {}
        github.runs += 1
        self.id, self.attempt, self.artifacts = github.runs, 0, Artifacts(github)
        self.results, self.outputs = {}, {}
        self.again(*self.workflow["jobs"])

    def again(self, *jobs):
        """Re-run these jobs, or else the failed ones, with all that depend on them."""
        due = set(jobs) or {name for name, result in self.results.items() if result in ("failure", "cancelled")}
        self.attempt += 1
        self.log = ""
        for name, job in self.workflow["jobs"].items():
            if name in due or due & set(self._needs(name)):
                due.add(name)
                self.results[name] = self._run_job(name, job)
        return self

    @property
    def ok(self):
        return set(self.results.values()) <= {"success", "skipped"}

    def _needs(self, name):
        needs = self.workflow["jobs"][name].get("needs", [])
        return [needs] if isinstance(needs, str) else needs

    def _results_before(self, name):
        return {result for need in self._needs(name) for result in (self.results[need], *self._results_before(need))}

    def _run_job(self, name, job):
        context = {
            "inputs": self.inputs,
            "vars": self.github.variables,
            "github": {"repository": REPOSITORY, "token": "none", "run_id": self.id, "run_attempt": self.attempt},
            "needs": {n: {"result": self.results[n], "outputs": self.outputs.get(n)} for n in self._needs(name)},
            "contains": lambda items, item: item in items,
            "fromJSON": json.loads,
        }
        before = self._results_before(name)
        if not holds(job.get("if"), context, before <= {"success"}, "failure" in before):
            return "skipped"
        matrix = job.get("strategy", {}).get("matrix")
        results = set()
        for entry in evaluate(matrix.strip("${}"), context)["include"] if matrix else [{}]:
            running = _Job(self, job, context | {"matrix": entry})
            results.add(running.result())
            self.outputs[name] = {key: expand(value, running.context) for key, value in job.get("outputs", {}).items()}
        return next(result for result in ("failure", "cancelled", "success") if result in results)


class _OutOfTime(Exception):
    pass


class _Job:
    def __init__(self, run, job, context):
        self.run, self.job, self.github = run, job, run.github
        self.home = Path(tempfile.mkdtemp(dir=run.github.root))
        self.workspace = self.home / "work"
        self.workspace.mkdir()
        self.context = context | {"steps": {}, "hashFiles": self._hash_files}
        self.context["env"] = self._expanded(run.workflow.get("env", {}) | job.get("env", {}))
        self.saves_on_success = []

    def result(self):
        failed = False
        for step in self.job["steps"]:
            outcome, outputs = "skipped", {}
            try:
                if holds(step.get("if"), self.context, not failed, failed):
                    outputs = self._command(step) if "run" in step else self._action(step)
                    outcome = "success"
            except StepFailed as failure:
                self.run.log += f"{failure}\n"
                outcome, failed = "failure", True
            except _OutOfTime:
                return "cancelled"
            self.context["steps"][step.get("id")] = {"outcome": outcome, "outputs": outputs}
        for key, paths in [] if failed else self.saves_on_success:
            self.github.save_cache(key, paths)
        return "failure" if failed else "success"

    def _expanded(self, values):
        return {name: re.sub(r"(?m)^~", str(self.home), expand(text, self.context)) for name, text in values.items()}

    def _hash_files(self, pattern):
        files = sorted(filter(Path.is_file, self.workspace.glob(pattern)))
        return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()

    def _command(self, step):
        outputs = self.home / "outputs"
        outputs.write_text("")
        env = os.environ | self.github.env | self.context["env"] | self._expanded(step.get("env", {})) | self.run.env
        env |= {
            "GITHUB_OUTPUT": str(outputs),
            "GITHUB_RUN_ID": str(self.run.id),
            "GITHUB_RUN_ATTEMPT": str(self.run.attempt),
            "TRITONPACK_RECIPES": str(self.workspace / "recipes"),
        }
        done = subprocess.run(["bash", "-ec", step["run"]], cwd=self.workspace, env=env, capture_output=True, text=True)
        self.run.log += f"$ {step['run']}\n{done.stdout}{done.stderr}"
        job_minutes = min(self.job.get("timeout-minutes", _JOB_MINUTES), _JOB_MINUTES)
        if done.returncode == HANGS and step.get("timeout-minutes", job_minutes) >= job_minutes:
            raise _OutOfTime
        if done.returncode != 0:
            raise StepFailed(f"exit status {done.returncode}")
        return dict(line.split("=", 1) for line in outputs.read_text().splitlines())

    def _action(self, step):
        """Do what the action does. One that is not known here fails the test."""
        name = step["uses"].partition("@")[0]
        if name in ("./.github/actions/setup", "actions/attest-build-provenance"):
            return {}
        method = getattr(self, "_" + re.sub(r"\W", "_", name.removeprefix("actions/")))
        return method(self._expanded(step.get("with", {}))) or {}

    def _checkout(self, _):
        shutil.copytree(WORKFLOWS, self.workspace / ".github")
        for name in ("recipes", "manifests"):
            if (self.run.checkout / name).exists():
                shutil.copytree(self.run.checkout / name, self.workspace / name)

    def _upload_artifact(self, options):
        path = self.workspace / options["path"]
        # As on GitHub, folders are kept from the first wildcard on.
        root = Path(*takewhile(lambda part: "*" not in part, path.parts))
        pattern = "**/*" if root == path else str(path.relative_to(root))
        if files := {file.relative_to(root): file for file in root.glob(pattern) if file.is_file()}:
            return {
                "artifact_id": self.run.artifacts.upload(options["name"], files, options.get("overwrite") == "true")
            }
        if options.get("if-no-files-found") == "error":
            raise StepFailed(f"No files were found at {path}")
        return None

    def _download_artifact(self, options):
        found = self.run.artifacts.named(options.get("pattern") or options["name"])
        if not found and "name" in options:
            raise StepFailed(f"Artifact not found for name: {options['name']}")
        for artifact in found:
            shutil.copytree(artifact.folder, self.workspace / options["path"], dirs_exist_ok=True)

    def _upload_pages_artifact(self, options):
        return self._upload_artifact({"name": options.get("name", "github-pages"), "path": options["path"]})

    def _deploy_pages(self, options):
        (artifact,) = self.run.artifacts.named(options.get("artifact_name", "github-pages"))
        deploy_pages(self.github.root, artifact.folder, WORKFLOW_COMMIT)

    def _cache_restore(self, options):
        keys = [options["key"], *options.get("restore-keys", "").splitlines()]
        found = self.github.restore_cache(keys, _paths(options))
        return {"cache-primary-key": keys[0], "cache-hit": str(found == keys[0]).lower() if found else ""}

    def _cache_save(self, options):
        self.github.save_cache(options["key"], _paths(options))

    def _cache(self, options):
        self.saves_on_success.append((options["key"], _paths(options)))
        return self._cache_restore(options)


def _paths(options):
    return [Path(line) for line in options["path"].splitlines()]

"""Runs the `run:` steps of a GitHub workflow here, job by job, each in a workspace of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

PROJECT = Path(__file__).parents[2]
# Records its calls, and keeps releases as folders beside that log.
FAKE_GH = """#!/bin/bash
set -e
echo "$*" >> "$FAKE_GITHUB/calls"
release=$FAKE_GITHUB/releases/download/$3
case "$1 $2" in
"release view") [ -d "$release" ] && echo false || { echo "release not found" >&2; exit 1; } ;;
"release download") mkdir -p "$7"; cp "$release/$5" "$7" ;;
"release create" | "release upload") mkdir -p "$release"
    for word; do [ ! -f "$word" ] || cp "$word" "$release"; done ;;
"issue list") grep -q "issue create" "$FAKE_GITHUB/calls" && echo 7 || true ;;
esac
"""


class Run:
    """`github` stands for the server: it holds the releases, the artifacts and the deployed site."""

    def __init__(self, name, checkout, github, env, inputs=None):
        self.workflow = yaml.safe_load((PROJECT / ".github/workflows" / name).read_text())
        self.checkout, self.github = checkout, github
        self.folder = Path(tempfile.mkdtemp(dir=github))
        self.env = os.environ | env | {"FAKE_GITHUB": str(github), "GITHUB_RUN_ID": "1"}
        self.context = {"inputs": inputs or {}, "github": {"repository": ".", "token": "none"}, "needs": {}}
        self.commands, self.log = [], ""
        self.results = {}
        for job_name, job in self.workflow["jobs"].items():
            self.results[job_name] = self._run_job(job_name, job)

    def _value(self, expression, context):
        for option in expression.split("||"):
            value = context
            for key in option.strip().split("."):
                value = value.get(key, {}) if isinstance(value, dict) else {}
            if value or option.strip().startswith("'"):
                return value or option.strip().strip("'")
        return ""

    def _expand(self, text, context):
        return re.sub(r"\$\{\{(.+?)\}\}", lambda found: str(self._value(found[1], context)), str(text))

    def _holds(self, condition, context, failed):
        if "failure" in condition or "cancelled" in condition:
            return failed or "!cancelled()" in condition
        left, _, right = condition.partition(" == ")
        return not failed and (not condition or self._value(left, context) == right.strip("'"))

    def _run_job(self, name, job):
        needs = [job["needs"]] if isinstance(job.get("needs"), str) else job.get("needs", [])
        before = {self.results[need] for need in needs}
        condition = job.get("if", "")
        if not self._holds(condition, self.context, "failure" in before) or ("skipped" in before and not condition):
            return "skipped"
        matrix = re.search(r"fromJSON\((.+)\)", job.get("strategy", {}).get("matrix", ""))
        entries = json.loads(self._value(matrix[1], self.context))["include"] if matrix else [{}]
        results = [self._run_steps(name, job, self.context | {"matrix": entry, "steps": {}}) for entry in entries]
        return "success" if all(results) else "failure"

    def _run_steps(self, name, job, context):
        workspace, failed = Path(tempfile.mkdtemp(dir=self.folder)), False
        for step in job["steps"]:
            if not self._holds(step.get("if", ""), context, failed):
                continue
            if "run" in step:
                failed |= not self._run_command(job, step, context, workspace)
            else:
                options = {key: self._expand(value, context) for key, value in step.get("with", {}).items()}
                self._act(step["uses"].partition("@")[0], options, workspace)
        outputs = {key: self._expand(value, context) for key, value in job.get("outputs", {}).items()}
        self.context["needs"][name] = {"outputs": outputs}
        return not failed

    def _run_command(self, job, step, context, workspace):
        declared = self.workflow.get("env", {}) | job.get("env", {}) | step.get("env", {})
        outputs = Path(tempfile.mkdtemp(dir=self.folder), "outputs")
        outputs.touch()
        env = self.env | {name: self._expand(value, context) for name, value in declared.items()}
        env |= {"GITHUB_OUTPUT": str(outputs), "TRITONPACK_RECIPES": str(workspace / "recipes")}
        env["TRITONPACK_CACHE_DIR"] = self.env["TRITONPACK_CACHE_DIR"]
        done = subprocess.run(["bash", "-ec", step["run"]], cwd=workspace, env=env, capture_output=True, text=True)
        self.commands.append(step["run"])
        self.log += f"$ {step['run']}\n{done.stdout}{done.stderr}"
        context["steps"][step.get("id")] = {
            "outputs": dict(line.split("=", 1) for line in outputs.read_text().splitlines())
        }
        return done.returncode == 0

    def _act(self, action, options, workspace):
        artifacts = self.folder / "artifacts"
        if action == "actions/checkout":
            shutil.copytree(PROJECT / ".github", workspace / ".github")
            for name in ("recipes", "manifests"):
                if (self.checkout / name).exists():
                    shutil.copytree(self.checkout / name, workspace / name)
        elif action == "actions/upload-artifact":
            (artifacts / options["name"]).mkdir(parents=True)
            for file in workspace.glob(options["path"] if "*" in options["path"] else f"{options['path']}/*"):
                shutil.copy(file, artifacts / options["name"])
        elif action == "actions/download-artifact":
            for artifact in artifacts.glob(options.get("pattern") or options["name"]):
                shutil.copytree(artifact, workspace / options["path"], dirs_exist_ok=True)
        elif action == "actions/upload-pages-artifact":
            shutil.copytree(workspace / options["path"], self.github / "pages", dirs_exist_ok=True)


def stand_in_for_github(folder):
    """Returns a PATH with `gh` and this checkout's `tritonpack` in it."""
    programs = folder / "bin"
    programs.mkdir(parents=True)
    for name, script in (("gh", FAKE_GH), ("tritonpack", f'#!/bin/sh\nexec "{sys.executable}" -m tritonpack "$@"\n')):
        (programs / name).write_text(script)
        (programs / name).chmod(0o755)
    return f"{programs}{os.pathsep}{os.environ['PATH']}"

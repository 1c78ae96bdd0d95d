"""A fake `gh`, run as a program. Its state is the folder $FAKE_GITHUB, and releases are immutable.

A draft is a folder in `drafts`; publishing moves it to where the web server finds it. Each line of `faults` is a
regular expression: the first call that matches it fails, and the line is removed.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

REPOSITORY = "owner/project"
WORKFLOW_COMMIT = "c0ffee" + "0" * 34


def lines(file):
    return file.read_text().splitlines() if file.exists() else []


def add_line(file, line):
    with file.open("a") as opened:
        opened.write(f"{line}\n")


def take_fault(root, call):
    """Whether this call is to fail."""
    faults = lines(root / "faults")
    fault = next((fault for fault in faults if re.search(fault, call)), None)
    if fault:
        faults.remove(fault)
        (root / "faults").write_text("".join(f"{fault}\n" for fault in faults))
    return fault is not None


def deploy_pages(root, site, version):
    """Pages reports success either way, but keeps the old site for a version that it has seen."""
    if version not in lines(root / "deployed") and not take_fault(root, "serve the site"):
        shutil.rmtree(root / "pages", ignore_errors=True)
        shutil.copytree(site, root / "pages")
    add_line(root / "deployed", version)


class Releases:
    def __init__(self, root, tag, argv):
        self.root, self.tag, self.argv = root, tag, argv
        self.draft, self.public = root / "drafts" / tag, root / REPOSITORY / "releases/download" / tag

    def _folder(self):
        return next((f for f in (self.draft, self.public) if f.is_dir()), None) or sys.exit("release not found")

    def _require_draft(self):
        if self._folder() != self.draft:
            sys.exit("HTTP 422: Cannot upload assets to an immutable release.")

    def _option(self, name):
        return self.argv[self.argv.index(name) + 1]

    def list(self):
        folders = [*self.root.glob("drafts/*"), *self.root.glob(f"{REPOSITORY}/releases/download/*")]
        return [{"tagName": folder.name, "isDraft": folder.parent.name == "drafts"} for folder in folders]

    def view(self):
        assets = [
            {"name": file.name, "state": "uploaded", "digest": f"sha256:{hashlib.sha256(data).hexdigest()}"}
            if (data := file.read_bytes())
            else {"name": file.name, "state": "starter", "digest": None}
            for file in self._folder().iterdir()
        ]
        found = {"isDraft": self._folder() == self.draft, "assets": assets}
        return found[self._option("--jq").lstrip(".")] if "--jq" in self.argv else found

    def download(self):
        Path(self._option("--dir")).mkdir(exist_ok=True)
        shutil.copy(self._folder() / self._option("--pattern"), self._option("--dir"))

    def create(self):
        self.draft.mkdir(parents=True)
        self.upload()
        if "--draft" not in self.argv:
            self.edit()

    def upload(self):
        self._require_draft()
        for file in filter(Path.is_file, map(Path, self.argv)):
            if (self.draft / file.name).exists() and "--clobber" not in self.argv:
                sys.exit("asset under the same name already exists")
            if take_fault(self.root, f"send {file.name}"):
                (self.draft / file.name).touch()
                sys.exit("HTTP 502: Bad Gateway")
            add_line(self.root / "uploads", file.name)
            shutil.copy(file, self.draft)

    def delete_asset(self):
        self._require_draft()
        (self.draft / self.argv[0]).unlink()

    def edit(self):
        if self._folder() == self.draft:
            if self.tag in lines(self.root / "used tags"):
                sys.exit("HTTP 422: tag_name was used by an immutable release")
            add_line(self.root / "used tags", self.tag)
            self.public.parent.mkdir(parents=True, exist_ok=True)
            self.draft.rename(self.public)


def api(root, path):
    if path == "pages":
        return {"html_url": f"{os.environ['GITHUB_SERVER_URL']}/pages/"}
    if path == "pages/deployments":
        body = json.load(sys.stdin)
        version = body["pages_build_version"]
        is_commit = ["git", "-C", root / "repository.git", "cat-file", "-e", f"{version}^{{commit}}"]
        known = version == WORKFLOW_COMMIT or subprocess.run(is_commit, capture_output=True).returncode == 0
        if not known or take_fault(root, "accept the version") or body["oidc_token"] != "identity":
            sys.exit("gh: Not Found (HTTP 404)")
        deploy_pages(root, root / "artifacts" / str(body["artifact_id"]), version)
        return {"id": version}
    return {"status": "deployment_failed" if take_fault(root, "finish the deployment") else "succeed"}


def answer(root, argv):
    add_line(root / "calls", " ".join(argv))
    if take_fault(root, " ".join(argv)):
        sys.exit("HTTP 503: Service Unavailable")
    match argv:
        case ["release", verb, tag, *rest]:
            return getattr(Releases(root, tag, rest), verb.replace("-", "_"))()
        case ["api", path, *_]:
            return api(root, path.removeprefix(f"repos/{REPOSITORY}/"))
        case ["issue", "list", *_]:
            return 7 if any(call.startswith("issue create") for call in lines(root / "calls")) else None
        case ["issue", "create" | "comment", *_]:
            return None
    sys.exit(f"unknown command {argv}")


if __name__ == "__main__":
    if (result := answer(Path(os.environ["FAKE_GITHUB"]), sys.argv[1:])) is not None:
        print(json.dumps(result))

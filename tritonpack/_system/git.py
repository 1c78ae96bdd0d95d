"""Fetching one commit into a cached bare repository, and exporting it without `.git`."""

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from .._errors import FetchError, SourceBuildError, UsageError
from .._text import redact, shorten
from . import archives, process
from .store import Store, key_of

_COMMIT = re.compile("[0-9a-f]{40}")
# A hook or a CI job may have set these for some other repository.
_HIDDEN_FROM_GIT = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
# git's own number for the whole history. Unlike --unshallow, it works in any repository.
_WHOLE_HISTORY = "--depth=2147483647"


def _git(*args: str | Path, cwd: Path | None = None) -> process.Result:
    git = process.require("Building from source", "Install git.", "git")
    env = {name: value for name, value in os.environ.items() if name not in _HIDDEN_FROM_GIT}
    env["GIT_TERMINAL_PROMPT"] = "0"
    if cwd is not None:
        env["GIT_CEILING_DIRECTORIES"] = str(cwd.resolve().parent)
    return process.run([git, "-c", "core.autocrlf=false", *args], cwd=cwd, env=env)


def parse_commit(text: str) -> str:
    """Read a commit, which must be written in full."""
    commit = text.strip().lower()
    if not _COMMIT.fullmatch(commit):
        hint = "Give all 40 digits, or a branch or tag with --ref."
        raise UsageError(f"{text!r} is not a full commit.", hint)
    return commit


def resolve(repository: str, ref: str) -> str:
    """The commit that a branch or tag names now."""
    patterns = _ref_patterns(ref)
    answer = _git("ls-remote", "--", repository, *patterns)
    if not answer.ok:
        raise _unreachable(repository, answer)
    commits = {}
    for line in answer.output.splitlines():
        commit, _, name = line.partition("\t")
        commits[name] = commit
    for pattern in patterns:
        if pattern in commits:
            return commits[pattern]
    raise UsageError(
        f"{redact(repository)} has no branch or tag {ref!r}.",
        "Check the name, or use --commit.",
    )


def _ref_patterns(ref: str) -> list[str]:
    """The full names that a ref may have, the likeliest first."""
    names = [f"refs/heads/{ref}", f"refs/tags/{ref}"]
    if ref == "HEAD" or ref.startswith("refs/"):
        names = [ref]
    patterns = []
    for name in names:
        patterns += [name + "^{}", name]  # The first is the commit behind an annotated tag.
    return patterns


def _unreachable(repository: str, answer: process.Result) -> FetchError:
    return FetchError(
        f"Cannot fetch from {redact(repository)}: {shorten(redact(answer.complaint))}",
        "Check the recipe's repository, the network and git's credentials.",
    )


class Commit:
    """One commit, present in the cache once this object exists."""

    def __init__(self, store: Store, repository: str, commit: str, offline: bool) -> None:
        self.commit = commit
        key = key_of(redact(repository))
        self._folder = store.folder("git", key)
        with store.lock(key):
            if self._is_whole():
                return
            if offline:
                hint = "Run once without --offline."
                raise FetchError(f"Commit {commit} is not in the cache.", hint)
            self._fetch(repository)

    def _run(self, *args: str | Path) -> process.Result:
        return _git("--git-dir", self._folder, *args)

    def _is_whole(self) -> bool:
        # The ref is written last, so a killed fetch does not count.
        answer = self._run("rev-parse", "--verify", f"refs/pins/{self.commit}^{{commit}}")
        return answer.output.strip() == self.commit

    def _fetch(self, repository: str) -> None:
        for stale_lock in self._folder.rglob("*.lock"):
            stale_lock.unlink()
        _git("init", "--quiet", "--bare", self._folder)
        fetch = ("-c", "gc.auto=0", "fetch", "--quiet", "--no-tags", "--no-write-fetch-head")
        answer = self._run(*fetch, "--depth=1", "--", repository, self.commit)
        if not answer.ok:  # Some servers hand out only what a branch or tag leads to.
            answer = self._run(*fetch, _WHOLE_HISTORY, "--", repository, "+refs/*:refs/all/*")
        if not answer.ok:
            raise _unreachable(repository, answer)
        self._run("update-ref", f"refs/pins/{self.commit}", self.commit)
        if not self._is_whole():
            raise FetchError(
                f"{redact(repository)} has no commit {self.commit}.",
                "Check the commit and the repository.",
            )

    @property
    def time(self) -> int:
        """The commit time, in seconds since 1970."""
        answer = self._run("show", "--no-patch", "--no-show-signature", "--format=%ct", self.commit)
        return int(answer.output)

    def read(self, path: str) -> str | None:
        """The text of a file in the commit, or None if there is no such file."""
        answer = self._run("show", f"{self.commit}:{path}")
        return answer.output if answer.ok else None

    def export(self, tree: Path) -> None:
        """Write all the commit's files to a folder."""
        # These attributes are for release archives; a build needs the commit as it is.
        (self._folder / "info").mkdir(exist_ok=True)
        (self._folder / "info" / "attributes").write_text("* -export-ignore -export-subst\n")
        tar = tree.with_suffix(".tar")
        answer = self._run("archive", "--output", tar, self.commit)
        if not answer.ok:
            raise FetchError(
                f"Cannot export {self.commit}: {answer.complaint}",
                f"Delete {self._folder} and run again.",
            )
        archives.extract_tar(tar, tree)
        tar.unlink()


def checkout_files(checkout: Path) -> list[str]:
    """The files of a working tree that git does not ignore; all of them if it is no repository."""
    is_repository = (checkout / ".git").exists()
    paths = _not_ignored(checkout) if is_repository else _below(checkout)
    files = [path for path in paths if path.is_symlink() or path.is_file()]
    return sorted(str(file.relative_to(checkout)) for file in files)


def _not_ignored(checkout: Path) -> list[Path]:
    answer = _git("ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=checkout)
    if not answer.ok:
        hint = "Run `git status` there."
        raise UsageError(f"git cannot list {checkout}: {answer.complaint}", hint)
    listed = {checkout / name for name in answer.output.split("\0") if name}
    paths = []
    for path in listed:
        if path.is_dir() and not path.is_symlink():  # A submodule is listed as one entry.
            paths += _below(path)
        else:
            paths.append(path)
    return paths


def _below(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if ".git" not in path.relative_to(folder).parts]


class CheckoutHead(NamedTuple):
    """A working tree's commit, if it has one, and whether anything differs from that commit."""

    commit: str | None
    modified: bool


def checkout_head(checkout: Path) -> CheckoutHead:
    """Ask git what a working tree holds."""
    if not (checkout / ".git").exists():
        return CheckoutHead(commit=None, modified=True)
    head = _git("rev-parse", "HEAD", cwd=checkout)
    commit = head.output.strip() if head.ok else None
    changes = _git("--no-optional-locks", "status", "--porcelain", cwd=checkout).output.strip()
    return CheckoutHead(commit, modified=bool(changes))


def copy_checkout(checkout: Path, tree: Path) -> None:
    """Copy the files that `checkout_files` lists."""
    for name in checkout_files(checkout):
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(checkout / name, tree / name, follow_symlinks=False)


def apply_patch(tree: Path, patch: Path, name: str) -> None:
    """Apply a patch file to a tree."""
    answer = _git("apply", "--whitespace=nowarn", patch, cwd=tree)
    if not answer.ok:
        raise SourceBuildError(
            f"The patch {name} does not apply: {shorten(answer.complaint)}",
            "Rebase it on this source.",
        )

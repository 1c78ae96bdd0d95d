"""The branch that holds the site's listing."""

import os
import shutil
from pathlib import Path

from releases import find_release
from step import run

from tritonpack._catalog.site_listing import LISTING_FILE, SiteListing, read_listing

BRANCH = "tritonpack-index"
EARLIER_RELEASE = "index"  # Holds the listing of a repository that has no such branch yet.
SITE, CLONE = Path("site"), Path("listing")


def git(*arguments: str) -> str:
    """Run git on the listing's branch, with gh's token, which is written to no file."""
    settings = (
        "credential.helper=",
        "credential.helper=!gh auth git-credential",
        "user.name=github-actions[bot]",
        "user.email=41898282+github-actions[bot]@users.noreply.github.com",
    )
    return run("git", "-C", CLONE, *(word for setting in settings for word in ("-c", setting)), *arguments)


def fetch_listing() -> SiteListing:
    """Put the listing, if there is one, in the site's folder."""
    SITE.mkdir()
    CLONE.mkdir()
    git("init", "--quiet")
    git("remote", "add", "origin", f"{os.environ['GITHUB_SERVER_URL']}/{os.environ['GH_REPO']}")
    if git("ls-remote", "origin", f"refs/heads/{BRANCH}"):
        git("fetch", "--quiet", "--depth=1", "origin", f"refs/heads/{BRANCH}")
        git("checkout", "--quiet", "--detach", "FETCH_HEAD")
        shutil.copy(CLONE / LISTING_FILE, SITE)
    elif find_release(EARLIER_RELEASE):
        run("gh", "release", "download", EARLIER_RELEASE, "--pattern", LISTING_FILE, "--dir", SITE)
    return read_listing(SITE)


def push_listing(tag: str) -> str:
    """Commit the listing, changed or not, and return the commit. The push fails if another run's came first."""
    shutil.copy(SITE / LISTING_FILE, CLONE)
    git("add", LISTING_FILE)
    git("commit", "--quiet", "--allow-empty", f"--message=Publish {tag}, attempt {os.environ['GITHUB_RUN_ATTEMPT']}")
    git("push", "--quiet", "origin", f"HEAD:refs/heads/{BRANCH}")
    return git("rev-parse", "HEAD")

"""Publishing generated wheels, and reading a site as installers and people do."""

import json
import re
from html import unescape
from pathlib import Path

from pypi_simple import ProjectPage

from .cli import run
from .wheels import Wheel

SITE = Path("site")


def index(*arguments, out=SITE, expect=0):
    return run("index", *arguments, "--out", out, "--json", expect=expect)


def publish(version, *flags, out=SITE, line="12.8"):
    """Add one wheel, and return its file."""
    wheel = Wheel(version=version, cuda_version=line).write(Path("dist", line))
    index(wheel, *flags, out=out)
    return wheel


def links(site=SITE, line="cu128"):
    """The links of a CUDA version's page, by version."""
    page = ProjectPage.from_html("triton", Path(site, line, "triton/index.html").read_bytes())
    return {link.version: link for link in page.packages}


def entries(site=SITE):
    return json.loads(Path(site, "tritonpack-index.json").read_text())["wheels"]


def snapshot(site=SITE):
    return {path: path.read_bytes() for path in Path(site).rglob("*") if path.is_file()}


def landing_text(site=SITE):
    page = Path(site, "index.html").read_text()
    return " ".join(unescape(re.sub("<.*?>", " ", page)).split())


def changed(result, action):
    """The wheels that were added, removed, yanked or unyanked."""
    return [change["wheel"] for change in result.json["changes"] if change["action"] == action]

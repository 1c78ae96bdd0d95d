"""A site, as the newest pip reads it."""

import os
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

from ...support import published, server
from ...support.cli import run
from ...support.sites import SITE, entries, index, publish

JSON = "application/vnd.pypi.simple.v1+json"


class SendingJson(SimpleHTTPRequestHandler):
    """A web server that is set up as docs/releasing.md says."""

    extensions_map = {".v1_json": JSON}

    def translate_path(self, path):
        file = super().translate_path(path)
        page = Path(file, "index.v1_json")
        return str(page) if JSON in self.headers.get("Accept", "") and page.is_file() else file


def test_pip_goes_by_upload_times_where_the_server_sends_json():
    published.module("pip", "install", "--target", "newest", "pip>=26")
    first, second = publish("9.1.0+cu128"), publish("9.1.1+cu128")

    def download(time, *wanted):
        options = ["--isolated", "--no-cache-dir", "--disable-pip-version-check", "--uploaded-prior-to", time]
        env = os.environ | {"PYTHONPATH": "newest", "PIP_CONFIG_FILE": os.devnull}
        command = [sys.executable, "-m", "pip", "download", *options, *wanted]
        return subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout

    with server.serving(partial(SendingJson, directory=SITE.absolute())) as url:
        wanted = ["--index-url", f"{url}/cu128/", "triton"]
        assert f"Saved ./{first.name}" in download(entries()[1]["uploaded"], *wanted)
        assert f"Saved ./{second.name}" in download("2999-01-01", *wanted)
        index("--yank", "9.1.1", "--reason", "slow")
        assert "9.1.1" not in download("2999-01-01", *wanted)
        run("verify", url, expect=0)

    # The landing page's advice, for a server that sends only HTML.
    with server.static_site(SITE.absolute()) as url:
        assert "does not provide upload-time" in download("2999-01-01", "--index-url", f"{url}/cu128/", "triton")
        assert "Successfully" in download("2999-01-01", "--no-index", f"{url}/cu128/triton/{first.name}")

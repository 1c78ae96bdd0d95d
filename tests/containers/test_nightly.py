"""The nightly's own commands, read from its YAML, from the ref to an index that pip installs from."""

import os
from pathlib import Path

from ..support import published, repositories, workflow
from ..support.cli import run
from ..support.github import fake_github


def test_the_nightly_from_first_to_last(recipe, containers, tmp_path):
    repository = tmp_path / "repository"
    recipe.write_text(recipe.read_text().replace("../repository", repository.as_uri()))
    run("lock", "--recipe", recipe, "--cuda", "11.8,12.1,12.8", expect=0)
    Path("manifests/triton-9.1.0.json").unlink()  # The nightly's own lock has to supply this one.
    one_cache = {"TRITONPACK_CACHE_DIR": os.environ["TRITONPACK_CACHE_DIR"]}
    with fake_github(tmp_path / "github") as github:

        def nightly():
            return workflow.Run("nightly.yml", tmp_path, github, env=one_cache)

        first = nightly()
        assert list(first.results.values()) == ["success"] * 4 + ["skipped"], first.log[-3000:]
        used = [command.split()[1] for command in first.commands if command.startswith("tritonpack")]
        assert used == ["resolve", "lock", "matrix", "build", "build", "cache", "verify", "index"]
        assert len(containers()) == 2  # The preflight, and one compile for all three CUDA versions.
        assert len(list(github.releases.glob("nightly-*/*.whl"))) == 3

        options = [
            "--isolated",
            "--no-deps",
            "--pre",
            "--python-version=3.11",
            "--only-binary=:all:",
            "--target=installed",
        ]
        published.module("pip", "install", *options, "--index-url", f"{github.url}/pages/cu118/", "triton")
        assert list(Path("installed").glob("triton-9.1.0.dev20261201100000+cu118.git*.dist-info"))

        assert set(nightly().results.values()) == {"success", "skipped"} and len(containers()) == 2

        site = (github.pages / "cu118/triton/index.html").read_text()
        repositories.commit(repository, {"third_party/nvidia/backend/driver.c": b"broken"}, date="2026-12-02T10:00:00Z")
        for action in ("issue create", "issue comment 7"):
            failing = nightly()
            assert (failing.results["build"], failing.results["publish"]) == ("failure", "skipped"), failing.log
            assert action in github.record("calls")[-1]
        assert (github.pages / "cu118/triton/index.html").read_text() == site

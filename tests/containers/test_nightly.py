"""The nightly's own commands, read from its YAML, from the ref to an index that pip installs from."""

import os
from pathlib import Path

from ..support import published, repositories, workflow
from ..support.cli import run
from ..support.github import fake_github
from ..support.wheels import ARCH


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
        assert first.ok and first.results["publish"] == "success", first.log[-3000:]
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

        # A torch pins that commit. No torch compiles with the fake Triton, so the gate has only its pin and the proof.
        version = f"9.1.0+git{repositories.git(repository, 'rev-parse', 'HEAD')[:8]}"
        github.publish_torch(2, f"pytorch-triton=={version}", ["cu121", "cu128"], f"cp311-cp311-linux_{ARCH}")
        github.add_program("tritonpack", 'exec python -m tritonpack "${@/#torch/full}"')
        for_torch = nightly()
        assert for_torch.ok and for_torch.results["gate"] == "success", for_torch.log[-3000:]
        assert len(containers()) == 3  # Only another preflight.
        wheels = [github.installable(label, "pytorch-triton") for label in ("cu121", "cu128")]
        assert list(wheels[0]) == list(wheels[1]) and wheels[0] != wheels[1] and f"-{version}-" in min(wheels[0])
        github.variables.clear()

        site = (github.pages / "cu118/triton/index.html").read_text()
        repositories.commit(repository, {"third_party/nvidia/backend/driver.c": b"broken"}, date="2026-12-02T10:00:00Z")
        for action in ("issue create", "issue comment 7"):
            failing = nightly()
            assert (failing.results["build"], failing.results["publish"]) == ("failure", "skipped"), failing.log
            assert action in github.record("calls")[-1]
        assert (github.pages / "cu118/triton/index.html").read_text() == site

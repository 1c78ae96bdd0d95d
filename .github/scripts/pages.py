"""Deploying to GitHub Pages."""

import json
import os

from step import Failure, annotate, api, get, tries

FAILED_DEPLOYMENTS = ("deployment_failed", "deployment_content_failed", "deployment_cancelled", "deployment_lost")


def start_deployment(artifact: int, commit: str) -> str:
    """Ask Pages to serve an artifact, and return the deployment's path in the API.

    Pages may ignore a version that it has seen, and refuses one that is not a commit of the repository.
    actions/deploy-pages always sends the workflow's commit; this sends the listing's, which is new each time.
    """
    bearer = {"Authorization": f"Bearer {os.environ['ACTIONS_ID_TOKEN_REQUEST_TOKEN']}"}
    token = json.loads(get(os.environ["ACTIONS_ID_TOKEN_REQUEST_URL"], bearer))["value"]
    print(f"::add-mask::{token}")

    def start(version: str) -> str:
        made = api("pages/deployments", {"artifact_id": artifact, "pages_build_version": version, "oidc_token": token})
        return f"pages/deployments/{made.get('id') or version}"

    try:
        return start(commit)
    except Failure as failure:
        if "HTTP 404" not in str(failure):
            raise
        annotate("warning", f"Pages refused the listing's commit, so the workflow's is tried. {failure}")
        return start(os.environ["GITHUB_SHA"])


def await_deployment(deployment: str) -> None:
    """Wait ten minutes for Pages, then cancel, so that the next deployment is not blocked."""
    for _ in tries(60, 10):
        try:
            status = api(deployment).get("status")
        except Failure as failure:
            status = str(failure)
        print(f"Pages: {status}", flush=True)
        if status == "succeed":
            return
        if status in FAILED_DEPLOYMENTS:
            raise Failure(f"Pages answered {status}. Re-run this job.")
    api(f"{deployment}/cancel", {})
    raise Failure("Pages did not finish, and the deployment was cancelled. Re-run this job.")

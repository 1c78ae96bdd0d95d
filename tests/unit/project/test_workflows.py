"""The workflows' own steps, against a GitHub with immutable releases and a Pages that ignores a repeated version."""

import hashlib
import re
import shutil
from pathlib import Path

import pytest
import yaml

from ...support import workflow
from ...support.cli import run
from ...support.github import fake_github
from ...support.wheels import TAG, Wheel

pytestmark = pytest.mark.slow

# Fakes every command but `index` and `diff`. `build` copies the wheels of $FAKE_GITHUB/wheels,
# adds a file to each cache, and exits with the first line of $FAKE_GITHUB/exits.
STUB = r"""
set -e
echo "$*" >> "$FAKE_GITHUB/tritonpack"
case "$*" in
diff*) exec python -m tritonpack "$@" ;;
index*) exec python -m tritonpack "$@" ;;
resolve*) printf 'commit=%s\ntriton=9.1.0\n' "$(cat "$FAKE_GITHUB/commit")" >> "$GITHUB_OUTPUT" ;;
matrix*) echo 'matrix={"include":[{"triton":"9.1.0","python":"3.11","arch":"x86_64","cuda":"12.8,12.9"}]}' \
    >> "$GITHUB_OUTPUT" ;;
verify*) mkdir reports; touch reports/wheels.html ;;
*--preflight) [ ! -e "$FAKE_GITHUB/preflight fails" ] || exit 4 ;;
build*)
    for folder in "$TRITONPACK_CACHE_DIR"/v1/{downloads,cores,compiler,logs}; do
        mkdir -p "$folder"
        echo "${folder##*/} had $(ls "$folder" | wc -l)"
        mktemp -p "$folder" > /dev/null
    done
    status=$(head -n 1 "$FAKE_GITHUB/exits")
    sed -i 1d "$FAKE_GITHUB/exits"
    cp -r "$FAKE_GITHUB/wheels" dist
    exit "${status:-0}" ;;
esac
"""
CP311, CP312 = TAG, TAG.replace("311", "312")


@pytest.fixture
def real_github(tmp_path):
    with fake_github(tmp_path / "github") as github:
        yield github


@pytest.fixture
def github(real_github):
    real_github.add_program("tritonpack", STUB)
    (real_github.root / "exits").touch()
    return real_github


def will_build(github, version="9.1.0+cu128", tags=(CP311,), extra=b"", without=()):
    """Choose what `build` makes. Returns the wheels' names and hashes."""
    shutil.rmtree(github.root / "wheels", ignore_errors=True)
    made = {}
    for tag in tags:
        wheel = Wheel(version=version, tag=tag)
        wheel.files["triton/extra.txt"] = extra
        for name in without:
            del wheel.files[name]
        made[wheel.filename] = hashlib.sha256(wheel.write(github.root / "wheels").read_bytes()).hexdigest()
    return made


def tonight(github, day, **kwargs):
    (github.root / "commit").write_text(str(day) * 40)
    return will_build(github, f"9.1.0.dev2026120{day}+cu128", **kwargs)


def nightly(github, **inputs):
    return workflow.Run("nightly.yml", Path.cwd(), github, inputs)


def release(github):
    return workflow.Run("release.yml", Path.cwd(), github, {"triton": "9.1.0"})


def withdraw(github, action, wheels, reason=""):
    return workflow.Run("withdraw.yml", Path.cwd(), github, {"action": action, "wheels": wheels, "reason": reason})


def passes(done):
    assert done.ok, done.log
    return done


def test_the_release_workflow_publishes_a_verified_set_after_approval(real_github):
    done = release(real_github)
    assert set(done.results.values()) == {"success"}, done.log
    assert [len(real_github.installable(label)) for label in ("cu118", "cu121", "cu128")] == [1, 1, 1]
    jobs = done.workflow["jobs"]
    assert (jobs["publish"]["needs"], jobs["approve"]["needs"]) == (["verify", "approve"], "verify")
    assert jobs["approve"]["environment"] == "release"


def test_a_compile_that_fails_or_runs_out_of_time_leaves_the_next_one_warm(github):
    tonight(github, 1)
    (github.root / "exits").write_text(f"4\n{workflow.HANGS}\n4\n")
    first = nightly(github)
    assert "compiler had 0" in first.log and first.results["report"] == "success"
    assert re.findall(r"\w+ had 1", first.again().log) == ["downloads had 1", "cores had 1", "compiler had 1"]
    assert "compiler had 2" in first.again().log and "409" not in first.log
    assert len(first.artifacts.named("log-*")) == 3
    tonight(github, 2)
    next_night = nightly(github).log
    assert "compiler had 3" in next_night and "cores had 0" in next_night


def test_the_preflight_has_the_flags_of_the_build_and_can_spare_it(github):
    tonight(github, 1)
    (github.root / "preflight fails").touch()
    done = nightly(github)
    assert done.results["build"] == "failure" and "compiler had" not in done.log
    (github.root / "preflight fails").unlink()
    (github.root / "exits").write_text("4\n")
    done.again()
    *_, preflight, build = (call for call in github.record("tritonpack") if call.startswith("build"))
    assert preflight == build.replace("12.8,12.9", "12.8") + " --preflight"
    job = done.workflow["jobs"]["build"]
    assert sum(step.get("timeout-minutes", 0) for step in job["steps"]) <= job["timeout-minutes"] - 30


@pytest.mark.parametrize("start", [nightly, release])
def test_every_job_can_be_run_again_and_published_bytes_stay(github, start):
    wheels = tonight(github, 1)
    github.fail("release (view|edit) (nightly|triton)")
    done = start(github)
    assert done.results["publish"] == "failure"
    passes(done.again("plan"))
    assert github.installable() == wheels
    tonight(github, 1, extra=b"compiled again")
    assert "already published with other bytes" in passes(done.again("build")).log
    assert github.installable() == wheels and len(list(github.releases.iterdir())) == 1


@pytest.mark.parametrize(
    "faults",
    [["release create"], ["send .*cp312"] * 5, ["release edit"], ["pages/deployments"], ["finish the deployment"]],
    ids=lambda faults: faults[0],
)
def test_a_publish_that_broke_off_is_completed_and_sends_nothing_twice(github, faults):
    wheels = will_build(github, tags=(CP311, CP312))
    github.fail(*faults)
    done = release(github)
    assert done.results["publish"] == "failure" and not github.record("faults"), done.log
    passes(done.again())
    assert github.installable() == wheels and len(github.record("uploads")) == 4


def test_a_draft_takes_the_bytes_of_the_attempt_that_completes_it(github):
    will_build(github, tags=(CP311, CP312))
    github.fail(*["send .*cp312"] * 5)
    done = release(github)
    assert not github.releases.exists() and not github.installable()
    wheels = will_build(github, tags=(CP311, CP312), extra=b"built again")
    passes(done.again("build"))
    assert github.installable() == wheels


def test_a_second_release_of_one_triton_adds_other_pythons(github):
    first = will_build(github)
    passes(release(github))
    second = will_build(github, tags=(CP311, CP312), extra=b"a later tritonpack")
    passes(release(github))
    assert github.installable() == second | first and len(github.record("uploads")) == 4


def test_the_listing_of_an_index_release_is_kept(github):
    earlier = will_build(github, "9.0.0+cu128")
    folder = shutil.copytree(github.root / "wheels", github.releases / "triton-9.0.0")
    base = f"{github.url}/{folder.relative_to(github.root)}"
    run("index", folder, "--out", "site", "--sidecars", "--base-url", base, expect=0)
    (github.releases / "index").mkdir()
    shutil.copy("site/tritonpack-index.json", github.releases / "index")
    wheels = will_build(github)
    github.fail("release view index")
    done = release(github)
    assert not done.ok and not github.installable()  # An outage is not an empty site.
    passes(done.again())
    assert github.installable() == earlier | wheels


def test_each_nightly_goes_live_and_is_then_skipped(github):
    wheels = {}
    for day in (1, 2):
        wheels |= tonight(github, day)
        passes(nightly(github))
        assert github.installable() == wheels
    assert [job for job, result in nightly(github).results.items() if result != "skipped"] == ["plan"]


@pytest.mark.parametrize("fault", ["serve the site", "release edit"])
def test_a_nightly_that_never_went_live_fails_and_the_next_run_deploys_it(github, fault):
    wheels = tonight(github, 1)
    passes(nightly(github))
    wheels |= tonight(github, 2)
    github.fail(fault)
    stale = nightly(github)
    assert (stale.results["publish"], stale.results["report"]) == ("failure", "success"), stale.log
    assert passes(nightly(github)).results["build"] == "skipped"
    assert github.installable() == wheels


def test_a_live_page_with_another_hash_is_not_taken_for_published(github):
    wheels = tonight(github, 1)
    passes(nightly(github))
    page = github.pages / "cu128/triton/index.html"
    page.write_text(page.read_text().replace(*wheels.values(), "0" * 64))
    assert passes(nightly(github)).results["publish"] == "success" and github.installable() == wheels


def test_the_workflows_commit_is_tried_if_pages_refuses_the_listings(github):
    wheels = will_build(github)
    github.fail("accept the version")
    passes(release(github))
    assert github.installable() == wheels and github.record("deployed") == [github.env["GITHUB_SHA"]]


def test_a_release_whose_artifacts_have_expired_fails(github):
    will_build(github)
    github.fail("release create")
    done = release(github)
    done.artifacts.all.clear()
    assert not done.again().ok and "may have expired" in done.log


def test_part_of_a_verified_set_is_not_published(github):
    will_build(github, tags=(CP311, CP312))
    github.fail("release create")
    done = release(github)
    next(done.artifacts.named("wheels-*")[0].folder.glob("*cp312*.whl")).unlink()
    assert not done.again().ok and "1 of 2 verified wheels" in done.log and not github.installable()


def test_a_nightly_that_is_too_old_to_keep_fails(github):
    github.add_program("tritonpack", STUB.replace("index*) exec", 'index*) set -- "$@" --keep 1; exec'))
    newer = tonight(github, 2)
    passes(nightly(github))
    tonight(github, 1)
    done = nightly(github)
    assert not done.ok and "older than the nightlies that are kept" in done.log and github.installable() == newer


def test_a_regression_stops_the_nightly_until_a_person_accepts_it(github):
    first = tonight(github, 1, tags=(CP311, CP312))
    assert "nothing to compare with" in passes(nightly(github)).log
    second = tonight(github, 2, without=["triton/extra.txt"])
    stopped = nightly(github)
    assert (stopped.results["publish"], stopped.results["report"]) == ("skipped", "success")
    assert "--accept file.lost,wheel.lost" in stopped.log and github.installable() == first

    mistyped = nightly(github, accept="file.lots")
    assert mistyped.results["build"] == "skipped" and "Did you mean 'file.lost'?" in mistyped.log
    assert "2 regressions, accepted" in passes(nightly(github, accept="file.lost, wheel.lost")).log
    assert github.installable() == first | second

    # The site still has the first night's wheel for the Python that was dropped.
    tonight(github, 3, without=["triton/extra.txt"])
    assert "no regression" in passes(nightly(github)).log


def test_a_nightly_is_not_compared_with_a_release_or_a_draft(github):
    will_build(github, tags=(CP311, CP312))
    passes(release(github))
    tonight(github, 1)
    github.fail("release edit")
    assert nightly(github).results["publish"] == "failure"
    tonight(github, 2)
    assert "nothing to compare with" in passes(nightly(github)).log


def test_an_earlier_wheel_replaces_a_yanked_one_of_the_last_nightly(github):
    tonight(github, 1, tags=(CP311, CP312))
    passes(nightly(github))
    _, bad = tonight(github, 2, tags=(CP311, CP312))
    passes(nightly(github))
    passes(withdraw(github, "yank", bad, "it crashes"))

    tonight(github, 3, tags=(CP311, CP312), without=["triton/extra.txt"])
    compared_with = re.findall(r"(?m)^Since triton-9.1.0.dev2026120(\d)\+cu128-(\w+)", nightly(github).log)
    assert compared_with == [("2", CP311.partition("-")[0]), ("1", "cp312")]


def test_a_withdrawal_passes_only_once_users_see_it_and_is_not_built_again(github):
    (github.root / "commit").write_text("1" * 40)
    version = "9.1.0.dev20261201+git11111111"
    (name,) = will_build(github, version.replace("+", "+cu128."))
    passes(nightly(github))
    for action, wheels, yanks in (("yank", f" {version}  cu128/{name}", 1), ("remove", version, 0)):
        github.fail("serve the site")
        done = withdraw(github, action, wheels, '--$(slow) "very"')
        assert not done.ok and "the site is not live" in done.log
        passes(done.again())
        page = (github.pages / "cu128/triton/index.html").read_text()
        assert page.count('data-yanked="--$(slow) &#34;very&#34;"') == yanks
    assert passes(nightly(github)).results["build"] == "skipped" and not github.installable()


def test_actions_are_pinned_and_permissions_start_empty():
    for path in [*workflow.WORKFLOWS.rglob("*.yml"), workflow.PROJECT / "action.yml"]:
        assert all(
            re.fullmatch(r"\./.+|[\w/-]+@[0-9a-f]{40}", used) for used in re.findall(r"uses: (\S+)", path.read_text())
        )
    permissions = [yaml.safe_load(path.read_text())["permissions"] for path in workflow.WORKFLOWS.glob("workflows/*")]
    assert permissions == [{}] * 4

"""Nights on which torch pins a new commit of Triton. Every command is real, except that nothing is compiled."""

import shutil
from pathlib import Path

from . import repositories, workflow

# A build of a commit takes the wheel that the test gave for it, unstripped, and no cache is pruned.
# $GATE has the flags that replace `--check torch`.
_NO_COMPILE = r"""
case "$*" in lock* | cache* | *--preflight) exit ;; esac
argv=()
while (($#)); do
    case "$1 $2" in
    --commit*) argv+=(--from "$FAKE_GITHUB/compiled/$2"/*.whl); shift ;;
    --slim*) ;;
    "--check torch") argv+=(${GATE:---check torch}); shift ;;
    *) argv+=("$1") ;;
    esac
    shift
done
exec python ${PROGRAM:--m tritonpack} "${argv[@]}"
"""


class Nights:
    """`env` is given to every step."""

    def __init__(self, github, release, labels=("cu128",), **env):
        self.github, self.release, self.labels, self.env = github, release, labels, env
        self.repository = Path("repository").absolute()
        github.add_program("tritonpack", _NO_COMPILE)

    def pin(self, day, wheel, **torch):
        """Make a commit that compiles to this wheel, and a torch that pins it. Returns the pinned version."""
        commit = repositories.commit(self.repository, {"day": str(day).encode()})
        (self.github.root / "compiled" / commit).mkdir(parents=True)
        shutil.copy(wheel, self.github.root / "compiled" / commit)
        version = f"{self.release}+git{commit[:8]}"
        self.github.publish_torch(day, f"pytorch-triton=={version}", **{"labels": self.labels} | torch)
        return version

    def run(self, **inputs):
        return workflow.Run("nightly.yml", Path.cwd(), self.github, inputs, self.env)

    def live(self, label="cu128"):
        """The versions that an index offers, each with any build number."""
        names = self.github.installable(label, "pytorch-triton")
        return {name.removeprefix("pytorch_triton-").partition("-cp")[0] for name in names}

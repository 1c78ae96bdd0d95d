"""Three nights of nightly.yml with a real Triton, whose gate runs the real torch.compile."""

import zipfile
from pathlib import Path

from tritonpack._catalog.catalog import Catalog

from ...support.cli import run
from ...support.github import fake_github
from ...support.nights import Nights
from ...support.torches import only_recorded
from ...support.wheels import repack
from ...support.workflow import PROJECT

LIBDEVICE = "triton/language/extra/cuda/libdevice.py"
# Each of the other programs takes seconds, and would show nothing more.
WITH_ONE_PROGRAM = """
import sys
from tritonpack._cli.main import main
from tritonpack._guest import torch_check
torch_check.NAMES = ("math",)
sys.exit(main())
"""


@only_recorded
def test_a_wheel_that_breaks_torch_compile_on_the_second_night_is_never_published(torch, tmp_path):
    run("build", "--triton", "3.6.0", "--cuda", "12.8", "--python", "3.11", "--minimal", "--check", "static", expect=0)
    [good] = Path("dist").glob("*.whl")
    with zipfile.ZipFile(good) as archive:
        bad = repack(good, Path("bad"), {LIBDEVICE: archive.read(LIBDEVICE).replace(b"def rsqrt(", b"def rsqrt_(")})
    Path("one_program.py").write_text(WITH_ONE_PROGRAM)
    for name in ("recipes", "manifests"):
        Path(name).symlink_to(PROJECT / name)

    with fake_github(tmp_path / "github") as github:
        # The index has each night's pin, and torch's code is that of an installed release.
        nights = Nights(github, "3.6.0", GATE=f"--check torch --interpreter {torch.python} --require-gpu A100")
        nights.env |= {
            "PROGRAM": str(tmp_path / "one_program.py"),
            "TRITONPACK_CACHE_DIR": run("cache", "path", expect=0).out.strip(),
            "GIT_ALLOW_PROTOCOL": "file",
            "GIT_CONFIG_COUNT": "2",
            "GIT_CONFIG_KEY_1": f"url.{nights.repository.as_uri()}.insteadOf",
            "GIT_CONFIG_VALUE_1": Catalog().find("3.6.0").recipe.repository,
        }

        first = nights.pin(1, good)
        done = nights.run()
        assert done.ok and "compiled and launched 1 program for sm_80" in done.log, done.log

        nights.pin(2, bad)
        done = nights.run()
        assert [done.results[job] for job in ("build", "gate", "publish")] == ["success", "failure", "skipped"]
        assert "FAIL torch.compile" in done.log and "'rsqrt'" in done.log, done.log
        assert nights.live() == {first}

        third = nights.pin(3, good)
        done = nights.run()
        assert done.ok and "no regression" in done.log, done.log
        assert nights.live() == {first, third}

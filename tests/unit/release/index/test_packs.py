"""`index`, given packs."""

import re
import subprocess
import sys
from html import unescape
from pathlib import Path

from ....support.cli import run
from ....support.server import static_site
from ....support.sites import changed
from ....support.tiny_packs import FOLDER, Pack
from ....support.wheels import Wheel

SITE = Path("site")


def publish(*wheels, flags=(), expect=0):
    folder = Path(f"upload-{len(list(Path().glob('upload-*')))}")
    for wheel in wheels:
        wheel.write(folder)
    return run("index", folder, "--out", SITE, "--json", *flags, expect=expect)


def landing_page():
    return unescape(re.sub("<.*?>", "", (SITE / "index.html").read_text()))


def test_pip_installs_a_pack_with_its_triton_from_that_tritons_cuda_version(tmp_path):
    tritons = [Wheel(version="9.1.0+cu121", cuda_version="12.1"), Wheel(version="9.1.0+cu128")]
    assert publish(*tritons, Pack(triton="9.1.0+cu121")).json["indexes"] == ["cu121", "cu128"]
    assert not (SITE / "cu128/app-kernels").exists()
    assert "THIS_SITE/cu121/ 'app-kernels==0.1.0'" in landing_page()
    with static_site(tmp_path / SITE, []) as url:
        options = ["--no-cache-dir", "--no-compile", "--target", "got", "--index-url", f"{url}/cu121/"]
        subprocess.run(
            [sys.executable, "-m", "pip", "install", *options, "app-kernels"], check=True, capture_output=True
        )
        assert {"release.pages", "release.packs.triton"} <= run("verify", url, "--json", expect=0).with_status("pass")
    assert Path("got", f"{FOLDER}.pth").is_file()
    assert Path("got/triton-9.1.0+cu121.dist-info").is_dir()


def test_a_pack_for_upstreams_triton_has_an_index_that_offers_no_other_build():
    publish(Wheel(version="9.1.0+cu128"))
    before = {path: path.read_bytes() for path in SITE.glob("cu128/**/*.*")}
    assert publish(Pack()).json["indexes"] == ["cu128", "packs"]
    assert before == {path: path.read_bytes() for path in SITE.glob("cu128/**/*.*")}
    assert "A pack of 2 variants for triton==9.1.0." in landing_page()
    assert "THIS_SITE/packs/ 'app-kernels==0.1.0'" in landing_page()
    assert "for app-kernels" not in landing_page()
    assert "release.pages" in run("verify", SITE, "--json", expect=0).with_status("pass")
    assert run("verify", SITE, "--cuda", "12.8", "--json", expect=0).wheel["name"] == "triton"


def test_each_pack_is_pruned_by_itself():
    publish(Pack(version="1.dev1"), Pack(version="1.dev2"), Pack(name="other", version="1.dev1"))
    assert "nvidia-smi" not in landing_page()
    (removed,) = changed(publish(Pack(version="0.9"), flags=["--keep", "1"]), "removed")
    assert removed.startswith("app_kernels-1.dev1-")
    kept = sorted(path.name.split("-cp")[0] for path in SITE.glob("packs/*/*.whl"))
    assert kept == ["app_kernels-0.9", "app_kernels-1.dev2", "other-1.dev1"]


def test_a_bad_pack_or_other_bytes_under_a_published_name_are_refused():
    assert publish(Pack(variants=3), expect=1).json["rejected"]
    assert not SITE.exists()
    publish(Pack())
    assert "--wheel-version" in publish(Pack.measured(), expect=2).err

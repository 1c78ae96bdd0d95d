"""`verify --torch` with a torch wheel."""

import hashlib
import random
import struct
import zipfile
from pathlib import Path
from urllib.parse import quote

import pytest

import tritonpack

from ...support.cli import run
from ...support.sites import SITE, publish
from ...support.tiny_packs import Pack
from ...support.wheels import ARCH, PYTHON, TAG, Wheel

EXACT = "9.1.0+git1a2b3c4d"
NIGHTLY = "9.2.0.dev20261201+cu128"
DIST = Path("dist")
ONLY_TORCH = ("--select", "release.torch,release.packs.torch", "--json")


def torch_wheel(*requirements, version=NIGHTLY, tag=TAG, name="torch", files=None):
    wheel = Wheel(name, version, tag, files or {})
    wheel.metadata += "".join(f"Requires-Dist: {text}\n" for text in ("filelock", *requirements))
    return wheel.write(Path("torches"))


def verdict(*torches, check_id="release.torch"):
    return run("verify", DIST, "--torch", *torches, *ONLY_TORCH).checks[check_id]


@pytest.mark.parametrize(
    ("name", "version", "requirements", "status", "said"),
    [
        ("triton", "9.1.0+cu128", ["triton (==9.1.0)"], "pass", f"torch {NIGHTLY} requires triton==9.1.0"),
        ("PyTorch_Triton", EXACT, [f"pytorch-triton=={EXACT}"], "pass", EXACT),
        ("acme-compiler", "9.1.0", ["acme-compiler~=9.1.0"], "pass", "acme-compiler"),
        ("triton", "9.1.0.dev1", ["triton==9.1.0.dev1"], "pass", "dev1"),
        ("triton", "9.1.0+cu128.git1a2b3c4d", [f"triton=={EXACT}"], "fail", f"with --wheel-version {EXACT}."),
        ("triton", "9.1.0", ["pytorch-triton==9.1.0"], "fail", "with --name pytorch-triton."),
        ("triton", "9.1.0", ["triton>=9", "triton<9.1"], "fail", "triton<9.1"),
        ("triton", "9.1.0", ["triton @ https://me:secret@a.example/t.whl"], "fail", "@ https://a.example/t.whl"),
        ("triton", "9.1.0", [], "fail", f"requires no Triton for Python {PYTHON}"),
        ("triton", "9.1.0", ["triton==9.1.0; extra == 'dynamo'"], "fail", "requires no Triton"),
        ("triton", "9.1.0", ["triton==9.1.0; os_name == 'posix'", "triton==1; os_name == 'nt'"], "pass", "9.1.0"),
    ],
)
def test_a_wheel_is_held_to_the_pin(name, version, requirements, status, said):
    Wheel(name, version).write(DIST)
    check = verdict(torch_wheel(*requirements))
    assert check["status"] == status and said in f"{check['message']} {check['hint']}"


@pytest.mark.parametrize(
    ("tag", "pinned"),
    [
        ("cp310-cp310-manylinux_2_34_x86_64", "1"),
        ("cp313-cp313t-manylinux_2_34_x86_64", "2"),
        ("cp310-abi3-manylinux_2_34_x86_64", "2"),
        ("cp310-cp310-manylinux_2_34_aarch64", "3"),
        ("cp310-cp310-win_amd64", "4"),
    ],
)
def test_markers_are_those_of_the_wheel_and_not_of_this_machine(tag, pinned):
    torch = torch_wheel(
        "triton==1; platform_machine == 'x86_64' and python_version < '3.12'",
        "triton==2; platform_machine == 'x86_64' and python_full_version >= '3.12.1'",
        "triton==3; platform_system == 'Linux' and platform_machine == 'aarch64'",
        "triton==4; sys_platform == 'win32' and platform_machine == 'AMD64'",
        tag="cp312-cp312-manylinux_2_28_x86_64",
    )
    Wheel(tag=tag).write(DIST)
    assert verdict(torch)["message"] == f"torch {NIGHTLY} requires triton=={pinned}, not triton 9.1.0"


@pytest.mark.parametrize("tag", ["cp399-cp399-manylinux_2_34_x86_64", "cp311-cp311-win_amd64"])
def test_a_wheel_for_which_torch_pins_nothing_is_pointed_out(tag):
    torch = torch_wheel("triton==9.1.0; platform_system == 'Linux' and python_version < '3.99'")
    Wheel().write(DIST)
    Wheel(tag=tag).write(DIST)
    checks = run("verify", DIST, "--torch", torch, *ONLY_TORCH).json["checks"]
    (warning,) = [check for check in checks if check["status"] in ("warn", "fail")]
    assert warning["status"] == "warn"
    assert "requires a Triton for Python 3." in warning["message"]


def test_versions_and_wheels_mix_and_each_must_be_met():
    torch = torch_wheel(f"pytorch-triton=={EXACT}")
    Wheel().write(DIST)
    assert verdict("9.0", torch)["status"] == "fail"
    Wheel("pytorch-triton", EXACT).write(DIST)
    assert verdict(torch)["status"] == "fail"
    assert verdict(f"{torch},9.0")["status"] == "pass"
    run("verify", "--select", "release.torch", "--torch", "9.0", torch, DIST, expect=0)
    assert tritonpack.verify(DIST, torch=["9.0", torch], select="release.torch").ok


@pytest.mark.parametrize(
    ("pack", "status"),
    [
        (Pack.measured(triton=EXACT, torch=NIGHTLY), "pass"),
        (Pack.measured(triton=EXACT, torch="9.2.0.dev20261130+cu128"), "warn"),
        (Pack(triton="9.1.0"), "fail"),
    ],
)
def test_a_pack_is_checked_against_torchs_pin_too(pack, status):
    pack.write()
    torch = torch_wheel(f"triton=={EXACT}; platform_machine == '{ARCH}'")
    assert verdict(torch, check_id="release.packs.torch")["status"] == status


def test_a_site_must_meet_the_pin_on_torchs_cuda_version_and_may_keep_older_nightlies():
    flags = ("--torch", torch_wheel(f"triton=={EXACT}"), *ONLY_TORCH)
    publish("9.1.0+git00000000")
    publish(EXACT, line="12.1")
    assert "none on the cu128 index" in run("verify", SITE, *flags, expect=1).checks["release.torch"]["message"]
    publish(EXACT)
    assert run("verify", SITE, *flags).checks["release.torch"]["status"] == "pass"
    Wheel(version="9.1.0+cu121", cuda_version="12.1").write(DIST)
    assert verdict(torch_wheel("triton==9.1.0"))["status"] == "warn"


def test_a_versions_label_names_its_cuda_version_too():
    publish("9.1.0+cu121", line="12.1")
    run("verify", SITE, "--torch", "9.0.0", "9.0.0+cu121", *ONLY_TORCH, expect=0)
    checks = run("verify", SITE, "--torch", "9.0.0+cu128", *ONLY_TORCH, expect=1).checks
    assert "none on the cu128 index" in checks["release.torch"]["message"]


def test_verify_says_that_a_fleet_is_not_checked_for_it():
    flags = ("--torch", torch_wheel("triton"), "--machine", "A100:580")
    assert "not checked for a torch wheel" in run("verify", Wheel().write(DIST), *flags, expect=0).err


@pytest.fixture
def served(index):
    """The URL of a torch wheel that is mostly a library."""
    Wheel().write(DIST)
    torch = torch_wheel("triton==9.1.0", files={"torch/lib.so": random.Random(0).randbytes(1 << 20)})
    index.files[torch.name] = torch.read_bytes()
    return torch.name, f"{index.base}/files/{quote(torch.name)}"


def test_a_url_is_read_in_ranges(served, index):
    _, url = served
    assert verdict(f"{url}?signed=a,b")["status"] == "pass"
    first, *rest = [asked for _, asked in index.downloads]
    assert first == "bytes=0-0"
    assert rest and all(int(asked.removeprefix("bytes=").partition("-")[0]) > 900_000 for asked in rest)


@pytest.mark.parametrize("server", ["no ranges", "tiny ranges"])
def test_a_server_with_no_useful_ranges_gives_the_whole_file(served, index, server, monkeypatch):
    name, url = served
    monkeypatch.setattr("tritonpack._system.http._MAX_SHORT_PARTS", 3)
    index.ignores_ranges = server == "no ranges"
    index.faults[name] = ["short"] * 20
    assert verdict(url)["status"] == "pass"
    assert index.downloads[-1] == (name, None)


def test_a_hash_in_the_url_is_checked_and_then_works_offline(served, index):
    name, url = served
    assert "not the 000" in run("verify", DIST, "--torch", f"{url}#sha256={'0' * 64}", expect=3).err
    pinned = f"{url}#sha256={hashlib.sha256(index.files[name]).hexdigest()}"
    assert verdict(pinned)["status"] == "pass"
    index.downloads.clear()
    run("verify", DIST, "--torch", pinned, "--offline", expect=0)
    run("verify", DIST, "--torch", url, "--offline", expect=3)
    assert not index.downloads


def test_an_address_with_no_wheel(served, index):
    assert "HTTP 404" in run("verify", DIST, "--torch", f"{index.base}/files/torch-1.whl", expect=3).err
    assert "not the address of a wheel" in run("verify", DIST, "--torch", index.url, expect=2).err


def written(data):
    path = Path("torch-1.whl")
    path.write_bytes(data)
    return path


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile("torch-1.whl", "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return Path("torch-1.whl")


def with_huge_directory():
    size = 17 << 20
    return written(bytes(size) + struct.pack("<4s4H2LH", b"PK\x05\x06", 0, 0, 1, 1, size, 0, 0))


def with_understated_size():
    data = bytearray(zipped({"t.dist-info/METADATA": bytes(1 << 20)}).read_bytes())
    struct.pack_into("<L", data, data.rindex(b"PK\x01\x02") + 24, 10)
    return written(data)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: "absent/torch-1.whl", "is not a file"),
        (lambda: written(b"<html>"), "not a ZIP archive"),
        (lambda: zipped({"torch-1.whl": b""}), "0 .dist-info folders"),
        (lambda: zipped({"t.dist-info/WHEEL": b""}), "no METADATA"),
        (lambda: zipped({"t.dist-info/METADATA": bytes(17 << 20)}), "METADATA is over"),
        (lambda: zipped({"t.dist-info/METADATA": b"x"}, zipfile.ZIP_BZIP2), "neither stored nor deflated"),
        (lambda: zipped({"t.dist-info/METADATA": b"Name: torch"}), "its version is ''"),
        (with_huge_directory, "list of members is over"),
        (with_understated_size, "Bad CRC"),
        (lambda: torch_wheel(name="pytorch-triton"), "its project is 'pytorch-triton'"),
        (lambda: torch_wheel("triton=="), "does not parse"),
        (lambda: torch_wheel("triton; " + "(" * 1900), "does not parse"),
        (lambda: torch_wheel("triton" + " " * 2000 + "==1"), "over 2000 characters"),
        (lambda: torch_wheel(*["triton"] * 1000), "over 1000 requirements"),
        (lambda: torch_wheel("triton; os_name ~= 'posix'"), "cannot be evaluated"),
    ],
)
def test_a_bad_torch_wheel_is_a_usage_error(make, said):
    assert said in run("verify", Wheel().write(DIST), "--torch", make(), expect=2).err

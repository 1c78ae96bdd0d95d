"""Starting from a torch: its label, `--cuda torch`, and its wheel. Also a `--from` wheel that is on an index."""

from pathlib import Path
from urllib.parse import quote

import pytest

from ...support.cli import run
from ...support.server import static_site
from ...support.wheels import TAG, Wheel

CELL = ("--python", "3.11", "--arch", "x86_64")
EXACT = "9.1.0+git1a2b3c4d"


def plan(*flags, expect=0):
    return run("build", *flags, "--dry-run", "--json", expect=expect)


def combinations(result):
    return " ".join(f"{wheel['triton']}:{wheel['cuda']}" for wheel in result.json["plans"])


def refusal(*flags):
    (error,) = plan(*flags, expect=2).json["errors"]
    return f"{error['message']} {error['hint']}"


@pytest.mark.parametrize(
    ("flags", "wheels"),
    [
        ("--torch 2.7.1+cu118", "3.3.1:11.8"),
        ("--torch 2.7+CU118 --all", "3.3.1:11.8"),
        ("--torch 2.7.1+cu118 --cuda torch", "3.3.1:11.8"),
        ("--torch 2.7.1+cu118 --cuda 12.4", "3.3.1:12.4"),
        ("--torch 2.7.1+cu118 2.7.1+cu128 2.10.0+cu126", "3.3.1:11.8 3.3.1:12.8 3.6.0:12.6"),
        ("--torch 2.7.1 --cuda torch", "3.3.1:11.8 3.3.1:12.6 3.3.1:12.8"),
        ("--torch 2.7.1+cu118 --cuda Torch,12.9", "3.3.1:11.8 3.3.1:12.9"),
        ("--torch 2.16.0 --all", "3.9.0:13.2 3.9.0:13.4"),
        ("--torch 2.16.0 --all --cuda 12.8", "3.9.0:12.8"),
        ("--torch 2.7.1 --cuda torch --machine A100:535", "3.3.1:12.8"),
        ("--torch 2.14.1 --cuda torch --os windows", "3.8.0.post29:12.6 3.8.0.post29:13.0 3.8.0.post29:13.2"),
    ],
)
def test_the_torch_chooses_the_cuda_versions(flags, wheels, monkeypatch):
    monkeypatch.delenv("TRITONPACK_RECIPES")
    result = plan(*flags.split(), *CELL)
    assert combinations(result) == wheels and "warning" not in result.err
    assert not any(wheel["estimated"] for wheel in result.json["plans"])


def test_each_cpu_gets_the_builds_that_torch_has_for_it(monkeypatch):
    monkeypatch.delenv("TRITONPACK_RECIPES")
    wheels = plan("--torch", "2.11.0", "--all", "--python", "3.11").json["plans"]
    assert [wheel["arch"] for wheel in wheels if wheel["cuda"] == "12.9"] == ["x86_64"]
    assert {wheel["arch"] for wheel in wheels if wheel["cuda"] == "13.0"} == {"x86_64", "aarch64"}


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--cuda torch", "needs a torch"),
        ("--cuda torch --machine A100:580", "needs a torch"),
        ("--torch 2.7.1", "--cuda torch"),
        ("--torch 9.0.0 --cuda torch", "No CUDA build of torch 9.0.0"),
        ("--torch 2.7.1+cpu --cuda torch", "No CUDA build of torch 2.7.1+cpu"),
        ("--torch 2.7.1+cpu --gpu A100", "is not built for CUDA"),
        ("--torch 2.7.1+cu999", "CUDA 99.9 is not a version"),
        ("--torch 2.99.0 --cuda 12.8", "URL of its wheel"),
        ("--triton 3.3.7 --cuda 12.8", "`build --from triton==3.3.7`"),
        ("--triton 3.99 --cuda 12.8", "`build --from triton==3.99.0 --triton 3."),
    ],
)
def test_refusals(flags, said):
    assert said in refusal(*flags.split(), *CELL)


def torch_wheel(*requirements, version="9.0.0.dev20270101+cu118", tag=TAG):
    torch = Wheel("torch", version, tag, files={})
    torch.metadata += "".join(f"Requires-Dist: {requirement}\n" for requirement in requirements)
    return torch.write(Path("nightly"))


def test_a_torch_wheel_gives_the_name_the_version_the_recipe_and_the_cuda_version():
    torch = torch_wheel(f'pytorch-triton=={EXACT}; platform_system == "Linux"', 'triton==1.0; os_name == "nt"')
    result = run("build", "--torch", torch, "--check", "static", "--json", expect=0)
    assert (result.wheel["file"], result.wheel["cuda"]) == (f"pytorch_triton-{EXACT}-{TAG}.whl", "11.8")
    assert "will hold the code of release 9.1.0" in result.err
    run("verify", "dist", "--torch", torch, expect=0)


@pytest.mark.parametrize(
    ("pin", "flags", "start", "cuda", "is_met"),
    [
        (f"triton=={EXACT}", "--cuda torch", f"triton-{EXACT}-", "11.8", True),
        (f"triton=={EXACT}", "--cuda 12.8", f"triton-{EXACT}-", "12.8", True),
        (f"triton=={EXACT}", "--machine H100:550", f"triton-{EXACT}-", "12.8", True),
        (f"triton=={EXACT}", "--name mine", f"mine-{EXACT}-", "11.8", False),
        (f"triton=={EXACT}", "--wheel-version 9.1.0+mine", "triton-9.1.0+mine-", "11.8", False),
        ("triton==9.1.0", "", "triton-9.1.0-", "11.8", True),
        ("triton~=9.1.0", "", "triton-9.1.0+cu118-", "11.8", True),
        ("triton==9.1.*", "", "triton-9.1.0+cu118-", "11.8", True),
        ("triton==9.2.0+gitabc", "--triton 9.1.0", "triton-9.2.0+gitabc-", "11.8", True),
        ("triton~=9.2.0", "--recipe recipes/triton-9.1.0.toml", "triton-9.1.0+cu118-", "11.8", False),
    ],
)
def test_flags_win_over_the_pin(pin, flags, start, cuda, is_met):
    result = plan("--torch", torch_wheel(pin), *flags.split())
    (wheel,) = result.json["plans"]
    assert wheel["file"].startswith(start) and (wheel["triton"], wheel["cuda"]) == ("9.1.0", cuda)
    assert ("does not meet the pin" not in result.err) == is_met and wheel["torch"] is None


@pytest.mark.parametrize("runtime", ["nvidia-cuda-runtime-cu12==12.8.90", "cuda-toolkit[cudart]==12.8.1"])
def test_a_torch_wheel_with_no_label_is_for_the_runtime_that_it_pins(runtime):
    assert combinations(plan("--torch", torch_wheel("triton~=9.1.0", runtime, version="9.0.0"))) == "9.1.0:12.8"


def test_a_torch_wheel_at_a_url():
    torch = torch_wheel(f"triton=={EXACT}")
    with static_site(torch.parent.absolute()) as site:
        assert combinations(plan("--torch", f"{site}/{quote(torch.name)}")) == "9.1.0:11.8"


def test_a_pin_with_no_recipe_needs_the_code_of_that_triton():
    torch = torch_wheel("triton==9.2.0+gitabc")
    assert "--from WHEEL or --commit" in refusal("--torch", torch)
    (wheel,) = plan("--torch", torch, "--from", Wheel(version="9.2.0").write(Path("in"))).json["plans"]
    assert wheel["file"].startswith("triton-9.2.0+gitabc-")


def test_a_commit_is_compiled_by_the_nearest_recipe(monkeypatch):
    monkeypatch.delenv("TRITONPACK_RECIPES")
    torch = torch_wheel("triton==3.6.7+gitabc", version="2.11.0.dev1+cu128")
    (wheel,) = plan("--torch", torch, "--commit", "a" * 40, *CELL).json["plans"]
    assert (wheel["triton"], wheel["cuda"], wheel["core"], wheel["notes"]) == ("3.6.0", "12.8", "source", [])


def test_torch_wheels_that_cannot_be_followed():
    torch = torch_wheel(f"triton=={EXACT}")
    assert "takes one torch" in refusal("--torch", torch, "9.0.0")
    assert "would give one name" in refusal("--torch", torch, "--cuda", "11.8", "12.8")
    assert "needs driver 450" in refusal("--torch", torch, "--gpu", "A100", "--driver", "418")
    assert "is Triton 3.3.1, not 9.1.0" in refusal("--torch", torch, "--from", Wheel(version="3.3.1").write(Path()))
    assert "is not a file" in refusal("--torch", "torch-9.0.0-py3-none-any.whl")
    assert "pins no version of Triton" in refusal("--torch", torch_wheel("numpy", version="9.0.0+cpu"))
    assert "No wheel can meet" in refusal("--torch", torch_wheel("triton===../x"))
    other_python = torch_wheel("triton~=9.1.0", tag="cp39-cp39-manylinux2014_x86_64")
    assert "is not for Python" in plan("--torch", other_python).err


def test_the_base_wheel_may_be_a_requirement():
    wheel = run("build", "--from", "triton==9.1.0", "--cuda", "11.8", "--check", "static", "--json", expect=0).wheel
    assert (wheel["file"], wheel["core"]) == (f"triton-9.1.0+cu118-{TAG}.whl", "wheel")
    assert "no wheel of triton==9.1.5" in run("build", "--from", "triton==9.1.5", "--cuda", "11.8", expect=3).err

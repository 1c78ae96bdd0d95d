"""Shared `[source]` profiles."""

from pathlib import Path

import pytest

from tritonpack._catalog.catalog import BUILT_IN, Catalog

from ...support import world
from ...support.cli import run

RECIPE = Path("own/fork.toml")
HEAD = world.RECIPE.replace("layout", 'repository = "../repository"\ntag = "v9"\nlayout')


def write(source, **profiles):
    Path("own/profiles").mkdir(parents=True)
    for name, text in profiles.items():
        Path(f"own/profiles/{name}.toml").write_text(f"schema = 1\n[source]\n{text}", encoding="utf-8-sig")
    RECIPE.write_text(f"{HEAD}[source]\n{source}")


def test_a_recipe_is_laid_over_its_profiles_and_those_over_theirs():
    write(
        'profiles = ["ours"]\npins.llvm.value = "aaaa"\nenv.OWN = "recipe"\npythons = ["3.12"]',
        ours='profiles = ["triton-3.5", "clang-20"]\nenv = { OWN = "profile", JSON_SYSPATH = "/j" }\n'
        'inputs = [{ name = "json", path = "json.zip" }, { name = "new", path = "new.zip" }]',
    )
    source, upstream = Catalog(RECIPE).named.recipe.source, Catalog().find("3.6.0").recipe.source
    assert source.env == upstream.env | {"OWN": "recipe", "JSON_SYSPATH": "/j"}
    assert (source.pythons, source.pins["llvm"].value, source.pins["llvm"].file) == (
        ("3.12",),
        "aaaa",
        "cmake/llvm-hash.txt",
    )
    assert [item.name for item in source.inputs] == [*(item.name for item in upstream.inputs), "new"]
    assert [item.path for item in source.inputs if item.name == "json"] == ["json.zip"]


@pytest.mark.parametrize(
    ("source", "ours", "said"),
    [
        (
            'profiles = ["tirton-3.5"]',
            "",
            "fork.toml: source.profiles: there is no profile 'tirton-3.5'.\nhint: Did you",
        ),
        ('profiles = ["../fork"]', "", "there is no profile '../fork'"),
        ('profiles = "ours"', "", "fork.toml: source.profiles: expected a list"),
        ('profiles = ["ours"]', 'profiles = ["ours"]', "'ours' includes itself"),
        ('profiles = ["ours"]', 'imgae = "x"', "ours.toml: source.imgae: unknown key.\nhint: Did you mean 'image'?"),
        ('profiles = ["triton-3.5"]', "", "fork.toml: source.pins.llvm.value: this key is required"),
    ],
)
def test_a_mistake_is_pinned_on_the_file_that_has_it(source, ours, said):
    write(source, ours=ours)
    assert said in run("matrix", "--recipe", RECIPE, expect=2).err


def test_a_built_in_recipe_is_short():
    for path in BUILT_IN.glob("triton-*.toml"):
        assert len(path.read_text().partition("# Measured by")[0].splitlines()) <= 30, path

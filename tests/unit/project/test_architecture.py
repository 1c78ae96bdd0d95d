"""The rules of docs/architecture.md that can be checked automatically."""

import ast
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from ...support.workflow import PROJECT

PACKAGE = PROJECT / "tritonpack"
CONTRACTS = [
    c["name"] for c in tomllib.loads((PROJECT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
]
BREACHES = [
    ("_catalog/pinned.py", "from .._report import writers"),
    ("_wheels/tags.py", "from . import base_wheel"),
    ("_catalog/catalog.py", "import subprocess"),
    ("_triton/compatibility.py", "import pathlib"),
    ("_guest/common/protocol.py", "import requests"),
]


@pytest.mark.parametrize(("contract", "breach"), list(zip(CONTRACTS, BREACHES, strict=True)), ids=CONTRACTS)
def test_each_import_contract_can_be_broken(contract, breach):
    shutil.copytree(PACKAGE, "tritonpack", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(PROJECT / "pyproject.toml", ".")
    with Path("tritonpack", breach[0]).open("a") as module:
        module.write(f"{breach[1]}\n")
    program = Path(sys.executable).with_name("lint-imports")
    said = subprocess.run([program, "--no-cache"], capture_output=True, text=True, env={"COLUMNS": "200"}).stdout
    assert re.findall(r"(?m)^(.+) BROKEN$", said) == [contract]


def test_probes_import_only_the_standard_library_and_what_they_probe():
    imported = set()
    for path in (PACKAGE / "_guest").rglob("*.py"):
        depth = len(path.relative_to(PACKAGE / "_guest").parts)
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 7))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not 0 < node.level <= depth:
                imported.add("." * node.level + (node.module or ""))
    assert {name.partition(".")[0] for name in imported} - sys.stdlib_module_names == {
        "torch",
        "triton",
        "pytest",
        "_pytest",
    }


def test_every_folder_of_the_package_is_in_the_architecture_page():
    page = (PROJECT / "docs/architecture.md").read_text()
    folders = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert folders == set(re.findall(r"(?m)^\| `(_\w+)` \|", page))
    named = re.findall(r"`(_\w+/[\w/]+\.(?:py|toml))`", page)
    assert named and [name for name in named if not (PACKAGE / name).exists()] == []

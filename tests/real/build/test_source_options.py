"""A recipe's source section asks for what its published wheel was made with."""

import re

import pytest

from tritonpack._build.source.linked import CLANG_LLD, PLUGINS, Linked
from tritonpack._catalog.catalog import Catalog

from ...support import published


# The last release by GCC, the last without plugins, and the newest.
@pytest.mark.parametrize("version", ["3.2.0", "3.6.0", Catalog().entries[-1].recipe.version])
def test_the_compiler_and_the_exports_are_upstreams(version, tmp_path):
    entry = Catalog().find(version)
    env = entry.recipe.source.env
    linked = Linked.of(published.triton(version, tmp_path))
    lld = re.findall(r"Linker: LLD (\d+)", " ".join(linked.makers))
    assert any("GCC" in maker for maker in linked.makers)  # At least the start-up files are GCC's.
    assert re.findall(r'"clang-(\d+)"', entry.path.read_text()) == lld
    assert (CLANG_LLD in env, PLUGINS in env) == (bool(lld), linked.loads_plugins)

"""Real wheels of each release still come out of `rebuild` with the hashes that they had."""

import json
import platform
from pathlib import Path

import pytest

from ...released import real_records
from ...support.cli import run

KEPT = sorted(Path(real_records.__file__).parent.glob("*/real/*.json"))


@pytest.mark.parametrize("path", KEPT, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_a_released_record_gives_the_same_bytes(path, tmp_path):
    kept = json.loads(path.read_text())
    real_records.require_same_stripping_tools(kept["record"])
    if platform.python_version() != kept["python"]:
        pytest.skip(f"its modules were compiled against the headers of Python {kept['python']}")
    rebuilt = run("rebuild", real_records.wheel_with_only(kept, tmp_path), "--json").json
    assert rebuilt["rebuilt_sha256"] == kept["sha256"]

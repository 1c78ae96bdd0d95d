"""When a pack gives torch.compile its cache. A real torch does so in benchmarks/packs.py, which needs a GPU."""

import hashlib
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tritonpack._guest.pack_runtime import identity, inputs, pack, start

SAVED = Path("torch", hashlib.sha256(b"saved").hexdigest())


@pytest.fixture
def machine(monkeypatch):
    """A pack in the current folder, made on an H100 with torch 2.11.0, and a torch that notes what it is given."""
    SAVED.parent.mkdir()
    SAVED.write_bytes(b"saved")
    record = {"name": "kernels", "torch": "2.11.0", "measured_on": "H100", "torch_settings": inputs.settings_digest()}
    Path("pack.json").write_text(json.dumps(record))
    monkeypatch.setitem(sys.modules, "triton", SimpleNamespace())
    monkeypatch.setattr(os, "environ", dict(os.environ))
    machine = SimpleNamespace(loaded=[], gpu_model="H100", __version__="2.11.0", compile_fx=lambda graph: graph)
    machine.compiler = SimpleNamespace(load_cache_artifacts=machine.loaded.append)
    monkeypatch.setitem(sys.modules, "torch", machine)
    monkeypatch.setattr(pack, "FOLDER", ".")
    monkeypatch.setattr(start, "_TORCH_CACHE", "torch")
    monkeypatch.setattr(identity, "gpu_model", lambda: machine.gpu_model)
    monkeypatch.setenv("TRITONPACK_PACKS", "log")
    start.patch_inductor(machine)
    return machine


def test_it_is_given_once_to_each_folder_that_the_program_chooses(machine, monkeypatch):
    assert machine.loaded == []
    for folder in ("first", "first", "second"):
        monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", folder)
        assert machine.compile_fx("graph") == "graph"
    assert machine.loaded == [b"saved", b"saved"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda machine: setattr(machine, "gpu_model", "H200"), "only for torch 2.11.0 on H100"),
        (lambda machine: setattr(machine, "__version__", "2.12.0"), "only for torch 2.11.0 on H100"),
        (lambda machine: SAVED.write_bytes(b"cut"), "is damaged"),
        (lambda machine: os.environ.update(TRITON_F32_DEFAULT="ieee"), "other variables"),
    ],
    ids=["gpu_model", "torch", "damage", "variable"],
)
def test_anything_else_means_an_ordinary_compile(machine, change, said, capsys):
    change(machine)
    assert machine.compile_fx("graph") == "graph"
    assert machine.loaded == []
    assert said in capsys.readouterr().err

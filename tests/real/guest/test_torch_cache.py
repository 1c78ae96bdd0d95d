"""What a pack takes of torch.compile's cache, with a real torch on the CPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tritonpack._resources import PACKAGE

PROGRAM = """
import json, sys

if sys.argv[1] == "guarded":
    sys.path.append(sys.argv[2])
    from _guest.rehearsal import events, torch_cache
    events.note = lambda text: print(text, file=sys.stderr)
    torch_cache.keep_source_out()

import torch, triton
from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table
from torch.compiler._cache import CacheArtifactManager

def model(x):
    return (x.sin() * 3).sum()  # Trade secret of the model.

@triton.autotune([triton.Config({})], key=[])
@triton.jit
def own(x):
    pass  # Trade secret of the kernel.

torch.compile(model)(torch.ones(4, requires_grad=True)).backward()
# A graph with such a kernel needs a GPU. torch notes the kernel's text in this form beside the graph's key.
kernel_side_table.add_kernel(own)
CacheArtifactManager.record_artifact("aot_autograd", "key", repr(own.fn.src).encode())
saved, summary = torch.compiler.save_cache_artifacts()
secrets = [word for word in ("model", "kernel") if f"secret of the {word}".encode() in saved]
print(json.dumps({"secrets": secrets, "graphs": len(summary.inductor_artifacts)}))
"""


@pytest.fixture
def save_cache(installed_torch, installed_triton):
    Path("program.py").write_text(PROGRAM)
    paths = os.pathsep.join(map(str, (installed_torch, installed_triton("3.6.0"))))

    def save(mode):
        env = {**os.environ, "PYTHONPATH": paths, "TORCHINDUCTOR_CACHE_DIR": os.path.abspath(mode)}
        done = subprocess.run([sys.executable, "program.py", mode, PACKAGE], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout), done.stderr

    return save


def test_the_graphs_are_kept_and_the_source_text_is_not(save_cache):
    assert save_cache("plain")[0] == {"secrets": ["model", "kernel"], "graphs": 2}
    saved, said = save_cache("guarded")
    assert saved == {"secrets": [], "graphs": 2}
    assert said.count("A graph was left out") == 1

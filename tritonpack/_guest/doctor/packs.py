"""What decides whether packs can be used here. Steps: `started`, `triton`, and any target, such as `sm_90`."""

import sys
from typing import Any

from ..common import loading
from ..common.job import Job
from ..common.protocol import serve
from ..pack_runtime import identity

_WARP_SIZE = 32


def run_step(job: Job, step: str) -> Any:
    """The packs that were imported at startup, or the digest of Triton or of a target's ptxas, as in pack.json."""
    if step == "started":
        return [name for name in job["packs"] if name in sys.modules]
    loading.load(job)
    if step == "triton":
        return identity.triton_digest()
    target = loading.import_module("backends.compiler").GPUTarget("cuda", int(step[len("sm_") :]), _WARP_SIZE)
    return identity.digest(loading.import_module("compiler.compiler").make_backend(target).hash())


if __name__ == "__main__":
    serve(run_step)

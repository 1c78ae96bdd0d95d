"""A probe that describes an interpreter's torch."""

import importlib
from importlib import metadata, util
from typing import Any, Dict, Optional

from ..common.job import Job
from ..common.protocol import serve


def run_step(job: Job, step: str) -> Optional[Dict[str, Any]]:
    """torch's version, its CUDA, the GPUs that it has code for, and its requirements. None if there is no torch."""
    if util.find_spec("torch") is None:
        return None
    torch = importlib.import_module("torch")
    installed = next(iter(metadata.distributions(name="torch")), None)
    return {
        "version": str(torch.__version__),
        "cuda": torch.version.cuda,
        "architectures": torch.version.cuda and torch._C._cuda_getArchFlags(),
        "requirements": getattr(installed, "requires", None) or [],
    }


if __name__ == "__main__":
    serve(run_step)

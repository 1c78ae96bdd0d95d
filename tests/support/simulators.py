"""Simulated drivers for programs that run outside any rehearsal."""

import json
from pathlib import Path

from tritonpack._catalog.catalog import Catalog
from tritonpack._simulator.gpu_models import describe_gpu
from tritonpack._simulator.machine import Simulator, newest_driver
from tritonpack._triton.platform import Platform


def job_of(gpu):
    folder = Path("drivers", gpu).absolute()
    if not folder.exists():
        folder.mkdir(parents=True)
        catalog = Catalog()
        simulator = Simulator(
            folder, Platform.running(), newest_driver(catalog), describe_gpu(gpu, catalog).description
        )
        simulator.allow_linking()
        (folder / "job").write_text(json.dumps(simulator.job))
    return folder / "job"

"""Reports of rehearsals, made up for the tests of what reads them."""

from pathlib import Path

from tritonpack._kernels.rehearse.schema import FewerStages, Problem, RehearsalReport, RehearsedGpu, Run, Variant
from tritonpack._report.results import SourceLocation

from . import cubins
from .wheels import ROOT

PRODUCTS = {"4090": "NVIDIA RTX 4090"}
# The start of a program that launches kernels with no torch.
PREAMBLE = """
import triton, triton.language as tl

class Tensor:
    dtype = tl.float16
    data_ptr = lambda self: 256
"""


def variant(kernel="matmul", gpu="RTX 4090", **fields):
    usual = {
        "triton": "3.6.0",
        "status": "ok",
        "num_warps": 8,
        "num_stages": 4,
        "constants": {"BM": "128", "BN": "256", "BK": "64"},
        "arguments": {"a": "*fp16"},
        "source": SourceLocation("kernels.py", 14),
        "launched_from": SourceLocation("tests/test_mm.py", 31),
    }
    return Variant(kernel=kernel, gpu=gpu, **usual | fields)


def too_big(kernel="matmul", gpu="RTX 4090", needs=147456, **fields):
    problem = Problem(kind="resources", error="out of resource", resource="shared memory", needs=needs, allowed=101376)
    usual = {"status": "fail", "problem": problem, "fits_with": FewerStages(num_stages=3, shared_memory=98304)}
    return variant(kernel, gpu, **usual | fields)


def uncompiled(kernel="matmul", gpu="RTX 4090", error="at 3:4:\nno such type", **fields):
    return variant(kernel, gpu, **{"status": "fail", "problem": Problem(kind="compile", error=error)} | fields)


def report(*variants, command=("pytest",), **of_each_run):
    """A report with a run for each GPU and Triton of the variants."""
    gpus = list(dict.fromkeys(one.gpu for one in variants)) or ["T4"]
    tritons = list(dict.fromkeys(one.triton for one in variants)) or [""]
    runs = [Run(gpu=gpu, triton=triton, **of_each_run) for triton in tritons for gpu in gpus]
    fails = any(one.status == "fail" for one in variants) or runs[0].problem or runs[0].broken_tests
    return RehearsalReport(
        ok=not fails,
        command=list(command),
        gpus=[_gpu(name) for name in gpus],
        runs=runs,
        variants=list(variants),
    )


def _gpu(name):
    product = PRODUCTS.get(name, f"NVIDIA {name}")
    return RehearsedGpu(name=name, product=product, target="sm_89", multiprocessors=1, shared_memory_limit=101376)


def loadable(wheel):
    """A tiny wheel whose launches give the driver a whole cubin, as a rehearsal's driver demands."""
    wheel.files[f"{ROOT}/cubins.py"] = Path(cubins.__file__).read_bytes()
    make = "from .cubins import cubin; image = cubin(self.get_current_target().arch, name=name)"
    wheel.edit(f"{ROOT}/driver.py", "cuda, module, function =", f"{make}; cuda, module, function =")
    return wheel.edit(f"{ROOT}/driver.py", "byref(module), cubin)", "byref(module), image)")

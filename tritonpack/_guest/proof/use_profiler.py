"""Start the profiler as far as it goes with no GPU: until CUPTI is loaded and finds no driver."""

import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from typing import List

from ..common import loading
from ..common.protocol import Job
from ..common.stubs import CurrentGpu
from ..cuda.machine import StandInMachine
from .extras import NotTriedError, has_part, new_folder, release

_FIRST_TO_USE_ITS_OWN_CUPTI = (3, 3)
_BLACKWELL = 100
_REFUSED_BY_CUPTI = re.compile(r"Failed to execute cupti\w+")
_LOADED_CUPTI = re.compile(r" (/.*/libcupti\.so[\d.]*)$", re.MULTILINE)


def use(job: Job, machine: StandInMachine, gpu: str) -> str:
    """A CUPTI from this machine's toolkit does not count."""
    if not has_part("profiler"):
        raise NotTriedError("this Triton has no profiler")
    loading.part("profiler")
    if not gpu:
        raise NotTriedError("it imports, but can be started only for one of NVIDIA's GPUs")
    if os.name == "nt" or job["emulated"]:
        raise NotTriedError("it imports, but is not started on Windows or under an emulator")
    if not has_part("profiler.profile"):
        raise NotTriedError("it imports, but is not Proton, which alone can be started")
    if release() < _FIRST_TO_USE_ITS_OWN_CUPTI:
        reason = "it imports, but this Triton takes CUPTI from a CUDA toolkit, so it is not started"
        raise NotTriedError(reason)
    return "it imports, and starting it loads %s" % " and ".join(_start_with_each_cupti(job))


def _start_with_each_cupti(job: Job) -> List[str]:
    """The CUPTI for the current GPU, and then the one for Blackwell if that is another."""
    if not _has_cupti_for_blackwell():
        return [_start(job, CurrentGpu.capability)]
    # A process loads CUPTI once, so one of the two needs a copy of this process, made beforehand.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as copy:
        for_blackwell = copy.submit(_start, job, _BLACKWELL).result()
    for_current_gpu = _start(job, CurrentGpu.capability)
    if for_current_gpu == for_blackwell:
        return [for_current_gpu]
    return [for_current_gpu, for_blackwell]


def _has_cupti_for_blackwell() -> bool:
    knobs = loading.first_part("knobs")
    return knobs is not None and hasattr(knobs.proton, "cupti_lib_blackwell_dir")


def _start(job: Job, capability: int) -> str:
    """Start the profiler for a GPU, and return where in the wheel the CUPTI that it loaded is."""
    CurrentGpu.capability = capability
    try:
        loading.part("profiler").start(os.path.join(new_folder(job), "profile"))
    except RuntimeError as error:
        if not _REFUSED_BY_CUPTI.search(str(error)):
            raise
    site = os.path.realpath(job["site"])
    for path in _loaded_cuptis():
        if path.startswith(site + os.sep):
            return os.path.relpath(path, site)
    raise RuntimeError("starting the profiler loaded no CUPTI from the wheel")


def _loaded_cuptis() -> List[str]:
    with open("/proc/self/maps", "rb") as maps:
        return _LOADED_CUPTI.findall(os.fsdecode(maps.read()))

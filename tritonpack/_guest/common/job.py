"""The jobs that tritonpack sends as JSON to another interpreter. Both sides import these types."""

import sys
from typing import Any, Mapping, Sequence

if sys.version_info >= (3, 8):
    from typing import TypedDict
else:

    class TypedDict(dict):
        """Python 3.7 lacks this class, which matters only to a type checker."""

        def __init_subclass__(cls, total=True):
            pass


# The fields of a `GpuDescription`.
Gpu = Mapping[str, Any]


class DriverJob(TypedDict, total=False):
    """The simulated driver. A job for a real GPU has none of these keys."""

    libcuda: str
    exports: Sequence[str]
    cuda_version: int  # 12040 for 12.4
    driver_version: str
    gpu: Gpu
    gpu_count: int


class TritonJob(TypedDict, total=False):
    """The Triton to import: the one in `site`, or else the installed one."""

    package: str
    site: str
    stub_packages: Sequence[str]  # The packages that get a stub if they are not installed.


class WindowsSettings(TypedDict):
    """The home folder of a probe on Windows, and the folders in which it logs headers and calls of ptxas."""

    home: str
    includes: str
    assembled: str
    wine: bool


class Job(DriverJob, TritonJob, total=False):
    """What a probe is given. `Probe.run` sets the first three keys."""

    steps: Sequence[str]
    folder: str  # The folder for the results and logs.
    cwd: str
    journal: str  # While this file grows, the probe has not hung.

    # For `proof/`.
    standalone: bool
    emulated: bool
    windows: WindowsSettings
    c_compiler: Sequence[str]
    header: str  # The path of cuda.h within `site`.
    library: str  # A libcuda to try loading.
    script: Sequence[str]  # The argv of a user's script.
    cached: Sequence[str]  # The IR files in a user's cache.

    # For `doctor/`.
    packages: Sequence[str]  # To locate without importing.
    packs: Sequence[str]
    torch: str  # The folder of the installed package.
    triton: str  # The folder of the installed Triton.
    safe: bool  # Whether Triton's files may be run.


class RehearsalJob(DriverJob, TritonJob, total=False):
    """What every Python process in one round of a rehearsal is given."""

    packing: bool
    only_fills_cache: bool  # Going ahead of the compiles then costs no second run.
    compile_only: bool
    packages_to_locate: Sequence[str]
    # What a child process needs in its environment to join the rehearsal.
    variables: Mapping[str, str]
    first_on_paths: Mapping[str, str]

    events: str
    scratch: str
    cache: str  # The prefix of the folders of kernels that may outlast the rehearsal.
    bytecode: str  # The folder for installed packages' bytecode.
    worker_slots: Sequence[str]  # One lock file for each compile that may run at a time.
    compile_seconds: int

    # What the earlier rounds have found.
    forks_for_inductor: bool  # Whether Inductor's compiles, too, are kept from ending their process.
    may_go_ahead: bool  # Whether launches may stop waiting for the compiler.
    tries_new_errors: bool  # Whether an error from a new call site is raised to the program.
    unhandled: Sequence[str]  # The call sites of errors that the program does not handle.
    handled: Sequence[str]
    crashing: Sequence[str]  # The keys of variants that crash the compiler.
    seen_tests: Sequence[str]

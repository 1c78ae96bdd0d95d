"""The edit that lets Triton 3.4 to 3.6 launch on a driver without cuLaunchKernelEx.

Their launcher looks that call up at run time and jumps to the result unchecked. The edit gives it
a function of the same shape to use where the lookup fails.
"""

NAME = "launch-fallback"
FILE = "backends/nvidia/driver.py"
_LOOKUP = "= getLaunchKernelExHandle();"
_LAUNCHER = "static void _launch("

# The GIL is not held here. The launcher checks for a Python error once it has the GIL again.
_FALLBACK = """\
// Added by tritonpack, for drivers that have no cuLaunchKernelEx.
static CUresult tritonpack_launch(const CUlaunchConfig *c, CUfunction kernel, void **arguments, void **extra) {
  int cooperative = 0;
  for (unsigned i = 0; i < c->numAttrs; i++) {
    if (c->attrs[i].id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
      cooperative = 1;
    } else if (c->attrs[i].id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      // A dependent launch may simply wait for its stream. A cluster has no such stand-in.
      PyGILState_STATE gil = PyGILState_Ensure();
      PyErr_SetString(PyExc_RuntimeError,
                      "This kernel needs a cluster launch (num_ctas > 1), which this NVIDIA driver does not have. "
                      "Use num_ctas=1, or driver 520 or newer.");
      PyGILState_Release(gil);
      return CUDA_SUCCESS;
    }
  }
  if (cooperative)
    return cuLaunchCooperativeKernel(kernel, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, c->blockDimY,
                                     c->blockDimZ, c->sharedMemBytes, c->hStream, arguments);
  return cuLaunchKernel(kernel, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, c->blockDimY, c->blockDimZ,
                        c->sharedMemBytes, c->hStream, arguments, extra);
}

static cuLaunchKernelEx_t tritonpack_choose_launch(void) {
  void *newer = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuLaunchKernelEx");
  return newer ? (cuLaunchKernelEx_t)newer : tritonpack_launch;
}

"""


_ON_LINUX = 'dlsym(dlopen("libcuda.so.1", RTLD_LAZY), '
_ON_WINDOWS = 'GetProcAddress(LoadLibraryA("nvcuda.dll"), '


def replacements(windows: bool = False) -> tuple[tuple[str, str], ...]:
    """Each old text and its new one."""
    source = _FALLBACK
    if windows:
        source = source.replace(_ON_LINUX, _ON_WINDOWS)
    # The launcher's source is a Python f-string, in which braces are doubled.
    source = source.replace("{", "{{").replace("}", "}}")
    return (
        (_LAUNCHER, source + _LAUNCHER),
        (_LOOKUP, "= tritonpack_choose_launch();"),
    )


def applies_to(text: str) -> bool:
    """Whether a driver.py has each anchor exactly once."""
    return all(text.count(old) == 1 for old in (_LAUNCHER, _LOOKUP))

"""AMD's GPUs, and the files that Triton's backend for them needs."""

from .platform import Gpu, Vendor

# AMD's GPUs, and the files that Triton's backend for them needs.
GPUS = tuple(Gpu(Vendor.AMD, number) for number in (0x90A, 0x942, 0x950, 0x1100, 0x1201))
BACKEND = "backends/amd"
# Triton 2 was built for one vendor or the other. AMD's builds keep their files here.
OLD_BACKEND = "third_party/rocm"
DEVICE_LIBRARIES = ("ocml.bc", "ockl.bc")
# Compiled, with that header, before the first launch.
DRIVER_FILES = ("driver.c", "include/hip/hip_runtime.h")
CODE_GENERATOR = "libtriton_amd_codegen.so"
LINKER = "llvm/bin/ld.lld"

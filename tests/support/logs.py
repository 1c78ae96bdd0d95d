"""A sample line for each rule of `explain`, and whole tracebacks to put them in."""

import io
import re

from tritonpack._explain import explain

LINES = {
    "libcuda.not-linkable": "/usr/bin/ld: cannot find -lcuda: No such file or directory",
    "libcuda.not-found": "FileNotFoundError: [Errno 2] No such file or directory: '/sbin/ldconfig'",
    "libcuda.wrong-library": "ImportError: /c/cuda_utils.so: undefined symbol: cuModuleGetFunction",
    "payload.ptxas-missing": "RuntimeError: Cannot find ptxas",
    "payload.ptxas-blackwell-missing": "RuntimeError: Cannot find ptxas-blackwell",
    "payload.libdevice-missing": "Can't find libdevice at neither /a nor /b",
    "payload.header-missing": "/tmp/build/main.c:2:10: fatal error: cuda.h: No such file or directory",
    "payload.header-too-old": "main.c:9:3: error: unknown type name \u2018CUtensorMap\u2019",
    "payload.ptxas-not-executable": r"PermissionError: [Errno 13] Permission denied: 'C:\\Users\\José\\bin\\ptxas.exe'",
    "payload.ptxas-wrong-cpu": "OSError: [Errno 8] Exec format error: '/v/triton/backends/nvidia/bin/ptxas'",
    "metadata.setuptools": "ModuleNotFoundError: No module named 'setuptools'",
    "metadata.invalid": "ERROR: Invalid requirement: 'triton==3.0.0+git1+git1'",
    "metadata.hash-mismatch": "ERROR: THESE PACKAGES DO NOT MATCH THE HASHES FROM THE REQUIREMENTS FILE.",
    "compiler.missing": "RuntimeError: Failed to find C compiler. Please specify via CC environment variable.",
    "compiler.python-h": "C:/Temp/main.c:14: error: include file 'Python.h' not found",
    "compiler.incomplete": "/usr/bin/ld: cannot find crti.o: No such file or directory",
    "compiler.failed": "CalledProcessError: Command '['gcc', '-shared', '-fPIC']' returned non-zero exit status 1.",
    "ptxas.too-old": "ptxas fatal   : Value 'sm_121a' is not defined for option 'gpu-name'",
    "ptxas.too-old-for-triton": "ptxas fatal   : Unknown option '-regAllocOptLevel'",
    "ptxas.too-new": "ptxas x.ptx, line 5; fatal   : Unsupported .version 8.6; current version is '8.5'",
    "triton.too-old-for-gpu": 'Assertion `false && "computeCapability not supported"\' failed.',
    "torch.mismatch": "ImportError: cannot import name 'triton_key' from 'triton.compiler.compiler'",
    "torch.no-triton": "RuntimeError: Cannot find a working triton installation.",
    "cache.noexec": "ImportError: /tmp/c/launcher.so: failed to map segment from shared object",
    "cache.nfs": "OSError: [Errno 116] Stale file handle",
    "cache.unusable": "PermissionError: [Errno 13] Permission denied: '/.triton'",
    "cache.stale": "SystemError: PY_SSIZE_T_CLEAN macro must be defined for '#' formats",
    "source.llvm-download": "error: HTTP Error 409: Public access is not permitted on this storage account.",
    "source.no-network": "error: <urlopen error [Errno -3] Temporary failure in name resolution>",
    "source.out-of-memory": "c++: fatal error: Killed signal terminated program cc1plus",
    "install.no-wheel": "ERROR: No matching distribution found for triton==3.1.0",
    "install.two-owners": "ImportError: cannot import name 'Language' from 'triton.backends.compiler' (/v/compiler.py)",
    "install.no-backend": "RuntimeError: 0 compatible backends for target (cuda) ([]). There should only be one.",
    "install.torchtriton": "Collecting torchtriton",
    "driver.too-old": "RuntimeError: Triton Error [CUDA]: device kernel image is invalid",
    "launch.rejected": "RuntimeError: Triton Error [CUDA]: invalid argument",
    "runtime.too-old": "ImportError: /c/lib/libstdc++.so.6: version `GLIBCXX_3.4.30' not found",
    "runtime.glibc-too-old": "ImportError: /lib64/libc.so.6: version `GLIBC_2.34' not found",
    "not-triton.nvfuser": "RuntimeError: Merging IterDomains requires that their iteration types match. Outer: iS284",
    "toolkit.header-missing": "ext.cpp:1:10: fatal error: cuda.h: No such file or directory",
    "driver.absent": "ImportError: libcuda.so.1: cannot open shared object file: No such file or directory",
    "driver.no-launch-call": "ImportError: /c/cuda_utils.so: undefined symbol: cuLaunchKernelEx",
    "compiler.python-lib": "LINK : fatal error LNK1104: cannot open file 'python312.lib'",
    "compiler.too-old": "main.c:40:3: error: 'for' loop initial declarations are only allowed in C99 mode",
    "compiler.not-gcc": "nvc-Error-Unknown switch: -Wno-psabi",
    "compiler.no-cxx": "InvalidCxxCompiler: No working C++ compiler found in torch._inductor.config.cpp.cxx",
    "compiler.nvcc-denied": "PermissionError: [Errno 13] Permission denied: 'nvcc'",
    "windows.vc-runtime": "ImportError: DLL load failed while importing libtriton: it did not start.",
    "windows.module-does-not-load": "ImportError: DLL load failed while importing cuda_utils: no such module.",
    "windows.no-msvc": "RuntimeError: Compiler: cl is not found.",
    "windows.old-msvc": "__triton_launcher.c(99): error C2059: syntax error: '}'",
    "windows.cache-rename": r"FileExistsError: [WinError 183] exists: 'T:\\torchinductor_a\\1.tmp' -> 'T:\\b'",
    "windows.long-path": "FileNotFoundError: [WinError 206] too long",
    "ptxas.older-than-ptx": "ptxas x.ptx, line 5; fatal   : Unsupported .version 8.4; current version is '7.8'",
    "install.not-on-this-index": "ERROR: No matching distribution found for pytorch-triton-rocm==3.1.0",
    "install.wrong-wheel": "ERROR: triton-3.2.0-cp39-cp39-linux_x86_64.whl is not a supported wheel on this platform.",
    "install.absent": "ModuleNotFoundError: No module named 'triton'",
    "install.shadowed": "AttributeError: module 'triton' has no attribute 'jit'",
    "install.broken": "ModuleNotFoundError: No module named 'triton._C.libtriton'",
    "install.leftover": "ImportError: cannot import name 'intel' from 'triton._C.libtriton'",
    "language.no-such-name": "AttributeError: module 'triton.language' has no attribute 'arrange'",
    "library.mismatch": "ModuleNotFoundError: No module named 'triton.ops'",
    "library.triton-kernels": "ModuleNotFoundError: No module named 'triton_kernels.routing'",
    "torch.cpu-only": "AssertionError: Torch not compiled with CUDA enabled",
    "torch.lacks-gpu": "RuntimeError: CUDA error: no kernel image is available for execution on the device",
    "torch.driver-too-old": "RuntimeError: The NVIDIA driver on your system is too old (found version 11040).",
    "gpu.too-old": "RuntimeError: Found a GPU which is too old to be supported by the triton GPU compiler",
    "gpu.lacks-feature": "ptxas x.ptx, line 9; error   : Feature '.bf16' requires .target sm_80 or higher",
    "gpu.lacks-fp8": 'ValueError("type fp8e4nv not supported in this architecture.")',
    "gpu.out-of-tensor-memory": "OutOfResources: out of resource: tensor memory, Required: 704, Hardware limit: 512.",
    "inductor.choice-ignored": "Ignoring this choice.",
    "inductor.header-missing": "CppCompileError: main.cpp:20:10: fatal error: cuda.h: No such file or directory",
    "gpu.out-of-resources": "OutOfResources: out of resource: shared memory, Required: 2, Hardware limit: 1.",
    "launch.failed": "RuntimeError: Triton Error [CUDA]: an illegal memory access was encountered",
    "launch.host-pointer": "ValueError: Pointer argument (at 2) cannot be accessed from Triton (cpu tensor?)",
    "raised.no-reason": "triton.compiler.errors.CompilationError: at 3:4:",
    "raised.triton": "triton.runtime.errors.AutotunerError: nothing is left to try",
    "raised.inductor": "torch._inductor.exc.InductorError: KeyError: 'op7'",
    "compile.ptxas-rejected": "ptxas /tmp/k.ptx, line 41; error   : Unknown symbol 'spare'",
    "compile.block-pointers": "NotImplementedError: Block pointers have been removed",
    "compile.while-serving": "Triton kernel JIT compilation during inference: scale_kernel.",
    "pack.miss": "MissError: TRITONPACK_PACKS=strict, and no pack has this variant of matmul",
    "launch.no-allocator": "RuntimeError: no allocator was set. Use triton.set_allocator",
    "library.plugin": "LLVM ERROR: Failed to load plugin from path: /p.so. Error: Wrong TRITON version on plugin '/p'.",
    "install.other-vendor": 'File "/opt/triton/backends/ascend/compiler.py", line 7, in lower',
    "compile.ptxas-failed": "RuntimeError: `ptxas` failed with error code 1:",
    "compile.lowering-failed": "RuntimeError: PassManager::run failed",
    "rocm.wrong-triton": "Radeon: ptxas fatal   : Value 'sm_110' is not defined for option 'gpu-name'",
    "rocm.no-linker": "Exception: ROCm linker /opt/rocm/llvm/bin/ld.lld not found",
    "rocm.no-runtime": "RuntimeError: cannot locate libamdhip64.so after attempted paths []",
    "rocm.unsupported-gpu": "RuntimeError: HIP error: invalid device function",
    "xpu.no-level-zero": "main.cpp:9:10: fatal error: level_zero/ze_api.h: No such file or directory",
    "cache.file-gone": "FileNotFoundError: [Errno 2] No such file or directory: '/h/.triton/cache/K/add.cubin'",
    "system.no-user": "KeyError: 'getpwuid(): uid not found: 1234'",
    "payload.import-library-missing": "LINK : fatal error LNK1181: cannot open input file 'cuda.lib'",
    "library.numpy-too-new": "InterpreterError: TypeError('only 0-dimensional arrays can be converted to scalars')",
    "library.another-llvm": ": CommandLine Error: Option 'debug-counter' registered more than once!",
    "triton.no-dot-for-gpu": "Unsupported conversion from f16 to f16",
    "compile.no-source": "ValueError: @jit functions should be defined in a Python file",
}
SITE = "/opt/app/lib/python3.11/site-packages"
_WORDS = {
    "version": "8.4",
    "version2": "7.8",
    "number": "13",
    "number2": "4",
    "target": "121a",
    "name": "spare",
    "module": "spare",
}


def explained(text):
    return explain(io.BytesIO(text.encode()), "sh")


def ids(text):
    return [finding.id for finding in explained(text).findings]


def frame(path, source="result = step(*arguments)"):
    """One frame as Python 3.11 prints it."""
    return f'  File "{path}", line 41, in step\n    {source}\n    {"^" * len(source)}\n'


def traceback(error, *frames):
    """A traceback whose last frame quotes the statement that raised the error, and so its very words."""
    raising = frame(f"{SITE}/helpers/inner.py", f"raise failure({error})")
    return f"Traceback (most recent call last):\n{frame('/work/train.py')}{''.join(frames)}{raising}{error}\n"


def text_for(template):
    """Text that a template of rules.toml is meant to match."""
    filled = re.sub(r"\{(\w+)\}", lambda word: _WORDS[word.group(1)], template)
    return filled.replace("*", "x")

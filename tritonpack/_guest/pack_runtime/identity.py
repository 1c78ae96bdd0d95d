"""What decides whether a pack can be used. Making a pack and loading one both run this code."""

import ctypes
import hashlib
import importlib
import inspect
import sys
from typing import Any, Dict, NamedTuple, Optional, Sequence, Tuple

_NAME_BYTES = 256


class Request(NamedTuple):
    """The parts of a variant's key that tell why it differs. `assembler` and `source` are digests."""

    kernel: str
    source: str
    target: str
    assembler: str


def digest(*parts: object) -> str:
    """A short hash of these values."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def triton_key_function() -> Any:
    """What gives Triton its hash of libtriton and the compiler's Python files, which is in all its keys."""
    module = importlib.import_module("triton.runtime.cache")
    if not hasattr(module, "triton_key"):  # Through 3.4.
        module = importlib.import_module("triton.compiler.compiler")
    return module.triton_key


def triton_digest() -> str:
    """A short form of Triton's own hash."""
    return digest(triton_key_function()())


def current_request() -> Optional[Request]:
    """The variant that Triton is asking its cache for. It tells the cache only a hash."""
    names = locals_of("compile", "src", "backend", "target")
    if names is None:
        return None
    kernel = getattr(names["src"], "fn", None)
    return Request(
        kernel=names["src"].name,
        source=digest(getattr(kernel, "cache_key", "")),
        target="sm_%s" % names["target"].arch,
        assembler=digest(names["backend"].hash()),
    )


def tuning_key(tuner: Any) -> Any:
    """The key for which an autotuner is about to choose, or None if it is not choosing."""
    names = locals_of("run", "self", "key")
    if names is None or names["self"] is not tuner:
        return None
    return names["key"]


def tuned_call() -> Tuple[Sequence[Any], Dict[str, Any]]:
    """The arguments with which the autotuner that is choosing was called."""
    names = locals_of("run", "key", "args", "kwargs")
    assert names is not None
    return names["args"], names["kwargs"]


def tuning_digest(tuner: Any, key: Any, configs: Sequence[Any]) -> str:
    """A digest of one choice among these configurations, on this very GPU model."""
    kernel = tuner.fn
    while not hasattr(kernel, "cache_key"):
        kernel = kernel.fn
    return digest(triton_digest(), gpu_model(), kernel.cache_key, key, [str(config) for config in configs])


def choice_text(number: int, config: Any) -> str:
    """An autotuner's choice as a pack stores it."""
    return "%d %s" % (number, config)


def gpu_model() -> str:
    """The name of the current GPU."""
    if "torch" in sys.modules:  # Triton would ask torch too, but only after compiling a C module.
        ordinal = sys.modules["torch"].cuda.current_device()
    else:
        ordinal = importlib.import_module("triton.runtime").driver.active.get_current_device()
    driver = ctypes.CDLL("libcuda.so.1")
    device = ctypes.c_int()
    name = ctypes.create_string_buffer(_NAME_BYTES)
    if driver.cuDeviceGet(ctypes.byref(device), ordinal) or driver.cuDeviceGetName(name, _NAME_BYTES, device):
        raise OSError("the driver does not name its GPU")
    return name.value.decode()


def locals_of(function: str, *names: str) -> Optional[Dict[str, Any]]:
    """The locals of the innermost frame that runs `function` and has all of `names`, or None."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == function and all(name in frame.f_locals for name in names):
            return dict(frame.f_locals)
        frame = frame.f_back
    return None

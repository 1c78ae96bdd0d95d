"""What decides whether a packed graph of torch.compile's can be used. Making a pack and loading one both run this.

torch has two caches. AOTAutograd's holds what was traced, and names the graphs in Inductor's, which hold the code.
Neither holds Dynamo's work, so every guard of Dynamo's is made anew in the program.
"""

import importlib
import os
import re
import sys
from typing import Any, Callable, Dict, Iterable, Optional

from . import identity, inputs

COMPILER = "torch._inductor.compile_fx"
CODE_CACHE = "torch._inductor.codecache"
TRACE_CACHE = "torch._functorch._aot_autograd.autograd_cache"
AUTOTUNERS = "torch._inductor.runtime.triton_heuristics"
KEY_FUNCTIONS = {CODE_CACHE: "compiled_fx_graph_hash", TRACE_CACHE: "autograd_cache_key"}
DEVICE = "the index of its GPU"

_DEFAULT_CXX = (None, "g++")
_PART = re.compile(r"\[(\w+)\] (.+?): ")
_PTXAS = "TRITON_PTXAS_PATH"
_WARP_SIZE = 32
_ATTENTION_BACKENDS = ("flash", "mem_efficient", "math", "cudnn")
_NAME = "_triton_pack_name"

_notes_outside_dynamo: Dict[str, Any] = {}


def key_without_cxx(key_function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """torch's key for a graph, and its parts, as if CXX were not set. A graph holds C++ only as source text."""
    config = sys.modules["torch._inductor.config"]
    if config.cpp.cxx == _DEFAULT_CXX:
        return key_function(*args, **kwargs)
    with config.patch({"cpp.cxx": _DEFAULT_CXX}):
        return key_function(*args, **kwargs)


def parts_of(debug_lines: Iterable[str], example_inputs: Iterable[Any]) -> Dict[str, str]:
    """The hash of each part of a key, by its name, such as "example_inputs[0]".

    A tensor's hash is followed by its type and shape.
    The part `DEVICE` is a number, or is empty if no input is on a GPU.
    """
    tensor_class = sys.modules["torch"].Tensor
    tensors = {"example_inputs[%d]" % n: one for n, one in enumerate(example_inputs) if isinstance(one, tensor_class)}
    parts = {part.group(2): part.group(1)[:8] for part in map(_PART.match, debug_lines) if part}
    for name in tensors.keys() & parts.keys():
        parts[name] += " %s%s" % (str(tensors[name].dtype).rpartition(".")[2], list(tensors[name].shape))
    devices = (tensor.device.index for tensor in tensors.values() if tensor.is_cuda)
    return {DEVICE: str(next(devices, "")), **parts}


def choose_ptxas() -> None:
    """Choose torch's ptxas at every compile. torch does so only where its workers were not ready in time."""
    tasks = importlib.import_module("torch._inductor.runtime.compile_tasks")
    before = os.environ.get(_PTXAS)
    if hasattr(tasks, "_set_triton_ptxas_path"):
        tasks._set_triton_ptxas_path()
    # After a kernel of the program's own, Triton would keep the other ptxas's version in its keys.
    version: Any = getattr(sys.modules.get("triton.backends.nvidia.compiler"), "get_ptxas_version", None)
    if os.environ.get(_PTXAS) != before and hasattr(version, "cache_clear"):
        version.cache_clear()


def conditions(index: Optional[int]) -> Dict[str, str]:
    """Digests of what a graph's code and cubins were made from, beyond torch's key. An empty one equals nothing."""
    torch = sys.modules["torch"]
    device = torch.device("cuda", torch.cuda.current_device() if index is None else index)
    properties = importlib.import_module("torch._inductor.runtime.hints").DeviceProperties.create(device)
    # Triton's own way to its target would compile a C module.
    target = importlib.import_module("triton.backends.compiler").GPUTarget("cuda", properties.cc, _WARP_SIZE)
    backend = importlib.import_module("triton.compiler").make_backend(target)
    options = backend.parse_options({})
    return {
        "Triton's settings": inputs.compiler_digest(backend, options),
        "ptxas": identity.digest(backend.hash()),
        "libdevice": identity.digest(options.hash()),
        "the GPU's properties": identity.digest(properties._replace(index=None)),
        "torch.backends.cudnn.enabled": identity.digest(torch.backends.cudnn.enabled),
    }


def trace_conditions() -> Dict[str, str]:
    """Digests of the settings that decide what is traced, and that torch's key leaves out."""
    torch = sys.modules["torch"]
    autocast = [(torch.is_autocast_enabled(kind), torch.get_autocast_dtype(kind)) for kind in ("cuda", "cpu")]
    attention = [getattr(torch.backends.cuda, "%s_sdp_enabled" % name)() for name in _ATTENTION_BACKENDS]
    attention += [torch._C._get_sdp_priority_order(), torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()]
    return {
        "autocast's type": identity.digest(autocast),
        "the default type": identity.digest(torch.get_default_dtype()),
        "the backends of attention": identity.digest(attention),
    }


def notes_on_frame() -> Dict[str, Any]:
    """A place for notes on the frame that Dynamo is compiling, which the compile of its backward pass finds again."""
    context = sys.modules["torch._guards"].CompileContext.try_get()
    if context is None:
        return _notes_outside_dynamo
    notes: Dict[str, Any] = vars(context)
    return notes


def remember_name() -> None:
    """Note which function is being compiled, since Dynamo's frame is gone by the time of its backward pass."""
    dynamo = identity.locals_of("_compile", "code", "locals", "compile_id")
    if dynamo is None:
        return
    code = dynamo["code"]
    name = "%s (%s:%d)" % (code.co_name, os.path.basename(code.co_filename), code.co_firstlineno)
    # A module is often compiled through a wrapper, whose own name says nothing.
    module = dynamo["locals"].get("self", dynamo["locals"].get("fn"))
    if isinstance(module, sys.modules["torch"].nn.Module):
        is_dynamos = os.path.basename(os.path.dirname(code.co_filename)) == "_dynamo"
        name = type(module).__name__ if is_dynamos else "%s.%s" % (type(module).__name__, name)
    notes_on_frame()[_NAME] = name


def graph_name(is_backward: bool = False) -> str:
    """The function that is being compiled, such as "forward (model.py:12)"."""
    remember_name()
    name: str = notes_on_frame().get(_NAME, "a graph that was given to Inductor directly")
    if is_backward:
        return "the backward pass of " + name
    return name


def timing_digest(tuner: Any, launcher: Any) -> str:
    """A digest of one configuration of one of Inductor's kernels, on this very GPU model."""
    kernel = (tuner.fn.src, tuner.size_hints, tuner.triton_meta["signature"], tuner.triton_meta["constants"])
    return identity.digest(identity.triton_digest(), identity.gpu_model(), kernel, str(launcher.config))

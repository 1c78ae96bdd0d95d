"""Saving the entries of torch.compile's caches for a pack, or the reason why one is left out."""

import copyreg
import dataclasses
import functools
import hashlib
import io
import os
import pickle
import re
import sys
from typing import Any, Callable, Dict, Mapping, NamedTuple, Optional, Set, Tuple

from ..common.job import RehearsalJob
from ..pack_runtime import constants, graph_identity, identity, imports
from ..pack_runtime.graph_identity import AUTOTUNERS, CODE_CACHE, COMPILER, TRACE_CACHE
from . import compiles, events, foreign_code, source_text, triton_hooks
from .cache import write_atomically
from .compiles import Compile, Padding

_WAS_TUNED = "_tritonpack_tuned"
_LAUNCH = re.compile(r"^ +(?:triton_\w+\.run|(?:\w+ = )?extern_kernels\.\w+)\(", re.MULTILINE)
_CPP_FOR_THIS_CPU = re.compile(rb"at::vec::|#pragma omp")

_TIMED = "Inductor chose its code by timing, as for max-autotune and benchmark_combo_kernel, which needs --on-gpu"
_UNKNOWN = "its compile read a value from the simulated GPU that cannot be checked"
_OWN_SOURCE = "its code quotes the program's source, as it does a Triton kernel of the program's own"
_OWN_CPU = "it has C++ code that was made for this machine's CPU or folders, as for operators on CPU tensors"
_NOT_CACHED = "torch does not cache it, or its caches are turned off"
_NOT_SAVED = "torch did not save it, as it does not if the backward pass never runs"
_ABANDONED = "torch dropped it and began anew, as it does to specialise a float, and no cache keeps such a try"
_OTHER_COMPILER = "the program has changed Triton's compiler"


class _Keyed(NamedTuple):
    """A compile, with the parts of its key, and the `settings` of a trace that its key leaves out."""

    compile: Compile
    parts: Dict[str, str]
    settings: Mapping[str, str] = {}
    padding: Padding = Padding()


def record(job: RehearsalJob) -> None:
    """Watch torch.compile in this process, whenever the program imports it."""
    source_text.hide()
    _Recorder(job).attach()


class _Recorder:
    """Takes the place of the functions by which torch compiles and saves a graph. Each is given the original."""

    def __init__(self, job: RehearsalJob) -> None:
        self._job = job
        self._is_understood = True
        self._code: Optional[Compile] = None
        self._keyed: Dict[str, _Keyed] = {}
        self._saved: Set[str] = set()
        self._last_trace = ""
        self._kernels_of_late_backward = 0

    def attach(self) -> None:
        hook = functools.partial(imports.around, on_missing=self._give_up)
        hook(COMPILER, "compile_fx", self._trace)
        hook(COMPILER, "_compile_fx_inner", self._compile)
        for module, function in graph_identity.KEY_FUNCTIONS.items():
            hook(module, function, functools.partial(self._key, module == TRACE_CACHE))
        hook(TRACE_CACHE, "AOTAutogradCache._lookup", self._look_up)
        hook(CODE_CACHE, "FxGraphCache._lookup_graph", self._look_up)
        hook(TRACE_CACHE, "AOTAutogradCache._write_to_local_cache", self._write)
        hook(CODE_CACHE, "FxGraphCache._write_to_local_cache", self._write)
        hook(COMPILER, "fx_codegen_and_compile", self._generate)
        hook(AUTOTUNERS, "CachingAutotuner.bench", _mark_as_tuned)

    def _give_up(self) -> None:
        self._is_understood = False
        version = sys.modules["torch"].__version__
        events.note("The cache of torch %s cannot be packed, so only its kernels are." % version)

    def _trace(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        graph_identity.choose_ptxas()
        trace = compiles.trace_of_this_frame()
        trace.has_begun = True
        graph, inputs, *_ = imports.by_name(original, args, kwargs).values()
        trace.foreign_code = trace.foreign_code or foreign_code.in_trace(graph, inputs)
        self._last_trace = ""
        self._kernels_of_late_backward = 0
        if trace not in compiles.under_way:  # A backend may compile several graphs for one frame.
            trace.padding = Padding()
        why_unsaved = _ABANDONED
        try:
            with compiles.during(trace):
                compiled = original(*args, **kwargs)
            why_unsaved = _NOT_SAVED
        finally:
            if self._last_trace not in self._saved:  # torch saves it after its backward pass, if ever.
                self._emit(self._last_trace, _Keyed(trace, {}), guards=None, left_out=why_unsaved)
        return compiled

    def _compile(self, original: Any, graph: Any, *args: Any, **kwargs: Any) -> Any:
        """Inductor's work on one graph. A backward pass comes here long after it was traced."""
        outer = self._code
        trace = compiles.trace_of_this_frame()
        trace.has_begun = True
        code = self._code = Compile(graph_identity.graph_name(kwargs.get("is_backward", False)), trace)
        code.foreign_code = foreign_code.in_code(graph)
        trace.foreign_code = trace.foreign_code or code.foreign_code
        try:
            with compiles.during(trace, code):
                compiled = original(graph, *args, **kwargs)
        finally:
            self._code = outer
        if trace in compiles.under_way:
            trace.padding.kernels += _kernels_launched_by(compiled)
        else:  # torch saves its trace next.
            self._kernels_of_late_backward = _kernels_launched_by(compiled)
        if code.is_unsaved:
            self._emit("", _Keyed(code, {}), left_out=_NOT_CACHED)
        return compiled

    def _generate(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        if self._code is not None:
            # With this setting, the code is saved as a part of the trace.
            self._code.is_unsaved = not getattr(sys.modules["torch._functorch.config"], "bundled_autograd_cache", False)
        return original(*args, **kwargs)

    def _key(self, is_trace: bool, original: Any, *args: Any, **kwargs: Any) -> Any:
        owner = compiles.trace_of_this_frame() if is_trace or self._code is None else self._code
        owner.is_making_key = True
        try:
            key, debug_lines = graph_identity.key_without_cxx(original, *args, **kwargs)
        finally:
            owner.is_making_key = False
        if owner in compiles.under_way:
            settings = graph_identity.trace_conditions() if is_trace else {}
            if key in self._keyed and self._keyed[key].settings != settings:
                self._saved.discard(key)  # torch would take the trace that it has, and be wrong.
            self._keyed[key] = _Keyed(owner, graph_identity.parts_of(debug_lines, args[1]), settings, owner.padding)
        if is_trace:
            self._last_trace = key
        return key, debug_lines

    def _look_up(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """A graph from a cache that the program keeps for itself would not be compiled, and so not be packed."""
        given = imports.by_name(original, args, kwargs)
        if compiles.under_way and given["key"] not in self._saved:
            given.update((name, None) for name in ("local", "remote", "remote_cache") if name in given)
        return original(**given)

    def _write(self, original: Any, key: str, content: bytes) -> None:
        original(key, content)
        is_loading = identity.locals_of("load_cache_artifacts") is not None
        if key in self._keyed and not is_loading:
            self._saved.add(key)
            self._keyed[key].compile.is_unsaved = False
            try:
                self._save(key, self._keyed[key], content)
            except Exception as error:  # torch would only log it.
                self._emit(key, self._keyed[key], left_out="it could not be saved (%s)" % type(error).__name__)
                raise

    def _save(self, key: str, keyed: _Keyed, content: bytes) -> None:
        left_out = _what_the_key_lacks(keyed.compile)
        kernels = keyed.padding.kernels
        if keyed.compile.trace is None:  # It is a trace itself.
            kernels += self._kernels_of_late_backward
        steps, guesses = list(keyed.compile.steps.values()), list(keyed.padding.guesses.values())
        checks = {"steps": steps, "guesses": guesses, "kernels": kernels}
        guards, content = _portable(content)  # This copies constants to the GPU and back, which adds steps.
        index = keyed.parts[graph_identity.DEVICE]
        device = int(index) if index else None  # Ranks share a graph with no input on a GPU, and each has its own.
        conditions = {**graph_identity.conditions(device), **keyed.settings}
        guards += identity.digest(keyed.settings)
        left_out = left_out or _fault_of(content, conditions)
        if left_out:
            self._emit(key, keyed, guards, left_out=left_out)
            return
        entry = pickle.dumps({"content": content, "device": device, "conditions": conditions, **checks})
        path = os.path.join(self._job["scratch"], hashlib.sha256(entry).hexdigest())
        write_atomically(path, entry)
        self._emit(key, keyed, guards, path=path)
        triton_hooks.emit_hash("torch")

    def _emit(self, key: str, keyed: _Keyed, guards: Optional[str] = "", path: str = "", left_out: str = "") -> None:
        if not self._is_understood:
            return
        if "libcuda" not in self._job:  # The GPU is real.
            triton_hooks.emit_gpu_model()
        torch = str(sys.modules["torch"].__version__)
        facts = {"name": keyed.compile.name, "parts": keyed.parts, "is_trace": keyed.compile.trace is None}
        events.emit("graph", key=key, guards=guards, path=path, left_out=left_out, torch=torch, **facts)


def _kernels_launched_by(graph: Any) -> int:
    """At least this many. The calls come after the kernels' own source, and after any code that tunes them."""
    source = getattr(graph, "source_code", None) or ""
    return len(_LAUNCH.findall(source.rpartition("async_compile.wait(")[2]))


def _mark_as_tuned(original: Any, tuner: Any, *args: Any, **kwargs: Any) -> Any:
    setattr(tuner, _WAS_TUNED, True)
    return original(tuner, *args, **kwargs)


def _what_the_key_lacks(compile_: Compile) -> Optional[str]:
    """Code may stay if only its trace was timed or ran other code: it is found only if a new trace ends the same."""
    if compile_.foreign_code:
        return "it runs Python code that torch's key does not cover, for %s" % compile_.foreign_code
    if compile_.was_timed:
        return _TIMED
    for each in filter(None, (compile_, compile_.trace)):
        if each.has_read_unknown:
            return _UNKNOWN
        operator = constants.first_that_differs(each.steps.values(), "cpu")
        if operator is not None:
            return "the simulated %s gave a constant that the CPU does not" % operator
    return None


def _fault_of(content: bytes, conditions: Dict[str, str]) -> Optional[str]:
    if source_text.is_in(content):
        return _OWN_SOURCE
    if _CPP_FOR_THIS_CPU.search(content) or sys.modules["torch._inductor.config"].cpp_wrapper:
        return _OWN_CPU
    if not all(conditions.values()):
        return _OTHER_COMPILER
    return None


def _portable(content: bytes) -> Tuple[str, bytes]:
    """An entry's guards on shapes, and the entry with nothing in it that holds only for this run."""
    entry = pickle.loads(content)
    file = io.BytesIO()
    pickler = pickle.Pickler(file)
    bundle = getattr(sys.modules["torch._inductor.triton_bundler"], "TritonBundle", None)  # From torch 2.8.
    graph = sys.modules["torch._inductor.output_code"].CompiledFxGraph
    reducers: Dict[Any, Callable[[Any], Any]] = {bundle: _reduce_bundle, graph: _reduce_graph}
    pickler.dispatch_table = {**copyreg.dispatch_table, **reducers}
    pickler.dump(entry)
    return getattr(entry, "guards_expr", None) or "", file.getvalue()


def _reduce_graph(graph: Any) -> Any:
    graph.runnable_graph_str = ""  # This script for torch's logs has the values of environment variables.
    if isinstance(graph._triton_bundle, list):  # In torch 2.7 it has only files, which the variants replace.
        graph._triton_bundle = None
    return graph.__reduce_ex__(pickle.DEFAULT_PROTOCOL)


def _reduce_bundle(bundle: Any) -> Any:
    """Keep the kernels that Inductor launches by itself, and their cubins. It finds all others among the variants."""
    bundled = {kernel.kernel_hash for kernel in bundle.kernel_artifacts}
    kept = [each for each in bundle.static_autotuners if _has_every_configuration(each.kernel, bundled)]
    for tuner in (each.kernel for each in kept):
        tuner.filename = tuner.filename and os.path.join(*tuner.filename.split(os.sep)[-2:])
        tuner.save_cache_hook = None
        for result in tuner.compile_results:
            vars(result).pop(compiles.VARIANT_FACTS, None)
    cubins = []
    for kernel in bundle.kernel_artifacts:
        files = [file for file in kernel.artifacts if file.filename.endswith(".cubin")]
        cubins.append(dataclasses.replace(kernel, artifacts=files))
    return type(bundle), (cubins, kept)


def _has_every_configuration(tuner: Any, bundled: Set[str]) -> bool:
    """False for a kernel that has been tuned, and has kept only the chosen configuration or only its cubin."""
    was_recalled = (tuner.autotune_cache_info or {}).get("autotune_cache_state") == "hit"
    folder_of = sys.modules[AUTOTUNERS].triton_hash_to_path_key
    has_cubins = all(folder_of(result.kernel.hash) in bundled for result in tuner.compile_results)
    return has_cubins and not was_recalled and not hasattr(tuner, _WAS_TUNED)

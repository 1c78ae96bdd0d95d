"""Answering Triton's compiler from the pack, before its own cache is asked.

Each installed pack wraps the one before it. They share the list `packs` of their functions that explain
a miss, and the innermost reports it. Packs made by every release of tritonpack follow this protocol.
"""

import functools
import threading
from typing import Any, Callable, Dict, List, Optional

from . import identity, inputs, pack

_STAGES = ("ttir", "ttgir", "llir", "ptx")


class _Thread(threading.local):
    wants_every_stage = False


def patch_compiler(compiler: Any) -> None:
    """Put the pack in front of the cache of `triton.compiler.compiler`."""
    next_cache = compiler.get_cache_manager
    packs: List[Callable[[str], str]] = getattr(next_cache, "packs", [])
    thread = getattr(next_cache, "thread", None) or _Thread()
    is_innermost = not packs
    packs.append(_why_missed)

    def get_cache_manager(key: str) -> Any:
        if pack.mode() == "off" or thread.wants_every_stage:
            return next_cache(key)
        return _Cache(key, next_cache, packs * is_innermost)

    vars(get_cache_manager).update(packs=packs, thread=thread)
    compiler.get_cache_manager = get_cache_manager
    _supply_other_stages(compiler, thread)


class _Cache:
    """One key's files. The next cache is made only when it is needed, since that makes a folder."""

    def __init__(self, key: str, next_cache: Callable[[str], Any], explainers: List[Callable[[str], str]]) -> None:
        self._key = key
        self._next = functools.lru_cache(maxsize=None)(functools.partial(next_cache, key))
        self._explainers = explainers
        self._was_to_fail = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._next(), name)

    def get_group(self, filename: str) -> Optional[Dict[str, str]]:
        files = _packed_files(self._key)
        if files is not None and filename in files:
            self._give_inductor_its_cubin(files)
            return files
        if files == {}:
            self._was_to_fail = True
            return None  # Not a miss. The compile is known to fail, and an autotuner has to see that.
        if self._explainers and pack.is_loud():
            _report_miss(filename, "; ".join(explain(self._key) for explain in self._explainers))
        group: Optional[Dict[str, str]] = self._next().get_group(filename)
        return group

    def put_group(self, filename: str, group: Dict[str, str]) -> Any:
        if self._was_to_fail:
            _report_miss(filename, "%s: its compile had not ended when the pack was made" % pack.NAME)
        return self._next().put_group(filename, group)

    def _give_inductor_its_cubin(self, files: Dict[str, str]) -> None:
        """Inductor reads a cubin from Triton's folder, for its own launcher and for its cache of graphs."""
        if identity.locals_of("_precompile_config") is None:
            return
        for name, path in files.items():
            if name.endswith(".cubin"):
                with open(path, "rb") as file:
                    self._next().put(file.read(), name)


def _report_miss(filename: str, reasons: str) -> None:
    pack.miss("no pack has this variant of %s (%s)" % (filename[: -len(".json")], reasons))


def _packed_files(key: str) -> Optional[Dict[str, str]]:
    try:
        now = inputs.current(key)
        return None if now is None else pack.variant(key, now.match)
    except Exception as error:  # The kernel's surroundings are the program's, and may hold anything.
        pack.say("%s cannot look up a variant: %r" % (pack.NAME, error))
        return None


def _why_missed(key: str) -> str:
    try:
        record = pack.record()
        return "%s: %s" % (record["name"], _likely_reason(key, record))
    except Exception as error:
        return "%s: it is damaged (%s)" % (pack.NAME, error)


def _likely_reason(key: str, record: Dict[str, Any]) -> str:
    with_same_key = [sums for _, sums in pack.sums_of(key)]
    now = inputs.current(key)
    if now is not None and now.why_unknown:
        return "no compiled kernel can be trusted, since %s" % now.why_unknown
    if with_same_key and (now is None or not all(with_same_key) or any(map(now.match, with_same_key))):
        return "its files are damaged"
    if now is not None and any(sums.get("settings") == now.settings for sums in with_same_key):
        return "a value or a function that the kernel reads has changed"
    if with_same_key:
        return "a variable or a knob that Triton's compiler reads has changed"
    if identity.triton_digest() != record["triton"]["digest"]:
        return "it was made with %(distribution)s %(version)s, and this Triton is another build" % record["triton"]
    request = identity.current_request()
    if request is None:
        return "it was not made with this variant"
    assemblers = {gpu["target"]: gpu["assembler"] for gpu in record["gpus"]}
    if request.target not in assemblers:
        return "it is for %s, and this GPU is %s" % (", ".join(assemblers), request.target)
    if request.assembler != assemblers[request.target]:
        return "it was made with another ptxas, which TRITON_PTXAS_PATH or torch may have chosen"
    if request.kernel not in record["kernels"]:
        return "its command never launched this kernel"
    if request.source not in record["kernels"][request.kernel]:
        return "the kernel's source has changed, or has moved to another line"
    return "its command used other types, sizes, constants, options or TRITON_ variables"


def _supply_other_stages(compiler: Any, thread: Any) -> None:
    """A pack holds only the cubin. A program that reads `kernel.asm["ptx"]` gets a compile, and no KeyError."""
    create = compiler.CompiledKernel.__init__

    @functools.wraps(create)
    def create_from_pack(kernel: Any, *args: Any, **kwargs: Any) -> None:
        create(kernel, *args, **kwargs)
        files = next((value for value in args if isinstance(value, dict)), {})
        if files and all(str(path).startswith(pack.FOLDER + "/") for path in files.values()):
            compile_all = functools.partial(_every_stage, compiler, thread, args[0], kernel.metadata)
            kernel.asm = _Stages(kernel.asm, compile_all)

    compiler.CompiledKernel.__init__ = create_from_pack


def _every_stage(compiler: Any, thread: Any, source: Any, metadata: Any) -> Any:
    options = {name: _as_option(value) for name, value in metadata._asdict().items() if name != "extern_libs"}
    thread.wants_every_stage = True
    try:
        return compiler.compile(source, target=metadata.target, options=options).asm
    finally:
        thread.wants_every_stage = False


def _as_option(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(value)
    return value


class _Stages(Dict[str, Any]):
    def __init__(self, packed: Dict[str, Any], compile_all: Callable[[], Any]) -> None:
        super().__init__(packed)
        self._compile_all = compile_all

    def __missing__(self, stage: str) -> Any:
        if stage not in (*_STAGES, "source", "sass"):
            raise KeyError(stage)
        stages = self._compile_all()
        self.update(stages)
        return stages[stage]

    def __contains__(self, stage: object) -> bool:
        return stage in _STAGES or super().__contains__(stage)

    def get(self, stage: str, default: Any = None) -> Any:
        if stage in self:
            return self[stage]
        return default

    def __reduce__(self) -> Any:
        return dict, (dict(self),)  # Inductor sends compiled kernels between its processes.

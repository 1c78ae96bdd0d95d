"""All that a variant is compiled from, beyond what Triton's key covers.

A variant may be reused only if its `settings` are equal, and its `values` or else its `ir` are too.
Each is a digest, and is empty where it cannot be known. An empty one equals nothing.
"""

import ast
import functools
import inspect
import os
import re
import sys
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, Dict, FrozenSet, Iterable, Iterator, List, Mapping, Optional, Sequence, Set, Tuple

from . import identity

# A function with this attribute changes nothing but the names of files in line information.
RENAMES_FILES = "_only_renames_files"
_FOLDERS_IN_KEY = ("language", "compiler", "backends")
_FRONT_END = ("triton.language", "triton.compiler.code_generator")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep

_PLAIN = (bool, int, float, str, type(None))
# These reach attributes by names that the source need not spell.
_REFLECTION = ("getattr", "hasattr")

# Before 3.4 there are no knobs, and Triton reads these environment variables directly.
_VARIABLES = (
    "DISABLE_PTXAS_OPT",
    "TRITON_ALLOW_NON_CONSTEXPR_GLOBALS",
    "TRITON_DEBUG",
    "TRITON_DEFAULT_FP_FUSION",
    "TRITON_DISABLE_LINE_INFO",
    "TRITON_ENABLE_ASAN",
    "TRITON_F32_DEFAULT",
    "TRITON_MOCK_PTX_VERSION",
)
_GROUPS_OF_KNOBS = ("language", "compilation", "nvidia")
# Every other knob counts. These only choose what is printed or stored, or name a file that the key covers.
_HARMLESS_KNOBS = re.compile(
    r"dump_(ir|nvptx|ptxas_log)|store_binary_only|always_compile|front_end_debugging"
    r"|cuobjdump|nvdisasm|ptxas(_blackwell)?|lib(device|cuda)_path"
)
# With these variables set, Triton compiles from files that nothing hashes.
_OTHER_FILES = re.compile(r"TRITON_KERNEL_OVERRIDE|(TRITON|LLVM)_\w*PLUGIN\w*")
# Where a line of source is, which differs between the machine that makes a pack and the one that uses it.
_LOCATION = re.compile(r'"[^"\n]*":\d+:\d+')


class _UnknownError(Exception):
    """Only Triton's front end can tell what the kernel makes of a value."""


class _ValueReader:
    """Reads the values that a kernel takes from outside its source, without running anything.

    `settings.SCALE` is compiled into a kernel, yet changing it keeps Triton's key. This is the quick way to show
    that no such value has changed. It knows plain values, modules, helper kernels and Triton's own names, and
    gives up on all else.
    """

    def __init__(self) -> None:
        self.found: List[object] = []
        self._language = sys.modules["triton.language"]
        self._jit_function = sys.modules["triton.runtime.jit"].JITFunction
        self._functions: Dict[int, Any] = {}
        self._other_attributes: Set[str] = set()

    def add(self, value: Any) -> None:
        """Describe a value in full. Types are compared exactly, since a subclass may do anything."""
        kind = type(value)
        self.found.append(kind.__name__)
        if kind in _PLAIN or kind is self._language.dtype or kind.__module__.startswith("triton._C."):
            self.found.append(repr(value))
        elif kind is self._language.constexpr:
            self.add(value.value)
        elif kind in (tuple, list):
            self.found.append(len(value))
            for item in value:
                self.add(item)
        elif kind is self._jit_function:
            self._add_kernel(value)
        elif kind is FunctionType and _is_in_key(value):
            self._functions[id(value)] = value
            self.found += [value.__module__, value.__qualname__]
        elif _is_tritons_class(value):
            self.found += [value.__module__, value.__qualname__]
        else:
            raise _UnknownError

    def require_bare_functions(self) -> None:
        """Give up if the kernel may read a function's attribute: a function can be passed on under any name."""
        for function in self._functions.values():
            if not self._other_attributes.isdisjoint(vars(function)):
                raise _UnknownError

    def _add_kernel(self, kernel: Any) -> None:
        self.found += [kernel.src, kernel.noinline, kernel.debug]
        if id(kernel) in self._functions:
            self.found.append(list(self._functions).index(id(kernel)))
            return
        self._functions[id(kernel)] = kernel
        function = kernel.fn
        if _is_in_key(function):
            return
        self.add([function.__defaults__, sorted((function.__kwdefaults__ or {}).items())])
        scopes = (kernel.__globals__, _closure_of(function))
        for root, *attributes in sorted(_dotted_names(kernel.src)):
            if root in _REFLECTION:
                raise _UnknownError
            values = [scope[root] for scope in scopes if root in scope]
            if not values:
                self._other_attributes.update(attributes)
            for value in values:
                # Through 3.3, a global's annotation decides whether a kernel may read it.
                self.found += [root, attributes, root in kernel.__globals__.get("__annotations__", ())]
                self._add_attribute(value, attributes)

    def _add_attribute(self, value: Any, attributes: Sequence[str]) -> None:
        if not attributes or not (type(value) is ModuleType or _is_tritons_class(value)):
            self._other_attributes.update(attributes)
            self.add(value)
        elif attributes[0] in vars(value):
            self._add_attribute(vars(value)[attributes[0]], attributes[1:])
        elif type(value) is ModuleType and "__getattr__" not in vars(value):
            self.found.append("absent")  # A branch for another Triton may name it.
        else:
            raise _UnknownError


class Inputs:
    """The inputs of one call of `triton.compile`, from its locals. `why_unknown` says why it has no `settings`."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        self._names = names
        try:
            self.why_unknown = _why_unknown(names)
            self.settings = "" if self.why_unknown else settings_digest()
        except (AttributeError, LookupError) as error:
            self.why_unknown = "this Triton's compiler is laid out in an unknown way (%r)" % error
            self.settings = ""
        self.values = functools.lru_cache(maxsize=None)(self._values)
        self.ir = functools.lru_cache(maxsize=None)(self._ir)

    def match(self, made_from: Mapping[str, Any]) -> bool:
        """Whether a variant with these digests is what Triton would compile now."""
        if not self.settings or made_from.get("settings") != self.settings:
            return False
        if made_from.get("values") and made_from["values"] == self.values():
            return True
        return bool(made_from.get("ir")) and made_from["ir"] == self.ir()

    def _values(self) -> str:
        """A digest of the values that the kernel reads from outside its source. This is quick."""
        source = self._names["src"]
        if not hasattr(source, "fn"):
            return identity.digest()  # It is a file of IR, all of which is in the key.
        if _front_end_patch():
            return ""
        constants = sorted(source.constants.items(), key=lambda item: repr(item[0]))
        found = _values_read_by(source.fn, [value for _, value in constants])
        if found is None:
            return ""
        return identity.digest(found)

    def _ir(self) -> str:
        """A digest of the IR that Triton's front end emits now. This takes a tenth of a compile or less."""
        try:
            text = str(_run_front_end(self._names))
        except Exception:  # The compile that follows will raise it to the program.
            return ""
        return identity.digest(_LOCATION.sub("", text))


def current(key: str) -> Optional[Inputs]:
    """The inputs of the variant that has this key, if Triton's compiler is asking for one."""
    names = identity.locals_of("compile", "src", "backend", "options", "hash")
    if names is None or names["hash"] != key:
        return None
    return Inputs(names)


def settings_digest() -> str:
    """A digest of the variables and knobs that Triton's compiler reads."""
    knobs = sys.modules.get("triton.knobs")
    if knobs is None:
        return identity.digest([os.environ.get(name) for name in _VARIABLES])
    found = []
    for group in (getattr(knobs, name) for name in _GROUPS_OF_KNOBS):
        names = [name for name in group.knob_descriptors if not _HARMLESS_KNOBS.fullmatch(name)]
        found += [(name, getattr(group, name)) for name in names]
    return identity.digest(found)


def compiler_digest(backend: Any, options: Any) -> str:
    """A digest of all that changes how every kernel is compiled. It is empty if the program has patched Triton."""
    if _why_unknown({"backend": backend, "options": options}) or _front_end_patch():
        return ""
    variables = sys.modules["triton._C.libtriton"].get_cache_invalidating_env_vars()
    return identity.digest(settings_digest(), sorted(variables.items()))


def _is_in_key(function: FunctionType) -> bool:
    """Whether a function, and whatever it wraps, is from the files that Triton's key covers."""
    folders = _tritons_folders(*_FOLDERS_IN_KEY)
    return all(_file_of(each).startswith(folders) for each in (function, inspect.unwrap(function)))


def _front_end_patch() -> Optional[str]:
    """The name of a function that the program has put into Triton's language or code generator, if there is one."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(_FRONT_END)]
    return next((patch for module in modules for patch in _patches(vars(module), module.__name__)), None)


def _back_end_patch(backend: Any) -> Optional[str]:
    """The name of a function patched into the back end, if any. Through 3.3, its module is not in `sys.modules`."""
    kind = type(backend)
    patches = [*_patches(vars(kind), kind.__name__), *_patches(kind.supports_target.__globals__, kind.__module__)]
    return next(iter(patches), None)


def _patches(namespace: Mapping[str, Any], owner: str) -> Iterator[str]:
    """The program's functions in a module or a class, and in the classes that a module defines.

    Triton's key covers only its files, and so misses these.
    """
    for name, value in list(namespace.items()):
        kind = type(value)
        if kind is staticmethod:
            value = value.__func__
        elif kind.__name__ == "JITFunction":
            value = value.fn
        elif kind is type and value.__module__ == owner:
            yield from _patches(vars(value), name)
        if type(value) is FunctionType and _is_the_programs(value):
            yield "%s.%s" % (owner, name)


@functools.lru_cache(maxsize=None)
def _is_the_programs(function: FunctionType) -> bool:
    file = _file_of(function)
    if file.startswith(_tritons_folders("")):
        wrapped = vars(function).get("__wrapped__")
        return type(wrapped) is FunctionType and _is_the_programs(wrapped)
    is_standard = file.startswith(_STANDARD_LIBRARY) and "-packages" not in file
    is_generated = not file and function.__name__.startswith("_")  # By dataclasses or namedtuple.
    return not (is_standard or is_generated or RENAMES_FILES in vars(function))


@functools.lru_cache(maxsize=None)
def _tritons_folders(*names: str) -> Tuple[str, ...]:
    package = os.path.dirname(str(sys.modules["triton"].__file__))
    return tuple(os.path.join(package, name, "") for name in names)


def _file_of(function: Any) -> str:
    """Where a function was written. A decorator may have changed its `__module__`."""
    return getattr(function, "__globals__", {}).get("__file__") or ""


def _values_read_by(kernel: Any, constants: Iterable[Any]) -> Optional[List[object]]:
    """All that a kernel, its constant arguments and their callees may read. None if that cannot be told."""
    reader = _ValueReader()
    try:
        for value in (kernel, *constants):
            reader.add(value)
        reader.require_bare_functions()
    except (_UnknownError, RecursionError, AttributeError):  # A fork's kernels may lack an attribute.
        return None
    return reader.found


def _is_tritons_class(value: Any) -> bool:
    if not isinstance(value, type) or not value.__module__.startswith(("triton.language.", "triton._C.")):
        return False
    return getattr(sys.modules.get(value.__module__), value.__name__, None) is value


def _closure_of(function: FunctionType) -> Dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # The cell is empty.
            values[name] = cell.cell_contents
    return values


@functools.lru_cache(maxsize=None)
def _dotted_names(source: str) -> FrozenSet[Tuple[str, ...]]:
    """Each name in a kernel with the attributes after it. The name is empty for a parameter or an expression."""
    tree: Any = ast.parse(source)
    parameters = {parameter.arg for parameter in tree.body[0].args.args}
    nodes = [node for node in ast.walk(tree) if isinstance(node, (ast.Name, ast.Attribute))]
    inner = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    found = set()
    for outermost in set(nodes) - inner:
        node: Any = outermost
        attributes: Tuple[str, ...] = ()
        while isinstance(node, ast.Attribute):
            attributes = (node.attr, *attributes)
            node = node.value
        is_outside = isinstance(node, ast.Name) and node.id not in parameters
        found.add((node.id if is_outside else "", *attributes))
    return frozenset(found)


def _why_unknown(names: Mapping[str, Any]) -> str:
    """Why no digest can stand for what happens after the front end."""
    for name in os.environ:
        if _OTHER_FILES.fullmatch(name) and os.environ[name] not in ("", "0"):
            return "%s is set" % name
    if getattr(names["options"], "ir_override", None):
        return "the kernel has an ir_override"
    runtime_knobs = getattr(sys.modules.get("triton.knobs"), "runtime", None)
    if getattr(runtime_knobs, "add_stages_inspection_hook", None):
        return "the program has a hook on the compiler's stages"
    patch = _back_end_patch(names["backend"])
    if patch:
        return "the program has replaced %s" % patch
    return ""


def _run_front_end(names: Mapping[str, Any]) -> Any:
    """Run Triton's front end as `triton.compile` is about to. Its arguments differ between releases."""
    backend = names["backend"]
    ir = sys.modules["triton._C.libtriton"].ir
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    given = {"target": names["target"], "options": names["options"], "context": context}
    given["codegen_fns"] = backend.get_codegen_implementation(*_arguments(backend.get_codegen_implementation, given))
    if hasattr(backend, "get_module_map"):
        given["module_map"] = backend.get_module_map()
    try:
        # A profiler's wrapper may hide the parameters of the kernel's own method.
        return names["src"].make_ir(*_arguments(sys.modules["triton.compiler.compiler"].IRSource.make_ir, given))
    finally:
        if hasattr(context, "disable_multithreading"):
            context.disable_multithreading()  # Or a process that is forked later would wait for its threads.


def _arguments(method: Any, given: Dict[str, Any]) -> List[Any]:
    return [given[name] for name in inspect.signature(method).parameters if name != "self"]

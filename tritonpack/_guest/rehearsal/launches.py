"""Following each launch through Triton's own code, and reporting its variant and outcome.

An error is raised to the program as it would be on the GPU, so that an autotuner or a fallback can
handle it. Where an earlier run saw that nothing does, it is reported and passed over instead, so
that the kernels after it are seen too.
"""

import hashlib
import inspect
import re
import threading
from contextlib import suppress
from typing import Any, Callable, Dict, Mapping, NamedTuple, Optional, Sequence, Tuple

from ..common.job import RehearsalJob
from ..cuda.driver import SimulatedDriver
from . import events, unhandled_errors, unwritten
from .cache import CompilePendingError, Compiler, CrashError
from .stack import Stack, location, source_of

Facts = Dict[str, Any]

_OPTIONS = ("num_warps", "num_stages", "num_ctas")
_ERROR_LINE = re.compile(r"(?m)^.*(\berror ?:|LLVM ERROR|Assertion `|Unsupported ).*$")
# As Inductor's own launcher says it.
_TOO_LARGE = re.compile(r"out of resource: \w+ Required: (\d+) Hardware limit: ?(\d+)")
# tritonpack truncates the error further, after redacting secrets.
_ERROR_CHARACTERS = 20000

# What Triton's autotuner drops a configuration for.
_DROPPED = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")
# A raised error counts as handled until it is seen to go uncaught. A compile that only began has crashed.
_STATUS = {"began": "fail", "compiled": "ok", "launched": "ok", "raised": "skipped", "failed": "fail"}
_REFUSED = object()
_ASSUMED_UNHANDLED = (
    "So many launches failed that the later errors were not raised to the program. "
    "An error that the program would have handled is then counted as a failure too."
)


class Call(NamedTuple):
    """A kernel as the program called it.

    It has no Python `function` if it is made from IR. `run` is Triton's own method, unless it is compiled already.
    One that torch.compile has generated comes with its `facts`, and may `advise` how to fit in so many bytes.
    """

    name: str
    function: Any
    run: Optional[Callable[..., Any]] = None
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = {}
    facts: Optional[Facts] = None
    advise: Optional[Callable[[int], Facts]] = None

    def compile(self, **changes: Any) -> Any:
        """Compile the kernel without launching it."""
        assert self.run is not None
        return self.run(*self.args, **{**self.kwargs, **changes, "warmup": True})

    def launch(self) -> Any:
        """Do what the program asked for."""
        assert self.run is not None
        return self.run(*self.args, **self.kwargs)


def fact(compiled: Any, name: str) -> Any:
    """One item of a compiled kernel's metadata, which before 2.3 is a dictionary. Inductor's own kernels have none."""
    metadata = getattr(compiled, "metadata", compiled)
    if isinstance(metadata, dict):
        return metadata.get(name)
    return getattr(metadata, name, None)


def describe_call(call: Call) -> Facts:
    """What can be said of a variant before it is compiled."""
    if call.facts is not None:
        return call.facts
    facts: Facts = _whole_numbers({name: call.kwargs.get(name) for name in _OPTIONS})
    facts.update(kernel=call.name, constants={}, arguments={})
    if call.function is None:
        facts["source"] = location(call.args[0], 1)
        return facts
    facts["source"] = source_of(call.function)
    for number, parameter in enumerate(inspect.signature(call.function).parameters.values()):
        value = call.kwargs.get(parameter.name, parameter.default)
        if number < len(call.args):
            value = call.args[number]
        if value is parameter.empty:
            continue
        if "constexpr" in str(parameter.annotation):
            facts["constants"][parameter.name] = _constant(value)
        else:
            facts["arguments"][parameter.name] = _kind(value)
    return facts


def describe_compiled(compiled: Any) -> Facts:
    """A compiled kernel's options and shared memory, and its registers and spills if the driver has loaded it."""
    facts = {name: fact(compiled, name) for name in _OPTIONS}
    facts["shared_memory"] = fact(compiled, "shared")
    facts["registers"] = getattr(compiled, "n_regs", None)
    facts["spills"] = getattr(compiled, "n_spills", None)
    return _whole_numbers(facts)


def count_for_test(kernel: str, is_generated: bool) -> None:
    """Count a kernel among the running test's. Those that torch.compile generates have no lasting names."""
    unhandled_errors.state.test_kernels.add("torch.compile" if is_generated else kernel)


def key_of(facts: Facts) -> str:
    """A cache key for a variant that has none from Triton."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def describe_error(error: BaseException, kind: str, output: str, refusal: Optional[Tuple[str, int, int]]) -> Facts:
    """A variant's problem. `output` is the compiler's, and `refusal` the limit that the driver held to."""
    text = _text_of(error) + _faulty_line(error)
    error_line = _ERROR_LINE.search(output)
    if error_line and error_line.group().strip() not in text:
        text += "\n" + error_line.group().strip()
    if type(error).__name__ == "OutOfResources":
        kind = "resources"
        refusal = (vars(error)["name"], vars(error)["required"], vars(error)["limit"])
    too_large = _TOO_LARGE.search(text)
    if too_large and refusal is None:
        kind = "resources"
        refusal = ("shared memory", int(too_large.group(1)), int(too_large.group(2)))
    problem: Facts = {"kind": kind, "error": text[:_ERROR_CHARACTERS]}
    if refusal is not None:
        problem.update(zip(("resource", "needs", "allowed"), refusal))
    return problem


class _PendingKernel:
    """What a launch returns while its kernel is still being compiled. Using it waits for that."""

    def __init__(self, launch: Callable[[], Any]) -> None:
        self._launch = launch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._launch(), name)

    def __getitem__(self, grid: Any) -> Any:
        return self._launch()[grid]


class _Thread(threading.local):
    is_launching = False


class Launches:
    """Follows every launch of one process through Triton's own code."""

    def __init__(self, job: RehearsalJob, compiler: Compiler, driver: SimulatedDriver) -> None:
        self._job = job
        self._compiler = compiler
        self._driver = driver
        self._thread = _Thread()
        self._emitted: Dict[Tuple[str, str, str], int] = {}
        self._described: Dict[str, Facts] = {}

    def call(self, call: Call) -> Any:
        """Do what `kernel[grid](...)` or `kernel.warmup(...)` asks for."""
        if self._thread.is_launching:
            return call.launch()
        try:
            return self._compile_and_launch(call, may_go_on_without=True)
        except CompilePendingError:
            unwritten.values.on_kernel()
            return _PendingKernel(lambda: self._compile_and_launch(call, may_go_on_without=False))

    def use(self, call: Call, compiled: Any, action: Callable[[], Any]) -> Any:
        """Load or launch a kernel that is compiled, by `action`."""
        if self._thread.is_launching:
            return action()
        self.forget_refusal()
        self._thread.is_launching = True
        try:
            result = action()
        except Exception as error:
            if self.is_raised(call, compiled, error):
                raise
            return compiled
        finally:
            self._thread.is_launching = False
        unhandled_errors.state.last_raised = None
        self._emit("launched", call, compiled)
        return result

    def forget_refusal(self) -> None:
        """Begin a launch, which is not to be blamed for what the driver refused before."""
        self._driver.thread.last_refusal = None

    def is_raised(self, call: Call, compiled: Any, error: Exception) -> bool:
        """Report the error of a load or a launch, and say whether to raise it to the program."""
        problem = describe_error(error, "launch", "", self._driver.thread.last_refusal)
        return self._is_raised(call, compiled, error, problem)

    def compile(self, call: Call, may_go_on_without: bool = False) -> Any:
        """Compile a kernel. Returns None if it has an error that is passed over."""
        if not self._compiler.survives_crashes and not self._begin(call):
            return None
        request = self._compiler.request
        try:
            return self.try_compile(call, may_go_on_without) or _REFUSED
        except CrashError as crash:
            self._emit("failed", call, None, problem=describe_error(crash, "crash", request.output, None))
        except Exception as error:
            if self._is_raised(call, None, error, describe_error(error, "compile", request.output, None)):
                raise
        return None

    def try_compile(self, call: Call, may_go_on_without: bool = False, **changes: Any) -> Any:
        """Compile a kernel, and report nothing."""
        was_launching = self._thread.is_launching
        self._thread.is_launching = True
        self._compiler.request.is_inductors = call.facts is not None
        try:
            return self._compiler.compile(lambda: call.compile(**changes), may_go_on_without)
        finally:
            self._thread.is_launching = was_launching
            self._compiler.request.is_inductors = False

    def _compile_and_launch(self, call: Call, may_go_on_without: bool) -> Any:
        compiled = self.compile(call, may_go_on_without)
        if compiled is None:
            return None
        if compiled is _REFUSED or hasattr(compiled, "result"):
            return call.launch()  # A hook of the program's has refused the compile, or put it off.
        if call.kwargs.get("warmup") or self._job["compile_only"]:
            self._emit("compiled", call, compiled)
            return compiled
        return self.use(call, compiled, call.launch)

    def _begin(self, call: Call) -> bool:
        """Say what is about to be compiled, so that a crash is pinned on it. False if it has crashed before."""
        self._compiler.request.key = None
        if self._key(call, None) in self._job["crashing"]:
            return False
        self._emit("began", call, None)
        return True

    def _is_raised(self, call: Call, compiled: Any, error: Exception, problem: Facts) -> bool:
        """Report an error, and say whether to raise it to the program."""
        stack = Stack()
        key = self._key(call, compiled)
        if call.facts is None:
            site = stack.site(call.name, error)
            is_dropped = type(error).__name__ in _DROPPED and "_bench" in stack.autotuner_methods()
        else:
            site = key[:16]  # Which of Inductor's processes meets an error is a matter of timing.
            is_dropped = call.facts["autotuned"]
        if site not in self._job["unhandled"] and site + key not in self._job["unhandled"]:
            may_be_tried = self._job["tries_new_errors"] and not events.is_ahead()
            if may_be_tried or is_dropped or site in self._job["handled"]:
                unhandled_errors.mark(error, key, site)
                self._emit("raised", call, compiled, site, problem=problem)
                return True
            events.note(_ASSUMED_UNHANDLED)
        advice = {}
        if (key, "failed", site) not in self._emitted:
            advice = self._fewer_stages(call, compiled, problem)
        self._emit("failed", call, compiled, site, problem=problem, **advice)
        return False

    def _fewer_stages(self, call: Call, compiled: Any, problem: Facts) -> Facts:
        """The most stages with which a variant fits in shared memory, found by compiling."""
        if problem.get("resource") != "shared memory" or events.is_ahead():
            return {}
        if call.advise is not None:
            return call.advise(problem["allowed"])
        if call.run is None:
            return {}
        for stages in range(fact(compiled, "num_stages") - 1, 0, -1):
            with suppress(Exception, CrashError):
                needs = fact(self.try_compile(call, num_stages=stages), "shared")
                if needs <= problem["allowed"]:
                    return {"tried_fewer_stages": True, "fits_with": {"num_stages": stages, "shared_memory": needs}}
        return {"tried_fewer_stages": True}

    def _key(self, call: Call, compiled: Any) -> str:
        if compiled is None:
            key = self._compiler.request.key
        else:
            key = getattr(compiled, "hash", None)
        return key or key_of(describe_call(call))

    def _emit(self, outcome: str, call: Call, compiled: Any, site: str = "", **more: Any) -> None:
        unhandled_errors.state.test_is_past_a_failure |= outcome == "failed"
        if outcome in ("launched", "failed"):  # The second is reported as a failure, and not also as lost.
            count_for_test(call.name, call.facts is not None and call.facts["generated"])
        key = self._key(call, compiled)
        needs = more.get("problem", {}).get("needs") or 0  # A baseline is held to the largest grid.
        if self._emitted.get((key, outcome, site), -1) >= needs:
            return
        self._emitted[key, outcome, site] = needs
        # A compiled kernel is launched without its constants, so its first description is kept.
        facts = dict(self._described.setdefault(key, describe_call(call)))
        facts.update(describe_compiled(compiled))
        stack = Stack()
        facts.setdefault("autotuned", bool(stack.autotuner_methods()))
        facts["launched_from"] = stack.launched_from(self._job["package"], unhandled_errors.state.test_file)
        facts["test"] = unhandled_errors.state.test
        facts.update(more, key=key, gpu="", triton="", status=_STATUS[outcome])
        events.emit("launch", outcome=outcome, site=site, variant=facts)


def _whole_numbers(facts: Facts) -> Facts:
    """Keep only the integers: an option may be missing, or be anything that a program has passed."""
    return {name: value for name, value in facts.items() if type(value) is int}


def _text_of(error: BaseException) -> str:
    """The message of the exception at the root of the chain, without the source that Triton quotes."""
    while error.__cause__ is not None:
        error = error.__cause__
    if type(error).__name__ == "CrashError":
        return str(error)
    message = getattr(error, "error_message", None) or str(error)
    return "%s: %s" % (type(error).__name__, str(message).strip())


def _faulty_line(error: Optional[BaseException]) -> str:
    """The line of a kernel, or of the innermost function that it calls, at which Triton's front end stopped."""
    found = ""
    while error is not None:
        with suppress(AttributeError, IndexError):
            found = "\n  at: " + error.src.splitlines()[error.node.lineno - 1].strip()  # type: ignore[attr-defined]
        error = error.__cause__
    return found


def _constant(value: Any) -> str:
    if type(value).__name__ == "constexpr":
        value = value.value
    if callable(value) and hasattr(value, "fn"):
        return str(value.fn.__name__)
    return str(value)


def _kind(value: Any) -> str:
    if hasattr(value, "dtype"):
        return "*" + str(value.dtype).replace("torch.", "")
    if isinstance(value, tuple):
        return "(%s)" % ", ".join(map(_kind, value))
    if value is None:
        return "None"
    return type(value).__name__

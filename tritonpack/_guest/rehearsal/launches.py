"""Following each launch through Triton's own code, and reporting how it ends.

An error is raised to the program as it would be on the GPU, so that an autotuner or a fallback can
handle it. Where an earlier run saw that nothing does, it is reported and passed over instead, so
that the kernels after it are seen too.
"""

import threading
from contextlib import suppress
from typing import Any, Callable, Dict, Set, Tuple

from ..common.protocol import Job
from ..cuda.rehearsal_driver import RehearsalDriver
from ..torch_cuda import is_on_host
from . import escapes, events, variants
from .compiling import Compiler, CrashError, NotYetError
from .events import Events
from .stack import Stack
from .variants import Call, Facts

# What Triton's autotuner drops a configuration for.
_DROPPED = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")
# A raised error counts as handled until it comes out somewhere. A compile that only began has crashed.
_STATUS = {"began": "fail", "compiled": "ok", "launched": "ok", "raised": "skipped", "failed": "fail"}
_ASSUMED_UNHANDLED = (
    "So many launches failed that the later errors were not raised to the program. "
    "One that it would have handled is then counted as a failure too."
)


class _Later:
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
    """Every launch of one process."""

    def __init__(self, job: Job, compiler: Compiler, driver: RehearsalDriver) -> None:
        self._job = job
        self._compiler = compiler
        self._driver = driver
        self._thread = _Thread()
        self._told: Set[Tuple[str, str, str]] = set()
        self._described: Dict[str, Facts] = {}

    def call(self, call: Call) -> Any:
        """Do what `kernel[grid](...)` or `kernel.warmup(...)` asks for."""
        if self._thread.is_launching:
            return call.launch()
        try:
            return self._compile_and_launch(call, may_go_on_without=True)
        except NotYetError:
            return _Later(lambda: self._compile_and_launch(call, may_go_on_without=False))

    def use(self, call: Call, compiled: Any, action: Callable[[], Any]) -> Any:
        """Load or launch a kernel that is compiled, by `action`."""
        if self._thread.is_launching:
            return action()
        values = (*call.values, *call.options.values())
        self._driver.host_pointers = {getattr(value, "base", value).data_ptr() for value in values if is_on_host(value)}
        self._driver.last_refusal = None
        self._thread.is_launching = True
        try:
            result = action()
        except Exception as error:
            problem = variants.describe_error(error, "launch", "", self._driver.last_refusal)
            if self._is_raised(call, compiled, error, problem):
                raise
            return compiled
        finally:
            self._thread.is_launching = False
        escapes.Now.last_raised = None
        self._tell("launched", call, compiled)
        return result

    def _compile_and_launch(self, call: Call, may_go_on_without: bool) -> Any:
        if not self._compiler.survives_crashes and not self._begin(call):
            return None
        request = self._compiler.request
        try:
            compiled = self._compile(call, may_go_on_without)
        except CrashError as crash:
            self._tell("failed", call, None, problem=variants.describe_error(crash, "crash", request.output, None))
            return None
        except Exception as error:
            if self._is_raised(call, None, error, variants.describe_error(error, "compile", request.output, None)):
                raise
            return None
        if compiled is None or hasattr(compiled, "result"):
            return call.launch()  # A hook of the program's has refused the compile, or put it off.
        if call.options.get("warmup") or self._job["compile_only"]:
            self._tell("compiled", call, compiled)
            return compiled
        return self.use(call, compiled, call.launch)

    def _compile(self, call: Call, may_go_on_without: bool = False, **changes: Any) -> Any:
        was_launching = self._thread.is_launching
        self._thread.is_launching = True
        try:
            return self._compiler.compile(lambda: call.compile(**changes), may_go_on_without)
        finally:
            self._thread.is_launching = was_launching

    def _begin(self, call: Call) -> bool:
        """Say what is about to be compiled, so that a crash is pinned on it. False if it has crashed before."""
        self._compiler.request.key = None
        if self._key(call, None) in self._job["crashing"]:
            return False
        self._tell("began", call, None)
        return True

    def _is_raised(self, call: Call, compiled: Any, error: Exception, problem: Facts) -> bool:
        """Report an error, and say whether the program is to meet it."""
        stack = Stack()
        site = stack.site(call.name, error)
        key = self._key(call, compiled)
        is_dropped = type(error).__name__ in _DROPPED and "_bench" in stack.autotuner_methods()
        if site not in self._job["unhandled"] and site + key not in self._job["unhandled"]:
            may_be_tried = self._job["tries_new_errors"] and not Events.is_ahead
            if may_be_tried or is_dropped or site in self._job["handled"]:
                escapes.mark(error, key, site)
                self._tell("raised", call, compiled, site, problem=problem)
                return True
            events.note(_ASSUMED_UNHANDLED)
        advice = {}
        if (key, "failed", site) not in self._told:
            advice = self._fewer_stages(call, compiled, problem)
        self._tell("failed", call, compiled, site, problem=problem, **advice)
        return False

    def _fewer_stages(self, call: Call, compiled: Any, problem: Facts) -> Facts:
        """The most stages with which a variant fits in shared memory, found by compiling."""
        if problem.get("resource") != "shared memory" or call.run is None or Events.is_ahead:
            return {}
        for stages in range(variants.fact(compiled, "num_stages") - 1, 0, -1):
            with suppress(Exception, CrashError):
                needs = variants.fact(self._compile(call, num_stages=stages), "shared")
                if needs <= problem["allowed"]:
                    return {"tried_fewer_stages": True, "fits_with": {"num_stages": stages, "shared_memory": needs}}
        return {"tried_fewer_stages": True}

    def _key(self, call: Call, compiled: Any) -> str:
        if compiled is None:
            key = self._compiler.request.key
        else:
            key = getattr(compiled, "hash", None)
        return key or variants.key_of(variants.describe_call(call))

    def _tell(self, outcome: str, call: Call, compiled: Any, site: str = "", **more: Any) -> None:
        escapes.Now.test_is_past_a_failure |= outcome == "failed"
        key = self._key(call, compiled)
        if (key, outcome, site) in self._told:
            return
        self._told.add((key, outcome, site))
        # A compiled kernel is launched without its constants, so its first description is kept.
        facts = dict(self._described.setdefault(key, variants.describe_call(call)))
        facts.update(variants.describe_compiled(compiled))
        stack = Stack()
        facts["autotuned"] = bool(stack.autotuner_methods())
        facts["launched_from"] = stack.launched_from(self._job["package"], escapes.Now.test_file)
        facts["test"] = escapes.Now.test
        facts.update(more, key=key, gpu="", triton="", status=_STATUS[outcome])
        events.tell("launch", outcome=outcome, site=site, variant=facts)

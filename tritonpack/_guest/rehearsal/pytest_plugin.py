"""Following a run of pytest. Values mean nothing here, so no failed test may keep another from running."""

import builtins
import sys
from typing import Any, Generator, Iterator, List

import pytest
from _pytest.assertion import rewrite

from . import assertions, events, unhandled_errors
from . import session as rehearsal  # pytest's hooks have a `session` of their own.

_TESTS_FAILED = 1
_NO_TESTS = 5
_GUEST_PACKAGE = __name__.partition(".")[0]
_OWN_KERNELS = "_tritonpack_kernels"

_early_exits: List[Any] = []


def pytest_addoption() -> None:
    """Before any test file is imported, let a test go on past an assertion on values that no kernel wrote."""
    rewrite_asserts = rewrite.rewrite_asserts
    setattr(builtins, assertions.EXCUSE_NAME, assertions.excuse_statement)
    rewrite.rewrite_asserts = lambda tree, *args: rewrite_asserts(assertions.ExcusableAssertions().visit(tree), *args)
    rewrite.PYC_TAIL = ".rehearsal" + rewrite.PYC_TAIL  # An ordinary run may have left its own bytecode.


def pytest_configure(config: Any) -> None:
    """Undo -x and --maxfail."""
    config.option.maxfail = 0
    config.option.continue_on_collection_errors = True


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: Any, items: List[Any]) -> None:
    """Leave out the tests that an earlier run has seen as the GPU would."""
    seen = set(rehearsal.current().job["seen_tests"])
    config.hook.pytest_deselected(items=[item for item in items if item.nodeid in seen])
    items[:] = [item for item in items if item.nodeid not in seen]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: Any) -> Iterator[None]:
    """Report each test from the process that runs it."""
    unhandled_errors.begin_test(item.nodeid, getattr(getattr(item, "module", None), "__file__", None))
    yield
    unhandled_errors.state.test_kernels = vars(item).pop(_OWN_KERNELS, set())
    unhandled_errors.end_test()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: Any) -> Iterator[None]:
    """A fixture's kernels are not the test's: which test sets up or ends a shared one depends on their order."""
    unhandled_errors.state.test_kernels.clear()
    yield
    setattr(item, _OWN_KERNELS, set(unhandled_errors.state.test_kernels))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(call: Any) -> Generator[None, Any, None]:
    """Report a test that was skipped, or that failed as expected. Keep the rehearsal's frames out of tracebacks."""
    if call.excinfo is not None and not call.excinfo.errisinstance(pytest.skip.Exception):
        for name, module in list(sys.modules.items()):
            if name.startswith(_GUEST_PACKAGE):
                vars(module)["__tracebackhide__"] = True
    report = (yield).get_result()
    if report.skipped and hasattr(report, "wasxfail"):
        unhandled_errors.cut_test_short("stopped", ("it is expected to fail: " + report.wasxfail).rstrip(": "))
    elif report.skipped:
        unhandled_errors.cut_test_short("skipped", _reason_for_skip(report))


def pytest_collectreport(report: Any) -> None:
    """Report a file that skips itself, whose tests are never collected."""
    if report.skipped:
        unhandled_errors.skip_outside_test(report.nodeid, _reason_for_skip(report))


def _reason_for_skip(report: Any) -> str:
    said = report.longrepr[-1] if isinstance(report.longrepr, tuple) else report.longrepr
    return str(said).replace("Skipped: ", "", 1)


def pytest_exception_interact(node: Any, call: Any, report: Any) -> None:
    """Report why a test failed, or why a file's tests could not be collected."""
    error = call.excinfo.value
    if report.when == "collect":
        unhandled_errors.fail_outside_test(node.nodeid, error.__cause__ or error)
    else:
        unhandled_errors.stop_test(error)


@pytest.hookimpl(optionalhook=True)
def pytest_handlecrashitem(crashitem: str) -> None:
    """Report a test whose pytest-xdist worker died."""
    events.emit("test", name=crashitem, outcome="broken", reason="its process crashed")


def pytest_keyboard_interrupt(excinfo: Any) -> None:
    """pytest calls this for `pytest.exit` too, whose status may be that of a failed test."""
    _early_exits.append(excinfo)


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: Any) -> None:
    """Once each test has been reported, let whatever the command runs after pytest run too."""
    if _early_exits or session.shouldfail:
        return
    all_were_seen = session.exitstatus == _NO_TESTS and rehearsal.current().job["seen_tests"]
    if session.exitstatus == _TESTS_FAILED or all_were_seen:
        session.exitstatus = 0

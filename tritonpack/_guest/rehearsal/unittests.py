"""Following a run of unittest's own runner. pytest runs such tests without it."""

import sys
from typing import Any

from . import escapes


def follow(runner: Any) -> None:
    """Have the results that `unittest.runner` makes report each test, and let none end the run."""

    class Result(runner.TextTestResult):  # type: ignore[misc]
        def startTest(self, test: Any) -> None:
            self.failfast = False
            module = sys.modules.get(type(test).__module__)
            escapes.begin_test(test.id(), getattr(module, "__file__", None))
            super().startTest(test)

        def stopTest(self, test: Any) -> None:
            super().stopTest(test)
            escapes.end_test()

        def addError(self, test: Any, raised: Any) -> None:
            _hear(test, raised)
            super().addError(test, raised)

        def addFailure(self, test: Any, raised: Any) -> None:
            _hear(test, raised)
            super().addFailure(test, raised)

        def addSubTest(self, test: Any, subtest: Any, raised: Any) -> None:
            if raised is not None:
                _hear(test, raised)
            super().addSubTest(test, subtest, raised)

        def wasSuccessful(self) -> bool:
            return True

    runner.TextTestRunner.resultclass = Result


def _hear(test: Any, raised: Any) -> None:
    if escapes.Now.test is not None:
        escapes.stop_test(raised[1])
        return
    # It is a class's or a module's set-up, which runs between tests.
    escapes.begin_test(test.id(), None)
    escapes.stop_test(raised[1])
    escapes.end_test()

"""What the rest of a rehearsal knows of how kernels get compiled."""

import threading
from typing import Any, Callable, Optional

from .kept import KeptFiles


class NotYetError(BaseException):
    """A kernel is being compiled elsewhere, and this process has gone ahead without it."""


class CrashError(BaseException):
    """The compiler crashed. On a GPU that ends the program, so none of its code may catch this."""


class Request(threading.local):
    """The compile that this thread is in. Triton's `key` and the compiler's `output` are found on the way."""

    is_open = False
    may_go_on_without = False
    key: Optional[str] = None
    output = ""


class Compiler:
    """Compiles in the program's own process: on Windows, and with a Triton whose cache is out of reach."""

    survives_crashes = False

    def __init__(self) -> None:
        self.request = Request()

    def compile(self, work: Callable[[], Any], may_go_on_without: bool = False) -> Any:
        """The result of `work`, which has Triton compile one kernel or find it in its cache."""
        self.request.is_open = True
        self.request.may_go_on_without = may_go_on_without
        self.request.key = None
        self.request.output = ""
        try:
            return work()
        finally:
            self.request.is_open = False

    def on_request(self, files: KeptFiles, filename: str) -> None:
        """Triton wants a kernel, and will compile it if it is missing."""

    def on_missing_module(self, files: KeptFiles) -> None:
        """Triton is about to compile a C module."""

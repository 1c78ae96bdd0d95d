"""Stopping `fix` at a chosen rename. As a script: SIGNAL NUMBER ARGUMENTS runs tritonpack, and sends it that signal."""

import itertools
import os
import signal
import sys

from tritonpack._cli.main import main


def stopping_at(number, stop):
    """A fake for os.replace that calls `stop` before the journal's rename of this number."""
    counter = itertools.count(1)
    replace = os.replace

    def counted(source, target):
        is_journals = any(mark in f"{source} {target}" for mark in (".tritonpack_undo", ".set-aside-"))
        if is_journals and next(counter) == number:
            stop()
        replace(source, target)

    return counted


if __name__ == "__main__":
    name, number, *argv = sys.argv[1:]
    os.replace = stopping_at(int(number), lambda: signal.raise_signal(signal.Signals[name]))
    sys.exit(main(argv))

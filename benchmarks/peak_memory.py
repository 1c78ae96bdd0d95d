"""Run a shell command; print its wall time in seconds and its largest process's peak memory in MiB."""

import os
import sys
import time

if __name__ == "__main__":
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn("/bin/sh", ["sh", "-c", sys.argv[1]], os.environ, file_actions=quiet), 0)
    print(time.perf_counter() - start, usage.ru_maxrss / 1024)
    sys.exit(os.waitstatus_to_exitcode(status))

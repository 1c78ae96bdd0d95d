"""Running the command line, in this process or in another."""

import contextlib
import io
import json
import subprocess
import sys
from typing import NamedTuple

from tritonpack._cli.main import main

COMMAND = [sys.executable, "-m", "tritonpack"]


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        document = json.loads(self.out)
        assert document["schema"] == 1
        return document

    @property
    def wheel(self):
        (wheel,) = self.json["wheels"]
        return wheel

    @property
    def checks(self):
        found = [
            *(check for wheel in self.json.get("wheels", []) for check in wheel["checks"]),
            *self.json.get("checks", []),
        ]
        return {check["id"]: check for check in sorted(found, key=lambda check: check["status"] == "fail")}

    def with_status(self, status):
        return {check_id for check_id, check in self.checks.items() if check["status"] == status}


def run(*arguments, expect=None):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main([str(argument) for argument in arguments])
    return _checked(Result(code, out.getvalue(), err.getvalue()), expect)


def spawn(*arguments, expect=None, prefix=(), **options):
    done = subprocess.run([*prefix, *COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
    return _checked(Result(done.returncode, done.stdout, done.stderr), expect)


def _checked(result, expect):
    assert "Traceback" not in result.err, result.err
    assert expect in (None, result.code), result.out + result.err
    return result

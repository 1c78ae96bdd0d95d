"""A rehearsal's dealings with the user's command. tests/real/kernels/test_rehearse.py has real kernels."""

import json
import os
import re
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

from ....support.cli import COMMAND, run
from ....support.rehearsals import PREAMBLE, loadable
from ....support.wheels import Wheel

LAUNCH = f"""{PREAMBLE}
@triton.jit
def plain(x): ...

def launch():
    plain[(1, 1, 1)](Tensor())
"""
# It leaves the command's process group, as a server's workers do.
DAEMON = """
import subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(99)"], start_new_session=True)
open("model.pt", "w").close()
print("daemon", child.pid)
time.sleep(99)
"""


def rehearse(code, *flags, expect, command=(sys.executable, "program.py")):
    Path("program.py").write_text(code)
    return run("rehearse", "--gpu", "H100", *flags, "--json", "--", *command, expect=expect)


@pytest.fixture
def triton():
    return ("--triton", loadable(Wheel()).write(Path()))


def is_running(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "\nState:\tZ" not in status.read_text()


def test_the_command_gets_its_arguments_folder_variables_and_sitecustomize(triton, monkeypatch):
    Path("own").mkdir()
    Path("own/sitecustomize.py").write_text("MINE = True")
    monkeypatch.setenv("PYTHONPATH", "own")
    monkeypatch.setenv("SETTING", "kept")
    code = (
        LAUNCH
        + "launch()\nimport os, sys, sitecustomize\n"
        + "print(sys.argv, os.getcwd(), os.environ['SETTING'], sitecustomize.MINE)"
    )
    report = rehearse(code, *triton, expect=0, command=(sys.executable, "program.py", "--json", "a b")).json
    assert [(variant["kernel"], variant["triton"]) for variant in report["variants"]] == [("plain", "9.1.0")]
    assert f"['program.py', '--json', 'a b'] {os.getcwd()} kept True" in Path(report["runs"][0]["log"]).read_text()


def test_a_shell_script_that_sets_pythonpath_is_still_followed(triton):
    flags = (*triton, "--python", sys.executable)
    report = rehearse(
        LAUNCH + "launch()", *flags, expect=0, command=("sh", "-c", "PYTHONPATH=src python program.py")
    ).json
    assert len(report["variants"]) == 1


def test_unittest_is_reported_test_by_test(triton):
    code = (
        LAUNCH
        + """
import unittest
class Tests(unittest.TestCase):
    def test_a(self): self.assertEqual(1, 2)
    def test_b(self): launch()
unittest.main(failfast=True)
"""
    )
    report = rehearse(code, *triton, expect=0).json
    assert [test["test"] for test in report["runs"][0]["stopped_tests"]] == ["__main__.Tests.test_a"]
    assert report["variants"][0]["test"] == "__main__.Tests.test_b"


LIBRARY = """
def _assert_supported(): assert False, "needs sm_80"
def assert_close(): assert False
def operator(): _assert_supported()
"""
SUITE = """
import os, unittest, pytest, library

@pytest.fixture(scope="module")
def shared():
    yield
    launch()

@pytest.mark.parametrize("per_token", ["per_token=True"])
def test_launches(per_token, shared): launch()
def test_own_assertion(): library.assert_close()
def test_librarys_assertion(): library.operator()

class Tests(unittest.TestCase):
    def test_after_a_skip(self):
        with self.subTest("bf16"):
            self.skipTest("needs sm_80")
        raise TypeError

def test_twice():
    assert os.path.exists("ran") or open("ran", "w").close()
    raise TypeError

def test_exit():
    if os.path.exists("exit"):
        pytest.exit("no data", returncode=1)
"""


def test_each_test_gets_its_own_outcome_and_kernels(triton):
    Path("library.py").write_text(LIBRARY)
    once = f"{sys.executable} -m pytest program.py"
    flags = (*triton, "--python", sys.executable)
    (result,) = rehearse(LAUNCH + SUITE, *flags, expect=1, command=("sh", "-c", f"{once}; {once}")).json["runs"]
    broken = {test["test"].rpartition("::")[2] for test in result["broken_tests"]}
    assert broken == {"test_librarys_assertion", "test_after_a_skip", "test_twice"}
    assert [test["test"] for test in result["stopped_tests"]] == ["program.py::test_own_assertion"]
    launching = [test["test"] for test in result["test_kernels"] if test["kernels"]]
    assert launching == ["program.py::test_launches[per_token=True]"]

    Path("exit").touch()
    command = (*once.split(), "-k", "launches or exit")
    assert "exit status 1" in rehearse(LAUNCH + SUITE, *flags, expect=1, command=command).json["runs"][0]["problem"]


@pytest.mark.parametrize(
    ("code", "flags", "said"),
    [
        ("pass", (), "it launched no kernel"),
        ("pass", ("-I",), "no Python of it could be followed"),
        ("raise SystemExit(3)", (), "it ended with exit status 3"),
        ("assert False, 'wrong'", (), "it ended early, at AssertionError: wrong"),
        ("import os; os.abort()", (), "ended by a signal"),
    ],
)
def test_a_command_that_shows_too_little_fails(code, flags, said):
    (result,) = rehearse(code, expect=1, command=(sys.executable, *flags, "program.py")).json["runs"]
    assert said in result["problem"]
    assert result["hint"]


def test_the_traceback_is_within_reach():
    (result,) = rehearse("import absent", expect=1).json["runs"]
    assert 'program.py", line 1' in result["output_tail"]
    assert "--python" in result["hint"]


@pytest.mark.parametrize(("arguments", "said"), [(["absent.py"], "can't open file"), (["-m", "absent"], "No module")])
def test_pythons_own_complaint_is_shown(arguments, said):
    (result,) = rehearse("", expect=1, command=(sys.executable, *arguments)).json["runs"]
    assert said in result["output_tail"]


def test_a_launchers_error_does_not_hide_its_childs():
    code = "import subprocess, sys\nsubprocess.run([sys.executable, '-c', 'raise KeyError(7)'], check=True)"
    (result,) = rehearse(code, expect=1).json["runs"]
    assert result["problem"] == "it ended early, at KeyError: 7"


def test_no_traceback_has_our_own_frames(triton):
    code = LAUNCH + "import triton.testing\ntriton.testing.do_bench(lambda: 1 / 0)"
    wheel = loadable(Wheel())
    wheel.files["triton/testing.py"] = b"def do_bench(fn): ..."
    (result,) = rehearse(code, "--triton", wheel.write(Path("testing")), expect=1).json["runs"]
    log = Path(result["log"]).read_text()
    assert "ZeroDivisionError" in log and "_guest" not in log


def test_a_log_is_capped_and_keeps_both_ends(monkeypatch):
    monkeypatch.setattr("tritonpack._system.process.MAX_LOG_BYTES", 10_000)
    code = "import time\nprint('first')\nfor _ in range(5): print('x' * 9000); time.sleep(0.1)\nprint('last')"
    log = Path(rehearse(code, expect=1).json["runs"][0]["log"]).read_text()
    assert len(log) < 20_000 and "first" in log and "left out the middle" in log and log.endswith("last\n")


def test_a_run_that_is_cut_short_still_reports(triton):
    Path("program.py").write_text(LAUNCH + "launch()\n" + DAEMON)
    flags = ["--gpu", "T4", "H100", *triton, "--json", "--junit", "report.xml"]
    with subprocess.Popen([*COMMAND, "rehearse", *flags, "--", sys.executable, "program.py"], stdout=-1) as rehearsal:
        while not daemons() and rehearsal.poll() is None:
            time.sleep(0.05)
        rehearsal.terminate()
        report = json.load(rehearsal.stdout)
    assert rehearsal.returncode == 130 and not report["ok"]
    assert [variant["kernel"] for variant in report["variants"]] == ["plain"]
    assert "interrupted" in report["runs"][0]["problem"] and "interrupted" in Path("report.xml").read_text()
    Path("known.json").write_text(json.dumps(report))
    assert "was interrupted" in rehearse("", "--baseline", "known.json", expect=2).err


@pytest.mark.parametrize(
    ("flags", "command", "code", "said"),
    [
        ((), ("no-such-program",), 5, "There is no command 'no-such-program'"),
        ((), ("pytest tests",), 5, "Leave out the quotes"),
        ((), ("SIZE=1", "pytest"), 5, "`-- env SIZE=1 ...`"),
        ((), ("program.py",), 5, "`-- python program.py`"),
        ((), (sys.executable, "program.py"), 5, "has no Triton"),
        (("--gpu", "H1000"), ("true",), 2, "H100"),
        (("--python", "no-such-python"), ("true",), 2, "There is no Python at no-such-python"),
        (("--triton", "absent.whl"), (sys.executable,), 2, "neither a version nor a file"),
        (("--triton", "program.py"), (sys.executable,), 2, "is not a wheel for the command's Python"),
    ],
)
def test_what_cannot_be_rehearsed_is_explained(flags, command, code, said):
    assert said in rehearse("import triton", *flags, expect=code, command=command).err


def test_a_wheel_without_triton_is_refused(triton):
    with zipfile.ZipFile(triton[1], "w") as wheel:
        wheel.writestr("other.py", "")
    assert "holds no `triton`" in rehearse("", *triton, expect=1).err


def test_a_gpu_name_may_lose_its_quotes():
    report = run("rehearse", "--gpu", "RTX", "4090", "T4", "T4", "--json", "--", "true", expect=1).json
    assert [gpu["name"] for gpu in report["gpus"]] == ["RTX 4090", "T4"]


def daemons():
    logs = Path(os.environ["TRITONPACK_CACHE_DIR"]).rglob("*.log")
    return [pid for log in logs for pid in re.findall(r"(?m)^daemon (\d+)\n", log.read_text())]


def test_a_hang_leaves_no_process():
    (result,) = rehearse(DAEMON, "--timeout", "5", expect=1).json["runs"]
    assert "it hung" in result["problem"]
    assert [is_running(pid) for pid in daemons()] == [False]


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_an_interrupt_or_a_kill_leaves_no_process_and_no_change(stop, code):
    Path("model.pt").write_text("trained")
    command = [*COMMAND, "rehearse", "--gpu", "T4", "--", sys.executable, "-c", DAEMON]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as rehearsal:
        while not daemons() and rehearsal.poll() is None:
            time.sleep(0.05)
        rehearsal.send_signal(stop)
        said = rehearsal.stderr.read()
    assert rehearsal.returncode == code
    assert "Traceback" not in said
    (daemon,) = daemons()
    deadline = time.monotonic() + 30
    while stop == signal.SIGKILL and is_running(daemon) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running(daemon)
    assert Path("model.pt").read_text() == "trained"


RESUMING = """
import os, pathlib, tempfile
for folder in (pathlib.Path(), pathlib.Path.home(), pathlib.Path(tempfile.gettempdir())):
    assert (folder / "model.pt").read_text() == "trained"
    (folder / "model.pt").write_text("zeros")
os.mkdir(os.environ["TRITON_CACHE_DIR"])
launch()
"""


def test_each_run_starts_from_the_users_files_and_the_report_says_where_its_own_are(triton, monkeypatch):
    models = [Path(folder, "model.pt").absolute() for folder in (".", "home", "tmp")]
    for model in models:
        model.parent.mkdir(exist_ok=True)
        model.write_text("trained")
    monkeypatch.setenv("HOME", str(models[1].parent))
    monkeypatch.setenv("TMPDIR", str(models[2].parent))
    runs = rehearse(LAUNCH + RESUMING, *triton, "--gpu", "T4", "--summary", "summary.md", expect=0).json["runs"]
    assert [model.read_text() for model in models] == ["trained"] * 3
    assert len({each["written"] for each in runs}) == 2
    for each in runs:
        assert each["written_files"] == ["home/model.pt", "model.pt", "tmp/model.pt"]
        assert [Path(f"{each['written']}{model}").read_text() for model in models] == ["zeros"] * 3
        assert each["written"] in Path("summary.md").read_text()
    again = rehearse(LAUNCH + RESUMING, *triton, "--gpu", "T4", expect=0).json["runs"]
    assert [each["written"] for each in again] == [each["written"] for each in runs]


def test_a_write_that_cannot_be_diverted_is_refused_and_named():
    os.mkfifo("queue")
    Path("program.py").write_text("open('queue', 'w')")
    shown = run("rehearse", "--gpu", "T4", "--", sys.executable, "program.py", expect=1).out
    assert f"{Path('queue').absolute()} (it is a pipe or a disk)" in " ".join(shown.split())


def test_a_script_that_verify_rehearses_changes_no_file(triton):
    Path("model.pt").write_text("trained")
    Path("program.py").write_text(LAUNCH + "assert open('model.pt').read()\nopen('model.pt', 'w')\nlaunch()")
    run("verify", triton[1], "--kernels", "program.py", expect=0)
    assert Path("model.pt").read_text() == "trained"


LEAKING = """
import os, sys
print("connecting with", open("vault").read(), sys.argv)
print("ERROR: no access for password=" + open("vault").read())
launch()
raise ValueError({})
"""


@pytest.mark.parametrize(
    "message",
    [
        "os.environ.get",
        "os.environ['HF_TOKEN'].rjust(310, 'x')",
        "sys.argv",
        "os.environ['DATABASE_URL']",
        "'Authorization: Bearer ' + open('vault').read()",
        "'Authorization: Bearer ' + open('vault').read()[:9]",
        "{'Authorization': open('vault').read()}",
        "[('Authorization', 'Api-Key ' + open('vault').read())]",
        "os.environ['HF_TOKEN'][:12] + '...'",
        "ascii(os.environ['PRIVATE_KEY'].split()[1])",
        "os.environ.setdefault('LATE_TOKEN', open('vault').read())",
    ],
)
def test_no_report_has_a_secret(message, triton, monkeypatch):
    Path("vault").write_text("swordfish-in-a-file")
    monkeypatch.setenv("HF_TOKEN", "swordfish-in-a-variable")
    monkeypatch.setenv("DATABASE_URL", "postgres://me:swordfish-in-a-url@db/x")
    monkeypatch.setenv("PRIVATE_KEY", "first-line\nswordfïsh")
    monkeypatch.setenv("PLAIN_NAME", "swordfish-under-any-name")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    secrets = ("--password", "swordfish1", "--token=swordfish2", "-pswordfish3", "-k", "swordfish4")
    Path("program.py").write_text(LAUNCH + LEAKING.format(message))
    command = ("env", "ANY=swordfish5", sys.executable, "program.py", "--steps", "2", *secrets)
    flags = ("rehearse", "--gpu", "T4", *triton, "--python", sys.executable)
    result = run(*flags, "--junit", "r.xml", "--html", "r.html", "--summary", "r.md", "--json", "--", *command)
    texts = [*result[1:], *run(*flags, "--", *command)[1:], *(path.read_text() for path in Path().glob("r.*"))]
    assert [text for text in texts if "swordf" in text] == []
    assert re.search(
        r"<code>tritonpack rehearse --gpu T4 .* -- env .* --steps 2 --password", Path("r.html").read_text()
    )
    assert result.json["command"][1:] == [
        *("ANY=***", sys.executable, "program.py", "--steps", "2"),
        *("--password", "***", "--token=***", "***", "-k", "***"),
    ]
    assert "ValueError" in result.json["runs"][0]["problem"]


@pytest.mark.parametrize(
    ("version", "cuda", "said"),
    [
        ("2.11.0+cpu", None, "-m pip install --force-reinstall torch==2.11.0 (it needs no GPU)"),
        ("2.6.0", "12.4", "needs torch 2.7 or later"),
        ("2.11.0", "99.0", "folder of its libcudart"),
    ],
)
def test_a_torch_that_cannot_be_rehearsed_is_refused_even_if_the_program_would_go_on(version, cuda, said):
    Path("torch").mkdir()
    Path("torch/__init__.py").touch()
    Path("torch/version.py").write_text(f"__version__, cuda = {version!r}, {cuda!r}")
    assert said in str(rehearse("try: import torch\nexcept BaseException: pass", expect=5).json)


@pytest.mark.parametrize("count", ["0", "17"])
def test_a_number_of_gpus_that_no_machine_has_is_refused(count):
    assert "--gpu-count" in run("rehearse", "--gpu", "T4", "--gpu-count", count, "--", "true", expect=2).err

"""An isolated command sees what it would see for real, and changes nothing. The kernel itself is the oracle."""

import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tritonpack._errors import MissingProgramError
from tritonpack._system.isolation import Isolation
from tritonpack._system.overlay.syscalls import LSEEK, SYSCALLS

from ...support import binaries

# Runs a command with some system calls refused, as a container's profile or a distribution does.
REFUSING = r"""
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_%s, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code});
    return execvp(argv[1], argv + 1);
}
"""


def refusing(call):
    program = Path(f"refusing-{call}").absolute()
    program.write_bytes(binaries.compiled(REFUSING % call))
    program.chmod(0o755)
    return [program]


@pytest.fixture(autouse=True)
def work():
    for name in ("work/data/deep", "work/empty", "copies", "scratch"):
        Path(name).mkdir(parents=True)
    for name in ("model.pt", "data/a", "data/deep/b"):
        Path("work", name).write_text(f"the user's {name}\n")
    Path("work/latest").symlink_to("model.pt")
    Path("work/shortcut").symlink_to(Path("work/data").absolute())
    Path("work/dangling").symlink_to("data/new")


def snapshot():
    found = {}
    for path in Path("work").rglob("*"):
        status = path.lstat()
        found[path] = (status.st_mode, status.st_ctime_ns, path.is_file() and path.read_bytes())
    return found


def isolated(*command, prefix=()):
    isolation = Isolation(Path("copies"), Path("scratch").absolute(), [])
    before = snapshot()
    argv = [*prefix, *isolation.launcher(), shutil.which(command[0]), *command[1:]]
    done = subprocess.run(argv, cwd="work", capture_output=True, text=True)
    assert snapshot() == before
    return isolation, (done.returncode, done.stdout, done.stderr)


def require_as_real(*command, prefix=()):
    isolation, seen = isolated(*command, prefix=prefix)
    real = subprocess.run([shutil.which(command[0]), *command[1:]], cwd="work", capture_output=True, text=True)
    assert seen == (real.returncode, real.stdout, real.stderr)
    assert (real.returncode, isolation.refused_writes()) == (0, []), real.stderr


SCRIPTS = {
    "write": "echo more >> latest; echo new > shortcut/a; echo made > dangling; cat model.pt data/a data/new",
    "rename": "mv data moved; mv model.pt moved/deep/b; mv empty data; find . | sort; cat moved/deep/b",
    "remove": "rm -r data latest; rmdir empty; mkdir data; ls -A . data",
    "metadata": "chmod 600 model.pt; touch -d 2001-01-01 data/a; truncate -s 2 data/deep/b; ln model.pt hard; "
    "stat -c '%a %s %h' model.pt data/deep/b; stat -c %y data/a",
    "new folder": "mkdir -p out/run; cd out/run; /bin/pwd; echo x >> ../../model.pt; cat ../../latest",
    "new program": "cp /bin/sh own-sh; printf '#!%s/own-sh -e\\necho \"$@\"\\n' \"$PWD\" > s; chmod +x s; ./s a 'b c'",
    "through /proc": "exec 3< model.pt; echo x > /proc/self/fd/3; echo y > /proc/self/cwd/data/a; cat latest data/a",
    "devices": "echo gone > /dev/null; head -c 3 /dev/zero | wc -c; mkfifo pipe; echo sent > pipe & cat pipe",
    "git": "git init -q .; git add .; git -c user.name=a -c user.email=a@b commit -qm one; git status --short; ls",
    "signals": "sleep 9 & kill -STOP $!; kill -CONT $!; kill $!; wait $! 2>/dev/null; echo $?; yes | head -n 1",
    "long listing": "seq 3000 | sed 's|^|data/a-rather-long-name-|' | xargs touch; ls data | wc -l",
}
PROGRAMS = {
    "sqlite": """
import sqlite3
for _ in range(2):
    with sqlite3.connect("data/tuning.db") as db:
        db.executescript("pragma journal_mode=wal; create table if not exists t (x); insert into t values (1)")
        print(db.execute("select * from t").fetchall())
""",
    "a module that was just written": """
import importlib.util, time
print(importlib.util.find_spec("made"))
time.sleep(0.02)
open("made.py", "w").write("print('imported')")
import made
""",
    "sockets, locks and threads": """
import concurrent.futures, multiprocessing, tempfile, os
with multiprocessing.Manager() as manager, multiprocessing.Pool(2) as pool:
    print(manager.list(pool.map(abs, [-1, -2])))
with concurrent.futures.ThreadPoolExecutor(8) as threads:
    list(threads.map(lambda n: os.makedirs(f"empty/a/{n % 3}", exist_ok=True), range(50)))
print(sorted(os.listdir("empty/a")), tempfile.TemporaryFile(dir=".").write(b"x"))
""",
    "a mapped file": """
import mmap
with open("model.pt", "r+b") as file:
    mmap.mmap(file.fileno(), 0)[:3] = b"our"
print(open("latest").read())
""",
}


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_a_shell_sees_what_it_would(script):
    require_as_real("sh", "-c", script)


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_python_sees_what_it_would(program):
    require_as_real(sys.executable, "-B", "-c", program)


@pytest.mark.parametrize("call", ["unshare", "landlock_create_ruleset"])
def test_it_needs_neither_user_namespaces_nor_landlock(call):
    require_as_real("sh", "-c", f"{SCRIPTS['write']}; {SCRIPTS['rename']}", prefix=refusing(call))


NAMES = ("model.pt", "latest", "dangling", "data", "data/a", "data/new", "data/deep", "data/deep/b", "shortcut")
NAMES += ("shortcut/deep/../a", "empty", "empty/x", "x", "x/y", "x/deep/b")
CALLS = (
    "open({0}).read()",
    "open({0}, 'a').write('a')",
    "open({0}, 'w').write('w')",
    "open({0}, 'x').write('x')",
    "os.mkdir({0})",
    "os.rmdir({0})",
    "os.unlink({0})",
    "os.rename({0}, {1})",
    "os.symlink({0}, {1})",
    "sorted(os.listdir({0}))",
    "stat.S_IFMT(os.lstat({0}).st_mode)",
    "os.path.realpath({0})",
    "shutil.rmtree({0})",
)
TRY_EACH = """
import os, shutil, stat, sys
for call in sys.argv[1:]:
    try:
        print(call, eval(call))
    except OSError:
        print(call, "fails")
"""


@pytest.mark.parametrize("seed", range(12))
def test_random_calls_have_the_results_that_they_would(seed):
    chance = random.Random(seed)
    calls = [chance.choice(CALLS).format(*map(repr, chance.sample(NAMES, 2))) for _ in range(120)]
    require_as_real(sys.executable, "-c", TRY_EACH, *calls)


def test_a_rerun_can_bind_a_socket_though_the_last_run_left_one():
    bind = (sys.executable, "-c", "import socket; socket.socket(socket.AF_UNIX).bind('server')")
    isolation, (code, _, _) = isolated(*bind)
    assert (code, subprocess.run([*isolation.launcher(), *bind]).returncode) == (0, 0)


def test_a_change_through_a_descriptor_is_refused_and_named():
    isolation, (code, _, said) = isolated(sys.executable, "-c", "import os; os.fchmod(os.open('latest', 0), 0)")
    assert code and "Read-only file system" in said
    assert isolation.refused_writes()[0].startswith(f"{Path('work/model.pt').absolute()} (")


def test_a_later_runs_files_are_kept_over_an_earlier_ones():
    isolation = Isolation(Path("copies"), Path("scratch").absolute(), [])
    for script in ("echo 1 > a; echo 1 > b; mkdir c; echo 1 > c/d", "echo 2 > b; echo 2 > c"):
        subprocess.run([*isolation.launcher(), "/bin/sh", "-c", script], cwd="work", check=True)
    written = isolation.keep_aside(Path("aside"))
    assert {Path(path).name: Path(f"aside{path}").read_text() for path in written} == {
        "a": "1\n",
        "b": "2\n",
        "c": "2\n",
    }


def test_where_it_cannot_be_traced_the_command_is_not_run():
    isolation, _ = isolated("sh", "-c", "rm model.pt", prefix=refusing("ptrace"))
    with pytest.raises(MissingProgramError, match="Cannot trace sh on this machine: Operation not permitted"):
        isolation.require_started("sh")


def test_landlock_refuses_what_the_tracer_misses():
    """The tracer is told that all is exempt, and Landlock is not."""
    argv = Isolation(Path("copies"), Path("scratch").absolute(), []).launcher()
    blind = "from overlay.calls import Calls; Calls.handle = lambda *_: None; main()"
    argv = [word.removesuffix("main()") + blind if word.endswith("main()") else word for word in argv]
    done = subprocess.run([*argv, "/bin/rm", "work/model.pt"], capture_output=True, text=True)
    if done.returncode == 0 and "landlock" not in Path("/sys/kernel/security/lsm").read_text():
        pytest.skip("this kernel has no Landlock")
    assert "Permission denied" in done.stderr


@pytest.mark.parametrize(("arch", "header"), [("x86_64", "asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")])
def test_the_calls_have_the_kernels_numbers(arch, header):
    if os.uname().machine != "x86_64" and arch == "x86_64":
        pytest.skip("only an x86_64 machine has that header")
    source = f"#define __ARCH_WANT_RENAMEAT\n#define __ARCH_WANT_NEW_STAT\n#include <{header}>\n"
    source += "".join(f"{name} __NR_{name}\n" for name in (*SYSCALLS, "lseek"))
    expanded = subprocess.check_output(["gcc", "-E", "-P", "-"], input=source, text=True)
    numbers = {name: int(number) for name, number in re.findall(r"(?m)^(\w+) (\d+)$", expanded)}
    ours = {name: getattr(call, arch) for name, call in SYSCALLS.items()} | {"lseek": LSEEK[arch]}
    numbers.setdefault("fchmodat2", 452)  # It is newer than some distributions' headers.
    assert {name: number for name, number in ours.items() if number is not None} == numbers

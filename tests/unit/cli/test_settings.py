"""Settings in pyproject.toml, -q, each command's example, and shell completion."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tritonpack._cli.arguments import options_of_command, read_arguments
from tritonpack._cli.dispatch import EXAMPLES, MODULES
from tritonpack._cli.settings import read_settings

from ...support import sites
from ...support.cli import run
from ...support.wheels import Wheel


def arguments(command, toml, *argv, encoding="utf-8"):
    Path("pyproject.toml").write_text(toml, encoding=encoding)
    options = options_of_command(command)
    return read_arguments(command, options, list(argv), read_settings(command, options))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_setting_is_read_as_its_flag_is(encoding):
    lines = ["[tool.tritonpack.build]", "cuda = 11.8", "python = [3.10, '3.11']", "from = 'source'", "max-size = '1MB'"]
    values = arguments("build", "\r\n".join([*lines, "slim = true", "jobs = 4"]), encoding=encoding)
    typed = "--cuda 11.8 --python 3.10 3.11 --from source --max-size 1MB --slim --jobs 4"
    assert values == arguments("build", "", *typed.split())


def test_the_command_line_wins_and_a_required_flag_may_be_a_setting():
    toml = '[tool.tritonpack.rehearse]\ngpu = ["T4", "H100"]\ntimeout = 9\ncommand = ["pytest", "-n", 2]'
    chosen = ("gpu", "timeout", "command")
    assert [arguments("rehearse", toml)[name] for name in chosen] == [["T4", "H100"], 9, ["pytest", "-n", "2"]]
    typed = arguments("rehearse", toml, "--gpu", "L4", "--timeout", "5", "--", "make")
    assert [typed[name] for name in chosen] == [["L4"], 5, ["make"]]


@pytest.mark.parametrize("command", MODULES)
def test_every_flag_of_every_command_is_a_key(command):
    flags = [option for option in options_of_command(command) if not (option.flag.positional or option.flag.trailing)]
    flags = [option for option in flags if option.name != "no_config"]
    lines = [f"[tool.tritonpack.{command}]"]
    for option in flags:
        value = True if option.flag.value is None else next(iter(option.flag.choices), "1")
        lines.append(f"{option.spellings[0].removeprefix('--')} = {json.dumps(value)}")
    Path("pyproject.toml").write_text("\n".join(lines))
    assert read_settings(command, options_of_command(command)).keys() == {option.name for option in flags}


@pytest.mark.parametrize(
    ("toml", "said"),
    [
        ("[tool.tritonpack.rehearse]\ngpus = 'T4'", "Did you mean 'gpu'?"),
        ("[tool.tritonpack.rehearse]\ngpu_count = 2", "Did you mean 'gpu-count'?"),
        ("[tool.tritonpack.rehearsal]\ngpu = 'T4'", "Did you mean 'rehearse'?"),
        ("[tool.tritonpack]\ngpu = 'T4'", "Put it under [tool.tritonpack.rehearse]"),
        ("[tool.tritonpack.rehearse]\ncommand = 'pytest tests'", "a list of words"),
        ("[tool.tritonpack.rehearse]\noffline = 'no'", "Write true or false"),
        ("[tool.tritonpack.rehearse]\ntimeout = -1", "--timeout cannot be '-1'"),
        ("[tool.tritonpack.rehearse]\njunit = ['a', 'b']", "Write one string"),
        ("[tritonpack.rehearse]\ngpu = 'T4'", "Write [tool.tritonpack.rehearse]"),
        ("[tool.triton-pack.rehearse]\ngpu = 'T4'", "Write [tool.tritonpack.rehearse]"),
        ("[tool.tritonpack.rehearse]\ncover-fail-under = 9", "unless you add --no-config"),
        ("[tool.tritonpack.rehearse\n", "not valid TOML"),
    ],
)
def test_a_bad_setting_is_named_with_its_fix(toml, said):
    Path("pyproject.toml").write_text(toml)
    error = run("rehearse", "--gpu", "T4", "--", sys.executable, expect=2).err
    assert "pyproject.toml" in error and said in error


def test_a_bad_setting_is_shown_without_its_password():
    Path("pyproject.toml").write_text("[tool.tritonpack.verify]\nindex-url = ['https://me:hunter2@example.invalid']")
    error = run("verify", "dist", expect=2).err
    assert "example.invalid" in error and "hunter2" not in error


def test_settings_are_announced_and_can_be_ignored():
    wheel = Wheel().write(Path())
    Path("pyproject.toml").write_text("[tool.tritonpack.verify]\nmax-size = '1kB'\njson = true")
    result = run("verify", wheel, expect=1)
    assert "Using [tool.tritonpack.verify]" in result.err and result.with_status("fail") == {"wheel.size"}
    run("verify", wheel, "--no-config", expect=0)
    Path("pyproject.toml").write_text("another project's broken file")
    run("verify", wheel, expect=0)


def test_a_site_is_only_listed_whatever_is_set_for_adding_to_it():
    for night in (1, 2):
        sites.publish(f"9.1.0.dev{night}")
    Path("pyproject.toml").write_text("[tool.tritonpack.index]\nkeep = 1\nout = 'site'")
    run("index", expect=0)
    assert len(sites.links()) == 2
    sites.publish("9.1.0.dev3")
    assert len(sites.links()) == 1


def test_quiet_leaves_out_progress_and_nothing_else():
    build = ("build", "--triton", "9.1.0", "--cuda", "12.8", "--check", "static")
    quiet = run(*build, "-q", "--out", "one", expect=0)
    assert quiet.err == "" and "triton-9.1.0" in quiet.out
    assert "Assembling" in run(*build, "--out", "two", expect=0).err


@pytest.mark.parametrize("command", [name for name in MODULES if name != "completion"])
def test_each_commands_help_has_an_example_that_it_takes(command, capsys):
    program, name, *argv = shlex.split(EXAMPLES[command])
    assert (program, name) == ("tritonpack", command)
    assert arguments(command, "", *argv)
    with pytest.raises(SystemExit):
        arguments(command, "", "--help")
    assert EXAMPLES[command] in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("reh", "rehearse"), ("rehearse --cover-f", "--cover-fail-under"), ("verify --check t", "torch")],
)
def test_bash_completes_commands_flags_and_values(typed, offered):
    Path("script").write_text(run("completion", "bash", expect=0).out)
    words = f"COMP_WORDS=(tritonpack {typed}); COMP_CWORD={len(typed.split())}"
    complete = f'source ./script; {words}; _shtab_tritonpack; echo "${{COMPREPLY[@]}}"'
    assert subprocess.run(["bash", "-c", complete], capture_output=True, text=True).stdout.split() == [offered]

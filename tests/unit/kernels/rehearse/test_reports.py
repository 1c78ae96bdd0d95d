"""`rehearse`'s command line and every form of its report. The rehearsal itself is made up here."""

import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml

import tritonpack
from tritonpack._cli.main import main
from tritonpack._kernels.rehearse.schema import StoppedTest
from tritonpack._report.results import SourceLocation

from ....support.cli import run
from ....support.rehearsals import report, too_big, uncompiled, variant
from ....support.workflow import PROJECT, evaluate

FILES = ("--junit", "junit.xml", "--html", "page.html", "--summary", "summary.md")


@pytest.fixture
def engine(monkeypatch):
    """Call it with the report that a rehearsal is to give. It returns the list of what is then asked for."""
    monkeypatch.setenv("COLUMNS", "120")

    def answer_with(result):
        asked = []

        def rehearse(command, **kwargs):
            asked.append((command, SimpleNamespace(**kwargs)))
            return result

        monkeypatch.setattr("tritonpack._kernels.rehearse.command._run_rehearsals", rehearse)
        return asked

    return answer_with


@pytest.fixture
def shown(engine):
    def show(result, *flags):
        engine(result)
        return run("rehearse", "--gpu", "T4", *flags, "--", "pytest", expect=int(not result.ok))

    return show


def test_the_arguments_after_the_dashes_are_the_commands_alone(engine):
    asked = engine(report(variant()))
    command = ["pytest", "--json", "--help", "-v", "--", "a,b", "", "--gpu"]
    flags = ["--gpu", "T4,H100", "RTX 4090", "--triton", "3.5.1,3.6.0", "--interpreter", "env", "--timeout", "9"]
    assert run("rehearse", *flags, "--", *command, expect=0).out.startswith("kernel")
    ((given, options),) = asked
    assert given == command
    assert (options.gpus, options.tritons) == (["T4", "H100", "RTX 4090"], ["3.5.1", "3.6.0"])
    assert (options.interpreter, options.timeout) == ("env", 9)


@pytest.mark.parametrize(
    ("argv", "said"),
    [
        ("--gpu T4 pytest -n 4", "after `--`.\nhint: For example: tritonpack rehearse --gpu"),
        ("--gpu T4 pytest --timeout=1.5", "must come last, after `--`"),
        ("--gpu T4 --", "No command follows `--`.\nhint: For example"),
        ("-- pytest --gpu T4", "required: --gpu.\nhint: For example"),
        ("--gpu T4 --htm x -- pytest", "Did you mean '--html'?"),
        ("--gpu T4 --python a --interpreter b -- pytest", "Give one of them"),
        ("--gpu T4 --junit recipes -- pytest", "cannot be a report's file"),
        ("--gpu T4 --html /dev/null/page.html -- pytest", "is not a folder"),
        ("--gpu T4 --baseline x --html ./x -- pytest", "named twice"),
    ],
)
def test_a_bad_command_line_is_refused_before_anything_runs(engine, argv, said):
    asked = engine(report(variant()))
    assert said in run("rehearse", *argv.split(), expect=2).err
    assert not asked


def test_the_help_says_that_the_users_code_is_run(capsys):
    with pytest.raises(SystemExit):
        main(["rehearse", "--help"])
    assert "This runs your code" in " ".join(capsys.readouterr().out.split())


def test_the_function_takes_an_argv_and_prints_nothing(engine, capsys):
    asked = engine(report(too_big()))
    assert not tritonpack.rehearse(["python", Path("a.py")], gpu="T4", junit="junit.xml").ok
    assert asked[0][0] == ["python", "a.py"] and Path("junit.xml").exists()
    assert capsys.readouterr() == ("", "")
    for command, gpu in (("pytest tests", "T4"), ([], "T4"), (["a", 1], "T4"), (["a"], [])):
        with pytest.raises(tritonpack.TritonpackError, match=r"command cannot|No GPU"):
            tritonpack.rehearse(command, gpu=gpu)


def test_the_table_and_a_failure(shown):
    dropped = [too_big("attention", status="skipped", autotuned=True, num_stages=stages) for stages in (5, 6)]
    result = report(variant(gpu="T4"), too_big(), variant("attention", autotuned=True), *dropped, compiled=2)
    text = shown(result).out
    assert text.startswith("kernel     T4  RTX 4090\nmatmul     ok  FAIL\nattention  -   ok (2 of 3 drop)\n")
    assert (
        "matmul (kernels.py:14, launched from tests/test_mm.py:31) does not fit an RTX 4090:\n"
        "  BM=128 BN=256 BK=64, 8 warps, 4 stages: 147,456 bytes of shared memory, of 101,376.\n"
        "  It fits with num_stages=3 (98,304 bytes).\n"
    ) in text
    assert text.endswith("of which 4 had to be compiled.\nFailed: 1 of 2 kernels would fail on RTX 4090.\n")
    assert "6 stages" not in text and "6 stages" in shown(result, "-v").out
    schema = json.loads((PROJECT / "docs/rehearse.schema.json").read_text())
    jsonschema.validate(shown(result, "--json").json, schema)


def test_namesakes_stay_apart_and_a_large_table_fits(shown):
    variants = [variant(source=SourceLocation("lib/a/ops.py", 1)), too_big(source=SourceLocation("lib/b/ops.py", 1))]
    assert "matmul (a/ops.py)  ok\nmatmul (b/ops.py)  FAIL\n" in shown(report(*variants)).out
    variants = []
    for gpu in ("T4", "A100", "RTX 4090", "RTX 5090", "H100", "B200"):
        for triton in ("3.4.0", "3.5.1", "3.6.0"):
            variants += [variant("same", gpu, triton=triton), variant("long" * 25, gpu, triton=triton)]
        variants.append(too_big("long" * 25, gpu, status="skipped", autotuned=True))
    lines = shown(report(*variants)).out.partition("\n\n")[0].splitlines()
    assert max(map(len, lines)) <= 120
    assert [line.split()[:2] for line in lines[1:4]] == [["same", "all"], ["long" * 25], ["3.4.0", "ok"]]
    assert lines[-1].count("ok 1/2") == 6


def test_a_narrow_terminal_gets_split_tables_and_wrapped_text_but_errors_as_they_are(shown, monkeypatch):
    gpus = ("T4", "A100", "RTX 4090", "RTX 5090", "RTX PRO 6000 Blackwell", "H100 PCIe", "GH200 480GB", "B200")
    error = "x = tl.dot(a, b) " * 6 + "# far"
    variants = [too_big("a_kernel_with_a_long_name", gpu) for gpu in gpus]
    result = report(*variants, uncompiled(error=error))
    monkeypatch.setenv("COLUMNS", "80")
    text = shown(result).out
    assert [line for line in text.splitlines() if len(line) > 80] == [f"    {error}"]
    assert (text.count("FAIL"), text.count("147,456")) == (9, 1)
    monkeypatch.setenv("COLUMNS", "0")
    monkeypatch.setattr("sys.__stdout__", None)
    assert "an RTX 4090, an RTX 5090, an RTX PRO 6000 Blackwell, an H100 PCIe, a GH200 480GB or" in shown(result).out


def test_a_configuration_has_a_line_for_each_gpu_on_which_it_fares_differently(shown):
    text = shown(report(too_big(gpu="T4", needs=200000, fits_with=None), too_big(gpu="L4"), too_big())).out
    assert "4 stages:\n    T4: 200,000 bytes of shared memory, of 101,376.\n    L4 and RTX 4090: 147,456" in text


def test_many_failures_stay_short_until_all_are_asked_for(shown):
    flags = {f"FLAG{number}": "True" for number in range(30)}
    variants = [too_big(needs=200000 + size, constants=flags | {"BM": str(size)}) for size in range(200)]
    variants += [uncompiled(f"kernel{number}", error="line\n" * 99 + "no such type") for number in range(20)]
    text = shown(report(*variants)).out
    assert "BM=199 (and 25 more)" in text and "And 197 more configurations, needing from 200,000 to 200,196" in text
    assert text.count("no such type") == 1 and "The same error stops 19 more kernels" in text
    assert len(text.splitlines()) < 70
    in_full = shown(report(*variants), "-v").out
    assert (in_full.count("FLAG29=True"), in_full.count("no such type")) == (200, 20)


def test_failures_are_grouped_across_gpus_and_tritons(shown):
    variants = [too_big(gpu=gpu, triton="3.6.0", autotuned=True, test="test_mm") for gpu in ("T4", "L4")]
    variants += [variant(gpu=gpu, triton="3.5.1", arguments={"a": "*fp32"}) for gpu in ("T4", "L4")]
    text = shown(report(*variants)).out
    assert "does not fit a T4 or an L4 with Triton 3.6.0:" in text
    dropped = [too_big(gpu=gpu, autotuned=True, status="skipped", num_warps=4) for gpu in ("T4", "L4")]
    assert "none is left" in shown(report(*variants, *dropped)).out and "none is left" not in text
    assert text.count("147,456") == 1 and "in test_mm" in text and "BK=64, fp16, 8 warps" in text
    mixed = shown(report(*variants, too_big(gpu="T4", triton="3.5.1"))).out
    assert "would fail on T4 with each Triton, and L4 with Triton 3.6.0." in mixed
    assert "none is left" not in shown(report(uncompiled(autotuned=True))).out


def test_errors_are_grouped_by_their_cause_and_not_by_the_line_that_they_quote(shown):
    causes = {"T4": "K must be 16 or more", "H100": "the operands differ in type"}
    variants = [uncompiled(gpu=gpu, error=f"{cause}\n  at: acc += tl.dot(a, b)") for gpu, cause in causes.items()]
    text = shown(report(*variants)).out
    assert all(cause in text for cause in causes.values())


def test_what_the_runs_say_is_said_once(shown):
    result = report(
        variant(gpu="T4"),
        variant(gpu="sm_89"),
        problem="The command hung.",
        hint="Raise --timeout.",
        output_tail="last words",
        log="logs/run.log",
        tests=9,
        notes=["Inductor's kernels were not seen."],
        broken_tests=[StoppedTest(test="test_a", reason="KeyError: 1")],
        stopped_tests=[StoppedTest(test="test_b", reason="AssertionError", at=SourceLocation("t.py", 3))],
    )
    result.gpus[1].typical = True
    result.gpus[1].guessed = ["L2 cache"]
    result.runs[0].notes = [*result.runs[0].notes, "No graphs."]
    text = shown(result, *FILES).out
    assert "Note, on T4: No graphs." in text
    for file in ("junit.xml", "page.html", "summary.md"):
        assert "last words" in Path(file).read_text()
    said = ["On T4 and sm_89: The command hung.", "Raise --timeout", "last words", "test_a: KeyError", "Inductor"]
    said += ["1 of 9 tests", "test_b: at t.py:3", "typical GPU model, the NVIDIA sm_89", "Guessed for sm_89"]
    assert [phrase for phrase in said if text.count(phrase) != 1] == []
    assert "logs/run.log" in text and "Failed: 1 test broke; the rehearsal is incomplete" in text


def test_junit_counts_new_failures_only(shown):
    stopped = [StoppedTest(test="test_b", reason="AssertionError")]
    shown(report(too_big(), too_big("old", in_baseline=True), variant(gpu="T4"), stopped_tests=stopped), *FILES)
    root = ElementTree.parse("junit.xml").getroot()
    assert (root.get("tests"), root.get("failures"), root.get("skipped")) == ("7", "1", "3")
    (case,) = root.findall(".//testcase[failure]")
    assert (case.get("classname"), case.get("name"), case.get("line")) == ("RTX 4090, Triton 3.6.0", "matmul", "14")
    for file in ("junit.xml", "page.html", "summary.md"):
        assert "It fits with num_stages=3" in Path(file).read_text()


def test_a_programs_text_stays_text(shown, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    text = "<b>|\x1b[2J\udc80\n```\n::error::x"
    result = report(uncompiled(text, error=text), command=[text], problem=text, output_tail=text, notes=[text])
    printed = shown(result, *FILES)
    assert "\x1b" not in printed.out and "::" not in [line.strip()[:2] for line in printed.out.splitlines()]
    assert len(printed.err.splitlines()) == 2
    assert ElementTree.parse("junit.xml").getroot().get("failures") == "2"
    assert "<b>" not in Path("page.html").read_text()
    outside_blocks = Path("summary.md").read_text().split("\n````")[::2]
    assert len(outside_blocks) == 3 and "<b>" not in "".join(outside_blocks)


def test_a_github_job_gets_a_summary_and_annotations_at_the_source(shown, monkeypatch, tmp_path):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path.parent))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step.md")
    installed = too_big("theirs", source=SourceLocation("env/site-packages/lib.py", 1), in_baseline=True)
    first, second = shown(report(installed, too_big())).err.splitlines()
    assert first.startswith(f"::error file={tmp_path.name}/kernels.py,line=14,title=")
    assert second.startswith(f"::warning file={tmp_path.name}/tests/test_mm.py,line=31,")
    assert "| theirs | known |\n| matmul | FAIL |" in Path("step.md").read_text()


def action_with(**given):
    """The action's inputs, and those of its steps that these choose."""
    action = yaml.safe_load((PROJECT / "action.yml").read_text())
    inputs = {name: entry["default"] for name, entry in action["inputs"].items()} | given
    steps = [step for step in action["runs"]["steps"] if "if" in step and evaluate(step["if"], {"inputs": inputs})]
    return inputs, steps


def run_action(tmp_path, **given):
    """The action's step for a rehearsal, over a tritonpack that prints its arguments and its PATH."""
    inputs, (step,) = action_with(**given)
    program = tmp_path / "tritonpack-action/bin/tritonpack"
    program.parent.mkdir(parents=True, exist_ok=True)
    program.write_text('#!/bin/sh\nprintf "%s\\n" "$@" "$PATH$REHEARSE_COMMAND"\nexit 1\n')
    program.chmod(0o755)
    env = {name: inputs[value.removeprefix("${{ inputs.").removesuffix(" }}")] for name, value in step["env"].items()}
    env |= {"RUNNER_TEMP": str(tmp_path), "GITHUB_ACTION_PATH": str(PROJECT)}
    return subprocess.run(["bash", "-ec", step["run"]], env=os.environ | env, capture_output=True, text=True)


def test_the_action_passes_its_inputs_as_arguments(tmp_path):
    command = "pytest -k 'a or b' \\\n '' $(date) *\n"
    done = run_action(tmp_path, command=command, gpu="T4,RTX 4090\r\nH100\n", baseline="old one", json="out/new.json")
    assert done.returncode == 1
    assert Path("out/new.json").read_text().splitlines() == [
        *("rehearse", "--gpu=T4,RTX 4090", "--gpu=H100", "--baseline=old one", "--json", "--"),
        *("pytest", "-k", "a or b", "", "$(date)", "*", os.environ["PATH"]),
    ]
    assert "'gpu' must name" in run_action(tmp_path, command="pytest").stderr
    assert "not closed" in run_action(tmp_path, command="pytest 'a", gpu="T4").stderr
    one_file = {"baseline": "out/new.json", "json": "out/new.json"}
    assert "two files" in run_action(tmp_path, command="pytest", gpu="T4", **one_file).stderr


def test_tritonpack_understands_what_the_action_passes(tmp_path, engine):
    inputs = {"gpu": "T4, RTX 4090\nH100", "triton": "3.5.1\n3.6.0", "baseline": "old.json", "args": "--timeout 9"}
    *argv, _ = run_action(tmp_path, command="pytest --json", **inputs).stdout.splitlines()
    asked = engine(report(variant()))
    run(*argv, expect=0)
    ((command, options),) = asked
    assert (command, options.baseline, options.timeout) == (["pytest", "--json"], Path("old.json"), 9)
    assert (options.gpus, options.tritons) == (["T4", "RTX 4090", "H100"], ["3.5.1", "3.6.0"])


def test_the_action_takes_either_wheels_or_a_command():
    _, (step,) = action_with(wheels="dist")
    assert "verify.sh" in step["run"]
    for given in ({}, {"wheels": "dist", "command": "pytest"}):
        _, steps = action_with(**given)
        done = subprocess.run(["bash", "-ec", steps[0]["run"]], capture_output=True, text=True)
        assert done.returncode == 2 and "either wheels" in done.stdout

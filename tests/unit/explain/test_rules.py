"""What must hold of every rule of `explain`, and the answers to particular logs."""

import re

import pytest
from packaging.utils import parse_wheel_filename

from tritonpack._catalog.catalog import Catalog
from tritonpack._catalog.pinned import published_wheels
from tritonpack._explain import local_remedy
from tritonpack._explain.rules import load_rules

from ...support.logs import LINES, SITE, explained, frame, ids, text_for, traceback

RULES = load_rules().rules
EVERY_RULE = pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.id)
IN_TRITON = frame(f"{SITE}/triton/runtime/autotuner.py")
DEEP = [frame(f"{SITE}/helpers/layer.py")] * 40
WORKER = "(Worker pid=77) ERROR 12-01 03:04:05 [core.py:700] "
WINDOWS = "OS: Microsoft Windows 11 Pro\n"
AARCH64 = "OS: Ubuntu 22.04.4 LTS (aarch64)\n"


@pytest.fixture(scope="module")
def catalog():
    return Catalog()


@pytest.fixture
def index(monkeypatch, catalog):
    """The built-in recipes, read once, in place of the fake ones and their server."""
    monkeypatch.setattr("tritonpack._explain.advice.Catalog", lambda: catalog)


def with_prefix(prefix, log):
    return "".join(prefix + line for line in log.splitlines(keepends=True))


def whole_log(rule, template):
    above, _, error = text_for(template).rpartition("~")
    frames = [frame(f"{SITE}/helpers/outer.py", above or "step()"), *DEEP]
    if rule.unless != "triton":
        frames.insert(0, IN_TRITON)
    machine = "GPU: Radeon RX 7900\n" if rule.needs == "rocm" else ""
    if "\n" in error:
        return machine + error
    return machine + traceback(error, *frames)


@EVERY_RULE
def test_every_line_of_a_rule_is_found_once_in_a_whole_traceback(rule):
    for template in rule.lines:
        for prefix in ("", WORKER):
            log = with_prefix(prefix, whole_log(rule, template))
            found = {finding.id: (finding.line_number, finding.count) for finding in explained(log).findings}
            assert found.get(rule.id) == (len(log.splitlines()), 1), template


@pytest.mark.parametrize("rule", sorted(LINES.keys() - {"install.other-vendor"}))
def test_words_in_quoted_source_are_no_finding(rule):
    one_line = frame("/app/a.py", f"warn({LINES[rule]})")
    several_lines = f'  File "/app/a.py", line 3, in step\n    warn(\n        {LINES[rule]}\n    )\n'
    for prefix in ("", WORKER):
        assert ids(with_prefix(prefix, traceback("KeyError: 3", IN_TRITON, one_line, several_lines))) == []


def test_a_frame_of_an_earlier_traceback_does_not_explain_an_error():
    in_cache = frame(f"{SITE}/triton/runtime/cache.py")
    error = "json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)"
    assert ids(traceback(error, in_cache)) == ["cache.stale"]
    assert ids(traceback("KeyError: 3", in_cache) + traceback(error)) == []


def test_a_traceback_may_lie_across_two_blocks():
    log = traceback("OSError: could not get source code", frame(f"{SITE}/triton/runtime/jit.py"), *DEEP)
    assert ids("step ok\n" * ((1 << 17) - 80) + log) == ["compile.no-source"]


def blames_triton(finding):
    return finding.packaging or re.search(r"tritonpack (fix|build)|triton(-windows)?==", finding.fix)


def is_tritons_own(text):
    """Whether the text names Triton, or is a message that the rules list as one that only Triton prints."""
    own = [text_for(sign) for sign in load_rules().signs["triton-at-work"]]
    return "triton" in text.lower() or any(message in text for message in own)


@EVERY_RULE
def test_without_triton_no_rule_blames_the_wheel_and_fix_is_only_offered_on_condition(rule):
    machines = ("", f"{WINDOWS}torch 2.7.1, GeForce RTX 5090, tritonclient 2.50.0\n")
    for text in map(text_for, rule.lines):
        if is_tritons_own(text):
            continue
        for finding in filter(blames_triton, explained(text).findings):
            assert not finding.packaging and finding.fix.startswith("# The whole log would show"), text
        for log in (machine + traceback(text.replace("~", " ")) for machine in machines):
            assert not any(map(blames_triton, explained(log).findings)), log


NVCC = "nvcc -arch=sm_30 -c probe.cu\nptxas fatal   : Value 'sm_30' is not defined for option 'gpu-name'\n"


@pytest.mark.parametrize(
    "log",
    [
        NVCC,
        f"Requirement already satisfied: triton==3.6.0\n{NVCC}make: *** [probe.o] Error 255\n",
        "W external/local_xla/gpu_backend_lib.cc:504] Can't find libdevice directory /nvvm/libdevice.\n",
        "cc -c /src/main.c\n/src/main.c:1:10: fatal error: Python.h: No such file or directory\nmake: Error 1\n",
        traceback("OSError: could not get source code"),
        traceback("TypeError: only 0-dimensional arrays can be converted to Python scalars"),
        "Starting Triton Inference Server\nloading model\nOSError: [Errno 116] Stale file handle\n",
    ],
)
def test_another_programs_failure_gets_no_answer(log):
    assert ids(log) == []


def test_a_line_on_its_own_gets_an_answer_that_says_what_it_assumes():
    (finding,) = explained(LINES["ptxas.too-old"]).findings
    assert finding.cause.startswith("Nothing here shows") and "sm_121a" in finding.cause
    assert finding.packaging is None and "whole log" in finding.fix


@pytest.mark.parametrize(
    ("pasted", "cure"),
    [
        ("ptxas fatal   : Value 'sm_103a' is not defined for option 'gpu-name'", "CUDA 12.9"),
        (
            "k.c:5:10: fatal error: Python.h: No such file or directory\n    5 | #include <Python.h>\n"
            "      |          ^~~~~~~~~~\ncompilation terminated.\n",
            "python3-dev",
        ),
    ],
)
def test_doubt_about_whose_line_it_is_does_not_hide_the_cure(pasted, cure):
    (finding,) = explained(pasted).findings
    assert cure in finding.fix and finding.packaging is None


def test_only_triton_has_a_ptxas_blackwell():
    (finding,) = explained("ptxas-blackwell fatal   : Value 'sm_103a' is not defined for option 'gpu-name'").findings
    assert (finding.id, finding.packaging) == ("ptxas.too-old", None) and "Nothing here shows" not in finding.cause
    assert "TRITON_PTXAS_BLACKWELL_PATH" in explained("RuntimeError: Cannot find ptxas-blackwell.exe").findings[0].fix


def test_inductors_own_wording_of_too_little_shared_memory():
    error = "OutOfMemoryError: out of resource: triton_tem_fused_3 Required: 131072 Hardware limit:65536"
    (finding,) = explained(f"torch._inductor.exc.InductorError: No valid triton configs. {error}").findings
    assert finding.id == "gpu.out-of-resources" and "kernel_options" in finding.fix and "rehearse" in finding.fix


def test_only_a_locales_encoding_is_blamed_on_the_locale():
    in_inductor = frame(f"{SITE}/torch/_inductor/utils.py")
    error = "UnicodeDecodeError: 'gbk' codec can't decode byte 0x94 in position 7"
    assert explained(traceback(error, in_inductor)).findings[0].fix == "export PYTHONUTF8=1"
    assert ids(traceback(error.replace("gbk", "utf-8"), in_inductor)) == ids(traceback(error)) == []


def test_another_vendors_triton_is_never_sent_to_fix():
    log = traceback(LINES["compiler.missing"], frame(f"{SITE}/triton/backends/ascend/driver.py"))
    vendor, compiler = explained(log).findings
    assert vendor.id == "install.other-vendor" and "tritonpack fix" not in compiler.fix


def test_doctor_needs_no_sign_of_triton():
    assert local_remedy(traceback(LINES["cache.noexec"]))


def test_rules_refer_only_to_rules():
    assert {other for rule in RULES for other in (*rule.follows, *rule.yields_to)} <= {rule.id for rule in RULES}


@pytest.mark.parametrize(
    ("symptom", "cause"),
    [
        ("libcuda.not-found", "driver.absent"),
        ("ptxas.too-old", "triton.too-old-for-gpu"),
        ("driver.too-old", "torch.driver-too-old"),
        ("install.absent", "install.no-wheel"),
        ("cache.file-gone", "compiler.python-h"),
        ("library.triton-kernels", "gpu.out-of-resources"),
        ("compile.lowering-failed", "triton.no-dot-for-gpu"),
        ("compiler.failed", "payload.import-library-missing"),
        ("torch.no-triton", "metadata.setuptools"),
    ],
)
def test_a_cause_comes_before_its_symptom_in_either_order(symptom, cause):
    for first, second in ((symptom, cause), (cause, symptom)):
        assert ids(traceback(LINES[first], IN_TRITON) + traceback(LINES[second]))[0] == cause


def published(catalog, tag):
    filenames = [wheel.filename for entry in catalog.entries for wheel in published_wheels(entry)]
    releases = (parse_wheel_filename(filename)[:2] for filename in filenames if tag in filename)
    return {f"{name}=={version}" for name, version in releases}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("machine", "system", "tag"),
    [(WINDOWS, "windows", "win_amd64"), (AARCH64, "linux", "aarch64"), ("OS: macOS 15.1 (arm64)\n", "linux", "macosx")],
)
def test_no_advice_names_a_wheel_that_the_platform_lacks(machine, system, tag, catalog):
    installing = [rule for rule in RULES if re.search(r"\{(wheel|pinned|torch)\}", rule.fix)]
    if machine != WINDOWS:
        installing = [rule for rule in installing if "LNK" not in LINES[rule.id]]
    stacks = ("torch 2.4.0", "torch 2.7.0\nTesla T4", "torch 2.9.0", "triton 3.0.0", "triton 3.3.0\nGeForce RTX 5090")
    named = set()
    for stack in stacks:
        for rule in installing:
            for finding in explained(f"{machine}{stack}\n_inductor\n{LINES[rule.id]}").findings:
                named.update(re.findall(r"triton(?:-windows)?==[\w.]+", finding.fix))
    assert named <= published(catalog.on(system), tag)
    assert bool(named) == (tag != "macosx")


@pytest.mark.parametrize(
    ("machine", "advice"),
    [
        (f"{WINDOWS}PyTorch version: 2.4.0", "No triton-windows on record is for torch 2.4.0"),
        (f"{WINDOWS}PyTorch version: 2.7.0", "triton-windows==3.3.1.post21"),
        (f"{AARCH64}PyTorch version: 2.4.0", "no Triton 3.0.0 for linux aarch64.\n# Move to a torch from 2.9.0"),
        ("OS: macOS 15.1 (arm64)\nPyTorch version: 2.4.0", "No Triton is published for macOS"),
        ("OS: Ubuntu 22.04 (x86_64)\nPyTorch version: 2.4.0", "triton==3.0.0"),
    ],
)
def test_a_missing_triton_is_answered_for_the_logs_platform(machine, advice):
    (finding,) = explained(f"{machine}\n{LINES['torch.no-triton']}").findings
    assert advice in finding.fix


@pytest.mark.parametrize("source", ["self.model.execute(batch)", 'print("NOTE:\\n")', "# Windows 11 is not supported"])
def test_source_lines_do_not_turn_linux_into_windows(source):
    assert explained(traceback("KeyError: 3", frame(f"{SITE}/a.py", source))).facts["system"] == "linux"


@pytest.mark.parametrize(
    ("log", "torch", "triton"),
    [
        ("torch 2.10.0 requires triton==3.6.0, but you have triton 3.5.1 which is incompatible.", "2.10.0", "3.5.1"),
        (
            "torch 2.10.0 has requirement triton==3.6.0, but you have triton 3.5.1.",
            "2.10.0",
            "3.5.1",
        ),
        ("The package `torch` requires `triton==3.6.0`, but `3.5.1` is installed", None, "3.5.1"),
        ("xformers 0.0.28 requires torch==2.4.1, but you have torch 2.5.1 which is incompatible.", "2.5.1", None),
        ("Uninstalling triton-3.6.0:\nSuccessfully installed lion-pytorch-0.2.3 triton-3.5.1", None, "3.5.1"),
        ("Collecting triton==3.6.0\nSuccessfully installed torch-2.9.1 triton-3.5.1", "2.9.1", "3.5.1"),
        (" - triton==3.6.0\n + triton==3.5.1", None, "3.5.1"),
        ("ERROR: No matching distribution found for triton==3.1.0", None, None),
        ("open-clip-torch==2.24.0\ntorch==2.5.1\npytorch-triton==3.1.0", "2.5.1", "3.1.0"),
    ],
)
def test_the_versions_are_those_installed_and_not_those_asked_for(log, torch, triton):
    facts = explained(log).facts
    assert (facts.get("torch"), facts.get("triton")) == (torch, triton)


def crash_while_loading(importer):
    calls = ["create_module", "module_from_spec", "_load_unlocked", "_find_and_load_unlocked", "_find_and_load"]
    frames = [f'  File "<frozen importlib._bootstrap>", line 9 in {call}\n' for call in calls]
    frames.append(f'  File "{SITE}/{importer}", line 15 in <module>\n')
    frames += [*frames[2:5], f'  File "{SITE}/triton/__init__.py", line 8 in <module>\n']
    return "Fatal Python error: Segmentation fault\n\nCurrent thread 0x01 (most recent call first):\n" + "".join(frames)


def test_a_crash_is_libtritons_only_if_triton_was_loading_it():
    (finding,) = explained(crash_while_loading("triton/knobs.py")).findings
    assert "another LLVM" in finding.cause and "Import Triton first" in finding.fix
    assert ids(crash_while_loading("numpy/_core/multiarray.py")) == []


def test_turing_is_sent_to_the_torch_whose_triton_has_dot_for_it():
    log = f"torch 2.7.1\n{LINES['triton.no-dot-for-gpu']}\nLLVM ERROR: Unsupported rounding mode for conversion.\n"
    (finding,) = explained(log + traceback(LINES["compile.lowering-failed"], IN_TRITON)).findings
    assert "sm_75" in finding.cause and "3.4.0" in finding.cause and "torch==2.8.0" in finding.fix


def test_the_interpreter_is_given_an_older_numpy_or_a_newer_triton():
    (finding,) = explained(traceback(LINES["library.numpy-too-new"], IN_TRITON)).findings
    assert "pip install 'numpy<2.4'" in finding.fix and "3.7.1" in finding.fix


def test_the_import_library_is_known_in_any_language():
    in_build = frame(r"C:\py\Lib\site-packages\triton\runtime\build.py")
    log = "LINK : fatal error LNK1181: 无法打开输入文件“cuda.lib”\n" + traceback(LINES["compiler.failed"], in_build)
    assert ids(log) == ["payload.import-library-missing"]
    assert ids(log.replace("cuda.lib", "mycuda.lib")) == ["compiler.failed"]

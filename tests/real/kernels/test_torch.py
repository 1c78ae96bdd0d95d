"""Rehearsals with real CUDA builds of torch. The programs are in tests/support/torch_programs."""

import json
import re
import shutil
import sys

import pytest

from ...support import published
from ...support.cli import run
from ...support.torches import NEWEST, OLDEST, PROGRAMS, RECORDED_TORCH, only_recorded, printed
from ...support.workflow import PROJECT

RECORDED = json.loads((PROJECT / "tests/real/data/torch_on_h100.json").read_text())["seen"]

# torch 2.7 gives no way to run a CUDA kernel's own checks, so these mistakes are accepted.
ACCEPTED_BY_OLDEST = {
    "h[g.long()]",
    'torch.rand(2, generator=torch.Generator("cuda"))',
    "functional.layer_norm(g.half(), [4], g[0])",
}
# What that torch lacks, or answers otherwise on a real GPU too.
OTHER_IN = {
    OLDEST: (
        *("max_threads_per_block", "clock_rate", "memory_bus_width", "pci_bus_id", "out_dtype", "cuda:1"),
        *("set_device(1)", "g.long() @", "elapsed_time(torch", "accelerator.max_memory"),
    ),
    RECORDED_TORCH: (),
    NEWEST: ("rms_norm(x",),
}


def marked(variant):
    """The comment on the line that a variant is traced to."""
    line = (PROGRAMS / variant["source"]["file"]).read_text().splitlines()[variant["source"]["line"] - 1]
    return line.partition("# ")[2]


@pytest.fixture(scope="module")
def eager(torch):
    report = torch.rehearse("operators.py", gpu="H100")
    return {**printed(report), "report": report}


def test_a_program_sees_what_it_saw_on_a_real_h100(torch, eager):
    seen = eager["questions"]
    differing = {ask for group in RECORDED for ask in RECORDED[group] if seen[group][ask] != RECORDED[group][ask]}
    unexplained = {ask for ask in differing if not any(words in ask for words in OTHER_IN[torch.release])}
    assert unexplained == (ACCEPTED_BY_OLDEST if torch.release == OLDEST else set())


def test_operators_compute_true_values_whoever_calls_them(eager):
    assert (eager["choose"], eager["test_choose"]) == (False, False)
    assert (eager["large_matmul"], eager["attention_by_math"], eager["replayed_graph"]) == (512, 1, 2)
    assert (eager["zeros_to_a_mapped_file"], eager["graph_and_other_work"]) == (0, [1, 0])
    assert eager["attention_of_zeros"][0][0] == pytest.approx([1, 2, 3])
    assert eager["divided_by_unwritten"] == [3, 1, 1, 3, True]
    assert eager["recurrent_under_autocast"] == ["torch.float16"] * 4
    assert eager["sparse_and_nested_as_on_the_cpu"] == [True] * 5
    difference, largest = eager["trains_as_on_the_cpu"]
    assert difference < largest * 1e-5


def test_a_profiler_and_torchscript_run_without_the_gpu(torch, eager):
    assert eager["profiled"] is True
    assert "A profiler found no GPU." in eager["report"]["runs"][0]["notes"]
    if torch.release != NEWEST:  # It has no TorchScript.
        assert eager["scripted"] == [20] * 4


def test_attention_has_the_gradient_of_the_dropout_that_it_drew(eager):
    by_backward, by_forward, without_dropout = eager["attention_with_dropout"]
    assert by_backward == pytest.approx(by_forward, rel=1e-4) != without_dropout


def test_subclasses_and_compiled_modules_are_torchs_own(eager):
    assert (eager["subclass"], eager["original_module"]) == (["cuda:0", 16], True)


def test_an_overridden_operator_reaches_its_kernel(torch, eager):
    assert eager["overridden"] == [0, 2]
    kernels = {variant["kernel"] for variant in eager["report"]["variants"]}
    assert any("outer_product" in name for name in kernels) == (torch.release == NEWEST)


def test_what_cuda_refuses_is_refused(eager):
    assert "cpu tensor?" in eager["host_tensor_to_a_kernel"]
    assert "same device" in eager["foreach_of_two_devices"]
    assert "same device" in eager["recurrent_left_on_the_host"]
    assert eager["convolution_left_on_the_host"].startswith("RuntimeError")
    assert "single memory location" in eager["overlapping_copy"]
    assert eager["waiting_within_a_capture"] == [True] * 4
    assert "Long" in eager["integer_matmul"] or "no matmul of torch.int64" in eager["integer_matmul"]


def test_device_memory_is_zero_untouched_and_limited(eager):
    assert eager["unwritten_memory"] == 0
    assert eager["larger_than_this_machine"] == [64, 0]
    assert eager["larger_than_the_gpu"].startswith("OutOfMemoryError")


def test_nvidia_smi_answers_and_a_call_that_is_not_simulated_fails_by_name(eager):
    assert eager["nvidia_smi"] == "NVIDIA H100 80GB HBM3, 9.0"
    assert eager["call_that_is_not_simulated"] == 801
    assert "cudaIpcGetEventHandle is not simulated." in eager["report"]["runs"][0]["notes"]


def test_only_assertions_on_unwritten_values_are_excused(eager):
    assert "not close" in eager["assertion_before_any_kernel"]
    assert (eager["assertion_on_unwritten_values"], eager["assertion_on_the_gpu"]) == (None, None)
    assert eager["sampling_from_unwritten_values"] == 0
    assert "'shape' do not match" in eager["assertion_on_shapes"]


def test_each_mode_of_torch_compile_is_traced_to_its_line(torch):
    variants = torch.rehearse("compiled.py")["variants"]
    assert {variant["status"] for variant in variants} == {"ok"}
    assert {"layer", "dynamic", "graph", "tuned"} <= {marked(variant) for variant in variants if variant["generated"]}
    assert any("backward" in variant["kernel"] for variant in variants)
    assert any(
        kind in ("i32", "i64") and name.startswith("ks") for v in variants for name, kind in v["arguments"].items()
    )
    assert {marked(variant) for variant in variants if variant["kernel"] == "triton_mm"} == {"tuned"}
    (own,) = (variant for variant in variants if variant["kernel"] == "add_one")
    assert (own["generated"], own["source"]["file"]) == (False, "kernels.py")


@only_recorded
def test_namesakes_in_one_graph_keep_their_own_sources(torch):
    (torch.folder / "namesake.py").write_text((torch.folder / "kernels.py").read_text().replace("+ 1", "+ 2"))
    code = "import namesake; torch.compile(lambda x: namesake.plus_one(plus_one(x)))(torch.ones(2, device='cuda'))"
    variants = torch.rehearse_code(code)["variants"]
    assert {each["source"]["file"] for each in variants if each["kernel"] == "add_one"} == {"kernels.py", "namesake.py"}


def test_ranks_reach_their_kernels_and_agree_with_one_gpu(torch):
    torchrun = ("-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2")
    report = torch.rehearse(*torchrun, "parallel.py", flags=("--gpu-count", "2"))
    own = {variant["constants"]["N"] for variant in report["variants"] if not variant["generated"]}
    assert own == {"2", "4", "8", "16"}
    assert any(variant["generated"] for variant in report["variants"])
    whole, *parallel = printed(report)["gradients"]
    assert parallel == pytest.approx([whole] * 3)
    assert printed(report)["batch norm"] < 1e-4
    assert re.search("ncclInvalidArgument|invalid argument", printed(report)["unequal"])


@only_recorded
def test_flex_attention_that_does_not_fit_gets_options_that_do(torch):
    variants = torch.rehearse("flex.py", "{}", expect=1)["variants"]
    (failure,) = (variant for variant in variants if variant["status"] == "fail")
    assert (failure["problem"]["needs"], failure["problem"]["allowed"], marked(failure)) == (139_264, 101_376, "flex")
    assert variants[-1]["kernel"] == "add_one"

    advice = failure["fits_with"]
    followed = torch.rehearse("flex.py", json.dumps(advice["kernel_options"]))["variants"]
    assert max(variant["shared_memory"] for variant in followed) == advice["shared_memory"]


IN_WORKERS = """
import os, torch._inductor.async_compile as pools
os.makedirs("hooks", exist_ok=True)
open("hooks/sitecustomize.py", "w").write('''
import os, triton.compiler.compiler as compiler
make_ir = compiler.ASTSource.make_ir
compiler.ASTSource.make_ir = lambda source, *rest: {} if "tan" in source.name else make_ir(source, *rest)
''')
import sys; sys.path.insert(0, os.path.abspath("hooks"))
torch._inductor.config.compile_threads = 2
pools.AsyncCompile.wait_pool_ready()
torch.compile(torch.tan)(torch.ones(77, device="cuda"))
torch.compile(torch.exp)(torch.ones(77, device="cuda"))
"""


@only_recorded
@pytest.mark.parametrize(("fault", "kind"), [("1 / 0", "compile"), ("os.abort()", "crash")])
def test_a_compile_that_fails_in_one_of_inductors_workers_hides_no_kernel(torch, fault, kind, monkeypatch):
    monkeypatch.setenv("TRITONPACK_CACHE_DIR", str(torch.folder.parent / "cache"))
    shutil.rmtree(next(torch.folder.parent.glob("cache/v1/kernels/*-3.6.0-*"), "none"), ignore_errors=True)
    report = torch.rehearse_code(IN_WORKERS.format(fault), expect=1)
    failed, later = report["variants"]
    assert (failed["kernel"], failed["problem"]["kind"], later["status"]) == ("triton_poi_fused_tan_0", kind, "ok")
    assert report["runs"][0]["problem"] is None


@only_recorded
def test_a_program_that_waits_for_a_result_is_told_from_a_crash(torch):
    code = "while not plus_one(torch.ones(2, device='cuda')).any(): print('waiting')"
    problem = torch.rehearse_code(code, flags=("--timeout", "40"), expect=1)["runs"][0]["problem"]
    assert problem.startswith("it was stopped by the time limit") and problem.endswith(
        ("program.py:3", "kernels.py:17")
    )


SUITE = """
import pytest

@pytest.mark.parametrize("use_compile", [False])
def test_goes_on_to_its_next_kernel(use_compile):
    assert plus_one(torch.ones(2, device="cuda")).sum() == 4
    plus_one(torch.ones(4, device="cuda"))

def test_breaks_later():
    assert plus_one(torch.ones(2, device="cuda")).sum() == 4
    torch.ones(2, device="cuda").view(7)

def test_stops_at_a_true_failure():
    assert torch.ones(2, device="cpu").sum() == 4
    plus_one(torch.ones(8, device="cuda"))
"""


@only_recorded
def test_a_test_goes_on_past_an_assertion_on_unwritten_values(torch):
    report = torch.rehearse_code(SUITE, "-m", "pytest", name="test_values.py", expect=1)
    assert [test["test"] for test in report["runs"][0]["broken_tests"]] == ["test_values.py::test_breaks_later"]
    assert [variant["constants"]["N"] for variant in report["variants"]] == ["2", "4"]
    assert [test["test"] for test in report["runs"][0]["stopped_tests"]] == [
        "test_values.py::test_stops_at_a_true_failure"
    ]


@only_recorded
def test_expandable_segments_visible_devices_data_parallel_and_a_remote_cache(torch, monkeypatch):
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")
    code = """
import json, os, types
from torch._inductor.remote_cache import RedisRemoteCacheBackend
RedisRemoteCacheBackend._put(types.SimpleNamespace(_redis="no server, so that a write would fail"), "key", b"")
os.environ["CUDA_VISIBLE_DEVICES"] = "2,1"
ones = torch.ones(1 << 22, device="cuda:1")
with torch.cuda.device(1):
    plus_one(ones[:4])
copied = torch.nn.DataParallel(torch.nn.Linear(2, 1).cuda())
copied(torch.ones(6, 2)).sum().backward()
sums = [ones.to("cuda:0").sum().item(), copied.module.bias.grad.item()]
print(json.dumps({"gpus": torch.cuda.device_count(), "sums": sums}))
"""
    assert printed(torch.rehearse_code(code, flags=("--gpu-count", "3"))) == {"gpus": 2, "sums": [1 << 22, 6]}


@only_recorded
def test_verify_tries_inductors_kernels_for_nvidia_alone(torch, tmp_path):
    code = "import torch, kernels\ntorch.compile(lambda x: kernels.plus_one(x.sin()))(torch.ones(4, device='cuda'))"
    (torch.folder / "script.py").write_text(code)
    flags = ("--kernels", torch.folder / "script.py", "--require-gpu", "A100,gfx942", "--interpreter", torch.python)
    kernels = run("verify", published.triton("3.6.0", tmp_path), *flags, "--json", expect=0).wheel["kernels"]
    assert sorted(map(len, (kernel["gpus"] for kernel in kernels))) == [1, 2]


def test_a_torch_for_the_cpu_is_refused_with_the_command_that_replaces_it(installed_torch, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(installed_torch))
    code = "import torch; assert torch.version.cuda is None"
    refusal = run("rehearse", "--gpu", "T4", "--", sys.executable, "-c", code, expect=5).err
    assert "needs a CUDA build of torch" in refusal
    assert "-m pip install --force-reinstall torch==2.13.0" in refusal

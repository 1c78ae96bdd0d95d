"""A real torch with no GPU, held to what the same program saw on a real H100."""

import json
import os
import subprocess
import sys

import pytest

from tritonpack._catalog.catalog import Catalog
from tritonpack._simulator.gpu_models import describe_gpu

from ..support.workflow import PROJECT

RECORDED = json.loads((PROJECT / "tests/real/data/torch_on_h100.json").read_text())["seen"]

# A real GPU refuses these. The simulator computes them, and notes the mixing of devices.
MIXED = {
    "g + h",
    "h @ g",
    "torch.cat([g, h])",
    "h + g.sum()",
    "h.clone().add_(g)",
    "functional.embedding(h.long(), g)",
    "nn.Linear(4, 4)(g)",
    "torch.where(h > 0, g, g)",
    "g.clone().masked_fill_(h > 0, 1)",
    "g.index_select(0, h.long()[0])",
    "g.gather(0, h.long())",
    "torch.equal(g, h)",
}
# Mistakes that only a real GPU finds.
ACCEPTED = {
    "h[g.long()]",
    "g.long() @ g.long()",
    "functional.layer_norm(g.half(), [4], g[0])",
    'torch.rand(2, device="cuda", generator=torch.Generator())',
    'torch.rand(2, generator=torch.Generator("cuda"))',
}
# These raise, or raise another class.
REFUSED = {
    'torch.ones(1, device="cuda:1")',
    "torch.cuda.set_device(1)",
    'torch.UntypedStorage(4, device="cuda").device',
    'g.__cuda_array_interface__["shape"]',
    "torch.fft.rfft(g.half())",
}
# Beneath a tensor, the CPU's memory and generator show.
SEEN_THROUGH = {
    "g.untyped_storage().device",
    "g.untyped_storage().is_cuda",
    "g.storage().device",
    "g.is_shared()",
    "g.__dlpack_device__()[0] == 2",
    'torch.Generator("cuda").get_state()',
    "torch.cuda.get_rng_state_all()",
}
# A tensor whose place is in doubt counts as on the GPU.
IN_DOUBT = {
    "torch.from_dlpack(h)",
    "torch.LongTensor([1])",
    "torch.vmap(torch.sin)(h)",
    "torch._foreach_add([g, h], 1)",
}
# These depend on the allocator, the build or the release. 2.11 was recorded, and 2.13 widens rms_norm.
NOT_COMPARED = {
    "g.data_ptr() % 256",
    "torch.backends.cudnn.is_available()",
    "type(torch.backends.cudnn.version())",
    "functional.rms_norm(x, [4])",
    "functional.rms_norm(x, [4], f[0])",
}


@pytest.fixture(scope="module")
def answers(installed_torch):
    gpu = describe_gpu("H100", Catalog()).description._asdict()
    program = PROJECT / "tests/support/torch_cuda_program.py"
    variables = {"PYTHONPATH": str(installed_torch), "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(
        [sys.executable, "-P", program, json.dumps(gpu)],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout)


def is_noted(answers, words):
    return sum(words in note for note in answers["notes"]) == 1


@pytest.mark.parametrize("group", RECORDED)
def test_a_program_sees_what_it_saw_on_a_real_gpu(answers, group):
    left_out = MIXED | ACCEPTED | REFUSED | SEEN_THROUGH | IN_DOUBT | NOT_COMPARED
    questions = RECORDED[group].keys() - left_out
    seen = {question: answers["seen"][group][question] for question in questions}
    assert seen == {question: RECORDED[group][question] for question in questions}


def test_each_known_difference_is_still_one(answers):
    seen = answers["seen"]["expressions"]
    for question in MIXED | ACCEPTED | REFUSED | SEEN_THROUGH | IN_DOUBT:
        assert seen[question] != RECORDED["expressions"][question], question


def test_only_checks_of_floats_on_the_gpu_are_made_to_pass(answers):
    assert answers["outcomes_of_checks"] == {
        "gpu": [True] * 4,
        "host": [False] * 4,
        "integers": False,
        "shapes": False,
        "no check": [False, False, 3.0],
    }
    assert is_noted(answers, "were made to pass")


def test_a_kernel_is_refused_only_memory_that_is_known_to_be_the_hosts(answers):
    assert answers["on_host"] == ["host", "view", "back"]


def test_new_memory_holds_zeros(answers):
    assert answers["fresh_memory"] == [0, 0, 0, 0]


def test_small_matmuls_are_computed_and_large_ones_are_not(answers):
    assert answers["products"] == [4, 5, 5, 0, 0, 0]
    assert is_noted(answers, "large matrix products")


def test_compiled_code_runs_eagerly(answers):
    assert answers["compiled"] == ["cuda:0", 2]
    assert is_noted(answers, "Inductor's own kernels were not seen")


def test_a_process_group_starts_without_nccl(answers):
    assert answers["process_group"] == ["cuda:0", 1]
    assert is_noted(answers, "in the place of NCCL")


def test_attention_runs_whichever_backend_is_chosen(answers):
    assert answers["attention_backend"] == 1


def test_an_extension_computes_nothing_or_is_refused(answers):
    filled, shaped, unknown = answers["extension"]
    assert [filled, shaped] == [None, [0, 0, 0]]
    assert "extension::unknown, which has no kernel for the CPU" in unknown
    assert is_noted(answers, "extension::fill")


def test_what_is_not_supported_is_named(answers):
    assert answers["refusal"].startswith("torch.cuda.utilization is not supported")
    for words in ("torch.cuda.utilization", "A second GPU", "torch's matmul was given", "Replaying"):
        assert is_noted(answers, words), words

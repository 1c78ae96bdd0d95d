"""Ordinary code for a GPU, which prints as JSON what it observes: devices, types and shapes, never values.

tests/real/data/torch_on_h100.json is its output on a real H100.
"""

import copy
import io
import json
import pickle
import sys
import threading
import traceback
import warnings

import numpy
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

PROPERTIES = """name major minor multi_processor_count total_memory warp_size L2_cache_size is_integrated
is_multi_gpu_board max_threads_per_multi_processor regs_per_multiprocessor shared_memory_per_block
shared_memory_per_block_optin shared_memory_per_multiprocessor max_threads_per_block gcnArchName
clock_rate memory_clock_rate memory_bus_width"""

# `g` is on the GPU and `h` on the host.
EXPRESSIONS = """
g; h; g + 1; h + 1; g * h.sum(); g[0]; h[0]; g[torch.tensor([0])]; g.t(); g.detach(); g.data; g.clone(); h.clone()
g.cpu(); g.cpu() + 1; h.cuda(); h.cuda(0); h.to("cuda"); h.to(0); h.to(device="cuda:0"); h.to(g); g.to(h)
h.to("cuda", torch.half); g.to(torch.half); h.to(torch.half); g.to("cpu", non_blocking=True); g.to("meta")
g.cuda() is g; h.cpu() is h; g.to("cuda") is g; h.cuda().data_ptr() == h.data_ptr(); h.type_as(g); g.type_as(h)
g.is_cuda; g.is_cpu; h.is_cuda; h.is_cpu; g.get_device(); h.get_device(); g.type(); h.type(); g.type(torch.half)
h.type("torch.cuda.HalfTensor"); h.type(torch.cuda.FloatTensor); g.type(torch.FloatTensor)
torch.cuda.FloatTensor([1, 2]); isinstance(g, torch.cuda.FloatTensor); isinstance(h, torch.cuda.FloatTensor)
torch.empty_like(g); torch.empty_like(h); torch.zeros_like(h, device="cuda"); torch.ones_like(g, device="cpu")
g.new_empty(3); h.new_zeros(3); g.new_tensor([1]); h.new_ones(2, device=g.device); g.new(2); torch.randn_like(g)
torch.arange(3, device=0); torch.arange(g.long().sum()); torch.tensor([g[0, 0]]); torch.tensor(g)
torch.as_tensor(g); torch.as_tensor(h, device="cuda"); torch.as_tensor(numpy.ones(2), device="cuda")
torch.from_numpy(numpy.ones(2)); torch.empty(2, device="meta")
torch.empty_like(torch.empty(2, device="meta"), device="cuda"); torch.device(0); h.pin_memory()
h.pin_memory().is_pinned(); h.is_pinned(); torch.empty(2, pin_memory=True).is_pinned()
h.pin_memory().cuda(non_blocking=True); h.clone().copy_(g); g.clone().copy_(h); g.cpu().numpy().shape
torch.cat([g, g]); torch.cat([h, h]); g.max(0); h.max(0); g.split(2); g.nonzero(); g.to_sparse(); h.to_sparse()
copy.deepcopy(g); copy.deepcopy(h); pickle.loads(pickle.dumps(g)); pickle.loads(pickle.dumps(h)); reloaded(g)
reloaded(h); reloaded(g, map_location="cpu"); reloaded(h, map_location="cuda"); nn.Linear(2, 2).weight
nn.Linear(2, 2).cuda().weight; nn.Linear(2, 2).to(0).bias; nn.Linear(2, 2).cuda().cpu().bias
nn.Linear(2, 2, device="cuda").half().weight; nn.Linear(2, 2, device="meta").to_empty(device="cuda").weight
copy.deepcopy(nn.BatchNorm1d(2).to("cuda", torch.bfloat16)).running_mean; nn.LSTM(4, 2).cuda()(g)[0]
torch.mm(g.half(), g.half(), out_dtype=torch.float32); torch.arange(4, device="cuda").cumsum(0).tolist()
torch.cuda.is_available(); torch.cuda.device_count(); torch.cuda.current_device(); torch.cuda.get_device_name()
torch.cuda.get_device_capability(g.device); torch.cuda.is_bf16_supported(); torch.cuda.synchronize()
torch.cuda.empty_cache(); torch.cuda.set_device(0); torch.cuda.reset_peak_memory_stats()
torch.cuda.is_initialized(); type(torch.cuda.max_memory_allocated()); type(torch.cuda.memory.memory_reserved())
type(torch.cuda.memory_summary()); len(torch.cuda.mem_get_info()); torch.cuda.memory_stats()["num_ooms"]
torch.cuda.get_allocator_backend(); torch.cuda.current_stream().device
torch.cuda.current_stream() == torch.cuda.default_stream(); torch.cuda.Stream() == torch.cuda.Stream()
torch.cuda.is_current_stream_capturing(); torch.cuda.Event().query(); torch.accelerator.current_accelerator()
torch.accelerator.device_count(); torch.accelerator.is_available(); torch.accelerator.current_stream().device
torch.accelerator.current_device_index(); torch.accelerator.synchronize(); torch.Generator("cuda").device.type
torch.Generator().device; isinstance(torch.default_generator, torch.Generator)
torch.rand(2, device="cuda", generator=torch.Generator(device="cuda").manual_seed(1))
torch.cuda.get_rng_state().device; torch.cuda.manual_seed_all(7); torch.cuda.initial_seed()
type(torch.version.cuda); torch.equal(g.long(), g.long() + 1); torch.equal(g, g[0]); torch.allclose(h, h + 1)
torch.allclose(g, g); g + h; h @ g; torch.cat([g, h]); h[g.long()]; h + g.sum(); h.clone().add_(g); g.numpy()
numpy.asarray(g); g.pin_memory(); functional.embedding(h.long(), g); nn.Linear(4, 4)(g); torch.where(h > 0, g, g)
g.clone().masked_fill_(h > 0, 1); g[h > 0]; g.index_select(0, h.long()[0]); g.gather(0, h.long()); g.view_as(h)
h.expand_as(g); torch.equal(g, h); torch.ones(1, device="cuda:1"); torch.cuda.set_device(1)
torch.cuda.get_device_properties(1); g.cuda("cpu"); torch.rand(2, device="cuda", generator=torch.Generator())
torch.rand(2, generator=torch.Generator("cuda")); repr(g[0]); repr(h[0]); repr(g[0].half())
repr(nn.Parameter(g[0])); f"{g.sum():.1f}"; g.sum().item(); g.untyped_storage().device; h.untyped_storage().device
g.untyped_storage().is_cuda; g.storage().device; torch.empty(0, device="cuda").set_(g.untyped_storage())
torch.UntypedStorage(4, device="cuda").device; g.__dlpack_device__()[0] == 2; torch.from_dlpack(g)
torch.from_dlpack(h); hasattr(h, "__cuda_array_interface__"); g.__cuda_array_interface__["shape"]
g.data_ptr() % 256; torch.empty(0, device="cuda").data_ptr(); g[1:].data_ptr() % 64; torch.Tensor([1, 2])
torch.Tensor(2).cuda(); torch.LongTensor([1]); nn.Parameter(g); nn.Parameter(h); g.is_shared()
torch.normal(0, 1, (2,), device="cuda"); torch.randperm(3, device="cuda"); torch.multinomial(g, 1)
torch.eye(2, device=0); torch.randint(3, (2,), device="cuda"); torch.full((2,), g.sum(), device="cuda")
torch.tril_indices(2, 2, device="cuda"); torch.vmap(torch.sin)(g); torch.vmap(torch.sin)(h)
torch.func.grad(torch.sum)(g); torch._foreach_add([g, h], 1); g.to(torch.float8_e4m3fn)
g.to(torch.float8_e5m2).float(); torch.cat([g.to(torch.float8_e4m3fn)] * 2); g.long() @ g.long()
torch.histc(g.int(), 4, 0, 4); torch.bincount(g.long()[0]); g.half().cumsum(0); g.bfloat16().sort()
torch.fft.rfft(g.half()); torch.cdist(g, g); torch.linalg.inv(torch.eye(2, device="cuda"))
torch.native_layer_norm(g.half(), [4], None, None, 0.1); functional.rms_norm(g.bfloat16(), [4])
torch._softmax(g.half(), 0, True); functional.layer_norm(g.half(), [4], g[0])
torch.bmm(g[None].half(), g[None].half(), out_dtype=torch.float32)
torch.addmm(g, g.half(), g.half(), out_dtype=g.dtype)
torch._scaled_mm(fp8(), fp8().t(), g[0, 0], g[0, 0], out_dtype=torch.bfloat16); torch.mm(g.half(), g)
attention(torch.bfloat16).stride(); attention(torch.float32).stride()
attention(torch.half, is_causal=True).stride(); functional.conv1d(g[None].mT, g[..., None]).stride()
functional.layer_norm(g.t(), [4]).stride(); (g.t() @ g).stride(); torch.version.hip; torch.backends.cuda.is_built()
torch.backends.cudnn.is_available(); torch.cuda.is_tf32_supported(); type(torch.backends.cudnn.version())
torch.backends.cuda.matmul.allow_tf32; torch.backends.cuda.flash_sdp_enabled(); torch.get_device_module().__name__
torch._C._get_accelerator(); torch._utils._get_available_device_type(); torch._C._cuda_getCurrentRawStream(0)
torch.cuda.current_stream().cuda_stream; torch.cuda.Stream().cuda_stream == 0
isinstance(torch.cuda.Stream(), torch.Stream); torch.Stream(device="cuda").device; torch.Stream(device="cpu").device
len(torch.cuda.Stream.priority_range()); torch.cuda.Event().elapsed_time(torch.cuda.Event()); torch.Event().query()
torch.Generator("cuda").get_state(); torch.cuda.default_generators[0].device; torch.Generator("cuda").get_offset()
copy.deepcopy(torch.Generator("cuda")).device.type; torch.cuda.get_rng_state_all(); torch.cuda.seed()
torch.get_autocast_dtype("cuda"); torch.is_autocast_enabled(); torch.cuda.amp.GradScaler().is_enabled()
torch.cuda.set_per_process_memory_fraction(1.0); type(torch.cuda.get_arch_list()); torch.cuda.device_of(g).idx
type(torch.accelerator.max_memory_allocated()); torch.cuda.memory_allocated() > 0; torch.cuda.init()
"""

# `f` is in float32 and `x` in the type of the autocast, both on the GPU.
UNDER_AUTOCAST = """
f @ f; x @ f; h @ h; f.double() @ f.double(); torch.bmm(f[None], f[None]); torch.addmm(f, f, f); f + x; x + x
functional.linear(f, f); torch.einsum("ij,jk->ik", f, f); functional.conv1d(f[None], f[..., None]); x.relu()
x.softmax(0); x.softmax(0, dtype=x.dtype); functional.log_softmax(x, 0); x.sum(); x.sum(0); x.long().sum(); x.mean()
x.exp(); x.log(); x ** 2; 2 ** x; x.pow(x); x.rsqrt(); x.sqrt(); 1 / x; x.cumsum(0); x.prod(); x.norm(); x.var()
functional.layer_norm(x, [4]); functional.group_norm(x, 2); functional.softplus(x); functional.silu(x); x.sigmoid()
functional.gelu(x); functional.normalize(x); torch.logsumexp(x, 0); functional.mse_loss(x, x); torch.cat([x, f])
functional.cross_entropy(x, x.long()[0]); functional.kl_div(x, x); functional.binary_cross_entropy(x, x)
functional.binary_cross_entropy_with_logits(x, x); torch.addcmul(x, x, f); torch.addcmul(x, x, x); x[0].dot(f[0])
functional.scaled_dot_product_attention(f[None, None], f[None, None], f[None, None]); torch.tensordot(f, x, 1)
functional.embedding(x.long(), f); torch.linalg.vector_norm(x); torch.linalg.multi_dot([f, f, f]); h.bfloat16().exp()
nn.MultiheadAttention(4, 2).cuda()(f, f, f); functional.interpolate(x[None], scale_factor=2); torch.mm(f, f, out=f + 1)
functional.rms_norm(x, [4]); functional.rms_norm(x, [4], f[0]); functional.cosine_similarity(x, x); x.square(); x.tanh()
functional.logsigmoid(x); functional.nll_loss(x, x.long()[0]); x.norm(dim=0); x.norm(1, 0); torch.stack([x, f])
torch.norm(x, 2, dtype=x.dtype); x.index_put((x.long()[0],), f); x.scatter_add(0, x.long(), f); torch.where(x > 0, x, f)
x.clone().exp_(); torch.outer(f[0], f[0]); f @ f[0]; torch.baddbmm(f, f[None], f[None]); functional.pad(x, (1, 1))
torch.sum(x, dtype=None); torch.softmax(x, 0, None); x.log1p(); x.expm1(); x.std(); x.max(); functional.dropout(x)
torch.is_autocast_enabled(); torch.is_autocast_enabled("cpu"); torch.get_autocast_dtype("cuda"); x.float() @ x.float()
"""


def described(value):
    if isinstance(value, torch.Tensor):
        return f"{value.device} {value.dtype} {list(value.shape)}"
    if isinstance(value, (list, tuple)):
        return [described(item) for item in value]
    return str(value)


def outcome(function, *arguments):
    try:
        return described(function(*arguments))
    except Exception as error:
        print(arguments[:1] or function.__name__, traceback.format_exc(), file=sys.stderr)
        return f"raises {type(error).__name__}"


def evaluated(expressions, **names):
    names.update(globals(), copy=copy, pickle=pickle, numpy=numpy)
    names.update(g=torch.ones(4, 4, device="cuda"), h=torch.ones(4, 4))
    each = expressions.strip().replace("\n", "; ").split("; ")
    return {expression: outcome(eval, expression, names) for expression in each}


def reloaded(tensor, **options):
    file = io.BytesIO()
    torch.save(tensor, file)
    file.seek(0)
    return torch.load(file, **options)


def fp8():
    return torch.ones(16, 16, device="cuda").to(torch.float8_e4m3fn)


def attention(dtype, **options):
    heads = torch.ones(2, 8, 4, 16, device="cuda", dtype=dtype).transpose(1, 2)
    return functional.scaled_dot_product_attention(heads, heads, heads, **options)


def leaf(device="cuda"):
    return torch.ones(4, 4, device=device, requires_grad=True)


def default_device():
    with torch.device("cuda"):
        seen = [torch.ones(1), torch.ones(1, device="cpu"), nn.Linear(1, 1).weight]
    torch.set_default_device("cuda")
    seen += [torch.ones(1), torch.tensor([1]), torch.get_default_device(), torch.ones(1, device="cpu")]
    with torch.device("meta"):
        seen.append(torch.ones(1))
    torch.set_default_device(None)
    return [*seen, torch.ones(1)]


def gradients_across_devices():
    host = leaf("cpu")
    gpu = leaf()
    (host.cuda() * gpu).cpu().sum().backward()
    return [host.grad, gpu.grad, torch.autograd.grad((host.cuda() * gpu).sum(), [host, gpu])]


def hooks_and_checkpoints():
    seen = []

    def block(x):
        seen.append(torch.ones(1, device=x.device))
        return functional.dropout(x @ x)

    x = leaf()
    x.register_hook(seen.append)
    for reentrant in (True, False):
        with torch.autocast("cuda"):
            result = checkpoint(block, x, use_reentrant=reentrant)
        result.sum().backward()
    return seen


def custom_function():
    seen = []

    class Square(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cuda")
        def forward(context, x):
            return x @ x

        @staticmethod
        @torch.amp.custom_bwd(device_type="cuda")
        def backward(context, gradient):
            seen.extend([gradient, gradient.float() @ gradient.float(), torch.empty(1, device="cuda")])
            return gradient

    class Widened(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
        def forward(context, x):
            return x @ x

    with torch.autocast("cuda", dtype=torch.bfloat16):
        result = Square.apply(leaf())
        seen.append(Widened.apply(result))
    result.sum().backward()
    return seen


def custom_operators():
    seen = []

    @torch.library.custom_op("program::double", mutates_args=(), device_types="cuda")
    def double(x: torch.Tensor) -> torch.Tensor:
        seen.append(torch.empty(1, device=x.device))
        return x * 2

    double.register_autograd(lambda context, gradient: double(gradient))
    double(leaf()).sum().backward()
    library = torch.library.Library("program", "FRAGMENT")
    library.define("which(Tensor x) -> Tensor")
    library.impl("which", lambda x: x.new_zeros(1), "CPU")
    library.impl("which", lambda x: x.new_zeros(2), "CUDA")
    which = torch.ops.program.which
    return [*seen, outcome(double, torch.ones(1)), which(torch.ones(3)), which(torch.ones(3).cuda())]


def other_thread():
    seen = []
    thread = threading.Thread(target=lambda: seen.extend([torch.ones(1, device="cuda"), torch.ones(1)]))
    thread.start()
    thread.join()
    return seen


def training():
    seen = []
    for options in ({}, {"foreach": True}, {"fused": True}):
        model = nn.Linear(4, 4).cuda()
        optimizer = torch.optim.AdamW(model.parameters(), **options)
        scaler = torch.amp.GradScaler("cuda", init_scale=2.0)
        for (batch,) in DataLoader(TensorDataset(torch.ones(4, 4)), batch_size=2, pin_memory=True):
            with torch.autocast("cuda"):
                loss = model(batch.cuda()).sum()
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
        seen += [batch, batch.is_pinned(), loss, norm, scaler.is_enabled(), *optimizer.state[model.bias].values()]
    return seen


def loading_in_workers():
    data = TensorDataset(torch.ones(2, 4))
    return [list(DataLoader(data, num_workers=1, pin_memory=pinned, timeout=20)) for pinned in (False, True)]


def streams_and_events():
    side = torch.cuda.Stream()
    start = torch.cuda.Event(enable_timing=True)
    end = torch.cuda.Event(enable_timing=True)
    start.record()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side), torch.cuda.device(0), torch.cuda.nvtx.range("step"):
        torch.ones(1, device="cuda").record_stream(side)
        inside = torch.cuda.current_stream() == side
    side.record_event(end).synchronize()
    return [inside, torch.cuda.current_stream() == side, type(start.elapsed_time(end)), type(side.cuda_stream)]


def graphs():
    x = torch.ones(2, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool=torch.cuda.graph_pool_handle()):
        seen = [x + 1, torch.cuda.is_current_stream_capturing()]
    graph.replay()
    return [*seen, torch.cuda.is_current_stream_capturing()]


def random_state():
    state = torch.cuda.get_rng_state()
    with torch.random.fork_rng():
        first = torch.rand(8, device="cuda").tolist()
    second = torch.rand(8, device="cuda").tolist()
    third = torch.rand(8, device="cuda").tolist()
    torch.cuda.set_rng_state(state)
    return [first == second, first == third, first == torch.rand(8, device="cuda").tolist()]


def separate_generators():
    torch.manual_seed(0)
    first = torch.rand(8).tolist()
    torch.manual_seed(0)
    torch.rand(8, device="cuda")
    torch.cuda.manual_seed(1)
    return first == torch.rand(8).tolist()


def moving_a_module():
    model = nn.Linear(4, 4)
    weight = model.weight
    model(torch.ones(4)).sum().backward()
    model.cuda()
    seen = [model.weight is weight, weight, weight.grad]
    model.load_state_dict(nn.Linear(4, 4).state_dict())
    return [*seen, model.state_dict()["bias"], model.cpu().weight.grad]


def gradients_on_the_host():
    model = nn.Linear(4, 4)
    model(torch.ones(4)).sum().backward()
    torch.optim.Adam(model.parameters()).step()
    return [model.weight.grad, model.bias.grad.numpy().shape, model.weight]


def subclasses():
    class Tagged(torch.Tensor):
        pass

    tagged = torch.ones(2).as_subclass(Tagged)
    moved = tagged.cuda() + 1
    return [tagged, moved, type(moved).__name__, nn.LazyLinear(2).cuda()(moved)]


def inference():
    with torch.inference_mode(), torch.autocast("cuda"):
        x = torch.ones(4, 4).cuda()
        return [x, x @ x, x.sum(), functional.linear(x, x), torch.empty_like(x), x.cpu()]


def memory_is_counted():
    before = torch.cuda.memory_allocated()
    kept = torch.empty(1 << 20, dtype=torch.uint8, device="cuda")
    during = torch.cuda.memory_allocated()
    del kept
    return [during - before, torch.cuda.memory_allocated() - before]


STEPS = (
    separate_generators,
    moving_a_module,
    gradients_on_the_host,
    subclasses,
    inference,
    memory_is_counted,
    default_device,
    gradients_across_devices,
    hooks_and_checkpoints,
    custom_function,
    custom_operators,
    other_thread,
    training,
    loading_in_workers,
    streams_and_events,
    graphs,
    random_state,
)


def observe():
    properties = torch.cuda.get_device_properties(0)
    seen = {
        "properties": {name: getattr(properties, name, None) for name in PROPERTIES.split()},
        "fields": {name: hasattr(properties, name) for name in ("uuid", "pci_bus_id", "clock_rate", "no_such")},
        "expressions": evaluated(EXPRESSIONS),
        "steps": {step.__name__: outcome(step) for step in STEPS},
    }
    for dtype in (torch.float16, torch.bfloat16):
        wide = torch.ones(4, 4, device="cuda")
        with torch.autocast("cuda", dtype=dtype):
            seen[f"autocast to {dtype}"] = evaluated(UNDER_AUTOCAST, f=wide, x=wide.to(dtype))
    return seen


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps({"torch": torch.__version__, "seen": observe()}, indent=1))

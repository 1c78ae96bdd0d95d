"""Matrix products and attention, which can take a CPU minutes. Large ones give zeros.

The kernels of the products sit beneath autograd, so backward passes are spared too.
"""

from typing import Any, Callable, Dict

from .calls import run
from .notes import note
from .patching import by_name, find_operator, set_kernel, torch
from .places import GPU, is_on_gpu, put
from .tensors import clear

# In multiplications.
_MOST_WORK = 1 << 30
# Many CPUs have no instructions for these, and are far quicker in float32.
_NARROW = (torch.float16, torch.bfloat16)
_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm")
_HAS_OUT_DTYPE = find_operator("mm.dtype") is not None


def install() -> None:
    """Take over the products, whose `out` forms still do the true work."""
    for name in _PRODUCTS:
        set_kernel(name, "CPU", _kernel(find_operator(name + ".out")))
    for name in ("addmm", "baddbmm"):
        set_kernel(name + "_", "CPU", _in_place(find_operator(name)))


def _kernel(compute: Any) -> Callable[..., Any]:
    def kernel(*tensors: Any, **options: Any) -> Any:
        with torch._C.DisableTorchFunction():
            left, right = tensors[-2:]
            if not _are_gpu_floats(tensors) or not _fit_together(left, right):
                return compute(*tensors, **options, out=left.new_empty(0))
            if left.numel() * right.shape[-1] > _MOST_WORK:
                return _not_computed(left.new_empty((*left.shape[:-1], right.shape[-1])))
            wide = [tensor.float() for tensor in tensors]
            return compute(*wide, **options, out=wide[0].new_empty(0)).to(left.dtype)

    return kernel


def _in_place(product: Any) -> Callable[..., Any]:
    def kernel(total: Any, *factors: Any, **options: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return total.copy_(product(total, *factors, **options))

    return kernel


def _are_gpu_floats(tensors: Any) -> bool:
    dtype = tensors[0].dtype
    if dtype not in (*_NARROW, torch.float32):
        return False
    return all(tensor.dtype == dtype and is_on_gpu(tensor) for tensor in tensors)


def _fit_together(left: Any, right: Any) -> bool:
    """If they do not, torch is left to say so."""
    if left.dim() != right.dim() or left.dim() < 2:
        return False
    return bool(left.shape[:-2] == right.shape[:-2] and left.shape[-1] == right.shape[-2])


def _not_computed(result: Any) -> Any:
    note("torch's own large matrix products and attention were not computed, and gave zeros.")
    clear(result)
    return result


def _product(function: Any, *arguments: Any, **options: Any) -> Any:
    if "out_dtype" in options and _HAS_OUT_DTYPE and is_on_gpu(arguments[0]):
        return _with_out_dtype(function, *arguments, **options)
    return _with_out(function, *arguments, **options)


def _with_out_dtype(function: Any, *tensors: Any, out_dtype: Any, out: Any = None, **options: Any) -> Any:
    """Only CUDA has these forms. The product is made in the type of its factors, and converted."""
    result = function(*[tensor.to(tensors[-1].dtype) for tensor in tensors], **options)
    return _into(out, put(result.to(out_dtype), GPU))


def _into(out: Any, result: Any) -> Any:
    if out is None:
        return result
    if out.shape != result.shape:
        out.resize_(result.shape)
    return out.copy_(result)


def _with_out(function: Any, *arguments: Any, **options: Any) -> Any:
    """The `out` forms are the slow ones, so the product is made apart and copied."""
    out = options.get("out")
    if out is None or not _are_gpu_floats([out, *arguments[:1]]):
        return run(function, *arguments, **options)
    del options["out"]
    return _into(out, function(*arguments, **options))


class _NoAttention(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, query: Any, key: Any, value: Any, dtype: Any) -> Any:
        context.save_for_backward(query, key, value)
        if query.shape[-1] == value.shape[-1]:
            return _not_computed(torch.empty_like(query, dtype=dtype))
        return _not_computed(query.new_empty((*query.shape[:-1], value.shape[-1]), dtype=dtype))

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return (*map(torch.zeros_like, context.saved_tensors), None)


def _attention(function: Any, *arguments: Any, **options: Any) -> Any:
    given = {**dict(zip(("query", "key", "value"), arguments)), **options}
    query = given["query"]
    if not query.is_cpu or not is_on_gpu(query):
        return run(function, *arguments, **options)
    if query.is_nested or query.numel() * given["key"].shape[-2] <= _MOST_WORK:
        # The program may have allowed only backends that the CPU lacks.
        backends = torch.nn.attention.SDPBackend
        with torch.nn.attention.sdpa_kernel([backends.FLASH_ATTENTION, backends.MATH]):
            return run(function, *arguments, **options)
    dtype = query.dtype
    if torch.is_autocast_enabled() and dtype != torch.float64:
        dtype = torch.get_autocast_dtype("cuda")
    return put(_NoAttention.apply(query, given["key"], given["value"], dtype), GPU)


HANDLERS: Dict[Any, Callable[..., Any]] = {
    **by_name(_product, "matmul", *_PRODUCTS),
    torch.nn.functional.scaled_dot_product_attention: _attention,
}

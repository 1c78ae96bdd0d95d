"""Computing an operator on the CPU, also where the CPU lacks it, lacks its types, or would take minutes."""

import functools
from typing import Any, Callable, Dict, Optional, Sequence

from . import attention, batch_norm
from .host import CPU, Arguments, each_tensor, is_zero, store, tensors_in, torch, zeros

aten = torch.ops.aten

# In multiplications. Below this, looking for zeros saves nothing.
_LITTLE_WORK = 1 << 20
# The CPU keeps a norm's statistics in its input's type, and many CPUs are very slow at narrow convolutions.
_ALWAYS_WIDE = ("layer_norm", "batch_norm", "group_norm", "rms_norm", "convolution", "_addmm_activation", "addbmm")


def compute(operator: Any, args: Sequence[Any], kwargs: Arguments) -> Any:
    """An operator's results, for tensors of the CPU's. Raises NotImplementedError if there is no way to them."""
    name = operator._opname
    if name in _OWN:
        values = _OWN[name](_by_name(operator, args, kwargs))
        if values is not NotImplemented:
            return values
    if _is_integer_division(name, args, kwargs):
        # The CPU raises for a zero, which is what an unwritten divisor holds. CUDA gives some value.
        args = (args[0], args[1].masked_fill(args[1] == 0, 1), *args[2:])
    if any(word in name for word in _ALWAYS_WIDE):
        return _widened(operator, args, kwargs)
    try:
        return _run(operator, args, kwargs)
    except RuntimeError:
        if all(_wide_type(tensor) == tensor.dtype for tensor in tensors_in((args, kwargs))):
            raise
    return _widened(operator, args, kwargs)


def _is_integer_division(name: str, args: Sequence[Any], kwargs: Arguments) -> bool:
    rounds = name.rstrip("_") in ("floor_divide", "remainder", "fmod") or kwargs.get("rounding_mode")
    return bool(rounds and torch.is_tensor(args[1]) and not torch.result_type(*args[:2]).is_floating_point)


def _run(operator: Any, args: Sequence[Any], kwargs: Arguments) -> Any:
    try:
        return operator(*args, **kwargs)
    except NotImplementedError:
        decomposition = torch._decomp.decomposition_table.get(operator)
        if decomposition is None or _has_cpu_kernel(operator):
            raise
    return decomposition(*args, **kwargs)


def _has_cpu_kernel(operator: Any) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), "CPU"))


def _by_name(operator: Any, args: Sequence[Any], kwargs: Arguments) -> Arguments:
    declared = operator._schema.arguments
    defaults = {argument.name: argument.default_value for argument in declared}
    return {**defaults, **{argument.name: value for argument, value in zip(declared, args)}, **kwargs}


def _wide_type(tensor: Any) -> Any:
    if tensor.dtype == torch.complex32:
        return torch.complex64
    if tensor.is_floating_point() and tensor.element_size() < 4:
        return torch.float32
    return tensor.dtype


def _wide(tensor: Any) -> Any:
    return tensor.to(_wide_type(tensor))


def _widened(operator: Any, args: Sequence[Any], kwargs: Arguments) -> Any:
    """Compute in float32, and copy back what the operator has changed."""
    wide_args, wide_kwargs = each_tensor(_wide, (args, kwargs))
    values = _run(operator, wide_args, wide_kwargs)
    narrow = _by_name(operator, args, kwargs)
    wide = _by_name(operator, wide_args, wide_kwargs)
    for argument in operator._schema.arguments:
        # A batch norm changes its running statistics without saying so.
        if (argument.alias_info and not argument.is_out) or argument.name.startswith("running_"):
            for target, value in zip(tensors_in(narrow[argument.name]), tensors_in(wide[argument.name])):
                store(target, value)
    return values


def _product(left: Any, right: Any) -> Any:
    """Most factors in a compiled model are zeros that no kernel wrote, and then so is their product."""
    is_large = left.numel() * right.shape[-1] > _LITTLE_WORK
    if is_large and any(map(is_zero, sorted((left, right), key=torch.numel))):
        return zeros((*left.shape[:-1], right.shape[-1]))
    return _wide(left) @ _wide(right)


def _matmul(given: Arguments) -> Any:
    *added, left, right = tensors_in([value for name, value in given.items() if name != "out"])
    if left.dtype != right.dtype or not (left.is_floating_point() or left.is_complex()):
        raise RuntimeError("CUDA has no matmul of %s and %s" % (left.dtype, right.dtype))  # Met before torch 2.9.
    product = _product(left, right)
    if not added:
        return product
    if given["alpha"] != 1:
        product = product * given["alpha"]
    if given["beta"] == 0 or is_zero(added[0]):
        return product
    return product + _wide(added[0]) * given["beta"]


def _scaled_matmul(given: Arguments) -> Any:
    left, right, left_scale, right_scale = (given[name] for name in ("self", "mat2", "scale_a", "scale_b"))
    if left_scale.numel() not in (1, left.shape[0]) or left_scale.dtype != torch.float32:
        raise NotImplementedError("scales by blocks")
    product = _product(left, right) * left_scale.reshape(-1, 1) * right_scale.reshape(1, -1)
    if given["bias"] is None:
        return product
    return product + given["bias"]


def _convolution_backward(given: Arguments) -> Any:
    if not is_zero(given["grad_output"]):
        return NotImplemented
    return zeros(given["input"].shape), zeros(given["weight"].shape), zeros(given["grad_output"].shape[1:2])


def _fill(given: Arguments) -> Any:
    if repr(given.get("value", 0)) not in ("0", "0.0", "False"):
        return NotImplemented
    return zeros(given["self"].shape)


def _softmax(operator: Any, given: Arguments) -> Any:
    return operator(_wide(given["self"]), given["dim"], False)


def _softmax_backward(operator: Any, given: Arguments) -> Any:
    return operator(_wide(given["grad_output"]), _wide(given["output"]), given["dim"], _wide_type(given["output"]))


def _log_sigmoid_backward(given: Arguments) -> Any:
    """The CPU's kernel needs a buffer that CUDA's forward pass leaves empty."""
    return _wide(given["grad_output"]) * _wide(given["self"]).neg().sigmoid()


def _batch_norm(given: Arguments) -> Any:
    """Outside training, only CUDA returns the statistics that it has used."""
    if given["training"] or given.get("running_mean") is None or "out" in given:
        return NotImplemented
    output = aten.native_batch_norm(*each_tensor(_wide, tuple(given.values())))[0]
    return output, given["running_mean"], (_wide(given["running_var"]) + given["eps"]).rsqrt()


def _factor(given: Arguments) -> Any:
    if not given["pivot"]:
        raise NotImplementedError("LU without pivoting")
    return NotImplemented


def _histogram(given: Arguments) -> Any:
    """Only CUDA counts integers, which is how mixtures of experts count their tokens."""
    return given["self"].double().histc(given["bins"], given["min"], given["max"])


def _embedding_bag(given: Arguments) -> Any:
    """The CPU leaves out the bag of each index where it needs none, but a backward pass from CUDA expects it."""
    output, _, sizes, largest = aten._embedding_bag(*each_tensor(_wide, tuple(given.values())))
    positions = torch.arange(len(given["indices"]), device=CPU)
    bags = torch.searchsorted(given["offsets"][: len(output)].long(), positions, right=True) - 1
    if given["mode"] == 0:
        sizes = torch.bincount(bags, minlength=len(given["offsets"]))
    return output, bags, sizes, largest


def _sample_grid(given: Arguments) -> Optional[Any]:
    tensors = each_tensor(_wide, tuple(given.values()))
    if "grad_output" in given:
        return aten.grid_sampler_2d_backward(tensors[2], *tensors[:2], 0, 0, True, [True, True])
    return aten.grid_sampler_2d(*tensors, 0, 0, True)


_MATMULS = ("mm", "bmm", "addmm", "addmm_", "baddbmm", "baddbmm_")
_OWN: Dict[str, Callable[[Arguments], Any]] = {
    **dict.fromkeys(_MATMULS, _matmul),
    "_scaled_mm": _scaled_matmul,
    "convolution_backward": _convolution_backward,
    **attention.OPERATORS,
    **batch_norm.OPERATORS,
    "copy_": lambda given: given["src"].expand(given["self"].shape),
    "fill_": _fill,
    "zero_": _fill,
    "_softmax": functools.partial(_softmax, aten._softmax),
    "_log_softmax": functools.partial(_softmax, aten._log_softmax),
    "_softmax_backward_data": functools.partial(_softmax_backward, aten._softmax_backward_data),
    "_log_softmax_backward_data": functools.partial(_softmax_backward, aten._log_softmax_backward_data),
    "log_sigmoid_backward": _log_sigmoid_backward,
    "native_batch_norm": _batch_norm,
    "_native_batch_norm_legit": _batch_norm,
    "linalg_lu": _factor,
    "linalg_lu_factor_ex": _factor,
    "histc": _histogram,
    "_embedding_bag": _embedding_bag,
    "_embedding_bag_forward_only": _embedding_bag,
    "cudnn_grid_sampler": _sample_grid,
    "cudnn_grid_sampler_backward": _sample_grid,
}

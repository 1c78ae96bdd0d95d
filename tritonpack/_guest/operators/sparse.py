"""Operators on sparse and nested tensors. No view of the CPU's can be laid over those, so they are copied."""

import functools
import re
from typing import Any, Iterator, Sequence, Tuple

from .host import each_tensor, find_operator, plain_dispatch, tensors_in, torch

_KEYS = ("SparseCUDA", "SparseCsrCUDA", "NestedTensorCUDA")
# These have CUDA kernels of their own. The others are made of dense operators, which are computed already.
_HAS_OWN_KERNEL = re.compile(
    r"aten::(_coalesce|(add|sub|mul)_?|(add|badd|hsp|sspadd)?b?m[mv]|index_select|triangular_solve|_to_sparse\w*"
    r"|_?sparse_(mask|sampled|\w*softmax|sum_backward|sparse_matmul|csr_sum|csr_prod)\w*"
    r"|to_padded_tensor|_transformer_encoder_layer_fwd|_native_multi_head_attention|_nested_tensor_softmax\w*)(\.|$)"
)


def kernels(names: Sequence[str]) -> Iterator[Tuple[str, str, Any]]:
    """Each of these operators that needs a kernel, its dispatch key and that kernel."""
    for name in filter(_HAS_OWN_KERNEL.match, names):
        for key in _KEYS:
            if torch._C._dispatch_has_kernel_for_dispatch_key(name, key):
                yield name, key, functools.partial(_on_copies, name)


def _on_copies(name: str, *args: Any, **kwargs: Any) -> Any:
    operator = find_operator(name)
    originals = list(tensors_in((args, kwargs)))
    device = next(tensor.device for tensor in originals if tensor.is_cuda)
    if any(tensor.device != device and tensor.dim() for tensor in originals):
        raise RuntimeError("Expected all tensors to be on the same device, in %s" % operator)
    with torch._C.DisableTorchFunction(), plain_dispatch():
        cpu_args, cpu_kwargs = each_tensor(torch.Tensor.cpu, (args, kwargs))
        copies = {id(copy): original for copy, original in zip(tensors_in((cpu_args, cpu_kwargs)), originals)}
        results = operator(*cpu_args, **cpu_kwargs)
        return each_tensor(lambda result: _copied_back(result, copies.get(id(result)), device), results)


def _copied_back(result: Any, changed_argument: Any, device: Any) -> Any:
    if changed_argument is None:
        return result.to(device)
    if changed_argument.layout == torch.strided and not result.is_nested:
        changed_argument.resize_(result.shape)
    return changed_argument.copy_(result)

"""Recurrent layers and CTC, which cuDNN runs whole, with a layout of weights that only it knows."""

import functools
from typing import Any, Iterator, Tuple

from .host import each_tensor, find_operator, tensors_in, torch

_LAYERS = (
    *("lstm.input", "lstm.data", "gru.input", "gru.data", "lstm_cell", "gru_cell"),
    *("rnn_tanh.input", "rnn_tanh.data", "rnn_relu.input", "rnn_relu.data"),
)


def kernels() -> Iterator[Tuple[str, str, Any]]:
    """Each operator, its dispatch key and its kernel."""
    yield "_cudnn_rnn_flatten_weight", "CUDA", lambda weights, *_: weights[0].new_empty(0)
    yield "_use_cudnn_ctc_loss", "CUDA", lambda *_: False
    yield "_use_cudnn_ctc_loss.Tensor", "CUDA", lambda *_: False
    for name in _LAYERS:
        for key in ("CUDA", "AutogradCUDA"):
            yield name, key, functools.partial(_through_the_cpu, name)


def _through_the_cpu(name: str, *args: Any, **kwargs: Any) -> Any:
    """Run an operator on copies, which autograd follows, so that its backward pass runs on the CPU too."""
    floats = [tensor for tensor in tensors_in((args, kwargs)) if tensor.is_floating_point()]
    device = floats[0].device
    if any(tensor.device != device for tensor in floats):
        raise RuntimeError("Input and parameter tensors are not at the same device")
    is_autocast = torch.is_autocast_enabled("cuda") and floats[0].dtype != torch.float64

    def to_cpu(tensor: Any) -> Any:
        return tensor.to("cpu", torch.float32 if is_autocast and tensor.is_floating_point() else None)

    cpu_args, cpu_kwargs = each_tensor(to_cpu, (args, kwargs))
    results = find_operator(name)(*cpu_args, **cpu_kwargs)
    # cuDNN's layers take float16, whichever type autocast was asked for.
    return each_tensor(lambda tensor: tensor.to(device, torch.float16 if is_autocast else None), results)

"""The values of batch norm's operators that only CUDA has, of which SyncBatchNorm is made."""

from typing import Any, Callable, Dict, List

from .host import Arguments, store


def _other_dimensions(tensor: Any) -> List[int]:
    return [0, *range(2, tensor.dim())]


def _by_channel(given: Arguments, name: str, default: int = 0) -> Any:
    if given[name] is None:
        return default
    return given[name].double().view(-1, *[1] * (given["input"].dim() - 2))


def _centred(given: Arguments) -> Any:
    return given["input"].double() - _by_channel(given, "mean")


def _statistics(given: Arguments) -> Any:
    values = given["input"].double()
    variance = values.var(_other_dimensions(values), correction=0)
    return values.mean(_other_dimensions(values)), (variance + given["eps"]).rsqrt()


def _gather(given: Arguments) -> Any:
    """Join the statistics of all ranks, each of which has a row."""
    total = given["counts"].double().sum()
    shares = given["counts"].double().view(-1, 1) / total
    mean = (given["mean"] * shares).sum(0)
    variances = given["invstd"].double() ** -2 - given["eps"]
    variance = ((variances + (given["mean"] - mean) ** 2) * shares).sum(0)
    for name, value in (("running_mean", mean), ("running_var", variance * total / (total - 1))):
        if given[name] is not None:
            store(given[name], given[name].double().lerp(value, given["momentum"]))
    return mean, (variance + given["eps"]).rsqrt()


def _normalize(given: Arguments) -> Any:
    scale = _by_channel(given, "invstd") * _by_channel(given, "weight", 1)
    return _centred(given) * scale + _by_channel(given, "bias")


def _reduce_gradients(given: Arguments) -> Any:
    incoming = given["grad_out"].double()
    plain = incoming.sum(_other_dimensions(incoming))
    weighted = (incoming * _centred(given)).sum(_other_dimensions(incoming))
    return plain, weighted, weighted * given["invstd"], plain


def _input_gradient(given: Arguments) -> Any:
    inverse = _by_channel(given, "invstd")
    shared = _by_channel(given, "sum_dy") + _centred(given) * inverse**2 * _by_channel(given, "sum_dy_xmu")
    return (given["grad_out"] - shared / given["count"].sum()) * inverse * _by_channel(given, "weight", 1)


OPERATORS: Dict[str, Callable[[Arguments], Any]] = {
    "batch_norm_stats": _statistics,
    "batch_norm_gather_stats_with_counts": _gather,
    "batch_norm_elemt": _normalize,
    "batch_norm_backward_reduce": _reduce_gradients,
    "batch_norm_backward_elemt": _input_gradient,
}

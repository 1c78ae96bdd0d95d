"""The values of CUDA's three fused attention operators, which the CPU lacks."""

import math
import zlib
from typing import Any, Callable, Dict, Iterator, Tuple

from .host import CPU, Arguments, is_zero, torch, zeros

_NAME = "_scaled_dot_product_%s_attention"


def _heads(given: Arguments) -> Iterator[Tuple[Any, Any, Any, Any]]:
    """Each head's index, the index of its keys, its scores, and their scale. One at a time, they fit in memory."""
    query, key = given["query"], given["key"]
    scale = given["scale"] or 1 / math.sqrt(query.shape[-1])
    bias = given.get("attn_bias")
    for batch in range(query.shape[0]):
        for head in range(query.shape[1]):
            its_keys = (batch, head * key.shape[1] // query.shape[1])
            scores = query[batch, head].float() @ key[its_keys].float().T * scale
            if bias is not None:
                scores += bias.expand(*query.shape[:3], key.shape[2])[batch, head]
            if given["is_causal"]:
                is_later = torch.ones_like(scores, dtype=torch.bool).triu(1 + given["causal_offset"])
                scores.masked_fill_(is_later, -math.inf)
            yield (batch, head), its_keys, scores, scale


def _weights(scores: Any) -> Any:
    """A row that is all masked gives zeros."""
    return scores.softmax(-1).masked_fill_(scores.isneginf(), 0)


def _kept(given: Arguments, scores: Any) -> Any:
    """Dropout's factors. The scores seed them, so that the backward pass draws the same."""
    if not given["dropout_p"]:
        return 1
    generator = torch.Generator().manual_seed(zlib.crc32(repr(scores.exp().sum().item()).encode()))
    is_kept = torch.rand(scores.shape, generator=generator, device=CPU) >= given["dropout_p"]
    return is_kept / max(1 - given["dropout_p"], 1e-9)


def _attention(given: Arguments, padding: int = 1) -> Any:
    query, value = given["query"], given["value"]
    shape = (*query.shape[:3], value.shape[3])
    sums = torch.zeros(*shape[:2], -(-shape[2] // padding) * padding, device=CPU)
    if given.get("attn_bias") is None and is_zero(value) and is_zero(query):
        keys_seen = torch.full(shape[2:3], value.shape[2], device=CPU)
        if given["is_causal"]:
            keys_seen = keys_seen.minimum(torch.arange(1, shape[2] + 1, device=CPU) + given["causal_offset"])
        sums[..., : shape[2]] = keys_seen.clamp(min=0).log()
        return zeros(shape), sums
    output = torch.empty(shape, device=CPU)
    for head, its_keys, scores, _ in _heads(given):
        output[head] = (_weights(scores) * _kept(given, scores)) @ value[its_keys].float()
        sums[head][: shape[2]] = scores.logsumexp(-1)
    return output, sums


def _attention_backward(given: Arguments) -> Any:
    query, key, value = given["query"], given["key"], given["value"]
    bias = given.get("attn_bias")
    incoming: Any = given.get("grad_out", given.get("grad_out_"))
    shapes = [query.shape, key.shape, value.shape]
    if bias is not None and given.get("grad_input_mask", [False])[-1]:
        shapes.append(bias.shape)
    if is_zero(incoming):
        return tuple(map(zeros, shapes))
    gradients = tuple(torch.zeros(shape, device=CPU) for shape in shapes)
    for head, its_keys, scores, scale in _heads(given):
        weights = _weights(scores)
        kept = _kept(given, scores)
        of_weights = incoming[head].float() @ value[its_keys].float().T * kept
        of_scores = weights * (of_weights - (weights * of_weights).sum(-1, keepdim=True))
        gradients[0][head] = of_scores @ key[its_keys].float() * scale
        gradients[1][its_keys] += of_scores.T @ query[head].float() * scale
        gradients[2][its_keys] += (weights * kept).T @ incoming[head].float()
        for of_bias in gradients[3:]:
            of_bias[head] = of_scores
    return gradients


def _masked_from(corner: str, function: Callable[..., Any], **options: int) -> Callable[[Arguments], Any]:
    """Flash attention's causal mask starts at the bottom right, and the others' at the top left."""

    def run(given: Arguments) -> Any:
        extra_keys = given["key"].shape[2] - given["query"].shape[2]
        return function({**given, "causal_offset": extra_keys * (corner == "bottom right")}, **options)

    return run


OPERATORS: Dict[str, Callable[[Arguments], Any]] = {
    _NAME % "flash": _masked_from("bottom right", _attention),
    _NAME % "cudnn": _masked_from("top left", _attention),
    _NAME % "efficient": _masked_from("top left", _attention, padding=32),
    _NAME % "flash" + "_backward": _masked_from("bottom right", _attention_backward),
    _NAME % "cudnn" + "_backward": _masked_from("top left", _attention_backward),
    _NAME % "efficient" + "_backward": _masked_from("top left", _attention_backward),
}

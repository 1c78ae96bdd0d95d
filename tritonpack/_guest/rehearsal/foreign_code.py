"""Finding Python code from outside torch that a compile runs. torch's keys cover neither it nor the values it reads."""

import sys
from typing import Any, Iterator, Optional, Sequence

_TORCHS_NAMESPACES = ("aten", "prims", "inductor", "inductor_prims", "c10d", "c10d_functional", "_c10d_functional")
# torch lowers arithmetic on sizes to the functions of these others.
_TORCHS_MODULES = ("torch", "sympy", "operator", "_operator", "math", "builtins")


def in_trace(graph: Any, inputs: Sequence[Any]) -> Optional[str]:
    """A custom operator, tensor subclass or decomposition that tracing would run."""
    torch = sys.modules["torch"]
    for target in _targets(graph):
        packet = getattr(target, "overloadpacket", target)
        if isinstance(packet, torch._ops.OpOverloadPacket) and not _is_torchs(packet):
            return "the operator %s" % packet
    for value in inputs:
        if isinstance(value, torch.Tensor) and _is_foreign(type(value)):
            return "the tensor subclass %s" % type(value).__name__
    for operator, function in sys.modules["torch._inductor.decomposition"].decompositions.items():
        if _is_foreign(function) and _is_torchs(getattr(operator, "overloadpacket", None)):
            return "a decomposition of %s" % operator
    return None


def in_code(graph: Any) -> Optional[str]:
    """A lowering that generating the code would run."""
    lowerings = sys.modules["torch._inductor.lowering"].lowerings
    return next(("a lowering of %s" % target for target in _targets(graph) if _is_foreign(lowerings.get(target))), None)


def _targets(graph: Any) -> Iterator[Any]:
    for module in graph.modules():
        if isinstance(module, sys.modules["torch"].fx.GraphModule):
            yield from (node.target for node in module.graph.nodes if node.op == "call_function")


def _is_torchs(packet: Any) -> bool:
    return getattr(packet, "_qualified_op_name", "").partition("::")[0] in _TORCHS_NAMESPACES


def _is_foreign(function: Any) -> bool:
    function = getattr(function, "func", function)  # It may be a partial.
    return (getattr(function, "__module__", None) or "torch").partition(".")[0] not in _TORCHS_MODULES

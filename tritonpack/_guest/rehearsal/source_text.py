"""Keeping the program's source text out of the graphs in a pack."""

import re
import sys
from typing import Any, Iterator, Optional, Set

from ..pack_runtime import imports

_FRAME = re.compile(r'\s*File ".*", line \d+, in ')
# torch reads a line of code after each frame.
_HIDDEN = "    ..."
# Generated code may have a shorter line of the program's by chance.
_SHORTEST_LINE = 24

_hidden_lines: Set[bytes] = set()


def hide() -> None:
    """Take the code out of each graph node's stack trace."""
    imports.after("torch.fx.node", lambda module: _hide_code(module.Node))


def is_in(content: bytes) -> bool:
    """Whether an entry of torch's cache quotes the program even so."""
    return any(text in content for text in (*_own_kernels(), *_hidden_lines))


def _hide_code(node_class: Any) -> None:
    stack_trace = node_class.stack_trace

    def set_without_code(node: Any, trace: Optional[str]) -> None:
        if trace:
            lines = trace.splitlines()
            code = [line.strip() for line in lines if not _FRAME.match(line)]
            _hidden_lines.update(line.encode(errors="replace") for line in code if len(line) >= _SHORTEST_LINE)
            trace = "".join("%s\n%s\n" % (line, _HIDDEN) for line in lines if _FRAME.match(line))
        stack_trace.fset(node, trace)

    node_class.stack_trace = stack_trace.setter(set_without_code)


def _own_kernels() -> Iterator[bytes]:
    """The `def name(` of each user kernel in a graph. torch copies kernels into code, and into notes on its keys."""
    module = sys.modules.get("torch._higher_order_ops.triton_kernel_wrap")
    for kernel in module.kernel_side_table.id_to_kernel.values() if module else ():
        while not hasattr(kernel, "src"):  # It is an autotuner.
            kernel = kernel.fn
        yield b"def %s(" % kernel.fn.__name__.encode()

"""Process groups. Gloo takes the place of NCCL, since servers start one even on a single GPU."""

import functools
import inspect
from typing import Any, Callable

from .notes import note
from .patching import replace, returning, torch


def install() -> None:
    """Make every group one of Gloo's."""
    if not torch.distributed.is_available():
        return
    modules = (torch.distributed, torch.distributed.distributed_c10d)
    replace("is_nccl_available", returning(True), torch.distributed)
    replace("init_process_group", _over_gloo(torch.distributed.init_process_group), *modules)
    replace("new_group", _over_gloo(torch.distributed.new_group), *modules)
    replace("barrier", _on_the_cpu(torch.distributed.barrier), *modules)


def _over_gloo(start: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(start)
    def start_over_gloo(*arguments: Any, **options: Any) -> Any:
        given = inspect.signature(start).bind(*arguments, **options).arguments
        backend = given.get("backend")
        if backend is None or "nccl" in str(backend).lower():
            note("The program's process groups ran over Gloo, in the place of NCCL.")
            given["backend"] = "gloo"
            given.pop("pg_options", None)
        given.pop("device_id", None)
        return start(**given)

    return start_over_gloo


def _on_the_cpu(barrier: Callable[..., Any]) -> Callable[..., Any]:
    """torch's own makes a tensor on the accelerator, where we cannot see it."""

    @functools.wraps(barrier)
    def wait_for_all(group: Any = None, async_op: bool = False, *arguments: Any, **options: Any) -> Any:
        return torch.distributed.all_reduce(torch.zeros(1, device="cpu"), group=group, async_op=async_op)

    return wait_for_all

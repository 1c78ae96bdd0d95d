"""Taking the place of each of torch's CUDA kernels.

The real kernel runs first, dry: it makes CUDA's checks, and allocates results with CUDA's strides and types.
The CPU then fills them. These are registered before any other override, so FlagGems and torch's own Triton
kernels replace them as they would the real ones.
"""

import hashlib
import itertools
import os
import threading
import warnings
from contextlib import contextmanager
from typing import Any, Callable, Iterator, Optional, Sequence, Tuple

from ..cuda.calls import keep_forever
from ..cuda.work import DryRun, Work
from . import layouts, recurrent, sparse, values
from .allocator import Allocator
from .host import (
    CPU,
    Arguments,
    each_tensor,
    find_operator,
    hide_from_dynamo,
    is_dense,
    on_host,
    plain_dispatch,
    store,
    tensors_in,
    torch,
    zeros,
)
from .layouts import Layout

Observer = Callable[[Any, Sequence[Any], Arguments, Callable[[], Any]], Any]

# These launch no kernel.
_LEFT_TO_CUDA = (
    *("set_", "resize_", "is_set_to", "record_stream", "is_pinned", "_pin_memory", "_local_scalar_dense"),
    *("_efficientzerotensor", "_fused_sdp_choice", "_reshape_alias", "as_strided", "view", "unfold"),
    *("view_as_real", "view_as_complex", "empty", "empty_strided", "_nested_view_from_buffer"),
    "_use_miopen_ctc_loss",
)
# These have one kernel for every device, which calls CUDA's with no dispatch, or calls cuDNN.
_ALSO_COMPUTED = ("copy_", "convolution", "_convolution")
# On a GPU, multinomial checks its probabilities with `_assert_async`.
_ASSERTING = ("_assert_async", "multinomial")
# torch's fake tensors let these have their tensors on two devices.
_ON_ONE_DEVICE = ("convolution", "_convolution", "equal")
_OFFSET_OF_A_DRAW = 4

_seeding = threading.RLock()


class Operators:
    """All of torch's CUDA operators.

    `on_uncomputed` is given the name of one that the CPU cannot compute.
    `excuse` says whether to go on past an assertion on the GPU that has failed.
    Each call goes through `observe`, which is given the operator, its arguments and a function that runs it.
    """

    def __init__(self, work: Work, on_uncomputed: Callable[[str], object], excuse: Callable[[], bool]) -> None:
        self.work = work
        self.excuse = excuse
        self.on_uncomputed = on_uncomputed
        self.observe: Observer = lambda operator, args, kwargs, run: run()
        # torch.library would remember these kernels, and refuse a later override of any.
        self._library = keep_forever(torch._C._dispatch_library("IMPL", "aten", ""))

    def install(self) -> None:
        """Register a kernel for each."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch warns of the first override.
            names = torch._C._dispatch_get_all_op_names()
            for name in names:
                if _is_computed(name):
                    self._library.impl(name, "CUDA", _Operator(self, name).run, True)
            for name, key, kernel in (*Allocator(self.work).kernels(), *recurrent.kernels(), *sparse.kernels(names)):
                self._library.impl(name, key, kernel)
                hide_from_dynamo(getattr(kernel, "func", kernel))
        hide_from_dynamo(_Operator.run)
        torch._C._jit_override_can_fuse_on_gpu(False)  # TorchScript's fused kernels would compute nothing.


def _is_computed(name: str) -> bool:
    namespace, _, rest = name.partition("::")
    if namespace != "aten" or rest.partition(".")[0] in _LEFT_TO_CUDA:
        return False
    return rest in _ALSO_COMPUTED or bool(torch._C._dispatch_has_kernel_for_dispatch_key(name, "CUDA"))


class _Operator:
    """One overload of one operator."""

    def __init__(self, operators: Operators, name: str) -> None:
        self._operators = operators
        self._work = operators.work
        self._name = name
        self._overload: Any = None
        self._real = None
        if hasattr(torch.library, "get_kernel"):  # From torch 2.9.
            self._real = torch.library.get_kernel(name, "CUDA")

    def run(self, keys: Any, *args: Any, **kwargs: Any) -> Any:
        """The operator's kernel for CUDA."""
        if self._overload is None:
            self._look_up()
        with torch._C.DisableTorchFunction():
            if self._work.thread.dry_run is not None:
                return self._call_real(keys, args, kwargs)
            with plain_dispatch():
                return self._operators.observe(self._overload, args, kwargs, lambda: self._run(keys, args, kwargs))

    def _look_up(self) -> None:
        """Only now, since few of the thousand operators are ever called."""
        overload = find_operator(self._name)
        self._declared = overload._schema.arguments
        self._tensor_slots = [n for n, one in enumerate(self._declared) if str(one.type) == "Tensor"]
        self._is_random = torch.Tag.nondeterministic_seeded in overload.tags
        self._overload = overload

    def _run(self, keys: Any, args: Sequence[Any], kwargs: Arguments) -> Any:
        device = _device_of(args, kwargs)
        generator = self._generator(device, args, kwargs)
        state = self._state_of(generator)

        found = self._dry_run(keys, args, kwargs)
        if found is None:
            found = self._allocate_modelled(args, kwargs)
            if generator is not None and state:
                generator.set_offset(generator.get_offset() + _OFFSET_OF_A_DRAW)
        host_args, host_kwargs = self._for_the_cpu(args, kwargs)

        def compute() -> Any:
            with _seeded(state):
                return values.compute(self._overload, host_args, host_kwargs)

        if found is None or not all(map(is_dense, tensors_in(found))):
            return self._run_for_layouts_too(compute, device, args, kwargs)
        targets = each_tensor(on_host, found[0])
        self._work.submit(lambda: self._fill(targets, compute))
        return found[0]

    def _dry_run(self, keys: Any, args: Sequence[Any], kwargs: Arguments) -> Optional[Tuple[Any]]:
        """The results that CUDA's own code allocates, in a tuple of one. None if it could not get that far."""
        if self._overload._opname == "copy_":
            target, source, *is_async = args
            if target.is_cuda != source.is_cuda and not any(is_async):
                self._synchronize()
            if not target.is_cuda:
                self._work.on_read(0)
            return (target,)
        if self._real is None:
            return None
        dry_run = self._work.thread.dry_run = DryRun()
        try:
            results = self._call_real(keys, args, kwargs)
        except RuntimeError as error:
            # torch cannot pass a number that it has moved to the GPU, as `2 ** x` does, to a kernel in Python.
            if not dry_run.was_stopped and "pybind_utils" not in str(error):
                raise
            return None
        finally:
            self._work.thread.dry_run = None
        return (results,)

    def _synchronize(self) -> None:
        if self._work.is_capturing():
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")

    def _call_real(self, keys: Any, args: Sequence[Any], kwargs: Arguments) -> Any:
        assert self._real is not None
        return self._real.call_boxed(keys, *self._with_tensors_for_numbers(args, _like_number), **kwargs)

    def _with_tensors_for_numbers(self, args: Sequence[Any], convert: Callable[[Any, Any], Any]) -> Sequence[Any]:
        """torch gives a Python kernel the 2 of `x * 2` as a number, but takes only a tensor back."""
        for slot in self._tensor_slots:
            if slot < len(args) and isinstance(args[slot], (int, float, complex)):
                args = [*args[:slot], convert(args[slot], next(tensors_in(args), 0)), *args[slot + 1 :]]
        return args

    def _allocate_modelled(self, args: Sequence[Any], kwargs: Arguments) -> Optional[Tuple[Any]]:
        if self._overload._opname in _ON_ONE_DEVICE and len({tensor.device for tensor in tensors_in(args)}) > 1:
            raise RuntimeError("Expected all tensors to be on the same device, in %s" % self._overload)
        if torch.Tag.dynamic_output_shape in self._overload.tags and self._real is not None:
            return None
        if torch.Tag.data_dependent_output in self._overload.tags and self._real is not None:
            return None
        model = layouts.modelled(self._overload, args, kwargs)
        return model and (self._allocate(model[0], args, kwargs),)

    def _run_for_layouts_too(self, compute: Callable[[], Any], device: Any, args: Sequence[Any], kwargs: Any) -> Any:
        """Compute at once, for results whose shapes depend on values."""
        self._synchronize()
        self._work.on_read(0)
        try:
            computed = compute()
        except NotImplementedError:
            self._operators.on_uncomputed(self._overload._opname)
            raise
        if not all(map(is_dense, tensors_in(computed))):
            return each_tensor(lambda tensor: tensor.to(device), computed)
        wanted = each_tensor(lambda tensor: Layout.of(tensor)._replace(device=device), computed)
        results = self._allocate(wanted, args, kwargs)
        self._fill(each_tensor(on_host, results), lambda: computed)
        return results

    def _allocate(self, wanted: Any, args: Sequence[Any], kwargs: Arguments) -> Any:
        """Results with these layouts. One that is also an argument is that argument, resized if it is `out`."""
        returns = self._overload._schema.returns
        given = {**{one.name: value for one, value in zip(self._declared, args)}, **kwargs}
        results = []
        for returned, layout in zip(returns, wanted if len(returns) > 1 else [wanted]):
            if returned.alias_info is None:
                results.append(_new(layout))
                continue
            same = returned.alias_info.before_set
            result = next(given[one.name] for one in self._declared if getattr(one.alias_info, "before_set", 0) == same)
            if result.shape != layout.shape:
                result.resize_(layout.shape)
            results.append(result)
        if len(results) == 1:
            return results[0]
        return tuple(results) or None

    def _for_the_cpu(self, args: Sequence[Any], kwargs: Arguments) -> Tuple[Sequence[Any], Arguments]:
        if not torch._C._should_allow_numbers_as_tensors(self._overload._opname):
            args = self._with_tensors_for_numbers(args, _as_tensor)
        host_kwargs = {name: _on_cpu(value) for name, value in kwargs.items()}
        for declared in self._declared:
            out = kwargs.get(declared.name)
            if declared.is_out and isinstance(out, torch.Tensor) and out.numel() == 0:
                host_kwargs[declared.name] = torch.empty(out.shape, dtype=out.dtype, device=CPU)  # It may be resized.
        return [_on_cpu(value) for value in args], host_kwargs

    def _fill(self, targets: Any, compute: Callable[[], Any]) -> None:
        with torch._C.DisableTorchFunction(), plain_dispatch():  # A graph's replay comes here from anywhere.
            try:
                _store_all(targets, compute())
            except NotImplementedError:
                self._operators.on_uncomputed(self._overload._opname)
                if not self._overload._opname.endswith("_"):
                    _store_all(targets, None)
            except RuntimeError:
                if self._overload._opname not in _ASSERTING or not self._operators.excuse():
                    raise
                _store_all(targets, None)

    def _generator(self, device: Any, args: Sequence[Any], kwargs: Arguments) -> Any:
        if not self._is_random:
            return None
        for value in (*args, *kwargs.values()):
            if isinstance(value, torch.Generator):
                if value.device.type != "cuda":
                    raise RuntimeError("Expected a 'cuda' device type for generator but found '%s'" % value.device.type)
                return value
        return torch.cuda.default_generators[device.index]

    def _state_of(self, generator: Any) -> Optional[bytes]:
        """What decides a draw. Within a graph nothing does, since each replay draws anew."""
        if generator is None:
            return None
        if self._work.is_capturing():
            return b""
        return b"%d %d" % (generator.initial_seed(), generator.get_offset())


@contextmanager
def _seeded(state: Optional[bytes]) -> Iterator[None]:
    """Draw from a stream that the GPU's generator decides, and leave the CPU's as it was."""
    if state is None:
        yield
        return
    with _seeding:
        before = torch.default_generator.get_state()
        seed = hashlib.sha256(state or os.urandom(16)).digest()[:4]
        torch.default_generator.manual_seed(int.from_bytes(seed, "little"))
        try:
            yield
        finally:
            torch.default_generator.set_state(before)


def _device_of(args: Sequence[Any], kwargs: Arguments) -> Any:
    for tensor in tensors_in((args, kwargs)):
        if tensor.is_cuda:
            return tensor.device
    return torch.device("cuda", torch.cuda._utils._get_device_index(kwargs.get("device"), optional=True))


def _on_cpu(value: Any) -> Any:
    if isinstance(value, torch.device):
        return CPU
    if isinstance(value, torch.Generator):
        return None
    return each_tensor(on_host, value)


def _like_number(number: Any, other: Any) -> Any:
    """A tensor that is promoted with `other` as the number would be."""
    return torch.ones((), dtype=torch.result_type(other, number), device=CPU)


def _as_tensor(number: Any, other: Any) -> Any:
    exact = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}[type(number)]
    return torch.tensor(number, dtype=exact, device=CPU).to(torch.result_type(other, number))


def _new(layout: Any) -> Any:
    if isinstance(layout, Layout):
        return torch.empty_strided(layout.shape, layout.strides, dtype=layout.dtype, device=layout.device)
    if isinstance(layout, (list, tuple)):
        return [_new(item) for item in layout]
    return layout


def _store_all(targets: Any, computed: Any) -> None:
    """Results that only CUDA has, such as a workspace, have no value on the CPU and are cleared."""
    if isinstance(targets, (list, tuple)):
        for target, value in itertools.zip_longest(targets, computed or ()):
            _store_all(target, value)
    elif isinstance(targets, torch.Tensor) and targets.numel():
        if computed is None or computed.numel() == 0:
            computed = zeros(targets.shape)
        if computed.numel() != targets.numel():
            raise NotImplementedError("the CPU's result has another size")
        if computed.shape != targets.shape:
            computed = computed.reshape(targets.shape)
        store(targets, computed)

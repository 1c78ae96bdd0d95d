"""Streams and events. All work is done by the time that it is queued, so nothing ever waits."""

import itertools
import sys
import threading
from typing import Any, List, Optional, Tuple

from . import graphs
from .device import FIRST_GPU, names_the_gpu
from .notes import note
from .patching import replace, torch

# So long that a loop which fills a budget of time ends at once.
_ELAPSED_MILLISECONDS = 1000.0
_CUDA = 1  # torch's number for the type of device.

_RealStream = torch.Stream
# These are also the driver's handles, of which 1 and 2 have meanings of their own.
_stream_ids = itertools.count(16)


class Event:
    """Takes the place of torch.cuda.Event."""

    cuda_event = 0

    def __init__(self, enable_timing: bool = False, *arguments: Any, **options: Any) -> None:
        self.device = None
        self._is_timed = enable_timing

    def record(self, stream: Any = None) -> None:
        """It happens at once."""
        self.device = FIRST_GPU

    def wait(self, stream: Any = None) -> None:
        """There is nothing to wait for."""

    def synchronize(self) -> None:
        """There is nothing to wait for."""

    def query(self) -> bool:
        """Whether it has happened."""
        return True

    def elapsed_time(self, end_event: "Event") -> float:
        """A made-up time, in milliseconds."""
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("To time two events, make both with enable_timing=True.")
        if self.device is None or end_event.device is None:
            raise ValueError("To time two events, record both first.")
        note("The program timed the GPU with events. Those times are made up, and mean nothing.")
        return _ELAPSED_MILLISECONDS


class Stream:
    """Takes the place of torch.cuda.Stream."""

    device = FIRST_GPU
    device_index = 0
    device_type = _CUDA

    def __init__(self, device: Any = None, priority: int = 0, **identity: int) -> None:
        names_the_gpu(device)
        self.priority = priority
        self.stream_id = identity.get("stream_id", next(_stream_ids))
        self._outer: List[Stream] = []

    @property
    def cuda_stream(self) -> int:
        """The handle that the driver is given."""
        return self.stream_id

    native_handle = cuda_stream

    @staticmethod
    def priority_range() -> Tuple[int, int]:
        """The least priority and the greatest."""
        return 0, -3

    def wait_event(self, event: Event) -> None:
        """There is nothing to wait for."""

    def wait_stream(self, stream: "Stream") -> None:
        """There is nothing to wait for."""

    def synchronize(self) -> None:
        """There is nothing to wait for."""

    def query(self) -> bool:
        """Whether all its work is done."""
        return True

    def is_capturing(self) -> bool:
        """Whether a graph is being captured."""
        return graphs.is_capturing()

    def record_event(self, event: Optional[Event] = None) -> Event:
        """Record an event, or a new one."""
        event = event or Event()
        event.record(self)
        return event

    def __enter__(self) -> "Stream":
        self._outer.append(_current_stream())
        _set_stream(self.stream_id)
        return self

    def __exit__(self, *error: object) -> None:
        _set_stream(self._outer.pop().stream_id)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.stream_id == self.stream_id

    def __hash__(self) -> int:
        return hash(self.stream_id)


class ExternalStream(Stream):
    """Takes the place of torch.cuda.ExternalStream."""

    def __init__(self, stream_ptr: int, device: Any = None) -> None:
        super().__init__(device, stream_id=stream_ptr)


class _AnyStream(type):
    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, (Stream, _RealStream))

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, (Stream, _RealStream))


class _AnyDeviceStream(metaclass=_AnyStream):
    """Takes the place of torch.Stream."""

    def __new__(cls, device: Any = None, **options: Any) -> Any:
        if device is None or names_the_gpu(device):
            return Stream(device, **options)
        return _RealStream(device, **options)


class _AnyDeviceEvent(Event):
    """Takes the place of torch.Event, whose first argument is a device."""

    def __init__(self, device: Any = None, enable_timing: bool = False, **options: Any) -> None:
        super().__init__(enable_timing)


class _Current(threading.local):
    stream_id = 0


_current = _Current()


def _current_stream(index: int = 0) -> Stream:
    return Stream(index, stream_id=_current.stream_id)


def _set_stream(stream_id: int, **device: int) -> None:
    _current.stream_id = stream_id


def _record_stream(tensor: Any, stream: Stream) -> None:
    """Nothing runs in the background, so no memory has to be kept for a stream."""


def _identity(stream_id: int) -> Tuple[int, int, int]:
    return stream_id, 0, _CUDA


def install() -> None:
    """Put these classes in the place of torch's."""
    for kind in (Event, Stream, ExternalStream):
        replace(kind.__name__, kind, torch.cuda, torch.cuda.streams)
    torch.Stream = _AnyDeviceStream
    torch.Tensor.record_stream = _record_stream
    torch.Event = _AnyDeviceEvent
    # Before 2.6, importing torch._dynamo checks that they have these abstract bases.
    bases = sys.modules.get("torch._streambase")
    if bases is not None and hasattr(bases._StreamBase, "register"):
        bases._StreamBase.register(Stream)
        bases._EventBase.register(Event)
    bindings = torch._C
    bindings._cuda_getCurrentStream = lambda index: _identity(_current.stream_id)
    bindings._cuda_getCurrentRawStream = lambda index: _current.stream_id
    bindings._cuda_getDefaultStream = lambda index: _identity(0)
    bindings._cuda_getStreamFromExternal = lambda handle, index: _identity(handle)
    bindings._cuda_setStream = _set_stream
    bindings._accelerator_getStream = _current_stream
    bindings._accelerator_setStream = lambda stream: _set_stream(stream.stream_id)

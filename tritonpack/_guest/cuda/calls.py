"""Answering the calls of a simulated library, each of which jumps through a slot in the library's table."""

import ctypes
import os
import platform
import re
import tempfile
import traceback
from typing import Any, Callable, Dict, Optional, Sequence, Tuple

from . import api
from .api import DriverError
from .library import TABLE_NAME, linux_library

# No call that is answered reads more arguments, and each is a pointer or an integer.
_C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_size_t] * 12, use_last_error=True)
# A call with such a suffix differs only in its default stream.
_PER_THREAD = re.compile(r"_pt(sz|ds)$")


def keep_forever(value: Any) -> Any:
    """Never free an object that C points into. C may use it while Python shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def plain_name(call: str) -> str:
    """A call's name without the suffix for a per-thread default stream."""
    return _PER_THREAD.sub("", call)


class SimulatedLibrary:
    """Answers each call with the machine code that `native` has for it, or else with the method of its name.

    Any other call is reported to `on_unsupported`, and fails.
    """

    not_supported = api.NOT_SUPPORTED

    def __init__(self) -> None:
        self.on_unsupported: Callable[[str], object] = lambda name: None
        self.native: Dict[str, int] = {}
        self._exports: Sequence[str] = ()
        keep_forever(self)

    def load(self, path: str, exports: Sequence[str], mode: int = ctypes.DEFAULT_MODE) -> None:
        """Load a library that was written with these exports. From here on, its soname means this one."""
        self._library = ctypes.CDLL(path, mode)
        self._exports = exports
        self._table = (ctypes.c_void_p * len(exports)).in_dll(self._library, TABLE_NAME)
        self._table[:] = [self._address_for(plain_name(name)) for name in exports]

    def write_and_load(self, folder: str, soname: str, exports: Sequence[str]) -> None:
        """Make a library whose calls hide the same calls of any library that is loaded later."""
        descriptor, path = tempfile.mkstemp(dir=folder, suffix="-" + soname)
        with open(descriptor, "wb") as file:
            file.write(linux_library(soname, exports, platform.machine()))
        self.load(path, exports, ctypes.RTLD_GLOBAL)
        os.remove(path)

    def use_native(self, addresses: Dict[str, int]) -> None:
        """Answer more calls of a library that is already loaded with machine code."""
        self.native.update(addresses)
        for number, name in enumerate(self._exports):
            if plain_name(name) in addresses:
                self._table[number] = addresses[plain_name(name)]

    def table_without_python(self, replacement: int) -> Tuple[Any, Any]:
        """The table, and a copy in which `replacement` answers each call that Python does."""
        addresses = [self.native.get(plain_name(name), replacement) for name in self._exports]
        return self._table, keep_forever(type(self._table)(*addresses))

    def answer(self, method: Callable[..., Optional[int]], args: Sequence[int]) -> int:
        """Run a method for a caller in C, which no exception may reach. One that returns nothing has succeeded."""
        try:
            return method(*args) or api.SUCCESS
        except DriverError as error:
            return self._refused(error)
        except Exception:
            traceback.print_exc()
            return api.UNKNOWN
        finally:
            # Through 3.6, triton-windows takes any earlier error of its thread for a failed look-up.
            if os.name == "nt":
                ctypes.set_last_error(0)  # type: ignore[attr-defined]

    def _refused(self, error: DriverError) -> int:
        return error.code

    def _method_for(self, name: str) -> Optional[Callable[..., Optional[int]]]:
        return getattr(self, name, None)

    def _unsupported(self, name: str) -> int:
        self.on_unsupported(name)
        return self.not_supported

    def _address_for(self, name: str) -> Optional[int]:
        if name in self.native:
            return self.native[name]
        method: Any = self._method_for(name) or (lambda: self._unsupported(name))
        argument_count = method.__code__.co_argcount - hasattr(method, "__self__")
        function = _C_FUNCTION(_entry_point(self, method, argument_count))
        return ctypes.cast(keep_forever(function), ctypes.c_void_p).value


def _entry_point(library: Any, method: Any, argument_count: int) -> Callable[..., int]:
    return lambda *args: library.answer(method, args[:argument_count])


# The code of every call from C into Python, which Dynamo must be told not to trace.
ENTRY_POINT = _entry_point(None, None, 0)

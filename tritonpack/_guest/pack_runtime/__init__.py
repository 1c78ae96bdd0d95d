"""Gives Triton precompiled kernels. tritonpack copies this folder into each pack.

This file runs whenever Python starts, so it only waits for Triton or torch to be imported.
"""

import sys


class _Waiter:
    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in ("triton", "torch"):
            return None
        try:
            from .start import spec_for
        except Exception as error:  # A damaged pack must cost no more than a compile.
            sys.stderr.write("%s is damaged, and is not used: %s\n" % (__name__, error))
            return None
        return spec_for(self, name, path, target)


_WAITER = _Waiter()


def wait() -> None:
    """Install the import hook, once. In a virtual environment, Python may run the .pth file twice."""
    if _WAITER not in sys.meta_path:  # type: ignore[comparison-overlap]
        sys.meta_path.insert(0, _WAITER)  # type: ignore[arg-type]

"""Joining Triton and Inductor once the program has imported them."""

import os
import sys
from typing import Any

from . import choices, imports, inductor, pack, variants


def spec_for(finder: Any, name: str, path: Any, target: Any) -> Any:
    """The module that Python would have found, which this pack then serves."""
    return imports.found_after(finder, name, path, target, _run_and_serve)


def _run_and_serve(loader: Any, module: Any) -> None:
    loader.exec_module(module)
    try:
        if module.__name__ == "triton":
            _serve_triton(module)
        else:
            inductor.serve(module)
    except Exception as error:  # It may be a release with other names, which this pack could not serve anyway.
        if pack.mode() == "strict":
            raise
        pack.say("%s cannot serve this %s: %r" % (pack.NAME, module.__name__, error))


def _serve_triton(triton: Any) -> None:
    if pack.mode() not in pack.MODES:
        pack.say("%s takes off, log or strict. %r is taken for log" % (pack.VARIABLE, pack.mode()))
    if triton.__version__.startswith(("2.", "3.0.")):
        raise RuntimeError("packs need Triton 3.1 or newer")
    variants.serve(sys.modules["triton.compiler.compiler"])
    if os.path.isdir(os.path.join(pack.FOLDER, "choices")):
        choices.serve(triton.runtime.Autotuner)

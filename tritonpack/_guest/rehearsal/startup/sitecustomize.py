"""Joins a rehearsal as Python starts. This folder is first on the command's PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

# Under this name, no module of the user's can clash with tritonpack's.
_PACKAGE = "_tritonpack_guest"
_HERE = os.path.dirname(os.path.abspath(__file__))


def _run(spec: Any) -> None:
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)


def _join_rehearsal() -> None:
    guest = os.path.dirname(os.path.dirname(_HERE))
    _run(importlib.util.spec_from_file_location(_PACKAGE, os.path.join(guest, "__init__.py")))
    importlib.import_module(_PACKAGE + ".rehearsal.session").join()


def _run_the_one_that_this_hides() -> None:
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec is not None:
        _run(spec)


sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
_join_rehearsal()
_run_the_one_that_this_hides()

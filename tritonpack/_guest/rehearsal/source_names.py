"""Keeping this machine's folders out of cubins. A kernel's key does not cover its file's name."""

import functools
import os
from typing import Any

from ..pack_runtime.patches import RENAMES_FILES


def shorten(code_generator: Any) -> None:
    """Have Triton's code generator name each file from its top package down."""
    create = code_generator.CodeGenerator.__init__

    @functools.wraps(create)
    def create_with_short_name(generator: Any, *arguments: Any, **options: Any) -> None:
        if options.get("file_name"):
            options["file_name"] = _within_package(options["file_name"])
        create(generator, *arguments, **options)

    setattr(create_with_short_name, RENAMES_FILES, True)
    code_generator.CodeGenerator.__init__ = create_with_short_name


def _within_package(file: str) -> str:
    folder, name = os.path.split(os.path.abspath(file))
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder):
        folder, package = os.path.split(folder)
        name = package + "/" + name
    # It must lead to no file, or ptxas writes that file's date into the cubin.
    return ".../" + name

"""Giving torch.compile the cache that was saved with the pack."""

import functools
import hashlib
import importlib
import os
import sys
from typing import Any, Optional, Set

from . import identity, inputs, pack

_SAVED = os.path.join(pack.FOLDER, "torch")


def serve(module: Any) -> None:
    """Wrap Inductor's way in. Until it is called, the program may still choose Inductor's folder."""
    if not os.path.isdir(_SAVED):
        return
    compile_fx = module.compile_fx
    filled_folders: Set[Optional[str]] = set()

    @functools.wraps(compile_fx)
    def fill_cache_and_compile(*arguments: Any, **options: Any) -> Any:
        if pack.mode() != "off" and os.environ.get("TORCHINDUCTOR_CACHE_DIR") not in filled_folders:
            _fill_cache()
            filled_folders.add(os.environ.get("TORCHINDUCTOR_CACHE_DIR"))
        return compile_fx(*arguments, **options)

    module.compile_fx = fill_cache_and_compile


def _fill_cache() -> None:
    torch = sys.modules["torch"]
    try:
        record = pack.record()
        made_with = (record["torch"], record["measured_on"])
        if made_with != (torch.__version__, identity.product()):
            pack.say("%s holds torch.compile's cache only for torch %s on %s" % (record["name"], *made_with))
            return
        importlib.import_module("triton")
        if record["torch_settings"] != inputs.settings_digest():
            pack.say("%s holds torch.compile's cache for other variables or knobs of Triton's" % record["name"])
            return
        for name in sorted(os.listdir(_SAVED)):
            torch.compiler.load_cache_artifacts(_whole(name))
    except Exception as error:  # Inductor can always compile.
        pack.say("%s cannot give torch.compile its cache: %s" % (pack.NAME, error))


def _whole(name: str) -> bytes:
    with open(os.path.join(_SAVED, name), "rb") as file:
        data = file.read()
    if hashlib.sha256(data).hexdigest() != name:
        raise ValueError("torch/%s is damaged" % name)
    return data

"""The graphs of torch.compile's that this pack holds, and why one misses."""

import json
import os
import pickle
import sys
from typing import Any, Dict, Iterator, List, Optional

from . import constants, graph_identity, identity, pack, padding

_MOST_PARTS_NAMED = 4
# The parts of torch's key that a user would not know by their names.
_PLAIN_WORDS = {
    "gm": "its operators",
    "system_info[device]": "the GPU model",
    "system_info[version]": "the build of Triton",
    "disable_amp": "autocast",
    "grad_enabled": "the mode of gradients",
    "torch_version": "torch's files",
}
_FOLLOW_FROM_OTHERS = ("system_info[hash]", "inputs_to_check")

_refusals: Dict[str, str] = {}


def is_for_this_torch() -> bool:
    """Whether the pack was made with this release of torch."""
    return bool(pack.record()["torch"] == sys.modules["torch"].__version__)


def entries(key: str) -> Iterator[bytes]:
    """What torch's cache held under a key, if it is right for this machine. torch then checks the guards on shapes."""
    for name in pack.files_in(os.path.join("torch", key)):
        try:
            entry = pickle.loads(pack.read_verified(name))
            with sys.modules["torch"].cuda.device(entry["device"]):
                refusal = _why_unfit(entry)
        except Exception as error:  # Inductor can always compile.
            refusal = "its entry cannot be used: %s" % error
        if refusal is None:
            yield entry["content"]
        else:
            _refusals[key] = refusal


def why_missed(key: Optional[str], parts: Dict[str, str]) -> str:
    """The pack's name, and what it has in place of a graph. One that torch does not cache has no key."""
    try:
        record = pack.record()
        return "%s: %s" % (record["name"], _likely_reason(key, parts, record))
    except Exception as error:
        return "%s: it is damaged (%s)" % (pack.NAME, error)


def _why_unfit(entry: Dict[str, Any]) -> Optional[str]:
    now = {**graph_identity.conditions(entry["device"]), **graph_identity.trace_conditions()}
    for name, digest in entry["conditions"].items():
        if not digest or digest != now[name]:
            return "it differs in %s" % name
    operator = constants.first_that_differs(entry["steps"], "cuda")
    if operator is not None:
        return "this GPU's %s gives another constant than the one in its code" % operator
    if entry["guesses"] and not padding.are_good(entry["guesses"], entry["kernels"]):
        return "this GPU is faster with other matmuls padded"
    return None


def _likely_reason(key: Optional[str], parts: Dict[str, str], record: Dict[str, Any]) -> str:
    if not is_for_this_torch():
        return "it is for torch %s, and this is %s" % (record["torch"], sys.modules["torch"].__version__)
    if key is None:
        return "torch does not cache this graph, or its caches are turned off"
    if key in _refusals:
        return _refusals[key]
    graphs = [json.loads(pack.read_verified(name)) for name in pack.files_in(os.path.join("torch", "index"))]
    for graph in graphs:
        if graph["key"] == key and graph["left_out"]:
            return "it was left out, since %s" % graph["left_out"]
    if any(graph["key"] == key for graph in graphs):
        return "its command used sizes that need other code"
    models = [gpu["product"] for gpu in record["gpus"]]
    if identity.gpu_model() not in models:
        return "it is for the %s, and this is the %s" % (" and the ".join(models), identity.gpu_model())
    own = [graph for graph in graphs if graph["name"].endswith(graph_identity.graph_name())]
    others = [_differences(graph["parts"], parts) for graph in own if _is_like(graph, key)]
    if not own:
        return "its command never compiled this function"
    if not others or "gm" not in parts:  # From 2.16, torch names the parts of a trace's key only in its own logs.
        return "its command compiled this function otherwise"
    return "its nearest differs in %s" % _listing(min(others, key=len))


def _is_like(graph: Dict[str, Any], key: str) -> bool:
    """The first letter of a key tells the two caches apart."""
    return bool(graph["parts"] and graph["key"][:1] == key[0])


def _differences(packed: Dict[str, str], wanted: Dict[str, str]) -> List[str]:
    names = [name for name in {**packed, **wanted} if packed.get(name) != wanted.get(name)]
    names = [name for name in names if not name.startswith(_FOLLOW_FROM_OTHERS)]
    return [_difference(name, packed.get(name, ""), wanted.get(name, "")) for name in names]


def _difference(name: str, packed: str, wanted: str) -> str:
    there, here = packed.partition(" ")[2], wanted.partition(" ")[2]
    if there and here and there != here:
        return "an input that is %s here and %s there" % (here, there)
    return _PLAIN_WORDS.get(name, name)


def _listing(differences: List[str]) -> str:
    text = ", ".join(differences[:_MOST_PARTS_NAMED]) or "a part that torch does not name"
    if len(differences) > _MOST_PARTS_NAMED:
        return "%s and %d more" % (text, len(differences) - _MOST_PARTS_NAMED)
    return text

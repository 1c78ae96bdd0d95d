"""Writing measurements into a recipe, and leaving what a person wrote there as it is."""

import re
from collections.abc import Mapping

import msgspec
import tomlkit

from ..._catalog.recipe import Recipe
from ..._triton.measurements import Support, Upstream

_HEADING = "# Measured by `tritonpack measure`, which rewrites [upstream] and [cuda]."
_ANY_HEADING = re.compile(r"(?m)^# Measured by (`tritonpack measure`|scripts/measure\.py), .*\n")


def with_measurements(text: str, recipe: Recipe) -> str:
    """A recipe's text, with new measurements in place of whatever it had measured or borrowed."""
    document = tomlkit.parse(_ANY_HEADING.sub("", text))
    for key in ("measured_as", "upstream", "cuda", "aarch64"):
        document.pop(key, None)
    lines = [tomlkit.dumps(document).rstrip(), "", _HEADING]
    lines += _tables("", recipe.upstream, recipe.cuda)
    if recipe.aarch64 is not None:
        lines += _tables("aarch64.", recipe.aarch64.upstream, recipe.aarch64.cuda)
    return "\n".join(lines)


def _tables(prefix: str, upstream: Upstream, cuda: Mapping[str, Support]) -> list[str]:
    """The lines of the `[upstream]` and `[cuda]` tables."""
    lines = [f"[{prefix}upstream]"]
    for key, value in msgspec.to_builtins(upstream).items():
        lines.append(f"{key} = {_inline(value)}")
    lines += ["", f"[{prefix}cuda]"]
    for cuda_line, support in cuda.items():
        lines.append(f'"{cuda_line}" = {_inline(msgspec.to_builtins(support))}')
    return [*lines, ""]


def _inline(value: object) -> str:
    """A value as TOML on one line."""
    if isinstance(value, dict):
        pairs = (f"{tomlkit.key(key).as_string()} = {_inline(item)}" for key, item in value.items())
        return "{ " + ", ".join(pairs) + " }"
    return str(tomlkit.item(value).as_string())

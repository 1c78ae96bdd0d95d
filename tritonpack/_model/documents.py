"""Loading the TOML and JSON files that people edit, with errors that name the file and the key."""

import re
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import tomli  # tomllib, compiled: every command starts by reading the recipes.

from .._errors import UsageError
from .._text import decode, size_text, suggestion

MAX_DOCUMENT_BYTES = 2_000_000

T = TypeVar("T")


def load(path: Path, kind: type[T], max_bytes: int = MAX_DOCUMENT_BYTES) -> T:
    """Read a TOML or JSON file as a table of this kind."""
    return convert(path, read(path, max_bytes), kind)


def read(path: Path, max_bytes: int = MAX_DOCUMENT_BYTES) -> Any:
    """Read a TOML or JSON file as plain values, unless a later release wrote it."""
    data = _parse(path, max_bytes)
    schema = data.get("schema") if isinstance(data, dict) else None
    if isinstance(schema, int) and schema > 1:
        raise UsageError(f"{path} has schema {schema}; this tritonpack reads schema 1.", "Upgrade tritonpack.")
    return data


def convert(path: Path, data: Any, kind: type[T]) -> T:
    """Turn plain values into a table of this kind. Errors name `path` and the key at fault."""
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise _explain(path, data, kind, str(error)) from None


def check_keys(path: Path, data: Any, kind: type) -> None:
    """Refuse unknown keys and wrong types in a file that holds only some of a table."""
    if fault := _locate(data, _shape(kind), "", whole=False):
        raise UsageError(f"{path}: {fault[0]}: {fault[1]}.", fault[2])


def dump_json(document: object) -> bytes:
    """Write a table as JSON. The same values always give the same bytes."""
    return msgspec.json.format(msgspec.json.encode(document, order="deterministic"), indent=2) + b"\n"


def _parse(path: Path, max_bytes: int) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    if len(data) > max_bytes:
        limit = size_text(max_bytes)
        raise UsageError(f"{path} is larger than {limit}.", "Check that this is the file you meant.")
    is_json = path.suffix == ".json"
    try:
        return msgspec.json.decode(decode(data)) if is_json else tomli.loads(decode(data))
    except (msgspec.DecodeError, tomli.TOMLDecodeError, RecursionError) as error:
        hint = (
            "Restore it; a manifest can also be deleted and locked again."
            if is_json
            else 'Mend that line; text needs plain "quotes".'
        )
        raise UsageError(f"{path} is not valid {'JSON' if is_json else 'TOML'}: {error}.", hint) from None


def _explain(path: Path, data: Any, kind: type, error: str) -> UsageError:
    # msgspec hides the keys of tables in its paths, so walk the data to find the one at fault.
    key, problem, hint = _locate(data, _shape(kind), "", whole=True) or ("", "", "")
    if not problem:
        problem, _, where = error.partition(" - at `$")
        key, hint = where.strip(".`"), "See docs/recipes.md."
    return UsageError(f"{path}: {key + ': ' if key else ''}{problem.rstrip('.')}.", hint)


@cache
def _shape(kind: type) -> "msgspec.inspect.Type":
    return msgspec.inspect.type_info(kind)


def _locate(value: Any, expected: Any, key: str, whole: bool) -> tuple[str, str, str] | None:
    """The first key at fault, its problem and a hint. Required keys may be absent unless `whole`."""
    types = msgspec.inspect
    if isinstance(expected, types.Metadata):
        return _locate(value, expected.type, key, whole)
    if isinstance(expected, types.UnionType):
        return _locate(value, expected.types[0], key, whole) if value is not None else None
    if isinstance(expected, types.StrType) and not isinstance(value, str):
        return key, f"expected text, found {value!r}", 'Put it in quotes, as in "3.10".'
    if isinstance(expected, types.LiteralType) and value not in expected.values:
        allowed = [str(choice) for choice in expected.values]
        hint = "Leave out the quotes." if value in allowed else suggestion(str(value), allowed)
        return key, f"{value!r} is not allowed", hint
    children: list[tuple[Any, Any, str]] = []
    if isinstance(expected, types.StructType) and isinstance(value, dict):
        fields = {field.encode_name: field for field in expected.fields}
        for name in value:
            if name not in fields:
                return _join(key, name), "unknown key", suggestion(name, fields)
        for name, field in fields.items():
            if whole and field.required and name not in value:
                return _join(key, name), "this key is required", "Add it; see docs/recipes.md."
        children = [(item, fields[name].type, _join(key, name)) for name, item in value.items()]
    elif isinstance(expected, types.DictType) and isinstance(value, dict):
        children = [(item, expected.value_type, _join(key, name)) for name, item in value.items()]
    elif isinstance(expected, types.VarTupleType) and isinstance(value, list):
        children = [(item, expected.item_type, f"{key}[{index}]") for index, item in enumerate(value)]
    return next(filter(None, (_locate(*child, whole) for child in children)), None)


def _join(key: str, name: str) -> str:
    name = name if re.fullmatch(r"[\w-]+", name) else f'"{name}"'
    return f"{key}.{name}" if key else name

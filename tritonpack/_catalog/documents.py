"""Reading versioned TOML and JSON. In a file that people edit, an error names the key at fault."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import tomli  # Not tomllib: recipes may be TOML 1.1, which Python 3.11's own parser refuses.
from msgspec import inspect

from .._errors import BadWheelError, TritonpackError, UsageError
from .._text import decode, shorten, size_text, suggestion

MAX_DOCUMENT_BYTES = 2_000_000

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    schema: int


def parse_versioned_json(
    data: bytes,
    kind: type[T],
    *,
    name: str,
    newest_schema: int,
    error: type[TritonpackError],
    hint: str,
    migrate: Callable[[dict[str, Any]], dict[str, Any]] = dict,
) -> T:
    """Read JSON that tritonpack wrote, or raise `error`. `migrate` brings an older schema's fields up to date."""
    try:
        require_known_schema(msgspec.json.decode(data, type=_Versioned).schema, name, newest_schema, error)
        return msgspec.convert(migrate(msgspec.json.decode(data)), kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as cause:
        raise _error(error, f"{name} cannot be read: {shorten(str(cause))}", hint) from None


def require_known_schema(schema: object, name: str, newest: int, error: type[TritonpackError] = UsageError) -> None:
    """Refuse a document that a later release wrote."""
    if isinstance(schema, int) and schema > newest:
        message = f"{name} has schema {schema}; this tritonpack reads up to schema {newest}"
        raise _error(error, message, "Upgrade tritonpack.")


def load(path: Path, kind: type[T], max_bytes: int = MAX_DOCUMENT_BYTES, newest_schema: int = 1) -> T:
    """Read a TOML or JSON file as a struct of type `kind`."""
    return convert(path, read(path, max_bytes, newest_schema), kind)


def read(path: Path, max_bytes: int = MAX_DOCUMENT_BYTES, newest_schema: int = 1) -> Any:
    """Read a TOML or JSON file as plain values, unless a later release wrote it."""
    data = _parse(path, _read_text(path, max_bytes))
    if isinstance(data, dict):
        require_known_schema(data.get("schema"), str(path), newest_schema)
    return data


def convert(path: Path, data: Any, kind: type[T]) -> T:
    """Turn plain values into a struct of type `kind`. Errors name `path` and the key at fault."""
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        # msgspec hides the keys of tables in its paths, so walk the data to find the one at fault.
        fault = _first_fault(data, kind, whole=True) or _reported_fault(error)
        raise fault.as_error(path) from None


def check_keys(path: Path, data: Any, kind: type) -> None:
    """Refuse unknown keys and wrong types in a file that holds only some of a struct's fields."""
    fault = _first_fault(data, kind, whole=False)
    if fault is not None:
        raise fault.as_error(path)


def dump_json(document: object) -> bytes:
    """Write a struct as JSON. The same values always give the same bytes."""
    compact = msgspec.json.encode(document, order="deterministic")
    return msgspec.json.format(compact, indent=2) + b"\n"


def _error(kind: type[TritonpackError], message: str, hint: str) -> TritonpackError:
    if kind is BadWheelError:  # This error's message is quoted inside another sentence.
        return kind(message, hint)
    return kind(f"{message}.", hint)


def _read_text(path: Path, max_bytes: int) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    if len(data) > max_bytes:
        limit = size_text(max_bytes)
        raise UsageError(f"{path} is larger than {limit}.", "Check that this is the file you meant.")
    return decode(data)


def _parse(path: Path, text: str) -> Any:
    if path.suffix == ".json":
        try:
            return msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError) as error:
            hint = "Restore it; a manifest can also be deleted and locked again."
            raise UsageError(f"{path} is not valid JSON: {error}.", hint) from None
    try:
        return tomli.loads(text)
    except (tomli.TOMLDecodeError, RecursionError) as error:
        hint = 'Correct that line; text needs plain "quotes".'
        raise UsageError(f"{path} is not valid TOML: {error}.", hint) from None


class _Fault(NamedTuple):
    """What is wrong in a document. `key` is a dotted path, and empty for the document itself."""

    key: str
    problem: str
    hint: str

    def as_error(self, path: Path) -> UsageError:
        problem = self.problem.rstrip(".")
        if self.key:
            return UsageError(f"{path}: {self.key}: {problem}.", self.hint)
        return UsageError(f"{path}: {problem}.", self.hint)


def _reported_fault(error: msgspec.ValidationError) -> _Fault:
    """The fault in msgspec's own words, which end like " - at `$.source.image`"."""
    problem, _, where = str(error).partition(" - at `$")
    return _Fault(where.strip(".`"), problem, "See docs/recipes.md.")


@cache
def _shape(kind: type) -> inspect.Type:
    return inspect.type_info(kind)


def _first_fault(data: Any, kind: type, whole: bool) -> _Fault | None:
    return next(_faults(data, _shape(kind), "", whole), None)


def _faults(value: Any, expected: inspect.Type, key: str, whole: bool) -> Iterator[_Fault]:
    """Each fault in a value or inside it. Required keys may be absent unless `whole`."""
    match expected:
        case inspect.Metadata():
            yield from _faults(value, expected.type, key, whole)
        case inspect.UnionType() if value is not None:  # Every union here is `something | None`.
            yield from _faults(value, expected.types[0], key, whole)
        case inspect.StrType() if not isinstance(value, str):
            yield _Fault(key, f"expected text, found {value!r}", 'Put it in quotes, as in "3.10".')
        case inspect.LiteralType() if value not in expected.values:
            yield _Fault(key, f"{value!r} is not allowed", _choice_hint(value, expected))
        case inspect.StructType() if isinstance(value, dict):
            yield from _table_faults(value, expected, key, whole)
        case inspect.DictType() if isinstance(value, dict):
            for name, item in value.items():
                yield from _faults(item, expected.value_type, _join(key, name), whole)
        case inspect.VarTupleType() if isinstance(value, list):
            for index, item in enumerate(value):
                yield from _faults(item, expected.item_type, f"{key}[{index}]", whole)


def _table_faults(table: dict[str, Any], expected: inspect.StructType, key: str, whole: bool) -> Iterator[_Fault]:
    fields = {field.encode_name: field for field in expected.fields}
    for name in table:
        if name not in fields:
            yield _Fault(_join(key, name), "unknown key", suggestion(name, fields))
    for name, field in fields.items():
        if whole and field.required and name not in table:
            yield _Fault(_join(key, name), "this key is required", "Add it; see docs/recipes.md.")
    for name, item in table.items():
        if name in fields:
            yield from _faults(item, fields[name].type, _join(key, name), whole)


def _choice_hint(value: object, expected: inspect.LiteralType) -> str:
    choices = [str(choice) for choice in expected.values]
    if value in choices:
        return "Leave out the quotes."
    return suggestion(str(value), choices)


def _join(key: str, name: str) -> str:
    """Add a name to a dotted path, quoted where TOML would need that."""
    if not re.fullmatch(r"[\w-]+", name):
        name = f'"{name}"'
    if not key:
        return name
    return f"{key}.{name}"

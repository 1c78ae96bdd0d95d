"""The base class of every struct that is read from a file."""

import msgspec


class Schema(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Frozen, and strict about its keys, so that a misspelt one is an error."""

"""Turns Python's values into the arguments of Inlay's functions."""

import json
from collections.abc import Callable, Mapping
from collections.abc import Set as AbstractSet
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID

Options = Mapping[str, Any]


def without_nul(typed: str) -> str:
    """A request can hold a NUL, and PostgreSQL's text cannot."""
    return typed.replace("\0", " ")


def to_json(options: Options, spell: Callable[[object], object]) -> str:
    """`spell` gives what the database stores for a value, or the value itself."""

    def convert(given: object) -> object:
        value = spell(given)
        if isinstance(value, date | time):
            return value.isoformat()
        if isinstance(value, Decimal):
            return f"{value:f}"
        if isinstance(value, UUID):
            return str(value)
        if isinstance(value, bytes | memoryview):
            return "\\x" + value.hex()
        if isinstance(value, AbstractSet):
            return list(value)
        if value is not given:
            return value
        raise TypeError(f"an option cannot hold a {type(value).__name__}; pass a str or a number")

    return json.dumps(options, default=convert)


def is_sorted(options: Options, defaults: Options) -> bool:
    return {**defaults, **options}.get("sort") is not None


def restricted(options: Options, defaults: Options, visible: Options | None) -> Options:
    """The options, with a filter that binds the hits, the count, each facet and the suggestion."""
    if visible is None:
        return options
    # A filter in a call replaces the index's default one, which must still hold.
    given = options.get("filter", {"$and": [defaults.get("filter") or {}]})
    own = {} if given is None else given
    if not isinstance(own, Mapping) or not isinstance(own.get("$and", []), list | tuple):
        raise TypeError('"filter" must be a dict of fields and values, and its "$and" a list')
    # A facet leaves out the conditions on its field at the top, but never those in "$and".
    return {**options, "filter": {**own, "$and": [visible, *own.get("$and", [])]}}

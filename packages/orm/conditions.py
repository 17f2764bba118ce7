"""SQL's conditions as Inlay's filters, where the two keep exactly the same rows.

Text is never translated: Inlay ignores collations, compares a text that spells a date by its
instant, and reads one that spells a JSON array as its elements. Nor are fractions, which SQLite
rounds. For those, and for all else that is None here, the caller lists the keys of the rows.
"""

from collections.abc import Iterable
from typing import NamedTuple

from .arguments import Options

_INTEGERS = range(-(2**63), 2**63)


class Condition(NamedTuple):
    """The rows where a condition is true, and where it is false. Under NULL it can be neither."""

    true: Options
    false: Options


def with_keys(keys: Iterable[object]) -> Options:
    # In a fixed order, so that the same rows make the same filter for each page.
    return {"$keys": sorted(keys, key=str)}


def is_null(field: str) -> Condition:
    return Condition({field: None}, {field: {"$ne": None}})


def compare(field: str, operator: str, values: list[object]) -> Condition | None:
    """`operator` is `$in`, or a bound such as `$lt` with one value."""
    is_too_wide = any(isinstance(value, int) and int(value) not in _INTEGERS for value in values)
    if not values or None in values or is_too_wide:
        return None
    test = {field: {operator: values if operator == "$in" else values[0]}}
    return Condition(test, {"$and": [is_null(field).false, {"$not": test}]})


def negate(condition: Condition | None) -> Condition | None:
    return condition and Condition(condition.false, condition.true)


def all_of(conditions: Iterable[Condition | None]) -> Condition | None:
    parts = []
    for condition in conditions:
        if condition is None:
            return None
        parts.append(condition)
    if len(parts) == 1:
        return parts[0]
    true, false = [part.true for part in parts], [part.false for part in parts]
    return Condition({"$and": true}, {"$or": false})


def any_of(conditions: Iterable[Condition | None]) -> Condition | None:
    return negate(all_of(map(negate, conditions)))

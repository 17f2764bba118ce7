"""Reads and writes the list of an index's fields."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple


class Field(NamedTuple):
    """One entry of the list, such as `body^2 html`."""

    name: str
    rest: str

    @property
    def is_value(self) -> bool:
        return self.rest.lower().split() == ["value"]

    @property
    def is_text(self) -> bool:
        return not re.search(r"value|substring|vector", self.rest, re.IGNORECASE)


def parse_fields(entries: Iterable[str]) -> list[Field]:
    fields = []
    for entry in entries:
        parts = re.fullmatch(r"(\w+)((?:[\s^][^,]*)?)", entry)
        if parts is None:
            raise ValueError(
                f'{entry!r} is not one field; write each as "title^3" or "topic value", and index'
                " an expression as a generated column"
            )
        fields.append(Field(*parts.groups()))
    if not fields:
        raise ValueError('a search index needs a field, such as "title"')
    return fields


def write_fields(fields: Iterable[Field], column_of: Callable[[str], str]) -> str:
    return ", ".join(quote(column_of(field.name)) + field.rest for field in fields)


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'

"""Reads from a database's schema which tables have an index, and which objects are Inlay's."""

import json
import re
import sqlite3
from dataclasses import dataclass
from typing import Any

# An index's DDL has its definition, as JSON, for its first argument.
DECLARATION = re.compile(r"""CREATE VIRTUAL TABLE "(?:[^"]|"")*" USING inlay\('((?:[^']|'')*)'""")
ROWID_NAMES = {"rowid", "oid", "_rowid_"}
# A user's table may have the name of a part that its index does not use, so the columns decide.
FIRST_COLUMNS_OF_PARTS = {
    "chunks": ["id", "bytes"],
    "originals": ["key", "field", "value"],
    "pending": ["id", "token", "bytes", "key1"],
    "queue": ["id", "token", "bytes", "key1"],
    "seal": ["unused"],
    "state": ["name", "value"],
}


class RenamedKeyError(Exception):
    """An index's hits cannot be joined to its table."""


@dataclass(frozen=True)
class Index:
    name: str
    table: str
    table_columns: list[str]
    key: list[str]
    text_fields: list[str]
    # Only the value fields that hold a column of the table as it is.
    value_columns: list[str]
    is_partial: bool
    completes_words: bool

    def key_in(self, relation: str) -> list[str]:
        """Return the key's columns as SQL, in the table or the index that goes by this name."""
        for column in self.key:
            if column not in self.table_columns and column.lower() not in ROWID_NAMES:
                raise RenamedKeyError(
                    f"the index {self.name} has the key {column}, which is no longer a column of"
                    f" {self.table}; call inlay_ensure to define the index again"
                )
        return [f"{quote(relation)}.{quote(column)}" for column in self.key]


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def read_indexes(connection: sqlite3.Connection) -> list[Index]:
    """Return the indexes by name, but those that leave out rows after those that do not."""
    definitions = _definitions(connection)
    indexes = []
    # A definition keeps its table's first name, while the status follows a rename.
    for spelled_name, source in connection.execute("SELECT name, source FROM inlay_status()"):
        name = _unquote(spelled_name)
        if definition := definitions.get(name):
            table = _unquote(source or definition["source"])
            indexes.append(_index(name, table, _columns(connection, table), definition))
    return sorted(indexes, key=lambda index: (index.is_partial, index.name))


def belongs_to_inlay(connection: sqlite3.Connection, name: str) -> bool:
    """Tell whether a table or a view is an index, or a part of one."""
    indexes = _definitions(connection)
    owner, _, suffix = name.rpartition("_")
    if owner in indexes and (first := FIRST_COLUMNS_OF_PARTS.get(suffix)):
        try:
            if _columns(connection, name)[: len(first)] == first:
                return True
        except sqlite3.OperationalError:
            # A seal has no columns to list once its table has been dropped or rebuilt.
            return True
    return name in indexes


def _definitions(connection: sqlite3.Connection) -> dict[str, Any]:
    virtual_tables = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND rootpage = 0"
    return {
        name: json.loads(declared[1].replace("''", "'"))
        for name, sql in connection.execute(virtual_tables)
        if (declared := DECLARATION.match(sql))
    }


def _columns(connection: sqlite3.Connection, table: str) -> list[str]:
    return [row[0] for row in connection.execute("SELECT name FROM pragma_table_xinfo(?)", [table])]


def _index(name: str, table: str, columns: list[str], definition: dict[str, Any]) -> Index:
    fields = definition["fields"]
    return Index(
        name=name,
        table=table,
        table_columns=columns,
        key=[column["name"] for column in definition["key"]],
        text_fields=[field["name"] for field in fields if "text" in field["kind"]],
        value_columns=[
            field["name"]
            for field in fields
            if field["kind"] == "value"
            and field["name"] in columns
            and not field["expression"]
            and not field.get("markup")
        ],
        is_partial=definition["condition"] is not None,
        completes_words=definition.get("detail") != "minimal",
    )


def _unquote(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name

"""Which indexes a database has, and which tables an actor may view."""

import sqlite3
from typing import Any
from weakref import WeakKeyDictionary

from datasette import Request
from datasette.app import Datasette
from datasette.database import Database

from .._table_indexes import Index, belongs_to_inlay, read_indexes

_by_schema_version: WeakKeyDictionary[Database, tuple[int, list[Index]]] = WeakKeyDictionary()


async def indexes_in(datasette: Datasette, database: str) -> list[Index]:
    db = datasette.databases[database]

    def read(connection: sqlite3.Connection) -> list[Index]:
        [version] = connection.execute("PRAGMA schema_version").fetchone()
        known = _by_schema_version.get(db)
        if known is None or known[0] != version:
            known = _by_schema_version[db] = version, read_indexes(connection)
        return known[1]

    indexes: list[Index] = await db.execute_fn(read)
    return indexes


async def indexes_of(datasette: Datasette, database: str, table: str) -> list[Index]:
    return [index for index in await indexes_in(datasette, database) if index.table == table]


def permissions_to_view(database: str, table: str) -> list[Any]:
    """Return what Datasette checks for a table's own page."""
    return [("view-table", (database, table)), ("view-database", database), "view-instance"]


async def may_view(datasette: Datasette, request: Request, database: str, table: str) -> bool:
    permissions = permissions_to_view(database, table)
    visible, _ = await datasette.check_visibility(request.actor, permissions=permissions)
    return bool(visible)


async def forbid_own_table(datasette: Datasette, database: str, table: str) -> bool | None:
    """Take Inlay's own tables out of every page, and give no verdict on others.

    Marking them `hidden` would leave their addresses open, and they hold the words of tables that
    may be private. It would also hide each table whose name starts with an index's.
    """
    db = datasette.databases.get(database)
    if db and await db.execute_fn(lambda connection: belongs_to_inlay(connection, table)):
        return False
    return None

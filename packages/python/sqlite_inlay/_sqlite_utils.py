"""Loads Inlay into each of sqlite-utils' connections, and adds commands to index and to search."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import click
from sqlite_utils import Database, hookimpl

from . import Connection, load
from ._table_indexes import Index, RenamedKeyError, quote, read_indexes

DATABASE = click.Path(exists=True, dir_okay=False)


@hookimpl
def prepare_connection(conn: Connection) -> None:
    load(conn)


@hookimpl
def register_commands(cli: click.Group) -> None:
    # That module loads this one, so it can be imported only now.
    from sqlite_utils.cli import output_options, query

    @cli.command("inlay-create")
    @click.argument("path", type=DATABASE)
    @click.argument("table")
    @click.argument("fields", nargs=-1)
    @click.option("--name", help="Name of the index, by default TABLE_search")
    @click.option("--options", default="{}", help="Index options, as JSON")
    def create(
        path: str, table: str, fields: tuple[str, ...], name: str | None, options: str
    ) -> None:
        """Create an Inlay index on a table, or change its fields

        Each of FIELDS is a column, or a field as inlay_create spells it. With none, every text
        column is indexed for both searching and completion.

        Example:

        \b
            sqlite-utils inlay-create books.db books 'title^3' about 'author value'
        """
        name = name or f"{table}_search"
        with opened(path) as db:
            for index in read_indexes(db.conn):
                if index.name.lower() == name.lower() and index.table.lower() != table.lower():
                    raise click.ClickException(
                        f"{index.name} is an index of {index.table}; choose another --name"
                    )
            columns = db[table].columns_dict
            spelled = ", ".join(quote(field) if field in columns else field for field in fields)
            arguments = [quote(name), quote(table), spelled or "*, * value", options]
            db.execute("SELECT inlay_ensure(?, ?, ?, ?)", arguments).fetchall()

    @cli.command("inlay-search")
    @click.argument("path", type=DATABASE)
    @click.argument("source", metavar="TABLE")
    @click.argument("text", metavar="QUERY")
    @click.option("-c", "--column", "columns", multiple=True, help="Columns to return, or _score")
    @click.option("--limit", type=click.IntRange(min=0), help="Most rows to return, by default all")
    @click.option("--options", default="{}", help="Search options, as JSON")
    @output_options  # type: ignore[untyped-decorator]
    @click.pass_context
    def search(
        context: click.Context,
        /,
        path: str,
        source: str,
        text: str,
        columns: tuple[str, ...],
        limit: int | None,
        options: str,
        **output: Any,
    ) -> None:
        """Search a table's Inlay index, and print the best rows first

        For a table with several indexes, TABLE may be the name of one.

        Example:

        \b
            sqlite-utils inlay-search books.db books 'sea -whale' -c title --limit 5
        """
        with opened(path) as db:
            sql = search_sql(find_index(db.conn, source), columns, limit)
        parameters = [("query", text), ("options", options)]
        context.invoke(query, path=path, sql=sql, param=parameters, **output)


@contextmanager
def opened(path: str) -> Iterator[Database]:
    """Open a database, and show its errors as messages."""
    try:
        with closing(Database(path)) as db:
            yield db
    except (sqlite3.Error, RenamedKeyError) as error:
        raise click.ClickException(str(error)) from error


def find_index(connection: sqlite3.Connection, name: str) -> Index:
    named = [
        index
        for index in read_indexes(connection)
        if name.lower() in (index.name.lower(), index.table.lower())
    ]
    if not named:
        raise click.ClickException(f"{name} has no Inlay index; make one with inlay-create")
    return next((index for index in named if index.text_fields), named[0])


def search_sql(index: Index, columns: tuple[str, ...], limit: int | None) -> str:
    available = {column: f"source.{quote(column)}" for column in index.key + index.table_columns}
    available["_score"] = "hit._score"
    for column in columns:
        if column not in available:
            raise click.ClickException(
                f"{index.table} has no column {column}; choose from: {', '.join(available)}"
            )
    selected = ", ".join(f"{available[column]} AS {quote(column)}" for column in columns)
    # CROSS JOIN keeps the index's order, which is by score unless the options sort.
    return f"""
        SELECT {selected or "source.*"}
        FROM {quote(index.name)}(:query, :options) AS hit CROSS JOIN {quote(index.table)} AS source
        ON ({", ".join(index.key_in("source"))}) = ({", ".join(index.key_in("hit"))})
        LIMIT {-1 if limit is None else limit}
    """

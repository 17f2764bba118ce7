"""Loads Inlay into each of Datasette's connections."""

from datasette import hookimpl  # type: ignore[import-untyped]

from . import Connection, load


@hookimpl  # type: ignore[untyped-decorator]
def prepare_connection(conn: Connection) -> None:
    load(conn)

"""Loads Inlay into each of sqlite-utils' connections."""

from sqlite_utils import hookimpl

from . import Connection, load


@hookimpl
def prepare_connection(conn: Connection) -> None:
    load(conn)

"""Loads the SQLite extension, which only those who use SQLite have installed."""

import sqlite3


def load(connection: sqlite3.Connection) -> None:
    try:
        import sqlite_inlay
    except ModuleNotFoundError as error:
        raise ImportError(
            'Inlay needs its extension to search SQLite; install the package "sqlite-inlay"'
        ) from error
    sqlite_inlay.load(connection)

"""Inlay for SQLite: BM25 ranking, autocomplete and hybrid search in plain SQL."""

import sqlite3
from importlib.util import find_spec
from typing import Protocol

__all__ = ["Connection", "load", "loadable_path"]


class Connection(Protocol):
    """A `sqlite3.Connection`, or another driver's that loads extensions likewise."""

    def enable_load_extension(self, enable: bool, /) -> None: ...
    def load_extension(self, name: str, /) -> None: ...


def loadable_path() -> str:
    """Return the path of the extension's file, for any program that loads one."""
    library = find_spec("._inlay", __name__)
    if library is None or library.origin is None:
        raise FileNotFoundError(
            "this copy of sqlite_inlay has no compiled extension; install it with pip"
        )
    return library.origin


def load(connection: Connection) -> None:
    """Add Inlay to a connection, and leave its loading of extensions turned off."""
    if not hasattr(connection, "enable_load_extension"):
        raise sqlite3.NotSupportedError(
            f"this {type(connection).__name__} cannot load SQLite extensions; pass a"
            " sqlite3.Connection, from a Python built with"
            " --enable-loadable-sqlite-extensions, as Debian's and conda-forge's are"
        )
    connection.enable_load_extension(True)
    try:
        connection.load_extension(loadable_path())
    finally:
        # Left on, it would let any SQL run native code through load_extension().
        connection.enable_load_extension(False)

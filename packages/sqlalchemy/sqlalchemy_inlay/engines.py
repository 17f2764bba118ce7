"""Loads Inlay into SQLite's connections."""

from sqlalchemy import Engine, event

from ._orm import sqlite


def load(engine: Engine) -> Engine:
    """Give Inlay to each connection that the engine opens from now on, and return the engine."""
    if engine.dialect.name == "sqlite":
        event.listen(engine, "connect", lambda connection, _: sqlite.load(connection))
    return engine

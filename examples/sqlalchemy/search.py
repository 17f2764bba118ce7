#!/usr/bin/env python3
"""Search with SQLAlchemy, on SQLite or PostgreSQL: see docs/sqlalchemy.md.

examples/sqlalchemy/search.py sqlite:///notes.db "red fox"
examples/sqlalchemy/search.py postgresql+psycopg:///notes "red fox"
"""

import argparse
import json
import sqlite3
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from uuid import UUID

from sqlalchemy import Connection, Engine, Row, create_engine, event, func, select, text
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column


class Base(DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "notes"

    id: Mapped[int] = mapped_column(primary_key=True)
    title: Mapped[str]
    topic: Mapped[str]
    body: Mapped[str]


def connect(address: str) -> Engine:
    engine = create_engine(address)
    if engine.dialect.name == "sqlite":
        import sqlite_inlay

        @event.listens_for(engine, "connect")
        def load(connection: sqlite3.Connection, _: object) -> None:
            sqlite_inlay.load(connection)

    return engine


def ensure_index(connection: Connection) -> None:
    """Call after `create_all`. It does nothing if the index is there."""
    if connection.dialect.name == "postgresql":
        connection.execute(text("CREATE EXTENSION IF NOT EXISTS inlay"))
    connection.scalar(
        select(func.inlay_ensure("notes_search", "notes", "title^3, body, topic value"))
    )


def to_json(session: Session, options: dict[str, object]) -> str:
    """Search options, with each value spelled as SQLAlchemy stores it in that database."""

    def spell(value: object) -> str:
        if isinstance(value, UUID):
            return str(value) if session.get_bind().dialect.supports_native_uuid else value.hex
        if isinstance(value, date):
            return value.isoformat()
        if isinstance(value, Decimal):
            return f"{value:f}"
        raise TypeError(f"an option cannot hold a {type(value).__name__}; pass a str or a number")

    return json.dumps(options, default=spell)


def search(session: Session, query: str, page: int, **options: object) -> Sequence[Row[Note, str]]:
    """A page of matches with their snippets: best first, or in the order of the option `sort`."""
    query, given = without_nul(query), to_json(session, {"fuzzy": True, **options})
    hits = func.notes_search(query, given).table_valued("id", "_score")
    snippet = func.inlay_snippet("notes_search", query, Note.body, given)
    found = select(Note, snippet)
    if options.get("sort") is None:
        found = found.join(hits, hits.c.id == Note.id).order_by(hits.c._score.desc(), hits.c.id)
    else:
        # A join may reorder rows, so they are numbered as the index yields them.
        placed = select(hits.c.id, func.row_number().over().label("place")).subquery()
        found = found.join(placed, placed.c.id == Note.id).order_by(placed.c.place)
    return session.execute(found.limit(10).offset(10 * (page - 1))).all()


def complete(session: Session, prefix: str) -> Sequence[Row[str, int]]:
    found = func.inlay_complete("notes_search", without_nul(prefix)).table_valued("value", "count")
    return session.execute(select(found.c.value, found.c["count"])).all()


def without_nul(typed: str) -> str:
    """A request can hold a NUL, and PostgreSQL's text cannot."""
    return typed.replace("\0", " ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("address")
    parser.add_argument("query")
    parser.add_argument("--page", type=int, default=1)
    args = parser.parse_args()
    if args.page < 1:
        parser.error("--page counts from 1")

    engine = connect(args.address)
    with engine.begin() as connection:
        Base.metadata.create_all(connection)
        ensure_index(connection)

    with Session(engine) as session, session.begin():
        if session.scalar(select(Note.id).limit(1)) is None:
            session.add_all(
                [
                    Note(title="Fallen logs", topic="nature", body="One may hide foxes."),
                    Note(title="The red fox", topic="nature", body="A fox hunts mice."),
                    Note(title="Flatbread", topic="cooking", body="It needs no yeast."),
                ]
            )
        for note, snippet in search(session, args.query, args.page):
            print(f"{note.title}: {snippet}")
        for value, count in complete(session, args.query):
            print(f"topic {value} ({count})")


if __name__ == "__main__":
    main()

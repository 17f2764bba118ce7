#!/usr/bin/env python3
"""Search with SQLAlchemy, on SQLite or PostgreSQL: see docs/sqlalchemy.md.

examples/sqlalchemy/search.py sqlite:///notes.db "red fox"
examples/sqlalchemy/search.py postgresql+psycopg:///notes "red fox"
"""

import argparse

from sqlalchemy import create_engine, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column
from sqlalchemy_inlay import SearchIndex, load


class Base(DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "notes"

    id: Mapped[int] = mapped_column(primary_key=True)
    title: Mapped[str]
    topic: Mapped[str]
    body: Mapped[str]
    shared: Mapped[bool] = mapped_column(default=True)


notes_search = SearchIndex("notes_search", Note, "title^3", "body", "topic value", "shared value")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("address")
    parser.add_argument("query")
    args = parser.parse_args()

    engine = load(create_engine(args.address))
    Base.metadata.create_all(engine)
    with Session(engine) as session, session.begin():
        if session.scalar(select(Note.id).limit(1)) is None:
            session.add_all(
                [
                    Note(title="Fallen logs", topic="nature", body="One may hide foxes."),
                    Note(title="The red fox", topic="nature", body="A fox hunts mice."),
                    Note(title="Flatbread", topic="cooking", body="It needs no yeast."),
                    Note(title="Diary", topic="private", body="I saw a fox.", shared=False),
                ]
            )
        shared = select(Note).where(Note.shared)
        page = notes_search.page(session, shared, args.query, snippet=["body"], facets=["topic"])
        for hit in page.hits:
            print(f"{hit.instance.title}: {hit.marked['body']}")
        for topic in page.facets["topic"]:
            print(f"In {topic['value']}: {topic['count']}")
        if page.suggestion:
            print(f"Did you mean {page.suggestion}?")
        for completion in notes_search.complete(session, shared, args.query):
            print(f"Try {completion.field} {completion.value} ({completion.count})")


if __name__ == "__main__":
    main()

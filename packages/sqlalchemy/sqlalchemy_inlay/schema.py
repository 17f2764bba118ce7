"""The statements that create and drop an index."""

import json
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Dialect, Executable, func, select, text

from ._orm.arguments import Options
from ._orm.definition import quote


@dataclass(frozen=True)
class Definition:
    """The arguments of `inlay_ensure`. An index is in the schema of its table."""

    name: str
    table: str
    fields: str
    options: Options
    schema: str | None = None

    def ensure(self, dialect: Dialect) -> list[Executable]:
        names = qualified(self.name, self.schema), qualified(self.table, self.schema)
        call = select(func.inlay_ensure(*names, self.fields, json.dumps(self.options)))
        if dialect.name == "postgresql":
            return [text("CREATE EXTENSION IF NOT EXISTS inlay"), call]
        return [call]


def drop(name: str, schema: str | None) -> Executable:
    # PostgreSQL has already dropped an index that lost a column.
    return select(func.inlay_drop(qualified(name, schema), '{"if_exists": true}'))


def has_inlay(connection: Connection) -> bool:
    """PostgreSQL lacks the functions until the first index is created."""
    installed = text("SELECT 1 FROM pg_extension WHERE extname = 'inlay'")
    return connection.dialect.name != "postgresql" or connection.scalar(installed) is not None


def run(connection: Connection, statements: list[Executable]) -> Any:
    """Gives the value of the last. Each is read to its end, or SQLite could drop no table."""
    value = None
    for statement in statements:
        result = connection.execute(statement)
        value = result.scalar() if result.returns_rows else None
    return value


def qualified(name: str, schema: str | None) -> str:
    return quote(name) if schema is None else f"{quote(schema)}.{quote(name)}"

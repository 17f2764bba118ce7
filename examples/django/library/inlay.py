"""Inlay for Django, on SQLite and PostgreSQL. Copy this file into your app."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from django.db import connections, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps
from django.db.models.expressions import Col
from django.db.models.lookups import IsNull
from django.db.models.sql.compiler import SQLCompiler
from django.db.models.sql.constants import INNER
from django.db.models.sql.datastructures import Join

Rows = TypeVar("Rows", bound="models.QuerySet[Any]")


def load(connection: BaseDatabaseWrapper, **_: object) -> None:
    """For `connection_created`. SQLite needs Inlay to write, as well as to search."""
    if connection.vendor == "sqlite":
        import sqlite_inlay

        sqlite_inlay.load(connection.connection)


def install(apps: StateApps, editor: BaseDatabaseSchemaEditor) -> None:
    """For `RunPython`, before the first index."""
    if editor.connection.vendor == "postgresql":
        editor.execute("CREATE EXTENSION IF NOT EXISTS inlay")


def repair(using: str, **_: object) -> None:
    """For `post_migrate`. A migration that rebuilds a table detaches its index."""
    with connections[using].cursor() as cursor:
        if connections[using].vendor == "postgresql":
            cursor.execute("SELECT 1 FROM pg_extension WHERE extname = 'inlay'")
            if not cursor.fetchone():
                return
        cursor.execute("SELECT name FROM inlay_status() WHERE problem IS NOT NULL")
        for (index,) in cursor.fetchall():
            cursor.execute("SELECT inlay_repair(%s)", [index])


def search(rows: Rows, index: str, query: str, **options: object) -> Rows:
    """Those of `rows` that match, best first, each with a `score`."""
    rows, key = rows.all(), rows.model._meta.pk
    call: Any = _Call(_text(query), json.dumps(options), rows.model)
    table = rows.query.get_initial_alias()
    hits = rows.query.join(_SearchJoin(index, table, None, INNER, call, nullable=True))
    # Inner for now; `|` makes it outer, and relies on the filter below.
    rows.query.demote_joins([hits])
    score: models.FloatField[float, float] = models.FloatField()
    score.set_attributes_from_name("_score")
    score.model = rows.model
    rows = rows.filter(IsNull(Col(hits, key), False)).annotate(score=Col(hits, score))
    # The index's own order, so the database stops when a page is full.
    return rows.order_by("-score", Col(hits, key))


def snippet(index: str, query: str, field: str, **options: object) -> models.Func:
    """For `annotate`: the field's best passage as escaped HTML, with matches marked."""
    name, words, settings = map(models.Value, [index, _text(query), json.dumps(options)])
    return models.Func(
        name, words, field, settings, function="inlay_snippet", output_field=models.TextField()
    )


class Completion(NamedTuple):
    field: str
    value: str
    rows: int


def complete(
    index: str, prefix: str, using: str = "default", **options: object
) -> list[Completion]:
    """The commonest values that start with `prefix`."""
    with connections[using].cursor() as cursor:
        cursor.execute(
            "SELECT field, value, count FROM inlay_complete(%s, %s, %s)",
            [index, _text(prefix), json.dumps(options)],
        )
        return [Completion(*row) for row in cursor.fetchall()]


def _text(typed: str) -> str:
    # A request can hold a NUL, and PostgreSQL's text cannot.
    return typed.replace("\0", " ")


@dataclass(frozen=True)
class _Call:
    """Takes the place of a join's foreign key, which Django copies and compares."""

    query: str
    options: str
    related_model: type[models.Model]

    def get_joining_fields(self) -> tuple[()]:
        return ()


class _SearchJoin(Join):
    """Django has no public way to join a table function."""

    join_field: Any

    def as_sql(
        self, compiler: SQLCompiler, connection: BaseDatabaseWrapper
    ) -> tuple[str, tuple[str, str]]:
        call, alias = self.join_field, compiler.quote_name_unless_alias
        names = self.table_name, call.related_model._meta.pk.column
        index, key = map(connection.ops.quote_name, names)
        hits, table = alias(str(self.table_alias)), alias(self.parent_alias)
        sql = f"{self.join_type} {index}(%s, %s) {hits} ON {hits}.{key} = {table}.{key}"
        return sql, (call.query, call.options)

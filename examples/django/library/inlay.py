"""Inlay for Django, on SQLite and PostgreSQL. Copy this file into your app."""

import json
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from django.conf import settings
from django.db import connections, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps
from django.db.models.expressions import Col
from django.db.models.lookups import IsNull
from django.db.models.sql.compiler import SQLCompiler
from django.db.models.sql.constants import INNER
from django.db.models.sql.datastructures import Join
from django.utils import timezone

Rows = TypeVar("Rows", bound="models.QuerySet[Any]")


def load(connection: BaseDatabaseWrapper, **_: object) -> None:
    """For `connection_created`."""
    if connection.vendor == "sqlite":
        import sqlite_inlay

        sqlite_inlay.load(connection.connection)


def install(apps: StateApps, editor: BaseDatabaseSchemaEditor) -> None:
    """For `RunPython`, before the first index."""
    if editor.connection.vendor == "postgresql":
        editor.execute("CREATE EXTENSION IF NOT EXISTS inlay")


def search(rows: Rows, index: str, query: str, **options: object) -> Rows:
    """Those of `rows` that match, each with a `score`: best first, or in the order of `sort`."""
    rows, key = rows.all(), rows.model._meta.pk
    is_sorted = options.get("sort") is not None
    call: Any = _Call(_text(query), _json(options, rows.db), rows.model, is_sorted)
    table = rows.query.get_initial_alias()
    hits = rows.query.join(_SearchJoin(index, table, None, INNER, call, nullable=True))
    # Inner for now; `|` makes it outer, and relies on the filter below.
    rows.query.demote_joins([hits])
    score = _column(hits, "_score", models.FloatField(), rows.model)
    rows = rows.filter(IsNull(Col(hits, key), False)).annotate(score=score)
    if is_sorted:
        return rows.order_by(_column(hits, "_place", models.BigIntegerField(), rows.model))
    # The index's own order, so the database stops when a page is full.
    return rows.order_by("-score", Col(hits, key))


def snippet(
    index: str, query: str, field: str, using: str = "default", **options: object
) -> models.Func:
    """For `annotate`: the field's best passage as escaped HTML, with matches marked."""
    name, words, given = map(models.Value, [index, _text(query), _json(options, using)])
    return models.Func(
        name, words, field, given, function="inlay_snippet", output_field=models.TextField()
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
            [index, _text(prefix), _json(options, using)],
        )
        return [Completion(*row) for row in cursor.fetchall()]


def _text(typed: str) -> str:
    # A request can hold a NUL, and PostgreSQL's text cannot.
    return typed.replace("\0", " ")


def _json(options: dict[str, object], using: str) -> str:
    """The options, with each value spelled as Django stores it in that database."""
    connection = connections[using]

    def spell(value: object) -> object:
        if isinstance(value, UUID):
            return str(value) if connection.features.has_native_uuid_field else value.hex
        if isinstance(value, datetime) and timezone.is_naive(value):
            # Only SQLite without USE_TZ stores a local time as it is. Inlay would read it as UTC.
            is_converted = settings.USE_TZ or connection.features.supports_timezones
            zone = timezone.get_default_timezone() if is_converted else None
            return value.replace(tzinfo=zone).isoformat()
        if isinstance(value, date | time):
            return value.isoformat()
        if isinstance(value, Decimal):
            return f"{value:f}"
        if isinstance(value, models.Model):
            return value.pk
        if isinstance(value, AbstractSet | models.QuerySet):
            return list(value)
        raise TypeError(f"an option cannot hold a {type(value).__name__}; pass a str or a number")

    return json.dumps(options, default=spell)


def _column(
    table: str, name: str, field: "models.Field[Any, Any]", model: type[models.Model]
) -> Col:
    field.set_attributes_from_name(name)
    field.model = model
    return Col(table, field)


@dataclass(frozen=True)
class _Call:
    """Takes the place of a join's foreign key, which Django copies and compares."""

    query: str
    options: str
    related_model: type[models.Model]
    is_sorted: bool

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
        source = f"{index}(%s, %s)"
        if call.is_sorted:
            # A join may reorder rows, so they are numbered as the index yields them.
            source = f"(SELECT {key}, _score, row_number() OVER () AS _place FROM {source})"
        sql = f"{self.join_type} {source} {hits} ON {hits}.{key} = {table}.{key}"
        return sql, (call.query, call.options)

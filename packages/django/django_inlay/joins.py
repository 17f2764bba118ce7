"""Joins an index's table function to a queryset, for which Django has no public API."""

from dataclasses import dataclass
from typing import Any, TypeVar

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.expressions import Col
from django.db.models.lookups import IsNull
from django.db.models.sql.compiler import SQLCompiler
from django.db.models.sql.constants import INNER
from django.db.models.sql.datastructures import Join

Rows = TypeVar("Rows", bound=models.QuerySet[Any])


def join_search(rows: Rows, index: str, query: str, options: str, *, is_sorted: bool) -> Rows:
    rows, key = rows.all(), rows.model._meta.pk
    call: Any = _Call(query, options, rows.model, is_sorted)
    table = rows.query.get_initial_alias()
    hits = rows.query.join(_SearchJoin(index, table, None, INNER, call, nullable=True))
    # Inner for now; `|` makes it outer, and relies on the filter below.
    rows.query.demote_joins([hits])
    score = _column(hits, "_score", models.FloatField(), rows.model)
    # Not the model's own field, or PostgreSQL's GROUP BY would take it to stand for the score.
    hit = _column(hits, str(key.column), models.Field(), rows.model)
    rows = rows.filter(IsNull(hit, False)).annotate(search_score=score)
    if is_sorted:
        return rows.order_by(_column(hits, "_place", models.BigIntegerField(), rows.model))
    # The index's own order, so the database stops when a page is full.
    return rows.order_by("-search_score", hit)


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
    join_field: Any

    def as_sql(
        self, compiler: SQLCompiler, connection: BaseDatabaseWrapper
    ) -> tuple[str, tuple[str, str]]:
        call = self.join_field
        field = call.related_model._meta.pk
        index, key = map(connection.ops.quote_name, [self.table_name, field.column])
        # Django's releases quote aliases differently, so each is taken from a compiled column.
        hits, table = (
            compiler.compile(Col(str(alias), field))[0].removesuffix(f".{key}")
            for alias in (self.table_alias, self.parent_alias)
        )
        source = f"{index}(%s, %s)"
        if call.is_sorted:
            # A join may reorder rows, so they are numbered as the index yields them.
            source = f"(SELECT {key}, _score, row_number() OVER () AS _place FROM {source})"
        sql = f"{self.join_type} {source} {hits} ON {hits}.{key} = {table}.{key}"
        return sql, (call.query, call.options)

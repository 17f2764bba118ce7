"""Turns a queryset into the filter that keeps its rows.

Django has no public way to read a queryset's conditions. So only classes that are known exactly are
translated, and for all else the database lists the keys.
"""

from typing import Any

from django.db import connections, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import lookups
from django.db.models.expressions import Col
from django.db.models.fields import related_lookups
from django.db.models.sql import Query
from django.db.models.sql.where import AND, OR, WhereNode

from ._orm.arguments import Options
from ._orm.conditions import Condition, all_of, any_of, compare, is_null, negate, with_keys
from .indexes import SearchIndex, column_of

# The fields whose values Inlay compares as both databases do.
_EXACT_FIELDS = {
    models.AutoField,
    models.BigAutoField,
    models.BigIntegerField,
    models.BooleanField,
    models.DateField,
    models.DateTimeField,
    models.IntegerField,
    models.PositiveBigIntegerField,
    models.PositiveIntegerField,
    models.PositiveSmallIntegerField,
    models.SmallAutoField,
    models.SmallIntegerField,
    models.UUIDField,
}
_OWN_LOOKUPS = {lookups.__name__, related_lookups.__name__}


def filter_of(rows: models.QuerySet[Any], index: SearchIndex) -> Options | None:
    """None if the queryset hides no row."""
    query, connection = rows.query, connections[rows.db]
    only_where_hides = not (
        # A subclass may add conditions as it is compiled, as some for soft deletion do.
        type(query) is not Query
        or query.count_active_tables() > 1
        or query.is_sliced
        or query.combinator
        or query.distinct_fields
        or query.extra_tables
    )
    if only_where_hides:
        if not query.where:
            return None
        columns = {column_of(rows.model, own.name) for own in index.search_fields if own.is_value}
        if condition := _translate(query.where, columns, connection):
            return condition.true
    if not (query.is_sliced or query.distinct_fields):
        rows = rows.order_by()
    key = rows.model._meta.pk
    keys = rows.values_list("pk", flat=True)
    return with_keys(key.get_db_prep_value(each, connection) for each in keys)


def _translate(
    node: object, columns: set[str], connection: BaseDatabaseWrapper
) -> Condition | None:
    if type(node) is WhereNode and node.connector in (AND, OR) and node.children:
        join = all_of if node.connector == AND else any_of
        joined = join(_translate(child, columns, connection) for child in node.children)
        return negate(joined) if node.negated else joined
    if isinstance(node, lookups.Lookup) and type(node).__module__ in _OWN_LOOKUPS:
        return _translate_lookup(node, columns, connection)
    return None


def _translate_lookup(
    lookup: "lookups.Lookup[Any]", columns: set[str], connection: BaseDatabaseWrapper
) -> Condition | None:
    if type(lookup.lhs) is not Col or not lookup.rhs_is_direct_value():
        return None
    field, column, name = lookup.lhs.target, lookup.lhs.target.column, lookup.lookup_name
    while type(field) is models.ForeignKey or type(field) is models.OneToOneField:
        field = field.target_field
    if column not in columns or type(field) not in _EXACT_FIELDS:
        return None
    if name == "isnull" and isinstance(lookup.rhs, bool):
        return is_null(column) if lookup.rhs else negate(is_null(column))
    given = list(lookup.rhs) if name in ("in", "range") else [lookup.rhs]
    if any(hasattr(value, "resolve_expression") for value in given):
        return None
    values = [field.get_db_prep_value(value, connection, prepared=True) for value in given]
    if name in ("exact", "in"):
        return compare(column, "$in", values)
    # Inlay may read the digits of a UUID as a number, which orders differently.
    if type(field) is models.UUIDField:
        return None
    if name == "range" and len(values) == 2:
        return all_of([compare(column, "$gte", values[:1]), compare(column, "$lte", values[1:])])
    return compare(column, f"${name}", values) if name in ("gt", "gte", "lt", "lte") else None

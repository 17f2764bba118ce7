"""Turns a `select` into the filter that keeps its rows.

Only constructs that are known exactly are translated, and for all else the database lists the keys.
"""

from collections.abc import Collection
from datetime import date, datetime
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy.orm import Mapper, Session
from sqlalchemy.sql import expression, operators

from ._orm.arguments import Options
from ._orm.conditions import Condition, all_of, any_of, compare, is_null, negate, with_keys
from .values import stored

# The types whose values Inlay compares as both databases do.
_EXACT_TYPES: dict[type, type] = {
    sa.BigInteger: int,
    sa.Boolean: bool,
    sa.Date: date,
    sa.DateTime: datetime,
    sa.Integer: int,
    sa.SmallInteger: int,
    sa.Uuid: UUID,
}
_OPERATORS: dict[object, str] = {
    operators.eq: "$in",
    operators.in_op: "$in",
    operators.gt: "$gt",
    operators.ge: "$gte",
    operators.lt: "$lt",
    operators.le: "$lte",
}
_OPPOSITES: dict[object, object] = {
    operators.ne: operators.eq,
    operators.not_in_op: operators.in_op,
    operators.is_not: operators.is_,
}


def key_of(mapper: Mapper[Any]) -> list[Any]:
    """The attributes of the primary key. Loader criteria apply to those, and not to columns."""
    names = [mapper.get_property_by_column(column).key for column in mapper.primary_key]
    return [getattr(mapper.class_, name) for name in names]


def filter_of(
    session: Session,
    rows: sa.Select[Any],
    mapper: Mapper[Any],
    values: Collection[sa.Column[Any]],
) -> Options | None:
    """None if the statement hides no row. `values` are the columns of the index's value fields."""
    dialect, key, where = session.get_bind(mapper).dialect, key_of(mapper), rows.whereclause
    keys = rows.with_only_columns(*key, maintain_column_froms=True)
    plain = sa.select(*key) if where is None else sa.select(*key).where(where)
    sql = str(keys.order_by(None).compile(dialect=dialect))
    only_where_hides = (
        # A listener may add criteria to any statement, as those for tenants and soft deletion do.
        not session.dispatch.do_orm_execute
        and mapper.inherits is None
        and sql == str(plain.compile(dialect=dialect))
    )
    if only_where_hides:
        if where is None:
            return None
        if condition := _Translator(values, dialect).translate(where):
            return condition.true
    order_matters = "DISTINCT ON" in sql or not keys.compare(keys.limit(None).offset(None))
    kinds = [column.type for column in mapper.primary_key]
    found = [
        [stored(part, kind, dialect) for part, kind in zip(row, kinds, strict=True)]
        for row in session.execute(keys if order_matters else keys.order_by(None))
    ]
    return with_keys(found if len(key) > 1 else (each for [each] in found))


class _Translator:
    def __init__(self, values: Collection[sa.Column[Any]], dialect: sa.Dialect) -> None:
        self.values, self.dialect = values, dialect

    def translate(self, node: object) -> Condition | None:
        if isinstance(node, expression.Grouping):
            return self.translate(node.element)
        if isinstance(node, expression.BooleanClauseList) and node.clauses:
            join = all_of if node.operator is operators.and_ else any_of
            return join(map(self.translate, node.clauses))
        if isinstance(node, expression.UnaryExpression):
            if node.operator is operators.is_true:
                return self.translate(node.element)
            if node.operator in (operators.inv, operators.is_false):
                return negate(self.translate(node.element))
        if isinstance(node, expression.BinaryExpression):
            if node.operator in _OPPOSITES:
                return negate(self.test(node.left, _OPPOSITES[node.operator], node.right))
            return self.test(node.left, node.operator, node.right)
        return self.test(node, operators.eq, sa.true())

    def test(self, left: object, operator: object, right: object) -> Condition | None:
        column = self.column(left)
        if column is None:
            return None
        if isinstance(right, expression.Null):
            return is_null(column.name) if operator is operators.is_ else None
        values = self.operands(column, right)
        if values is None:
            return None
        if operator is operators.is_:
            return all_of([negate(is_null(column.name)), compare(column.name, "$in", values)])
        name = _OPERATORS.get(operator)
        # Inlay may read the digits of a UUID as a number, which orders differently.
        if name is None or (name != "$in" and isinstance(column.type, sa.Uuid)):
            return None
        return compare(column.name, name, values)

    def column(self, node: object) -> sa.Column[Any] | None:
        """The value field that a node is, if its type compares exactly."""
        if not isinstance(node, sa.Column) or type(node.type) not in _EXACT_TYPES:
            return None
        has_variant = not isinstance(node.type.dialect_impl(self.dialect), type(node.type))
        is_value = any(node.table is own.table and node.name == own.name for own in self.values)
        return node if is_value and not has_variant else None

    def operands(self, column: sa.Column[Any], node: object) -> list[object] | None:
        if isinstance(node, expression.True_ | expression.False_):
            given: list[object] = [isinstance(node, expression.True_)]
        # A parameter that has a name may be given another value later.
        elif isinstance(node, sa.BindParameter) and node.unique and node.callable is None:
            if type(node.type) not in _EXACT_TYPES:
                return None
            given = list(node.value or []) if node.expanding else [node.value]
        else:
            return None
        if not all(_fits(value, column) for value in given):
            return None
        return [stored(value, column.type, self.dialect) for value in given]


def _fits(value: object, column: sa.Column[Any]) -> bool:
    """Whether the database compares the two without a conversion."""
    if isinstance(value, datetime) and isinstance(column.type, sa.DateTime):
        return (value.utcoffset() is not None) == column.type.timezone
    return type(value) is _EXACT_TYPES[type(column.type)]

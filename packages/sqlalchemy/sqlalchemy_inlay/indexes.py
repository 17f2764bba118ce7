"""The index of a mapped class, and the searches that it serves."""

from typing import Any, Generic, TypeVar

import sqlalchemy as sa
from sqlalchemy.orm import Mapper, QueryableAttribute, Session, class_mapper
from sqlalchemy.orm.util import AliasedClass
from sqlalchemy.sql.expression import FromGrouping
from sqlalchemy.sql.functions import Function

from . import schema
from ._orm.arguments import Options, is_sorted, restricted, without_nul
from ._orm.definition import parse_fields, write_fields
from ._orm.paging import read_page
from ._orm.results import Completion, Page
from .filters import filter_of, key_of
from .values import bind_options, read_key

Model = TypeVar("Model")
Rows = TypeVar("Rows", bound="sa.Select[*tuple[Any, ...]]")


class SearchIndex(Generic[Model]):
    """An Inlay index, which `create_all` and Alembic's autogenerate make with the table.

    Each of `fields` is a column's name and its kind, such as `"title^3"` or `"topic value"`.
    Keywords are the options of `inlay_create` here, and search options in the methods.
    """

    def __init__(self, name: str, model: type[Model], *fields: str, **options: Any) -> None:
        # Other classes may still be undefined, so relationships must not be configured yet.
        self._mapper = class_mapper(model, configure=False)
        table = self._mapper.local_table
        if not isinstance(table, sa.Table) or table is not self._mapper.base_mapper.local_table:
            raise TypeError(f"{model.__name__} has no table of its own; index its base class")
        if "key" in options:
            raise TypeError('a SearchIndex takes no "key"; it has the primary key of its class')
        self._fields = parse_fields(fields)
        columns = {column.name: column for column in table.columns}
        for field in self._fields:
            if field.name not in columns:
                known = ", ".join(columns)
                raise ValueError(f"{table.name} has no column {field.name!r}; choose from: {known}")
        self._values = [columns[field.name] for field in self._fields if field.is_value]
        self._defaults: Options = options.get("defaults") or {}
        self._key_names = [column.name for column in self._mapper.primary_key]
        self.table = table
        options = {**options, "key": self._key_names}
        listed = write_fields(self._fields, str)
        self.definition = schema.Definition(name, table.name, listed, options, table.schema)
        # Not in the table's `info`, which Alembic would copy into migrations.
        table.metadata.info.setdefault(__package__, []).append(self)
        sa.event.listen(table, "after_create", lambda _, bind, **__: self.ensure(bind))
        sa.event.listen(table, "before_drop", lambda _, bind, **__: self.drop(bind))

    def ensure(self, connection: sa.Connection) -> None:
        """Create the index, or redefine it, unless it is as declared."""
        self._refuse_translation(connection.get_execution_options())
        schema.run(connection, self.definition.ensure(connection.dialect))

    def drop(self, connection: sa.Connection) -> None:
        self._refuse_translation(connection.get_execution_options())
        if schema.has_inlay(connection):
            schema.run(connection, [schema.drop(self.definition.name, self.table.schema)])

    def search(self, rows: Rows, query: str, **options: object) -> Rows:
        """The statement, kept to the rows that match: best first, or in the order of `sort`."""
        # Quoted here, since SQLAlchemy leaves a function's schema bare even if it has capitals.
        name = sa.quoted_name(self._name, quote=False)
        call: Function[Any] = Function(name, sa.literal(without_nul(query)), bind_options(options))
        hits: sa.FromClause = call.table_valued(*self._key_names, "_score")
        key = [hits.c[name] for name in self._key_names]
        # The index's own order, so the database stops at a LIMIT.
        order = [hits.c._score.desc(), *key]
        if is_sorted(options, self._defaults):
            # A join may reorder rows, so they are numbered as the index yields them.
            hits = sa.select(*key, sa.func.row_number().over().label("_place")).subquery()
            key, order = [hits.c[name] for name in self._key_names], [hits.c._place]
        entity = self._entity_in(rows)
        own_key = [getattr(entity, attribute.key) for attribute in key_of(self._mapper)]
        same = [hit == own for hit, own in zip(key, own_key, strict=True)]
        joined = rows.join_from(entity, hits, sa.and_(*same))
        return joined.order_by(None).order_by(*order)

    def snippet(
        self, column: QueryableAttribute[Any], query: str, **options: object
    ) -> sa.ColumnElement[str]:
        """The column's best passage as escaped HTML, with matches marked."""
        name = getattr(column.expression, "name", None)
        if any(own.name == name and own.is_text for own in self._fields):
            # The field's kind says whether its text has markup.
            options = {"field": name, **options}
        arguments = self._name, without_nul(query), column, bind_options(options)
        return sa.func.inlay_snippet(*arguments, type_=sa.Text)

    def page(
        self, session: Session, rows: sa.Select[Model], query: str, **options: object
    ) -> Page[Model]:
        """Hits, their count, facets, a cursor and a suggestion, all from these rows alone."""
        mapper = self._mapper_of(rows)

        def ask(options: Options) -> str:
            call = sa.func.inlay_search(self._name, without_nul(query), bind_options(options))
            return str(self._execute(session, sa.select(sa.cast(call, sa.Text))).scalar_one())

        def fetch(hits: list[dict[str, Any]]) -> list[Model | None]:
            if not hits:
                return []
            dialect = session.get_bind(mapper).dialect
            keys = [
                tuple(read_key(hit[own.name], own.type, dialect) for own in mapper.primary_key)
                for hit in hits
            ]
            wanted = rows.limit(None).offset(None).where(sa.tuple_(*key_of(mapper)).in_(keys))
            found = session.scalars(wanted).unique()
            instances = {tuple(mapper.primary_key_from_instance(each)): each for each in found}
            return [instances.get(key) for key in keys]

        return read_page(options, self._defaults, self._filter_of(session, rows), ask, fetch)

    def complete(
        self, session: Session, rows: sa.Select[Model], prefix: str, **options: object
    ) -> list[Completion]:
        """The commonest values or words of these rows that start with `prefix`."""
        given = bind_options(restricted(options, self._defaults, self._filter_of(session, rows)))
        call = sa.func.inlay_complete(self._name, without_nul(prefix), given)
        found = self._execute(session, sa.select(call.table_valued("field", "value", "count")))
        return [Completion(*row) for row in found]

    @property
    def _name(self) -> str:
        return schema.qualified(self.definition.name, self.table.schema)

    def _execute(self, session: Session, statement: sa.Executable) -> "sa.Result[*tuple[Any, ...]]":
        """A statement that names no class would not choose the class's database."""
        return session.execute(statement, bind_arguments={"mapper": self._mapper})

    def _entity_in(self, rows: "sa.Select[*tuple[Any, ...]]") -> Any:
        """The class, or the first alias of it that is selected if the statement has only those."""
        entities = (column.get("entity") for column in rows.column_descriptions)
        aliases = [
            entity
            for entity in entities
            if isinstance(entity, AliasedClass) and sa.inspect(entity).mapper.isa(self._mapper)
        ]
        if aliases and not any(_has_table(each, self.table) for each in rows.get_final_froms()):
            return aliases[0]
        return self._mapper.class_

    def _mapper_of(self, rows: sa.Select[Model]) -> Mapper[Model]:
        model = self._mapper.class_
        first, *others = (column["expr"] for column in rows.column_descriptions)
        if others or not (isinstance(first, type) and issubclass(first, model)):
            raise TypeError(f"pass select({model.__name__}), with any conditions and joins")
        return class_mapper(first)

    def _filter_of(self, session: Session, rows: sa.Select[Model]) -> Options | None:
        connection = session.connection({"mapper": self._mapper})
        self._refuse_translation(
            {**connection.get_execution_options(), **rows.get_execution_options()}
        )
        return filter_of(session, rows, self._mapper_of(rows), self._values)

    def _refuse_translation(self, execution_options: Options) -> None:
        """The index's name would not follow the table's, so another schema's index would answer."""
        if self.table.schema in (execution_options.get("schema_translate_map") or {}):
            raise NotImplementedError(
                "a SearchIndex does not follow schema_translate_map; set the search_path instead"
            )


def _has_table(source: sa.FromClause, table: sa.Table) -> bool:
    if isinstance(source, FromGrouping):
        return _has_table(source.element, table)
    if isinstance(source, sa.Join):
        return _has_table(source.left, table) or _has_table(source.right, table)
    return isinstance(source, sa.Table) and source.key == table.key


def indexes_of(metadata: sa.MetaData) -> list[SearchIndex[Any]]:
    return list(metadata.info.get(__package__, []))

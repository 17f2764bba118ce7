"""The index that a model declares, and the SQL that migrations run for it."""

from collections.abc import Sequence
from typing import Any

from django.db import NotSupportedError, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.backends.ddl_references import Statement, Table

from ._orm.arguments import Options
from ._orm.definition import parse_fields, quote, write_fields
from .values import options_json


class SearchIndex(models.Index):
    """An Inlay index, for a model's `Meta.indexes`.

    Each of `fields` is a field's name and its kind, such as `"title^3"` or `"topic value"`. Rows
    that fail `condition` are left out. Other keywords are the options of `inlay_create`, but for
    `created_as`, which only migrations pass: see `deconstruct`.
    """

    def __init__(
        self,
        *,
        name: str,
        fields: Sequence[str],
        condition: models.Q | None = None,
        created_as: str | None = None,
        **options: Any,
    ) -> None:
        if isinstance(fields, str):
            raise TypeError('SearchIndex.fields must be a list, such as ["title^3", "body"]')
        if "key" in options or "where" in options:
            raise TypeError('a SearchIndex has the model\'s key, and "condition" for "where"')
        self.search_fields = parse_fields(fields)
        self.options = options
        names = dict.fromkeys(field.name for field in self.search_fields)
        super().__init__(name=name, fields=list(names), condition=condition)

    @property
    def defaults(self) -> Options:
        return self.options.get("defaults") or {}

    def deconstruct(self) -> tuple[str, Sequence[Any], dict[str, Any]]:
        path, arguments, keywords = super().deconstruct()
        keywords["fields"] = [field.name + field.rest for field in self.search_fields]
        # Inlay cannot rename an index. Django writes RenameIndex when only `name` differs, so the
        # name is given twice, and it removes and adds the index instead.
        keywords["created_as"] = self.name
        path = path.replace("django_inlay.indexes.", "django_inlay.")
        return path, arguments, keywords | self.options

    def create_sql(
        self,
        model: type[models.Model],
        schema_editor: BaseDatabaseSchemaEditor,
        using: str = "",
        **kwargs: Any,
    ) -> Statement:
        connection, literal = schema_editor.connection, schema_editor.quote_value
        if connection.vendor not in ("postgresql", "sqlite"):
            raise NotSupportedError(f"Inlay needs SQLite or PostgreSQL, not {connection.vendor}")
        options = dict(self.options)
        if self.condition:
            options["where"] = self._get_condition_sql(model, schema_editor)  # type: ignore[attr-defined]
        template = "SELECT inlay_ensure(%(search_index)s, %(table)s, %(fields)s, %(options)s)"
        if connection.vendor == "postgresql":
            template = "CREATE EXTENSION IF NOT EXISTS inlay; " + template
        return Statement(
            template,
            search_index=literal(quote(self.name)),
            # To rebuild a SQLite table, Django makes this for a copy that it then renames.
            table=Table(model._meta.db_table, lambda name: literal(schema_editor.quote_name(name))),
            fields=literal(write_fields(self.search_fields, lambda name: column_of(model, name))),
            # That rebuild would read a percent sign as the start of a parameter.
            options=literal(options_json(options, connection).replace("%", "\\u0025")),
        )

    def remove_sql(
        self, model: type[models.Model], schema_editor: BaseDatabaseSchemaEditor, **kwargs: Any
    ) -> str:
        name = schema_editor.quote_value(quote(self.name))
        # The index of a table that this migration has created still waits to be made.
        for waiting in schema_editor.deferred_sql:
            if isinstance(waiting, Statement) and str(waiting.parts.get("search_index")) == name:
                schema_editor.deferred_sql.remove(waiting)
                return "SELECT 1"
        # PostgreSQL has already dropped an index that lost a column.
        return f"""SELECT inlay_drop({name}, '{{"if_exists": true}}')"""


def column_of(model: type[models.Model], name: str) -> str:
    field = model._meta.get_field(name)
    if not isinstance(field, models.Field) or field.column is None or field.many_to_many:
        raise ValueError(f"{model.__name__}.{name} has no column, so it cannot be indexed")
    return field.column


def indexes_of(model: type[models.Model]) -> list[SearchIndex]:
    declared = (model._meta.concrete_model or model)._meta.indexes
    return [index for index in declared if isinstance(index, SearchIndex)]


def find_index(model: type[models.Model], name: str | None) -> SearchIndex:
    """The model's index of that name, or its only one."""
    if model._meta.pk.column is None:
        raise NotSupportedError(f"{model.__name__} needs a primary key of one column for a search")
    indexes = indexes_of(model)
    if not indexes:
        raise LookupError(f"{model.__name__} has no SearchIndex; add one to its Meta.indexes")
    found = [index for index in indexes if name in (None, index.name)]
    if len(found) != 1:
        names = ", ".join(repr(index.name) for index in indexes)
        raise LookupError(f"pass as index= one of the indexes of {model.__name__}: {names}")
    return found[0]

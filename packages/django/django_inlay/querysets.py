"""Search, results pages and completion, within the rows of a queryset.

Keywords are Inlay's search options. `index` chooses among a model's indexes, if it has several.
"""

from typing import TYPE_CHECKING, Any, TypeVar

from django.db import connections, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.sql.compiler import SQLCompiler

from ._orm.arguments import Options, is_sorted, restricted, without_nul
from ._orm.definition import quote
from ._orm.paging import read_page
from ._orm.results import Completion, Page
from .filters import filter_of
from .indexes import column_of, find_index
from .joins import Rows, join_search
from .values import options_json, read_key

if TYPE_CHECKING:
    from typing_extensions import Self

Model = TypeVar("Model", bound=models.Model)


def search(rows: Rows, query: str, *, index: str | None = None, **options: object) -> Rows:
    """The rows that match, each with a `search_score`: best first, or in the order of `sort`."""
    found = find_index(rows.model, index)
    given = options_json(options, connections[rows.db])
    has_sort = is_sorted(options, found.defaults)
    return join_search(rows, found.name, without_nul(query), given, is_sorted=has_sort)


def search_page(
    rows: models.QuerySet[Model], query: str, *, index: str | None = None, **options: object
) -> Page[Model]:
    """Hits, their count, facets, a cursor and a suggestion, all from these rows alone."""
    # A router may choose another replica each time that it is asked.
    rows = rows.using(rows.db)
    found, connection = find_index(rows.model, index), connections[rows.db]
    key = rows.model._meta.pk

    def ask(options: Options) -> str:
        arguments = [quote(found.name), without_nul(query), options_json(options, connection)]
        with connection.cursor() as cursor:
            cursor.execute("SELECT CAST(inlay_search(%s, %s, %s) AS text)", arguments)
            return str(cursor.fetchone()[0])

    def fetch(hits: list[dict[str, Any]]) -> list[Model | None]:
        keys = [read_key(key, hit[str(key.column)], connection) for hit in hits]
        # The hits are already within any slice, which Django would refuse to filter.
        unsliced = rows.all()
        unsliced.query.clear_limits()
        instances = unsliced.in_bulk(keys)
        return [instances.get(each) for each in keys]

    return read_page(options, found.defaults, filter_of(rows, found), ask, fetch)


def complete(
    rows: models.QuerySet[Any], prefix: str, *, index: str | None = None, **options: object
) -> list[Completion]:
    """The commonest values or words of these rows that start with `prefix`."""
    found, connection = find_index(rows.model, index), connections[rows.db]
    given = options_json(restricted(options, found.defaults, filter_of(rows, found)), connection)
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT field, value, count FROM inlay_complete(%s, %s, %s)",
            [quote(found.name), without_nul(prefix), given],
        )
        return [Completion(*row) for row in cursor.fetchall()]


def snippet(
    model: type[models.Model],
    field: str,
    query: str,
    *,
    index: str | None = None,
    **options: object,
) -> models.Func:
    """For `annotate`: the field's best passage as escaped HTML, with matches marked."""
    found = find_index(model, index)
    if any(own.name == field and own.is_text for own in found.search_fields):
        # The field's kind says whether its text has markup.
        options = {"field": column_of(model, field), **options}
    name, words = models.Value(quote(found.name)), models.Value(without_nul(query))
    arguments = name, words, models.F(field), _Options(options)
    return models.Func(*arguments, function="inlay_snippet", output_field=models.TextField())


class _Options(models.Expression):
    """Options that are spelled once the database is known."""

    def __init__(self, options: Options) -> None:
        super().__init__(output_field=models.TextField())
        self.options = options

    def as_sql(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> tuple[str, Any]:
        return "%s", (options_json(self.options, connection),)


class SearchQuerySet(models.QuerySet[Model]):
    """Has `search`, `search_page` and `complete` as methods."""

    def search(self, query: str, *, index: str | None = None, **options: object) -> "Self":
        return search(self, query, index=index, **options)

    def search_page(
        self, query: str, *, index: str | None = None, **options: object
    ) -> Page[Model]:
        return search_page(self, query, index=index, **options)

    def complete(
        self, prefix: str, *, index: str | None = None, **options: object
    ) -> list[Completion]:
        return complete(self, prefix, index=index, **options)

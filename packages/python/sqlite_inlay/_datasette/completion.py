"""Serves `/-/inlay/complete.json`: values with their counts, and the pages that they lead to."""

import json
import sqlite3
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import urlencode

from datasette import NotFound, Request, Response
from datasette.app import Datasette
from datasette.database import QueryInterrupted
from datasette.filters import Filters
from datasette.plugins import pm
from datasette.utils import (
    add_cors_headers,
    await_me_maybe,
    filters_should_redirect,
    path_from_row_pks,
)
from datasette.utils.asgi import BadRequest
from datasette.views.base import ureg

from .._table_indexes import Index, RenamedKeyError, quote
from .catalogue import indexes_in, indexes_of, may_view, permissions_to_view
from .ranking import SearchedDatabase, SearchedDatasette, args_of, with_args
from .search import addressable_fields, search_index

LIMIT = 10
OWN_ARGS = ("_prefix", "_database", "_table", "_column")


@dataclass(frozen=True)
class Source:
    """Fields to complete, all from one index."""

    database: str
    index: Index
    fields: list[str]


@dataclass(frozen=True)
class Suggestion:
    database: str
    table: str
    column: str
    value: str
    count: int
    url: str


async def complete(datasette: Datasette, request: Request) -> Response:
    prefix, database, table, column = (request.args.get(name, "") for name in OWN_ARGS)
    if (column and not table) or (table and not database):
        raise BadRequest("_column needs _table, and _table needs _database")
    # These are the checks of the table's page, the database's or the home page.
    skipped = 0 if table else 1 if database else 2
    permissions = permissions_to_view(database, table)[skipped:]
    await datasette.ensure_permissions(request.actor, permissions)
    if database and database not in datasette.databases:
        raise NotFound("Database not found")

    view = with_args(request, table_args(request) if table else [])
    if table:
        sources = await sources_of(datasette, view, database, table, column)
    else:
        sources = await visible_sources(datasette, view, database)
    suggestions, errors = [], []
    for source in sources:
        # One index that is slow or damaged should not silence the others.
        where = {"database": source.database, "table": source.index.table}
        try:
            suggestions += await suggest(datasette, view, source, prefix)
        except QueryInterrupted:
            errors.append({**where, "error": "took longer than sql_time_limit_ms"})
        except (sqlite3.Error, RenamedKeyError) as error:
            errors.append({**where, "error": str(error)})
    if len(sources) > 1:
        typed = prefix.strip().casefold()
        suggestions.sort(key=lambda each: (each.value.casefold() != typed, -each.count, each.value))

    headers: dict[str, str] = {}
    if datasette.cors:
        add_cors_headers(headers)
    best = [asdict(suggestion) for suggestion in suggestions[:LIMIT]]
    return Response.json({"suggestions": best, "errors": errors}, headers=headers)


def table_args(request: Request) -> list[tuple[str, str]]:
    """Return the arguments that are meant for the table, with its form's rows as filters."""
    from_form = filters_should_redirect(request.args)
    dropped = {*OWN_ARGS, "_next", *(name for name, value in from_form if value is None)}
    return [
        (name, value)
        for name, value in args_of(request) + from_form
        if name not in dropped and (value or is_filter(name))
    ]


def is_filter(name: str) -> bool:
    return "__" in name or not name.startswith("_")


async def sources_of(
    datasette: Datasette, request: Request, database: str, table: str, column: str = ""
) -> list[Source]:
    """Return the value columns of a table, each once. One that has none completes its words."""
    sources: list[Source] = []
    for index in await indexes_of(datasette, database, table):
        taken = {field for source in sources for field in source.fields}
        fields = [f for f in index.value_columns if f not in taken and column in ("", f)]
        if fields:
            sources.append(Source(database, index, fields))
    if sources or column:
        return sources
    searched = await search_index(datasette, request, database, table)
    if searched and searched.completes_words and (fields := addressable_fields(searched)):
        return [Source(database, searched, fields)]
    return []


async def visible_sources(datasette: Datasette, request: Request, only: str = "") -> list[Source]:
    """Return the sources of every table that is listed for the actor, in one database or in all."""
    sources = []
    for database in [only] if only else datasette.databases:
        for table in sorted({index.table for index in await indexes_in(datasette, database)}):
            is_hidden = datasette.table_metadata(database, table).get("hidden")
            if not is_hidden and await may_view(datasette, request, database, table):
                sources += await sources_of(datasette, request, database, table)
    return sources


async def conditions(
    datasette: Datasette, request: Request, database: str, table: str
) -> tuple[list[str], dict[str, Any]]:
    """Return the clauses and parameters by which the table's page would choose its rows."""
    pairs = sorted(pair for pair in args_of(request) if is_filter(pair[0]))
    units = datasette.table_metadata(database, table).get("units", {})
    clauses, params = Filters(pairs, units, ureg).build_where_clauses(table)
    if await search_index(datasette, request, database, table):
        datasette = SearchedDatasette(datasette, SearchedDatabase(datasette.databases[database]))
    for hook in pm.hook.filters_from_request(
        datasette=datasette, request=request, database=database, table=table
    ):
        if added := await await_me_maybe(hook):
            clauses += added.where_clauses
            params |= added.params
    return clauses, params


def keys_filter(index: Index, clauses: list[str]) -> str:
    """Return SQL for the option `filter` that keeps the rows that pass the clauses."""
    if not clauses:
        return "null"
    parts = [
        f"iif(typeof({c}) = 'blob', '\\x' || hex({c}), {c})" for c in index.key_in(index.table)
    ]
    key = parts[0] if len(parts) == 1 else f"json_array({', '.join(parts)})"
    has_key = " and ".join(f"{column} is not null" for column in index.key_in(index.table))
    passing = f"from {quote(index.table)} where {has_key} and ({' and '.join(clauses)})"
    return f"json_object('$keys', json((select json_group_array({key}) {passing})))"


async def suggest(
    datasette: Datasette, request: Request, source: Source, prefix: str
) -> list[Suggestion]:
    database, index, table = source.database, source.index, source.index.table
    db = datasette.databases[database]
    clauses, params = await conditions(datasette, request, database, table)
    has_row_pages = not await db.get_view_definition(table)
    pks = (await db.primary_keys(table) or ["rowid"]) if has_row_pages else []
    columns = list(dict.fromkeys(pks + index.value_columns))
    # A value's first row gives the address of its page, and shows whether it is in an array.
    sql = f"""
        select found.field, found.value, found.count
            {"".join(f", source.{quote(column)}" for column in columns)}
        from inlay_complete(:inlay_index, :inlay_prefix, json_object(
            'field', json(:inlay_fields), 'limit', {LIMIT}, 'filter', {keys_filter(index, clauses)}
        )) as found
        cross join {quote(index.name)}('*', json_object(
            'filter', json_object('$keys', json_array(found.keys -> 0))
        )) as hit
        cross join {quote(table)} as source
        on ({", ".join(index.key_in("source"))}) = ({", ".join(index.key_in("hit"))})
    """
    params |= {
        "inlay_index": quote(index.name),
        "inlay_prefix": prefix,
        "inlay_fields": json.dumps(source.fields),
    }
    types = {column.name: column.type for column in await db.table_column_details(table)}
    suggestions = []
    for field, value, count, *cells in await db.execute(sql, params):
        row = dict(zip(columns, cells, strict=True))
        if count == 1 and pks and all(is_addressable(row[pk]) for pk in pks):
            url = datasette.urls.row(database, table, path_from_row_pks(row, pks, False))
        else:
            if field in index.value_columns:
                args = [*args_of(request), value_filter(field, types[field], value, row[field])]
            else:
                args = with_word(request, field, value)
            url = f"{datasette.urls.table(database, table)}?{urlencode(args)}"
        suggestions.append(Suggestion(database, table, field, value, count, url))
    return suggestions


def value_filter(column: str, declared_type: str, value: str, cell: object) -> tuple[str, str]:
    """Return Datasette's filter for a value, given one cell that holds it."""
    if is_array(cell):
        return f"{column}__arraycontains", value
    if isinstance(cell, int | float) and declared_type.upper() in ("", "ANY", "BLOB"):
        # Such a column does not convert text to a number, and only this filter can pass a number.
        return f"{column}__in", json.dumps([cell])
    return f"{column}__exact", value


def with_word(request: Request, field: str, word: str) -> list[tuple[str, str]]:
    """Return the request's arguments, with a search that also requires a word in a field."""
    required, search = f'{field}:"{word}"', request.args.get("_search")
    others = [pair for pair in args_of(request) if pair[0] != "_search"]
    return [*others, ("_search", f"({search}) AND {required}" if search else required)]


def is_addressable(key: object) -> bool:
    """Tell whether Datasette finds a row by this part of its primary key, once it is in a path."""
    return isinstance(key, int | str) and key != ""


def is_array(cell: object) -> bool:
    try:
        return isinstance(cell, str) and isinstance(json.loads(cell), list)
    except ValueError:
        return False

"""Narrows a table's rows, count and facets to those that match `?_search=`."""

import re

from datasette import Request
from datasette.app import Datasette
from datasette.filters import FilterArguments
from datasette.utils.asgi import BadRequest

from .._table_indexes import Index, RenamedKeyError, quote
from .catalogue import indexes_of

COLUMN_SEARCH = "_search_"


async def search_index(
    datasette: Datasette, request: Request, database: str, table: str
) -> Index | None:
    """Return the index behind a table's search box, unless an FTS table is asked for by name."""
    metadata = datasette.table_metadata(database, table)
    if request.args.get("_fts_table") or metadata.get("fts_table"):
        return None
    indexes = await indexes_of(datasette, database, table)
    return next((index for index in indexes if index.text_fields), None)


def searches_in(request: Request) -> dict[str, str]:
    """Return `_search` and each `_search_COLUMN`, but for those that are blank."""
    return {
        name: request.args[name]
        for name in request.args
        if (name == "_search" or name.startswith(COLUMN_SEARCH)) and request.args[name].strip()
    }


def is_sorted(request: Request) -> bool:
    return bool(request.args.get("_sort") or request.args.get("_sort_desc"))


def addressable_fields(index: Index) -> list[str]:
    """Return the text fields that a query can name, as in `title:fox`."""
    return [field for field in index.text_fields if re.fullmatch(r"\w+", field)]


def match_clause(index: Index) -> str:
    """Return the condition that a row of the table matches the parameter `search`."""
    key, hit = ", ".join(index.key_in(index.table)), ", ".join(index.key_in("hit"))
    return f"({key}) in (select {hit} from {quote(index.name)}(:search) as hit)"


def query_of(index: Index, searches: dict[str, str]) -> str:
    # With FTS too, `_search` leaves the others unused.
    if "_search" in searches:
        return searches["_search"]
    parts = []
    for name, text in searches.items():
        field = name.removeprefix(COLUMN_SEARCH)
        if field not in addressable_fields(index):
            choices = ", ".join(addressable_fields(index)) or "none"
            raise BadRequest(f"Cannot search by the column {field}; those that can be: {choices}")
        # A parenthesis in the text would end the field's group.
        parts.append(f"{field}:({re.sub(r'[()]', ' ', text)})")
    return " AND ".join(parts)


async def search_filter(
    datasette: Datasette, request: Request, database: str, table: str
) -> FilterArguments | None:
    index = await search_index(datasette, request, database, table)
    if index is None:
        return None
    context = {"supports_search": True, "search": request.args.get("_search", "")}
    if not is_sorted(request):
        # The form would send the table's usual order back as `_sort`, and so undo the ranking.
        context |= {"sort": None, "sort_desc": None}
    searches = searches_in(request)
    if not searches:
        return FilterArguments([], extra_context=context)
    query = query_of(index, searches)
    try:
        clause = match_clause(index)
    except RenamedKeyError as error:
        raise BadRequest(str(error)) from error
    return FilterArguments([clause], {"search": query}, [f'search matches "{query}"'], context)

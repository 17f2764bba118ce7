"""Puts the rows of a search in order of rank.

Datasette has no hook for the order of a table's rows. So its own table view runs, on stand-ins that
change the one query that fetches the page. Everything else on the page is Datasette's work.
"""

import re
from typing import Any
from urllib.parse import urlencode

from datasette import Request
from datasette.app import Datasette
from datasette.database import Database, Results
from datasette.utils import path_with_replaced_args, tilde_decode
from datasette.utils.asgi import BadRequest
from datasette.views.table import TableView

from .._table_indexes import Index, quote
from .search import is_sorted, match_clause, search_index, searches_in


class SearchedDatabase:
    """Stands in for a database in which an index, and not FTS, answers the search."""

    def __init__(self, db: Database) -> None:
        self.db = db

    def __getattr__(self, name: str) -> Any:
        return getattr(self.db, name)

    async def fts_table(self, table: str) -> None:
        return None


class RankedDatabase(SearchedDatabase):
    """Also fetches the page by rank. As for a view, the token of a page is its offset."""

    def __init__(self, db: Database, index: Index, offset: str) -> None:
        super().__init__(db)
        self.index = index
        self.offset = offset
        self.ranked_sql: str | None = None

    async def execute(self, sql: str, params: Any = None, **options: Any) -> Results:
        # Of the table view's queries, only that for the page is truncated.
        if options.get("truncate") and match_clause(self.index) in sql:
            sql = self.ranked_sql = await self.ranked(sql, params)
        return await self.db.execute(sql, params, **options)

    async def ranked(self, sql: str, params: Any) -> str:
        """Join the hits to the rows, so that the search stops when the page is full."""
        if not re.fullmatch(r"[0-9]{1,18}", self.offset):
            raise BadRequest("_next is not from this search; leave it out to get the first page")
        index = self.index
        rows, _, limit = sql.replace(match_clause(index), "1", 1).rpartition(" limit ")
        described = await self.db.execute(f"{rows} limit 0", params)
        columns = ", ".join(f"page.{quote(name)} as {quote(name)}" for name in described.columns)
        # `_col` may have left the key out of the rows.
        key = {f"_inlay_key_{n}": column for n, column in enumerate(index.key_in(index.table))}
        aliases = ", ".join(f"{column} as {alias}" for alias, column in key.items())
        return (
            f"select {columns}\n"
            f"""from {quote(index.name)}(:search, '{{"sort": null}}') as hit\n"""
            f"cross join (select {aliases}, {rows.removeprefix('select ')}) as page\n"
            f"on ({', '.join(key)}) = ({', '.join(index.key_in('hit'))})\n"
            f"order by hit._score desc limit {limit} offset {self.offset}"
        )


class SearchedDatasette:
    """Stands in for Datasette, to hand out the stand-in for a database."""

    def __init__(self, datasette: Datasette, searched: SearchedDatabase) -> None:
        self.datasette = datasette
        self.searched = searched

    def __getattr__(self, name: str) -> Any:
        return getattr(self.datasette, name)

    def get_database(self, name: str | None = None, route: str | None = None) -> Any:
        db = self.datasette.get_database(name, route)
        return self.searched if db is self.searched.db else db

    def table_metadata(self, database: str, table: str) -> dict[str, Any]:
        """Make the table's usual order give way to rank."""
        metadata: dict[str, Any] = self.datasette.table_metadata(database, table)
        if isinstance(self.searched, RankedDatabase):
            return {**metadata, "sort": None, "sort_desc": None}
        return metadata


class RankingTableView(TableView):  # type: ignore[misc]
    async def data(
        self,
        request: Request,
        default_labels: bool = False,
        _next: str | None = None,
        _size: str | None = None,
    ) -> Any:
        route, table = (tilde_decode(request.url_vars[part]) for part in ("database", "table"))
        db = self.ds.get_database(route=route)
        index = await search_index(self.ds, request, db.name, table)
        has_search = any(name.startswith("_search") for name in request.args)
        if index is None or not has_search:
            return await super().data(request, default_labels, _next, _size)
        if is_sorted(request) or not searches_in(request):
            view = TableView(SearchedDatasette(self.ds, SearchedDatabase(db)))
            return await view.data(request, default_labels, _next, _size)

        ranked = RankedDatabase(db, index, _next or request.args.get("_next") or "0")
        view = TableView(SearchedDatasette(self.ds, ranked))
        first_page = with_args(request, [pair for pair in args_of(request) if pair[0] != "_next"])
        answer = await view.data(first_page, default_labels, None, _size)
        # Otherwise the answer is a redirect, or that of a canned query.
        if ranked.ranked_sql:
            data = answer[0]
            data["query"]["sql"] = ranked.ranked_sql
            if data["next"]:
                data["next"] = str(int(ranked.offset) + len(data["rows"]))
                path = path_with_replaced_args(request, {"_next": data["next"]})
                data["next_url"] = self.ds.absolute_url(request, self.ds.urls.path(path))
        return answer


def args_of(request: Request) -> list[tuple[str, str]]:
    return [(name, value) for name in request.args for value in request.args.getlist(name)]


def with_args(request: Request, args: list[tuple[str, str]]) -> Request:
    return Request({**request.scope, "query_string": urlencode(args).encode()}, request.receive)

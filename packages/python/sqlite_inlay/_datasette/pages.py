"""Adds the routes, and a script to the pages that have something to complete."""

import re
from typing import Any
from urllib.parse import urlencode

from datasette import Request
from datasette.app import Datasette

from .catalogue import indexes_of
from .completion import complete, visible_sources
from .ranking import RankingTableView

ENDPOINT = "/-/inlay/complete.json"
STATIC = "/-/static-plugins/sqlite-inlay"


def routes(datasette: Datasette) -> list[tuple[str, Any]]:
    # A plugin's routes come first, so this leaves out what Datasette would try before a table.
    reserved = "|".join(["-", ":memory:", *(path for path, _ in datasette.static_mounts)])
    table = rf"/(?!(?:{reserved})/)(?P<database>[^/.]+)/(?P<table>[^/.]+)(\.(?P<format>\w+))?$"
    return [(re.escape(ENDPOINT) + "$", complete), (table, RankingTableView.as_view(datasette))]


async def scripts(
    datasette: Datasette, request: Request, view_name: str, database: str, table: str | None
) -> list[dict[str, Any]]:
    if view_name == "table" and table:
        indexes = await indexes_of(datasette, database, table)
        if columns := [column for index in indexes for column in index.value_columns]:
            return [script("filters.js", database=database, table=table, column=columns)]
    is_listing = view_name in ("index", "database") and not request.args.get("sql")
    if is_listing and await visible_sources(datasette, request, database):
        return [script("finder.js", database=database)]
    return []


def script(name: str, **settings: str | list[str]) -> dict[str, Any]:
    """Give a script its settings in its address, so that the page needs no inline code."""
    return {"url": f"{STATIC}/{name}?{urlencode(settings, doseq=True)}", "module": True}

"""The hooks that put indexes to use in Datasette's pages.

Datasette loads its plugins while its own modules are half imported, so each hook imports its work
only when it is called.
"""

from functools import partial
from typing import Any

from datasette import Request, hookimpl


# The last plugin to give an answer decides.
@hookimpl(trylast=True)  # type: ignore[untyped-decorator]
def permission_allowed(datasette: Any, action: str, resource: Any) -> Any:
    from .catalogue import forbid_own_table

    return forbid_own_table(datasette, *resource) if action == "view-table" and resource else None


# Last, so that its context replaces that of Datasette's own search.
@hookimpl(trylast=True)  # type: ignore[untyped-decorator]
def filters_from_request(datasette: Any, request: Request, database: str, table: str) -> Any:
    from .search import search_filter

    return partial(search_filter, datasette, request, database, table)


# Last, since the route of a table fits any path of two parts, and would hide other plugins' routes.
@hookimpl(trylast=True)  # type: ignore[untyped-decorator]
def register_routes(datasette: Any) -> Any:
    from .pages import routes

    return routes(datasette)


@hookimpl  # type: ignore[untyped-decorator]
def extra_js_urls(
    datasette: Any, request: Request, view_name: str, database: str | None, table: str | None
) -> Any:
    from .pages import scripts

    return scripts(datasette, request, view_name, database or "", table)

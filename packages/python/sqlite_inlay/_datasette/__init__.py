"""Loads Inlay into each of Datasette's connections, and puts its indexes to use in the pages."""

from datasette import __version_info__, hookimpl

from .. import Connection, load

# Datasette 1 has another table view and other hooks for permissions. There only SQL can search.
if __version_info__[0] == "0":
    from .hooks import extra_js_urls as extra_js_urls
    from .hooks import filters_from_request as filters_from_request
    from .hooks import permission_allowed as permission_allowed
    from .hooks import register_routes as register_routes


@hookimpl  # type: ignore[untyped-decorator]
def prepare_connection(conn: Connection) -> None:
    load(conn)

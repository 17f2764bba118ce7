"""Asks `inlay_search` for a results page, and turns its hits into instances.

Inlay refuses a cursor once the filter has changed. An ORM's own conditions may well change between
two pages: a row joins the listed keys, or a bound is the present time. So a page's `next` also holds
a digest of those conditions and the number of hits so far, from which the search can start again.
"""

import json
import re
from collections.abc import Callable, Sequence
from hashlib import blake2s
from typing import Any

from .arguments import Options, restricted
from .results import Hit, Model, Page

_NO_EXTRAS = {"facets": None, "highlight": None, "snippet": None}


def read_page(
    options: Options,
    defaults: Options,
    visible: Options | None,
    ask: Callable[[Options], str],
    fetch: Callable[[list[dict[str, Any]]], Sequence[Model | None]],
) -> Page[Model]:
    """`ask` calls `inlay_search`. `fetch` gives each hit's instance, or None if it has gone."""
    if "columns" in options:
        raise TypeError('a page has instances and no "columns"; choose those in the ORM\'s query')
    options = {**restricted(options, defaults, visible), "columns": []}
    digest = blake2s(repr(visible).encode(), digest_size=8).hexdigest()
    passed, earlier, cursor = _read_cursor(options.pop("after", None))
    if passed and earlier != digest:
        cursor = json.loads(ask({**options, **_NO_EXTRAS, "limit": passed}))["next"]
        if cursor is None:
            options["limit"] = 0
    answer = json.loads(ask({**options, "after": cursor}))
    hits = [
        Hit(instance, hit["_score"], hit.get("_marked", {}))
        for hit, instance in zip(answer["hits"], fetch(answer["hits"]), strict=True)
        if instance is not None
    ]
    following = None
    if answer["hits"] and answer["next"]:
        following = f"{passed + len(answer['hits'])}.{digest}.{answer['next']}"
    return Page(hits, answer["count"], answer["facets"], following, answer["suggestion"])


def _read_cursor(after: object) -> tuple[int, str | None, str | None]:
    if after is None or after == "":
        return 0, None, None
    parts = re.fullmatch(r"([1-9][0-9]{0,8})\.(\w+)\.([!-~]+)", str(after))
    if parts is None:
        raise ValueError('"after" is no cursor; pass the "next" of a page, or leave it out')
    return int(parts[1]), parts[2], parts[3]

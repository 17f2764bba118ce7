"""Asks `inlay_search` for a results page, and turns its hits into instances."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from .arguments import Options, restricted
from .results import Hit, Model, Page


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
    answer = json.loads(ask({**restricted(options, defaults, visible), "columns": []}))
    hits = [
        Hit(instance, hit["_score"], hit.get("_marked", {}))
        for hit, instance in zip(answer["hits"], fetch(answer["hits"]), strict=True)
        if instance is not None
    ]
    return Page(hits, answer["count"], answer["facets"], answer["next"], answer["suggestion"])

"""Inlay for Django: ranked search, results pages and completion on SQLite and PostgreSQL."""

from ._orm.results import Completion, Hit, Page
from .indexes import SearchIndex
from .querysets import SearchQuerySet, complete, search, search_page, snippet

__all__ = [
    "Completion",
    "Hit",
    "Page",
    "SearchIndex",
    "SearchQuerySet",
    "complete",
    "search",
    "search_page",
    "snippet",
]

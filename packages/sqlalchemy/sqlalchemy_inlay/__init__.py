"""Inlay for SQLAlchemy: ranked search, results pages and completion on SQLite and PostgreSQL."""

from ._orm.results import Completion, Hit, Page
from .engines import load
from .indexes import SearchIndex

__all__ = ["Completion", "Hit", "Page", "SearchIndex", "load"]

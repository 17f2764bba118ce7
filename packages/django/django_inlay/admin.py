"""Ranked search in Django's admin."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from django.contrib import admin
from django.contrib.admin.views.main import ORDER_VAR
from django.db import models
from django.http import HttpRequest

from .querysets import search

if TYPE_CHECKING:
    _ModelAdmin = admin.ModelAdmin[Any]
else:
    _ModelAdmin = admin.ModelAdmin


class SearchAdmin(_ModelAdmin):
    """A `ModelAdmin` whose search box and autocomplete use the model's `SearchIndex`."""

    search_index: str | None = None
    search_options: Mapping[str, object] = MappingProxyType({"match": "all", "prefix": True})
    # The admin shows its box, and allows autocomplete, only if this is not empty.
    search_fields = ("pk",)

    def get_search_results(
        self, request: HttpRequest, queryset: models.QuerySet[Any], search_term: str
    ) -> tuple[models.QuerySet[Any], bool]:
        if not search_term.strip():
            return queryset, False
        found = search(queryset, search_term, index=self.search_index, **self.search_options)
        if request.GET.get(ORDER_VAR):
            # The user has chosen a column to sort by.
            found = found.order_by(*queryset.query.order_by)
        return found, False

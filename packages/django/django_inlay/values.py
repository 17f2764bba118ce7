"""Spells values as Django stores them in each database."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils import timezone

from ._orm.arguments import Options, to_json


def options_json(options: Options, connection: BaseDatabaseWrapper) -> str:
    def spell(value: object) -> object:
        if isinstance(value, UUID) and not connection.features.has_native_uuid_field:
            return value.hex
        if isinstance(value, datetime):
            # Only SQLite without USE_TZ stores a local time as it is. Inlay would read it as UTC.
            is_converted = settings.USE_TZ or connection.features.supports_timezones
            if is_converted and timezone.is_naive(value):
                value = value.replace(tzinfo=timezone.get_default_timezone())
            return connection.ops.adapt_datetimefield_value(value)
        if isinstance(value, models.Model):
            return spell(value.pk)
        if isinstance(value, models.QuerySet):
            return list(value)
        return value

    return to_json(options, spell)


def read_key(
    field: "models.Field[Any, Any]", shown: object, connection: BaseDatabaseWrapper
) -> Any:
    """The primary key that a hit shows."""
    key = field.to_python(shown)
    if isinstance(key, datetime) and settings.USE_TZ and timezone.is_naive(key):
        return key.replace(tzinfo=connection.timezone)
    if isinstance(key, datetime) and not settings.USE_TZ and timezone.is_aware(key):
        return timezone.make_naive(key, timezone.get_default_timezone())
    return key

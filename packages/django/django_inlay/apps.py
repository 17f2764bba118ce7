"""Loads Inlay into SQLite's connections, and keeps indexes in step with migrations."""

from collections.abc import Sequence

from django.apps import AppConfig
from django.apps.registry import Apps
from django.db import connections, router
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.db.migrations import AlterField, Migration, RenameField
from django.db.models.signals import post_migrate

from ._orm import sqlite
from ._orm.definition import quote
from .indexes import indexes_of


class InlayConfig(AppConfig):
    name = "django_inlay"
    verbose_name = "Inlay"

    def ready(self) -> None:
        connection_created.connect(load)
        post_migrate.connect(drop_orphans)
        post_migrate.connect(follow_columns)


def load(connection: BaseDatabaseWrapper, **_: object) -> None:
    if connection.vendor == "sqlite":
        sqlite.load(connection.connection)


def drop_orphans(using: str, **_: object) -> None:
    """Django expects a table to take its indexes with it, and on SQLite Inlay's stay behind."""
    connection = connections[using]
    if connection.vendor != "sqlite":
        return
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT status.name FROM inlay_status() AS status
               WHERE status.name IN (SELECT name FROM sqlite_schema)
                 AND status.source COLLATE NOCASE NOT IN (SELECT name FROM sqlite_schema)"""
        )
        for (name,) in cursor.fetchall():
            cursor.execute("SELECT inlay_drop(%s)", [quote(name)])


def follow_columns(
    app_config: AppConfig,
    using: str,
    apps: Apps | None = None,
    plan: Sequence[tuple[Migration, bool]] = (),
    **_: object,
) -> None:
    """An index keeps its columns' first names, and Django leaves it alone if only those change."""
    changed = {
        operation.model_name_lower
        for migration, _ in plan
        for operation in migration.operations
        if migration.app_label == app_config.label
        and isinstance(operation, AlterField | RenameField)
    }
    if apps is None or not changed:
        return
    for model in apps.get_models():
        meta = model._meta
        is_changed = meta.app_label == app_config.label and meta.model_name in changed
        if not (is_changed and meta.managed and router.allow_migrate_model(using, model)):
            continue
        names = {name for field in meta.fields for name in (field.name, field.attname)}
        for index in indexes_of(model):
            # Between two migrations, an index may still name a field that has been renamed.
            if names.issuperset(index.fields):
                with connections[using].schema_editor() as editor:
                    editor.add_index(model, index)

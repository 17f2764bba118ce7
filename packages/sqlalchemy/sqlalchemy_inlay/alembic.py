"""Importing this teaches Alembic's autogenerate to write the migrations of search indexes."""

import json
import logging
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache

from alembic.autogenerate import comparators
from alembic.autogenerate.api import AutogenContext
from alembic.operations.ops import DropTableOp, UpgradeOps
from alembic.util import CommandError, DispatchPriority, PriorityDispatchResult
from sqlalchemy import Connection, MetaData, text
from sqlalchemy.exc import DBAPIError

from .indexes import indexes_of
from .operations import CreateSearchIndexOp, DropSearchIndexOp
from .schema import Definition, has_inlay, run

__all__ = ["include_name"]

_log = logging.getLogger("alembic.autogenerate.inlay")

# Each index's name, table, fields, options and schema.
_STATUS = {
    # Names are as SQL writes them, and lack the schemas of the search path.
    "postgresql": """
        SELECT (parse_ident(s.name))[cardinality(parse_ident(s.name))], c.relname, s.fields,
               CAST(s.options AS text), n.nspname
        FROM inlay_status() AS s JOIN pg_class AS c ON c.oid = to_regclass(s.source)
        JOIN pg_namespace AS n ON n.oid = c.relnamespace""",
    # Names in an attached database start with its name and a dot.
    "sqlite": """
        SELECT substr(s.name, ifnull(length(d.name) + 2, 1)),
               substr(s.source, ifnull(length(d.name) + 2, 1)), s.fields, s.options, d.name
        FROM inlay_status() AS s
        LEFT JOIN pragma_database_list AS d ON instr(s.name, d.name || '.') = 1""",
}


def include_name(connection: Connection) -> Callable[[str | None, str, object], bool]:
    """For `context.configure`: hides Inlay's own tables, which autogenerate would drop."""
    # Not asked before it is needed, since a query would begin a transaction that is not Alembic's.
    storage = cache(lambda: _storage(connection))
    return lambda name, kind, _: (kind, name) not in storage()


def _storage(connection: Connection) -> set[tuple[str, str]]:
    """The kinds and names of what autogenerate could take for the application's."""
    if connection.dialect.name == "postgresql":
        return {("schema", "inlay_storage"), ("schema", "inlay_internal")}
    return {
        ("table", index.name + generation + part)
        for index in _existing(connection)
        for generation in ("", "_next_generation")
        for part in ("", "_chunks", "_pending", "_state")
    }


def _existing(connection: Connection) -> list[Definition]:
    if not has_inlay(connection):
        return []
    rows = connection.execute(text(_STATUS[connection.dialect.name]))
    return [
        Definition(name, table, fields, json.loads(options), _schema(connection, schema))
        for name, table, fields, options, schema in rows
    ]


def _schema(connection: Connection, schema: str | None) -> str | None:
    return None if schema == connection.dialect.default_schema_name else schema


def _is_current(connection: Connection, declared: Definition) -> bool:
    """Only Inlay knows which spellings mean the same, so it is asked, and its work undone."""
    trial = replace(declared, options={**declared.options, "build": "later"})
    savepoint = connection.begin_nested()
    try:
        return not run(connection, trial.ensure(connection.dialect))
    except DBAPIError as error:
        # A new field's column may be waiting for the same migration.
        _log.info("Search index %r cannot be as declared yet: %s", declared.name, error.orig)
        return False
    finally:
        savepoint.rollback()


@comparators.dispatch_for("schema", priority=DispatchPriority.LAST)
def _compare(
    context: AutogenContext, upgrade: UpgradeOps, schemas: Collection[str | None]
) -> PriorityDispatchResult:
    connection, given = context.inspector.bind, context.metadata or []
    assert isinstance(connection, Connection)
    dropped = {(op.schema, op.table_name) for op in upgrade.ops if isinstance(op, DropTableOp)}
    storage = _storage(connection)
    if any({("schema", schema), ("table", name)} & storage for schema, name in dropped):
        raise CommandError(
            "autogenerate would drop Inlay's own tables; pass"
            " include_name=sqlalchemy_inlay.alembic.include_name(connection) to context.configure"
        )
    tables = {
        (_schema(connection, table.schema), table.name)
        for table in context.sorted_tables
        if context.run_object_filters(table, table.name, "table", False, None)
    }
    # The index of a view, or of a table that Alembic is told to ignore, is not Alembic's.
    existing = {
        (own.schema, own.name): own
        for own in _existing(connection)
        if (own.schema, own.table) in tables | dropped
        and context.run_name_filters(
            own.name, "index", {"table_name": own.table, "schema_name": own.schema}
        )
    }
    for metadata in [given] if isinstance(given, MetaData) else given:
        for declared in (index.definition for index in indexes_of(metadata)):
            schema = _schema(connection, declared.schema)
            if (schema, declared.table) not in tables:
                continue
            if (schema, declared.name) in existing and _is_current(connection, declared):
                del existing[schema, declared.name]
            else:
                _log.info("Detected added search index %r", declared.name)
                upgrade.ops.append(CreateSearchIndexOp(declared))
    # First, since SQLite drops no column that is indexed.
    for own in existing.values():
        _log.info("Detected removed search index %r", own.name)
        upgrade.ops.insert(0, DropSearchIndexOp(own.name, own.schema, own))
    return PriorityDispatchResult.CONTINUE

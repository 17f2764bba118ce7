"""Alembic's `op.create_search_index` and `op.drop_search_index`."""

from dataclasses import dataclass
from typing import Any

from alembic.autogenerate import renderers
from alembic.autogenerate.api import AutogenContext
from alembic.operations import MigrateOperation, Operations
from sqlalchemy import Executable

from .schema import Definition, drop, run


@Operations.register_operation("create_search_index")
@dataclass
class CreateSearchIndexOp(MigrateOperation):
    definition: Definition

    @classmethod
    def create_search_index(
        cls,
        operations: Operations,
        name: str,
        table: str,
        fields: str,
        *,
        schema: str | None = None,
        **options: Any,
    ) -> None:
        """Create an index, or redefine it. The arguments are those of `inlay_ensure`."""
        operations.invoke(cls(Definition(name, table, fields, options, schema)))

    def reverse(self) -> MigrateOperation:
        return DropSearchIndexOp(self.definition.name, self.definition.schema, self.definition)

    def to_diff_tuple(self) -> tuple[Any, ...]:
        return "add_search_index", self.definition


@Operations.register_operation("drop_search_index")
@dataclass
class DropSearchIndexOp(MigrateOperation):
    name: str
    schema: str | None = None
    definition: Definition | None = None

    @classmethod
    def drop_search_index(
        cls, operations: Operations, name: str, *, schema: str | None = None
    ) -> None:
        """Drop an index."""
        operations.invoke(cls(name, schema))

    def reverse(self) -> MigrateOperation:
        if self.definition is None:
            raise ValueError(f"the definition of {self.name} is unknown, so it cannot be restored")
        return CreateSearchIndexOp(self.definition)

    def to_diff_tuple(self) -> tuple[Any, ...]:
        return "remove_search_index", self.name


@Operations.implementation_for(CreateSearchIndexOp)
def _create(operations: Operations, operation: CreateSearchIndexOp) -> None:
    _run(operations, operation.definition.ensure(operations.get_context().dialect))


@Operations.implementation_for(DropSearchIndexOp)
def _drop(operations: Operations, operation: DropSearchIndexOp) -> None:
    _run(operations, [drop(operation.name, operation.schema)])


def _run(operations: Operations, statements: list[Executable]) -> None:
    if operations.get_context().as_sql:
        for statement in statements:
            operations.execute(statement)
    else:
        run(operations.get_bind(), statements)


@renderers.dispatch_for(CreateSearchIndexOp)
def _render_create(context: AutogenContext, operation: CreateSearchIndexOp) -> str:
    own = operation.definition
    arguments = [own.name, own.table, own.fields]
    return _render(context, "create_search_index", arguments, schema=own.schema, **own.options)


@renderers.dispatch_for(DropSearchIndexOp)
def _render_drop(context: AutogenContext, operation: DropSearchIndexOp) -> str:
    return _render(context, "drop_search_index", [operation.name], schema=operation.schema)


def _render(context: AutogenContext, name: str, arguments: list[str], /, **keywords: object) -> str:
    context.imports.add("import sqlalchemy_inlay.alembic  # noqa: F401")
    named = [f"{key}={value!r}" for key, value in keywords.items() if value is not None]
    prefix = context.opts.get("alembic_module_prefix") or ""
    return f"{prefix}{name}({', '.join([*map(repr, arguments), *named])})"

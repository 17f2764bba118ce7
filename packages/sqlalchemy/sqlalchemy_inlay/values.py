"""Spells values as SQLAlchemy stores them in each database."""

from datetime import date, datetime, time
from enum import Enum
from typing import Any
from uuid import UUID

from sqlalchemy import (
    BindParameter,
    Date,
    DateTime,
    Dialect,
    LargeBinary,
    Text,
    TypeDecorator,
    Uuid,
    literal,
)
from sqlalchemy.types import TypeEngine

from ._orm.arguments import Options, to_json


class _OptionsType(TypeDecorator[Options]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Options | None, dialect: Dialect) -> str:
        def spell(value: object) -> object:
            if isinstance(value, UUID) and not dialect.supports_native_uuid:
                return value.hex
            if isinstance(value, Enum):
                return value.name
            # On SQLite, SQLAlchemy stores a time without its zone.
            if isinstance(value, datetime) and dialect.name == "sqlite":
                return value.replace(tzinfo=None)
            if isinstance(value, time) and dialect.name == "sqlite":
                return value.replace(tzinfo=None).isoformat("microseconds")
            return value

        return to_json(value or {}, spell)


def bind_options(options: Options) -> BindParameter[Options]:
    """A parameter that is spelled once the database is known."""
    return literal(options, _OptionsType())


def stored(value: object, kind: TypeEngine[Any], dialect: Dialect) -> object:
    """What the driver is given for a value of a column of this type."""
    process = kind.dialect_impl(dialect).bind_processor(dialect)
    return process(value) if process else value


def read_key(shown: Any, kind: TypeEngine[Any], dialect: Dialect) -> object:
    """The value of a key's column, from the JSON in which a hit shows it."""
    own = kind.dialect_impl(dialect)
    if isinstance(own, TypeDecorator):
        value = read_key(shown, own.impl_instance, dialect)
        is_converted = type(own).process_result_value is not TypeDecorator.process_result_value
        return own.process_result_value(value, dialect) if is_converted else value
    if isinstance(own, Uuid):
        return UUID(shown) if own.as_uuid else str(UUID(shown))
    if isinstance(own, DateTime):
        return datetime.fromisoformat(shown)
    if isinstance(own, Date):
        return date.fromisoformat(shown)
    if isinstance(own, LargeBinary):
        return bytes.fromhex(shown.removeprefix("\\x"))
    process = own.result_processor(dialect, None)
    return process(shown) if process else shown

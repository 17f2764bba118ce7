"""What a results page and a completion give back."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Model = TypeVar("Model")


@dataclass(frozen=True)
class Hit(Generic[Model]):
    instance: Model
    score: float
    marked: dict[str, str | None]
    """The fields that `highlight` and `snippet` name, as escaped HTML."""


@dataclass(frozen=True)
class Page(Generic[Model]):
    """A results page. Iterating over it gives the instances of its hits."""

    hits: list[Hit[Model]]
    count: int
    facets: dict[str, Any]
    next: str | None
    """The option `after` of the next page, if there is one."""
    suggestion: str | None

    def __iter__(self) -> Iterator[Model]:
        return (hit.instance for hit in self.hits)

    def __len__(self) -> int:
        return len(self.hits)


@dataclass(frozen=True)
class Completion:
    field: str
    value: str
    count: int

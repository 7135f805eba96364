"""Records: the immutable parts of a fitted model, and of a problem's settings."""

from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

Record = TypeVar("Record")


@dataclass_transform(field_specifiers=(field,), frozen_default=True)
def record(cls: type[Record]) -> type[Record]:
    return dataclass(frozen=True)(cls)


def fields_only(instance: Any) -> dict[str, Any]:
    """The state to pickle, without what a record has cached."""
    return {each.name: getattr(instance, each.name) for each in fields(instance)}

"""Records: the immutable parts of a fitted model, and of a problem's settings."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

Record = TypeVar("Record")


@dataclass_transform(field_specifiers=(field,), frozen_default=True)
def record(cls: type[Record]) -> type[Record]:
    return dataclass(frozen=True)(cls)

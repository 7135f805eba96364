"""Checks on settings. Each error names the setting, what it may be, and what it was."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def require_number(
    name: str,
    value: Any,
    lowest: float,
    highest: float = np.inf,
    *,
    exclusive: bool = False,
    integer: bool = False,
    otherwise: Collection[str | None] = (),
) -> None:
    """Require a finite number in a range, or one of the options in ``otherwise``."""
    if _is_option(value, otherwise):
        return
    if isinstance(value, Integral if integer else Real) and not isinstance(value, bool):
        number = float(value)
        inside = lowest < number < highest if exclusive else lowest <= number <= highest
        if inside and np.isfinite(number):
            return
    allowed = (
        f"{'an integer' if integer else 'a finite number'} {'>' if exclusive else '>='} {lowest}"
    )
    if np.isfinite(highest):
        allowed += f" and {'<' if exclusive else '<='} {highest}"
    _refuse(name, value, [allowed, *map(repr, otherwise)])


def require_option(
    name: str, value: Any, options: Collection[str | None], *, or_callable: bool = False
) -> None:
    if not (_is_option(value, options) or (or_callable and callable(value))):
        _refuse(name, value, [*map(repr, options), *["a callable"] * or_callable])


def require_type(name: str, value: Any, types: tuple[type, ...], description: str) -> None:
    if not isinstance(value, types):
        _refuse(name, value, [description])


def require_flag(name: str, value: Any) -> None:
    require_type(name, value, (bool, np.bool_), "True or False")


def _is_option(value: Any, options: Collection[str | None]) -> bool:
    return (value is None or isinstance(value, str)) and value in options


def _refuse(name: str, value: Any, allowed: list[str]) -> None:
    raise ValueError(f"{name} must be {' or '.join(allowed)}, and is {value!r}.")


def draw_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


def require_count(name: str, value: Any, lowest: float, *otherwise: str | None) -> None:
    require_number(name, value, lowest, integer=True, otherwise=otherwise)

"""Loops that numba compiles on first use, so that nothing else pays for importing it."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

Loop = TypeVar("Loop", bound=Callable[..., Any])

# Sums may be reordered into vector instructions. Infinities keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def compiled(loop: Loop) -> Loop:
    """Compile a loop. It releases the GIL, and so runs on our own threads, never on numba's."""

    @cache
    def machine_code() -> Callable[..., Any]:
        from numba import njit

        options: dict[str, Any] = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
        try:
            return njit(cache=True, **options)(loop)
        except RuntimeError:  # neither the package's folder nor the user's can be written to
            return njit(**options)(loop)

    @wraps(loop)
    def call(*arguments: Any) -> Any:
        return machine_code()(*arguments)

    return cast(Loop, call)

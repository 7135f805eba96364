"""Loops that numba compiles on first use, so that nothing else pays for importing it."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any, TypeVar, cast

Loop = TypeVar("Loop", bound=Callable[..., Any])

# Sums may be reordered into vector instructions. Infinities keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
# Where NumPy can do the same work, a loop repays loading numba only from this many rows on.
MANY_ROWS = 2**17


def compiled(loop: Loop) -> Loop:
    """Compile a loop. It releases the GIL, and so runs on our own threads, never on numba's."""
    is_cached = True

    @cache
    def machine_code(on_disk: bool) -> Any:
        from numba import njit

        return njit(cache=on_disk, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(loop)

    @wraps(loop)
    def call(*arguments: Any) -> Any:
        nonlocal is_cached
        if is_cached:
            try:
                return machine_code(True)(*arguments)
            except MemoryError:
                raise
            except Exception:  # a loop raises nothing else, so its cache is damaged or unwritable
                is_cached = False
                with suppress(Exception):
                    machine_code(True).recompile()  # empties it, for the next process to fill
        return machine_code(False)(*arguments)

    return cast(Loop, call)


def inlined(part: Loop) -> Loop:
    """Mark a part of a compiled loop. This imports numba at once."""
    from numba import njit

    return cast(Loop, njit(inline="always")(part))

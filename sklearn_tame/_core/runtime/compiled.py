"""Loops that numba compiles on first use, so that nothing else pays for importing it."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

from numpy.linalg import LinAlgError

Loop = TypeVar("Loop", bound=Callable[..., Any])

# Sums may be reordered into vector instructions. Infinities keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
# Up to this many rows, whole matrices in NumPy take less time than loading numba does.
DENSE_ROWS = 5000
# So do the kernel values of this many rows, against the few thousand centers of an approximation.
MIDDLE_ROWS = 15_000


def compiled(loop: Loop) -> Loop:
    """Compile a loop. It releases the GIL, and so runs on our own threads, never on numba's."""
    is_cached = True

    @cache
    def machine_code(on_disk: bool) -> Any:
        from numba import njit

        # numba watches only a loop's own file, and names its cache after the loop.
        shared = (Path(__file__).with_name(name) for name in ("compiled.py", "lanes.py"))
        loop.__qualname__ = f"{loop.__name__}_{crc32(b''.join(map(Path.read_bytes, shared)))}"
        return njit(cache=on_disk, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(loop)

    @wraps(loop)
    def call(*arguments: Any) -> Any:
        nonlocal is_cached
        if is_cached:
            try:
                return machine_code(True)(*arguments)
            except (MemoryError, LinAlgError):
                raise
            except Exception:  # a loop raises nothing else, so its cache is damaged or unwritable
                is_cached = False
                with suppress(Exception):
                    machine_code(True).recompile()  # empties it, for the next process to fill
        return machine_code(False)(*arguments)

    return cast(Loop, call)

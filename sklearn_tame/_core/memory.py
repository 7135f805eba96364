"""Memory budgets, and the refusal of work that cannot fit."""

import psutil
from sklearn import get_config

# The rest is left to Python, to the caller's data and to the system.
_USABLE = 0.8


def working_bytes() -> int:
    """Return scikit-learn's ``working_memory`` in bytes."""
    return int(get_config()["working_memory"] * 2**20)


def gathered_bytes() -> int:
    """Return how much of a memory map or a Dask array is read into memory. A fit makes copies."""
    return working_bytes() // 4


def machine_bytes() -> float:
    return psutil.virtual_memory().total


def require_memory(n_values: float, what: str, alternative: str) -> None:
    """Raise MemoryError unless that many doubles fit in this machine."""
    needed, present = 8.0 * n_values, machine_bytes()
    if needed > _USABLE * present:
        raise MemoryError(
            f"{what} needs {needed / 1e9:,.1f} GB of memory, and this machine has "
            f"{present / 1e9:,.1f} GB. {alternative}"
        )

"""Memory budgets, and the refusal of work that cannot fit."""

import os

from sklearn import get_config


def working_bytes() -> int:
    """Return scikit-learn's ``working_memory`` in bytes."""
    return int(get_config()["working_memory"] * 2**20)


def machine_bytes() -> float:
    """Return the physical memory. Windows does not overcommit, so it refuses by itself."""
    if os.name != "posix":
        return float("inf")
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def require_memory(n_values: float, what: str, alternative: str) -> None:
    """Raise MemoryError unless that many doubles fit in this machine."""
    needed, present = 8.0 * n_values, machine_bytes()
    if needed > 0.8 * present:
        raise MemoryError(
            f"{what} needs {needed / 1e9:,.1f} GB of memory, and this machine has "
            f"{present / 1e9:,.1f} GB. {alternative}"
        )

"""Memory budgets, and the refusal of work that cannot fit."""

from contextlib import suppress
from functools import cache
from pathlib import Path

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


@cache
def machine_bytes() -> float:
    """Return the machine's memory, or the lower limit of a container or a batch job."""
    return min([psutil.virtual_memory().total, *control_group_limits(Path("/"))])


def control_group_limits(root: Path) -> list[int]:
    """Return the limits of this process's Linux control groups, and of all groups above them."""
    groups = root / "proc/self/cgroup"
    limits = []
    for line in groups.read_text().splitlines() if groups.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1, or 2
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            file = root / "sys/fs/cgroup" / controllers / group / name
            with suppress(OSError, ValueError):  # not mounted here, or "max"
                limits.append(int(file.read_text()))
    return limits


def require_memory(n_values: float, what: str, alternative: str) -> None:
    """Raise MemoryError unless that many doubles fit in this machine."""
    needed = 8.0 * n_values
    present = machine_bytes()
    if needed > _USABLE * present:
        raise MemoryError(
            f"{what} needs {needed / 1e9:,.1f} GB of memory, and this process may use "
            f"{present / 1e9:,.1f} GB. {alternative}"
        )

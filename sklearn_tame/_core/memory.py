"""Memory budgets, and the refusal of work that cannot fit."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from sklearn import get_config

# The rest is left to Python, to the caller's data and to the system.
_USABLE = 0.8


def working_bytes() -> int:
    """Return scikit-learn's ``working_memory`` in bytes."""
    return int(get_config()["working_memory"] * 2**20)


@cache
def machine_bytes(root: Path = Path("/")) -> float:
    """Return the physical memory, or a container's lower limit.

    Windows does not overcommit, so it refuses by itself.
    """
    if os.name != "posix":
        return float("inf")
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_group_limits(root)])


def _group_limits(root: Path) -> Iterator[int]:
    """Yield the limits of this process's Linux control groups and of their ancestors."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controller, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for folder in (Path(group), *Path(group).parents):
            file = root / "sys/fs/cgroup" / controller / folder.relative_to("/") / name
            if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdigit():
                yield int(text)


def require_memory(n_values: float, what: str, alternative: str) -> None:
    """Raise MemoryError unless that many doubles fit in this machine."""
    needed, present = 8.0 * n_values, machine_bytes()
    if needed > _USABLE * present:
        raise MemoryError(
            f"{what} needs {needed / 1e9:,.1f} GB of memory, and this process may use "
            f"{present / 1e9:,.1f} GB. {alternative}"
        )

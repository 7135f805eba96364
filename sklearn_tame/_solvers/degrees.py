"""From the kernel to the density q, and from q to the degree p."""

from typing import NamedTuple

import numpy as np

from sklearn_tame._operators.interface import KernelOperator
from sklearn_tame._typing import Array


class Degrees(NamedTuple):
    """Of the kernel damping_i K_ij damping_j. An isolated point has q = p = 0."""

    masses: Array  # the column that K sums to q
    sources: Array  # c, the column that K sums to p q^alpha
    density: Array
    degree: Array


def find_degrees(
    K: KernelOperator, weights: Array, alpha: float, damping: Array | float = 1.0
) -> Degrees:
    masses = weights * damping
    density = damping * (K @ masses)
    correction = damping * density_correction(density, alpha)
    sources = weights * correction
    return Degrees(masses, sources, density, correction * (K @ sources) if alpha else density)


def density_correction(density: Array, alpha: float) -> Array:
    """Return 1 / q^alpha."""
    return np.where(density > 0, density, np.inf) ** -alpha

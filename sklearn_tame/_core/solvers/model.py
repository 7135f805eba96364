"""The fitted model, and the formula Phi = S_x^T v / sqrt(m lambda) that extends it.

With weights w, degrees p and an eigenpair (lambda, v), the eigenfunction at any point x is

    Phi(x) = sum_j sqrt(w_j) v_j Kn(x, x_j) / sqrt(lambda).

Dividing by sqrt(lambda) and by the trivial eigenfunction cancels all that depends on x alone,
and leaves a weighted average of the values at the training points:

    psi(x) = sum_j K(x, x_j) c_j psi_j / (lambda sum_j K(x, x_j) c_j),   c_j = w_j / q_j^alpha.

That ratio keeps its limit far from the data, so it is what we compute, and then
Phi = sqrt(lambda) psi phi_0. Every solver returns centers and coefficients for these sums.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.kernels.kernel import Centers, Kernel
from sklearn_tame._core.kernels.operators.bound import BoundKernel
from sklearn_tame._core.kernels.operators.choice import bind
from sklearn_tame._core.kernels.operators.interface import FULL, SINGLE, Precision
from sklearn_tame._core.runtime.arrays import TINY, Array, Matrix, median, ratio, take_rows
from sklearn_tame._core.runtime.compiled import DENSE_ROWS, MIDDLE_ROWS
from sklearn_tame._core.runtime.records import fields_only, record
from sklearn_tame._core.runtime.threads import thread_map

# An eigenvalue at or below this is rounding, and its eigenfunction is set to zero.
EIGENVALUE_ROUNDING = 1e-12
# An eigenvalue this close to 1 belongs to a part that is all but cut off.
NEARLY_ONE = 1e-10

# Columns of the coefficients: the sums for q, for p q^alpha, and for each psi's numerator.
DENSITY = 0
DEGREE = 1
PSI = slice(2, None)


class Values(NamedTuple):
    """The model at some rows. A row that touches no center has psi = 0 and q = p = 0."""

    psi: Array
    log_density: Array  # ln q
    log_degree: Array  # ln p


@record
class Model:
    """All that ``transform`` needs. Its fields are stored, so a new one must have a default."""

    kernel: Kernel
    centers: Centers
    coefficients: Array
    eigenvalues: Array  # without the trivial pair
    alpha: float
    mean_degree: float
    # A column of 1 / K(x, x), and then positive coefficients that take over where signed,
    # low-rank ones cannot be trusted.
    fallback: Array | None = None
    # Trust in the signed ones begins at this closeness to the landmarks, and at this share of the
    # fallback's degree. It is whole at ten times the first and twice the second.
    least_closeness: float = 1e-3
    least_share: float = 0.1
    single_precision: bool = False

    __getstate__ = fields_only

    @property
    def bandwidth(self) -> float | None:
        """Sigma, or the median one if it is adaptive."""
        if not self.kernel.has_bandwidth:
            return None
        scales = self.centers.scales
        return self.kernel.bandwidth * (1.0 if scales is None else median(scales))

    @property
    def how_to_join(self) -> str:
        """The remedy for rows that fall into pieces."""
        settings = ["bandwidth or bandwidth_scale"] * self.kernel.has_bandwidth
        settings += ["n_neighbors"] * bool(self.kernel.n_neighbors or self.kernel.is_graph)
        return f"Raise {' and '.join(settings)}" if settings else "Use a wider kernel"

    def bound(self, n_rows: float) -> BoundKernel:
        """Return the kernel on the centers, prepared for few rows or for many."""
        n_queries = min(most for most in (DENSE_ROWS, MIDDLE_ROWS, np.inf) if n_rows <= most)
        if n_queries not in self._bound:
            self._bound[n_queries] = bind(self.kernel, self.centers, self._precision, n_queries)
        return self._bound[n_queries]

    @cached_property
    def _bound(self) -> dict[float, BoundKernel]:
        return {}

    @property
    def _precision(self) -> Precision:
        return SINGLE if self.single_precision else FULL

    @cached_property
    def summands(self) -> tuple[Array, float]:
        """The columns to sum against the kernel, and the largest entry of the first."""
        columns = self.coefficients
        if self.fallback is not None:
            columns = np.hstack([self.fallback, columns])
        return np.ascontiguousarray(columns, self._precision.dtype), float(columns[:, 0].max())

    def evaluate(self, X: Matrix, bound: BoundKernel | None = None) -> Values:
        """Return psi, q and p at the rows of X."""
        X = self.kernel.like(X, self.centers.points)
        n_rows = X.shape[0]
        bound = bound or self.bound(n_rows)
        psi = np.empty((n_rows, self.coefficients.shape[1] - PSI.start))
        log_density, log_degree = np.empty((2, n_rows))

        def fill(block: Array) -> None:
            values = self.evaluate_block(bound, take_rows(X, block))
            psi[block], log_density[block], log_degree[block] = values

        thread_map(fill, bound.blocks(X), "blocks")
        return Values(psi, log_density, log_degree)

    def evaluate_block(self, bound: BoundKernel, rows: Matrix) -> Values:
        """Return psi, q and p at one of the kernel's blocks of rows."""
        sums, log_scale = bound.scaled_product(rows, *self.summands)
        if self.fallback is not None:
            sums = self.blend(sums, log_scale)[0]
        isolated = sums[:, DEGREE] == 0
        isolated[isolated] = ~sums[isolated].any(axis=1)
        sums[isolated, : PSI.start] = 1
        require_positive_degrees(sums[:, : PSI.start])
        # On strided input, older NumPy's logarithm varies in its last digit from run to run.
        logs = np.log(np.ascontiguousarray(sums[:, : PSI.start].T))
        log_density = logs[DENSITY] + log_scale
        log_degree = logs[DEGREE] - self.alpha * logs[DENSITY] + (1 - self.alpha) * log_scale
        log_density[isolated] = log_degree[isolated] = -np.inf
        return Values(sums[:, PSI] / sums[:, DEGREE, None], log_density, log_degree)

    def trivial(self, log_degree: Array) -> Array:
        """Return phi_0 = sqrt(p / mean p), which turns psi into phi."""
        return np.exp(0.5 * (log_degree - np.log(self.mean_degree)))

    def select(self, pairs: Array, factors: Array | float = 1.0) -> "Model":
        """Keep some pairs, and multiply their eigenfunctions by factors."""
        columns = np.r_[DENSITY, DEGREE, PSI.start + pairs]
        fallback = self.fallback
        scale = np.r_[1.0, 1.0, np.broadcast_to(factors, len(pairs))]
        if fallback is not None:
            fallback = fallback[:, np.r_[0, 1 + columns]] * np.r_[1.0, scale]
        coefficients = self.coefficients[:, columns] * scale
        eigenvalues = self.eigenvalues[pairs]
        return replace(self, coefficients=coefficients, fallback=fallback, eigenvalues=eigenvalues)

    @property
    def degrees_only(self) -> "Model":
        return self.select(np.arange(0))

    def on(self, centers: Centers) -> "Model":
        """Return a model of the same kernel on other centers, which awaits its coefficients."""
        return replace(self, centers=centers, fallback=None, single_precision=False)

    def blend(self, sums: Array, log_scale: Array | float) -> tuple[Array, Array]:
        """Mix low-rank sums with the fallback's, and return them with the share of the former.

        Signed coefficients interpolate well among the landmarks, and mean nothing beyond them.
        Trust fades as the landmarks recede, and as the signed degree sinks towards zero.
        """
        positive, signed = np.hsplit(sums[:, 1:], 2)
        closeness = np.log(np.maximum(sums[:, 0], TINY)) + log_scale
        closeness = (closeness - np.log(self.least_closeness)) / np.log(10)
        share = (signed[:, : PSI.start] / np.maximum(positive[:, : PSI.start], 1e-200)).min(axis=1)
        trust = np.clip(np.minimum(closeness, share / self.least_share - 1), 0, 1)
        unsure = np.flatnonzero(trust < 1)
        kept = trust[unsure, None]
        signed[unsure] = kept * signed[unsure] + (1 - kept) * positive[unsure]
        return signed, trust


@record
class ColumnScaling:
    """How psi becomes the output's columns."""

    scales: Array  # one a column
    symmetric: bool  # phi, and not psi
    with_trivial: bool

    def columns(self, model: Model, psi: Array, log_degree: Array) -> Array:
        """Return the columns. ``psi`` may be overwritten."""
        if self.with_trivial:
            psi = np.column_stack([np.isfinite(log_degree), psi])
        psi *= self.scales
        if self.symmetric:
            psi *= model.trivial(log_degree)[:, None]
        return psi


def nystrom_coefficients(density: Array, degree: Array, psi: Array, eigenvalues: Array) -> Array:
    """Return the coefficients w_j, c_j and c_j psi_j / lambda of a positive measure."""
    return np.column_stack([density, degree, degree[:, None] * psi * reciprocals(eigenvalues)])


def reciprocals(eigenvalues: Array) -> Array:
    """Return 1 / lambda, and 0 where lambda is at or below rounding."""
    return ratio(eigenvalues > EIGENVALUE_ROUNDING, eigenvalues)


def require_positive_degrees(degrees: Array, rounding: Array | float = 0.0) -> None:
    if not (degrees > rounding).all():
        raise ValueError(
            "Degrees must be positive, but the kernel sums to zero or less over the training "
            "points for some rows. The usual cause is a linear or cosine kernel on centered "
            "data: use kernel='rbf', shift the data to be non-negative, or add a constant to "
            "the kernel."
        )

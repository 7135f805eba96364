"""Smale and Zhou's bounds on the sampling error, and the eigenvalues' standard errors."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigvalsh

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.runtime.arrays import Array, centered, positions
from sklearn_tame._core.solvers.model import Model
from sklearn_tame._core.solvers.walk import Walk
from sklearn_tame._core.spectrum.fitted import Spectrum
from sklearn_tame._core.storage.persistence import PickledByPublicName

# The kernel must be positive semidefinite on this many rows.
_MERCER_SAMPLE = 1000


@dataclass(frozen=True, eq=False, repr=False)
class ErrorBounds(PickledByPublicName):
    """How far a fit may be from its limit for infinitely many samples.

    These are plug-in bounds: ``p0`` and the gaps come from the sample. At everyday sizes they
    are loose, and a bound above 1 says nothing. The standard error is the figure to act on.
    Below, m is the number of samples and e = 4 kappa^2 ln(4 / delta) / (sqrt(m) p0).

    Attributes
    ----------
    n_samples : float
        The number m, which is the sum of the weights if there are any.
    delta : float
        The bounds hold with probability 1 - delta.
    kappa2 : float
        The largest K(x, x).
    p0 : float
        The smallest degree.
    operator : float
        Theorem 1's bound on the operator's error, 4 kappa^2 ln(2 / delta) / (sqrt(m) p0).
    eigenvalues : float
        A bound on the error of every eigenvalue, (3 + e) e.
    lambdas : ndarray of shape (n_components,)
        The fitted lambda of each column.
    gaps : ndarray of shape (n_components,)
        The distance r from each lambda to its nearer neighbor in the whole spectrum.
    eigenfunctions : ndarray of shape (n_components,)
        Theorem 2's bound 18 e / r on the error of Phi, in the kernel's own norm. It is ``inf``
        unless e <= r / 8.
    n_samples_needed : ndarray of shape (n_components,)
        The m at which that condition would hold.
    eigenvalue_std_error : ndarray of shape (n_components,)
        The standard error of each lambda. It holds for an eigenvalue that is not repeated.
    """

    n_samples: float
    delta: float
    kappa2: float
    p0: float
    operator: float
    eigenvalues: float
    lambdas: Array
    gaps: Array
    eigenfunctions: Array
    n_samples_needed: Array
    eigenvalue_std_error: Array

    def __repr__(self) -> str:
        def verdict(bound: float) -> str:
            return f"{bound:.3g}" + ("" if bound < 1 else " (above 1, so it says nothing)")

        lines = [
            f"Sampling error for m = {self.n_samples:,.0f}. Bounds are plug-in, and hold with "
            f"probability {1 - self.delta:g}.",
            f"operator bound:   {verdict(self.operator)}",
            f"eigenvalue bound: {verdict(self.eigenvalues)}",
            "column  lambda     standard error  eigenfunction bound",
        ]
        for k, error in enumerate(self.eigenvalue_std_error):
            bound = f"{self.eigenfunctions[k]:.3g}"
            if np.isinf(self.eigenfunctions[k]):
                bound = f"none until m = {self.n_samples_needed[k]:.1e}"
            if self.gaps[k] <= 5 * error:  # sampling splits a repeated one by about this much
                bound += "; may be repeated, so distrust its standard error"
            lines.append(f"{k:<7} {self.lambdas[k]:<10.6f} {error:<15.2g} {bound}")
        return "\n".join(lines)


def error_bounds(spectrum: Spectrum, delta: float) -> ErrorBounds:
    model = spectrum.model
    diagnostics = spectrum.diagnostics
    rows = spectrum.training.gathered("error_bounds")
    _require_theory(model, rows)
    walk = spectrum.walk("error_bounds")
    m = rows.total_weight
    X, weights, _ = walk.data
    kappa2 = float(
        model.kernel.diagonal(X, model.kernel.as_points(X, positions(weights)))[weights > 0].max()
    )
    p0 = diagnostics.min_degree
    lambdas = np.r_[1.0, model.eigenvalues]
    apart = np.abs(lambdas[:, None] - np.r_[lambdas, diagnostics.other_eigenvalues])
    np.fill_diagonal(apart, np.inf)
    columns = slice(0 if spectrum.scaling.with_trivial else 1, None)
    gaps = apart.min(axis=1)[columns]
    with np.errstate(divide="ignore", over="ignore"):  # a gap or a degree of 0 gives no bound
        unit = 4 * kappa2 / (np.sqrt(m) * p0)
        e = unit * np.log(4 / delta)
        return ErrorBounds(
            n_samples=m,
            delta=delta,
            kappa2=kappa2,
            p0=p0,
            operator=float(unit * np.log(2 / delta)),
            eigenvalues=float((3 + e) * e),
            lambdas=lambdas[columns],
            gaps=gaps,
            eigenfunctions=np.where(e <= gaps / 8, 18 * e / gaps, np.inf),
            n_samples_needed=m * (8 * e / gaps) ** 2,
            eigenvalue_std_error=np.r_[0, _standard_errors(model, walk, m)][columns],
        )


def _standard_errors(model: Model, walk: Walk, m: float) -> Array:
    """Return the spread of the influence lambda p (psi^2 - P psi^2) / mean p, over sqrt(m).

    Writing psi^2 as (P psi / lambda)^2 turns the difference into the local variance of psi,
    which a solver's small errors do not swamp.
    """
    X, weights, _ = walk.data
    psi = model.evaluate(X).psi
    eigenvalues = model.eigenvalues
    means, _, log_degree = walk.average(walk.restrict(np.hstack([psi, psi * psi])))
    first, second = np.hsplit(means, 2)
    influence = (1 - eigenvalues**2) * psi * psi - (second - first * first)
    influence *= eigenvalues * model.trivial(log_degree)[:, None] ** 2
    return np.sqrt(weights @ centered(influence, weights) ** 2 / m)


def _require_theory(model: Model, rows: Rows) -> None:
    kernel = model.kernel
    if model.alpha:
        raise ValueError(f"The error bounds need alpha=0, and this fit has alpha={model.alpha:g}.")
    if kernel.is_local:
        raise ValueError(
            "The error bounds need a fixed Mercer kernel. With n_neighbors, a neighbor graph or "
            "bandwidth='adaptive', the kernel depends on the sample and is not one."
        )
    X, _, numbers = rows.sample(_MERCER_SAMPLE)
    values = eigvalsh(kernel.matrix(X, kernel.as_points(X, numbers)))
    if values[0] < -1e-6 * values[-1]:
        raise ValueError(
            "The error bounds need a Mercer kernel, and this one has a negative eigenvalue on "
            "the training rows. kernel='rbf' with the Euclidean metric is always one."
        )

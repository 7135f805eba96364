"""The error that ``tol`` speaks of, estimated from true kernel rows.

An approximation can be wrong in three ways, and each has its own test. Its columns can be wrong
mixtures with wrong eigenvalues, they can be rough, or it can miss an eigenfunction altogether.
"""

import numpy as np
from scipy.linalg import eigh, eigvalsh

from sklearn_tame._core.runtime.arrays import TINY, Array, descending
from sklearn_tame._core.solvers.error.defects import CheckSums, Defects
from sklearn_tame._core.solvers.model import EIGENVALUE_ROUNDING, reciprocals

# Pairs whose -ln(lambda) differ by less than this factor may mix.
_WINDOW = 1.5
# Neither 1 - lambda nor -ln(lambda) counts as smaller than this.
_FLOOR = 1e-8
# Below this eigenvalue, sampling noise would swamp a pair's coupling to its neighbors. But one
# step then shows its trace of every smaller pair in full, so its roughness tells all.
_FAINT = 1e-3
# One step of the true operator shows only a part of the smoother errors. This factor and the
# next are set by benchmarks/accuracy.py.
_UNSEEN = 1.4
_STANDARD_ERRORS = 1.5


def estimate_error(
    checked: CheckSums,
    defects: Defects,
    weights: Array,
    own_degree: Array,
    true_degree: Array,
    gram: Array,
    mean_degree: float,
    n_pairs: int,
) -> float:
    """Return the largest error of the first ``n_pairs`` pairs, and at most 1."""
    eigenvalues = checked.eigenvalues
    wanted = 1 + np.flatnonzero(eigenvalues[1 : n_pairs + 1] > EIGENVALUE_ROUNDING)
    shift, mixing = np.zeros((2, len(eigenvalues)))
    span = np.flatnonzero(np.abs(eigenvalues) > _FAINT)
    moved = np.isin(span, wanted)
    shift[span[moved]], mixing[span[moved]] = _within_span(
        eigenvalues[span], defects.among(span), mean_degree, np.flatnonzero(moved)
    )
    degree_ratio = (weights @ own_degree + TINY) / (weights @ true_degree + TINY)
    own_root, true_root = np.sqrt(np.abs([own_degree, true_degree * degree_ratio]) / mean_degree)
    sums = checked.true.first
    stepped = sums / np.where(sums[:, 0] != 0, sums[:, 0], 1)[:, None] * reciprocals(eigenvalues)
    stepped *= (np.sqrt(weights) * true_root)[:, None]
    changes = stepped - checked.f * (np.sqrt(weights) * own_root)[:, None]
    changes = _without_larger_pairs(changes, stepped, eigenvalues)
    shown = np.r_[0, wanted]
    lengths = np.sqrt(gram.diagonal()[shown] + TINY)
    roughness = _UNSEEN * np.linalg.norm(changes[:, shown], axis=0) / lengths
    overlaps = gram[np.ix_(shown, shown)] / np.outer(lengths, lengths) - np.eye(len(shown))
    errors = [
        shift.max(initial=0),
        np.hypot(mixing[shown], roughness).max(),
        np.abs(overlaps).max() / 2,
        _missed(eigenvalues, n_pairs, own_degree, true_degree),
    ]
    return float(min(np.nan_to_num(np.max(errors), nan=1.0), 1.0))


def _without_larger_pairs(changes: Array, stepped: Array, eigenvalues: Array) -> Array:
    """Take out what a step magnifies: any trace of a much larger pair, which is counted there."""
    order = descending(np.abs(eigenvalues))[: len(stepped) // 2]
    basis = np.linalg.qr(stepped[:, order])[0]
    larger = np.abs(eigenvalues[order, None]) > 2 * np.abs(eigenvalues)
    left = changes - basis @ (basis.T @ changes * larger)
    return left / np.sqrt(1 - larger.sum(axis=0) / len(stepped))  # the rows that the fit used up


def _within_span(
    eigenvalues: Array, defects: Defects, mean_degree: float, wanted: Array
) -> tuple[Array, Array]:
    """Solve the true problem on the span of the pairs, and return how far they move."""
    mass = np.eye(len(eigenvalues)) + defects.mass / mean_degree
    coupling = np.diag(eigenvalues) + defects.coupling / mean_degree
    if not (np.isfinite([mass, coupling]).all() and eigvalsh(mass)[0] > 0.1):
        return np.ones(len(wanted)), np.ones(len(wanted))
    values, vectors = eigh(coupling, mass)
    # Pairs are matched by rank, which a signed kernel's trivial pair need not have first.
    ranks = np.argsort(np.argsort(eigenvalues, kind="stable"))[wanted]
    noise = _STANDARD_ERRORS * np.linalg.norm(defects.terms[:, wanted], axis=0) / mean_degree
    shift = np.abs(values[ranks] - eigenvalues[wanted]) + noise
    rates = np.maximum(np.abs(np.log(np.maximum(values, TINY))), _FLOOR)
    apart = np.abs(np.log(rates[:, None] / rates[ranks])) > np.log(_WINDOW)
    parts = (vectors.T @ mass)[:, wanted]
    mixing = np.linalg.norm(parts * apart, axis=0) / np.linalg.norm(parts, axis=0)
    return shift / np.maximum(np.abs(1 - values[ranks]), _FLOOR), mixing


def _missed(eigenvalues: Array, n_pairs: int, own_degree: Array, true_degree: Array) -> float:
    """Return the error if the worst check row's unexplained degree belongs to a missed pair.

    A row that keeps that share of its walk to itself lifts a pair from the end of the computed
    spectrum by the same share of the way to 1.
    """
    counted = true_degree > 0
    unexplained = (1 - own_degree[counted] / true_degree[counted]).max(initial=0)
    lifted = eigenvalues[-1] + unexplained * max(1 - eigenvalues[-1], 0)
    last = eigenvalues[n_pairs]
    return float(max(lifted - last, 0) / max(abs(1 - last), _FLOOR))

"""Order along a process: the distance from a root, summed over all diffusion times."""

from collections.abc import Iterator
from dataclasses import field, replace
from functools import partial
from typing import Any

import numpy as np

from sklearn_tame._core.data.inputs import make_rows
from sklearn_tame._core.graph.interpolation import NearestRows
from sklearn_tame._core.kernels.families import NeighborKernel
from sklearn_tame._core.kernels.options import make_kernel
from sklearn_tame._core.runtime.arrays import Array, Data, norms
from sklearn_tame._core.runtime.records import record
from sklearn_tame._core.solvers.model import NEARLY_ONE
from sklearn_tame._core.spectrum.fitted import Spectrum, neighbor_spectrum
from sklearn_tame.exceptions import DisconnectedGraphWarning, PseudotimeWarning

# A tree of up to about five ends needs no more pairs.
ORDER_PAIRS = 10
# Columns of eigenvalue 1 are constant on each piece, and have unit mean square.
_SAME_PIECE = 1e-3
# The first pair that was left out should weigh at most this share of the heaviest.
_NEGLIGIBLE = 0.15
# Below this first eigenvalue, one step of the walk crosses the data.
_WIDE = 0.5
# There may be one gap to an island for this many rows, and at most this many.
_ROWS_PER_GAP = 50
_MOST_GAPS = 32
# A gap is long at this many times the stretches that have rows. An ordinary tail's reach four.
_LONG_GAP = 5
# Closer to 1 than this, an eigenvalue has no digit of its own.
_ROUNDING = 1e-13


def multiscale(eigenvalues: Array, least_gap: float = NEARLY_ONE) -> Array:
    """Return lambda / (1 - lambda), the sum of lambda^t over t >= 1. A piece's is large."""
    if (eigenvalues > 1 + NEARLY_ONE).any():
        raise ValueError(
            "The sum over all times diverges, because the kernel has negative values and an "
            "eigenvalue above 1. Use a positive kernel, such as 'rbf' or 'nearest_neighbors'."
        )
    return np.maximum(eigenvalues, 0) / np.maximum(1 - eigenvalues, least_gap)


@record
class Pseudotime:
    """The distance from the nearest root, in the coordinates psi lambda / (1 - lambda)."""

    origin: Array  # psi at each root
    weights: Array
    tells_pieces: Array
    # Each empty stretch that is shortened: where it starts, its length, and the share that goes.
    gaps: Array = field(default_factory=lambda: np.empty((3, 0)))
    unit: float = 1.0
    limit: float = np.inf  # a later row counts as out of reach

    def at(self, psi: Data) -> Any:
        return make_rows(psi).scalars(self._times)

    def _times(self, psi: Array) -> Array:
        roots = np.atleast_2d(self.origin)
        # A root in another piece is farther than any in the row's own.
        weights = np.where(self.tells_pieces, self.weights.max() / _SAME_PIECE, self.weights)
        nearest = NearestRows.euclidean(roots * weights).nearest(psi * weights, 1)[1]
        offsets = psi - roots[nearest[:, 0]]
        is_apart = (np.abs(offsets[:, self.tells_pieces]) > _SAME_PIECE).any(axis=1)
        distances = norms(offsets * self.weights)
        starts, lengths, shares = self.gaps
        distances -= np.clip(distances[:, None] - starts, 0, lengths) @ shares
        is_apart |= distances > self.limit * self.unit
        # Only a row that touches no training point has psi = 0.
        return np.where(is_apart | ~psi.any(axis=1), np.inf, distances / self.unit)


def spectrum_for_order(spectrum: Spectrum) -> Spectrum:
    """Return the spectrum if it can order the rows, and else that of their neighbor graph."""
    kernel = spectrum.model.kernel
    is_wide = spectrum.eigenvalues.max(initial=0) < _WIDE
    is_short = len(spectrum.eigenvalues) < ORDER_PAIRS and _left_out_share(spectrum) > _NEGLIGIBLE
    if not (is_wide or is_short) or kernel.is_graph or not kernel.has_metric:
        return spectrum
    if not isinstance(kernel, NeighborKernel):
        kernel = replace(make_kernel("nearest_neighbors", None), metric=kernel.row_metric)
    rows = spectrum.training.read("pseudotime").for_graph(0)
    return spectrum.training.once("order", partial(neighbor_spectrum, rows, kernel, ORDER_PAIRS))


def _left_out_share(spectrum: Spectrum) -> float:
    """Return the weight of the first pair that was left out, over that of the heaviest."""
    weights = multiscale(spectrum.eigenvalues, _ROUNDING) * ~_tells_pieces(spectrum)
    left_out = multiscale(spectrum.diagnostics.other_eigenvalues, _ROUNDING)
    return float(left_out.max(initial=0) / weights.max()) if weights.any() else np.inf


def fit_pseudotime(spectrum: Spectrum, root: Data) -> tuple[Pseudotime, Array, list[Warning]]:
    """Return the pseudotime from a root, its training values, and the reasons to distrust it."""
    rows = spectrum.training.read("pseudotime")
    roots = np.asarray(spectrum.psi[read_positions("root", root, rows.n_rows)])
    tells_pieces = _tells_pieces(spectrum)
    weights = multiscale(spectrum.eigenvalues, _ROUNDING) * ~tells_pieces
    if not weights.any():
        raise ValueError(
            "No fitted pair says anything of order: each is zero, or only tells the graph's "
            "pieces apart. Raise n_components, widen the kernel, or fit the root's piece alone."
        )
    pseudotime = Pseudotime(roots.astype(float), weights, tells_pieces)
    times = np.asarray(pseudotime.at(spectrum.psi))
    counted = np.isfinite(times) & np.asarray(spectrum.weights > 0)
    pseudotime = replace(pseudotime, gaps=_long_gaps(times[counted]))
    if pseudotime.gaps.size:
        times = np.asarray(pseudotime.at(spectrum.psi))
    longest = times.max(where=counted, initial=0) or 1
    found = list(_warnings(spectrum, int(np.isinf(times).sum())))
    return replace(pseudotime, unit=float(longest)), times / longest, found


def _tells_pieces(spectrum: Spectrum) -> Array:
    """Find the pairs that are constant on each piece. A long curve's come as close to 1."""
    is_flat = spectrum.eigenvalues > 1 - NEARLY_ONE
    return (
        is_flat & (spectrum.eigenvalues > 1 - _ROUNDING)
        if spectrum.diagnostics.n_pieces == 1
        else is_flat
    )


def _long_gaps(distances: Array) -> Array:
    """Find the stretches with no row that are far longer than all those with rows together.

    Such a gap leads to an island, and its length only tells how weakly that is attached. The longer
    these gaps are, the less time they keep: at the least, half as much between them as the rest.
    """
    ordered = np.unique(distances.astype(float))
    lengths = np.diff(ordered)
    occupied = np.sort(lengths)[: -min(1 + len(lengths) // _ROWS_PER_GAP, _MOST_GAPS)].sum()
    long = np.flatnonzero((lengths > _LONG_GAP * occupied) & (len(lengths) >= _ROWS_PER_GAP))
    relative = occupied / lengths[long]
    kept = np.maximum((_LONG_GAP * relative) ** 3, relative / (2 * len(long)))
    return np.stack([ordered[long], lengths[long], 1 - kept])


def read_positions(name: str, given: Data, n_rows: int) -> Array:
    """Return the positions of the training rows that an argument picks."""
    numbers = np.atleast_1d(np.asarray(given))
    if (
        numbers.shape == (n_rows,)
        and numbers.dtype.kind in "biuf"
        and np.isin(numbers, (0, 1)).all()
    ):
        numbers = np.flatnonzero(numbers)
    if numbers.dtype.kind not in "iu" or numbers.ndim != 1 or not len(numbers):
        raise ValueError(
            f"{name} must be the position of a training row, several such positions, or a mask "
            f"that picks at least one, and is {given!r}."
        )
    if numbers.max() >= n_rows or numbers.min() < 0:
        raise ValueError(
            f"{name} must be among the positions 0 to {n_rows - 1:,} of the training rows, and is "
            f"{given!r}. pandas gives -1 for a name that it cannot find."
        )
    return numbers.astype(np.intp)


def _warnings(spectrum: Spectrum, n_unreached: int) -> Iterator[Warning]:
    if spectrum.eigenvalues.max() < _WIDE and len(spectrum.model.coefficients) > _ROWS_PER_GAP:
        yield PseudotimeWarning(
            "The kernel is so wide that pseudotime is close to straight-line distance, and does "
            "not follow a curved lineage. Use a narrower kernel, or 'nearest_neighbors'."
        )
    elif len(spectrum.eigenvalues) < ORDER_PAIRS and _left_out_share(spectrum) > _NEGLIGIBLE:
        yield PseudotimeWarning(
            "Too few components were fitted for pseudotime: one that was left out weighs much. "
            f"Raise n_components to {ORDER_PAIRS}, with select='leading'."
        )
    if n_unreached:
        yield DisconnectedGraphWarning(
            f"The root cannot reach {n_unreached:,} training rows, whose piece of the graph gets "
            "a pseudotime of inf. Widen the kernel, or use 'nearest_neighbors'."
        )

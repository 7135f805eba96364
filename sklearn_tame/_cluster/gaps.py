"""The number of separate groups that a spectrum shows."""

from typing import NamedTuple

import numpy as np

from sklearn_tame._core.solvers.model import DENSITY, NEARLY_ONE, Model, reciprocals
from sklearn_tame._core.spectrum.fitted import Spectrum

# Between the harmonics of one curve, 1 - lambda grows up to four times, so that proves nothing.
_CLEAR_JUMP = 4.5
# Separate pieces have 1 - lambda anywhere below this share of the last one, or this many links.
_OF_LAST = 2e-4
_LINKS = 2.0
# More groups may lie beyond the last pair while its 1 - lambda is below this.
_SLOW = 0.02


class Gap(NamedTuple):
    n_groups: int
    is_clear: bool
    needs_more_pairs: bool


def find_gap(model: Model, n_rows: float) -> Gap:
    """Count the eigenvalues that stand apart near 1."""
    gaps = np.sort(1 - model.eigenvalues[reciprocals(model.eigenvalues) > 0])
    counts = n_rows * model.coefficients[:, DENSITY]
    # So few points that each is a neighbor of all, with more copies than points, are the clusters.
    if len(counts) <= min(model.kernel.highest_rank, counts.min(), len(gaps) + 1):
        return Gap(len(counts), True, False)
    if len(gaps) < 2:
        return Gap(1, not len(gaps), False)
    gaps = np.maximum(gaps, max(_OF_LAST * gaps[-1], _LINKS * (model.kernel.link or 0), NEARLY_ONE))
    best = int((jumps := gaps[1:] / gaps[:-1]).argmax())
    if jumps[best] >= _CLEAR_JUMP:
        return Gap(2 + best, True, False)
    return Gap(1, False, bool(gaps[-1] < _SLOW))


def gap_after(spectrum: Spectrum, n_pairs: int) -> Gap:
    """Tell whether a given number of eigenvalues stand apart from the rest."""
    gaps = np.sort(1 - np.r_[1, spectrum.eigenvalues, spectrum.diagnostics.other_eigenvalues])
    return Gap(
        n_pairs + 1,
        bool((gaps[n_pairs + 1 :] >= _CLEAR_JUMP * gaps[: n_pairs + 1][-1]).all()),
        False,
    )

"""Compare refits on subsamples with the fit on all rows."""

from collections.abc import Iterable

import numpy as np
from sklearn.utils import Bunch

from sklearn_tame._core.runtime.arrays import Array, positions
from sklearn_tame._trajectory.branching import Branching


def compare(
    refit: Branching, found: list[Array], ends: Array, known: Array, given: list[Array] | None
) -> tuple[Array, Array]:
    """Return which of the ends a refit has found, and its chances of each.

    ``found`` are its own ends, and ``known`` the chances under the fit on all rows. Its own ends
    stand in for those that they match, unless the user has ``given`` some.
    """
    to_theirs = np.nan_to_num(refit.chances(refit.fates(found))[ends]).argmax(axis=1)
    to_ours = np.nan_to_num(known[np.concatenate(found)]).argmax(axis=1)
    is_found = (to_ours[to_theirs] == positions(ends)) & np.isfinite(refit.times[ends])
    groups = given or [found[to_theirs[k]] if hit else ends[[k]] for k, hit in enumerate(is_found)]
    groups = [group[np.isfinite(refit.times[group])] for group in groups]
    # An end that the root no longer reaches has no chance.
    chances = np.where(np.isfinite(refit.times)[:, None], np.zeros(known.shape), np.nan)
    if live := [k for k, group in enumerate(groups) if len(group)]:
        chances[:, live] = refit.chances(refit.fates([groups[k] for k in live]))
    return is_found, chances


def summarize(refits: Iterable[tuple[Array, Array]], known: Array) -> Bunch:
    """Return each end's support, and each chance's spread over the refits that reach its row."""
    finds = []
    counts, sums, squares = np.zeros((3, *known.shape))
    for is_found, chances in refits:
        finds.append(is_found)
        counts += ~np.isnan(chances - known)
        sums += (moves := np.nan_to_num(chances - known))
        squares += moves**2
    counts[counts < 2] = np.nan
    variances = np.maximum(squares - sums**2 / counts, 0) / (counts - 1)
    return Bunch(support=np.mean(finds, axis=0), std=np.sqrt(variances))

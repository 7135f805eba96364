"""The chances of each end on simulated trees, beside Palantir."""

import contextlib
import io
import warnings

import numpy as np
import pandas as pd
from sklearn.base import clone

from benchmarks.report import table, timed
from sklearn_tame import DiffusionTrajectory
from sklearn_tame.datasets import make_lineage


def palantir_chances(X, root, ends, n_components, knn):
    """Palantir is given the true ends."""
    import palantir

    cells = pd.DataFrame(X, index=np.arange(len(X)).astype(str))
    with contextlib.redirect_stdout(io.StringIO()):
        maps = palantir.utils.run_diffusion_maps(cells, n_components, knn, kernel_backend="sklearn")
        space = palantir.utils.determine_multiscale_space(maps, n_eigs=n_components)
        names = [str(end) for end in ends]
        found = palantir.core.run_palantir(
            space, str(root), names, knn=knn, use_early_cell_as_start=True
        )
    return found.branch_probs[names].to_numpy()


def distance(chances, branch, leaves):
    """Return half the mean L1 distance to the truth, in which the leaves ahead are even."""
    is_ahead = np.zeros(chances.shape)
    for column, node in enumerate(leaves):
        while node >= 0:
            is_ahead[branch == node, column], node = 1, (node - 1) // 2
    truth = is_ahead / np.maximum(is_ahead.sum(axis=1, keepdims=True), 1)
    return np.abs(chances - truth).sum(axis=1).mean() / 2


def compare(n, n_splits, noise, settings):
    X, time, branch = make_lineage(n, n_splits=n_splits, noise=noise, random_state=21)
    leaves, root = np.arange(2**n_splits - 1, 2 ** (n_splits + 1) - 1), time.argmin()
    ends = [np.argmax(time * (branch == leaf)) for leaf in leaves]
    runs = [timed(palantir_chances, X, root, ends, *each) for each in settings]
    theirs = min((distance(chances, branch, leaves), seconds) for chances, seconds in runs)
    fitted, seconds = timed(DiffusionTrajectory(root).fit, X)
    found = branch[fitted.terminals_]
    basis_seconds = timed(clone(fitted.basis_).fit, X)[1]
    counts = f"{len(set(found) & set(leaves))} of {len(leaves)}, in {len(found)}"
    ours = distance(fitted.probabilities_, branch, found), seconds
    return f"{n:,}", noise, *theirs, *ours, basis_seconds, counts


def main():
    warnings.simplefilter("ignore")
    settings = [(5, 30), (10, 30), (10, 60)]
    cases = [(3000, 1, 0.3, settings), (3000, 1, 0.8, settings), (3000, 2, 0.3, settings)]
    header = ["cells", "noise", "Palantir's error", "s", "our error", "s", "basis, s", "ends found"]
    table(header, (compare(*case) for case in [*cases, (100_000, 2, 0.3, settings[1:2])]))

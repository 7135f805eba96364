"""The chances of each end on simulated trees and real cells, beside Palantir.

CELLS names a folder of .npz files. Each holds the principal components ``X``, each cell's ``type``,
a mask ``first`` of the earliest cells, and the final types as ``last``.
"""

import contextlib
import io
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.report import table, timed
from sklearn_tame import DiffusionTrajectory
from sklearn_tame.datasets import make_lineage

SETTINGS = [(5, 30), (10, 30), (10, 60)]
HEADER = ["cells", "noise", "share kept of one branch", "Palantir's error", "s", "our error", "s"]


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


def compare(n, n_splits, noise, kept_share, settings):
    X, time, branch = make_lineage(n, n_splits=n_splits, noise=noise, random_state=21)
    is_kept = (branch != branch.max()) | (np.random.default_rng(0).random(n) < kept_share)
    X, time, branch = X[is_kept], time[is_kept], branch[is_kept]
    leaves, root = np.arange(2**n_splits - 1, 2 ** (n_splits + 1) - 1), time.argmin()
    ends = [np.argmax(time * (branch == leaf)) for leaf in leaves]
    runs = [timed(palantir_chances, X, root, ends, *each) for each in settings]
    theirs = min((distance(chances, branch, leaves), seconds) for chances, seconds in runs)
    fitted, seconds = timed(DiffusionTrajectory(root).fit, X)
    found = branch[fitted.terminals_]
    counts = f"{len(set(found) & set(leaves))} of {len(leaves)}, in {len(found)}"
    ours = distance(fitted.probabilities_, branch, found), seconds
    return f"{len(X):,}", noise, kept_share, *theirs, *ours, counts


def real_cells(path, settings):
    """Return the share of each final type that reaches its own end, which is a typical cell."""
    cells = np.load(path)
    X, groups = cells["X"].astype(float), [cells["type"] == name for name in cells["last"]]

    def typical(mask):
        return np.flatnonzero(mask)[np.linalg.norm(X[mask] - X[mask].mean(axis=0), axis=1).argmin()]

    def share(chances):
        return np.mean(
            [(chances[mask].argmax(axis=1) == k).mean() for k, mask in enumerate(groups)]
        )

    root, ends = typical(cells["first"]), [typical(mask) for mask in groups]
    theirs = max(share(palantir_chances(X, root, ends, *each)) for each in settings)
    ours = share(DiffusionTrajectory(root, terminals=ends).fit(X).probabilities_)
    found = cells["type"][DiffusionTrajectory(cells["first"]).fit(X).terminals_]
    counts = f"{len(set(found) & set(cells['last']))} of {len(ends)}, in {len(found)}"
    return path.stem, theirs, ours, counts


def main():
    warnings.simplefilter("ignore")
    cases = [(1, 0.3, 1.0), (1, 0.8, 1.0), (2, 0.3, 1.0), (1, 0.3, 0.1), (2, 0.3, 0.1)]
    table([*HEADER, "true ends found"], (compare(3000, *case, SETTINGS) for case in cases))
    if "CELLS" in os.environ:
        paths = sorted(Path(os.environ["CELLS"]).glob("*.npz"))
        table(
            ["cells", "Palantir", "ours", "final types found"],
            (real_cells(p, SETTINGS) for p in paths),
        )

"""The kernel and the penalty that predict the labels best."""

import numpy as np

from sklearn_tame._core.arrays import squared_norms
from sklearn_tame._core.data.rows import Sample
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.threads import SERIAL, Workers
from sklearn_tame._supervised.examples import Examples
from sklearn_tame._supervised.features import KernelFeatures, median_distance
from sklearn_tame._supervised.moments import Moments
from sklearn_tame._supervised.ridge import Ridge, first_least

# The kernels to choose from, with widths in median distances. The exponential one is rougher,
# which suits tables whose features differ in kind.
_KERNELS = [("rbf", 1.0), ("rbf", 2.0), ("rbf", 0.5), ("rbf", 0.25), ("exponential", 2.0)]
# Up to this many labeled rows, each kernel is tried in full.
_ALL_LANDMARKS = 1500
# Beyond, it is tried on this many rows, with the last fit's share of landmarks within these limits.
_TRIAL_ROWS, _TRIAL_RANKS = 3000, (150, 500)
# More rows teach a wide kernel detail, while a narrow one would need more landmarks. So where
# landmarks are scarce, the first kernel is taken whose trial is within this share of the best.
_WIDE_ALLOWANCE = 0.07
# The effort n r^2 bounds the rank of the last fit, within these limits.
_EFFORT, _RANKS = 6e10, (1200, 2000)
# Beside its own misfit, each row draws a landmark by this share of the mean one.
_EVEN_SHARE, _TINY = 0.2, 1e-30


def best_kernel(
    examples: Examples, sample: Sample, has_others: bool, seed: int, workers: Workers
) -> tuple[KernelFeatures, Ridge]:
    """Return the features and the fit. ``sample`` is of all rows, if some have no label."""
    unit, n_labeled = median_distance(sample.X), examples.rows.n_positive
    others, is_small = sample if has_others else None, n_labeled <= _ALL_LANDMARKS
    rank = int(np.clip(np.sqrt(_EFFORT / n_labeled), *_RANKS))
    trial_rank = int(np.clip(_TRIAL_ROWS * rank / n_labeled, *_TRIAL_RANKS))
    trial, trial_rank = examples.first(_TRIAL_ROWS), n_labeled if is_small else trial_rank

    def attempt(kernel: Kernel) -> tuple[KernelFeatures, Ridge, Kernel]:
        features = KernelFeatures(kernel, trial.sample, others, trial_rank, seed, SERIAL)
        ridge = Moments(features, trial, SERIAL).ridge(SERIAL)
        workers.say(f"{kernel.function}, bandwidth {kernel.bandwidth:.4g}: error {ridge.error:.4g}")
        return features, ridge, kernel

    allowance = 0.0 if is_small else _WIDE_ALLOWANCE * max(1 - rank / n_labeled, 0)
    fits = workers.map(attempt, [Kernel(name, bandwidth=unit * share) for name, share in _KERNELS])
    features, ridge, kernel = fits[first_least([fit[1].error for fit in fits], allowance)]
    if is_small:
        return features, ridge
    # Landmarks go where the trial is wrong, which is between the classes.
    X, weights, numbers = examples.sample
    predicted = features(X, workers) @ ridge.coefficients + ridge.intercept
    predicted[: len(ridge.left_out)] = ridge.left_out
    misfits = squared_norms(predicted - examples.sample_targets)
    pool = Sample(X, weights * (misfits + _EVEN_SHARE * misfits.mean() + _TINY), numbers)
    features = KernelFeatures(kernel, pool, sample, rank, seed, workers)
    return features, Moments(features, examples, workers).ridge(workers)

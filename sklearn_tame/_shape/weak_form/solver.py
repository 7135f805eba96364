"""Choose the basis on held-out rows, sum the forms over all rows, and solve."""

from dataclasses import field, replace
from functools import partial
from operator import add
from typing import cast

import numpy as np
from sklearn.cluster import KMeans

from sklearn_tame._core.data.rows import Chunk, Rows
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.kernels.kernel import Centers
from sklearn_tame._core.linalg.dense import signs
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import (
    Array,
    batched,
    batches_of,
    centered,
    draw,
    no_values,
    scaled_offsets,
    shares_of,
    taken,
)
from sklearn_tame._core.runtime.memory import require_memory
from sklearn_tame._core.runtime.records import record
from sklearn_tame._core.runtime.threads import thread_map, thread_reduce
from sklearn_tame._core.solvers.interface import (
    Diagnostics,
    Problem,
    Solution,
    participation,
    phi_moments,
)
from sklearn_tame._core.solvers.model import Model
from sklearn_tame._shape.weak_form.basis import (
    GaussianBasis,
    least_pairs,
    rayleigh_quotients,
    widest,
)
from sklearn_tame._shape.weak_form.measure import N_NEAREST, Reweighting

# The rows on which the basis is chosen: the first number, or down to the second if they are wide.
_SAMPLE = (8000, 2000)
# There are this many centers, or so many for each pair, as long as each has that many rows.
_CENTERS = 350
_CENTERS_PER_PAIR = 3
_ROWS_PER_CENTER = 8
# So many widths are tried, down to that share of the longest way to a next center. Below it, a
# function could step from center to center between the rows, at no cost.
_N_WIDTHS = 8
_NARROWEST = 1 / 3
RIDGES = (1e-11, 1e-7, 1e-3)
# The choice looks at no more than the first few pairs, which the others must not spoil.
_JUDGED_PAIRS = 10
# The widest basis whose eigenvalues are within this share of the least is the safest.
NEAR_TIE = 0.01
# An even measure is estimated only if its weights leave this share of the sample.
_FAIR_SHARE = 1 / 3


@record
class WeakModel(Model):
    """psi = b . v is a ratio of kernel sums. An eigenvalue is 1 / (1 + mu s^2 / 2)."""

    operator: str = "weighted"
    ridge: float = 0.0
    volume: float = np.nan
    errors: Array = field(default_factory=no_values)  # relative, of each mu

    kind = "weak form"

    def trivial(self, log_degree: Array) -> Array:
        return np.ones(len(log_degree))

    def select(self, pairs: Array, factors: Array | float = 1.0) -> "WeakModel":
        return replace(cast(WeakModel, super().select(pairs, factors)), errors=self.errors[pairs])


class WeakForm:
    """The weak form of one operator on some rows. "auto" takes the even measure if it can."""

    def __init__(
        self, rows: Rows, operator: str, dimension: int, density: Array | None, seed: int
    ) -> None:
        self._rows = rows
        self._dimension = dimension
        self._seed = seed
        sample = rows.sample(rows.bounded(*_SAMPLE), seed).distinct()
        # A draw among the ranks of the radii ignores the order of the rows, and their axes.
        radii = Metric()(sample.X, (shares_of(sample.weights) @ sample.X)[None])[:, 0]
        order = draw(radii.argsort(), seed=seed)
        self._sample = sample = taken(sample, order)
        self.reweighting = Reweighting(sample, dimension, density)
        self._volumes = self.reweighting.volumes(sample.X)
        shares = shares_of(sample.weights)
        if operator == "auto":
            is_fair = (shares @ self._volumes) ** 2 > _FAIR_SHARE * shares @ self._volumes**2
            operator = "laplace_beltrami" if is_fair or density is not None else "weighted"
        self.reweighting.operator = operator
        self._weights = shares * self.reweighting(sample.X)

    def solve(self, problem: Problem) -> Solution:
        X, masses, _ = self._sample
        asked = problem.n_pairs or 0
        size = min(max(_CENTERS, _CENTERS_PER_PAIR * asked), len(masses) // _ROWS_PER_CENTER)
        size = min(max(size, asked + 1, 2), len(masses))
        require_memory(2 * _N_WIDTHS * size**2, f"A basis of {size:,}", "Lower n_components.")
        # A start by k-means++ would put centers on lone rows, which then own false pairs.
        means = KMeans(size, init="random", n_init=1, max_iter=10, random_state=self._seed)
        # Centers leave gaps between their own rows, so the other half must stay unseen.
        seen = slice(None, None, 2 if 2 * size <= len(masses) else 1)
        centers = means.fit(X[seen], sample_weight=masses[seen]).cluster_centers_
        count = size - 1 if problem.n_pairs is None else max(1, min(asked, size - 1))
        basis, ridge, halves = self._choose(centers, min(count, _JUDGED_PAIRS))
        forms = halves.sum(axis=0)
        if self._rows.n_positive > _SAMPLE[1] and not np.isclose(masses.sum(), 1):
            forms = self._rows.reduce(partial(_forms, basis, self.reweighting), add, "forms")
        rates, vectors = least_pairs(forms, ridge, count)
        psi = basis(X) @ vectors
        weights = shares_of(self._weights)
        moments = phi_moments(weights, np.ones(len(psi)), psi)
        vectors = vectors * signs(moments[0], psi)
        errors = self._errors(basis, ridge, halves, vectors, psi)
        count = count if problem.n_pairs is not None else int(np.isfinite(rates).sum())

        def padded(values: Array) -> Array:
            missing = [(0, 0)] * (values.ndim - 1) + [(0, max(asked, count))]
            return np.pad(values, missing)[..., : count if problem.n_pairs is None else asked]

        with np.errstate(over="ignore"):  # a volume in many dimensions may exceed every float
            volume = np.average(self._volumes, weights=masses) * np.exp(self.reweighting.log_unit)
        model = WeakModel(
            DistanceKernel(bandwidth=basis.width),
            Centers(centers),
            np.column_stack([np.ones((size, 2)), padded(vectors)]),
            padded(1 / (1 + rates * basis.width**2 / 2)),
            alpha=0.0,
            mean_degree=1.0,
            operator=self.reweighting.operator,
            ridge=ridge,
            volume=float(volume),
            errors=padded(errors),
        )
        shares = participation(np.r_[1.0, padded(moments[1])])
        return Solution(model, Diagnostics("exact", participation=shares), None, None)

    def _choose(self, centers: Array, count: int) -> tuple[GaussianBasis, float, Array]:
        """Return the basis and the ridge whose pairs hold best, and the forms of two halves."""
        X = self._sample.X
        weights = self._weights
        apart = np.sort(Metric()(centers, centers), axis=1)
        widths = np.geomspace(widest(centers), _NARROWEST * apart[:, 1].max(), _N_WIDTHS)

        def judge(width: float) -> list[tuple[float, GaussianBasis, float, Array]]:
            basis = GaussianBasis(centers, width)
            halves = np.array([basis.forms(X[start::2], weights[start::2]) for start in (0, 1)])
            found = []
            for ridge in RIDGES:
                held_out, gaps = _held_out(halves, ridge, min(count + 2, len(centers) - 1))
                # A pair that one half owes to a few rows is passed over. The worse half counts.
                loss = np.sort(held_out + gaps / 2)[:, :count].sum(axis=1).max()
                found.append((loss, basis, ridge, halves))
            return found

        trials = [each for found in thread_map(judge, widths, "widths") for each in found]
        losses = np.nan_to_num([trial[0] for trial in trials], nan=np.inf)
        return trials[np.argmax(losses <= losses.min() + NEAR_TIE * count)][1:]

    def _errors(
        self, basis: GaussianBasis, ridge: float, halves: Array, vectors: Array, psi: Array
    ) -> Array:
        """Add up what chance, overfitting, the basis and the weights can each do to a mu."""
        X, masses, _ = self._sample
        weights = shares_of(self._weights)
        # Of half the rows, a fitted mu is too low by twice as much, and a held-out one too high.
        # The better half counts, since a pair that the other owes to a few rows is not among ours.
        overfit = _held_out(halves, ridge, vectors.shape[1])[1].min(axis=0) / 4 * masses.sum()
        energies, along = np.empty((2, *psi.shape))

        def measure(part: Array) -> None:
            gradients = basis.gradients(X[part], vectors)
            energies[part] = (gradients**2).sum(axis=1)
            along[part] = _energy_along(self.reweighting.steps(X[part]), gradients)

        thread_map(measure, batches_of(len(psi), X.shape[1] * (psi.shape[1] + N_NEAREST)))
        with np.errstate(divide="ignore", invalid="ignore"):  # a zero column has no error
            rates = weights @ energies
            chance = np.sqrt(weights**2 @ (energies / rates - psi**2) ** 2 * masses.sum())
            # A gradient that leaves the manifold adds energy that the true function lacks.
            across = np.maximum(rates / (weights @ along) - 1, 0)
            # The weights err in proportion to their radius, at an edge or a slope of the density.
            wider = masses * self.reweighting(X, 4 * N_NEAREST)
            variances = np.average(centered(psi, wider) ** 2, 0, wider)
            moved = np.abs(np.average(energies, 0, wider) / variances / rates - 1)
            bias = list(map(partial(_gain_from_bending, weights), psi.T, energies.T))
        return overfit + chance + across + bias + moved / (4 ** (1 / self._dimension) - 1)


def _held_out(halves: Array, ridge: float, count: int) -> tuple[Array, Array]:
    """Return ln mu of each half's pairs on the other half, and how far that is from its own."""
    with np.errstate(divide="ignore", invalid="ignore"):  # a pair may be lost to rounding
        try:
            found = [least_pairs(half, ridge, count)[1] for half in halves]
        except ValueError:  # the ridge is below the stiffness' own rounding
            return (lost := np.full((2, count), np.inf)), lost
        fitted = np.log(list(map(rayleigh_quotients, halves, found)))
        held_out = np.log(list(map(rayleigh_quotients, halves[::-1], found)))
        return held_out, np.abs(held_out - fitted)


def _gain_from_bending(weights: Array, psi: Array, energies: Array) -> float:
    """Return how far mu lies above that of the best of a few functions of psi.

    None improves on a true eigenfunction. One does where the basis has blurred a step, as at a
    barrier. They are bounded, or a few far rows would own them.
    """
    bent = np.tanh(psi)
    slope = 1 - bent**2
    values = scaled_offsets(np.c_[psi, bent, bent**2], weights)
    slopes = np.c_[np.ones(len(psi)), slope, 2 * bent * slope]
    stiffness = slopes.T * (weights * energies) @ slopes
    inverse_rates = np.linalg.eigvals(np.linalg.pinv(stiffness) @ values.T @ values).real
    return stiffness[0, 0] * inverse_rates.max() / (weights @ psi**2) - 1


def _energy_along(steps: Array, gradients: Array) -> Array:
    """Return the gradients' squared length along the manifold, whatever its dimension k.

    Along a random unit step, a tangent vector keeps 1 / k of its square, and so does another step.
    """
    overlaps = (steps @ steps.swapaxes(1, 2)) ** 2
    usual = overlaps[:, ~np.eye(steps.shape[1], dtype=bool)].mean()
    return ((steps @ gradients) ** 2).mean(axis=1) / usual


def _forms(basis: GaussianBasis, reweighting: Reweighting, chunk: Chunk) -> Array:
    def of(part: Array) -> Array:
        X = chunk.X[part]
        return basis.forms(X, chunk.weights[part] * reweighting(X))

    return thread_reduce(of, batched(len(chunk.weights), _SAMPLE[0]), add)

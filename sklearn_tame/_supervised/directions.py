"""From the ridge's scores to a few columns: the directions that tell the targets apart.

They are fitted on left-out scores, which spread as those of new rows will.
"""

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import minimize
from scipy.special import log_softmax

from sklearn_tame._core.data.targets import Output, Targets
from sklearn_tame._core.linalg.dense import largest_pairs, signs
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import (
    Array,
    centered,
    positions,
    scaled_offsets,
    shares_of,
    squared_norms,
)
from sklearn_tame._labels.chance import beats_chance
from sklearn_tame._labels.regression.examples import Examples

# Every direction has at least this share of the mean variance as its spread within a class. It
# bounds the columns where the classes are told apart without error.
_LEAST_SPREAD = 1e-3
# The likelihood has settled after this many steps. A start at half the size makes it less stiff.
_STEPS = 60
_START = 0.5
# Below this share of the largest, a variance is rounding.
_ROUNDING = 1e-10
# The directions are fitted on at most so many examples.
_SAMPLE = 5000
# The leading eigenfunction has this spread beside the labels' columns, so that it decides little.
_UNLABELED_SPREAD = 0.5


def choose_directions(
    scores: Array, examples: Examples, targets: Targets, count: int | None
) -> Array:
    """Return up to ``count`` combinations of the scores: of the first readings, then of spares.

    None takes all of the former, and a spare only to make two.
    """
    scores, Y, weights = (part[:_SAMPLE] for part in (scores, examples.Y, examples.weights))
    weights = shares_of(weights)
    of_output = targets.output_of_column
    readings = np.hstack(
        [
            _readings(output, of_output == j, scores, Y, weights, targets)
            for j, output in enumerate(targets.outputs)
        ]
    )
    output, *others = targets.outputs
    width = readings.shape[1]
    is_classes = (
        output.has_classes and not others and np.array_equal(readings, np.eye(*readings.shape))
    )
    found = readings @ label_directions(
        scores @ readings, Y @ readings, weights, count or width, is_classes
    )
    count = (count or 2) - found.shape[1]
    if count > 0 and Y.shape[1] > targets.n_primary:
        spare = np.eye(Y.shape[1])[:, targets.n_primary :]
        # What the first columns do not say already, at a spread that leaves them the lead.
        scaled = scaled_offsets(scores, weights)
        spare = spare - found @ np.linalg.lstsq(scaled @ found, scaled @ spare, rcond=None)[0]
        _, sizes, axes = np.linalg.svd(scaled @ spare, full_matrices=False)
        if (is_new := sizes**2 > _ROUNDING * (scaled**2).sum()).any():
            more = spare @ axes[is_new][:count].T * _UNLABELED_SPREAD / sizes[0]
            columns = centered(scores, weights) @ more
            found = np.hstack([found, more * signs(weights @ columns**3, columns)])
    return found


def labels_add_nothing(Z: Array, scores: Array, examples: Examples, targets: Targets) -> bool:
    """Whether the nearest other example in some columns finds the class as often as the fit does.

    Directions that are fitted to so few labels would then only lose.
    """
    Y, weights, blocks = (
        part[: len(Z)] for part in (examples.Y, examples.weights, examples.blocks)
    )
    Y = Y[:, : targets.n_primary]
    scores = scores[: len(Z), : targets.n_primary]
    distances = np.where(blocks[:, None] == blocks, np.inf, Metric()(Z, Z))
    by_nearest = weights @ (Y * Y[distances.argmin(axis=1)]).sum(axis=1)
    by_fit = weights @ Y[positions(Y), scores.argmax(axis=1)]
    return by_nearest >= by_fit - np.linalg.norm(weights)


def _readings(
    output: Output, is_own: Array, scores: Array, Y: Array, weights: Array, targets: Targets
) -> Array:
    """Return the combinations of all targets that stand for one output.

    Of whole numbers these are the quantity, and each contrast between their values that left-out
    rows follow. So class codes keep every contrast, and a count keeps few.
    """
    first = np.eye(Y.shape[1])[:, output.columns]
    if not output.has_classes or output.amounts is None or first.shape[1] <= 2:
        return first
    own = scores @ first
    truth = Y @ first
    own = centered(own, weights)
    contrasts = np.linalg.eigh(own.T @ (weights[:, None] * own))[1][:, 1:]
    contrasts -= contrasts.mean(axis=0)
    is_followed = [
        beats_chance(own @ each, truth @ each, weights) for each in contrasts.T[..., None]
    ]
    if all(is_followed):
        return first
    indicators = targets.matrix[:, output.columns]
    levels = output.amounts[indicators.argmax(axis=0)]
    quantity = np.eye(Y.shape[1])[:, np.flatnonzero(is_own)[-1]]
    return np.column_stack([quantity, first @ levels, first @ contrasts[:, is_followed]])


def label_directions(
    scores: Array, Y: Array, weights: Array, count: int, is_classes: bool
) -> Array:
    """Return up to ``count`` combinations of the scores, of unit spread for a given target."""
    weights = shares_of(weights)
    scaled = scaled_offsets(scores, weights)
    targets = scaled_offsets(Y, weights)
    left, sizes, axes = np.linalg.svd(targets, full_matrices=False)
    varies = sizes**2 > _ROUNDING * (weights @ Y**2).sum()
    left = left[:, varies]
    axes = axes[varies].T
    total = scaled @ axes
    if not total.any():
        return axes[:, :0]
    within = total - left @ (left.T @ total)
    floor = _LEAST_SPREAD * (total**2).sum() / total.shape[1] * np.eye(total.shape[1])
    # Fisher's directions. With numbers for targets, they are the canonical ones.
    directions = axes @ eigh(total.T @ total, within.T @ within + floor)[1][:, ::-1]
    if is_classes and count < directions.shape[1]:
        directions = directions @ _most_telling(
            centered(scores, weights) @ directions, Y, weights, count
        )
    directions = directions[:, :count]
    # Each column rises with the target that it follows best, or the last of two that tie.
    loadings = targets.T @ (scaled @ directions)
    order = np.abs(loadings) * (1 + np.sqrt(_ROUNDING) * positions(loadings))[:, None]
    return directions * np.where(
        loadings[order.argmax(axis=0), np.arange(order.shape[1])] < 0, -1, 1
    )


def _most_telling(scores: Array, Y: Array, weights: Array, count: int) -> Array:
    """Project so that a row is likeliest to be nearest the mean of its own class.

    Fisher's leading directions would part the classes that are far apart already.
    """
    shares = weights[:, None] * Y
    means = shares.T @ scores / np.maximum(shares.sum(axis=0), _ROUNDING)[:, None]

    def loss(flat: Array) -> tuple[float, Array]:
        Z, centers = (part @ flat.reshape(-1, count) for part in (scores, means))
        logs = log_softmax(Z @ centers.T - squared_norms(centers) / 2, axis=1)
        excess = weights[:, None] * np.exp(logs) - shares
        of_centers = excess.T @ Z - excess.sum(axis=0)[:, None] * centers
        return -(shares * logs).sum(), (
            scores.T @ (excess @ centers) + means.T @ of_centers
        ).ravel()

    start = _START * np.eye(scores.shape[1], count).ravel()
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS})
    projection = found.x.reshape(-1, count)
    projection = projection @ np.linalg.svd(means @ projection, full_matrices=False)[2].T
    # The scores have unit spread within a class, so this gives the columns the same on average.
    return projection * np.sqrt(count / (projection**2).sum())


def leading_directions(E: Array, weights: Array, count: int) -> Array:
    """Return the features' principal axes, which are the leading eigenfunctions, skewed upwards."""
    weights = shares_of(weights)
    axes = np.zeros((E.shape[1], count))
    size = weights @ squared_norms(E)
    E = centered(E, weights)
    values, vectors, _ = largest_pairs((E.T * weights) @ E, min(count, E.shape[1]))
    if (alive := values > _ROUNDING * size).any():
        found = vectors[:, alive]
        columns = E @ found / np.sqrt(values[alive])
        found *= signs(weights @ columns**3, columns) * _UNLABELED_SPREAD / np.sqrt(values[0])
        axes[:, : found.shape[1]] = found
    return axes

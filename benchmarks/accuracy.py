"""How `approximation_error_` compares with the true error, on inputs chosen to fool it."""

import warnings

import numpy as np

from benchmarks import data
from benchmarks.report import table
from sklearn_tame import TameDiffusionMap
from sklearn_tame.datasets import make_circle, make_flat_torus, make_lineage, make_sphere

N, N_COMPONENTS, TOLERANCES = 8000, 6, (0.1, 0.02)
# The estimate's safety factors were set on `inputs` with seed 1, so that seed is not measured.
SEED = 11


def inputs(seed):
    """Yield a name, points, weights and settings."""
    rng = np.random.default_rng(seed)
    roll, position = data.roll(N, seed)
    cloud = rng.normal(size=(N, 3)) * [1.5, 1, 0.6]
    yield "roll", roll, None, {"bandwidth": 1.0}
    yield "roll, sorted, alpha=1", roll[position.argsort()], None, {"bandwidth": 1.5, "alpha": 1}
    yield "roll, uneven weights", roll, rng.lognormal(0, 1.5, N), {"bandwidth": 1.2}
    yield "roll, exponential", roll, None, {"bandwidth": 1.0, "kernel": "exponential"}
    exponential = {"bandwidth": 0.7, "kernel": "exponential"}
    yield "roll in 50 dimensions, exponential", data.noisy_roll(N, seed)[0], None, exponential
    yield "roll, 30 outliers", np.r_[roll, rng.normal(5, 12, (30, 3))], None, {"bandwidth": 2.0}
    yield "roll in 50 dimensions", data.noisy_roll(N, seed)[0], None, {"bandwidth": 1.2}
    yield "uneven sphere", make_sphere(N, tilt=0.95, random_state=seed), None, {"bandwidth": 0.15}
    circle = make_circle(N, tilt=0.8, noise=0.03, random_state=seed)
    yield "noisy circle, alpha=0.5", circle, None, {"bandwidth": 0.08, "alpha": 0.5}
    yield "Gaussian", cloud, None, {"bandwidth": 0.7}
    yield "Gaussian, alpha=1", cloud, None, {"bandwidth": 1.0, "alpha": 1}
    yield "heavy tails", rng.standard_t(4, (N, 3)), None, {"bandwidth": 2.5}
    yield "log-normal", rng.lognormal(0, 0.6, (N, 6)), None, {"bandwidth": 3.0}
    for distance in (7, 10):
        few = rng.normal(0, 0.1, (20, 3)) + np.array([0, distance, 0])
        yield f"20 points at distance {distance}", np.r_[cloud, few], None, {"bandwidth": 1.2}
    apart = rng.uniform(size=(N, 2)) + np.c_[rng.integers(0, 3, N) * 1.4, np.zeros(N)]
    yield "three squares, barely joined", apart, None, {"bandwidth": 0.1}
    yield "Gaussian in 20 dimensions", rng.normal(size=(N, 20)) / np.arange(1, 21) ** 0.5, None, {}
    for bandwidth in (0.7, 1.5):
        yield (
            f"patches, sigma={bandwidth}",
            data.patches(N, seed)[0],
            None,
            {"bandwidth": bandwidth},
        )


def fresh_inputs(seed, n):
    """Yield inputs of kinds that had no part in setting the safety factors."""
    rng = np.random.default_rng(seed)
    yield "torus", make_flat_torus(n, tilt=0.7, random_state=seed), None, {"bandwidth": 0.2}
    images = data.fashion(50)[0][rng.permutation(70_000)[:n]].astype(float)
    yield "images", images, None, {"bandwidth": 8.0}
    yield "wide kernel on a square", rng.random((n, 2)) * [1, 0.6], None, {"bandwidth": 1.5}
    light = np.r_[rng.random((n, 2)), rng.normal([1.3, 0.2], 0.02, (100, 2))]
    yield "light cluster", light, np.r_[np.ones(n), np.full(100, 1e-4)], {"bandwidth": 0.06}
    lineage = make_lineage(n, n_splits=2, n_features=20, noise=0.1, random_state=seed)[0]
    yield "lineage", lineage, None, {"bandwidth": 0.8}
    yield "spiral", data.spiral(n, seed)[0], rng.exponential(size=n), {"bandwidth": 0.15}
    for metric in ("cosine", "manhattan"):
        yield f"images, {metric}", images, None, {"metric": metric, "bandwidth": "median"}


def large_inputs(seed, n):
    """Yield only two of the fresh kinds, because the exact solution of each takes minutes."""
    weights = np.random.default_rng(seed).exponential(size=n)
    yield "torus", make_flat_torus(n, tilt=0.7, random_state=seed), None, {"bandwidth": 0.2}
    yield "spiral", data.spiral(n, seed)[0], weights, {"bandwidth": 0.15}


def true_error(fitted, exact, weights):
    """Return the error that `tol` speaks of. `exact` must have many more pairs than `fitted`."""
    roots = 1 if weights is None else np.sqrt(weights)[:, None]
    ours, truth = (roots * each.embedding_ for each in (fitted, exact))
    ours, truth = (
        ours / np.linalg.norm(ours, axis=0),
        truth / (np.linalg.norm(truth, axis=0) + 1e-300),
    )
    count, lambdas = ours.shape[1], exact.eigenvalues_
    log_rates = np.log(np.maximum(-np.log(np.maximum(lambdas, 1e-300)), 1e-8))
    may_mix = np.abs(log_rates[:, None] - log_rates[:count]) <= np.log(1.5)
    columns = np.linalg.norm(ours - truth @ (may_mix * (truth.T @ ours)), axis=0)
    values = np.abs(fitted.eigenvalues_ - lambdas[:count]) / np.maximum(1 - lambdas[:count], 1e-8)
    return max(columns.max(), values.max(), np.abs(ours.T @ ours - np.eye(count)).max() / 2)


def trials(cases, n_exact):
    """Yield the solver, tol, the estimated error and the true one."""
    for _, X, weights, settings in cases:
        common = {"t": 0, "random_state": SEED, **settings}
        exact = TameDiffusionMap(n_exact, solver="exact", **common).fit(X, sample_weight=weights)
        for solver in ["low_rank"] + ["cells"] * ("metric" not in settings):
            for tol in TOLERANCES:
                fitted = TameDiffusionMap(N_COMPONENTS, solver=solver, tol=tol, **common)
                error = fitted.fit(X, sample_weight=weights).approximation_error_
                yield solver, tol, error, true_error(fitted, exact, weights)
                if error > tol:  # a smaller tol would end in the same warning
                    break


def summaries():
    for name, cases, n_exact in [
        ("a new seed", inputs(SEED), 45),
        ("new kinds", fresh_inputs(SEED, N), 45),
        ("50,000 rows", large_inputs(SEED + 1, 50_000), 20),
    ]:
        results = list(trials(cases, n_exact))
        for solver in ("cells", "low_rank"):
            tol, estimated, true = np.array([row[1:] for row in results if row[0] == solver]).T
            accepted = estimated <= tol
            ratios = (true / estimated)[accepted & (true > 1e-5)]
            counts = len(tol), int((~accepted).sum()), int((accepted & (true > tol)).sum())
            yield name, solver, *counts, *np.quantile(ratios, [0.5, 1])


def main():
    warnings.simplefilter("ignore")
    header = ["inputs", "solver", "fits", "warned", "accepted above tol", "median", "worst"]
    table(header, summaries())

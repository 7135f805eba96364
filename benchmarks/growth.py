"""How the cost of a default 10-component fit of the swiss roll, and of its methods, grows."""

import numpy as np

from benchmarks import data
from benchmarks.report import isolated, peak_gigabytes, table, timed
from sklearn_tame import PointCloudLaplacian, TameDiffusionMap
from sklearn_tame.datasets import make_sphere


def fit(n):
    X = data.roll(n)[0]
    fitted, seconds = timed(TameDiffusionMap(10).fit, X)
    memory = peak_gigabytes()
    one_row = np.median([timed(fitted.transform, X[[i]])[1] for i in range(200)])
    return f"{n:,}", seconds, memory, fitted.approximation_error_, 1000 * one_row


def methods():
    X = make_sphere(1_000_000, tilt=0.5, random_state=0)
    cloud, tame, height = PointCloudLaplacian().fit(X), TameDiffusionMap(3).fit(X), X[:, 2]
    heated, seconds = timed(cloud.heat, height, 0.25)
    yield (
        "`PointCloudLaplacian.heat`",
        seconds,
        f"{np.std(heated / np.exp(-0.5) - height) / height.std():.1%}",
    )
    smoothness, seconds = timed(cloud.smoothness, height)
    yield "`smoothness`", seconds, f"{abs(1.5 * smoothness - 1):.1%}"
    yield "`TameDiffusionMap.heat`", timed(tame.heat, height, 100)[1], ""
    yield "`error_bounds`", timed(tame.error_bounds)[1], ""
    yield "`score`", timed(tame.score, X)[1], ""
    yield "`score_samples`", timed(tame.score_samples, X)[1], ""
    yield "`inverse_transform`", timed(tame.inverse_transform, tame.embedding_)[1], ""


def main():
    header = ["points", "fit, s", "peak GB", "estimated error", "transform of one row, ms"]
    table(header, (isolated(fit, n) for n in (100_000, 1_000_000, 10_000_000)))
    table(
        ["on a sphere of 1,000,000 points", "s", "distance from the continuum's value"], methods()
    )

"""Distances in any metric, accurate for close points and for data far from the origin."""

from collections.abc import Callable
from dataclasses import field
from functools import cached_property, partial
from typing import Any, TypeAlias

import joblib
import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances

from sklearn_tame._core.neighbors.euclidean import SquaredDistances
from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    as_double,
    batched,
    csr,
    dense,
    norms,
    positive_or,
    shares_of,
    squared_norms,
)
from sklearn_tame._core.runtime.records import record

# Gives any rows' distances to some fixed points.
DistancesTo: TypeAlias = Callable[[Matrix], Array]

_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
# Euclidean distances after a linear change of coordinates.
_LINEAR = ("euclidean", "seuclidean", "mahalanobis")
# Half the squared distance between directions.
ANGULAR = ("cosine", "correlation")
BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
# Parallel rows should be at an angular distance of 0, and rounding leaves less than this.
_PARALLEL = 1e-14
# A distance may be this share of the largest one below 0, as rounding in single precision is.
DISTANCE_ROUNDING = 1e-6
# Sparse rows are made dense in blocks of this many values.
_DENSE_VALUES = 2**22


@record
class Metric:
    """A metric, by scikit-learn's name or as a callable.

    Several are increasing functions of the Euclidean distance, the *chord*, in other coordinates,
    their *coordinates*. Those get Euclidean accuracy and Euclidean searches.
    """

    name: str | Callable = "euclidean"
    params: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def named(cls, name: str | Callable, params: dict[str, Any]) -> "Metric":
        return cls(name if callable(name) else _ALIASES.get(name, name), params)

    @property
    def key(self) -> tuple:
        """Equal metrics have equal keys."""
        return id(self.name) if callable(self.name) else self.name, bool(
            self.params
        ) and joblib.hash(self.params)

    @property
    def is_linear(self) -> bool:
        """Whether this is the Euclidean metric of some linear coordinates."""
        return self.name in _LINEAR

    @property
    def has_negative_type(self) -> bool:
        """Whether exp(-d / sigma) is positive definite (Schoenberg)."""
        return self.name in (*_LINEAR, *ANGULAR, "sqeuclidean", "manhattan", "haversine")

    @property
    def minkowski_power(self) -> float | None:
        powers = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}
        powers["minkowski"] = self.params.get("p", 2)
        power = powers.get(self.name) if isinstance(self.name, str) else None
        return power if power and power >= 1 and set(self.params) <= {"p"} else None

    @property
    def is_norm(self) -> bool:
        return self.is_linear or self.minkowski_power is not None

    @property
    def has_coordinates(self) -> bool:
        embeddable = (*_LINEAR, *ANGULAR, "sqeuclidean", "haversine")
        return self.name in embeddable and set(self.params) <= {"V", "VI"}

    @property
    def lacks_scales(self) -> bool:
        """Whether the metric takes its units from the data, which must fix them once."""
        if self.name == "nan_euclidean":
            return "far" not in self.params
        return self.name in ("seuclidean", "mahalanobis") and not self.params

    def with_scales(self, X: Matrix, weights: Array) -> "Metric":
        X = dense(X)
        if self.name == "nan_euclidean":  # twice the typical distance between two rows
            spread = np.sqrt(2 * np.ma.masked_invalid(X.astype(float)).var(axis=0).filled(0).sum())
            return Metric(self.name, self.params | {"far": 2 * float(spread)})
        offsets = X - X[0]  # so that a constant feature has a variance of exactly 0
        offsets -= np.average(offsets, axis=0, weights=weights)
        variances = np.average(offsets**2, axis=0, weights=weights)
        variances[variances == 0] = 1
        if self.name == "seuclidean":
            return Metric(self.name, {"V": variances})
        # The inverse is taken in standard units, or large features would round small ones away.
        offsets /= (units := np.sqrt(variances))
        correlation = (offsets.T * shares_of(weights)) @ offsets
        inverse = np.linalg.pinv(correlation, 1e-12, hermitian=True)
        return Metric(self.name, {"VI": inverse / np.outer(units, units)})

    def coordinates(self, X: Matrix) -> Matrix:
        if self.name in ("euclidean", "sqeuclidean"):
            return X
        X = as_double(X)
        if self.name == "seuclidean":
            return _scaled(X, np.asarray(self.params["V"], dtype=float) ** -0.5)
        if self.name == "mahalanobis":
            return X @ self._whitening
        if self.name == "haversine":
            return _on_sphere(dense(X))
        if self.name == "correlation":
            return self._standardized(X)
        # An all-zero row has no direction. It gets one of its own, at right angles to all others.
        lengths = norms(X)
        parts = [_scaled(X, 1 / positive_or(lengths)[:, None]), lengths[:, None] == 0]
        if sp.issparse(X):
            return sp.csr_array(sp.hstack([parts[0], sp.csr_array(parts[1].astype(float))]))
        return np.hstack(parts)

    def from_chord(self, chords: Array) -> Array:
        if self.name in ANGULAR:
            halves = chords * chords / 2
            return halves * (halves >= _PARALLEL)
        if self.name == "haversine":
            return 2 * np.arcsin(np.minimum(chords / 2, 1))
        return chords * chords if self.name == "sqeuclidean" else chords

    def to_chord(self, distances: Array) -> Array:
        """Return the longest chord whose distance is not above the given one."""
        if self.name in ANGULAR:
            return np.sqrt(2 * np.maximum(distances, _PARALLEL))
        if self.name == "haversine":
            return 2 * np.sin(np.minimum(distances, np.pi) / 2)
        return np.sqrt(distances) if self.name == "sqeuclidean" else distances

    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        return self.to(Y)(X)

    def to(self, points: Matrix) -> DistancesTo:
        """Prepare the distances to some points: rows, or column numbers of precomputed input."""
        if self.name == "precomputed":
            return partial(_columns, points)
        if not self.has_coordinates:
            return partial(self._pair_by_pair, points)
        coordinates = self.coordinates(points)
        means = _row_means(coordinates) if self.name == "correlation" else None
        return partial(self._by_coordinates, SquaredDistances(coordinates), means)

    def _by_coordinates(self, squared: SquaredDistances, means: Array | None, X: Matrix) -> Array:
        squares = squared(X := self.coordinates(X))
        if means is not None and (sp.issparse(X) or sp.issparse(squared.points)):
            squares -= X.shape[1] * np.subtract.outer(_row_means(X), means) ** 2
            np.maximum(squares, 0, out=squares)
        return self.from_chord(np.sqrt(squares, out=squares))

    def _pair_by_pair(self, Y: Matrix, X: Matrix) -> Array:
        if self == Metric("manhattan") and sp.issparse(X) == sp.issparse(Y):
            if not sp.issparse(X):  # scikit-learn's checks would cost more than one row's distances
                return cdist(X, Y, "cityblock")
            X, Y = (csr(Z.data.astype(float), Z.indices, Z.indptr, Z.shape[1]) for Z in (X, Y))
            return pairwise_distances(X, Y, metric=self.name)
        size = max(1, _DENSE_VALUES // max(X.shape[1:], default=1))
        parts = [batched(Z.shape[0], size if sp.issparse(Z) else Z.shape[0]) for Z in (X, Y)]
        result = np.block([[self._dense(X[i], Y[j]) for j in parts[1]] for i in parts[0]])
        if not (np.isfinite(result).all() and result.min() >= -DISTANCE_ROUNDING * result.max()):
            i, j = np.unravel_index(
                np.where(result < np.inf, result, -np.inf).argmin(), result.shape
            )
            raise self._undefined(X[[i]], Y[[j]])
        return np.maximum(result, 0, out=result)

    def _dense(self, X: Matrix, Y: Matrix) -> Array:
        X, Y = (dense(Z).astype(bool if self.name in BOOLEAN else float) for Z in (X, Y))
        params = dict(self.params)
        far = params.pop("far", None) if self.name == "nan_euclidean" else None
        distances = as_double(pairwise_distances(X, Y, metric=self.name, **params))
        if far is not None:  # rows with no feature in common are far apart, unless both are empty
            distances[np.isnan(distances)] = far
            distances[np.ix_(np.isnan(X).all(axis=1), np.isnan(Y).all(axis=1))] = 0
        return distances

    def _standardized(self, X: Matrix) -> Matrix:
        """Scale rows to length 1 about their means, which only dense rows have subtracted."""
        given = X
        means = _row_means(X)
        squares = squared_norms(X)
        if sp.issparse(X):
            spread = squares - X.shape[1] * means**2
            rounding = 1e-14
        else:
            spread = squared_norms(X := X - means[:, None])
            rounding = 1e-30
        if len(flat := np.flatnonzero(spread <= rounding * squares)):
            raise self._undefined(given[flat[:1]])
        return _scaled(X, spread[:, None] ** -0.5)

    @cached_property
    def _whitening(self) -> Array:
        inverse = np.asarray(self.params["VI"], dtype=float)
        units = np.sqrt(positive_or(inverse.diagonal()))
        values, vectors = np.linalg.eigh((inverse + inverse.T) / 2 / np.outer(units, units))
        if values[0] < -1e-8 * values[-1]:
            raise ValueError("metric='mahalanobis' needs a positive semidefinite VI.")
        return units[:, None] * vectors * np.sqrt(np.maximum(values, 0))

    def _undefined(self, *rows: Matrix) -> ValueError:
        shown = " and ".join(np.array2string(dense(row)[0], threshold=8) for row in rows)
        return ValueError(
            f"metric={self.name!r} gave a negative, NaN or infinite distance for {shown}. Remove "
            "the rows on which it is undefined, such as constant ones, or change metric."
        )


def _columns(numbers: Array, X: Array) -> Array:
    is_whole = np.array_equal(numbers, np.arange(X.shape[1]))
    return np.maximum(X if is_whole else X.take(numbers, axis=1), 0, dtype=float)


def _scaled(X: Matrix, factors: Array) -> Matrix:
    return sp.csr_array(X.multiply(factors)) if sp.issparse(X) else X * factors


def _row_means(X: Matrix) -> Array:
    return X @ np.full(X.shape[1], 1 / X.shape[1])


def _on_sphere(X: Array) -> Array:
    if X.shape[1] != 2:
        raise ValueError("metric='haversine' takes two features: latitude, longitude, in radians.")
    latitude, longitude = X.T
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])

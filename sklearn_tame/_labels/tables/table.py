"""Read a table as it is, and new rows as the fit read its own."""

from collections.abc import Iterator
from dataclasses import field
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from sklearn_tame._core.data.inputs import read_new_rows, read_training_rows
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import check_weights, is_dask, unwrapped
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import Array, Data
from sklearn_tame._core.runtime.records import record
from sklearn_tame._labels.tables.choice import Readings, choose_readings
from sklearn_tame._labels.tables.columns import Column, read_columns
from sklearn_tame._labels.tables.learned import Labeled, learn_means, learn_sentences
from sklearn_tame._labels.tables.readings import Constant, Date, Number, Order, Reading, Words

_WITH_GAPS = DistanceKernel(metric=Metric("nan_euclidean"))


@record
class Table:
    """The readings of all columns, side by side. Its fields are stored."""

    n_columns: int
    readings: list[Reading] = field(default_factory=list)  # none for an array of numbers

    def read(self, estimator: BaseEstimator, X: Data) -> Rows:
        """Read rows that are given to a fitted estimator."""
        X = unwrapped(X, "X")
        if not self.is_numeric:
            X = X.compute() if is_dask(X) else X.toarray() if sp.issparse(X) else X
        columns = None if is_dask(X) else read_columns(X, not self.is_numeric, self._needs_types)
        if columns is None:
            return read_new_rows(estimator, X, _WITH_GAPS)
        validate_data(estimator, X, reset=False, skip_check_array=True)
        return Rows(self.encode(columns))

    def encode(self, columns: list[Column]) -> Array:
        readings = self.readings or [Number(j) for j in range(self.n_columns)]
        is_single = self.is_numeric and all(
            each.floats is not None and each.floats.dtype == "f" for each in columns
        )
        numbers = np.column_stack([reading(columns[reading.source]) for reading in readings])
        return numbers.astype(np.float32 if is_single else np.float64, copy=False)

    def decode(self, numbers: Array) -> list[Array]:
        """Return each column in its own type, from its first reading. A rare word is a gap."""
        columns: dict[int, Array] = {}
        for reading, start in zip(self.readings, self._starts, strict=False):
            columns.setdefault(reading.source, reading.decode(numbers[:, start]))
        return list(columns.values())

    def drifts(self, numbers: Array) -> Iterator[tuple[int, Array]]:
        """Yield each date's instant, and those of its numbers that hold only within its span."""
        for reading, start in zip(self.readings, self._starts, strict=False):
            if isinstance(reading, Date):
                cycles = start + reading.known_cycles(numbers[:, start])
                yield start, np.setdiff1d(np.flatnonzero(self.sources == reading.source), cycles)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether each column is one number, as it would be in an array."""
        return len(self.readings) <= self.n_columns and all(
            isinstance(each.value, float) if isinstance(each, Constant) else each == Number(j)
            for j, each in enumerate(self.readings)
        )

    @property
    def sources(self) -> Array:
        """The column from which each number comes."""
        if not self.readings:
            return np.arange(self.n_columns)
        return np.repeat([each.source for each in self.readings], np.diff(self._starts))

    @property
    def word_counts(self) -> dict[int, int]:
        """For each number that is the code of a word, how many words there are."""
        return {
            start: len(each.words)
            for each, start in zip(self.readings, self._starts, strict=False)
            if isinstance(each, Words) and not isinstance(each, Order)
        }

    @property
    def types(self) -> Array:
        """Say how each column is read."""
        labels: list[dict[str, None]] = [{} for _ in range(self.n_columns)]
        for reading in self.readings:
            if isinstance(reading, Constant):
                continue
            labels[reading.source][reading.label] = None
        otherwise = Constant.label if self.readings else Number.label
        return np.array([", ".join(each) or otherwise for each in labels], dtype=object)

    @cached_property
    def _needs_types(self) -> bool:
        """Whether a column's type changes how it is read, as it did for the dates of format 4."""
        return self.is_numeric or not all(
            getattr(each, "has_parts", True) for each in self.readings
        )

    @cached_property
    def _starts(self) -> list[int]:
        return np.cumsum([0, *(each.width for each in self.readings)]).tolist()


class TrainingTable:
    """The training rows, before their targets are known."""

    rows: Rows  # a number for each column, so that rows which are read alike are copies

    def __init__(self, estimator: BaseEstimator, X: Data, sample_weight: Data | None) -> None:
        X = unwrapped(X, "X")
        if is_dask(X) and any(each.kind not in "fiub" for each in getattr(X, "dtypes", ())):
            raise ValueError(
                "X is a Dask frame with text or dates, whose levels must be read in one place. "
                "Call X.compute() first, or fit on a sample of it."
            )
        self._columns = (None if is_dask(X) else read_columns(X)) or []
        self._readings: list[Readings] = []
        if not self._columns or not len(self._columns[0]):
            self.rows = read_training_rows(estimator, X, sample_weight, _WITH_GAPS)
        else:
            size = len(self._columns[0])
            weights = check_weights(sample_weight, size)
            self._readings = [
                choose_readings(j, each, weights) for j, each in enumerate(self._columns)
            ]
            identities = np.column_stack([each.identity for each in self._readings])
            self.rows = read_training_rows(estimator, identities, sample_weight, _WITH_GAPS)
            validate_data(estimator, X, skip_check_array=True)
        numbers = self.rows.X
        if (
            isinstance(numbers, np.ndarray)
            and np.isnan(numbers[0]).all()
            and np.isnan(np.fmax.reduce(numbers, None))
        ):
            raise ValueError("Every value of X is NaN or missing. Check how it was read.")

    def learn(self, labeled: Labeled | None) -> tuple[Table, Rows, Rows]:
        """Return the table, the rows with left-out readings, and the rows read as new ones."""
        readings = [reading for each in self._readings for reading in each.fixed]
        table = Table(self.rows.X.shape[1], readings)
        if all(each.floats is not None for each in self._columns):
            return table, self.rows, self.rows
        learned = self._learned(labeled) if labeled and labeled.blocks.any() else []
        table = Table(table.n_columns, readings + [reading for reading, _ in learned])
        seen = Rows(table.encode(self._columns), self.rows.weights)
        if labeled is None or not learned:
            return table, seen, seen
        left_out = np.hstack([values for _, values in learned])
        numbers = seen.X.copy()
        numbers[labeled.numbers, -left_out.shape[1] :] = left_out
        return table, Rows(numbers, seen.weights), seen

    def _learned(self, labeled: Labeled) -> list[tuple[Reading, Array]]:
        found: list[tuple[Reading, Array] | None] = []
        for j, (column, readings) in enumerate(zip(self._columns, self._readings, strict=True)):
            dates = readings.fixed[0] if isinstance(readings.fixed[0], Date) else None
            if readings.has_many_levels or dates:
                found.append(learn_means(j, column, dates, labeled))
            if readings.has_sentences:
                found.append(learn_sentences(j, column, labeled))
        return [each for each in found if each is not None]

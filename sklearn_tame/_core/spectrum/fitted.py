"""The fitted spectrum: the one record on which every method and every job stands."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.data.inputs import make_rows
from sklearn_tame._core.data.rows import Rows, require_gathered
from sklearn_tame._core.graph.graph import Graph, graph_of
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.kernels.operators.choice import bind
from sklearn_tame._core.kernels.operators.sparse import SparseKernel
from sklearn_tame._core.runtime.arrays import (
    Array,
    Data,
    Matrix,
    inverse_permutation,
    row_counts,
    stack,
    take_rows,
    with_values,
)
from sklearn_tame._core.runtime.memory import require_memory
from sklearn_tame._core.runtime.records import record
from sklearn_tame._core.runtime.threads import blas, thread_map
from sklearn_tame._core.solvers.choice import SOLVERS, solve
from sklearn_tame._core.solvers.exact import ExactWalk
from sklearn_tame._core.solvers.fitting.warnings import isolated_rows_warning
from sklearn_tame._core.solvers.interface import DEFAULT_TOL, Diagnostics, Problem, is_affordable
from sklearn_tame._core.solvers.measure import TrainingMatrix, rebuild_matrix
from sklearn_tame._core.solvers.model import ColumnScaling, Model, reciprocals
from sklearn_tame._core.solvers.walk import Walk


def embed(model: Model, scaling: ColumnScaling, X: Matrix) -> Array:
    psi, _, log_degree = model.evaluate(X)
    if np.isneginf(log_degree).any():
        warnings.warn(isolated_rows_warning(), stacklevel=2)
    return scaling.columns(model, psi, log_degree)


@record
class TrainingRows:
    """The rows that a fit has kept, and whatever has been computed from them."""

    rows: tuple[Data, Data] | None  # X and the weights, unless a pickle has dropped them
    computed: dict[str, Any]

    def read(self, method: str) -> Rows:
        if self.rows is None:
            raise ValueError(
                f"{method} needs the training rows. They were a memory map or a Dask array, "
                "which a pickle does not keep. Fit again to use it; transform works as it is."
            )
        return self.once("rows", partial(make_rows, *self.rows))

    def gathered(self, method: str) -> Rows:
        return require_gathered(self.read(method), method)

    def once(self, name: str, compute: Callable[[], Any]) -> Any:
        """Return something costly, which is computed on first use. A pickle leaves it out."""
        if self.computed.get(name) is None:
            self.computed[name] = compute()
        return self.computed[name]


@record
class Spectrum:
    """The non-trivial pairs of a fit, and the measure, the walk and the graph that gave them."""

    model: Model
    diagnostics: Diagnostics
    scaling: ColumnScaling
    embedding: Any  # the scaled columns at the training rows
    training: TrainingRows

    @property
    def eigenvalues(self) -> Array:
        return self.model.eigenvalues

    @property
    def rates(self) -> Array:
        """-ln(lambda) for each column of the embedding, and infinity for a zero column."""
        values = np.r_[np.ones(int(self.scaling.with_trivial)), self.eigenvalues]
        alive = reciprocals(values) > 0
        return np.where(alive, np.abs(np.log(np.where(alive, np.minimum(values, 1), 1))), np.inf)

    @property
    def weights(self) -> Any:
        """The training rows' weights, which sum to 1."""
        return self.training.read("This method").probabilities()

    @property
    def psi(self) -> Any:
        """The eigenfunctions of the walk at the training rows."""
        return self.training.once("psi", lambda: self.psi_at(self.training.read("This method")))

    def psi_at(self, rows: Rows) -> Any:
        count = len(self.eigenvalues)
        function = partial(embed, self.model, ColumnScaling(np.ones(count), False, False))
        return rows.map(function, count)

    def matrix(self, method: str) -> TrainingMatrix:
        """Return K among the distinct training rows. A fit keeps it if it is sparse."""
        rows = self.training.gathered(method)
        return self.training.once("matrix", partial(rebuild_matrix, self.model, rows))

    def neighbor_graph(self, method: str) -> Graph | None:
        """Return the graph that the kernel stands on, if it searches for neighbors."""
        kernel = self.model.kernel
        if not kernel.n_neighbors:
            return None
        return graph_of(self.training.read(method), kernel, kernel.highest_rank)

    def walks(self, method: str, fine: bool) -> Iterator[Walk]:
        """Yield finer and finer walks. The first is as accurate as the fit, or ``fine``."""
        rows = self.training.gathered(method)
        solver = SOLVERS[self.diagnostics.solver]
        if solver is SOLVERS["exact"] or (fine and is_affordable(rows.n_positive)):
            yield self.training.once(
                "exact walk", lambda: ExactWalk(self.model, rows, self.matrix(method))
            )
            return
        build = partial(solver.walks, self.model, rows, fine)
        yield self.training.once(f"walk {fine}", lambda: next(build()))
        yield from islice(build(), 1, None)

    def walk(self, method: str) -> Walk:
        return next(self.walks(method, fine=False))

    def graph(self, rows: Rows | None = None) -> sp.csr_array:
        """Return the sparse part of K between any rows, or the training rows, and the latter."""
        kernel = self.model.kernel
        if not (kernel.n_neighbors or kernel.is_graph):
            raise ValueError(
                "This kernel joins all rows, so it has no neighbor graph. Fit with "
                "kernel='nearest_neighbors', or set n_neighbors."
            )
        matrix = self.matrix("neighbor_graph")
        placed = np.flatnonzero(matrix.inverse_index >= 0)
        shape = (len(matrix.weights), len(matrix.inverse_index))
        to_rows = sp.csr_array(
            (np.ones(len(placed)), (matrix.inverse_index[placed], placed)), shape
        )
        if rows is None and len(placed) < len(matrix.inverse_index):
            rows = self.training.read("neighbor_graph")
        if rows is None:
            edges = cast(sp.csr_array, matrix.K.edges)[matrix.inverse_index]
        else:
            bound = cast(SparseKernel, bind(kernel, matrix.centers, n_queries=rows.n_rows))
            X = kernel.like(rows.whole().X, matrix.centers.points)
            blocks = bound.blocks(X)
            parts = thread_map(lambda block: bound.edges(take_rows(X, block)), blocks)
            edges = stack(parts)[inverse_permutation(np.concatenate(blocks))]
        n_edges = row_counts(to_rows)[edges.indices].sum()
        require_memory(2 * n_edges, f"A graph of {n_edges:,} edges", "Remove the repeated rows.")
        graph = (edges @ to_rows).sorted_indices()
        return with_values(graph, graph.data)


def neighbor_spectrum(rows: Rows, kernel: Kernel, n_pairs: int) -> Spectrum:
    """Return the spectrum of a neighbor kernel. It has psi, and no embedding."""
    problem = Problem(kernel, 0.0, min(n_pairs, rows.n_positive - 1), DEFAULT_TOL, seed=0)
    with blas.limit(1):
        found = solve(problem, "auto", rows)
    scaling = ColumnScaling(np.ones(len(found.model.eigenvalues)), False, False)
    training = TrainingRows((rows.X, rows.weights), {"rows": rows, "psi": found.psi})
    return Spectrum(found.model, found.diagnostics, scaling, None, training)

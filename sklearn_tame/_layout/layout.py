"""The estimator that draws pictures."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_array

from sklearn_tame._core.data.inputs import read_training_rows
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import is_out_of_core
from sklearn_tame._core.graph.graph import Graph, graph_of
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.kernels.options import MOST_NEIGHBORS, make_kernel
from sklearn_tame._core.neighbors.interface import Probing
from sklearn_tame._core.runtime.arrays import Array, Data, row_counts
from sklearn_tame._core.runtime.parameters import draw_seed, require_number, require_option
from sklearn_tame._core.runtime.threads import blas, lasting_threads
from sklearn_tame._embedding.base import Embedding
from sklearn_tame._embedding.diffusion_map import TameDiffusionMap
from sklearn_tame._layout.affinities import affinities
from sklearn_tame._layout.descent import descend
from sklearn_tame._layout.forces import Forces
from sklearn_tame._layout.placement import Picture
from sklearn_tame._layout.start import (
    at_unit_spread,
    diffusion_start,
    in_frame_of,
    jittered,
    principal_start,
    usual_points,
)

_NEIGHBORS = 30
_ITERATIONS = 300
# In three columns the mesh grows as the cube of the picture. Beyond this it would be too coarse.
_MOST_ROWS_IN_SPACE = 100_000
# No picture of n rows spreads more than this many times sqrt(n). A wider start is shrunk.
_WIDEST_START = 2.0
# The neighbors that probing misses are the far ones, which hardly attract. So a picture probes
# sooner than a kernel does, and for a lower recall.
_MOST_SEARCHED_EXACTLY = 30_000
_RECALL = 0.96


class DiffusionLayout(Embedding):
    """A picture of the data, in which neighbors attract and all rows repel.

    Two eigenfunctions cannot keep ten classes apart. This estimator starts from the diffusion map,
    and minimizes the t-SNE loss on the graph of nearest neighbors. Its ``transform`` needs no
    optimization: it is one fixed function of a row, so it is safe inside a pipeline.

    The picture shows which rows are neighbors. **Gaps and sizes in it are not distances:** dense
    groups are spread out, and the room between two groups says little. Copies of a row count once.

    Parameters
    ----------
    n_components : {1, 2, 3}, default=2
        The number of columns. Three are several times slower, and take at most 100,000 rows.
    attraction : float, default=1.0
        The factor on the attractive term. 1 is t-SNE, and about 4 looks like UMAP. 20 or 30 keeps
        a continuum in one piece. Beyond 100, the picture nears the graph's leading eigenfunctions.
    n_neighbors : int, default=None
        How many other rows each row attracts. t-SNE's perplexity is a third of this. None takes
        30, or all the neighbors that a precomputed graph lists.
    metric : str or callable, default="euclidean"
        Any scikit-learn metric, or "precomputed". Precomputed distances are dense, or a sparse
        graph from :class:`~sklearn.neighbors.KNeighborsTransformer`.
    init : {"diffusion", "pca"} or array-like of shape (n_samples, n_components), \
default="diffusion"
        The start. An array is taken to be a picture already, and is only refined. So
        ``init=old.transform(X)`` keeps a picture across refits.
    max_iter : int, default=None
        The number of steps of the descent. None takes 300.
    n_jobs : int, default=None
        The number of threads. None takes as many as BLAS may use.
    random_state : int, RandomState or None, default=0
        Seeds the start. One seed always gives one picture.
    verbose : int, default=0
        1 shows progress bars.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        ``transform`` of the training rows.
    n_samples_fit_ : int
        The number of rows that were laid out, which is a sample if X is too large to gather.
    neighbor_recall_ : float
        The measured share of the true neighbors that the graph holds. Up to 30,000 rows it is 1.
    n_iter_ : int
        The number of steps that were taken.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    See Also
    --------
    TameDiffusionMap : The eigenfunctions themselves, whose distances have a meaning.
    SupervisedDiffusionMap : Put it before this step for a picture that labels shape.

    References
    ----------
    J. N. Böhm, P. Berens and D. Kobak, "Attraction-repulsion spectrum in neighbor embeddings",
    Journal of Machine Learning Research 23, 2022.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from sklearn_tame import DiffusionLayout
    >>> X, y = load_digits(return_X_y=True)
    >>> layout = DiffusionLayout().fit(X[::2])
    >>> vote = KNeighborsClassifier().fit(layout.embedding_, y[::2])
    >>> vote.score(layout.transform(X[1::2]), y[1::2]) > 0.95
    True
    """

    _picture: Picture
    _fitted: ClassVar = {"_picture": Picture}

    def __init__(
        self,
        n_components: int = 2,
        *,
        attraction: float = 1.0,
        n_neighbors: int | None = None,
        metric: str | Callable = "euclidean",
        init: str | Data = "diffusion",
        max_iter: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.attraction = attraction
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.init = init
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Data, y: Any = None, sample_weight: Data | None = None) -> Self:
        """Lay out the training rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows. The model keeps them all, or a sample if they are too large to gather.
            Precomputed input has shape (n_samples, n_samples).
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many repeats of its row. Copies count once in a picture, so only
            a weight of 0 changes it: that row is placed as a new row would be.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._forget_fit()
        kernel = self._kernel()
        seed = draw_seed(self.random_state)
        rows = read_training_rows(self, X, sample_weight, kernel)
        given = self._given_start(rows)
        rows = rows.for_graph(seed)
        with blas.limit(1):
            kernel = replace(kernel, is_graph=kernel.is_precomputed and rows.is_sparse)
            graph = self._graph(kernel.with_metric_scales(rows), rows)
            self.n_iter_ = int(self.max_iter or _ITERATIONS)
            positions = self._positions(graph, given, seed)
        points = graph.points.as_centers(graph.kernel)
        self._picture = Picture(graph.kernel, points, positions)
        self.embedding_ = self._training_positions(graph, rows)
        self.n_samples_fit_ = rows.n_positive
        self.neighbor_recall_ = (graph.kernel.probing or Probing()).recall
        self._keep(rows, self.n_components)
        self._finish(rows)
        return self

    @property
    def _fitted_kernel(self) -> Kernel:
        return self._picture.kernel

    def _embedder(self) -> Callable[..., Array]:
        return self._picture.place

    def _kernel(self) -> Kernel:
        """Check the settings, and return the kernel that says how rows compare."""
        require_number("n_components", self.n_components, 1, 3, integer=True)
        require_number("attraction", self.attraction, 1e-6, 1e6)
        require_number("max_iter", self.max_iter, 1, 10**6, integer=True, otherwise=[None])
        require_number(
            "n_neighbors", self.n_neighbors, 1, MOST_NEIGHBORS - 1, integer=True, otherwise=[None]
        )
        if isinstance(self.init, str) or self.init is None:
            require_option("init", self.init, ["diffusion", "pca"])
            if self.init == "pca" and self.metric == "precomputed":
                raise ValueError("init='pca' needs features. Use init='diffusion' with distances.")
        count = int(self.n_neighbors or _NEIGHBORS) + 1
        return make_kernel("rbf", None, self.metric, n_neighbors=count)

    def _given_start(self, rows: Rows) -> Array | None:
        if isinstance(self.init, str):
            return None
        start = check_array(self.init, dtype=float, input_name="init")
        if start.shape != (shape := (rows.n_rows, self.n_components)):
            raise ValueError(
                f"init must have a position for each training row, which is shape {shape}, and has "
                f"shape {start.shape}. To keep an earlier picture, pass old.transform(X)."
            )
        return start

    def _graph(self, kernel: Kernel, rows: Rows) -> Graph:
        if self.n_components == 3 and rows.n_positive > _MOST_ROWS_IN_SPACE:
            raise ValueError(
                f"n_components=3 takes at most {_MOST_ROWS_IN_SPACE:,} rows, and X has "
                f"{rows.n_positive:,}. Use two columns, or fit on a sample and transform the rest."
            )
        if kernel.is_graph and not self.n_neighbors:
            kernel = replace(kernel, n_neighbors=int(row_counts(rows.X).max(initial=1)))
        kernel = kernel.for_sample(rows.n_positive, _MOST_SEARCHED_EXACTLY, _RECALL)
        graph = graph_of(rows, kernel, kernel.highest_rank)
        return replace(graph, kernel=replace(kernel, probing=graph.kernel.probing))

    def _positions(self, graph: Graph, given: Array | None, seed: int) -> Array:
        if graph.size == 1:
            return np.zeros((1, self.n_components))
        count = graph.kernel.highest_rank
        strengths = affinities(graph.within(count), count, graph.kernel.metric)
        start = self._start(graph, given, seed)
        is_picture = given is not None
        with lasting_threads():
            forces = Forces(strengths)
            attraction = float(self.attraction)
            positions = descend(forces, start, attraction, self.n_iter_, is_picture)
        return positions if given is None else in_frame_of(given[graph.points.numbers], positions)

    def _training_positions(self, graph: Graph, rows: Rows) -> Any:
        if is_out_of_core(rows.X):
            return rows.map(self._picture.place, self.n_components)
        # A point that is its own nearest, with no tie, keeps its position.
        zero = graph.kernel.metric.to_chord(np.zeros(1))
        is_own = (graph.scales(1) <= zero) & (graph.scales(2) > graph.scales(1))
        is_own = graph.is_exact & graph.points.at_rows(is_own) & (not graph.kernel.is_graph)
        positions: Array = self._picture.positions[graph.points.inverse_index].astype(
            rows.output_dtype
        )
        if len(others := np.flatnonzero(~is_own)):
            positions[others] = self._picture.place(rows.take(others))
        return positions

    def _start(self, graph: Graph, given: Array | None, seed: int) -> Array:
        kernel = graph.kernel
        X, numbers, _, _ = graph.points
        width = self.n_components
        sample = usual_points(graph, seed)
        if given is not None:
            spread = np.clip(given.std(axis=0).mean(), 1, _WIDEST_START * np.sqrt(len(numbers)))
            return jittered(spread * at_unit_spread(given[numbers]), width, seed)
        if self.init == "pca":
            return jittered(at_unit_spread(principal_start(X, sample, width, seed)), width, seed)
        basis = TameDiffusionMap(
            kernel="nearest_neighbors" if kernel.is_graph else "rbf",
            metric=kernel.metric.name,
            kernel_params=kernel.metric.params or None,
            alpha=0.0,
            normalization="random_walk",
            select="independent",
            n_jobs=self.n_jobs,
            random_state=seed,
        )
        X = X[:, numbers[sample]] if kernel.is_precomputed else X
        return jittered(at_unit_spread(diffusion_start(basis, X, sample, width)), width, seed)

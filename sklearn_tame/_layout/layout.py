"""The estimator that draws pictures."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from sklearn_tame._core.arrays import Array, Data, Matrix
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import is_out_of_core, require_squarable
from sklearn_tame._core.inputs import read_training_rows
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.kernels.options import MOST_NEIGHBORS, make_kernel
from sklearn_tame._core.neighbors.interface import ranked_distances
from sklearn_tame._core.neighbors.near_copies import merged_neighbor_graph
from sklearn_tame._core.neighbors.scan import StoredNeighbors
from sklearn_tame._core.parameters import draw_seed, require_number, require_option
from sklearn_tame._core.solvers.measure import Measure
from sklearn_tame._core.threads import blas
from sklearn_tame._embedding.base import Embedding
from sklearn_tame._embedding.diffusion_map import TameDiffusionMap
from sklearn_tame._layout.affinities import affinities
from sklearn_tame._layout.descent import descend
from sklearn_tame._layout.forces import Forces
from sklearn_tame._layout.placement import Picture
from sklearn_tame._layout.start import (
    diffusion_start,
    in_frame_of,
    jittered,
    principal_start,
    standardized,
    usual_rows,
)

_NEIGHBORS, _ITERATIONS = 30, 300
# In three columns the mesh grows as the cube of the picture. Beyond this it would be too coarse.
_MOST_ROWS_IN_SPACE = 100_000
# No picture of n rows spreads more than this many times sqrt(n). A wider start is shrunk.
_WIDEST_START = 2.0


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
        The number of columns. Three are several times slower, and take at most 100,000 distinct
        rows.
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

    def fit(self, X: Data, y: Any = None) -> Self:
        """Lay out the training rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows. The model keeps them all, so a memory map or a Dask array is read into
            memory. Precomputed input has shape (n_samples, n_samples).
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._forget_fit()
        kernel, workers, seed = self._kernel(), self._workers, draw_seed(self.random_state)
        rows = read_training_rows(self, X, None, kernel)
        given = self._given_start(rows)
        if is_out_of_core(rows.X):
            rows = Rows(np.array(rows.whole().X, dtype=rows.output_dtype))
        require_squarable(rows.X)
        with blas.limit(1):
            kernel = replace(kernel, is_graph=kernel.is_precomputed and rows.is_sparse)
            kernel = kernel.with_metric_scales(rows, seed, workers)
            X, numbers, place, distances = self._graph(kernel, rows)
            radii = kernel.metric.to_chord(ranked_distances(distances, MOST_NEIGHBORS))
            # These rows are their own nearest, with no tie, and so keep their positions.
            is_own = (ranked_distances(distances, 1) == 0) & (ranked_distances(distances, 2) > 0)
            is_own &= not kernel.is_graph
            count = distances.shape[0] if kernel.is_graph else kernel.highest_rank
            forces = Forces(affinities(distances, count, kernel.metric, workers), workers)
            del distances
            n_iter, positions = int(self.max_iter or _ITERATIONS), np.zeros((1, self.n_components))
            if len(numbers) > 1:
                start = self._start(kernel, X, numbers, radii, given, seed)
                attraction, is_picture = float(self.attraction), given is not None
                positions = descend(forces, start, attraction, n_iter, is_picture, workers)
                if given is not None:
                    positions = in_frame_of(given[numbers], positions)
        self._picture = Picture(kernel, kernel.as_points(X, numbers), positions)
        self.embedding_, self.n_iter_ = positions[place].astype(rows.output_dtype), n_iter
        if len(others := np.flatnonzero((place < 0) | ~is_own[place])):
            self.embedding_[others] = self._picture.place(rows.take(others), workers)
        self._keep(rows, self.n_components)
        return self

    def fit_transform(self, X: Data, y: Any = None) -> Array:
        """Fit, and return the picture of the training rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, as for :meth:`fit`.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The same values as ``embedding_``.
        """
        self.fit(X)
        return self._own_embedding()

    @property
    def _fitted_kernel(self) -> Kernel:
        return self._picture.kernel

    def _embedder(self) -> Callable[..., Array]:
        return self._picture.place

    def _kernel(self) -> Kernel:
        """Check the settings, and return the kernel that says how rows compare."""
        require_number("n_components", self.n_components, 1, 3, integer=True)
        require_number("attraction", self.attraction, 0, 1e6, exclusive=True)
        require_number("max_iter", self.max_iter, 1, integer=True, otherwise=[None])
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
        start = check_array(self.init, dtype=np.float64, input_name="init")
        if start.shape != (shape := (rows.n_rows, self.n_components)):
            raise ValueError(
                f"init must have a position for each training row, which is shape {shape}, and has "
                f"shape {start.shape}. To keep an earlier picture, pass old.transform(X)."
            )
        return start

    def _graph(self, kernel: Kernel, rows: Rows) -> tuple[Matrix, Array, Array, sp.csr_array]:
        """Return the distinct rows, their numbers, each row's place or -1, and their distances."""
        X, numbers, _, place = Measure.of(rows, kernel)
        if self.n_components == 3 and len(numbers) > _MOST_ROWS_IN_SPACE:
            raise ValueError(
                f"n_components=3 takes at most {_MOST_ROWS_IN_SPACE:,} distinct rows, and X has "
                f"{len(numbers):,}. Use two columns, or fit on a sample and transform the rest."
            )
        count, workers = kernel.highest_rank, self._workers
        if kernel.is_graph:
            count = count if self.n_neighbors else int(np.diff(X.indptr).max(initial=1))
            return X, numbers, place, StoredNeighbors(numbers).graph(X, count, workers)
        graph = merged_neighbor_graph(
            X, kernel.as_points(X, numbers), kernel.metric, count, workers
        )
        groups = graph.groups[place]
        place = np.where(graph.kept[groups] == place, groups, -1)
        return graph.of_kept(X), numbers[graph.kept], place, graph.distances

    def _start(
        self, kernel: Kernel, X: Matrix, numbers: Array, radii: Array, given: Any, seed: int
    ) -> Array:
        width, sample = self.n_components, usual_rows(radii, seed, kernel.is_graph)
        if given is not None:
            spread = np.clip(given.std(axis=0).mean(), 1, _WIDEST_START * np.sqrt(len(numbers)))
            return jittered(spread * standardized(given[numbers]), width, seed)
        if self.init == "pca":
            return jittered(standardized(principal_start(X, sample, width, seed)), width, seed)
        basis = TameDiffusionMap(
            kernel="nearest_neighbors" if kernel.is_graph else "rbf",
            metric=kernel.metric.name,
            kernel_params=kernel.metric.params or None,
            normalization="random_walk",
            select="independent",
            n_jobs=self.n_jobs,
            random_state=seed,
        )
        X = X[:, numbers[sample]] if kernel.is_precomputed else X
        return jittered(standardized(diffusion_start(basis, X, sample, width)), width, seed)

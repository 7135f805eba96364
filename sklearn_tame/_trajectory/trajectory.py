"""The estimator of ends and fates."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse.csgraph import dijkstra
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._analysis.pseudotime import Pseudotime, fit_pseudotime, read_positions
from sklearn_tame._core.arrays import Array, Data, group_maxima
from sklearn_tame._core.inputs import make_rows, read_new_rows, read_training_rows
from sklearn_tame._core.linalg.sparse import piece_labels
from sklearn_tame._core.parameters import draw_seed
from sklearn_tame._core.persistence import StoredEstimator
from sklearn_tame._core.spectrum import Spectrum
from sklearn_tame._core.threads import Workers
from sklearn_tame._embedding.basis import (
    clone_basis,
    fit_basis,
    kernel_of,
    spectrum_of,
    with_input_tags,
)
from sklearn_tame._embedding.diffusion_map import TameDiffusionMap
from sklearn_tame._trajectory.ends import find_ends
from sklearn_tame._trajectory.fates import Fates, state_fates
from sklearn_tame._trajectory.states import choose_states
from sklearn_tame.exceptions import DisconnectedGraphWarning

# A tree of up to about five ends needs no more pairs.
_DEFAULT_PAIRS = 10
# The walks weigh each pair by this power of its weight in pseudotime. At 1 a short branch all but
# vanishes, and at 0.5 the noise across a branch looks like one.
_POWER = 0.75


class DiffusionTrajectory(StoredEstimator):
    """The ends of a branching process, and any row's chance of reaching each.

    Pseudotime is the distance from the root along the data, from 0 to 1. An end is the tip of a
    branch. The chances come from random walks that go back in time from each end: the chance of an
    end at a row is that end's share of the visits there. An end with more rows on its way is
    taken to be that much likelier at the root.

    Rows that no chain of neighbors joins to the root get a pseudotime of ``inf``, chances of NaN
    and the prediction -1, with a warning.

    Parameters
    ----------
    root : int, array-like of int, or boolean mask
        The positions of the training rows at which the process starts.
    terminals : array-like of int, default=None
        The position of one training row at each end. None finds the ends. It misses a branch that
        is shorter than about a tenth of the longest path.
    basis : transformer of this package, default=None
        It is cloned and fitted. None means ten pairs of ``kernel="nearest_neighbors"``. Give
        about two pairs for each end.
    random_state : int, RandomState instance or None, default=0
        Of more than 2,000 rows, it picks those on which the walks run.

    Attributes
    ----------
    pseudotime_ : ndarray of shape (n_samples,)
        The pseudotime of the training rows.
    terminals_ : ndarray of shape (n_terminals,)
        The positions of the ends: as given, or else the latest first.
    probabilities_ : ndarray of shape (n_samples, n_terminals)
        Each training row's chance of each end.
    basis_ : transformer
        The fitted basis.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    See Also
    --------
    TameDiffusionMap.pseudotime : The order alone.

    Examples
    --------
    >>> from sklearn_tame import DiffusionTrajectory
    >>> from sklearn_tame.datasets import make_lineage
    >>> X, time, branch = make_lineage(1000, random_state=0)
    >>> trajectory = DiffusionTrajectory(root=time.argmin()).fit(X)
    >>> trajectory.predict_proba(X[:5]).shape
    (5, 2)
    """

    _pseudotime: Pseudotime
    _fates: Fates
    _fitted: ClassVar[dict[str, type | None]] = {"_pseudotime": Pseudotime, "_fates": Fates}

    def __init__(
        self, root: Data, *, terminals: Data = None, basis: Any = None, random_state: Any = 0
    ) -> None:
        self.root = root
        self.terminals = terminals
        self.basis = basis
        self.random_state = random_state

    def fit(self, X: Data, y: Any = None, sample_weight: Data | None = None) -> Self:
        """Fit the basis, and find the ends and the chances.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, as the basis takes them.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many repeats of its row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._forget_fit()
        seed, basis = draw_seed(self.random_state), clone_basis(self.basis)
        default = TameDiffusionMap(_DEFAULT_PAIRS, kernel="nearest_neighbors", t=0)
        rows = read_training_rows(self, X, sample_weight, kernel_of(basis or default))
        roots, ends = read_positions("root", self.root, rows.n_rows), np.empty(0, dtype=np.intp)
        if self.terminals is not None:
            ends = read_positions("terminals", self.terminals, rows.n_rows)
        n_samples = int(max(rows.n_positive, rows.total_weight))
        basis = basis or default.set_params(
            n_components=int(np.clip(n_samples - 1, 1, _DEFAULT_PAIRS))
        )
        found = fit_basis(basis, rows, self)
        spectrum, workers = spectrum_of(basis), spectrum_of(basis).workers
        pseudotime, times, doubts = fit_pseudotime(spectrum, roots)
        found = [each for each in found + doubts if not isinstance(each, DisconnectedGraphWarning)]
        psi = np.asarray(spectrum.psi)
        pseudotime = _within_reach(spectrum, pseudotime, times, roots)
        times = pseudotime.at(psi, workers)
        if n_apart := int(np.isinf(times).sum()):
            found.append(
                DisconnectedGraphWarning(
                    f"The root cannot reach {n_apart:,} training rows, which get a pseudotime of "
                    "inf and chances of NaN. To join them, give a basis with a larger n_neighbors."
                )
            )
        self._fates, self.terminals_ = _fit_fates(spectrum, pseudotime, times, roots, ends, seed)
        self._pseudotime, self.basis_, self.pseudotime_ = pseudotime, basis, times
        self.probabilities_ = self._chances(psi)
        for warning in found:
            warnings.warn(warning, stacklevel=2)
        return self

    def pseudotime(self, X: Data) -> Any:
        """Return the pseudotime of any rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Any rows.

        Returns
        -------
        array of shape (n_rows,)
            0 at the root, and 1 at the latest training row.
        """
        psi = self._psi(X)
        return self._pseudotime.at(psi, spectrum_of(self.basis_).workers)

    def predict_proba(self, X: Data) -> Any:
        """Return the chance of each end, for any rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Any rows. ``basis_.score_samples`` tells which are unlike all training rows.

        Returns
        -------
        array of shape (n_rows, n_terminals)
            Rows that sum to 1, or that are NaN if the root cannot reach them.
        """
        return self._chances(self._psi(X))

    def predict(self, X: Data) -> Any:
        """Return the likeliest end, for any rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Any rows.

        Returns
        -------
        array of shape (n_rows,)
            A position in ``terminals_``, or -1 if the root cannot reach the row.
        """
        chances = self.predict_proba(X)
        return np.where(np.isnan(chances[:, 0]), -1, chances.argmax(axis=1))

    def _psi(self, X: Data) -> Any:
        check_is_fitted(self)
        spectrum = spectrum_of(self.basis_)
        return spectrum.psi_at(read_new_rows(self, X, spectrum.model.kernel))

    def _chances(self, psi: Any) -> Any:
        function = partial(_chances, self._pseudotime, self._fates)
        return make_rows(psi).map(function, len(self.terminals_), spectrum_of(self.basis_).workers)

    def __sklearn_is_fitted__(self) -> bool:
        return "probabilities_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.basis)


def _chances(pseudotime: Pseudotime, fates: Fates, psi: Array, workers: Workers) -> Array:
    chances = fates(psi, workers)
    chances[np.isinf(pseudotime.at(psi, workers))] = np.nan
    return chances


def _within_reach(
    spectrum: Spectrum, pseudotime: Pseudotime, times: Array, roots: Array
) -> Pseudotime:
    """End pseudotime before the pieces of a neighbor graph that only its weak link leads to."""
    if not spectrum.model.kernel.n_neighbors:
        return pseudotime
    matrix = spectrum.matrix("fit")
    labels = np.r_[piece_labels(matrix.K.edges), -1][matrix.place]
    is_counted = (labels >= 0) & np.isfinite(times)
    reach = max(times[is_counted & np.isin(labels, labels[roots])], default=np.inf)
    # A piece whose times overlap those of the root's is no island.
    while True:
        is_reached = is_counted & np.isin(labels, labels[is_counted & (times <= reach)])
        if times[is_reached].max() <= reach:
            break
        reach = times[is_reached].max()
    if not (beyond := times[is_counted & ~is_reached]).size or not reach:
        return pseudotime
    limit = (reach + beyond.min()) / 2
    return replace(pseudotime, unit=pseudotime.unit * reach, limit=float(limit / reach))


def _fit_fates(
    spectrum: Spectrum, pseudotime: Pseudotime, times: Array, roots: Array, ends: Array, seed: int
) -> tuple[Fates, Array]:
    """Return the chances, and the ends. None that are given means to find them."""
    if np.isinf(times[ends]).any():
        raise ValueError(
            f"The root cannot reach the terminals {ends[np.isinf(times[ends])].tolist()}. Take "
            "others, or give a basis with a larger n_neighbors."
        )
    reached, scales = np.flatnonzero(np.isfinite(times)), pseudotime.weights**_POWER
    Z, times = np.asarray(spectrum.psi)[reached] * scales, times[reached]
    weights = np.asarray(spectrum.weights)[reached]
    roots, given = np.searchsorted(reached, roots), np.searchsorted(reached, ends)
    start = roots[times[roots].argmin()]
    states = choose_states(Z, weights, np.r_[start, given], seed, spectrum.workers)
    # Pseudotime is a straight line's length, to which a late side branch adds almost nothing.
    path_lengths = dijkstra(states.graph, indices=(start := states.of_row[start]))
    if len(given):
        peaks = states.of_row[given]
        if len(set(peaks)) < len(peaks) or np.isin(given, roots).any() or not times[given].all():
            raise ValueError(
                f"terminals must be different rows, none of them a root, and are {ends.tolist()}."
            )
    else:
        peaks = find_ends(states.graph, path_lengths)
        latest = group_maxima(states.of_row, len(states.rows), np.where(weights > 0, times, -1))[1]
        ends = reached[latest[peaks]]
    masses = np.bincount(states.of_row, weights, len(states.rows))
    chances = state_fates(states.graph, path_lengths, masses, start, peaks)
    return Fates(scales, Z[states.rows], chances), ends
